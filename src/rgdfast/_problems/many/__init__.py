"""Many small problems at once: batches and windows."""
