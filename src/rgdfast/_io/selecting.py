"""From names, positions or a mask, to a view of those rows and columns."""

from collections import Counter
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._data.variants import ID, variant_names
from rgdfast._data.views import ALL, Positions, select, transposed
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.request import Files

NOUNS = "row", "column"


def with_named_columns(request: Files) -> Files:
    """For a reader that chooses its own columns by name: their part of the selection is its job."""
    rows, columns = request.selection
    chosen = rows if request.transpose else columns
    if chosen is None or isinstance(chosen, slice) or _as_vector(chosen).dtype == bool:
        return request
    names = _as_vector(chosen)
    return request._replace(
        selection=(None, columns) if request.transpose else (rows, None),
        columns=tuple(map(str, names.tolist())),
        may_be_positions=names.dtype.kind in "iu",
    )


def selected(table: Table, request: Files) -> Table:
    rows, columns = request.selection
    row_axis = int(request.transpose)
    chosen = [
        positions(table, row_axis, rows, "rows"),
        positions(table, 1 - row_axis, columns, "columns"),
    ]
    if request.transpose:
        return transposed(select(table, *reversed(chosen)))
    return select(table, *chosen)


def positions(table: Table, axis: int, chosen: Any, option: str) -> Positions:
    """The lines that the user chose with `option`. Evenly spaced ones are given as a slice."""
    if chosen is None or isinstance(chosen, slice):
        return ALL if chosen is None else chosen
    mask = table.annotation(axis, chosen) if isinstance(chosen, str) else None
    if mask is not None and mask.dtype == bool:
        chosen = mask
    vector, count = _as_vector(chosen), table.shape[axis]
    if vector.ndim != 1:
        raise _refusal(option, f"has shape {vector.shape}, but must have one dimension")
    if vector.dtype == bool:
        if len(vector) != count:
            raise _refusal(option, f"is a mask of {len(vector)}, but there are {count}")
        found = np.flatnonzero(vector)
    elif vector.dtype.kind in "iu":
        outside = vector[(vector >= count) | (vector < -count)]
        if outside.size:
            raise _refusal(option, f"has the position {outside[0]}, but there are only {count}")
        found = vector.astype(np.intp) % max(count, 1)
    elif vector.dtype.kind in "OUT" or not vector.size:
        found = _positions_of_names(table, axis, list(map(str, vector.tolist())), option)
    else:
        raise _refusal(option, f"must be names, positions or a mask, not {vector.dtype} values")
    if not found.size:
        raise _refusal(option, "chooses nothing")
    return _as_slice_if_even(found, count)


def _positions_of_names(table: Table, axis: int, wanted: list[str], option: str) -> Array:
    labels = None if axis else table.row_labels()
    names = table.schema.names if axis else labels and labels.values
    if names is None and wanted:
        raise _refusal(option, f"has names, but the {NOUNS[axis]}s of the data have none")
    variants = table.schema.variants
    if axis and variants is not None and wanted and wanted[0] not in variant_names(variants):
        names = variants[:, ID]  # given without their alleles
    elif labels and labels.within and wanted and " " in wanted[0]:
        names = labels.keys()  # given with their families
    available = [] if names is None else list(map(str, names.tolist()))
    counts, places = Counter(available), {name: place for place, name in enumerate(available)}
    absent = [name for name in wanted if name not in counts]
    if absent:
        fault = f"has {len(absent)} name(s) that the data lacks, such as {absent[0]!r}"
        raise _refusal(option, f"{fault}. Its {NOUNS[axis]}s are {listed(available, 5)}")
    for name in wanted:
        if counts[name] > 1:
            raise _refusal(option, f"has {name!r}, which names {counts[name]} {NOUNS[axis]}s")
    return np.array([places[name] for name in wanted], np.intp)


def _as_vector(chosen: Any) -> Array:
    if isinstance(chosen, set | frozenset):
        chosen = sorted(chosen)
    vector = np.asarray(chosen)
    if vector.dtype == object and not isinstance(chosen, int):
        vector = np.array(list(chosen))  # pandas' booleans and text, or a dictionary's keys
    return np.atleast_1d(vector)


def _as_slice_if_even(found: Array, count: int) -> Positions:
    steps = np.diff(found)
    if len(found) == count and (steps == 1).all():
        return ALL
    step = int(steps[0]) if steps.size else 1
    is_even = step > 0 and (steps == step).all()
    return slice(int(found[0]), int(found[-1]) + 1, step) if is_even else found


def _refusal(option: str, fault: str) -> InputError:
    spelled: dict[str, Any] = {option: ...}
    return InputError(Wording("{" + option + "} {}.", fault, **spelled), kind="setting")
