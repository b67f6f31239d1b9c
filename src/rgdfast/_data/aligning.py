"""A table's columns, in the order of another's and counting the same alleles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import Block, length
from rgdfast._data.matching import ABSENT, LABELS_SHOWN, REPEATED, difference, match
from rgdfast._data.table import Grid, Table
from rgdfast._data.variants import (
    ALLELES,
    is_unseen,
    match_variants,
    recounted,
    variant_names,
    variants_named,
)
from rgdfast._data.views import ALL, View, select
from rgdfast._errors import InputError, Wording

KEEP_THE_COMMON = Wording("{join} keeps those that all have.", join="inner")
SAME_COORDINATE = 2e-7  # of the largest: one writer rounds to float32 what another does not


class Found(NamedTuple):
    """Where some columns lie in a table."""

    places: Array  # or ABSENT
    flipped: Array  # whether the table counts the other allele

    def at(self, chosen: Array) -> "Found":
        return Found(self.places[chosen], self.flipped[chosen])


def find_columns(
    names: Array, variants: Array | None, table: Table, needed: Array | slice = ALL
) -> Found | None:
    """For the `needed` of these columns. None if the table has just these, or has no names."""
    given, own_variants = table.schema.names, table.schema.variants
    if given is None:
        return None
    are_same_variants = (
        variants is None or own_variants is None or np.array_equal(variants, own_variants)
    )
    if are_same_variants and np.array_equal(names, given):
        return None
    if own_variants is None:
        places = match(names[needed], given)
        found = Found(places, np.zeros(len(places), bool))
    else:
        wanted = variants_named(names) if variants is None else variants
        places, flipped = match_variants(wanted, own_variants)
        found = Found(places[needed], flipped[needed])
    if (is_repeated := found.places == REPEATED).any():
        hint = "Give every column a name of its own"
        if own_variants is not None:
            hint += ", as with plink2 --set-all-var-ids or --rm-dup"
        cause = f"{names[needed][is_repeated][0]!r} stands for more than one"
        cause = f"The columns of {_name_of(table)} cannot be matched: {cause}."
        raise InputError(cause, f"{hint}.", "mismatch")
    return found


def arranged(table: Table, found: Found) -> Table:
    """The columns that were found, as they were looked for. None may be absent."""
    if not np.array_equal(found.places, np.arange(table.shape[1])):
        table = select(table, ALL, found.places)
    return _Recounted(table, found.flipped) if found.flipped.any() else table


class _Recounted(View):
    """Genotypes that count the other allele in some columns."""

    def __init__(self, base: Table, flipped: Array) -> None:
        assert base.schema.variants is not None
        variants = base.schema.variants.copy()
        variants[flipped, ALLELES] = variants[flipped, ALLELES][:, ::-1]
        schema = base.schema._replace(names=variant_names(variants), variants=variants)
        super().__init__(base, schema, base.access._replace(is_remote=False))
        self._flipped = flipped

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        for block in self.base.blocks(axis, start, stop, step):
            flipped = self._flipped[start : start + length(block)] if axis else self._flipped
            yield recounted(block, flipped, axis, self.schema.missing)
            start += length(block)

    def line_bytes(self, axis: int) -> float:
        return 2 * Table.line_bytes(self, axis)


def with_same_columns(
    tables: Sequence[Table], keep_common: bool = False, hint: str | Wording = KEEP_THE_COMMON
) -> list[Table]:
    """The tables, with their columns in the order of the first.

    Columns that some of them lack are refused, with `hint`, unless `keep_common`.
    """
    first = tables[0]
    names, variants = first.schema.names, first.schema.variants
    for table in tables[1:]:
        if names is None or table.schema.names is None:
            _require_same_places(table, first)
    if names is None:
        return list(tables)

    everything = Found(np.arange(len(names)), np.zeros(len(names), bool))
    finds, is_common = [everything], np.ones(len(names), bool)
    for table in tables[1:]:
        finds.append(found := find_columns(names, variants, table) or everything)
        if found is everything:
            continue
        is_common &= found.places != ABSENT
        if not is_common.any() or not (keep_common or _is_whole(found, table)):
            cause = f"{_name_of(table)} has other columns than {_name_of(first)}"
            advice = hint if is_common.any() else ""
            raise InputError(f"{cause}: {_difference(first, table, found)}.", advice, "mismatch")
        if variants is not None:
            variants = _with_alleles_of(table, found, variants)
    if all(found is everything for found in finds):
        return list(tables)
    common = np.flatnonzero(is_common)
    parts = [arranged(own, found.at(common)) for own, found in zip(tables, finds, strict=True)]
    if variants is None:
        return parts
    columns = {"names": variant_names(variants[common]), "variants": variants[common]}
    return [part.described(**columns) for part in parts]


def _name_of(table: Table) -> str:
    return table.schema.paths[0] if len(table.schema.paths) == 1 else table.label


def _is_whole(found: Found, table: Table) -> bool:
    return len(found.places) == table.shape[1] and ABSENT not in found.places


def _difference(first: Table, table: Table, found: Found) -> str:
    def alone(own: Table, is_alone: Array) -> tuple[str, int, list[object]]:
        assert own.schema.names is not None
        names = own.schema.names[is_alone]
        return _name_of(own), len(names), names[: LABELS_SHOWN + 1].tolist()

    shared = found.places[found.places != ABSENT]
    is_theirs_alone = np.bincount(shared, minlength=table.shape[1]) == 0
    sides = alone(table, is_theirs_alone), alone(first, found.places == ABSENT)
    return difference(len(shared), *sides)


def _with_alleles_of(table: Table, found: Found, variants: Array) -> Array:
    """An allele that nobody in one file carries may be seen in the next."""
    assert table.schema.variants is not None
    theirs = table.schema.variants[found.places, ALLELES]
    theirs[found.flipped] = theirs[found.flipped, ::-1]
    is_learnt = is_unseen(variants[:, ALLELES]) & (found.places != ABSENT)[:, None]
    variants = variants.copy()
    variants[:, ALLELES][is_learnt] = theirs[is_learnt]
    return variants


def _require_same_places(table: Table, first: Table) -> None:
    """Columns without names go by position, so whatever is known of their places has to agree."""
    name, other = _name_of(table), _name_of(first)
    if table.shape[1] != first.shape[1]:
        fault = f"has {table.shape[1]} columns, but {other} has {first.shape[1]}"
    elif table.schema.names is not first.schema.names:
        fault = f"has other columns than {other}: only one of them gives their names"
    elif change := grid_difference(table.schema.grid, first.schema.grid):
        fault = f"has other columns than {other}: {change}"
    else:
        return
    raise InputError(f"{name} {fault}.", kind="mismatch")


def grid_difference(ours: Grid, theirs: Grid) -> str | None:
    """The first thing that tells two grids apart, if both are known. Dimensions may be renamed."""
    if not (ours and theirs):
        return None
    sizes = [{name: len(places) for name, places in grid} for grid in (ours, theirs)]
    is_reordered = sizes[0].keys() == sizes[1].keys() and list(sizes[0]) != list(sizes[1])
    if len(ours) != len(theirs) and min(len(ours), len(theirs)) == 1:
        return None  # one has been flattened
    if is_reordered or list(sizes[0].values()) != list(sizes[1].values()):
        return f"its dimensions are {sizes[0]}, against {sizes[1]}"
    for (name, own), (_, other) in zip(ours, theirs, strict=True):
        # NaN is a coordinate that a file does not give.
        differs = np.abs(own - other) > SAME_COORDINATE * np.abs(other).max(initial=0)
        if differs.any():
            place = differs.argmax()
            return f"it has {name} {own[place]:g} in place of {other[place]:g}"
    return None
