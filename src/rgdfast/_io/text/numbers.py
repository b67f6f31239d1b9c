"""Numbers as people write them in a table's cells."""

import math
import re
from collections.abc import Sequence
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

DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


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
        has_no_sign = "%" not in cell and value != 0  # so it could be a fraction already
        return None if has_no_sign else value / 100

    def values(self, cells: Sequence[str]) -> list[float] | None:
        """None if any cell holds no number."""
        if self.mark == "." and not self.sign and (plain := plain_values(cells)) is not None:
            return plain
        values = [value for value in map(self.value, cells) if value is not None]
        return values if len(values) == len(cells) else None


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


def plain_values(cells: Sequence[str]) -> list[float] | None:
    """None unless they are all as a program writes numbers."""
    try:
        return None if "_" in "".join(cells) else list(map(float, cells))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """In any notation."""
    if cell[:1].isalpha() and cell[0] not in "iInN":  # as in inf and nan
        return False
    if _plain(cell) is not None:
        return True
    bare = cell.strip(SIGNS + " \u00a0").replace("-$", "-")
    return number(bare, ".") is not None or number(bare, ",") is not None


def count_numbers(cells: Sequence[str]) -> int:
    return len(cells) if plain_values(cells) else sum(map(is_number, cells))


def is_plain(cells: Sequence[str], mark: str | None) -> bool:
    """Whether they have no thousands marks, and no sign like %."""
    text = "\0".join(cells)  # which no cell has
    if mark == ",":
        if "." in text:
            return False
        text = text.replace(",", ".")
    # Which digits a cell has makes no difference, and few forms are left without them.
    forms = set(text.encode().translate(DIGITS_AS_ZEROS).decode().split("\0"))
    return not cells or plain_values(list(forms)) is not None


def common_sign(cells: Sequence[str]) -> str:
    return next((sign for sign in SIGNS if cells and all(sign in cell for cell in cells)), "")


def decimal_mark(columns: Sequence[Sequence[str]], sep: str) -> str | None:
    """The one that more cells can only be read with. None if no cell has either mark."""
    text = "".join(map("".join, columns))
    if "," not in text and "." not in text:
        return None
    # Semicolons are what spreadsheets write where a point marks thousands.
    if "," not in text and sep != ";":
        return "."
    cells = (cell.strip(SIGNS + " \u00a0") for column in columns for cell in column)
    marked = [cell for cell in cells if "." in cell or "," in cell]
    with_comma = [cell for cell in marked if number(cell, ",") is not None]
    with_point = [cell for cell in marked if number(cell, ".") is not None]
    if len(with_comma) != len(with_point):
        return "," if len(with_comma) > len(with_point) else "."
    for cell in with_comma:
        if number(cell, ".") is not None and ("," in cell or sep == ";"):
            mark = "comma" if "," in cell else "point"
            raise InputError(
                f"the {mark} in {cell!r} could mark decimals or thousands",
                Wording("Say which mark its decimals have, with {decimal}.", decimal=...),
                "ambiguous",
            )
    return "."
