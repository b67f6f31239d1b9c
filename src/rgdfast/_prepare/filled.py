"""For methods that take no missing values: the storage's own become column means."""

import math
from collections.abc import Iterator

import numpy as np

from rgdfast._checks import FLOAT32, Array
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.table import Table, spacing_of
from rgdfast._data.views import View
from rgdfast._prepare.options import Options
from rgdfast._prepare.standardised import Standardised
from rgdfast._runtime.context import Context

WORK_TO_FILL = 200  # a value


def filled(table: Table, context: Context, weights: Array | None = None) -> Table:
    """Finding the means takes a pass."""
    if table.schema.missing is None or not table.shape[0]:
        return table
    options = Options(missing=table.schema.missing, weights=weights)
    return _Filled(table, Standardised(table, options, FLOAT32, context).measure().mean)


class _Filled(View):
    def __init__(self, base: Table, means: Array) -> None:
        schema = base.schema._replace(dtype=FLOAT32, missing=None, spacing=spacing_of(FLOAT32))
        read_work = base.access.read_work + WORK_TO_FILL
        access = base.access._replace(read_work=read_work, is_remote=False, is_packed=False)
        super().__init__(base, schema, access)
        self._means = means.astype(FLOAT32)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        code = self.base.schema.missing
        assert code is not None
        for block in map(to_dense, self.base.blocks(axis, start, stop, step)):
            means = self._means[start : start + len(block), None] if axis else self._means
            yield np.where(np.isnan(block) if math.isnan(code) else block == code, means, block)
            start += len(block)

    def line_bytes(self, axis: int) -> float:
        return Table.line_bytes(self, axis)
