"""What is asked of each of many problems: so many components, or a share of its variance."""

from typing import NamedTuple

import numpy as np

from rgdfast import _checks
from rgdfast._checks import Dtype
from rgdfast._data.dense import ArrayTable
from rgdfast._data.table import precision_for
from rgdfast._prepare.options import missing_code, require_possible
from rgdfast._problems.many.batches import Batch, Settings
from rgdfast._problems.many.fits import Fits, Matrices, end_to_end
from rgdfast._rounding import ARITHMETIC
from rgdfast._runtime.context import Context


class Wanted(NamedTuple):
    """As the user gave them."""

    k: int | float
    center: bool
    scale: bool
    missing: float | None

    @property
    def is_share(self) -> bool:
        return _checks.is_number(self.k) and 0 < self.k < 1

    def checked(self) -> "Wanted":
        k = float(self.k) if self.is_share else _checks.integer("k", self.k)
        flags = _checks.flag("center", self.center), _checks.flag("scale", self.scale)
        return Wanted(k, *flags, self.missing)

    def settings(self, dtypes: list[Dtype], count: int) -> Settings:
        """For `count` problems of one dtype, or with one each. A share starts from one component."""
        codes = None
        if self.missing is not None:
            tables = {dtype: ArrayTable(np.empty((0, 0), dtype)) for dtype in set(dtypes)}
            require_possible(self.missing, *tables.values())
            stored = {dtype: missing_code(table, self.missing) for dtype, table in tables.items()}
            codes = np.resize([stored[dtype] for dtype in dtypes], count)
        return Settings(1 if self.is_share else int(self.k), self.center, self.scale, codes)

    def fits(self, matrices: Matrices, context: Context) -> Fits:
        is_stack = isinstance(matrices, np.ndarray)
        dtypes = [matrices[0].dtype] if is_stack else [matrix.dtype for matrix in matrices]
        settings, precision = self.settings(dtypes, len(matrices)), precision_for(*set(dtypes))
        if self.is_share:
            return _for_share(matrices, settings, self.k, precision, context)
        return Batch(matrices, settings, precision, context).solved()


def _for_share(
    matrices: Matrices, settings: Settings, share: float, precision: Dtype, context: Context
) -> Fits:
    """Widens by steps that cannot overshoot, so that no component is judged that is not returned."""
    listed, codes = list(matrices), settings.codes
    most = np.minimum([len(matrix) for matrix in listed], listed[0].shape[1])
    wanted = np.ones(len(listed), int)  # 0 once a problem is done
    parts, places = [], []
    while wanted.any():
        k = int(wanted[wanted > 0].min())
        chosen = np.flatnonzero(wanted == k)
        own = settings._replace(k=k, codes=None if codes is None else codes[chosen])
        fits = Batch([listed[index] for index in chosen], own, precision, context).solved()
        short, last = share + ARITHMETIC - fits.ratios.sum(axis=1), fits.ratios[:, -1]
        goes_on = (short >= 0) & (last > 0) & (k < most[chosen])
        # Later components are smaller, so at least this many more are needed.
        more = np.maximum(1, short[goes_on] // last[goes_on])
        wanted[chosen] = 0
        wanted[chosen[goes_on]] = np.minimum(k + more, most[chosen[goes_on]])
        if not goes_on.all():
            parts.append(fits.at(~goes_on))
            places.append(chosen[~goes_on])
    return end_to_end(parts).at(np.concatenate(places).argsort())
