"""From patterns to paths, and from a path to its reader."""

import codecs
import functools
import glob
import importlib
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from rgdfast._checks import Array
from rgdfast._data.table import Table
from rgdfast._errors import InputError, Wording
from rgdfast._io.genotypes.sets import plink_conversion
from rgdfast._io.paths import (
    COMPRESSIONS,
    children,
    exists,
    is_folder,
    is_pipe,
    is_url,
    matches,
    open_decompressed,
    signature,
    split_chain,
)
from rgdfast._io.request import Files
from rgdfast._io.shard import Shard, reading
from rgdfast._runtime.context import Context
from rgdfast._system import join_path


class Format(NamedTuple):
    """`reader` is a function of (path, options, the fitted columns' names) that gives a table."""

    reader: str  # its module in this folder, and its name; imported when it is needed
    suffixes: tuple[str, ...]
    has_columns: bool = False  # whether `columns` and `exclude` apply
    has_keys: bool = False
    is_text: bool = False  # whether it may be compressed
    takes_urls: bool = False  # whether the reader opens its path with `open_path`


TEXT_SUFFIXES = ".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ".psv"
TEXT = Format(
    "text.tables.open_text", TEXT_SUFFIXES, has_columns=True, is_text=True, takes_urls=True
)
WORKBOOK = Format(
    "text.workbooks.open_workbook",
    (".xlsx", ".xlsm"),
    has_columns=True,
    has_keys=True,
    takes_urls=True,
)
FORMATS = (
    Format("arrays.numpy_files.open_npy", (".npy",), takes_urls=True),
    Format("arrays.numpy_files.open_npz", (".npz",), has_keys=True, takes_urls=True),
    Format(
        "arrays.safetensors_files.open_safetensors",
        (".safetensors",),
        has_keys=True,
        takes_urls=True,
    ),
    Format("arrow.parquet.ParquetTable", (".parquet", ".pq"), has_columns=True, takes_urls=True),
    Format(
        "arrow.ipc.IpcTable",
        (".arrow", ".feather", ".ipc", ".arrows"),
        has_columns=True,
        takes_urls=True,
    ),
    Format(
        "cells.anndata_files.open_annotated",
        (".h5", ".hdf5", ".hdf", ".h5ad", ".zarr"),
        has_keys=True,
    ),
    Format("hierarchy.netcdf.open_netcdf", (".nc", ".nc4", ".cdf"), has_keys=True),
    Format("genotypes.plink.open_bed", (".bed",)),
    Format("cells.cell_ranger.open_mtx", (".mtx",), has_keys=True, is_text=True),
    WORKBOOK,
    TEXT,
)
SUFFIXES = {suffix: kind for kind in FORMATS for suffix in kind.suffixes}
ZARR_MARKS = {"zarr.json", ".zarray", ".zgroup"}
SNIFFED_BYTES = 4096


def natural_order(path: str) -> str:
    """A key by which part2 comes before part10: each number has its length before it."""

    def by_size(digits: re.Match[str]) -> str:
        number = digits[0].lstrip("0")
        return f"\0{chr(len(number) + 1)}{number}{digits[0]}\0"

    return re.sub(r"[0-9]+", by_size, path)


@functools.lru_cache(64)
def _named_suffix(path: str) -> str:
    stem, suffix = os.path.splitext(split_chain(path)[0].rstrip("/" + os.sep).lower())
    inner = SUFFIXES.get(os.path.splitext(stem)[1]) if suffix in COMPRESSIONS else None
    return os.path.splitext(stem)[1] if inner and inner.is_text else suffix


def suffix_of(path: str) -> str:
    """That of its format, under any for compression. Only an unknown one costs a look at the disk."""
    suffix = _named_suffix(path)
    if suffix in SUFFIXES:
        return suffix
    if is_pipe(path):
        return ".csv"
    return ".zarr" if is_folder(path) and ZARR_MARKS & set(children(path)) else suffix


def expand(patterns: tuple[str, ...]) -> list[str]:
    paths: list[str] = []
    for pattern in map(_local_if_on_disk, patterns):
        found = [pattern] if exists(pattern) else sorted(matches(pattern), key=natural_order)
        if not found:
            raise FileNotFoundError(
                f"No file matches {pattern}."
                if glob.has_magic(pattern)
                else f"{pattern} does not exist."
            )
        paths += map(_cell_ranger_matrix_or_itself, found)
    return paths


def _local_if_on_disk(pattern: str) -> str:
    """A file: URL as a path. Browsers and pathlib write a space as %20, and fsspec as it is."""
    if not pattern.startswith("file://"):
        return os.path.expanduser(pattern)
    from urllib.request import url2pathname

    path = pattern.removeprefix("file://")
    return path if exists(path) else url2pathname(path)


def _cell_ranger_matrix_or_itself(path: str) -> str:
    """Cell Ranger's folder stands for its matrix."""
    if _named_suffix(path) in SUFFIXES or not is_folder(path):
        return path
    names = {"matrix.mtx", "matrix.mtx.gz"} & set(children(path))
    return join_path(path, max(names)) if names else path


def sources_of(path: str) -> list[str]:
    """The file, and those beside it that its reader may take names from."""
    suffix = _named_suffix(path)
    if suffix == ".bed":
        stem = os.path.splitext(path)[0]
        return [path, *filter(exists, [stem + ".fam", stem + ".bim"])]
    if suffix == ".mtx" and not is_url(path):
        from rgdfast._io.cells.lists import lists_beside

        lists = lists_beside(path)
        return [path, *lists.barcodes, *lists.features]
    return [path]


def open_shard(path: str, options: Files, wanted: Array | None, context: Context) -> Shard:
    opened_as = signature(path)
    with reading(path):
        reader = _imported(_checked_format(path, options).reader)
        return Shard(reader(path, options, wanted), path, opened_as, context)


@functools.cache
def _imported(reader: str) -> Callable[[str, Files, Array | None], Table]:
    module, name = reader.rsplit(".", 1)
    return getattr(importlib.import_module(f"rgdfast._io.{module}"), name)


def format_of(path: str, options: Files) -> Format | None:
    """A file of any other name is a text table, if it is given a separator."""
    return SUFFIXES.get(suffix_of(path), TEXT if options.sep else None)


def _checked_format(path: str, options: Files) -> Format:
    suffix, kind = suffix_of(path), format_of(path, options)
    if kind is None and (conversion := plink_conversion(path)):
        raise InputError("genotypes are read from .bed files only", conversion)
    if suffix in COMPRESSIONS and (inner := _named_suffix(path[: -len(suffix)])) in SUFFIXES:
        raise InputError(f"{inner} is not read from within {suffix}", "Unpack it first.")
    if kind is None:
        hint: str | Wording = "If it is in one of those formats, rename it; if not, convert it."
        if not _is_binary(path):
            hint = Wording("If it is a text table, give its {sep}.", sep=...)
        raise InputError(f"its name does not end in one of {' '.join(SUFFIXES)}", hint)
    if is_url(path) and not kind.takes_urls:
        raise InputError(f"{suffix} is read only from a disk", "Download it first.")
    if (options.columns or options.exclude) and not kind.has_columns:
        raise InputError("columns can be chosen only in a table", kind="setting")
    if options.key and not kind.has_keys:
        raise InputError("it holds one array, and takes no key", kind="setting")
    return kind


def _is_binary(path: str) -> bool:
    """For the choice of advice alone. Text has no zero bytes, unless it is in UTF-16 or UTF-32."""
    with open_decompressed(path) as file:
        head = file.read(SNIFFED_BYTES)
    return b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
