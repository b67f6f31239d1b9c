"""A few eigenpairs of a symmetric matrix or pencil."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array, checked_start
from rgdfast._data.table import precision_for
from rgdfast._errors import InputError, Wording
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Result
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._problems.eigh.problem import PencilProblem
from rgdfast._rounding import orient
from rgdfast._runtime.context import Context


def eigh(
    A: Any,
    k: int,
    *,
    B: Any = None,
    which: str = "largest",
    sigma: float | None = None,
    preconditioner: Any = None,
    start: Any = None,
    tol: float | None = None,
    max_passes: float | None = None,
    n_threads: int | None = None,
    memory: int | str | None = None,
    random_state: Any = 0,
) -> Result:
    """The k largest or smallest solutions of A v = t B v, most extreme first.

    Parameters
    ----------
    A : array, sparse matrix or LinearOperator
        Symmetric. It may be indefinite.
    k : int
    B : the same, optional
        Symmetric and positive semi-definite. If it is singular, the finite values are found.
    which : "largest", "smallest" or "both"
        By signed value. "both" gives half of the k from each end, in descending order.
    sigma : float, optional
        Asks for the values nearest this one instead, nearest first.
    preconditioner : matrix, LinearOperator or function of a d x m block, optional
        Roughly the inverse of A, such as a multigrid cycle, for the smallest values.
    start : d x k array, optional
    tol : float, optional
        The largest ``|A v - t B v| / |t B v|``: 1e-4 for float32 input, else 1e-8.
    max_passes : number, optional
        The most products with A and solves with its factor, checks included.
    n_threads, memory, random_state
        As for `PCA`.

    Returns
    -------
    Result
        `values`, B-orthonormal `vectors` (d x k), and a `report`.
    """
    _checks.choice("which", which, ("largest", "smallest", "both"))
    _check_sigma(sigma, which)
    if preconditioner is not None and which == "largest":
        raise ValueError('A preconditioner is for the smallest values: pass which="smallest".')
    context = Context(n_threads, memory)
    matrix = SymmetricMatrix(A, "A", context)
    metric = None if B is None else SymmetricMatrix(B, "B", context.aside())
    if metric is not None and metric.size != matrix.size:
        raise ValueError(f"A has size {matrix.size}, but B has size {metric.size}.")
    if _checks.integer("k", k) > matrix.size:
        raise ValueError(f"k={k} is more than the size of A, which is {matrix.size}.")
    start = checked_start(start, matrix.size, k)
    precision = precision_for(matrix.stored_precision, (metric or matrix).stored_precision)
    run = Run(context, precision, tol, max_passes, random_state)
    if run.precision == FLOAT64:
        matrix.precision = FLOAT64
    B_unit = 1.0 if metric is None else metric.unit
    unit = matrix.unit / B_unit  # of the values

    problem = PencilProblem(matrix, metric, _as_function(preconditioner, matrix.size), precision)
    if sigma is not None:
        pairs = problem.nearest(k, sigma / unit, run)
    else:
        solve = {"largest": problem.largest, "smallest": problem.smallest, "both": problem.both}[
            which
        ]
        pairs = solve(k, start, run)
    rows = np.ascontiguousarray(pairs.vectors.T / math.sqrt(B_unit))
    orient(rows, run.tol)
    return Result(pairs.values * unit, rows.T, run.report(pairs))


def _check_sigma(sigma: float | None, which: str) -> None:
    if sigma is None:
        return
    if not (_checks.is_number(sigma) and math.isfinite(sigma)):
        raise ValueError(f"sigma must be a finite real number, not {sigma!r}.")
    if which != "largest":
        cause = "{sigma} asks for the values nearest it, so it cannot go with {which}."
        raise InputError(Wording(cause, sigma=..., which=which), kind="setting")


def _as_function(preconditioner: Any, size: int) -> Callable[[Array], Array] | None:
    if preconditioner is None:
        return None
    shape = getattr(preconditioner, "shape", None)
    if shape != (size, size) and not (shape is None and callable(preconditioner)):
        raise ValueError(
            f"preconditioner must be a function, or a matrix or operator of shape {size, size}."
        )

    def precondition(block: Array) -> Array:
        result = np.asarray(preconditioner(block) if shape is None else preconditioner @ block)
        if result.shape != block.shape or np.iscomplexobj(result) or not np.isfinite(result).all():
            raise ValueError(
                "The preconditioner gave a block that is not real and finite, or has the wrong shape."
            )
        return result

    return precondition
