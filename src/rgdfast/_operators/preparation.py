"""The user's choices for centring, scaling, missing values and weights, checked."""

import math
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array
from rgdfast._sources.source import Source


class Preparation(NamedTuple):
    center: bool = True
    scale: bool | str = False
    missing: float | None = None
    weights: Array | None = None


def prepare(source: Source, center: Any, scale: Any, missing: Any, weights: Any) -> Preparation:
    _checks.choice("scale", scale, (False, True, "binomial"))
    weights = frequency_weights(weights, source.shape[0])
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return Preparation(
        _checks.flag("center", center), scale, missing_code(source, missing), weights
    )


def require_possible(source: Source, missing: Any) -> None:
    """A code that the dtype cannot hold is a mistake, such as -1 for what is stored as 255."""
    code = missing_code(source, missing)
    if code is not None and source.dtype.kind in "iu" and not math.isnan(code):
        limits = np.iinfo(source.dtype)
        if not (limits.min <= code <= limits.max and code == int(code)):
            raise ValueError(f"missing={missing!r} cannot occur in data of dtype {source.dtype}.")


def missing_code(source: Source, missing: Any) -> float | None:
    """The code as the source stores it."""
    if source.missing is not None or missing is None:
        return source.missing
    if not _checks.is_number(missing):
        raise ValueError(f"missing must be None, np.nan or a number, not {missing!r}.")
    if source.is_sparse and missing == 0:
        raise ValueError("missing=0 cannot be told from the zeros that a sparse matrix leaves out.")
    if source.dtype.kind == "f" and abs(missing) <= float(np.finfo(source.dtype).max):
        return float(source.dtype.type(missing))
    return float(missing)


def frequency_weights(given: Any, rows: int) -> Array | None:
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
