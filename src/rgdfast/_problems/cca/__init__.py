"""The canonical pairs of two tables."""
