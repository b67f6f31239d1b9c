"""What the compiled functions return."""

from typing import Any, NamedTuple

import numpy as np

__all__ = [
    "ChosenEntries",
    "ColumnGuess",
    "CrossSection",
    "GraphShape",
    "LineOrder",
    "SmallPCA",
]

Array = np.ndarray[Any, np.dtype[Any]]


class ColumnGuess(NamedTuple):
    pivot: Array  # near each column's mean, with few bits
    spread: Array  # its mean distance from its first finite value


class GraphShape(NamedTuple):
    depth: int  # levels of a breadth-first search: about the diameter of the longest component
    breadth: float  # nodes in a typical level. Its cube adds up over the components
    components: int


class LineOrder(NamedTuple):
    is_sorted: bool  # every line's indices rise strictly
    repeats: bool  # some line holds an index more than once


class CrossSection(NamedTuple):
    """A compressed block."""

    values: Array
    indices: Array
    indptr: Array
    width: int


class ChosenEntries(NamedTuple):
    """The arrays of a compressed block."""

    values: Array
    indices: Array
    indptr: Array


class SmallPCA(NamedTuple):
    shares: Array  # the top k variances, over `total`
    components: Array  # k x d
    errors: Array  # a bound for each pair, over `total`
    total: float
    mean: Array
    scale: Array
