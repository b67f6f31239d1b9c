"""Finding a model's columns in another table, by name."""

from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.aligning import Found, arranged, find_columns
from rgdfast._data.matching import ABSENT
from rgdfast._data.table import Table
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.request import Files

FIT_THE_REST = Wording("{least_squares} fits the scores to the others.", least_squares=True)


class Match(NamedTuple):
    """The columns that a model and a table share, in the table's order, which is quickest to read."""

    given: Array  # their positions in the table
    fitted: Array  # and in the model
    flipped: Array  # whether the table counts the other allele
    absent: Array  # the names of the model's other columns

    def table(self, whole: Table) -> Table:
        return whole if len(self.given) == whole.shape[1] else select(whole, ALL, self.given)

    def counts(self) -> dict[str, int]:
        flipped = int(self.flipped.sum())
        return {"matched": len(self.given), "flipped": flipped, "absent": len(self.absent)}

    def require_all(self, table: Table, hint: str | Wording = FIT_THE_REST) -> None:
        if not len(self.absent):
            return
        counts = self.counts()
        shown = listed(list(map(repr, self.absent)), 5)
        flipped = f", {counts['flipped']:,} of them flipped" if counts["flipped"] else ""
        cause = (
            f"{table.label} lacks {counts['absent']:,} of the fitted columns ({shown}), and has "
            f"{counts['matched']:,}{flipped}."
        )
        raise InputError(cause, hint if counts["matched"] else "", "mismatch")


def as_fitted(table: Table, names: Array | None, X: object, variants: Array | None = None) -> Table:
    """The table opened from X, rearranged to suit a model that is not to be rearranged itself."""
    match = match_columns(names, table, variants=variants) if is_matched_by_name(X) else None
    if match is None:
        return table
    match.require_all(table, hint="")
    found = Found(match.given, match.flipped).at(np.argsort(match.fitted))
    return arranged(table, found).described(names=names)


def is_matched_by_name(X: object) -> bool:
    """A data frame's columns have to be the fitted ones in order, as scikit-learn has it."""
    return isinstance(X, Files) or not hasattr(X, "columns")


def match_columns(
    names: Array | None, table: Table, needed: Array | None = None, variants: Array | None = None
) -> Match | None:
    """None if either has no names, or if they are the same. `needed` are positions in `names`."""
    if names is None:
        return None
    found = find_columns(names, variants, table, ALL if needed is None else needed)
    if found is None:
        return None
    fitted = np.arange(len(names)) if needed is None else needed
    shared = np.flatnonzero(found.places != ABSENT)
    shared = shared[np.argsort(found.places[shared])]
    absent = names[fitted[found.places == ABSENT]]
    return Match(found.places[shared], fitted[shared], found.flipped[shared], absent)
