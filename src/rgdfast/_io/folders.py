"""A folder of shards, as Spark, Hive, Dask and Hugging Face write them."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator

from rgdfast._errors import InputError
from rgdfast._io.formats import SUFFIXES, natural_order, require_whole_set, suffix_of
from rgdfast._io.paths import children, identity, is_folder, is_url

# Markers such as _SUCCESS, hidden files, notes, and the results of Hugging Face's `map`.
NOT_A_SHARD = re.compile(r"[._](?!.*=).*|(?i:readme|licen[cs]e)\b.*|cache-\w+\.arrow")
SPLIT = re.compile(r"(?:^|/)(?:\w+-)?(train|test|validation|valid|dev)(?=[-_./])")


def shards_at(path: str) -> list[str]:
    """The path itself; or the files anywhere within it, if they are of one format and one split."""
    if not is_folder(path) or suffix_of(path) == ".zarr":
        return [path]
    shards = sorted(_walk(path, set()), key=natural_order)
    suffixes = Counter(map(suffix_of, shards))
    if not suffixes:
        raise InputError("it is a folder with no file of a known format", path=path)
    if len(suffixes) > 1:
        held = " and ".join(f"{count} {suffix}" for suffix, count in suffixes.items())
        usual = max(suffixes, key=suffixes.__getitem__)
        raise InputError(
            f"it holds {held} files", _use_a_glob(path, f"*{usual}*"), "ambiguous", path=path
        )
    splits = {
        found[1]: found.string for shard in shards if (found := SPLIT.search(shard[len(path) :]))
    }
    if len(splits) > 1:
        split = "train" if "train" in splits else min(splits)
        is_in_name = split in os.path.basename(splits[split])
        hint = _use_a_glob(path, f"*{split}*" if is_in_name else split)
        raise InputError(f"it holds the splits {', '.join(splits)}", hint, "ambiguous", path=path)
    require_whole_set(shards)
    return shards


def _walk(folder: str, above: set[object]) -> Iterator[str]:
    names, itself = children(folder), identity(folder)
    if itself in above:  # a link back to a folder that holds it
        return
    if "_delta_log" in names:
        cause = "it is a Delta table, whose folder may hold rows that have been replaced"
        raise InputError(cause, "Pass the list of its current files.", path=folder)
    for name in names:
        path = os.path.join(folder, name)
        if NOT_A_SHARD.fullmatch(name):
            continue
        suffix = suffix_of(path)
        if suffix != ".zarr" and is_folder(path):
            yield from _walk(path, above | {itself})
        elif suffix in SUFFIXES:
            yield path


def _use_a_glob(folder: str, name: str) -> str:
    escaped = folder if is_url(folder) else glob.escape(folder)
    return f"Choose with a glob, such as '{os.path.join(escaped, '**', name)}'."
