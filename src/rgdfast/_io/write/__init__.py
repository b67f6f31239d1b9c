"""Outputs: scores, the columns beside them, and files that appear only when complete."""
