"""PLINK .bed genotypes: people by variants, counting the first allele."""

import os
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._sources.blocks import Block
from rgdfast._sources.files import Files
from rgdfast._sources.files.shard import Shard, spans


class BedShard(Shard):
    grain, crosses, missing, byte_work = 1, True, -127.0, 60

    def __init__(self, path: str, options: Files) -> None:
        super().__init__(path)
        self.dtype = np.dtype(np.int8)
        bed = optional("bed_reader", "io").open_bed(os.path.abspath(path))
        self.shape = int(bed.iid_count), int(bed.sid_count)
        needed, size = 3 + -(-self.shape[0] // 4) * self.shape[1], os.path.getsize(path)
        if size != needed:
            raise ValueError(
                f"it is truncated, or its .fam or .bim is: they call for {needed} bytes, and it has {size}"
            )

        pairs = zip(bed.sid.tolist(), bed.allele_1.tolist(), strict=True)
        self.names = np.array([f"{variant}:{allele}" for variant, allele in pairs], object)

    def _open(self) -> Any:
        return optional("bed_reader", "io").open_bed(os.path.abspath(self.path), *self.shape)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        bed = self._open()
        for lines in spans(start, stop, step):
            calls = bed.read(np.s_[:, lines] if axis else np.s_[lines, :], "int8", num_threads=1)
            yield calls.T if axis else calls

    def row_labels(self) -> tuple[str, Array]:
        return "iid", self._open().iid.astype(object)

    def identity(self, axis: int) -> object:
        with open(os.path.splitext(self.path)[0] + (".fam", ".bim")[axis], "rb") as file:
            return self.shape[axis], zlib.crc32(file.read())
