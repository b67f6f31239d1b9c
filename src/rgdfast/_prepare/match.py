"""Finding a model's columns in another table, by name."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, to_dense
from rgdfast._data.table import Table
from rgdfast._data.variants import (
    COUNTED_ALLELE,
    ID,
    OTHER_ALLELE,
    PLOIDY,
    UNSEEN_ALLELES,
    is_autosomal,
    variant_names,
)
from rgdfast._data.views import ALL, View, select
from rgdfast._errors import InputError, Wording, listed
from rgdfast._io.request import Files

ABSENT, REPEATED = -1, -2  # in place of a position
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


class _Recounted(View):
    """Genotypes that count the other allele in some columns."""

    def __init__(self, base: Table, flipped: Array, names: Array) -> None:
        access = base.access._replace(is_remote=False, is_packed=False)
        super().__init__(base, base.schema._replace(names=names, variants=None), access)
        self._flipped = flipped

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        for block in map(to_dense, self.base.blocks(axis, start, stop, step)):
            flipped = self._flipped[start : start + len(block), None] if axis else self._flipped
            yield np.where(flipped & (block != self.schema.missing), PLOIDY - block, block)
            start += len(block)

    def line_bytes(self, axis: int) -> float:
        return Table.line_bytes(self, axis)


def as_fitted(table: Table, names: Array | None, X: object) -> Table:
    """The table opened from X, rearranged to suit a model that is not to be rearranged itself."""
    match = match_columns(names, table) if is_matched_by_name(X) else None
    if match is None or names is None:
        return table
    match.require_all(table, hint="")
    order = np.argsort(match.fitted)
    table = select(table, ALL, match.given[order])
    if match.flipped.any():
        return _Recounted(table, match.flipped[order], names)
    return table.described(names=names)


def is_matched_by_name(X: object) -> bool:
    """A data frame's columns have to be the fitted ones in order, as scikit-learn has it."""
    return isinstance(X, Files) or not hasattr(X, "columns")


def match_columns(names: Array | None, table: Table, needed: Array | None = None) -> Match | None:
    """None if either has no names, or if they are the same. `needed` are positions in `names`."""
    given = table.schema.names
    if names is None or given is None or np.array_equal(names, given):
        return None
    fitted = np.arange(len(names)) if needed is None else needed
    names = names[fitted]
    places, flipped = _places_in_order(names, given, table), np.zeros(len(names), bool)
    if places is None:
        places = _places(names, given)
        if table.schema.variants is not None:
            flipped = _find_other_alleles(names, table.schema.variants, places)
        _refuse_repeats(names, places, table)
    found = np.flatnonzero(places >= 0)
    found = found[np.argsort(places[found])]
    return Match(places[found], fitted[found], flipped[found], names[places < 0])


def _places_in_order(names: Array, given: Array, table: Table) -> Array | None:
    """Where the table has just these names among others, order tells repeated ones apart."""
    is_wanted = np.fromiter(map(set(names).__contains__, given), bool, len(given))
    if table.schema.variants is not None and is_wanted.sum() > len(names):
        is_wanted &= is_autosomal(table.schema.variants)
    return np.flatnonzero(is_wanted) if np.array_equal(given[is_wanted], names) else None


def _places(names: Array, given: Array) -> Array:
    """Each name's position among the given ones."""
    places = dict(zip(given, itertools.count()))
    if len(places) < len(given):
        places |= {name: REPEATED for place, name in enumerate(given) if places[name] != place}
    return np.fromiter(map(places.get, names, itertools.repeat(ABSENT)), np.intp, len(names))


def _find_other_alleles(names: Array, variants: Array, places: Array) -> Array:
    """Fills in `places` for variants that list their alleles otherwise. Returns the flipped ones."""
    lost = np.flatnonzero(places == ABSENT)
    places[lost] = _places(names[lost], variant_names(variants, OTHER_ALLELE))
    flipped = np.zeros(len(names), bool)
    flipped[lost] = places[lost] >= 0

    # Where the counted allele was never seen, it is any but the other one, and its count is 0.
    lost = np.flatnonzero(places == ABSENT)
    is_unseen = np.isin(variants[:, COUNTED_ALLELE], UNSEEN_ALLELES)
    if lost.size and is_unseen.any():
        ids = np.array([name.rpartition(":")[0] for name in names[lost]], object)
        places[lost] = _places(ids, np.where(is_unseen, variants[:, ID], " "))
    return flipped


def _refuse_repeats(names: Array, places: Array, table: Table) -> None:
    found = np.flatnonzero(places >= 0)
    is_ambiguous = places == REPEATED
    is_ambiguous[found] = np.bincount(places[found])[places[found]] > 1
    if is_ambiguous.any():
        hint = "Give every column a name of its own"
        if table.schema.variants is not None:
            hint += ", as with plink2 --set-all-var-ids or --rm-dup"
        raise InputError(
            f"{table.label} cannot be matched to the fitted columns: {names[is_ambiguous][0]!r} "
            "stands for more than one.",
            f"{hint}.",
            "mismatch",
        )
