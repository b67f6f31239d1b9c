"""Values as JSON. Arrays go beside it, under their keys, and the JSON refers to them.

Anything but a scalar is {kind: content}, where the kind is a container or a record's name.
"""

import functools
import inspect
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from rgdfast._checks import Array

SCALARS = frozenset({type(None), bool, int, float, str})
_JSON = json.JSONEncoder(default=str)


def as_json_bytes(value: Any) -> Array:
    return np.frombuffer(_JSON.encode(value).encode(), np.uint8)


@functools.cache
def fields_of(record: type) -> tuple[str, ...]:
    return tuple(inspect.signature(record).parameters)


class Encoder:
    def __init__(self, records: dict[str, type]) -> None:
        self.arrays: dict[str, Any] = {}
        self._names = {record: name for name, record in records.items()}

    def encode(self, value: Any, key: str) -> Any:
        if type(value) is np.ndarray:
            return self._encode_array(value, key)
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        record: type = type(value)
        if name := self._names.get(record):
            content = {field: getattr(value, field) for field in fields_of(record)}
            return {name: self.encode_each(content, f"{key}.")}
        if isinstance(value, dict):
            return {"dict": self.encode_each(value, f"{key}.")}
        if isinstance(value, slice):
            return {"slice": self.encode([value.start, value.stop, value.step], key)}
        if isinstance(value, set | frozenset):
            value = sorted(value)
        if type(value) in (list, tuple, range):
            items = [self.encode(item, f"{key}.{index}") for index, item in enumerate(value)]
            return {"tuple" if type(value) is tuple else "list": items}
        if hasattr(value, "__array__"):
            return self._encode_array(np.asarray(value), key)
        raise ValueError(
            f"Cannot save {key}, a {type(value).__name__}. Replace it with set_params first."
        )

    def encode_each(self, values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
        return {
            name: value if type(value) in SCALARS else self.encode(value, prefix + name)
            for name, value in values.items()
        }

    def _encode_array(self, array: Array, key: str) -> dict[str, str]:
        if array.dtype.kind in "OUT":  # as JSON, since NumPy pads every string to the longest
            self.arrays[key] = as_json_bytes(array.tolist())
            return {"names": key}
        self.arrays[key] = array
        return {"array": key}


class Decoder:
    def __init__(self, records: dict[str, type], arrays: Mapping[str, Array]) -> None:
        self._records, self._arrays = records, arrays

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        match kind:
            case "array":
                return self._arrays[content]
            case "names":
                return np.array(json.loads(self._arrays[content].tobytes()), object)
            case "list":
                return [self.decode(item) for item in content]
            case "tuple":
                return tuple(self.decode(item) for item in content)
            case "slice":
                return slice(*self.decode(content))
            case "dict":
                return self.decode_each(content)
            case "csr":  # a stream's rows, in formats 1 and 2
                return _checked_csr(*self.decode(content))
        return self._records[kind](**self.decode_each(content))

    def decode_each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}


def _checked_csr(values: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array((values, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix
