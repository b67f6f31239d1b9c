"""Canonical correlation analysis of rows that are seen once."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.base import not_fitted
from rgdfast._api.cca import CCA
from rgdfast._api.pairs import (
    CanonicalPairs,
    checked_pair_count,
    checked_ridges,
    open_views,
    pair_attributes,
)
from rgdfast._api.streaming import Streaming, batches_in
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._data.joined import join_views
from rgdfast._data.table import Table, precision_for
from rgdfast._io.opening import is_path
from rgdfast._methods.driver import Run, warn
from rgdfast._methods.verdict import Step, is_converged
from rgdfast._operators.gram import Gram
from rgdfast._operators.views import GramPencil
from rgdfast._problems.cca.canonical import Canonical, FittedPair, from_covariance
from rgdfast._problems.streams.kept_rows import KeptRows
from rgdfast._problems.streams.moments import no_moments
from rgdfast._problems.streams.scatter import Scatter
from rgdfast._problems.streams.stream import Stream
from rgdfast._problems.streams.summary import Summary
from rgdfast._problems.streams.top_pair import TopPairSummary
from rgdfast._stats.intervals import STILL_TRAVELLING, first_vector_intervals

ILL_CONDITIONED = "A view is too ill-conditioned for its covariance matrix. Pass a ridge."


class StreamingCCA(Streaming, CanonicalPairs):
    """CCA in one pass, over batches of any size.

    Parameters
    ----------
    n_components : int
    solver : "auto", "exact", "quotient" or "ssgd"
        "auto" is "exact", which merges and gives `CCA`'s answer: it keeps the rows while they are
        fewer than the columns, and the joint covariance after that. It refuses rows that `memory`
        cannot hold in either way. The other two estimate the top pair of shuffled rows in O(d)
        memory, with confidence intervals; "quotient" wastes far fewer rows.
    ridge, forget
        As for `CCA` and `StreamingPCA`, and only for "exact".
    scale, n_threads, memory, random_state
        As for `CCA`.

    Attributes
    ----------
    n_samples_seen_ : int
        The others are `CCA`'s. They are worked out when first read after a batch.
    """

    _saved_as = "streaming_cca"

    def __init__(
        self,
        n_components: int = 1,
        *,
        solver: str = "auto",
        ridge: float | tuple[float, float] = 0.0,
        scale: bool = False,
        forget: float | None = None,
        n_threads: int | None = None,
        memory: int | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.ridge = ridge
        self.scale = scale
        self.forget = forget
        self.n_threads = n_threads
        self.memory = memory
        self.random_state = random_state

    def partial_fit(self, X: Any, Y: Any) -> Self:
        """Takes in a batch of rows of both views. If it is refused, nothing changes."""
        is_first = not self.__sklearn_is_fitted__()
        context = self._context()
        marks = self.missing_marks_in_, self.target_marks_in_
        x, y = open_views(X, Y, context, may_be_empty=True, marks=marks)
        context.count_reads_of(x, y)
        x, x_has_gaps = self._filled(x, None, context)
        y, y_has_gaps = self._filled(y, None, context)
        if is_first:
            stream = Stream(self._empty_summary(x, y), self._forget())
        else:
            self._require_same_settings(self, "Call fit to start afresh.")
            self._check_features(x)
            self._check_targets(y)
            stream = self._stream
        is_narrow = precision_for(x.dtype, y.dtype) == FLOAT32 or not x.shape[0]
        stream = stream.with_batch(join_views(x, y), None, x_has_gaps or y_has_gaps, context)
        self._advance(stream, is_narrow)
        if is_first:
            self._publish_pairs({}, x, y)
        if x_has_gaps and y_has_gaps:
            self._both_have_gaps = True
        self._note_inputs(x, y)
        self._note_marks("missing_marks_in_", x.schema.missing_marks)
        self._note_marks("target_marks_in_", y.schema.missing_marks)
        return self

    def fit(self, X: Any, Y: Any = None) -> Self:
        """Starts afresh on two views, two iterables of batches, or one iterable of (X, Y) batches."""
        if Y is None and isinstance(X, Iterator | list) and not is_path(X):
            return self._refit(X)
        return self._refit(_paired(batches_in(X), batches_in(Y)))

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper bounds for each entry of the population's `direction_`.

        They need solver "quotient" or "ssgd", and independent rows in a random order. While the
        iterate is still travelling, this is a ValueError.
        """
        summary = self._final_summary()
        if not isinstance(summary, TopPairSummary):
            raise ValueError("Intervals need solver='quotient' or 'ssgd'.")
        if self.scale:
            raise ValueError("Intervals need scale=False: they leave out the error in the scales.")
        if not summary.has_found_a_pair:
            raise ValueError(f"No correlation stands out from chance so far. {STILL_TRAVELLING}")
        state = summary.state
        return first_vector_intervals(
            self.direction_, state.after_burn_in(), state.direction, level
        )

    def _empty_summary(self, x: Table, y: Table) -> Summary:
        _checks.choice("solver", self.solver, ("auto", "exact", "quotient", "ssgd"))
        _checks.flag("scale", self.scale)
        k, size = checked_pair_count(self.n_components, x, y), x.shape[1] + y.shape[1]
        is_plain = k == 1 and not any(checked_ridges(self.ridge)) and self.forget is None
        if self.solver in ("auto", "exact"):
            return KeptRows(None, no_moments(size), may_sketch=False)
        if not is_plain:
            raise ValueError(
                f"solver={self.solver!r} finds 1 pair, with no ridge and no forgetting."
            )
        return TopPairSummary.empty(size, x.shape[1], self.solver != "ssgd", self._seed())

    def _solve(self) -> None:
        summary = self._final_summary()
        moments, run = summary.moments, self._run_for()
        moments.require_no_underflow(needs_every_column=True, forgets=self.forget is not None)
        if isinstance(summary, KeptRows):
            self._solve_from_rows(summary, run)
            return
        scale = moments.scales(self.scale)[0]
        if isinstance(summary, Scatter):
            found = self._exact_pairs(summary, scale, run)
            varying = np.count_nonzero(moments.scales(True)[1])
            is_whole = sum(found.ranks or ()) == varying and is_converged(found.pairs, run.tol)
            if not (is_whole or self._is_narrow) and summary.has_finer_root:
                self._solve_from_rows(KeptRows.like(summary), run)
                return
        else:
            assert isinstance(summary, TopPairSummary)
            if moments.count < summary.fewest_rows:
                raise not_fitted(
                    f"solver={summary.name!r} needs at least {summary.fewest_rows} samples."
                )
            found = summary.canonical(scale)
            if self.solver == "auto":  # only in a file of format 1
                warn(f"{summary.name} only estimates the pair. Call fit to start afresh, exactly.")
        variances = moments.squares / scale**2 / moments.divisor
        fitted = FittedPair(found, (moments.columns.mean, scale.copy(), variances), moments.count)
        fitted = fitted.with_pairs(
            fitted.pairs._replace(solver=summary.name, advice=ILL_CONDITIONED)
        )
        attributes = pair_attributes(fitted, self.n_features_in_, run.precision, run)
        vars(self).update(attributes, n_samples_=self.n_samples_seen_)

    def _solve_from_rows(self, kept: KeptRows, run: Run) -> None:
        split, pivot = self.n_features_in_, kept.pivot
        x, y = kept.table(pivot, slice(split)), kept.table(pivot, slice(split, None))
        exact = CCA(self.n_components, ridge=self.ridge, scale=self.scale)
        exact.fit_tables(x, y.described(label="Y"), run.context, kept.rows.row_weights)
        found = vars(exact)
        vars(self).update({name: found[name] for name in self._result_names() & found.keys()})
        self.x_mean_, self.y_mean_ = exact.x_mean_ + pivot[:split], exact.y_mean_ + pivot[split:]
        passes, residual = self._stream.passes, float(exact.report_.residuals.max())
        self.report_ = replace(exact.report_, passes=passes, history=(Step(passes, residual),))
        self.n_samples_ = self.n_samples_seen_

    def _exact_pairs(self, summary: Scatter, scale: Array, run: Run) -> Canonical:
        moments, ridges = summary.moments, checked_ridges(self.ridge)
        equalising = moments.scales(True)[1]
        factors = (equalising > 0) / scale / np.sqrt(moments.divisor)
        rounding = moments.column_rounding(True, equalising, moments.rounding, self.n_samples_seen_)
        pencil = GramPencil(summary.whole(factors, True), self.n_features_in_, ridges, rounding)
        gram = Gram(pencil.covariance, summary.noise * factors**2, FLOAT64)
        return from_covariance(pencil, gram, self.n_samples_seen_ - 1, self.n_components, run)


def _paired(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    ended = object()
    for number, pair in enumerate(itertools.zip_longest(first, second, fillvalue=ended)):
        if pair[0] is ended or pair[1] is ended:
            shorter = "X" if pair[0] is ended else "Y"
            raise ValueError(f"{shorter} ends after {number} batches, before the other view.")
        yield pair
