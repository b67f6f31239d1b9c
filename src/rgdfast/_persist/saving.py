"""Models as .npz files: arrays under their attributes' names, and the rest as JSON. No pickle."""

import functools
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._checks import Array, Dtype
from rgdfast._io.paths import open_path
from rgdfast._io.write.outputs import Outputs, Path
from rgdfast._persist.description import FORMAT, Saved, as_arrays, from_arrays
from rgdfast._runtime.limits import format_bytes

SMALL_BYTES = 1 << 20  # up to which copying the arrays costs less than the calls that it saves
# `write` compresses nothing. Zipped again, a model of 2,000 in 60,000 genes shrinks 30 times.
MOST_INFLATION = 100
HARMLESS_BYTES = 64 << 20  # which a file may inflate to, however small it is

# The records of a zip file, from section 4.3 of PKWARE's APPNOTE. Fields that we leave zero are x.
ZIP_ENTRY = struct.Struct("<HH4xHIIIH2x")  # version, flags, date, CRC, two sizes, name's length
ZIP_PLACE = struct.Struct("<10xI")  # of a member, in the directory
ZIP_END = struct.Struct("<4xHHII2x")  # the count twice, and the directory's size and place
STORED = 20, 1 << 11, 0x21  # version 2.0, names in UTF-8, 1 January 1980
MADE_BY = bytes([20, 0])
MOST_MEMBERS = 0xFFFF  # without the records of zip64


def write(saved: Saved, path: Path, inputs: Collection[str], stamp: object = None) -> None:
    """`inputs` are the files not to replace, and `stamp` is any JSON that `opened` should give back."""
    arrays: dict[str, Any] = as_arrays(saved, stamp) | {"rgdfast_format": np.array(FORMAT)}
    # A new file needs no sync, since its checksums would tell if a power cut had damaged it.
    with Outputs(inputs).create(path, sync=False) as file:
        if (
            len(arrays) < MOST_MEMBERS
            and sum([own.nbytes for own in arrays.values()]) < SMALL_BYTES
        ):
            file.write(_archive(arrays))
        else:
            np.savez(file, **arrays)


def _archive(arrays: dict[str, Array]) -> bytes:
    """What `np.savez` writes. For a small model, `zipfile` would take longer than the fit did."""
    members, directory, offset = [], [], 0
    for key, array in arrays.items():
        is_fortran, name = array.flags.fnc, f"{key}.npy".encode()
        content = _header(array.dtype, is_fortran, array.shape)
        content += array.tobytes("F" if is_fortran else "C")
        size = len(content)
        entry = ZIP_ENTRY.pack(*STORED, zlib.crc32(content), size, size, len(name))
        member = b"PK\3\4" + entry + name + content
        members += [member]
        directory += [b"PK\1\2" + MADE_BY + entry + ZIP_PLACE.pack(offset) + name]
        offset += len(member)
    listing = b"".join(directory)
    end = b"PK\5\6" + ZIP_END.pack(len(arrays), len(arrays), len(listing), offset)
    return b"".join([*members, listing, end])


@functools.lru_cache
def _header(dtype: Dtype, is_fortran: bool, shape: tuple[int, ...]) -> bytes:
    header, descr = io.BytesIO(), np.lib.format.dtype_to_descr(dtype)
    fields = {"descr": descr, "fortran_order": is_fortran, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


@contextmanager
def opened(path: Path) -> Iterator[tuple[Saved, Any]]:
    """A file's model and stamp. An error in the `with` block, too, means that it is damaged."""
    name = os.fspath(path)
    with open_path(os.path.expanduser(path)) as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                _refuse_inflation(archive.zip, file.seek(0, os.SEEK_END))  # type: ignore[arg-type]
                version = int(archive["rgdfast_format"]) if "rgdfast_format" in archive else 0
                if 1 <= version <= FORMAT:
                    yield from_arrays(dict(archive), version)
                    return
        except Exception as error:
            raise ValueError(
                f"{name} is damaged, or is not a saved model ({type(error).__name__}: {error})."
            ) from error
    if version < 1:
        raise ValueError(f"{name} is not a saved rgdfast model.")
    raise ValueError(
        f"{name} has format {version}, and this rgdfast reads format {FORMAT}. Upgrade rgdfast."
    )


def _refuse_inflation(archive: zipfile.ZipFile, size: int) -> None:
    inflated = sum(member.file_size for member in archive.infolist())
    if inflated > max(MOST_INFLATION * size, HARMLESS_BYTES):
        raise ValueError(f"its {format_bytes(size)} would inflate to {format_bytes(inflated)}")
