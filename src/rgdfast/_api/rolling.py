"""PCA of a window that slides or expands along a series."""

from typing import Any

import numpy as np

from rgdfast import _checks
from rgdfast._api.batch import BatchResult, as_array, checked_settings, result_of
from rgdfast._checks import Array
from rgdfast._data.table import precision_for
from rgdfast._problems.many.batches import Batch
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
        A frame's index, or its one column of dates, labels the result.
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
    X, dates = _without_dates(X)
    series = as_array(X, context, "X")
    fewest = 0 if min_periods is None else _checks.integer("min_periods", min_periods)
    windows = _checked_windows(series, window, k=_checks.integer("k", k), step=step, fewest=fewest)
    if fewest and missing is None:
        missing = np.nan
    if halflife is not None:
        halflife = _checks.number("halflife", halflife)

    views = windows.views()
    settings = checked_settings(
        [series.dtype], len(views), k=k, center=center, scale=scale, missing=missing
    )
    settings = settings._replace(fewest=fewest, halflife=halflife)
    batch = Batch(views, settings, precision_for(series.dtype), context)
    solve_windows(batch, windows)
    if keep_order:
        follow_order(batch)
    if align:
        follow_signs(batch)
    last_scores = None
    if scores:
        last_scores = np.asarray(batch.scores(series[windows.last_rows, None]))[:, 0]
    dates = windows.stops - 1 if dates is None else dates[windows.last_rows]
    return result_of(batch, last_scores, getattr(X, "columns", None), dates)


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


def _without_dates(X: Any) -> tuple[Any, Any]:
    """A frame's numbers, and what labels its rows."""
    if not hasattr(X, "columns"):
        return X, None
    import narwhals.stable.v2 as nw

    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return X, None
    dated = [name for name, kind in frame.schema.items() if kind in (nw.Date, nw.Datetime)]
    if len(dated) != 1:
        return X, nw.maybe_get_index(frame)
    return frame.drop(dated).to_native(), frame.get_column(dated[0]).to_numpy()
