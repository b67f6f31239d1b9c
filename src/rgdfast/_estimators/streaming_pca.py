"""Principal component analysis of rows that are seen once."""

from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._checks import FLOAT32, FLOAT64, Array
from rgdfast._estimators.model import PrincipalComponents
from rgdfast._estimators.streaming import Streaming, batches_in
from rgdfast._operators.preparation import frequency_weights
from rgdfast._operators.rank import rounding_for
from rgdfast._sources.opening import open_source
from rgdfast._sources.source import Source, precision_for
from rgdfast._streams.history import History
from rgdfast._streams.online import Online
from rgdfast._streams.scatter import Scatter
from rgdfast._streams.stream import Stream
from rgdfast._streams.summary import Aim, Summary
from rgdfast.solvers._driver import Run
from rgdfast.solvers._intervals import first_vector_intervals
from rgdfast.solvers._oja import Krasulina, Oja

LARGEST_EXACT = 2048  # features; beyond them, "auto" keeps History PCA's summary


class StreamingPCA(Streaming, PrincipalComponents):
    """PCA in one pass, over batches of any size.

    Parameters
    ----------
    n_components : int, optional
        None keeps all.
    center, scale, whiten : bool
        As for `PCA`, with a running mean and scale.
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

    def __init__(
        self,
        n_components: int | None = None,
        *,
        center: bool = True,
        scale: bool = False,
        whiten: bool = False,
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
        self.solver = solver
        self.forget = forget
        self.n_threads = n_threads
        self.memory = memory
        self.random_state = random_state

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Takes in a batch of rows. If it is refused, nothing changes."""
        is_first = not self.__sklearn_is_fitted__()
        source = open_source(X, self._resources(), may_be_empty=True)
        weights = frequency_weights(sample_weight, source.shape[0])
        if is_first:
            stream = Stream(self._empty_summary(source), self._forget())
        else:
            self._require_same_settings(self, "Call fit to start afresh.")
            self._check_features(source)
            stream = self._stream
        self._advance(stream.with_batch(source, None if weights is None else weights.copy()))
        if is_first:
            self._remember_features(source)
            self._started_with, self._is_narrow = self._settings(), True
        self._is_narrow &= precision_for(source.dtype) == FLOAT32 or not source.shape[0]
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

    def confidence_intervals(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper bounds for each entry of the population's first component.

        They need solver "oja" or "krasulina", and independent rows in a random order.
        """
        self._require_fitted()
        summary = self._final_summary()
        if not isinstance(summary, Online) or not summary.walk.averages:
            raise ValueError("Intervals need solver='oja' or 'krasulina', with averaging.")
        rng, walk = np.random.default_rng(0), summary.walk
        return first_vector_intervals(
            self.components_[0],
            walk.settled(),
            lambda part: walk.eigenpairs(part, rng)[1][:, 0],
            level,
        )

    def _empty_summary(self, source: Source) -> Summary:
        size, solver = source.shape[1], self.solver
        k = (
            size
            if self.n_components is None
            else _checks.integer("n_components", self.n_components)
        )
        if k > size:
            raise ValueError(f"n_components={k} is more than the {size} feature(s) of X.")
        _checks.flag("whiten", self.whiten)
        aim = Aim(
            k, _checks.flag("center", self.center), _checks.flag("scale", self.scale), self._seed()
        )
        if type(solver) not in (Oja, Krasulina):
            _checks.choice("solver", solver, ("auto", "exact", "history", "oja", "krasulina"))
        if solver == "auto":
            fits = 48 * size * size <= source.resources.memory
            solver = "exact" if fits and (size <= LARGEST_EXACT or 8 * k > size) else "history"
        if solver == "exact":
            return Scatter.empty(aim, size, source.resources)
        if solver == "history":
            return History.empty(aim, size, source.resources)
        if self.forget is not None:
            raise ValueError(
                "forget needs solver 'exact' or 'history'. Oja(step=...) forgets by itself."
            )
        if isinstance(solver, str):
            solver = Oja() if solver == "oja" else Krasulina()
        return Online.empty(aim, size, solver, source.is_sparse)

    def _solve(self) -> None:
        summary, precision = self._final_summary(), FLOAT32 if self._is_narrow else FLOAT64
        aim, moments = summary.aim, summary.moments
        run = Run(precision, random_state=aim.seed)
        run.solver, run.count_passes = summary.name, lambda: 1
        run.advice = "Rounding in the batches already seen has blurred the smallest variances."
        pairs = summary.eigenpairs(run, self._resources())

        columns, (scales, factors) = moments.columns, moments.scales(aim.scale)
        spread = (columns.deviation if aim.center else columns.size) * factors
        variance = float((spread * spread).sum())
        scatter = variance * moments.weight or 1
        shares = pairs._replace(values=pairs.values / scatter, errors=pairs.errors / scatter)
        shares, self.rank_ = shares.within_rank(
            rounding_for(columns.size * factors, moments.rounding, variance)
        )
        is_resolved = not shares.estimated and shares.residuals.max() <= run.tol
        run.record(shares.residuals.max())
        self.report_ = run.report(shares._replace(converged=is_resolved), quietly=shares.estimated)
        self.n_samples_, self.scale_, self.fill_ = self.n_samples_seen_, scales, columns.mean
        self.mean_ = columns.mean if aim.center else np.zeros(len(scales))
        divisor = moments.weight - 1
        total = variance * moments.weight / divisor
        self._set_spectrum(shares.values, shares.vectors.copy(), total, divisor, precision)
