"""Solver classes: immutable settings, with `solve` for X'X / n, or to pass as `PCA(solver=...)`."""

from rgdfast._methods.verdict import Report, Result
from rgdfast.solvers._base import Solver
from rgdfast.solvers._block import Davidson, Krylov
from rgdfast.solvers._gradient import IRSRG, RGD, Krasulina, Oja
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
