"""Shared types, and checks of the arguments that users pass."""

import importlib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Dtype: TypeAlias = np.dtype[Any]

FLOAT32: Dtype = np.dtype(np.float32)
FLOAT64: Dtype = np.dtype(np.float64)
EPS = {FLOAT32: 2.0**-23, FLOAT64: 2.0**-52}


class ConvergenceWarning(UserWarning):
    """A solver stopped before its residuals met `tol`."""


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def integer(name: str, value: Any, least: int = 1) -> int:
    if not is_integer(value) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, below: float = math.inf, *, zero: bool = False) -> float:
    """A number between 0 and `below`. It may be 0 itself if `zero` is set."""
    if not (is_number(value) and (0 < value < below or (zero and value == 0))):
        bounds = "at least 0" if zero else "above 0"
        bounds += f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def choice(name: str, value: Any, options: Collection[Any]) -> None:
    if not isinstance(value, (str, bool, np.bool_)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")


def flag(name: str, value: Any) -> bool:
    if value is not True and value is not False:
        choice(name, value, (True, False))
    return bool(value)


def optional(module: str, extra: str) -> Any:
    """Imports a library that an extra provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, which comes with the '{extra}' extra. "
            f'In a clone of rgdfast, run: pip install ".[{extra}]"'
        ) from error


def checked_start(start: Any, size: int, k: int) -> Array | None:
    if start is None:
        return None
    start = np.array(start, FLOAT64)
    if start.shape != (size, k) and (k, start.shape) != (1, (size,)):
        raise ValueError(f"start must have shape ({size}, {k}), not {start.shape}.")
    start = start.reshape(size, k)
    largest = np.abs(start).max(axis=0)
    if not (np.isfinite(largest).all() and largest.all()):
        raise ValueError("start must be finite, and have no column of zeros.")
    return start / largest
