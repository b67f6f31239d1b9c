"""A PCA of each group of a long table's rows, for `batch_pca` and for the command."""

import warnings
from typing import Any

import numpy as np

from rgdfast._api.pca import PCA
from rgdfast._checks import Array, ConvergenceWarning
from rgdfast._data.table import Table
from rgdfast._io.group_keys import open_keyed
from rgdfast._io.groups import Groups
from rgdfast._prepare.filled import filled
from rgdfast._problems.many.batches import UNRESOLVED, cause_of
from rgdfast._problems.many.fits import Fits, end_to_end, require_room
from rgdfast._problems.many.wanted import Wanted
from rgdfast._runtime.context import Context


class GroupedFits:
    """`fits` are in the order of the sorted keys. `blank` is a row of scores."""

    def __init__(self, X: Any, by: Any, wanted: Wanted, context: Context) -> None:
        self._keyed = keyed = open_keyed(X, by, context)
        self.table, self._wanted, self._context = keyed.table, wanted, context
        self.groups = Groups(keyed._replace(table=filled(keyed.table, context)), context)
        count, size = len(self.groups.sizes), self.table.shape[1]
        require_room(count, max(1, int(wanted.k)), size, self.table.dtype.itemsize, context)
        self._as_read = end_to_end(list(map(self._fitted, self.groups.pieces())))
        self.fits = self._as_read.at(self.groups.order)
        self.blank = np.zeros_like(self.fits.components[0, :, 0])

    def _fitted(self, piece: list[Array] | Table) -> Fits:
        if isinstance(piece, list):
            return self._wanted.fits(piece, self._context)
        return self._fitted_in_passes(piece)

    def _fitted_in_passes(self, group: Table) -> Fits:
        k, center, scale, missing = self._wanted
        failed = self._wanted.fits([np.empty((0, group.shape[1]), group.dtype)], self._context)
        model = PCA(k, center=center, scale=scale, missing=missing)
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit_table(group, self._context)
            if not model.report_.converged:
                raise ValueError(UNRESOLVED)
        except ValueError as error:
            return failed._replace(errors=np.array([cause_of(error)], object))
        return failed._replace(
            components=model.components_[None],
            variances=model.explained_variance_[None],
            ratios=model.explained_variance_ratio_[None],
            means=model.fill_[None],
            scales=model.scale_[None],
            counts=np.array([model.n_components_]),
            errors=np.array([None]),
        )

    def keys(self) -> list[Any]:
        return self._keyed.values(self.groups.keys)

    def write_scores(self, out: Any) -> None:
        """Each row's, under its own group's model, into anything whose rows can be set."""

        def project(groups: slice, rows: list[Array], scores: list[Array]) -> None:
            self._as_read.at(groups).scores(rows, self._context, scores)

        self.groups.map(project, self.blank, out)
