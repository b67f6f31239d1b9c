"""PLINK's .bed, .bim and .fam: people by variants, counting the .bim's first allele."""

import itertools
import os
from collections.abc import Iterator

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import MISSING_CALL, Block, Packed, empty_packed, packed_bytes
from rgdfast._data.table import Access, Labels, Table, schema_of, spans
from rgdfast._data.variants import POSITION, variant_names
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError
from rgdfast._io.request import Files
from rgdfast._runtime import costs

# By a .bed's first bytes: whether its lines are variants (1) or people (0).
AXES = {b"l\x1b\x01": 1, b"l\x1b\x00": 0}
HEADER_BYTES = 3
# The headings of the fields that are read, and their places in a file that has no header.
FAM_FIELDS = {"FID": 0, "IID": 1, "PAT": 2, "MAT": 3}
BIM_FIELDS = {"CHROM": 0, "ID": 1, "POS": 3, "ALT": 4, "REF": 5}  # in the order of variants.py
BIM_WITHOUT_CENTIMORGANS = 0, 1, 2, 3, 4
OPTIONAL_FIELDS = "FID", "PAT", "MAT"  # which are 0 if a header does not list them
LINES_CHECKED = 64  # for calls beyond those that the .fam lists


def read_fields(path: str, fields: dict[str, int]) -> Array:
    """Some of each line's words, whatever the spacing. Blank lines do not count.

    Lines at the top that start with # are comments, unless they are a header as plink2 writes it.
    """
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        header, line = None, ""
        for line in file:
            words = line.split()
            if words and not words[0].startswith("#"):
                break
            if words and words[0] in ("#FID", "#IID", "#CHROM"):
                header = [words[0][1:], *words[1:]]
        else:
            return np.empty((0, len(fields)), object)

        places = _places(fields, header, len(line.split()), path)
        try:
            lines = itertools.chain([line], file)
            found = np.loadtxt(lines, object, comments=None, usecols=list(places.values()), ndmin=2)
        except ValueError as error:
            raise InputError(f"a line has too few fields ({error})", path=path) from None
    for place, name in enumerate(fields):
        if name not in places:
            found = np.insert(found, place, "0", axis=1)
    return found


def _places(
    fields: dict[str, int], header: list[str] | None, width: int, path: str
) -> dict[str, int]:
    if header is None:
        is_short = fields is BIM_FIELDS and width == len(BIM_WITHOUT_CENTIMORGANS)
        return dict(zip(fields, BIM_WITHOUT_CENTIMORGANS, strict=True)) if is_short else fields
    for name in fields:
        if name not in header and name not in OPTIONAL_FIELDS:
            raise InputError(f"its header has no {name}", path=path)
    return {name: header.index(name) for name in fields if name in header}


def beside(path: str, suffix: str) -> str:
    return os.path.splitext(path)[0] + suffix


def open_bed(path: str, options: Files, wanted: Array | None) -> Table:
    """To PLINK, a negative position marks a variant as excluded."""
    table = BedTable(path)
    assert table.schema.variants is not None
    positions = table.schema.variants[:, POSITION].tolist()
    if "-" not in "".join(positions):
        return table
    is_kept = [not position.startswith("-") for position in positions]
    return select(table, ALL, np.flatnonzero(is_kept))


class BedTable(Table):
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            axis = AXES.get(file.read(HEADER_BYTES))
        if axis is None:
            raise InputError("it does not start as a PLINK .bed file does")
        self._people = read_fields(beside(path, ".fam"), FAM_FIELDS)
        variants = read_fields(beside(path, ".bim"), BIM_FIELDS)
        shape = len(self._people), len(variants)
        columns = {"names": variant_names(variants), "variants": variants}
        schema = schema_of(shape, np.dtype(np.int8), missing=MISSING_CALL, **columns)
        read_work = costs.WORK_TO_READ_A_BYTE / 4
        access = Access(shape[0] * shape[1], axis, False, read_work, crosses=False, is_packed=True)
        super().__init__(schema, access)
        self._check_size(axis)

    def _check_size(self, axis: int) -> None:
        lines, width = self.shape[axis], self.shape[1 - axis]
        needed, size = HEADER_BYTES + lines * packed_bytes(width), os.path.getsize(self.path)
        if size != needed:
            raise InputError(
                f"it is truncated, or its .fam or .bim is: they call for {needed} bytes, and it has {size}"
            )
        if width % 4 and lines:
            # Whatever pads a line's last byte is the same in every line, unless it is calls.
            first = next(self.blocks(axis, 0, min(lines, LINES_CHECKED), LINES_CHECKED))
            assert isinstance(first, Packed)
            if np.ptp(first.codes[:, -1] >> 2 * (width % 4)):
                listed = "variants of its .bim", "people of its .fam"
                raise InputError(f"it holds calls for more than the {width} {listed[axis]}")

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        """Read, not mapped, so that they do not stay in resident memory."""
        width = self.shape[1 - axis]
        with open(self.path, "rb") as file:
            file.seek(HEADER_BYTES + start * packed_bytes(width))
            for lines in spans(start, stop, step):
                block = empty_packed(lines.stop - lines.start, width)
                if file.readinto(block.codes.data) != block.codes.nbytes:
                    raise InputError("it is truncated")
                yield block

    def row_labels(self) -> Labels:
        return Labels("IID", self._people[:, 1], Labels("FID", self._people[:, 0]))

    def annotation(self, axis: int, name: str) -> Array | None:
        if (axis, name) != (0, "founders"):
            return None
        return np.asarray((self._people[:, 2:] == "0").all(axis=1))
