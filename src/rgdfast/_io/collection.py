"""Files, joined into one table."""

import glob
import itertools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

from rgdfast._checks import Array
from rgdfast._data.aligning import with_same_columns
from rgdfast._data.dense import ArrayTable
from rgdfast._data.joined import CROSSING_SHARE, Joined
from rgdfast._data.sparse import SparseTable
from rgdfast._data.table import FILE_COLUMNS, Table
from rgdfast._data.views import standing_for
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import NotNames
from rgdfast._io.folders import require_whole_set, shards_at
from rgdfast._io.formats import TEXT, WORKBOOK, expand, format_of, open_shard
from rgdfast._io.genotypes.sets import autosomal, of_the_same_people, require_distinct_people
from rgdfast._io.holding import HELD_SHARE, WORK_TO_OPEN_A_FILE, held_if_costly
from rgdfast._io.paths import COMPRESSIONS, identity, is_pipe, is_url, size_of
from rgdfast._io.request import Files
from rgdfast._io.selecting import selected, with_named_columns, without_columns
from rgdfast._io.shard import Shard, reading, source_name
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges

MANY_FILES, FILES_TIMED = 256, 7  # so that those opened on one thread are a small share
QUICK_TO_OPEN = 3e-4  # seconds, of which a thread would spend as much waiting for Python's lock


def paths_of(files: Files) -> list[str]:
    """Of all the shards, in order."""
    paths = [shard for path in expand(files.patterns) for shard in shards_at(path)]
    if len(paths) > 1:
        _require_distinct(paths)
    if any(glob.has_magic(pattern) for pattern in files.patterns):
        require_whole_set(paths)
    if files.client is not None:
        paths = [path if is_url(path) else os.path.abspath(path) for path in paths]
    return paths


def open_files(files: Files, context: Context, wanted: Array | None) -> Table:
    paths = paths_of(files)
    if files.skip_lines and not _has_text(paths, files):
        cause = "{skip_lines} is for text tables, and {} is not one."
        raise InputError(Wording(cause, paths[0], skip_lines=...), kind="setting")
    kind = format_of(paths[0], files)
    named = with_named_columns(files) if kind and kind.has_columns else files
    try:
        table = _open_paths(paths, named, context, wanted)
    except NotNames:
        table = _open_paths(paths, files, context, wanted)
    if files.missing_marks and _has_text(paths, files):
        table = table.described(missing_marks=files.missing_marks)
    if files.client is None:
        return held_if_costly(table, context, files.is_read_once(table.is_sparse))
    from rgdfast._data.dask_arrays import RemoteFiles

    return RemoteFiles(table, files.client)


def _has_text(paths: list[str], files: Files) -> bool:
    return any(format_of(path, files) in (TEXT, WORKBOOK) for path in paths)


def _require_distinct(paths: list[str]) -> None:
    names: dict[object, list[str]] = {}
    for path in paths:
        names.setdefault(identity(path), []).append(path)
    same = max(names.values(), key=len)
    if len(same) > 1:
        also = "" if same[0] == same[1] else f" (also as {same[1]})"
        raise InputError(
            f"{same[0]} is named {len(same)} times{also}, so its rows would count {len(same)} times."
        )


def _open_paths(paths: list[str], files: Files, context: Context, wanted: Array | None) -> Table:
    if files.transpose or files.selection[1] is not None:
        wanted = None  # the fitted names are not those of the files' own columns
    threads = min(context.threads(), len(paths))
    is_local = files.client is None  # a cluster's workers cannot see our temporary files
    kind = format_of(paths[0], files)
    has_columns = kind is None or kind.has_columns  # and so leaves out its own
    options = files._replace(
        exclude=files.exclude if has_columns else (),
        file_count=len(paths),
        memory=context.memory // threads,
        limit=context.memory,
        room=int(HELD_SHARE * context.memory / len(paths)) if is_local else context.memory,
        threads=context.threads() // threads,
    )
    shards = _open_shards(paths, options, wanted, context, threads)
    table = _joined(shards, files, context)
    filled = {shard.path for shard in shards if shard.shape[0]}
    if len(filled) < len(paths):
        table = table.described(empty_paths=tuple(path for path in paths if path not in filled))
    for shard in shards:
        if shift := shard.schema.shift:
            table = table.described(shift=shift.in_file(shard.path))
            break
    if not has_columns:
        table = without_columns(table, files.exclude)
    if wanted is None and files.selection[1] is None and not (files.scoring or files.transpose):
        table = autosomal(table, files.autosomes)
    table = selected(table, files)
    if not files.scoring:
        require_distinct_people(table)
    return table


def _open_shards(
    paths: list[str], options: Files, wanted: Array | None, context: Context, threads: int
) -> list[Shard]:
    """In order, but for the text files of no bytes that Spark writes for an empty partition."""
    if len(paths) == 1:
        return [open_shard(paths[0], options, wanted, context)]
    opened: dict[int, Shard] = {}
    faults: dict[int, Exception] = {}

    def open_range(start: int, stop: int) -> None:
        for index in range(start, stop):
            if faults and min(list(faults)) < index:
                return
            try:
                opened[index] = open_shard(paths[index], options, wanted, context)
            except Exception as fault:
                if not (isinstance(fault, InputError) and _is_empty_text(paths[index], options)):
                    faults[index] = fault

    _shared_if_slow(len(paths), open_range, threads)
    if faults:
        raise faults[min(faults)]  # the first in order, whichever thread met it
    if not opened:
        raise InputError(f"All of the {len(paths)} files are empty, from {paths[0]} on.")
    return [opened[index] for index in sorted(opened)]


def _shared_if_slow(count: int, open_range: Callable[[int, int], None], threads: int) -> None:
    """A file that opens at once is nearly all Python's work, and threads would only trade its lock."""
    tried, seconds = FILES_TIMED if count >= MANY_FILES else 0, []
    for index in range(tried):
        started = time.perf_counter()
        open_range(index, index + 1)
        seconds.append(time.perf_counter() - started)
    if seconds and sorted(seconds)[tried // 2] < QUICK_TO_OPEN:
        threads = 1
    in_ranges(
        count - tried,
        WORK_TO_OPEN_A_FILE,
        lambda start, stop: open_range(tried + start, tried + stop),
        threads,
    )


def _is_empty_text(path: str, options: Files) -> bool:
    """A compressed file of no bytes has been cut short."""
    is_plain = format_of(path, options) is TEXT and not path.lower().endswith(COMPRESSIONS)
    return is_plain and not is_pipe(path) and size_of(path) == 0


def open_stored(array: Any, context: Context) -> Table:
    """An HDF5, Zarr or netCDF array that is open already, or a backed AnnData matrix."""
    from rgdfast._io.hierarchy.nodes import Node
    from rgdfast._io.hierarchy.opening import table_at

    if hasattr(array, "ncattrs"):
        from rgdfast._io.hierarchy.netcdf import open_variable

        return open_variable(array, context)
    element = getattr(array, "group", array)
    name = str(
        getattr(getattr(element, "file", None), "filename", None)
        or getattr(element, "store", "the array")
    )
    with reading(name):
        shard = Shard(table_at(Node(name, opened=element), context.memory), name, None, context)
    return shard


def _joined(shards: list[Shard], files: Files, context: Context) -> Table:
    """By rows; but by columns for files like one genotype file for each chromosome."""
    are_genotypes = len(shards) > 1 and all(own.schema.variants is not None for own in shards)
    if are_genotypes and (parts := of_the_same_people(shards)):
        return Joined(parts, 1, CROSSING_SHARE * context.memory)
    filled = [shard for shard in shards if shard.shape[0]] or shards[:1]
    if len(filled) > 1:
        for shard, source in zip(filled, _sources([shard.path for shard in filled]), strict=True):
            shard.source = source
        return joined_samples(filled, files, context)
    only = filled[0]
    if isinstance(only.base, ArrayTable):  # parsed whole, so it can have the fast paths of arrays
        only.verify()
        return standing_for(only, only.base.array)
    return standing_for(only, only.base.matrix) if isinstance(only.base, SparseTable) else only


def _sources(paths: list[str]) -> list[str]:
    """What tells the files apart: "s1" for s1.h5ad or s1/outs/matrix.h5, beside the like."""
    stems = [source_name(path.rstrip("/" + os.sep)) for path in paths]
    names = stems if len(set(stems)) == len(paths) else paths
    steps = [name.replace(os.sep, "/").split("/") for name in names]
    first = _shared_steps([own[:-1] for own in steps])
    last = _shared_steps([own[:first:-1] for own in steps])
    return ["/".join(own[first : len(own) - last]) for own in steps]


def _shared_steps(paths: list[list[str]]) -> int:
    steps = map(set, zip(*paths, strict=False))
    return sum(1 for _ in itertools.takewhile(lambda names: len(names) == 1, steps))


def joined_samples(samples: Sequence[Table], request: Files, context: Context) -> Table:
    """One below another, with their columns matched by name."""
    first = samples[0].schema
    for sample in samples:
        if sample.schema.missing != first.missing:
            cause = f"{sample.schema.paths[0]} and {first.paths[0]} are of formats that cannot be joined."
            raise InputError(cause, kind="mismatch")
    try:
        parts = with_same_columns(samples, keep_common=request.join == "inner")
    except InputError as error:
        raise InputError(error.cause, _hint_for(samples) or error.hint, error.kind) from None
    return Joined(parts, 0, CROSSING_SHARE * context.memory)


def _hint_for(samples: Sequence[Table]) -> Wording | None:
    """Names a column that holds numbers in one shard, but only nulls or text in another."""
    left_out = {name: own.schema.paths for own in samples for name in own.schema.left_out}
    for sample in samples if left_out else ():
        for name in () if sample.schema.names is None else sample.schema.names:
            if name in left_out:
                hint = "{!r} holds no numbers in {}. Name it in {exclude}, or list the {columns} to use."
                return Wording(hint, name, left_out[name][0], exclude=..., columns=...)
    if any(name == FILE_COLUMNS for sample in samples for name, _ in sample.schema.grid):
        return Wording("List the {columns} to use.", columns=...)
    return None
