"""Solver classes: immutable settings, with `solve` for X'X / n, or to pass as `PCA(solver=...)`."""

from rgdfast.solvers._base import Solver
from rgdfast.solvers._davidson import Davidson
from rgdfast.solvers._driver import Report, Result
from rgdfast.solvers._irsrg import IRSRG
from rgdfast.solvers._krylov import Krylov
from rgdfast.solvers._oja import RGD, Krasulina, Oja
from rgdfast.solvers._ssgd import SSGD

__all__ = [
    "IRSRG",
    "RGD",
    "SSGD",
    "Davidson",
    "Krasulina",
    "Krylov",
    "Oja",
    "Report",
    "Result",
    "Solver",
]
