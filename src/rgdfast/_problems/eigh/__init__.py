"""Eigenpairs of a matrix or pencil that the user gives."""
