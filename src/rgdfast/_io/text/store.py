"""Where a text table's numbers are kept: in memory, or in a temporary file if they do not fit."""

import pickle
from collections.abc import Iterator

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import Labels, Table, spans
from rgdfast._data.views import View
from rgdfast._errors import temporary_space
from rgdfast._io.arrays.numpy_files import open_npy
from rgdfast._io.paths import Scratch
from rgdfast._io.request import Files
from rgdfast._io.text.rows import Texts, as_list

VALUES, LABELS = "values.npy", "labels"  # the temporary files
BYTES_OF_A_STRING = 64  # in Python, beside its characters


class Store:
    """Takes blocks of rows in order, each with its labels."""

    def __init__(self, columns: int, options: Files) -> None:
        self.rows, self._columns, self._room = 0, columns, options.room
        self._blocks: list[Array] = []
        self._labels: list[Texts] = []
        self._size = 0
        self._folder: Scratch | None = None

    def add(self, values: Array, labels: Texts) -> None:
        self.rows += len(values)
        self._blocks.append(values)
        self._labels.append(labels)
        if isinstance(labels, list):
            self._size += values.nbytes + sum(map(len, labels)) + BYTES_OF_A_STRING * len(labels)
        else:
            self._size += values.nbytes + labels.nbytes
        if self._size > self._room:
            with temporary_space():
                self._spill()

    def _spill(self) -> None:
        if self._folder is None:
            self._folder = Scratch()
            self._write_header(self._folder, "wb")
        with open(self._folder.path(VALUES), "ab") as file:
            for block in self._blocks:
                file.write(np.ascontiguousarray(block).data)
        with open(self._folder.path(LABELS), "ab") as file:
            pickle.dump(self._labels, file)
        self._blocks, self._labels = [], []

    def _write_header(self, folder: Scratch, mode: str) -> None:
        """NumPy pads it so that the count of rows can grow in place."""
        header = {"descr": FLOAT64.str, "fortran_order": False, "shape": (self.rows, self._columns)}
        with open(folder.path(VALUES), mode) as file:
            np.lib.format.write_array_header_1_0(file, header)

    def table(self, heading: str | None) -> Table:
        """All of the rows. `heading` is that of their labels, if they have any."""
        table: _InMemory | _OnDisk
        if self._folder is None:
            values = np.empty((self.rows, self._columns))
            np.concatenate(self._blocks, out=values)
            table, self._blocks = _InMemory(values), []
        else:
            self._write_header(self._folder, "r+b")
            stored = open_npy(self._folder.path(VALUES), Files(), None)
            table = _OnDisk(stored, stored.schema, stored.access)
            table.origin = None
        table.store, table.heading = self, heading
        return table

    def labels(self) -> Iterator[Texts]:
        """Those of each block. Once one has been spilled, all are."""
        yield from self._labels
        if self._folder is not None:
            with open(self._folder.path(LABELS), "rb") as file:
                while file.peek(1):
                    yield from pickle.load(file)


class _Labelled(Table):
    store: Store  # whose files last as long as it does
    heading: str | None

    def row_labels(self) -> Labels | None:
        if self.heading is None:
            return None
        labels = [label for block in self.store.labels() for label in as_list(block)]
        return Labels(self.heading, np.array(labels, object))

    def label_blocks(self, step: int) -> Iterator[Labels]:
        if self.heading is None:
            return
        for block in self.store.labels():
            for rows in spans(0, len(block), step):
                yield Labels(self.heading, np.array(as_list(block[rows]), object))


class _InMemory(_Labelled, ArrayTable):
    pass


class _OnDisk(_Labelled, View):
    pass
