"""PLINK's filters of variants, by call rate and by allele frequency."""

from dataclasses import dataclass

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT64, Array
from rgdfast._data.table import Table
from rgdfast._data.variants import PLOIDY
from rgdfast._data.views import select
from rgdfast._errors import InputError, Wording
from rgdfast._passes.counts import require_counts
from rgdfast._prepare.features import Keep
from rgdfast._prepare.options import Options
from rgdfast._prepare.stage import Stage, Staged
from rgdfast._prepare.standardised import Columns, Standardised

THRESHOLD_SLACK = 1e-12  # so that a frequency equal to a threshold passes, however it was rounded


@dataclass(frozen=True, kw_only=True)
class CommonVariants(Stage):
    """Keeps the variants that plink2's ``--maf`` and ``--geno`` keep. Pass it as `features`.

    It counts the raw calls, without weights.

    Parameters
    ----------
    maf : float, optional
        The least frequency of the minor allele. Where a .fam file gives parents, only the founders
        are counted.
    geno : float, optional
        The largest share of missing calls.
    """

    maf: float | None = None
    geno: float | None = None

    saved_as = "common_variants"
    learns = True

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            if share is not None and not (_checks.is_number(share) and 0 <= share <= 1):
                raise ValueError(f"{name} must be a number from 0 to 1, not {share!r}.")

    def fitted(self, data: Staged) -> Keep:
        raw, context = data.raw, data.context.aside()
        options = Options(missing=data.raw_missing)

        def measured(table: Table) -> Columns:
            return Standardised(table, options, FLOAT64, context).measure()

        is_kept, everyone = np.ones(raw.shape[1], bool), None
        if self.geno is not None and options.missing is not None:
            everyone = measured(raw)
            is_kept &= everyone.gaps <= self.geno + THRESHOLD_SLACK
        if self.maf is not None:
            require_counts(raw, options.missing, context, "An allele frequency")
            founders = _founders(raw)
            counted = everyone if everyone and founders is raw else measured(founders)
            is_kept &= _minor_frequencies(counted) >= self.maf - THRESHOLD_SLACK
        if not is_kept.any():
            cause = Wording("No variants are left after {geno} and {maf}.", geno=..., maf=...)
            raise InputError(cause, kind="setting")
        return Keep(np.flatnonzero(is_kept))


def _founders(table: Table) -> Table:
    is_founder = None if table.schema.variants is None else table.annotation(0, "founders")
    if is_founder is None or is_founder.all():
        return table
    if not is_founder.any():
        cause = Wording("{maf} counts founders, but the .fam gives everyone a parent.", maf=...)
        raise InputError(cause, kind="setting")
    return select(table, np.flatnonzero(is_founder))


def _minor_frequencies(columns: Columns) -> Array:
    """Where nobody has a call, PLINK takes it to be a half."""
    frequencies = np.where(columns.gaps < 1, columns.mean / PLOIDY, 0.5)
    return np.minimum(frequencies, 1 - frequencies)
