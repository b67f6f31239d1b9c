"""The stage that keeps some columns. Every way of choosing them is fitted to this one."""

from dataclasses import dataclass

import numpy as np

from rgdfast._checks import Array, is_integer
from rgdfast._data.table import Table
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError, Wording
from rgdfast._io.selecting import positions
from rgdfast._prepare.match import Match
from rgdfast._prepare.stage import Stage, Staged


@dataclass(frozen=True, eq=False)
class Keep(Stage):
    positions: Array  # ascending

    saved_as = "keep"

    @classmethod
    def checked(cls, table: Table, features: object) -> "Keep":
        """From the user's names, positions or mask."""
        if is_integer(features):
            raise InputError(
                Wording("{features} could be a count or a position.", features=features),
                f"rf.select.VariableGenes({features}) chooses that many genes, and [{features}] is "
                "the one column at that position.",
                "setting",
            )
        given = np.arange(table.shape[1])[positions(table, 1, features, "features")]
        chosen, counts = np.unique(given, return_counts=True)
        if len(chosen) < len(given):
            cause = "{features} has column {} more than once. Is it a mask of 0s and 1s, not of booleans?"
            raise InputError(Wording(cause, chosen[counts.argmax()], features=...), kind="setting")
        if not len(chosen):
            raise InputError(Wording("{features} chooses nothing.", features=...), kind="setting")
        return cls(chosen)

    def applied(self, data: Staged) -> Staged:
        if not len(self.positions):
            raise InputError(f"{data.raw.label} has none of the model's features.", kind="mismatch")
        if len(self.positions) == data.raw.shape[1]:
            return data
        if data.base.access.is_packed and not data.sweep.steps:  # a sweep would unpack the calls
            return data.over(select(data.base, ALL, self.positions), features=self.positions)
        return data.then(features=self.positions)

    def for_columns(self, match: Match) -> "Keep":
        return Keep(np.flatnonzero(np.isin(match.fitted, self.positions)))

    def needs(self, wanted: Array | None) -> Array:
        return self.positions

    def attributes(self) -> dict[str, Array]:
        return {"features_": self.positions}
