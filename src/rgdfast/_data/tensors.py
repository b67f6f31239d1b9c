"""PyTorch's tensors, and bfloat16, which NumPy lacks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT32, Array
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.table import Table
from rgdfast._data.views import View

BFLOAT16_SPACING = 2.0**-7


class Bfloat16(View):
    """A table of 16-bit integers that are the upper halves of float32 values."""

    def __init__(self, bits: Table) -> None:
        schema = bits.schema._replace(dtype=FLOAT32, spacing=BFLOAT16_SPACING)
        super().__init__(bits, schema, bits.access)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        return (_widened(to_dense(bits)) for bits in self.base.blocks(axis, start, stop, step))

    def line_bytes(self, axis: int) -> float:
        return Table.line_bytes(self, axis)


def _widened(bits: Array) -> Array:
    return np.left_shift(bits, 16, dtype=np.int32).view(FLOAT32)


def torch_matrix(tensor: Any) -> tuple[Any, bool]:
    """A NumPy or a SciPy array, and whether it holds bfloat16's bits. On the CPU, it is a view."""
    import torch

    tensor = tensor.detach().cpu()
    if tensor.layout == torch.strided:
        if tensor.dtype == torch.bfloat16:
            return tensor.resolve_neg().view(torch.int16).numpy(), True
        if tensor.is_floating_point() and tensor.itemsize == 1:  # which NumPy lacks
            tensor = tensor.float()
        return tensor.numpy(force=True), False
    from scipy.sparse import coo_array

    entries = tensor.to_sparse_coo().coalesce()
    values = entries.values()
    if values.is_floating_point() and values.itemsize < 4:  # which SciPy lacks
        values = values.float()
    return coo_array((values.numpy(), tuple(entries.indices().numpy())), tuple(tensor.shape)), False
