"""Solver classes: immutable settings, with `solve` for X'X / n, or to pass as `PCA(solver=...)`."""

from rgdfast.solvers._base import Solver
from rgdfast.solvers._davidson import Davidson
from rgdfast.solvers._driver import Report, Result
from rgdfast.solvers._krylov import Krylov

__all__ = ["Davidson", "Krylov", "Report", "Result", "Solver"]
