"""PLINK .bed genotypes: people by variants, counting the first allele."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import Array, optional
from rgdfast._data.blocks import Block
from rgdfast._data.table import Labels, Table, schema_of, spans
from rgdfast._data.variants import variant_names
from rgdfast._errors import InputError
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_access

MISSING_CALL = -127.0
WORK_TO_DECODE_A_CALL = 60


class BedTable(Table):
    def __init__(self, path: str, options: Files, wanted: Array | None) -> None:
        self.path = path
        bed = optional("bed_reader", "io").open_bed(os.path.abspath(path))
        shape = int(bed.iid_count), int(bed.sid_count)
        needed, size = 3 + -(-shape[0] // 4) * shape[1], os.path.getsize(path)
        if size != needed:
            raise InputError(
                f"it is truncated, or its .fam or .bim is: they call for {needed} bytes, and it has {size}"
            )
        variants = np.stack([bed.chromosome, bed.sid, bed.allele_1, bed.allele_2], 1).astype(object)
        columns = {"names": variant_names(variants), "variants": variants}
        schema = schema_of(shape, np.dtype(np.int8), missing=MISSING_CALL, **columns)
        super().__init__(schema, dense_access(schema, 1, WORK_TO_DECODE_A_CALL))

    def _open(self) -> Any:
        return optional("bed_reader", "io").open_bed(os.path.abspath(self.path), *self.shape)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        bed = self._open()
        for lines in spans(start, stop, step):
            calls = bed.read(np.s_[:, lines] if axis else np.s_[lines, :], "int8", num_threads=1)
            yield calls.T if axis else calls

    def row_labels(self) -> Labels:
        bed = self._open()
        return Labels("IID", bed.iid.astype(object), Labels("FID", bed.fid.astype(object)))
