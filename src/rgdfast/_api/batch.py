"""PCA of many small problems at once."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._data.aligning import with_same_columns
from rgdfast._data.blocks import to_dense
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Table
from rgdfast._io.opening import check_table, open_table, to_be_scored
from rgdfast._io.request import Files, has_columns
from rgdfast._methods.driver import warn
from rgdfast._prepare.filled import filled
from rgdfast._problems.many.fits import Fits, Matrices, end_to_end
from rgdfast._problems.many.wanted import Wanted
from rgdfast._runtime.context import Context

PIECE_SHARE = 1 / 32  # of the memory, for the matrices that are read and solved at once
BYTES_OF_AN_ARRAY = 128  # beside its values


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
    keys: Any = None  # of the groups, or of a dict
    n_components: Any = None  # of each problem; with a share for k, any further ones are zero


def result_of(
    fits: Fits, scores: Matrices | None, columns: Any, *, dates: Any = None, keys: Any = None
) -> BatchResult:
    """Warns once if any problem has failed."""
    ok = fits.counts > 0
    errors = {index: fits.errors[index] for index in np.flatnonzero(~ok).tolist()}
    if errors:
        noun, remedy = ("problem", "missing=np.nan") if dates is None else ("window", "min_periods")
        first = next(iter(errors))
        named = "" if keys is None else f" ({keys[first]})"
        message = (
            f"{len(errors):,} of {len(ok):,} {noun}s could not be fitted: see `ok` and "
            f"`errors`. In {noun} {first}{named}: {errors[first]}"
        )
        has_gaps = not fits.has_gaps and "NaN" in errors[first]
        warn(f"{message} To fit around gaps, pass {remedy}." if has_gaps else message)
    return BatchResult(
        components=fits.components,
        explained_variance=fits.variances,
        mean=fits.means if fits.center else np.where(np.isnan(fits.means), np.nan, 0),
        ok=ok,
        explained_variance_ratio=fits.ratios,
        scale=fits.scales,
        scores=scores,
        errors=errors,
        columns=columns,
        dates=dates,
        keys=keys,
        n_components=fits.counts,
    )


def batch_pca(
    stack: Any,
    k: int | float,
    *,
    by: Any = None,
    center: bool = True,
    scale: bool = False,
    missing: float | None = None,
    scores: bool = False,
    n_threads: int | None = None,
    memory: int | str | None = None,
) -> BatchResult:
    """The top k components of each of many matrices, as `PCA` would find them one by one.

    Parameters
    ----------
    stack : problems x n x d array; or a list, dict or any iterable of matrices; or a long table
        Matrices have the same columns, and any number of rows. Named columns may be in any order.
    k : int or float
        How many; or, between 0 and 1, the share of each problem's variance to keep.
    by : names, or a key for each row, optional
        The columns of a long frame or file whose values put its rows in groups. Each group is a
        problem. A table that is too large for `memory` has to be sorted by them.
    center, scale, missing, n_threads, memory
        As for `PCA`.
    scores : bool
        Whether to return each problem's scores too. With `by`, they are n x k, in the table's order.

    A problem that cannot be fitted is flagged in `ok` and harms no other. One warning counts them.
    """
    context, wants_scores = Context(n_threads, memory), _checks.flag("scores", scores)
    wanted = Wanted(k, center, scale, missing).checked()
    if by is not None:
        return _of_groups(
            to_be_scored(stack) if wants_scores else stack, by, wanted, wants_scores, context
        )
    if not _is_collection(stack):
        stack = _as_stack(stack)
        fits = wanted.fits(stack, context)
        return result_of(fits, fits.scores(stack, context) if wants_scores else None, None)
    problems, parts, found = _Collection(stack, context), [], list[Array]()
    for matrices in problems.pieces():
        parts.append(wanted.fits(matrices, context))
        if wants_scores:
            found.extend(parts[-1].scores(matrices, context))
    fits = end_to_end(parts)
    if wants_scores and wanted.is_share:
        found = [own[:, : max(count, 1)] for own, count in zip(found, fits.counts, strict=True)]
    return result_of(fits, found if wants_scores else None, problems.columns, keys=problems.keys)


def _of_groups(
    X: Any, by: Any, wanted: Wanted, wants_scores: bool, context: Context
) -> BatchResult:
    from rgdfast._api.grouped import GroupedFits

    found, scores = GroupedFits(X, by, wanted, context), None
    if wants_scores:
        scores = np.empty((found.groups.table.shape[0], len(found.blank)), found.blank.dtype)
        found.write_scores(scores)
    names = found.groups.table.schema.names
    return result_of(
        found.fits, scores, None if names is None else names.tolist(), keys=found.keys()
    )


def _is_collection(data: Any) -> bool:
    """Of separate matrices, and not one array or table."""
    if isinstance(data, str | os.PathLike | Files) or has_columns(data):
        raise ValueError(
            "One table is one problem. Give `by` to fit its groups of rows, or a list of tables."
        )
    return isinstance(data, Mapping) or (
        isinstance(data, Iterable) and not hasattr(type(data), "shape")
    )


def _as_stack(stack: Any) -> Array:
    if hasattr(stack, "mask") and hasattr(stack, "filled"):
        stack = stack.astype(np.result_type(stack.dtype, np.float16)).filled(np.nan)
    stack = np.asarray(stack)
    if stack.ndim != 3 or not (stack.shape[0] and stack.shape[2]):
        raise ValueError(f"stack must have shape (problems, rows, columns), not {stack.shape}.")
    check_table(stack[0], "stack")
    return stack


class _Collection:
    """Matrices that are opened a few at a time, so that an iterable need not fit in memory."""

    def __init__(self, items: Iterable[Any], context: Context) -> None:
        self._items: Iterable[Any] = items.items() if isinstance(items, Mapping) else items
        # An iterator may hand out one buffer again and again.
        self._copies, self._context = not isinstance(items, Sized), context
        self._is_keyed = isinstance(items, Mapping)
        self._firsts: dict[bool, Table] = {}  # the first table with names, and the first without
        self.columns: Any = None
        self.keys: list[Any] | None = None

    def pieces(self) -> Iterator[list[Array]]:
        piece, size, width = list[Array](), 0, None
        room = PIECE_SHARE * self._context.memory
        for index, item in enumerate(self._items):
            if self._is_keyed or _is_key_and_matrix(item):
                key, item = item
                self.keys = self.keys or []
                self.keys.append(key)
            if self.keys and len(self.keys) != index + 1:
                raise ValueError("Some of the problems come with a key, and some without.")
            is_plain = _is_plain_matrix(item)
            matrix = item if is_plain else self._opened(item, index)
            width = width or matrix.shape[1]
            if matrix.shape[1] != width:
                raise ValueError(
                    f"Problem {index} has {matrix.shape[1]} columns, but problem 0 has {width}."
                )
            if size > room:
                yield piece
                piece, size = [], 0
            piece.append(matrix.copy("K") if self._copies else matrix)
            if self._copies or not is_plain:
                size += matrix.nbytes + BYTES_OF_AN_ARRAY
        if not piece:
            raise ValueError("There are no problems in the list.")
        yield piece

    def _opened(self, data: Any, index: int) -> Array:
        table = open_table(data, self._context, f"Problem {index}", may_be_empty=True)
        labels = column_labels(data, table)
        if labels is not None and table.schema.names is None:  # pandas' need not be text
            table = table.described(names=np.array(list(map(str, labels)), object))
        if self.columns is None:
            self.columns = labels
        first = self._firsts.setdefault(labels is not None, table)
        return as_array(with_same_columns([first, table], hint="")[1], self._context)


def _is_key_and_matrix(pair: Any) -> bool:
    """As a frame's groups come, or a dict's items."""
    return type(pair) is tuple and len(pair) == 2 and len(getattr(pair[1], "shape", ())) == 2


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
