"""Finding labels among others. Whatever lines up rows or columns does it with `match`."""

import numpy as np

from rgdfast._checks import Array
from rgdfast._errors import listed

ABSENT, REPEATED = -1, -2  # in place of a position
LABELS_SHOWN = 3


def match(wanted: Array, given: Array, by_order: bool = True) -> Array:
    """The position of each wanted label among the given ones, or ABSENT, or REPEATED.

    A label is REPEATED if both sides have it, and either has it twice. But `by_order` tells those
    apart if the given labels are the wanted ones in their order, with or without others between.
    """
    if not len(given):
        return np.full(len(wanted), ABSENT)
    ours, theirs = hashed(wanted), hashed(given)
    order = np.argsort(theirs)
    firsts = theirs.searchsorted(ours, sorter=order).clip(max=len(given) - 1)
    candidates = order[firsts]
    is_found = given[candidates] == wanted
    places = np.where(is_found, candidates, ABSENT)

    ascending = theirs[order]
    is_given_again = np.append(ascending[1:] == ascending[:-1], False)[firsts]
    is_wanted_again = np.bincount(candidates[is_found], minlength=len(given))[candidates] > 1
    is_repeated = is_found & (is_given_again | is_wanted_again)
    if by_order and is_repeated.any():
        shared = np.flatnonzero(np.isin(theirs, ours))
        if np.array_equal(given[shared], wanted):
            return shared
    places[is_repeated] = REPEATED
    return places


def hashed(labels: Array) -> Array:
    """Whole numbers that stand for labels, and take far less memory and time to sort."""
    if labels.dtype.kind in "iu":
        return labels.astype(np.int64, copy=False)
    return np.fromiter(map(hash, labels.tolist()), np.int64, len(labels))


def has_repeats(labels: Array) -> bool:
    ascending = np.sort(hashed(labels))
    return bool((ascending[1:] == ascending[:-1]).any())


def difference(shared: int, *sides: tuple[str, int, list[object]]) -> str:
    """For a message. A side is its name, the count of the labels that it alone has, and some."""
    own = (
        f"{count:,} only in {side} ({listed(list(map(repr, shown)), LABELS_SHOWN)})"
        for side, count, shown in sides
        if count
    )
    return ", ".join([f"{shared:,} in both", *own])
