"""PCA of many small problems at once."""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import to_dense
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table, precision_for
from rgdfast._io.opening import check_table, open_table
from rgdfast._methods.driver import warn
from rgdfast._prepare.filled import filled
from rgdfast._prepare.options import missing_code, require_possible
from rgdfast._problems.many.batches import Batch, Matrices, Settings
from rgdfast._runtime.context import Context


class BatchResult(NamedTuple):
    """One entry for each problem. Where `ok` is False the numbers are NaN, and `errors` says why."""

    components: Array  # problems x k x d
    explained_variance: Array  # problems x k
    mean: Array  # problems x d; NaN for a column that is left out of a window
    ok: Array
    explained_variance_ratio: Array
    scale: Array
    scores: Any  # None unless asked for: problems x n x k, or a list; for windows, windows x k
    errors: dict[int, str]
    columns: Any = None  # their labels, where the data has any
    dates: Any = None  # of each window's last row: its date or label, or else its position


def result_of(
    batch: Batch, scores: Matrices | None, columns: Any, dates: Any = None
) -> BatchResult:
    """Warns once if any problem has failed."""
    errors = dict(sorted(batch.errors.items()))
    if errors:
        noun, remedy = ("problem", "missing=np.nan") if dates is None else ("window", "min_periods")
        first = next(iter(errors))
        message = (
            f"{len(errors):,} of {len(batch.ok):,} {noun}s could not be fitted: see `ok` and "
            f"`errors`. In {noun} {first}: {errors[first]}"
        )
        has_gaps = batch.settings.codes is None and np.isnan(batch.matrices[first]).any()
        warn(f"{message} To fit around gaps, pass {remedy}." if has_gaps else message)
    ratios = batch.variances / np.where(batch.totals == 0, 1, batch.totals)[:, None]
    means = batch.means if batch.settings.center else np.where(np.isnan(batch.means), np.nan, 0)
    numbers = batch.components, batch.variances, means, batch.ok, ratios, batch.scales
    return BatchResult(*numbers, scores, errors, columns, dates)


def batch_pca(
    stack: Any,
    k: int,
    *,
    center: bool = True,
    scale: bool = False,
    missing: float | None = None,
    scores: bool = False,
    n_threads: int | None = None,
) -> BatchResult:
    """The top k components of each of many matrices, as `PCA` would find them one by one.

    Parameters
    ----------
    stack : problems x n x d array, or a list of matrices with the same d
    k : int
    center, scale, missing, n_threads
        As for `PCA`.
    scores : bool
        Whether to return each problem's scores too.

    A problem that cannot be fitted is flagged in `ok` and harms no other. One warning counts them.
    """
    context, wants_scores = Context(n_threads), _checks.flag("scores", scores)
    matrices, columns = _as_matrices(stack, context)
    if isinstance(matrices, np.ndarray):
        dtypes, lengths = [matrices.dtype], np.full(len(matrices), matrices.shape[1])
    else:
        dtypes, lengths = [own.dtype for own in matrices], np.array(list(map(len, matrices)))
    settings = checked_settings(
        dtypes, len(matrices), k=k, center=center, scale=scale, missing=missing
    )
    batch = Batch(matrices, settings, precision_for(*set(dtypes)), context)
    if batch.suits_sums(rows := float(lengths.mean())):
        batch.solve_by_sums(rows)
    batch.solve_afresh(lengths, are_neighbours=False)
    batch.solve_one_by_one()
    return result_of(batch, batch.scores(matrices) if wants_scores else None, columns)


def checked_settings(
    dtypes: list[Dtype], count: int, *, k: int, center: bool, scale: bool, missing: float | None
) -> Settings:
    """For `count` problems of one dtype, or with one each."""
    codes = None
    if missing is not None:
        tables = {dtype: ArrayTable(np.empty((0, 0), dtype)) for dtype in set(dtypes)}
        require_possible(missing, *tables.values())
        stored = {dtype: missing_code(table, missing) for dtype, table in tables.items()}
        codes = np.resize([stored[dtype] for dtype in dtypes], count)
    flags = _checks.flag("center", center), _checks.flag("scale", scale)
    return Settings(_checks.integer("k", k), *flags, codes)


def _as_matrices(stack: Any, context: Context) -> tuple[Matrices, Any]:
    """And the labels of their columns, if any has them."""
    if not isinstance(stack, list | tuple):
        if hasattr(stack, "mask") and hasattr(stack, "filled"):
            stack = stack.astype(np.result_type(stack.dtype, np.float16)).filled(np.nan)
        stack = np.asarray(stack)
        if stack.ndim != 3 or not (stack.shape[0] and stack.shape[2]):
            raise ValueError(f"stack must have shape (problems, rows, columns), not {stack.shape}.")
        check_table(stack[0], "stack")
        return stack, None
    if not stack:
        raise ValueError("There are no problems in the list.")
    matrices: list[Array] = []
    columns, first_labelled = None, 0
    for index, data in enumerate(stack):
        if _is_plain_matrix(data):
            matrix, labels = data, None
        else:
            table = open_table(data, context, f"Problem {index}", may_be_empty=True)
            matrix, labels = as_array(table, context), column_labels(data, table)
        matrices.append(matrix)
        if columns is None:
            columns, first_labelled = labels, index
        elif labels is not None and list(labels) != list(columns):
            raise ValueError(
                f"Problem {index} has other columns than problem {first_labelled}, or another order."
            )
        if matrix.shape[1] != matrices[0].shape[1]:
            raise ValueError(
                f"Problem {index} has {matrix.shape[1]} columns, but problem 0 has {matrices[0].shape[1]}."
            )
    return matrices, columns


def _is_plain_matrix(data: Any) -> bool:
    """Opening thousands of these as tables would take longer than solving them."""
    is_matrix = type(data) is np.ndarray and data.ndim == 2
    return is_matrix and data.dtype.kind in "biuf" and data.shape[1] > 0


def as_array(table: Table, context: Context) -> Array:
    table = filled(table, context)
    if isinstance(table, ArrayTable):
        return table.array
    context.require(8 * math.prod(table.shape), f"{table.label}, as an array,", "Use PCA on it.")
    return to_dense(table.read(0, 0, table.shape[0]))


def column_labels(data: Any, table: Table) -> Any:
    """pandas' own, which need not be text, or else a list of the table's names."""
    if hasattr(data, "iloc") and data.shape[1:] == table.shape[1:]:
        return data.columns
    return None if table.schema.names is None else table.schema.names.tolist()
