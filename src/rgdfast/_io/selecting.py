"""From names, positions or a mask, to a view of those rows and columns."""

from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.matching import ABSENT, REPEATED, match
from rgdfast._data.table import Table
from rgdfast._data.variants import ID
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


def without_columns(table: Table, exclude: tuple[str, ...]) -> Table:
    """Less every column that has one of these names."""
    if not exclude:
        return table
    unwanted = np.array(exclude, object)
    names = _names_like(exclude[0], table, 1, "exclude")
    _require_found(unwanted, match(unwanted, names), names, 1, "exclude")
    kept = np.flatnonzero(match(names, unwanted) == ABSENT)
    if not kept.size:
        raise _refusal("exclude", "leaves nothing")
    return select(table, ALL, kept)


def positions(table: Table, axis: int, chosen: Any, option: str) -> Positions:
    """The lines that the user chose with `option`. Evenly spaced ones are given as a slice."""
    if chosen is None or isinstance(chosen, slice):
        return ALL if chosen is None else chosen
    name = chosen[0] if isinstance(chosen, list) and len(chosen) == 1 else chosen
    mask = table.annotation(axis, name) if isinstance(name, str) else None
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


def _positions_of_names(table: Table, axis: int, texts: list[str], option: str) -> Array:
    if not texts:
        return np.empty(0, np.intp)
    names = _names_like(texts[0], table, axis, option)
    wanted = np.array(list(dict.fromkeys(texts)), object)  # a name may be asked for twice
    places = match(wanted, names, by_order=False)
    _require_found(wanted, places, names, axis, option)
    for name in wanted[places == REPEATED]:
        raise _refusal(option, f"has {name!r}, which names {(names == name).sum()} {NOUNS[axis]}s")
    place_of = dict(zip(wanted, places, strict=True))
    return np.array([place_of[name] for name in texts], np.intp)


def _names_like(example: str, table: Table, axis: int, option: str) -> Array:
    """The lines' names, in the form that the user gives them."""
    labels = None if axis else table.row_labels()
    names = table.schema.names if axis else labels and labels.values
    if names is None:
        raise _refusal(option, f"has names, but the {NOUNS[axis]}s of the data have none")
    variants = table.schema.variants
    if axis and variants is not None and example not in names:
        return variants[:, ID]  # without their alleles
    if labels and labels.within and " " in example:
        return labels.keys()  # with their families
    return names if names.dtype == object else names.astype(str).astype(object)


def _require_found(wanted: Array, places: Array, names: Array, axis: int, option: str) -> None:
    if len(absent := wanted[places == ABSENT]):
        fault = f"has {len(absent)} name(s) that the data lacks, such as {absent[0]!r}"
        raise _refusal(option, f"{fault}. Its {NOUNS[axis]}s are {listed(names[:6].tolist(), 5)}")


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
