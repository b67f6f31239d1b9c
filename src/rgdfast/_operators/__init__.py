"""Symmetric matrices that solvers multiply by. The one place for centring and scaling."""
