"""The lists of barcodes and of features that lie beside a Matrix Market file."""

import functools
import os
import re
from typing import NamedTuple

from rgdfast._io.paths import open_decompressed
from rgdfast._system import join_path

LIST_NAME = re.compile(r"(?i).*\.(tsv|txt|csv|bed|mtx_cols|mtx_rows)(\.gz)?")
BARCODES = re.compile(r"(?i)barcodes?|(?<![a-z])cell[_.-]?(s|names|ids)(?![a-z])")
FEATURES = re.compile(r"(?i)features?|(?<![a-z])(gene[_.-]?(s|names|ids)|peaks|mtx_rows)(?![a-z])")
SEQUENCE = re.compile(
    rb"(?m)^[^\s,]*[ACGT]{12}[-._]\d"
)  # with its sample's number, which k-mers lack
HEAD_BYTES = 256


class Lists(NamedTuple):
    barcodes: list[str]
    features: list[str]
    are_its_own: bool  # whether they are named as Cell Ranger names this matrix's


def lists_beside(path: str) -> Lists:
    """Those that may be the matrix's, by their names. Their lengths have to settle it."""
    folder, name = os.path.split(path)
    prefix, is_cell_ranger, _ = name.rpartition("matrix.mtx")
    if is_cell_ranger:
        stem = join_path(folder, prefix)
        barcodes, features = _first(stem, "barcodes"), _first(stem, "features", "genes")
        if barcodes and features:
            return Lists(barcodes, features, True)
    place = os.path.abspath(folder)
    barcodes, features = (
        [join_path(folder, own) for own in _best_named(names, _words(name))]
        for names in _lists_in(place, os.stat(place).st_mtime_ns)
    )
    return Lists(barcodes, features if barcodes else [], False)


def _first(stem: str, *names: str) -> list[str]:
    paths = (f"{stem}{name}.tsv{end}" for name in names for end in (".gz", ""))
    return list(filter(os.path.exists, paths))[:1]


@functools.lru_cache(4)
def _lists_in(folder: str, changed_at: int) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The other words in each list's name. Kept, since a folder may hold thousands of matrices."""
    barcodes, features = {}, {}
    for name in sorted(filter(LIST_NAME.fullmatch, os.listdir(folder))):
        if "barcode" not in name.lower() and FEATURES.search(name):
            features[name] = _words(FEATURES.sub(" ", name))
        elif BARCODES.search(name) or _starts_with_barcodes(join_path(folder, name)):
            barcodes[name] = _words(BARCODES.sub(" ", name))
    return barcodes, features


def _starts_with_barcodes(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open_decompressed(path) as file:
            return SEQUENCE.search(file.read(HEAD_BYTES)) is not None
    except (OSError, EOFError, ValueError):  # someone else's file, which need not be readable
        return False


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower())) - {"tsv", "txt", "csv", "bed", "mtx", "gz"}


def _best_named(lists: dict[str, set[str]], words: set[str]) -> list[str]:
    """Those with the most words of the matrix's name, and then with the fewest others."""
    ranks = {name: (len(own & words), -len(own - words)) for name, own in lists.items()}
    best = max(ranks.values(), default=None)
    return [name for name, rank in ranks.items() if rank == best]


def cells_of(path: str) -> list[list[str]]:
    """Of each line. A peak in a .bed file is named by its place."""
    with open_decompressed(path) as file:
        lines = file.read().decode(errors="replace").splitlines()
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    cells = [line.split("," if suffix == ".csv" else "\t") for line in lines if line]
    if suffix == ".bed":
        return [[f"{own[0]}:{'-'.join(own[1:3])}"] for own in cells if not own[0].startswith("#")]
    return cells
