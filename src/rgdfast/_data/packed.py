"""Genotype calls held in memory as PLINK packs them."""

from rgdfast._data.blocks import Block, Packed, across, lines_of
from rgdfast._data.table import Access, Table


class PackedTable(Table):
    def __init__(self, original: Table, lines: Packed) -> None:
        """`lines` are all of the original's, along its cheap axis."""
        access = Access(original.stored, original.access.axis, is_packed=True)
        super().__init__(original.schema, access)
        self.origin, self._lines = original, lines

    def read(self, axis: int, start: int, stop: int) -> Block:
        return (lines_of if axis == self.access.axis else across)(self._lines, start, stop)
