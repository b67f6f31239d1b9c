"""The largest singular values of a matrix, and their vectors."""

from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._data.table import precision_for
from rgdfast._io.opening import open_table
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Report
from rgdfast._problems.pca.svd import operator_triplets, table_triplets
from rgdfast._rounding import orient, precision_to_store
from rgdfast._runtime.context import Context


class _Factors(NamedTuple):
    U: Array
    s: Array
    Vt: Array


class SVDResult(_Factors):
    """Unpacks as ``U, s, Vt``, and has a `report` as well."""

    report: Report


def svd(
    A: Any,
    k: int,
    *,
    tol: float | None = None,
    max_passes: float | None = None,
    n_threads: int | None = None,
    memory: int | str | None = None,
    random_state: Any = 0,
    progress: bool | str = "auto",
) -> SVDResult:
    """The k largest singular values, descending, and their vectors: A is near ``U * s @ Vt``.

    Parameters
    ----------
    A : n x d matrix
        Anything that `PCA` takes, or a LinearOperator with both products.
    k : int
    tol : float, optional
        The largest ``|A'u - s v| / s``: 1e-4 for float32 and narrower data, else 1e-8.
    max_passes : number, optional
        The most reads of A; for an operator, the most products with A or its transpose.
    n_threads, memory, random_state, progress
        As for `PCA`.

    Returns
    -------
    SVDResult
        `U` (n x k), `s`, `Vt` (k x d) and a `report`. Beyond the rank, s is zero.
    """
    with Context(n_threads, memory, progress) as context:
        is_operator = hasattr(A, "rmatmat")
        matrix = A if is_operator else open_table(A, context, "A")
        if _checks.integer("k", k) > min(matrix.shape):
            raise ValueError(f"k={k} is more than A can have, with shape {matrix.shape}.")
        context.require(16 * k * sum(matrix.shape), f"Holding {k} singular vectors", "Lower k.")
        precision = precision_for(np.dtype(matrix.dtype))
        run = Run(context, precision, tol, max_passes, random_state)
        if is_operator:
            triplets = operator_triplets(A, int(k), run)
        else:
            triplets = table_triplets(matrix, int(k), run)

    precision = precision_to_store(triplets.found.values, triplets.right, precision)
    U = triplets.left.astype(precision, copy=False)
    Vt = np.array(triplets.right.T, precision, order="C")
    orient(Vt, run.tol)
    U *= np.sign(np.einsum("ij,ji->i", Vt, triplets.right))  # follows the signs
    result = SVDResult(U, triplets.values, Vt)
    result.report = run.report(triplets.found)
    return result
