"""Text that a spreadsheet would run."""

import re

FORMULA_START = re.compile(r"^ *[-=+@\t\r\n]")
SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_text(cell: str) -> str:
    """So that a spreadsheet does not take it for a formula. A plain number is none."""
    is_formula = FORMULA_START.match(cell) and not SIGNED_NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
