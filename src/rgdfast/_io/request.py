"""Data with options for reading it. Only the description is here; readers load when needed."""

import os
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rgdfast import _checks

if TYPE_CHECKING:
    from rgdfast._io.paths import Copies

ABSENT = frozenset(
    {"", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
    | {".", "..", "?", "\\N"}  # of SAS and Stata, the World Bank, UCI, and SQL dumps
)


class Files(NamedTuple):
    """Paths and globs, or `data`, with the options for reading them. `open_data` makes these."""

    patterns: tuple[str, ...] = ()
    data: Any = None  # anything but paths
    selection: tuple[Any, Any] = (None, None)  # `rows` and `columns`, as the user gave them
    transpose: bool = False
    key: str | None = None
    exclude: tuple[str, ...] = ()
    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing_marks: tuple[str, ...] = ()
    skip_lines: tuple[int, ...] = ()
    keep_rows: bool | None = None
    join: str = "exact"
    autosomes: int | None = None
    client: Any = None
    # The library sets the rest, for its readers.
    copies: "Copies | None" = None  # of the pipes that have been read for this request
    columns: tuple[str, ...] | None = None  # the names of a table's columns to use
    layer: str | None = None  # a model's: the matrix to read from an AnnData, if no key is given
    label_column: str | None = None  # of a text table, in place of the first that is left out
    may_be_positions: bool = False  # whether `columns` were given as whole numbers
    scoring: bool = False  # whether every row is to get a score, in one read
    # How the rows will be matched to their scores.
    matched_by: Literal["place", "label", None] = None
    thinned: bool = False  # whether only some columns will be kept, and held then
    file_count: int = 1  # that are read together
    memory: int = 0  # bytes for one file's reader to work in
    limit: int = 0  # bytes for the whole job, which unlike `memory` does not depend on the threads
    room: int = 0  # bytes of one file's values that its reader may keep
    threads: int = 1  # for one file's reader, while it opens the file

    @property
    def absent_cells(self) -> frozenset[str]:
        return ABSENT.union(self.missing_marks) if self.missing_marks else ABSENT

    def is_read_once(self, is_sparse: bool) -> bool:
        """Whether there is no gain in holding all of the data."""
        return self.scoring or (self.thinned and is_sparse)

    @property
    def keeps_every_row(self) -> bool:
        """Whether summaries, and rows of empty cells, are data."""
        return self.scoring if self.keep_rows is None else self.keep_rows


def open_data(
    X: Any,
    *,
    rows: Any = None,
    columns: Any = None,
    transpose: bool = False,
    key: str | None = None,
    exclude: Any = (),
    header: bool | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing_marks: Any = (),
    skip_lines: Any = (),
    keep_rows: bool | None = None,
    join: str = "exact",
    autosomes: int | None = None,
    client: Any = None,
) -> Files:
    """Data to pass as X, with options. Nothing is read or copied until it is used.

    Parameters
    ----------
    X : anything that `fit` takes
        A glob's matches are taken in natural order, so part2 comes before part10.
    rows, columns : names, positions, a slice or a mask, optional
        The part of X to use, in the order given. One name may also be that of a true/false column
        of an AnnData's obs or var. By default, a table gives the columns that hold numbers and are
        not an index, or its one list column. Whole numbers are positions among those, unless a
        table on disk has columns of those names.
    transpose : bool
        Whether X holds a sample in each column. `rows` still chooses samples.
    key : str, optional
        The array to use in an HDF5, Zarr, .npz or .h5ad file, such as "layers/counts"; or the
        sheet of a workbook.
    exclude : names, optional
        Columns to leave out: a table's, genes, or variants.
    header : bool, optional
        Whether a text table has a row of names, if that is not plain from the file.
    sep : str, optional
        Likewise, the character between its cells. " " stands for any run of spaces and tabs.
    decimal : "." or ",", optional
        Likewise, its decimal mark.
    encoding : str, optional
        Of a text table. By default UTF-8, or what its byte-order mark says.
    missing_marks : text or numbers, optional
        Cells of a text table to read as NaN, beside the usual ones.
    skip_lines : numbers, optional
        Lines of a text table to leave out, counting from 1.
    keep_rows : bool, optional
        Whether a text table's summary rows, and its rows of empty cells, are data. By default
        `transform` keeps both, and `fit` refuses the first and skips the second. True also
        keeps a first row that looks like more headings.
    join : "exact" or "inner"
        Whether inputs that are joined must have the same columns, or give those that all have.
    autosomes : int, optional
        The pairs of autosomes of a .bed file's species, as plink2's --chr-set takes them. By
        default, the human 22.
    client : distributed.Client, optional
        Its workers read the files, which they have to see at the same paths.
    """
    if isinstance(X, Files):
        raise ValueError("X came from open_data already. Give all of its options in one call.")
    if isinstance(X, list | tuple) and not X:
        raise ValueError("No paths were given.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if sep is not None and not (len(sep) == 1 and sep.isascii() and sep not in '"\r\n'):
        raise ValueError(f"sep must be one ASCII character, such as ';', not {sep!r}.")
    _checks.choice("join", join, ("exact", "inner"))
    if hasattr(X, "__next__"):  # such as what Path.glob gives
        X = _paths_from(X)
    paths = [X] if isinstance(X, str | os.PathLike) else X
    has_paths = are_paths(paths)
    request = Files(
        patterns=tuple(os.fspath(path) for path in paths) if has_paths else (),
        data=None if has_paths else X,
        selection=(_reusable(rows), _reusable(columns)),
        transpose=transpose,
        key=key,
        exclude=_texts(exclude),
        header=header,
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        missing_marks=_texts(missing_marks),
        skip_lines=tuple(map(int, _texts(skip_lines))),
        keep_rows=keep_rows,
        join=join,
        autosomes=None if autosomes is None else _checks.integer("autosomes", autosomes),
        client=client,
        copies={},
    )
    if not has_paths:
        _refuse_idle_options(request)
    return request


def _refuse_idle_options(request: Files) -> None:
    """Data in memory has no lines or cells of text, and these would change the answer if it had."""
    if request.missing_marks:
        raise ValueError("missing_marks is for text tables. Give the estimator missing= instead.")
    if request.skip_lines:
        raise ValueError("skip_lines is for text tables. Choose with rows= instead.")
    is_annotated = hasattr(type(request.data), "obsm") or are_samples(request.data)
    if request.exclude and not (is_annotated or has_columns(request.data)):
        raise ValueError("exclude is for columns with names. Choose with columns= instead.")
    if request.key is not None and not is_annotated:
        raise ValueError("key is for a file or an AnnData, but X is one matrix.")


def has_columns(data: Any) -> bool:
    """Asks the class, since a lazy frame has to work out its own."""
    return hasattr(type(data), "columns") or hasattr(type(data), "column_names")


def are_paths(items: Any) -> bool:
    """Whether this is a list of paths, or the like."""
    is_vector = isinstance(items, list | tuple | set) or getattr(items, "ndim", 0) == 1
    return is_vector and len(items) > 0 and all(isinstance(i, str | os.PathLike) for i in items)


def are_samples(items: Any) -> bool:
    """Whether this is a list or a dict of AnnData."""
    if not isinstance(items, list | tuple | dict) or hasattr(items, "tocsr") or not items:
        return False  # SciPy's DOK format is a dict too
    samples = items.values() if isinstance(items, dict) else items
    return all(hasattr(type(sample), "obsm") for sample in samples)


def _paths_from(iterator: Any) -> list[Any]:
    first = next(iterator, None)
    if not are_paths([first]):
        raise ValueError("X is an iterator that gives no paths.")
    return [first, *iterator]


def _reusable(chosen: Any) -> Any:
    return list(chosen) if hasattr(chosen, "__next__") else chosen


def _texts(items: Any) -> tuple[str, ...]:
    return (str(items),) if isinstance(items, str | int | float) else tuple(map(str, items))
