"""The machine: its threads and memory, and the progress bar."""
