"""The kinds of input that `PrivatePCA` takes: those whose types alone decide how they are read.

Other readers look at the values, to choose columns, fill gaps, unpack, or catch a mistake. Each such
look could reach a model or a message, so a kind is refused until it is listed here.
"""

import sys
from typing import Any, NoReturn

import numpy as np

from rgdfast._data.table import Table
from rgdfast._io.opening import is_path, is_sparse, open_table
from rgdfast._io.request import Files, open_data
from rgdfast._runtime.context import Context

SUFFIXES = ".npy", ".npz", ".safetensors"
ARRAYS = np.ndarray, np.memmap, np.matrix  # a masked array's dtype depends on its mask
WIDEST_NUMBER = 8  # bytes. Converting a wider one warns if it is too large


def open_without_looking(X: Any, context: Context) -> Table:
    if is_path(X) and not isinstance(X, Files):
        X = open_data(X)
    if not isinstance(X, Files):
        _require_plain_numbers(X)
        return open_table(X, context)
    _require_public_choice(*X.selection)
    if X.patterns:
        _require_plain_files(X.patterns)
    else:
        _require_plain_numbers(X.data)
    return open_table(X, context)


def _refuse(what: str, advice: str = "Read it into an array of numbers first.") -> NoReturn:
    raise ValueError(
        f"PrivatePCA does not read {what}: the rows' values could show in the model or in a "
        f"message. {advice}"
    )


def _require_public_choice(rows: Any, columns: Any) -> None:
    if not (rows is None or isinstance(rows, slice) or np.asarray(rows).dtype.kind in "iu"):
        _refuse(
            "rows that are chosen by a mask or by name",
            "The model tells how many there are. If that is public, give their positions.",
        )
    if isinstance(columns, str):
        _refuse("a column that is chosen by a bare name", "Give a list of names or positions.")


def _require_plain_files(patterns: tuple[str, ...]) -> None:
    from rgdfast._io.folders import shards_at
    from rgdfast._io.formats import expand, suffix_of

    for path in (shard for match in expand(patterns) for shard in shards_at(match)):
        if suffix_of(path) not in SUFFIXES:
            _refuse(
                f"text tables, or any file but {', '.join(SUFFIXES)}, such as {path}",
                "Convert it, or read it into an array, a frame of numbers or a Dask array.",
            )


def _require_plain_numbers(data: Any) -> None:
    if _is_a(data, "pandas", "DataFrame"):
        is_plain = all(map(_is_number, data.dtypes))
    elif _is_a(data, "polars", "DataFrame"):
        is_plain = all(t.is_integer() or t.is_float() or t.to_python() is bool for t in data.dtypes)
    elif _is_a(data, "torch", "Tensor"):
        is_plain = True
    elif _is_a(data, "dask.array", "Array") or is_sparse(data) or type(data) in ARRAYS:
        is_plain = _is_number(data.dtype)
    else:
        _refuse(f"an object of type {type(data).__name__}")
    if not is_plain:
        _refuse("objects, text, lists or extended floats", "Keep only columns of plain numbers.")


def _is_a(data: object, module: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _is_number(dtype: Any) -> bool:
    return dtype.kind in "biuf" and getattr(dtype, "itemsize", 0) <= WIDEST_NUMBER
