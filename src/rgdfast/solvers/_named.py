"""Solvers by the names that `PCA(solver=...)` takes."""

from typing import Any

from rgdfast import _checks
from rgdfast.solvers._auto import Auto
from rgdfast.solvers._base import Solver
from rgdfast.solvers._davidson import Davidson
from rgdfast.solvers._exact import Exact
from rgdfast.solvers._irsrg import IRSRG
from rgdfast.solvers._krylov import Krylov
from rgdfast.solvers._oja import RGD, Krasulina, Oja

SOLVERS: dict[str, Solver] = {
    "auto": Auto(),
    "exact": Exact(),
    "krylov": Krylov(),
    "davidson": Davidson(),
    "rgd": RGD(),
    "irsrg": IRSRG(),
    "oja": Oja(),
    "krasulina": Krasulina(),
}


def solver_named(solver: Any) -> Solver:
    if isinstance(solver, Solver):
        return solver
    _checks.choice("solver", solver, SOLVERS)
    return SOLVERS[solver]
