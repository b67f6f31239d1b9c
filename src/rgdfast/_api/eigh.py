"""Extreme eigenpairs of a symmetric matrix or pencil."""

import math
from typing import Any

import numpy as np

from rgdfast import _checks, _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, checked_start
from rgdfast._data.table import precision_for
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate, Result
from rgdfast._operators.matrices import SymmetricMatrix
from rgdfast._passes.thin import norms
from rgdfast._problems.eigh import largest_pairs
from rgdfast._rounding import sign_slack
from rgdfast._runtime.context import Context


def eigh(
    A: Any,
    k: int,
    *,
    B: Any = None,
    which: str = "largest",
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
        Symmetric and positive semi-definite. If it is singular, the problem is solved in its range.
    which : "largest" or "smallest"
        By signed value.
    start : d x k array, optional
    tol : float, optional
        The largest ``|A v - t B v| / |t B v|``: 1e-4 for float32 input, else 1e-8.
    max_passes : number, optional
        The most products with A.
    n_threads, memory, random_state
        As for `PCA`.

    Returns
    -------
    Result
        `values`, B-orthonormal `vectors` (d x k), and a `report`.
    """
    _checks.choice("which", which, ("largest", "smallest"))
    context, sign = Context(n_threads, memory), 1 if which == "largest" else -1
    matrix = SymmetricMatrix(A, "A", context, sign)
    metric = None if B is None else SymmetricMatrix(B, "B", context.aside())
    if metric is not None and metric.size != matrix.size:
        raise ValueError(f"A has size {matrix.size}, but B has size {metric.size}.")
    if _checks.integer("k", k) > matrix.size:
        raise ValueError(f"k={k} is more than the size of A, which is {matrix.size}.")
    precision = precision_for(matrix.stored_precision, (metric or matrix).stored_precision)
    run = Run(context, precision, tol, max_passes, random_state)
    if metric is not None:
        run.advice = "B may be singular or ill-conditioned: pass it as a dense array, or raise tol."
    if run.precision == FLOAT64:
        matrix.precision = FLOAT64

    pairs = largest_pairs(matrix, metric, k, run, checked_start(start, matrix.size, k))
    is_zero = np.abs(pairs.values) <= EPS[FLOAT64] * max(32, math.sqrt(matrix.size))
    pairs = pairs._replace(errors=np.where(is_zero, 0, pairs.errors))
    unit = 1.0 if metric is None else metric.unit
    if metric is not None and _rounding_residual(pairs, ~is_zero) > run.tol:
        precision = FLOAT64
    rows = np.array(pairs.vectors.T / math.sqrt(unit), precision, order="C")
    _core.orient(rows, sign_slack(run.tol))
    return Result(pairs.values * (sign * matrix.unit / unit), rows.T, run.report(pairs))


def _rounding_residual(pairs: Estimate, chosen: Array) -> float:
    """What float32 vectors would add to a pencil's residuals. |B v| is at least 1 / |v|."""
    growth = (1 + 1 / np.abs(pairs.values[chosen])) * norms(pairs.vectors)[chosen] ** 2
    return EPS[FLOAT32] / 4 * float(growth.max(initial=0))
