"""The user's choices for centring, scaling, missing values and weights, checked."""

import math
from itertools import compress
from operator import is_not
from typing import NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._rounding import LARGEST_WHOLE_FLOAT32, LARGEST_WHOLE_FLOAT64


class Options(NamedTuple):
    center: bool = True
    scale: bool | str = False
    missing: float | None = None
    weights: Array | None = None  # frequencies

    def in_use(self) -> set[str]:
        """Those that are not at their defaults. A short cut says which of them it handles."""
        return set(compress(self._fields, map(is_not, self, self._field_defaults.values())))


def checked_options(
    table: Table, center: bool, scale: bool | str, missing: float | None, weights: object
) -> Options:
    _checks.choice("scale", scale, (False, True, "binomial"))
    weights = checked_weights(weights, table.shape[0])
    if weights is not None:
        if not weights.any():
            raise ValueError("sample_weight is zero for every row.")
        weights = as_frequencies(weights)
    return Options(_checks.flag("center", center), scale, missing_code(table, missing), weights)


def require_possible(missing: float | None, *tables: Table) -> None:
    """A code that no table's dtype can hold is a mistake, such as -1 for what is stored as 255."""
    if missing is not None and not any(_can_hold(table, missing) for table in tables):
        raise ValueError(f"missing={missing!r} cannot occur in data of dtype {tables[0].dtype}.")


def _can_hold(table: Table, missing: float | None) -> bool:
    code = missing_code(table, missing)
    if code is None or math.isnan(code) or table.dtype.kind not in "iu":
        return True
    limits = np.iinfo(table.dtype)
    return limits.min <= code <= limits.max and code == int(code)


def missing_code(table: Table, missing: float | None) -> float | None:
    """The code as the table stores it."""
    if table.schema.missing is not None or missing is None:
        return table.schema.missing
    if not _checks.is_number(missing):
        raise ValueError(f"missing must be None, np.nan or a number, not {missing!r}.")
    if table.is_sparse and missing == 0:
        raise ValueError("missing=0 cannot be told from the zeros that a sparse matrix leaves out.")
    if table.dtype.kind == "f" and abs(missing) <= float(np.finfo(table.dtype).max):
        code = float(table.dtype.type(missing))
        # The loaders match a whole code exactly, and others to float32's accuracy. Floats may have
        # been through float32, so a code that it would change is moved off the whole number.
        if LARGEST_WHOLE_FLOAT32 < abs(code) < LARGEST_WHOLE_FLOAT64 and table.dtype.itemsize > 4:
            return math.nextafter(code, 0)
        return code
    return float(missing)


def checked_weights(given: object, rows: int) -> Array | None:
    if given is None:
        return None
    weights = np.asarray(given, FLOAT64)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weights.shape}.")
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise ValueError(
            f"sample_weight must be finite and at least 0, but is {weights[bad[0]]} "
            f"at row {bad[0]}."
        )
    return weights


def sample_count(total: float, squares: float) -> float:
    """How many rows weights with this sum, and this sum of squares, stand for.

    A sum below 2 cannot count rows. Kish's effective number then gives `np.cov(aweights=)`.
    """
    return total if total >= 2 or not squares else total * total / squares


def as_frequencies(weights: Array) -> Array:
    """Weights in the same proportions that sum to their `sample_count`."""
    total = float(weights.sum())
    if total >= 2:
        return weights
    shares = weights / total
    return shares * sample_count(1.0, float((shares * shares).sum()))
