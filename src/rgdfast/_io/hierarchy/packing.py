"""The CF conventions of netCDF and xarray: value = stored * scale_factor + add_offset."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.table import Table, spacing_of, with_room_for_nan
from rgdfast._data.views import View
from rgdfast._errors import InputError
from rgdfast._io.hierarchy.sparse_groups import text_attribute


class _Unpacked(View):
    def __init__(
        self, base: Table, gaps: Array, scale: Array, offset: Array, stored: Dtype
    ) -> None:
        """`scale` and `offset` hold one number or none. `stored` is the dtype that is meant."""
        self._gaps, self._scale, self._offset, self._stored = gaps, scale, offset, stored
        factors = (with_room_for_nan(part.dtype) for part in (scale, offset) if part.size)
        dtype = np.result_type(with_room_for_nan(base.dtype), *factors)
        spacing = base.schema.spacing
        if scale.size or offset.size:
            spacing = max(spacing_of(base.dtype), spacing_of(dtype))
        super().__init__(base, base.schema._replace(dtype=dtype, spacing=spacing), base.access)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        for stored in map(to_dense, self.base.blocks(axis, start, stop, step)):
            values = stored.view(self._stored).astype(self.dtype)
            for gap in self._gaps:
                values[stored == gap] = np.nan
            if self._scale.size:
                values *= self._scale
            if self._offset.size:
                values += self._offset
            yield values

    def line_bytes(self, axis: int) -> float:
        return Table.line_bytes(self, axis) + self.base.line_bytes(axis)


def unpacked(table: Table, array: Any) -> Table:
    """The values that an HDF5 or Zarr array stands for. Its fill values become NaN."""
    attributes = getattr(array, "attrs", {})
    scale, offset = (_numbers(attributes, name) for name in ("scale_factor", "add_offset"))
    if max(scale.size, offset.size) > 1:
        raise InputError("its scale_factor or add_offset is not one number")
    gaps = np.concatenate([_fill_value(array, attributes), _numbers(attributes, "missing_value")])
    gaps = gaps[~np.isnan(gaps)]
    stored = table.dtype
    if stored.kind == "f":
        gaps = gaps.astype(stored)  # as the writer rounded them
    elif "_Unsigned" in attributes and text_attribute(array, "_Unsigned").lower() == "true":
        stored = np.dtype(stored.str.replace("i", "u"))
    is_packed = gaps.size or scale.size or offset.size or stored != table.dtype
    return _Unpacked(table, gaps, scale, offset, stored) if is_packed else table


def _numbers(attributes: Any, name: str) -> Array:
    numbers = np.ravel(attributes.get(name, ()))
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"its {name} is {attributes[name]!r}, not a number")
    return numbers


def _fill_value(array: Any, attributes: Any) -> Array:
    """In Zarr 3, xarray writes a float in base64. In Zarr 2, it uses the array's own fill value."""
    if hasattr(array, "fill_value"):
        if isinstance(text := attributes.get("_FillValue"), str):
            return np.frombuffer(base64.b64decode(text), "<f8")
        if "_ARRAY_DIMENSIONS" in attributes and array.metadata.fill_value is not None:
            return np.ravel(array.fill_value)
    return _numbers(attributes, "_FillValue")
