"""netCDF's conventions, for arrays that its library does not read: in Zarr, HDF5 or xarray.

value = stored * scale_factor + add_offset, unless what is stored is a fill value or out of range.
"""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.table import Table, spacing_of, with_room_for_nan
from rgdfast._data.views import View
from rgdfast._errors import InputError

Attributes = Mapping[str, Any]

NONE = np.empty(0)
# What netCDF leaves where nothing was written. Bytes have none that counts as a gap.
DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
}
DIMENSION_MARKS = (
    "_ARRAY_DIMENSIONS",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
)  # the last, of a coordinate
# Attributes that name the variables which describe another.
REFERENCES = "coordinates", "bounds", "climatology", "cell_measures", "ancillary_variables"


class Conventions(NamedTuple):
    """Each array but `gaps` holds one number or none."""

    gaps: Array = NONE
    lowest: Array = NONE
    highest: Array = NONE
    scale: Array = NONE
    offset: Array = NONE
    is_unsigned: bool = False

    def change_anything(self) -> bool:
        return self.is_unsigned or any(part.size for part in self[:-1])

    def dtype_for(self, stored: Dtype) -> Dtype:
        factors = [part.dtype for part in (self.scale, self.offset) if part.size]
        return np.result_type(*map(with_room_for_nan, [stored, *factors]))


class _Unpacked(View):
    def __init__(self, base: Table, conventions: Conventions) -> None:
        self._conventions = conventions
        dtype, spacing = conventions.dtype_for(base.dtype), base.schema.spacing
        if conventions.scale.size or conventions.offset.size:
            spacing = max(spacing_of(base.dtype), spacing_of(dtype))
        schema = base.schema._replace(dtype=dtype, spacing=spacing)
        super().__init__(base, schema, base.access)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        blocks = self.base.blocks(axis, start, stop, step)
        return (unpack(to_dense(block), self._conventions, self.dtype) for block in blocks)

    def line_bytes(self, axis: int) -> float:
        return Table.line_bytes(self, axis) + self.base.line_bytes(axis)


def unpack(stored: Array, conventions: Conventions, dtype: Dtype) -> Array:
    gaps, lowest, highest, scale, offset, is_unsigned = conventions
    meant = _unsigned(stored) if is_unsigned else stored
    masks = [stored == gap for gap in gaps]
    masks += [meant < bound for bound in lowest] + [meant > bound for bound in highest]
    masks = [mask for mask in masks if mask.any()]
    values = meant.astype(dtype, copy=bool(masks or scale.size or offset.size))
    for mask in masks:
        values[mask] = np.nan
    if scale.size:
        values *= scale
    if offset.size:
        values += offset
    return values


def _unsigned(integers: Array) -> Array:
    return integers.view(integers.dtype.str.replace("i", "u"))


def unpacked(table: Table, conventions: Conventions) -> Table:
    """The values that the table's stand for. Gaps become NaN."""
    return _Unpacked(table, conventions) if conventions.change_anything() else table


def conventions_of(attributes: Attributes, dtype: Dtype, fill: Array = NONE) -> Conventions:
    """Of values that are stored as `dtype`. `fill` is a gap that the attributes do not give."""
    scale, offset = (_numbers(attributes, name) for name in ("scale_factor", "add_offset"))
    if max(scale.size, offset.size) > 1:
        raise InputError("its scale_factor or add_offset is not one number")
    codes = fill, _numbers(attributes, "_FillValue"), _numbers(attributes, "missing_value")
    gaps = np.concatenate([_as_stored(code, dtype) for code in codes])
    lowest, highest = (
        _as_stored(_numbers(attributes, name), dtype) for name in ("valid_min", "valid_max")
    )
    if (bounds := _as_stored(_numbers(attributes, "valid_range"), dtype)).size == 2:
        lowest, highest = bounds[:1], bounds[1:]
    is_unsigned = dtype.kind == "i" and _text(attributes.get("_Unsigned", "")).lower() == "true"
    if is_unsigned:
        lowest, highest = _unsigned(lowest), _unsigned(highest)
    return Conventions(gaps, lowest, highest, scale, offset, is_unsigned)


def _as_stored(numbers: Array, dtype: Dtype) -> Array:
    """Floats as the writer rounded them. Integers cannot be what their dtype does not hold."""
    with np.errstate(all="ignore"):
        cast = numbers.astype(dtype)
    return cast[~np.isnan(cast)] if dtype.kind == "f" else cast[cast == numbers]


def _numbers(attributes: Attributes, name: str) -> Array:
    value = attributes.get(name, ())
    if name == "_FillValue" and isinstance(value, str):  # as xarray writes a float in Zarr 3
        return np.frombuffer(base64.b64decode(value), "<f8")
    numbers = np.ravel(value)
    if numbers.dtype.kind in "biuf":
        return numbers
    if name.startswith("valid_"):  # which netCDF passes over too
        return NONE
    raise InputError(f"its {name} is {value!r}, not a number")


def _text(attribute: object) -> str:
    """Some writers store text as bytes, or in an array of one."""
    value = np.ravel(np.asarray(attribute))[0]
    return value.decode() if isinstance(value, bytes) else str(value)


def text_attribute(element: Any, name: str) -> str:
    return _text(element.attrs.get(name, ""))


def default_fill(dtype: Dtype) -> Array:
    code = DEFAULT_FILLS.get(dtype.str[1:])
    return NONE if code is None else np.array([code], dtype)


def stored_conventions(array: Any) -> Conventions:
    """Of an HDF5 or Zarr array. In Zarr 2, xarray keeps _FillValue as the array's own fill value."""
    attributes, dtype = getattr(array, "attrs", {}), np.dtype(array.dtype)
    fills = [NONE.astype(dtype)]
    is_zarr_2 = "_ARRAY_DIMENSIONS" in attributes and hasattr(array, "metadata")
    if is_zarr_2 and array.metadata.fill_value is not None:
        fills.append(np.ravel(array.fill_value))
    default = default_fill(dtype)
    is_filled = default.size and getattr(array, "fillvalue", None) == default[0]
    # The default outlives a conversion to Zarr. Only in plain integers could it be a measurement.
    is_inherited = is_field(array) and (dtype.kind == "f" or "scale_factor" in attributes)
    has_own = dtype.kind != "f" and ("_FillValue" in attributes or len(fills) > 1)
    if (is_filled or is_inherited) and not has_own:
        fills.append(default)
    return conventions_of(attributes, dtype, np.concatenate(fills))


def is_field(array: Any) -> bool:
    """Whether netCDF or xarray wrote this HDF5 or Zarr array, so that its dimensions have names."""
    attributes = getattr(array, "attrs", ())
    is_named = getattr(getattr(array, "metadata", None), "dimension_names", None) is not None
    return is_named or any(name in attributes for name in DIMENSION_MARKS)


def flat_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], math.prod(shape[1:])) if len(shape) > 2 else shape


def auxiliaries(variables: Iterable[Attributes]) -> set[str]:
    """The names of the variables that only describe others, as a grid's latitudes do."""
    texts = (_text(own[name]) for own in variables for name in REFERENCES if name in own)
    return {word for text in texts for word in text.split()}
