"""Principal component analysis of rows that are seen once."""

import math
from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.model import PrincipalComponents, component_attributes
from rgdfast._api.streaming import Streaming, batches_in
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._data.table import Table, precision_for
from rgdfast._gradient.averaging import Segment, joined
from rgdfast._io.opening import open_table
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._prepare import pipeline
from rgdfast._prepare.options import Options, checked_weights
from rgdfast._prepare.pipeline import Pipeline
from rgdfast._prepare.scaling import Scaling
from rgdfast._prepare.stage import Staged
from rgdfast._prepare.sweep import Sweep, widened
from rgdfast._problems.streams.history import History
from rgdfast._problems.streams.kept_rows import KeptRows
from rgdfast._problems.streams.moments import no_moments
from rgdfast._problems.streams.oja import OjaSummary
from rgdfast._problems.streams.scatter import Scatter
from rgdfast._problems.streams.sketch import Sketch
from rgdfast._problems.streams.stream import Stream
from rgdfast._problems.streams.summary import PCASettings, Summary
from rgdfast._runtime.context import Context
from rgdfast._stats.intervals import first_vector_intervals
from rgdfast.solvers import Krasulina, Oja

BLURRED = "Rounding in the batches already seen has blurred the smallest variances."


class StreamingPCA(Streaming, PrincipalComponents):
    """PCA in one pass, over batches of any size.

    Parameters
    ----------
    n_components : int, optional
        None keeps all.
    center, scale, whiten : bool
        As for `PCA`, with a running mean and scale.
    normalize, log1p, features
        As for `PCA`. The first batch settles which columns `features` names.
    solver : "auto", "exact", "history", "oja", "krasulina", or an `Oja` or `Krasulina` object
        "exact" gives `PCA`'s answer: it keeps the rows while they are fewer than the columns, and
        d x d numbers after that. "auto" is "exact" wherever that fits in `memory`. Beyond, it keeps
        the widest sketch that fits, and warns unless the sketch's error bound is within tolerance.
        The others keep d x k numbers, and approximate the answer.
    forget : float, optional
        What each row's weight is multiplied by when a new row arrives: 0.999 remembers about the
        last thousand.
    n_threads, memory, random_state
        As for `PCA`.

    Attributes
    ----------
    n_samples_seen_ : int
        The others are `PCA`'s. They are worked out when first read after a batch.
    """

    _saved_as = "streaming_pca"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        center: bool = True,
        scale: bool = False,
        whiten: bool = False,
        normalize: str | float | None = None,
        log1p: bool = False,
        features: Any = None,
        solver: str | Oja = "auto",
        forget: float | None = None,
        n_threads: int | None = None,
        memory: int | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.normalize = normalize
        self.log1p = log1p
        self.features = features
        self.solver = solver
        self.forget = forget
        self.n_threads = n_threads
        self.memory = memory
        self.random_state = random_state

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Takes in a batch of rows. If it is refused, nothing changes."""
        is_first = not self.__sklearn_is_fitted__()
        context = self._context()
        raw = open_table(
            X, context, may_be_empty=True, marks=self.missing_marks_in_, layer=self.layer_in_
        )
        weights = checked_weights(sample_weight, raw.shape[0])
        if weights is not None:
            weights = weights.copy()  # they may be kept
        if not is_first:
            self._require_same_settings(self, "Call fit to start afresh.")
            self._check_features(raw)
        stages, table = self._stages_for(raw) if is_first else self._stages, raw
        if stages:
            data = Staged(raw, Options(missing=raw.schema.missing), context)
            table = pipeline.applied(stages, data).table
        context.count_reads_of(table)
        table, has_gaps = self._filled(table, weights, context)
        if is_first:
            stream = Stream(self._empty_summary(table, context), self._forget())
        else:
            stream = self._stream
        is_narrow = precision_for(table.dtype) == FLOAT32 or not table.shape[0]
        self._advance(stream.with_batch(table, weights, has_gaps, context), is_narrow)
        if is_first:
            self._publish(
                {"_stages": stages, "features_": None, **pipeline.attributes(stages)}, raw
            )
        self._note_inputs(raw)
        self._note_marks("missing_marks_in_", raw.schema.missing_marks)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Starts afresh on X: anything that `PCA` takes, or an iterable of batches."""
        batches = batches_in(X)
        if sample_weight is not None and not (isinstance(batches, list) and batches[0] is X):
            raise ValueError("To weight a stream of batches, pass sample_weight to partial_fit.")
        if sample_weight is not None and not np.asarray(sample_weight).any():
            raise ValueError("sample_weight is zero for every row.")
        return self._refit((batch, None, sample_weight) for batch in batches)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`, for an X that can be read twice."""
        return self.fit(X, y, sample_weight).transform(X)

    def column_variances(self) -> Array:
        """Each column's mean square about its mean, over the rows so far."""
        return np.square(self._final_summary().moments.columns.deviation)

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper bounds for each entry of the population's first component.

        They need solver "oja" or "krasulina", and independent rows in a random order. While the
        iterate is still travelling, this is a ValueError.
        """
        summary = self._final_summary()
        if not isinstance(summary, OjaSummary) or not summary.state.averages:
            raise ValueError("Intervals need solver='oja' or 'krasulina', with averaging.")
        run, state = Run(self._context(), FLOAT64), summary.state
        segments, first = state.after_burn_in(), self.components_[0]

        def first_vector(segment: Segment) -> Array:
            vector = state.eigenpairs(segment, run)[1][:, 0]
            return widened(vector, self.features_, self.n_features_in_)

        if summary.huge is None:
            return first_vector_intervals(first, segments, first_vector, level)
        # The huge rows may belong to the population or not, so the intervals allow for both.
        without = first_vector(joined(segments))
        without *= math.copysign(1, (without * first).sum())
        lower, upper = first_vector_intervals(without, segments, first_vector, level)
        moved = first - without
        return (lower + moved.clip(max=0), upper + moved.clip(min=0))

    def _stages_for(self, table: Table) -> Pipeline:
        stages = pipeline.stages_for(
            table, normalize=self.normalize, log1p=self.log1p, features=self.features
        )
        for stage in stages:
            if stage.learns:
                raise ValueError(
                    f"{stage!r} depends on all of the rows, which a stream does not know in time. "
                    "PCA takes it, and reads files in blocks."
                )
        return stages

    def _empty_summary(self, table: Table, context: Context) -> Summary:
        size, solver = table.shape[1], self.solver
        k = size
        if self.n_components is not None:
            k = _checks.integer("n_components", self.n_components)
        if k > size:
            raise ValueError(f"n_components={k} is more than the {size} feature(s) of X.")
        _checks.flag("whiten", self.whiten)
        center, scale = _checks.flag("center", self.center), _checks.flag("scale", self.scale)
        settings = PCASettings(k, center, scale, self._seed())
        if type(solver) not in (Oja, Krasulina):
            _checks.choice("solver", solver, ("auto", "exact", "history", "oja", "krasulina"))
        if solver in ("auto", "exact"):
            return KeptRows(settings, no_moments(size), may_sketch=solver == "auto")
        if solver == "history":
            return History.empty(settings, size, context)
        if self.forget is not None:
            raise ValueError(
                "forget needs solver 'exact' or 'history'. Oja(step=...) forgets by itself."
            )
        if isinstance(solver, str):
            solver = Oja() if solver == "oja" else Krasulina()
        return OjaSummary.empty(settings, size, solver.route, table.is_sparse, context)

    def _solve(self) -> None:
        summary, rows = self._final_summary(), self.n_samples_seen_
        assert isinstance(summary, KeptRows | Scatter | Sketch | History | OjaSummary)
        assert summary.settings is not None
        settings, moments = summary.settings, summary.moments
        if self.n_components is None:
            settings = settings._replace(k=min(settings.k, rows))
        moments.require_no_underflow(settings.scale, forgets=self.forget is not None)
        run = self._run_for(settings.seed)
        found = summary.answer(settings, rows, run)
        found = found._replace(solver=summary.name, advice=found.advice or BLURRED)
        report = run.report(found, quietly=self._was_asked_to_estimate(found))

        mean, (scales, factors) = moments.columns.mean, moments.scales(settings.scale)
        total = moments.trace(settings.center, factors) / moments.divisor
        scaling = Scaling(mean.copy() if settings.center else np.zeros(len(mean)), scales, mean)
        attributes = component_attributes(
            found,
            report,
            scaling.before(Sweep(features=self.features_), self.n_features_in_),
            total=total,
            rows=rows,
            count=moments.count,
            precision=run.precision,
            features=self.features_,
        )
        vars(self).update(attributes)

    def _was_asked_to_estimate(self, found: Estimate) -> bool:
        return self.solver != "auto" and not found.is_measured
