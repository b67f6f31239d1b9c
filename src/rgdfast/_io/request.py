"""Data on disk. Only the description of it is here; readers load when they are needed."""

import os
from typing import Any, NamedTuple


class Files(NamedTuple):
    """Paths and globs, with the options for reading them. `open_data` makes these."""

    patterns: tuple[str, ...]
    columns: tuple[str, ...] | None
    key: str | None
    exclude: tuple[str, ...]
    header: bool | None
    decimal: str | None
    encoding: str
    client: Any
    inspects: bool = True  # whether values may be looked at, to catch a wrong choice of columns


def open_data(
    paths: Any,
    *,
    columns: Any = None,
    key: str | None = None,
    exclude: Any = (),
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    client: Any = None,
) -> Files:
    """Files to pass as X, with options. Without options, X may simply be the paths.

    Parameters
    ----------
    paths : a path, a glob, or a list of them
        A glob's matches are taken in natural order, so part2 comes before part10.
    columns : names, optional
        The columns of a table to use. By default, those that hold numbers and are not an index;
        or, in Parquet and Arrow, the one list column.
    key : str, optional
        The array to use in an HDF5, Zarr, .npz or .h5ad file, such as "layers/counts".
    exclude : names, optional
        Columns of a table to leave out.
    header : bool, optional
        Whether a text table has a row of names, if that is not plain from the file.
    decimal : "." or ",", optional
        Likewise, its decimal mark.
    encoding : str
        Of a text table.
    client : distributed.Client, optional
        Its workers read the files, which they have to see at the same paths.
    """
    patterns = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not patterns:
        raise ValueError("No paths were given.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    chosen = None if columns is None else _names(columns)
    located = tuple(os.fspath(pattern) for pattern in patterns)
    return Files(located, chosen, key, _names(exclude), header, decimal, encoding, client)


def _names(names: Any) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))
