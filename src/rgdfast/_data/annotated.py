"""A table whose rows and columns have names and annotations, as AnnData's obs and var give them."""

from typing import Any, Protocol

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import Labels, RemoteTable, Table
from rgdfast._data.views import View
from rgdfast._errors import InputError, Wording


class Annotations(Protocol):
    """What is known of the rows, or of the columns. It is read only when it is asked for."""

    def names(self) -> Array: ...

    def column(self, name: str) -> Array | None: ...


class Names:
    def __init__(self, names: Any) -> None:
        self._names = names

    def names(self) -> Array:
        return as_names(self._names)

    def column(self, name: str) -> Array | None:
        return None


class FrameAnnotations:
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

    def annotation(self, axis: int, name: str) -> Array | None:
        annotations = self._annotations[axis]
        column = None if annotations is None else annotations.column(name)
        return None if column is None else self._checked(column, axis)

    def _checked(self, values: Array, axis: int) -> Array:
        return _one_for_each(values, self.shape[axis], ("row", "column")[axis])


def _one_for_each(values: Array, count: int, line: str) -> Array:
    if len(values) != count:
        raise InputError(f"its matrix has {count} {line}s, but {len(values)} are described")
    return values


def annotated(table: Table, obs: Annotations | None, var: Annotations | None) -> Table:
    """Arrays, here or on Dask's workers, keep their kind, and so their fast paths."""
    if var is not None:
        table = table.described(names=_one_for_each(var.names(), table.shape[1], "column"))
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
        cause = "{color} must name a column of an AnnData's obs, and {} has none called {!r}."
        raise InputError(Wording(cause, table.label, name, color=...), kind="setting")
    return values
