"""Arrow's arrays as NumPy's: columns of numbers, and columns that hold a vector in each row."""

import math

import numpy as np
import pyarrow as pa

from rgdfast._checks import FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.blocks import Compressed, checked_lines
from rgdfast._errors import InputError

LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
SPARK_FIELDS = ["type", "size", "indices", "values"]
# Arrow's own conversions import pandas, which takes longer than a small fit.
NUMBER_DTYPES = {
    pa.from_numpy_dtype(dtype): dtype
    for dtype in map(
        np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
    )
}


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values, however they are encoded."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return plain_type(kind.value_type)
    return kind


def decoded(array: pa.Array) -> pa.Array:
    """The array in its plain type."""
    if isinstance(array.type, pa.BaseExtensionType):
        return decoded(array.storage)
    if isinstance(array.type, pa.DictionaryType):
        return decoded(array.dictionary_decode())
    if isinstance(array.type, pa.RunEndEncodedType):
        from pyarrow import compute

        return decoded(compute.run_end_decode(array))
    return array


def number_dtype(kind: pa.DataType) -> Dtype | None:
    """None unless each cell is one number. An extension, such as pandas' Period, is no number."""
    if isinstance(kind, pa.BaseExtensionType):
        return None
    kind = plain_type(kind)
    return FLOAT64 if pa.types.is_decimal(kind) else NUMBER_DTYPES.get(kind)


def is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == SPARK_FIELDS


def vector_dtype(kind: pa.DataType) -> Dtype | None:
    """None unless each cell is a list of numbers, at any depth, or one of Spark's vectors."""
    kind = plain_type(kind)
    if is_spark_vector(kind):
        return FLOAT64
    if not isinstance(kind, LIST_TYPES):
        return None
    dtype = number_dtype(kind.value_type)
    return vector_dtype(kind.value_type) if dtype is None else dtype


def fixed_shape(kind: pa.DataType) -> tuple[int, ...] | None:
    """The shape of every cell, if the type settles it."""
    kind = plain_type(kind)
    if isinstance(kind, pa.FixedSizeListType):
        inner = fixed_shape(kind.value_type)
        return None if inner is None else (kind.list_size, *inner)
    return None if pa.types.is_nested(kind) else ()


def first_shape(lists: pa.Array) -> tuple[int, ...]:
    """The shape of the first cell that is not null."""
    cell = decoded(lists).drop_null()[:1]
    shape = []
    while isinstance(cell.type, LIST_TYPES):
        values = decoded(cell.flatten())
        shape.append(len(values))
        cell = values[:1]
    return tuple(shape)


def numbers(array: pa.Array) -> Array:
    """Nulls become NaN."""
    array = decoded(array)
    dtype = NUMBER_DTYPES.get(array.type)
    if dtype is not None and dtype.kind != "b" and len(array) and not array.null_count:
        stored = memoryview(array.buffers()[1]).toreadonly()
        return np.frombuffer(stored, dtype, len(array), array.offset * dtype.itemsize)
    if array.null_count == len(array):
        return np.full(len(array), np.nan, FLOAT32)
    is_float = pa.types.is_floating(array.type)
    if pa.types.is_decimal(array.type) or (array.null_count and not is_float):
        array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)


def vectors(lists: pa.Array, shape: tuple[int, ...], first: int) -> Array:
    """A row for each cell, in the order of storage. A null cell is a row of NaN."""
    lists = decoded(lists)
    present = np.arange(len(lists))
    if lists.null_count:
        present = present[lists.is_valid().to_numpy(zero_copy_only=False)]
    values = lists.drop_null() if lists.null_count else lists
    for depth, size in enumerate(shape):
        if values.null_count or not isinstance(values.type, pa.FixedSizeListType):
            lengths = _lengths(values)
            if (odd := np.flatnonzero(lengths != size)).size:
                row = first + present[odd[0] // math.prod(shape[:depth])]
                raise InputError(f"row {row} has {lengths[odd[0]]} values, not {size}")
        values = decoded(values.flatten())
    matrix = numbers(values).reshape(len(present), math.prod(shape))
    if not lists.null_count:
        return matrix
    rows = np.full((len(lists), matrix.shape[1]), np.nan, np.result_type(matrix, np.float16))
    rows[present] = matrix
    return rows


def _lengths(lists: pa.Array) -> Array:
    from pyarrow import compute

    lengths = compute.list_value_length(lists)
    return numbers(lengths.fill_null(0) if lengths.null_count else lengths)


def spark_sizes(cells: pa.Array) -> tuple[Array, Array]:
    """Each vector's length, and how many values it stores. Only a sparse one states a size."""
    _, sizes, _, values = cells.flatten()
    counts = _lengths(values)
    return np.where(_is_dense(cells), counts, sizes.fill_null(0).to_numpy()), counts


def _is_dense(cells: pa.Array) -> Array:
    return cells.flatten()[0].fill_null(1).to_numpy() == 1


def spark_vectors(cells: pa.Array, width: int, first: int) -> Compressed:
    """Spark stores each row as dense or as sparse, whichever is shorter."""
    sizes, counts = spark_sizes(cells)
    if (odd := np.flatnonzero(sizes != width)).size:
        raise InputError(f"row {first + odd[0]} has {sizes[odd[0]]} values, not {width}")
    _, _, stated, values = cells.flatten()
    is_dense = _is_dense(cells)
    if (odd := np.flatnonzero(_lengths(stated) != np.where(is_dense, 0, counts))).size:
        raise InputError(f"row {first + odd[0]} does not have an index for each value")

    indptr = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    indices = np.arange(indptr[-1]) - np.repeat(indptr[:-1], counts)  # right for the dense rows
    indices[np.repeat(~is_dense, counts)] = stated.flatten().fill_null(-1).to_numpy()
    block = Compressed(numbers(values.flatten()).astype(FLOAT64), indices, indptr, width)
    return checked_lines(block, first, "row")
