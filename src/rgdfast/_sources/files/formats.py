"""From patterns to paths, and from a path to its reader."""

import glob
import gzip
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rgdfast._checks import Array
from rgdfast._runtime.resources import Resources
from rgdfast._sources.files import Files
from rgdfast._sources.files.shard import LoadedShard, Shard
from rgdfast._sources.opening import open_source

TABLES = (".csv", ".tsv", ".txt", ".tab", ".dat")
ARROW = (".arrow", ".feather", ".ipc")
PARQUET = (".parquet", ".pq")
HIERARCHIES = (".h5", ".hdf5", ".hdf", ".h5ad", ".zarr")
SUFFIXES = (".npy", ".npz", *PARQUET, *ARROW, *HIERARCHIES, ".bed", ".mtx", *TABLES)


def natural_order(path: str) -> list[Any]:
    return [
        (int(run), run) if index % 2 else run
        for index, run in enumerate(re.split(r"([0-9]+)", path))
    ]


def suffix_of(path: str) -> str:
    name = os.path.normpath(path).lower()
    if name.endswith(tuple(f"{suffix}.gz" for suffix in (*TABLES, ".mtx"))):
        name = name.removesuffix(".gz")
    is_zarr = os.path.isdir(path) and {"zarr.json", ".zarray", ".zgroup"} & set(os.listdir(path))
    return ".zarr" if is_zarr else os.path.splitext(name)[1]


def expand(patterns: tuple[str, ...]) -> list[str]:
    paths = []
    for pattern in map(os.path.expanduser, patterns):
        matches = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)
        if not matches:
            raise FileNotFoundError(
                f"No file matches {pattern}."
                if glob.has_magic(pattern)
                else f"{pattern} does not exist."
            )
        paths += sorted(matches, key=natural_order)
    return paths


def require_whole_set(paths: list[str]) -> None:
    """Shards named like part-00003-of-00010 say how many of them there are."""
    sets: dict[tuple[str, ...], set[int]] = {}
    for path in paths:
        if found := re.fullmatch(r"(.*\D|)(\d+)-of-(\d{1,6})(\D*)", path):
            sets.setdefault((found[1], found[3], found[4]), set()).add(int(found[2]))
    for (before, count, after), numbers in sets.items():
        digits, total = len(count), int(count)
        names = [
            f"{before}{number:0{digits}}-of-{count}{after}"
            for number in range(total + 1)
            if len(numbers) < total
        ]
        absent = [name for name in names if not os.path.exists(name)]
        if len(absent) > 1:  # one of 0 and `total` is rightly absent
            raise FileNotFoundError(
                f"{absent[absent[0] == names[0]]} is missing: its set has {total} shards."
            )


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Whatever a reader raises, the error names the file."""
    try:
        yield
    except (ImportError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        if type(error) is not ValueError or not cause[0].islower():
            cause = f"it is truncated, corrupt or of another format ({cause})"
        raise ValueError(f"Cannot read {path}: {cause}.") from error


def open_shard(path: str, options: Files, wanted: Array | None) -> Shard:
    suffix = suffix_of(path)
    with reading(path):
        if suffix != ".zarr" and os.path.isdir(path):
            inside = Counter(end for end in map(suffix_of, os.listdir(path)) if end in SUFFIXES)
            pattern = os.path.join(
                path, "*" + max(sorted(inside), key=inside.__getitem__, default=".npy")
            )
            raise ValueError(f"it is a folder. Use a glob like {pattern}")
        if suffix not in SUFFIXES:
            raise ValueError(f"its name does not end in one of {' '.join(SUFFIXES)}")
        if (options.columns or options.exclude) and suffix not in (*TABLES, *ARROW, *PARQUET):
            raise ValueError("columns can be chosen only in a table")
        if options.key and suffix not in (".npz", *HIERARCHIES):
            raise ValueError("it holds one array, and takes no key")
        found = _reader(suffix, path, options, wanted)
        return (
            found
            if isinstance(found, Shard)
            else LoadedShard(path, open_source(found, Resources(), "it", may_be_empty=True))
        )


def _reader(suffix: str, path: str, options: Files, wanted: Array | None) -> Any:
    if suffix in (".npy", ".npz"):
        from rgdfast._sources.files.numpy_files import NpyShard, open_npz

        return (NpyShard if suffix == ".npy" else open_npz)(path, options)
    if suffix in TABLES:
        from rgdfast._sources.files.text_tables import open_table

        return open_table(path, options, wanted)
    if suffix in (*ARROW, *PARQUET):
        from rgdfast._sources.files.arrow_files import IpcShard, ParquetShard

        return (IpcShard if suffix in ARROW else ParquetShard)(path, options, wanted)
    if suffix in HIERARCHIES:
        from rgdfast._sources.files.hierarchies import open_hierarchy

        return open_hierarchy(path, options)
    if suffix == ".bed":
        from rgdfast._sources.files.plink import BedShard

        return BedShard(path, options)
    from scipy.io import mmread

    # SciPy's reader crashes on a file that ends inside a number, so it always gets a last newline.
    with (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
        return mmread(io.BytesIO(file.read() + b"\n"), spmatrix=False)
