"""Cell Ranger's counts: matrix.mtx with its two lists, or the .h5 file. Both have a gene in each row.

They are opened as scanpy opens them: with a cell in each row, and with only the genes, by symbol.
"""

import os
from collections import Counter
from typing import Any

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.annotated import Names, annotated, as_names
from rgdfast._data.table import Table
from rgdfast._data.views import ALL, select, table_of
from rgdfast._errors import InputError, choose_a_key
from rgdfast._io.hierarchy.nodes import Node
from rgdfast._io.hierarchy.sparse_groups import SparseGroupTable, is_sparse_group
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files

GENES = "Gene Expression"  # the type of feature to use, among antibodies, guides and peaks
SIGNATURE = b"%metadata_json"  # starts the second line of its matrix.mtx
SYMBOL, TYPE = 1, 2  # the columns of features.tsv, after the ID


def open_mtx(path: str, options: Files, wanted: Array | None) -> Table:
    """Any other Matrix Market file is read as it stands."""
    from rgdfast._io.arrays.matrix_market import open_matrix_market

    table: Any = open_matrix_market(path, options, wanted)
    barcodes = _lines_beside(path, "barcodes")
    features = _lines_beside(path, "features") or _lines_beside(path, "genes")
    if not (table.is_sparse and barcodes and features):
        if options.key:
            raise InputError("it holds one array, and takes no key", kind="setting")
        return table_of(table.matrix.T.tocsr()) if table.is_sparse and _is_signed(path) else table

    matrix = table.matrix.T if table.shape[1] == len(barcodes) else table.matrix
    if matrix.shape != (len(barcodes), len(features)):
        raise InputError(
            f"its shape is {table.shape}, but the files beside it list {len(features)} features "
            f"and {len(barcodes)} barcodes"
        )
    symbols = [cells[min(SYMBOL, len(cells) - 1)] for cells in features]
    types = [cells[TYPE] if len(cells) > TYPE else GENES for cells in features]
    chosen = _of_type(as_names(types), options.key)
    matrix = matrix.tocsr() if chosen is None else matrix[:, chosen].tocsr()
    return annotated(
        table_of(matrix), Names([cells[0] for cells in barcodes]), _unique(symbols, chosen)
    )


def _is_signed(path: str) -> bool:
    with open_decompressed(path) as file:
        file.readline()
        return file.read(len(SIGNATURE)) == SIGNATURE


def _lines_beside(path: str, name: str) -> list[list[str]]:
    """The cells of PREFIXname.tsv, for a matrix that is named PREFIXmatrix.mtx."""
    prefix, found, _ = path.rpartition("matrix.mtx")
    for side in f"{prefix}{name}.tsv.gz", f"{prefix}{name}.tsv":
        if found and os.path.exists(side):
            with open_decompressed(side) as file:
                return [line.split("\t") for line in file.read().decode().splitlines()]
    return []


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
    table = SparseGroupTable(Node(path, groups[0]), group, layout)
    symbols = _texts(group, "features/name", "gene_names")
    types = _texts(group, "features/feature_type")
    chosen = _of_type(as_names([GENES]) if types is None else types, key)
    barcodes = _texts(group, "barcodes")
    return annotated(
        table if chosen is None else select(table, ALL, chosen),
        None if barcodes is None else Names(barcodes),
        None if symbols is None else _unique(symbols.tolist(), chosen),
    )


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
