""".safetensors: a JSON header, and then each tensor's values in C order.

Its own library maps the file, so that every block read would stay in resident memory.
"""

import json
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._data.tensors import Bfloat16
from rgdfast._errors import InputError
from rgdfast._io.arrays.numpy_files import Header, NpyTable
from rgdfast._io.keys import chosen_key
from rgdfast._io.paths import open_path, size_of
from rgdfast._io.request import Files
from rgdfast._runtime import costs

LONGEST_HEADER = 100_000_000  # bytes, by the format's definition
DTYPES = {
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    "BOOL": "?",
    "BF16": "<i2",
}


def _header_of(path: str) -> tuple[dict[str, Any], int]:
    """Each tensor's description, and where the values start."""
    with open_path(path) as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(LONGEST_HEADER, size_of(path)):
            raise InputError(
                f"it is truncated or of another format: its header claims {length} bytes"
            )
        tensors = json.loads(file.read(length))
    tensors.pop("__metadata__", None)
    return tensors, 8 + length


def open_safetensors(path: str, options: Files, wanted: Array | None) -> Table:
    tensors, start = _header_of(path)
    key = chosen_key(options.key, {name: tuple(own["shape"]) for name, own in tensors.items()})
    kind, (first, last) = tensors[key]["dtype"], tensors[key]["data_offsets"]
    if kind not in DTYPES:
        raise InputError(f"{key!r} holds {kind} values", "Save it in 16 bits or more.")
    header = Header(tuple(tensors[key]["shape"]), False, np.dtype(DTYPES[kind]), start + first)
    table = NpyTable(path, costs.WORK_TO_READ_A_BYTE, header)
    if header.end != start + last or header.end > size_of(path):
        raise InputError(f"it is truncated or corrupt: {key!r} does not fit its shape")
    return Bfloat16(table) if kind == "BF16" else table
