"""Iterations for the top of an operator, the driver that stops them, and the verdict."""
