"""The genes that vary most for their mean: the "seurat" flavour of scanpy's highly_variable_genes.

It is the method of Satija et al., Nature Biotechnology 33 (2015).
"""

import math
from dataclasses import dataclass

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Array
from rgdfast._errors import InputError
from rgdfast._io.cells.logarithms import holds_counts
from rgdfast._prepare.census import take_census
from rgdfast._prepare.features import Keep
from rgdfast._prepare.stage import Stage, Staged

BINS = 20  # of equal width in log(1 + mean), as scanpy has by default


@dataclass(frozen=True)
class VariableGenes(Stage):
    """Keeps the genes that ``scanpy.pp.highly_variable_genes`` marks. Pass it as `features`.

    It measures the values after `normalize` and before `log1p`. With neither step, values that
    are not whole numbers are taken to be logarithms already, as scanpy takes them.

    Parameters
    ----------
    n : int
        How many, as scanpy's ``n_top_genes``. Without `batch`, genes that tie with the last are
        kept too.
    batch : str, optional
        A column of obs, or "source" for each of several inputs, as scanpy's ``batch_key``. The
        genes that are variable within the most batches are kept.
    """

    n: int
    batch: str | None = None

    saved_as = "variable_genes"
    learns = True

    def __post_init__(self) -> None:
        _checks.integer("n", self.n)
        if not (self.batch is None or isinstance(self.batch, str)):
            raise ValueError(f"batch must be the name of a label of the rows, not {self.batch!r}.")

    def fitted_and_applied(self, data: Staged) -> tuple[Stage, Staged]:
        normalize, options = data.taken.normalize, data.options._replace(missing=data.raw_missing)
        census = data.census or take_census(
            data.raw,
            options,
            data.context,
            normalize=normalize,
            batch=self.batch,
            log_base=_log_base(data),
        )
        if (census.sums < 0).any():
            raise InputError(
                f"Variable genes are chosen from counts or their logarithms, but {data.raw.label} "
                "has columns whose mean is negative.",
                "Has it been scaled already?",
            )
        target = 1.0 if normalize is None or isinstance(normalize, str) else normalize
        counts, sums, squares = census.counts, target * census.sums, target**2 * census.squares
        if self.batch is None:
            is_kept = _is_among_highest(_dispersions(counts[0], sums[0], squares[0]), self.n)
        else:
            is_kept = self._by_votes(counts[:-1], sums[:-1], squares[:-1], data.raw.schema.names)
        if not is_kept.any():
            raise InputError(f"No gene of {data.raw.label} varies, so none can be chosen.")
        keep = Keep(np.flatnonzero(is_kept))
        sizes = None if normalize is None else census.sizes
        return keep, keep.applied(data.changed(census=None, sizes=sizes))

    def _by_votes(self, counts: Array, sums: Array, squares: Array, names: Array | None) -> Array:
        """Each batch votes for n of the genes that it expresses.

        Ties go to the higher mean dispersion, in which an unexpressed gene counts 0; then by name.
        """
        dispersions, votes = np.zeros(sums.shape), np.zeros(sums.shape[1], int)
        for batch, is_expressed in enumerate(sums > 0):
            if is_expressed.any():
                own = batch, is_expressed
                dispersions[own] = _dispersions(counts[own], sums[own], squares[own])
                votes[is_expressed] += _is_among_highest(dispersions[own], self.n)
        if not votes.any():
            return votes > 0
        with np.errstate(invalid="ignore"):
            means = np.nansum(dispersions, axis=0) / (~np.isnan(dispersions)).sum(axis=0)
        last_resort = np.arange(len(votes)) if names is None else names.astype(str)
        is_kept = np.zeros(len(votes), bool)
        is_kept[np.lexsort((last_resort, -means, -votes))[: self.n]] = True
        return is_kept


def _log_base(data: Staged) -> float | None:
    """If the raw values are logarithms."""
    if data.taken.steps:
        return None
    return data.raw.schema.log_base or (None if holds_counts(data.raw) else math.e)


def _dispersions(counts: Array, sums: Array, squares: Array) -> Array:
    """log(variance / mean), as a z-score among genes of like mean. NaN for a constant gene."""
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.where(counts > 0, sums / counts, 0)
        variances = (squares - sums * means) / (counts - 1)
        logs = np.where((variances > 0) & (counts > 1), np.log(variances / means), np.nan)
        levels = np.log1p(means)
        bins = np.linspace(levels.min(), levels.max(), BINS + 1)[1:-1].searchsorted(levels)
        scores = np.full(len(logs), np.nan)
        for number in range(BINS):
            members = np.flatnonzero((bins == number) & ~np.isnan(logs))
            own = logs[members]
            if len(own) > 2:
                scores[members] = (own - own.mean()) / own.std(ddof=1)
            elif len(own) == 2:  # the same, exactly, so that rounding does not part such bins' ties
                scores[members] = (own - own[::-1]) / abs(own[0] - own[1]) * math.sqrt(0.5)
            else:  # a gene that is alone in its bin scores 1
                scores[members] = own / own
    return scores


def _is_among_highest(scores: Array, n: int) -> Array:
    """With any that tie with the nth."""
    highest = np.sort(scores[~np.isnan(scores)])[-n:]
    return scores >= (highest[0] if len(highest) else np.inf)
