"""Numbers as people write them in a table's cells."""

import re

import numpy as np

from rgdfast._checks import FLOAT64, Array
from rgdfast._errors import InputError, Wording

TEXT = np.dtypes.StringDType()
ABSENT = frozenset(
    ["", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", ".", "?"]
)
GROUPED = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} '\u00a0\u202f\u2019]\d{{3}})+)(\{mark}\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def is_value(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def _parse(cell: str, mark: str) -> float | None:
    if cell in ABSENT:
        return np.nan
    cell = cell.replace("\u2212", "-")
    if GROUPED[mark].fullmatch(cell):
        cell = re.sub(r"[^-+\deE" + mark + "]", "", cell).replace(mark, ".")
    elif any(character.isdigit() for character in cell):
        return None
    return float(cell) if is_value(cell) else None


def decimal_mark(cells: Array) -> str:
    """The one that more cells can only be read with."""
    with_commas = cells[np.strings.find(cells, ",") >= 0]
    if not with_commas.size:
        return "."
    with_points = cells[np.strings.find(cells, ".") >= 0]
    sample = [*with_commas[:5000].tolist(), *with_points[:5000].tolist()]
    votes = sum(
        (_parse(cell, ",") is not None) - (_parse(cell, ".") is not None) for cell in sample
    )
    if not votes and _parse(sample[0], ",") is not None and _parse(sample[0], ".") is not None:
        raise InputError(
            f"the comma in {sample[0]!r} could mark decimals or thousands",
            Wording("Say which mark it uses, with {decimal}.", decimal=...),
            "ambiguous",
        )
    return "," if votes > 0 else "."


def numbers_in(cells: Array, mark: str) -> tuple[Array, tuple[int, int] | None]:
    """The values, and the place of the first cell that has none."""
    values, step = np.empty(cells.shape), 1 + 20_000 // cells.shape[1]
    for first in range(0, len(cells), step):
        block = cells[first : first + step]
        if not any((np.strings.find(block, odd) >= 0).any() for odd in "_" + "." * (mark == ",")):
            plain = np.strings.replace(block, ",", ".") if mark == "," else block
            try:
                values[first : first + step] = np.where(
                    (plain == "") | (plain == "NA"), "nan", plain
                ).astype(FLOAT64)
                continue
            except ValueError:
                pass
        for (row, column), cell in np.ndenumerate(block):
            if (value := _parse(str(cell), mark)) is None:
                return values, (first + row, column)
            values[first + row, column] = value
    return values, None
