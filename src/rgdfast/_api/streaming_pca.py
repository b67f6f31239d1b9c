"""Principal component analysis of rows that are seen once."""

from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.model import Fit, PrincipalComponents
from rgdfast._api.streaming import Streaming, batches_in
from rgdfast._api.transforming import checked_transforms
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._data.table import Table, precision_for
from rgdfast._io.opening import open_table
from rgdfast._methods.driver import Run
from rgdfast._operators.filled import filled
from rgdfast._operators.options import checked_weights
from rgdfast._operators.rank import Rounding
from rgdfast._operators.transformed import transformed
from rgdfast._operators.transforms import Transforms
from rgdfast._problems.pca import within_rank
from rgdfast._problems.streams.history import History
from rgdfast._problems.streams.oja import OjaSummary
from rgdfast._problems.streams.scatter import Scatter
from rgdfast._problems.streams.stream import Stream
from rgdfast._problems.streams.summary import PCASettings, Summary
from rgdfast._runtime.context import Context
from rgdfast._stats.intervals import first_vector_intervals
from rgdfast.solvers import Krasulina, Oja

LARGEST_EXACT = 2048  # features; beyond them, "auto" keeps History PCA's summary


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
        "exact" keeps d x d numbers and gives `PCA`'s answer. The others keep d x k and approximate
        it. "auto" is "exact" up to 2,048 features, and "history" beyond.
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
        raw = open_table(X, context, may_be_empty=True)
        weights = checked_weights(sample_weight, raw.shape[0])
        if not is_first:
            self._require_same_settings(self, "Call fit to start afresh.")
            self._check_features(raw)
        features = self.features if is_first else self.features_
        steps = checked_transforms(raw, self.normalize, self.log1p, features, raw.schema.missing)
        table = filled(transformed(raw, steps, context), context, weights)
        if is_first:
            stream = Stream(self._empty_summary(table, context), self._forget())
        else:
            stream = self._stream
        self._advance(
            stream.with_batch(table, None if weights is None else weights.copy(), context)
        )
        if is_first:
            self._publish({"features_": steps.features}, raw)
            self._started_with, self._is_narrow = self._settings(), True
        self._is_narrow &= precision_for(table.dtype) == FLOAT32 or not table.shape[0]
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
        self._require_fitted()
        return np.square(self._final_summary().moments.columns.deviation)

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper bounds for each entry of the population's first component.

        They need solver "oja" or "krasulina", and independent rows in a random order.
        """
        self._require_fitted()
        summary = self._final_summary()
        if not isinstance(summary, OjaSummary) or not summary.state.averages:
            raise ValueError("Intervals need solver='oja' or 'krasulina', with averaging.")
        run, state = Run(self._context(), FLOAT64), summary.state
        steps = Transforms(features=self.features_)
        return first_vector_intervals(
            self.components_[0],
            state.after_burn_in(),
            lambda part: steps.widened(state.eigenpairs(part, run)[1][:, 0], self.n_features_in_),
            level,
        )

    def _empty_summary(self, table: Table, context: Context) -> Summary:
        size, solver = table.shape[1], self.solver
        k = (
            size
            if self.n_components is None
            else _checks.integer("n_components", self.n_components)
        )
        if k > size:
            raise ValueError(f"n_components={k} is more than the {size} feature(s) of X.")
        _checks.flag("whiten", self.whiten)
        settings = PCASettings(
            k, _checks.flag("center", self.center), _checks.flag("scale", self.scale), self._seed()
        )
        if type(solver) not in (Oja, Krasulina):
            _checks.choice("solver", solver, ("auto", "exact", "history", "oja", "krasulina"))
        if solver == "auto":
            fits = 48 * size * size <= context.memory
            solver = "exact" if fits and (size <= LARGEST_EXACT or 8 * k > size) else "history"
        if solver == "exact":
            return Scatter.empty(settings, size, context)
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
        summary, precision = self._final_summary(), FLOAT32 if self._is_narrow else FLOAT64
        settings, moments = summary.settings, summary.moments
        run = Run(self._context(), precision, random_state=settings.seed)
        run.solver = summary.name
        run.context.count(1)
        run.advice = "Rounding in the batches already seen has blurred the smallest variances."
        pairs = summary.eigenpairs(run, self._context())

        columns, (scales, factors) = moments.columns, moments.scales(settings.scale)
        spread = (columns.deviation if settings.center else columns.size) * factors
        variance = float((spread * spread).sum())
        scatter = variance * moments.weight or 1
        zeros = np.zeros(len(scales))
        rounding = Rounding.of(
            spread * spread, columns.size * factors, moments.rounding, self.n_samples_seen_, zeros
        )
        shares = within_rank(pairs.times(1 / scatter), rounding, run.tol)
        report = run.report(shares, quietly=not shares.is_measured)
        total = variance * moments.weight / (moments.weight - 1)
        steps = columns.mean if settings.center else zeros, scales, columns.mean
        shares = shares._replace(vectors=shares.vectors.copy())
        fit = Fit.of(shares, report, total, self.n_samples_seen_, moments.weight, steps, precision)
        fit = fit.widened(Transforms(features=self.features_), self.n_features_in_)
        vars(self).update(fit._asdict())
