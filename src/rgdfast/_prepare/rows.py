"""The stages that change each row by itself."""

from dataclasses import dataclass

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._errors import InputError, Wording
from rgdfast._prepare.stage import Stage, Staged


@dataclass(frozen=True)
class Normalize(Stage):
    target: str | float  # "l2", or each row's sum

    saved_as = "normalize"

    @classmethod
    def checked(cls, target: str | float) -> "Normalize":
        if isinstance(target, str) and target == "l2":
            return cls(target)
        if _checks.is_number(target) and 0 < float(target) < np.inf:
            return cls(float(target))
        cause = "{normalize} must be 'l2' or a positive sum for each row, not {!r}."
        raise InputError(Wording(cause, target, normalize=...), kind="setting")

    def applied(self, data: Staged) -> Staged:
        return data.then(normalize=self.target)

    def needs(self, wanted: Array | None) -> None:
        """Every column counts in a row's size."""


@dataclass(frozen=True)
class Log1p(Stage):
    saved_as = "log1p"

    def applied(self, data: Staged) -> Staged:
        return data.then(log1p=True)

    def undone(self, rows: Array) -> Array:
        return np.expm1(rows, out=rows)
