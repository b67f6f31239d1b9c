"""Numbers as people write them in a table's cells."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from rgdfast._errors import InputError, Wording
from rgdfast._io.request import ABSENT

GROUPED = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} '\u00a0\u202f\u2019]\d{{3}})+)(\{mark}\d+)?([eE][-+]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
SIGNS = "%$\u20ac\u00a3\u00a5"  # that every number of a column may carry


class Notation(NamedTuple):
    """How one column's numbers are written."""

    mark: str = "."  # of decimals
    sign: str = ""  # one of SIGNS
    absent: frozenset[str] = ABSENT

    def value(self, cell: str) -> float | None:
        """NaN if the cell is absent, and None if it holds no number."""
        if cell in self.absent:
            return math.nan
        if not self.sign:
            return number(cell, self.mark)
        value = number(cell.replace(self.sign, "", 1).strip(), self.mark)
        if self.sign != "%" or value is None:
            return value
        return value / 100 if "%" in cell or not value else None


def number(cell: str, mark: str) -> float | None:
    if (value := _plain(cell)) is not None and (mark == "." or "." not in cell):
        return value
    cell = cell.replace("\u2212", "-")
    if not GROUPED[mark].fullmatch(cell):
        return None
    return _plain(re.sub(r"[^-+\deE" + mark + "]", "", cell).replace(mark, "."))


def _plain(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell)
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """In any notation."""
    if _plain(cell) is not None:
        return True
    bare = cell.strip(SIGNS + " \u00a0").replace("-$", "-")
    return number(bare, ".") is not None or number(bare, ",") is not None


def is_plain(cells: list[str], mark: str | None) -> bool:
    """Whether they are as a program writes numbers, with no grouping and no sign like %."""
    if mark == ",":
        return all("." not in c and _plain(c.replace(",", ".")) is not None for c in cells)
    return None not in map(_plain, cells)


def common_sign(cells: list[str]) -> str:
    return next((sign for sign in SIGNS if cells and all(sign in cell for cell in cells)), "")


def decimal_mark(cells: Iterable[str], sep: str) -> str | None:
    """The one that more cells can only be read with. None if no cell has either mark."""
    marked = [cell.strip(SIGNS + " \u00a0") for cell in cells if "." in cell or "," in cell]
    # Semicolons are what spreadsheets write where a point marks thousands.
    doubtful = [cell for cell in marked if "," in cell or sep == ";"]
    if not doubtful:
        return "." if marked else None
    readable = [(number(cell, ",") is not None, number(cell, ".") is not None) for cell in marked]
    votes = sum(with_comma - with_point for with_comma, with_point in readable)
    if not votes and (True, True) in readable:
        cell = marked[readable.index((True, True))]
        if cell in doubtful:
            raise InputError(
                f"the {'comma' if ',' in cell else 'point'} in {cell!r} could mark decimals or thousands",
                Wording("Say which mark its decimals have, with {decimal}.", decimal=...),
                "ambiguous",
            )
    return "," if votes > 0 else "."
