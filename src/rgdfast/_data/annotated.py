"""A table whose rows and columns have names and annotations, as AnnData's obs and var give them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import Labels, RemoteTable, Table, spans
from rgdfast._data.views import View
from rgdfast._errors import InputError, Wording

NAMES_AT_ONCE = 1 << 16  # since decoding takes several times the memory of its result


class Annotations:
    """What is known of the rows, or of the columns. It is read only when it is asked for."""

    def names(self) -> Array:
        return np.concatenate([as_names([]), *self.name_blocks(NAMES_AT_ONCE)])

    def name_blocks(self, step: int) -> Iterator[Array]:
        """About `step` at a time. A subclass defines this or `names`."""
        names = self.names()
        return (names[rows] for rows in spans(0, len(names), step))

    def column(self, name: str) -> Array | None:
        return None


class Names(Annotations):
    def __init__(self, names: Any) -> None:
        self._names = names

    def names(self) -> Array:
        return as_names(self._names)


class FrameAnnotations(Annotations):
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def names(self) -> Array:
        return as_names(self._frame.index)

    def column(self, name: str) -> Array | None:
        if name not in self._frame.columns:
            return None
        column = self._frame[name]
        is_category = str(column.dtype) == "category" and np.asarray(column).dtype != bool
        return as_names(column) if is_category else np.asarray(column)


def as_names(values: Any) -> Array:
    values = np.asarray(values)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8")
    return np.array(list(map(str, values.tolist())), dtype=object)


class _Annotated(View):
    def __init__(self, base: Table, obs: Annotations | None, var: Annotations | None) -> None:
        super().__init__(base, base.schema, base.access)
        self._annotations = obs, var

    def row_labels(self) -> Labels | None:
        obs = self._annotations[0]
        return None if obs is None else Labels("obs", self._checked(obs.names(), 0))

    def label_blocks(self, step: int) -> Iterator[Labels]:
        obs, count = self._annotations[0], 0
        if obs is not None:
            for names in obs.name_blocks(step):
                count += len(names)
                if count <= self.shape[0]:
                    yield Labels("obs", names)
            _require_described(count, self.shape[0], "row")

    def annotation(self, axis: int, name: str) -> Array | None:
        annotations = self._annotations[axis]
        column = None if annotations is None else annotations.column(name)
        return None if column is None else self._checked(column, axis)

    def _checked(self, values: Array, axis: int) -> Array:
        _require_described(len(values), self.shape[axis], ("row", "column")[axis])
        return values


def _require_described(described: int, count: int, line: str) -> None:
    if described != count:
        raise InputError(f"its matrix has {count} {line}s, but {described} are described")


def annotated(table: Table, obs: Annotations | None, var: Annotations | None) -> Table:
    """Arrays, here or on Dask's workers, keep their kind, and so their fast paths."""
    if var is not None:
        names = var.names()
        _require_described(len(names), table.shape[1], "column")
        table = table.described(names=names)
    view = _Annotated(table, obs, var)
    if not isinstance(table, ArrayTable | SparseTable | RemoteTable):
        return view
    same = table.described()
    same.origin = view
    return same


def row_annotation(table: Table, name: str) -> Array:
    """The column of obs that is to colour a plot."""
    values = table.annotation(0, name)
    if values is None:
        cause = "{color} must name a column of an AnnData's obs, or 'source', and {} has none called {!r}."
        raise InputError(Wording(cause, table.label, name, color=...), kind="setting")
    return values
