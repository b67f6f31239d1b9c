"""PCA of a window that slides or expands along a series."""

from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._api.batch import BatchResult, as_array, column_labels, result_of
from rgdfast._api.dates import checked_dates, dates_beside, without_dates
from rgdfast._checks import Array
from rgdfast._data.table import precision_for
from rgdfast._io.opening import open_table
from rgdfast._problems.many.batches import Batch
from rgdfast._problems.many.wanted import Wanted
from rgdfast._problems.many.windows import Windows, follow_order, follow_signs, solve_windows
from rgdfast._runtime.context import Context


def rolling_pca(
    X: Any,
    window: int | None,
    k: int,
    *,
    step: int = 1,
    min_periods: int | None = None,
    halflife: float | None = None,
    align: bool = True,
    keep_order: bool = False,
    center: bool = True,
    scale: bool = False,
    missing: float | None = None,
    scores: bool = False,
    n_threads: int | None = None,
) -> BatchResult:
    """The top k components of each window of rows, as a fresh `PCA` of it would find them.

    Parameters
    ----------
    X : n x d data
        Oldest first. Its one column of dates, or else its rows' labels, label the result.
    window : int or None
        Window i is ``X[i * step : i * step + window]``. With None, windows expand from the first
        row, and the first has `min_periods` rows, or k + 1 if that is more.
    k, step : int
    min_periods : int, optional
        A column with fewer values in a window is left out of it, with zero loadings and a mean of
        NaN. Other gaps take the window's column means.
    halflife : float, optional
        The rows over which a weight halves. The last row's `sample_weight` is 1.
    align : bool
        Whether a component takes the sign nearest to the last good window's, rather than `PCA`'s.
    keep_order : bool
        Whether a component takes the place of the one most like it in the last good window,
        rather than its place by variance.
    center, scale, missing, n_threads
        As for `PCA`. With `min_periods`, `missing` is NaN by default.
    scores : bool
        Whether to return the scores of each window's last row, windows x k.

    A window that cannot be fitted is flagged in `ok` and harms no other. One warning counts them.
    """
    context = Context(n_threads)
    for name, value in {"align": align, "keep_order": keep_order, "scores": scores}.items():
        _checks.flag(name, value)
    X, labels = without_dates(X, context)
    table = open_table(X, context, may_be_empty=True)
    series = as_array(table, context)
    fewest = 0 if min_periods is None else _checks.integer("min_periods", min_periods)
    windows = _checked_windows(series, window, k=_checks.integer("k", k), step=step, fewest=fewest)
    if labels is None:
        labels = dates_beside(table, X)
    dates = windows.stops - 1 if labels is None else checked_dates(labels, windows.last_rows)
    if fewest and missing is None:
        missing = np.nan
    if halflife is not None:
        halflife = _checks.number("halflife", halflife)

    views = windows.views()
    settings = Wanted(k, center, scale, missing).checked().settings([series.dtype], len(views))
    settings = settings._replace(fewest=fewest, halflife=halflife)
    batch = Batch(views, settings, precision_for(series.dtype), context)
    solve_windows(batch, windows)
    if keep_order:
        follow_order(batch)
    if align:
        follow_signs(batch)
    fits, last_scores = batch.fits(), None
    if scores:
        last_scores = np.asarray(fits.scores(series[windows.last_rows, None], context))[:, 0]
    return result_of(fits, last_scores, column_labels(X, table), dates=dates)


def _checked_windows(
    series: Array, window: int | None, *, k: int, step: int, fewest: int
) -> Windows:
    if window is None:
        first = max(fewest, k + 1)
    else:
        first = _checks.integer("window", window, least=max(2, k))
    if fewest > first:
        raise ValueError(f"min_periods={fewest} is more than window={window}.")
    if first > len(series):
        cause = f"The first window, of {first} rows," if window is None else f"window={window}"
        raise ValueError(f"{cause} is more than the {len(series)} rows of X.")
    return Windows(series, first, _checks.integer("step", step), window is None)
