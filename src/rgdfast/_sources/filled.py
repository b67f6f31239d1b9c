"""For estimators that take no missing values: the storage's own become column means."""

import numpy as np

from rgdfast._checks import FLOAT32, Array
from rgdfast._sources.blocks import to_dense
from rgdfast._sources.source import Source, rounding_of


class FilledSource(Source):
    def __init__(self, source: Source) -> None:
        super().__init__(source.shape, FLOAT32, source.resources)
        self.stand_for(source)
        self._source, self.grain = source, source.grain
        self.missing, self.rounding = None, rounding_of(FLOAT32)
        self.read_work = source.read_work + 200
        means = []
        for _, block in source.scan(1):
            values = to_dense(block)
            present = values != source.missing
            means.append(values.sum(axis=1, where=present) / np.maximum(present.sum(axis=1), 1))
        self._means = np.concatenate(means).astype(FLOAT32)

    def read(self, axis: int, start: int, stop: int) -> Array:
        block = to_dense(self._source.read(axis, start, stop))
        means = self._means[start:stop, None] if axis else self._means
        return np.where(block == self._source.missing, means, block)

    def block_lines(self, axis: int) -> int:
        return max(1, self._source.block_lines(axis) // 4)

    def verify(self) -> None:
        self._source.verify()
