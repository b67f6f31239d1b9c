"""Cell Ranger's counts: matrix.mtx with its two lists, or the .h5 file. Both have a gene in each row.

They are opened as scanpy opens them: in float32, with a cell in each row, and with only the genes,
by symbol.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT32, Array
from rgdfast._data.annotated import Names, annotated, as_names
from rgdfast._data.blocks import Block, Compressed
from rgdfast._data.table import Table, spacing_of
from rgdfast._data.views import ALL, View, select, table_of
from rgdfast._errors import InputError, choose_a_key, listed
from rgdfast._io.cells.lists import Lists, cells_of, lists_beside
from rgdfast._io.hierarchy.nodes import Node
from rgdfast._io.hierarchy.sparse_groups import SparseGroupTable, is_sparse_group
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files

GENES = "Gene Expression"  # the type of feature to use, among antibodies, guides and peaks
SIGNATURE = b"%metadata_json"  # starts the second line of its matrix.mtx
SYMBOL, TYPE = 1, 2  # the columns of features.tsv, after the ID


def open_mtx(path: str, options: Files, wanted: Array | None) -> Table:
    """A Matrix Market file with no list of barcodes beside it is read as it stands."""
    from rgdfast._io.arrays.matrix_market import read_matrix_market

    matrix, lists = read_matrix_market(path, options), lists_beside(path)
    if options.transpose and not lists.are_its_own:  # the user has said which way it lies
        lists = Lists([], [], False)
    all_barcodes, all_features = (
        list(map(cells_of, lists.barcodes)),
        list(map(cells_of, lists.features)),
    )
    axis = _axis_of_cells(
        matrix.shape, lists, list(map(len, all_barcodes)), list(map(len, all_features))
    )
    if axis == 1 or (axis is None and _is_signed(path)):
        matrix = matrix.T
    barcodes = None if axis is None else _only_one_of(all_barcodes, matrix.shape[0])
    features = None if axis is None else _only_one_of(all_features, matrix.shape[1])
    obs = None if barcodes is None else Names([cells[0] for cells in barcodes])
    if features is None:
        if options.key:
            raise InputError("it holds one array, and takes no key", kind="setting")
        return table_of(matrix) if obs is None else annotated(table_of(matrix), obs, None)

    symbols = [cells[min(SYMBOL, len(cells) - 1)] for cells in features]
    types = [cells[TYPE] if len(cells) > TYPE else GENES for cells in features]
    is_typed = lists.are_its_own or GENES in types  # another program's third column may be anything
    chosen = _of_type(as_names(types if is_typed else [GENES]), options.key)
    if lists.are_its_own and matrix.dtype.kind in "iu":
        matrix = matrix.astype(FLOAT32)
    if chosen is not None:
        matrix = (matrix.tocsr() if hasattr(matrix, "tocsr") else matrix)[:, chosen]
    return annotated(table_of(matrix), obs, _unique(symbols, chosen))


def _axis_of_cells(
    shape: tuple[int, int], lists: Lists, barcodes: list[int], features: list[int]
) -> int | None:
    """By the lengths of the lists. None if they belong to some other matrix."""
    axes = [axis for axis in (1, 0) if shape[axis] in barcodes]
    with_features = [axis for axis in axes if shape[1 - axis] in features]
    if len(with_features) == 1 or (with_features and shape[0] == shape[1]):
        return with_features[0]  # a square of counts has its genes in rows, as Cell Ranger's does
    if axes and shape[0] == shape[1] and not lists.are_its_own:
        return 0  # of cells by cells
    if len(axes) == 1 and not lists.are_its_own:
        return axes[0]
    # A heading would make a list one line longer. That matters only if the matrix needs turning.
    may_need_turning = bool({shape[1], shape[1] + 1} & set(barcodes)) or shape[0] in features
    if not (may_need_turning or lists.are_its_own):
        return None
    counts = [listed(own) or "no" for own in (features, barcodes)]
    raise InputError(
        f"its shape is {shape}, but the files beside it list {counts[0]} features and {counts[1]} "
        f"barcodes ({listed([*lists.features, *lists.barcodes], 4)})",
        "Keep it in a folder with only its own lists, without headings.",
        "mismatch",
    )


def _only_one_of(lists: list[list[list[str]]], length: int) -> list[list[str]] | None:
    """The list of this length, unless there are different ones."""
    fitting = [own for own in lists if len(own) == length]
    return fitting[0] if fitting and all(own == fitting[0] for own in fitting) else None


def _is_signed(path: str) -> bool:
    with open_decompressed(path) as file:
        file.readline()
        return file.read(len(SIGNATURE)) == SIGNATURE


def open_hdf5(path: str, root: Any, key: str | None) -> Table | None:
    """None if the file is not Cell Ranger's, or if `key` names some other array in it.

    Since version 3 the counts are the group "matrix". Before, each genome had a group.
    """
    names = list(root.keys()) if hasattr(root, "keys") else []
    groups = [name for name in names if _holds_counts(root.get(name), name)]
    if not groups or (key is not None and key not in groups and key in root):
        return None
    if key in groups:
        groups, key = [key], None
    if len(groups) > 1:
        raise InputError(
            "it holds the counts of several genomes", choose_a_key(groups), "ambiguous"
        )

    group = root[groups[0]]
    layout = "csr", group["shape"][:][::-1]  # genes by cells in CSC is cells by genes in CSR
    table: Table = SparseGroupTable(Node(path, groups[0]), group, layout)
    if table.dtype.kind in "iu":
        table = _InFloat32(table)
    symbols = _texts(group, "features/name", "gene_names")
    types = _texts(group, "features/feature_type")
    chosen = _of_type(as_names([GENES]) if types is None else types, key)
    barcodes = np.asarray(group["barcodes"][:]).astype(bytes) if "barcodes" in group else None
    return annotated(
        table if chosen is None else select(table, ALL, chosen),
        None if barcodes is None else Names(barcodes),
        None if symbols is None else _unique(symbols.tolist(), chosen),
    )


class _InFloat32(View):
    """Which is exact up to 16 million. As 32-bit integers, counts would be fitted in float64."""

    def __init__(self, base: Table) -> None:
        schema = base.schema._replace(dtype=FLOAT32, spacing=spacing_of(FLOAT32))
        super().__init__(base, schema, base.access)

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        for block in self.base.blocks(axis, start, stop, step):
            assert isinstance(block, Compressed)
            yield block._replace(values=block.values.astype(FLOAT32))

    def line_bytes(self, axis: int) -> float:
        """The indices have 64 bits, and the values are held twice."""
        return 2 * self.base.line_bytes(axis)


def _holds_counts(group: Any, name: str) -> bool:
    return is_sparse_group(group) and "shape" in group and (name == "matrix" or "barcodes" in group)


def _texts(group: Any, *keys: str) -> Array | None:
    """The first of these arrays that is there."""
    found = [key for key in keys if key in group]
    return as_names(np.asarray(group[found[0]][:]).astype(bytes)) if found else None


def _of_type(types: Array, wanted: str | None) -> Array | None:
    """The positions of the features of one type. None is all."""
    present = list(dict.fromkeys(types))
    if wanted is None:
        wanted = present[0] if len(present) == 1 else GENES
    if wanted not in present:
        hint = choose_a_key(present)
        raise InputError(f"it has no features of the type {wanted!r}", hint, "setting")
    return None if len(present) == 1 else np.flatnonzero(types == wanted)


def _unique(symbols: list[str], chosen: Array | None) -> Names:
    """A symbol's repeats become A-1, A-2 and so on, as `var_names_make_unique` names them."""
    taken, repeats = set(symbols), Counter[str]()
    names, seen = [], set()
    for symbol in symbols:
        name = symbol
        while symbol in seen and name in taken:
            repeats[symbol] += 1
            name = f"{symbol}-{repeats[symbol]}"
        names.append(name)
        taken.add(name)
        seen.add(symbol)
    return Names(np.array(names, object)[ALL if chosen is None else chosen])
