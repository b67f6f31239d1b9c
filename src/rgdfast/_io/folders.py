"""A folder of shards, as Spark, Hive, Dask and Hugging Face write them."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator

from rgdfast._errors import InputError, listed
from rgdfast._io.formats import SUFFIXES, natural_order, sources_of, suffix_of
from rgdfast._io.paths import children, identity, is_folder, is_url, split_chain
from rgdfast._system import SEPARATORS, join_path, with_slashes

# Markers such as _SUCCESS, hidden files, notes, and the results of Hugging Face's `map`.
NOT_A_SHARD = re.compile(r"[._](?!.*=).*|(?i:readme|licen[cs]e)\b.*|cache-\w+\.arrow")
# Descriptions, checksums, logs, code and pictures. Any other file may hold rows.
NOTES = frozenset(
    ".json .yaml .yml .toml .md .html .pdf .crc .md5 .sha1 .sha256 .lock .log .nosex .hh "
    ".py .r .sh .ipynb .png .jpg .svg".split()
)
SPLIT = re.compile(r"(?:^|/)(?:\w+-)?(train|test|validation|valid|dev)(?=[-_./])")
NUMBERED = re.compile(r"(.*\D|)(\d+)-of-(\d{1,6})(?!\d)([^/\\]*)(.*)")


def shards_at(path: str) -> list[str]:
    """The path itself; or the files anywhere within it, if they are of one format and one split."""
    if not is_folder(path) or suffix_of(path) == ".zarr":
        return [path]
    found = dict(_walk(path, set()))
    beside = {side for file in found for side in sources_of(file)[1:]}
    shards = sorted(found.keys() - beside, key=natural_order)
    suffixes = Counter(found[shard] for shard in shards if found[shard] in SUFFIXES)
    if not suffixes:
        raise InputError("it is a folder with no file of a known format", path=path)
    usual = max(suffixes, key=suffixes.__getitem__)
    if others := [shard for shard in shards if found[shard] != usual]:
        held = " and ".join(f"{count} {suffix}" for suffix, count in suffixes.items()) + " files"
        if unknown := [other for other in others if found[other] not in SUFFIXES]:
            held += f", and {len(unknown)} of no known format: {listed(unknown, 3)}"
        is_last = all(split_chain(s)[0].endswith(usual) for s in shards if found[s] == usual)
        hint = _use_a_glob(path, f"*{usual}" if is_last else f"*{usual}*")
        raise InputError(f"it holds {held}", hint, "ambiguous", path=path)
    start = len(split_chain(path)[0])
    named = (SPLIT.search(with_slashes(split_chain(shard)[0][start:])) for shard in shards)
    splits = {split[1]: split.string for split in named if split}
    if len(splits) > 1:
        split = "train" if "train" in splits else min(splits)
        is_in_name = split in os.path.basename(splits[split])
        hint = _use_a_glob(path, f"*{split}*" if is_in_name else split)
        raise InputError(f"it holds the splits {', '.join(splits)}", hint, "ambiguous", path=path)
    require_whole_set(shards)
    return shards


def _inside(folder: str, *names: str) -> str:
    own, holder = split_chain(folder)
    return join_path(own, *names) + holder


def _walk(folder: str, seen: set[object]) -> Iterator[tuple[str, str]]:
    """Each file that may hold rows, and its suffix."""
    names, itself = children(folder), identity(folder)
    if itself in seen:  # by way of a link
        return
    seen.add(itself)
    if kind := _table_format(folder, names):
        cause = f"it is {kind} table, whose folder may hold rows that have been replaced"
        raise InputError(cause, "Pass the list of its current files.", path=folder)
    for name in sorted(names):
        if NOT_A_SHARD.fullmatch(name):
            continue
        path = _inside(folder, name)
        suffix = suffix_of(path)
        if suffix != ".zarr" and is_folder(path):
            yield from _walk(path, seen)
        elif suffix not in NOTES:
            yield path, suffix


def _table_format(folder: str, names: list[str]) -> str | None:
    """Of those that keep the files of older versions."""
    if "_delta_log" in names:
        return "a Delta"
    if ".hoodie" in names:
        return "a Hudi"
    if {"snapshot", "manifest", "schema"} <= set(names):
        return "a Paimon"
    parent, name = os.path.split(folder.rstrip(SEPARATORS))
    metadata = _inside(parent if name == "data" else folder, "metadata")
    is_iceberg = is_folder(metadata) and any(".metadata.json" in own for own in children(metadata))
    return "an Iceberg" if is_iceberg else None


def _use_a_glob(folder: str, name: str) -> str:
    escaped = folder if is_url(folder) else glob.escape(folder)
    return f"Choose with a glob, such as '{_inside(escaped, '**', name)}'."


def require_whole_set(paths: list[str]) -> None:
    """Shards named like part-00003-of-00010 say how many of them there are, whatever follows."""
    sets: dict[tuple[str, str, str], dict[int, str]] = {}
    for path in paths:
        if "-of-" in path and (found := NUMBERED.fullmatch(split_chain(path)[0])):
            sets.setdefault(_set_of(found), {})[int(found[2])] = found[4]
    holder = split_chain(paths[0])[1]
    for (before, count, ending), chosen in sets.items():
        total, folder = int(count), before.removesuffix(os.path.basename(before))
        if len(chosen) >= total:
            continue
        # A glob may choose some of a set that is whole.
        names = children((folder or os.curdir) + holder)
        beside = filter(None, (NUMBERED.fullmatch(folder + name) for name in names))
        numbers = {int(found[2]) for found in beside if _set_of(found) == (before, count, ending)}
        if len(numbers) < total:
            first = int(total in numbers and 0 not in numbers)
            missing = min(set(range(first, first + total)) - numbers)
            afters = set(chosen.values())
            after = afters.pop() if len(afters) == 1 else f"*{ending}"
            name = f"{before}{missing:0{len(count)}}-of-{count}{after}"
            raise FileNotFoundError(f"{name} is missing: its set has {total} shards.")


def _set_of(numbered: re.Match[str]) -> tuple[str, str, str]:
    """What comes before a shard's number, the size of its set, and its last suffix."""
    return numbered[1], numbered[3], os.path.splitext("_" + numbered[4])[1]
