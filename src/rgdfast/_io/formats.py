"""From patterns to paths, and from a path to its reader."""

import glob
import importlib
import os
import re
from typing import NamedTuple

from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._io.genotypes.sets import plink_conversion
from rgdfast._io.paths import (
    COMPRESSIONS,
    STANDARD_INPUT,
    children,
    exists,
    is_folder,
    is_url,
    matches,
    signature,
)
from rgdfast._io.request import Files
from rgdfast._io.shard import Shard, reading
from rgdfast._runtime.context import Context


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
    Format("genotypes.plink.BedTable", (".bed",)),
    Format("cells.cell_ranger.open_mtx", (".mtx",), has_keys=True, is_text=True),
    WORKBOOK,
    TEXT,
)
SUFFIXES = {suffix: kind for kind in FORMATS for suffix in kind.suffixes}


def natural_order(path: str) -> list[str | tuple[int, str]]:
    return [
        (int(run), run) if index % 2 else run
        for index, run in enumerate(re.split(r"([0-9]+)", path))
    ]


def suffix_of(path: str) -> str:
    """That of its format, under any for compression."""
    if path in STANDARD_INPUT:
        return ".csv"
    stem, suffix = os.path.splitext(os.path.normpath(path).lower())
    is_unknown_folder = suffix not in SUFFIXES and is_folder(path)
    if is_unknown_folder and {"zarr.json", ".zarray", ".zgroup"} & set(children(path)):
        return ".zarr"
    inner = os.path.splitext(stem)[1]
    return (
        inner
        if suffix in COMPRESSIONS and inner in SUFFIXES and SUFFIXES[inner].is_text
        else suffix
    )


def expand(patterns: tuple[str, ...]) -> list[str]:
    paths = []
    for pattern in map(os.path.expanduser, patterns):
        pattern = pattern.removeprefix("file://")
        found = [pattern] if exists(pattern) else matches(pattern)
        if not found:
            raise FileNotFoundError(
                f"No file matches {pattern}."
                if glob.has_magic(pattern)
                else f"{pattern} does not exist."
            )
        paths += sorted(map(_cell_ranger_matrix_or_itself, found), key=natural_order)
    return paths


def _cell_ranger_matrix_or_itself(path: str) -> str:
    """Cell Ranger's folder stands for its matrix."""
    names = {"matrix.mtx", "matrix.mtx.gz"} & set(children(path) if is_folder(path) else ())
    return os.path.join(path, max(names)) if names else path


def sources_of(path: str) -> list[str]:
    """The file, and those beside it that its reader takes names from."""
    stem, suffix = os.path.splitext(path)
    beside = [stem + ".fam", stem + ".bim"] if suffix.lower() == ".bed" else []
    prefix, is_cell_ranger, _ = path.rpartition("matrix.mtx")
    if is_cell_ranger:
        names = "barcodes", "features", "genes"
        beside = [f"{prefix}{name}.tsv{end}" for name in names for end in ("", ".gz")]
    return [path, *filter(exists, beside)]


def require_whole_set(paths: list[str]) -> None:
    """Shards named like part-00003-of-00010 say how many of them there are."""
    sets: dict[tuple[str, ...], set[int]] = {}
    for path in paths:
        if found := re.fullmatch(r"(.*\D|)(\d+)-of-(\d{1,6})(\D*)", path):
            sets.setdefault((found[1], found[3], found[4]), set()).add(int(found[2]))
    for (before, count, after), numbers in sets.items():
        digits, total = len(count), int(count)
        if len(numbers) >= total:
            continue
        names = [f"{before}{number:0{digits}}-of-{count}{after}" for number in range(total + 1)]
        absent = [name for name in names if not exists(name)]
        if len(absent) > 1:  # one of 0 and `total` is rightly absent
            missing = absent[1] if absent[0] == names[0] else absent[0]
            raise FileNotFoundError(f"{missing} is missing: its set has {total} shards.")


def open_shard(path: str, options: Files, wanted: Array | None, context: Context) -> Shard:
    opened_as = signature(path)
    with reading(path):
        module, name = _checked_format(path, options).reader.rsplit(".", 1)
        reader = getattr(importlib.import_module(f"rgdfast._io.{module}"), name)
        return Shard(reader(path, options, wanted), path, opened_as, context)


def format_of(path: str, options: Files) -> Format | None:
    """A file of any other name is a text table, if it is given a separator."""
    return SUFFIXES.get(suffix_of(path), TEXT if options.sep else None)


def _checked_format(path: str, options: Files) -> Format:
    suffix, kind = suffix_of(path), format_of(path, options)
    if kind is None and (conversion := plink_conversion(path)):
        raise InputError("genotypes are read from .bed files only", conversion)
    if kind is None:
        hint = Wording("If it is a text table, give its {sep}.", sep=...)
        raise InputError(f"its name does not end in one of {' '.join(SUFFIXES)}", hint)
    if kind in (TEXT, WORKBOOK) and not options.inspects:
        raise InputError(
            "PrivatePCA does not read text tables: their columns and their errors depend on "
            "the rows' values",
            "Convert them to a typed format, such as .npy or Parquet.",
        )
    if is_url(path) and not kind.takes_urls:
        raise InputError(f"{suffix} is read only from a disk", "Download it first.")
    if (options.columns or options.exclude) and not kind.has_columns:
        raise InputError("columns can be chosen only in a table", kind="setting")
    if options.key and not kind.has_keys:
        raise InputError("it holds one array, and takes no key", kind="setting")
    return kind
