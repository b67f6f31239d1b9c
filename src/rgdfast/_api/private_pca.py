"""Differentially private principal components."""

from typing import Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.model import PrincipalComponents, component_attributes
from rgdfast._api.private_inputs import open_without_looking
from rgdfast._checks import FLOAT64
from rgdfast._data.table import RemoteTable
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate, Report
from rgdfast._prepare.preprocess import Preprocess
from rgdfast._prepare.scaling import Scaling
from rgdfast._problems.private import (
    Budget,
    ByShapeAlone,
    Privacy,
    by_covariance,
    by_rgd,
    noise_multiplier,
)
from rgdfast._runtime.context import Context
from rgdfast._runtime.costs import gram_bytes

LARGEST_COVARIANCE = 4096  # columns; beyond, decomposing the d x d matrix takes too long


class PrivatePCA(PrincipalComponents):
    """PCA that is (epsilon, delta)-differentially private for the replacement of any one row.

    The numbers of rows and columns, and the columns' names, are public. Each fit spends the whole
    budget again. The scores of private rows are not private.

    Parameters
    ----------
    n_components : int
    epsilon, delta : float
    row_norm : float
        Longer rows are scaled back to this length, about the origin. Choose it without looking at
        the data. A row that is not finite counts as zeros.
    center : bool
        Whether to spend a quarter of the budget on the mean.
    mechanism : "auto", "covariance" or "rgd"
        "covariance" adds noise once to the d x d matrix. "rgd" takes four noisy steps in d x k
        memory. "auto" is "covariance" up to 4,096 columns.
    random_state : int or Generator, optional
        For tests: whoever knows the seed can take the noise off. It is never saved or pickled.
    whiten, n_threads, memory
        As for `PCA`.

    Attributes
    ----------
    privacy_ : Privacy
        The others are `PCA`'s, of the clipped rows, in float64. `report_` measures nothing.
    """

    _saved_as = "private_pca"

    privacy_: Privacy

    def __init__(
        self,
        n_components: int,
        *,
        epsilon: float,
        delta: float,
        row_norm: float,
        center: bool = True,
        whiten: bool = False,
        mechanism: str = "auto",
        n_threads: int | None = None,
        memory: int | str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.epsilon = epsilon
        self.delta = delta
        self.row_norm = row_norm
        self.center = center
        self.whiten = whiten
        self.mechanism = mechanism
        self.n_threads = n_threads
        self.memory = memory
        self.random_state = random_state

    @np.errstate(all="ignore")  # NumPy warns as it converts a signalling NaN
    def fit(self, X: Any, y: Any = None) -> Self:
        """Finds the components of X: an array or a frame of numbers, or .npy, .npz or .safetensors files."""
        epsilon = _checks.number("epsilon", self.epsilon, 1e6)
        delta = _checks.number("delta", self.delta, 1)
        if not 1e-100 < (radius := _checks.number("row_norm", self.row_norm)) < 1e100:
            raise ValueError(f"row_norm must be between 1e-100 and 1e100, not {radius!r}.")
        center = _checks.flag("center", self.center)
        k = _checks.integer("n_components", self.n_components)
        _checks.flag("whiten", self.whiten)
        _checks.choice("mechanism", self.mechanism, ("auto", "covariance", "rgd"))
        context = Context(self.n_threads, self.memory)
        table = open_without_looking(X, context)
        rows, size = table.shape
        if k > size or rows < 2:
            raise ValueError(
                f"X has {rows} sample(s) and {size} feature(s): too few for {k} components."
            )

        mechanism = self.mechanism
        if mechanism == "auto":
            fits = size <= LARGEST_COVARIANCE and gram_bytes(size) <= context.memory
            mechanism = "covariance" if fits else "rgd"
        # Rounding in float32 sums could exceed a row's bound.
        recipe = Preprocess(radius=radius).recipe(FLOAT64)
        summed = table if isinstance(table, RemoteTable) else ByShapeAlone(table)
        # Separate generators, so that the public start says nothing of the noise.
        noise = Run(context, FLOAT64, random_state=self.random_state).rng
        start = np.random.default_rng(0)
        budget = Budget(noise_multiplier(epsilon, delta), noise)
        if mechanism == "covariance":
            found = by_covariance(summed, recipe, k, center, budget, context)
        else:
            found = by_rgd(summed, recipe, k, center, budget, start, context)

        values = found.values.clip(0)
        trace = max(found.trace, float(values.sum())) or 1.0
        shares = Estimate(values / trace, found.vectors, np.full(k, np.nan), is_measured=False)
        report = Report(False, shares.errors, context.passes, mechanism, (), np.nan, True)
        scaling = Scaling(found.mean * radius, np.ones(size), np.zeros(size))
        total = trace * radius**2 / (rows - 1)
        attributes = component_attributes(
            shares, report, scaling, total=total, rows=rows, count=rows, precision=FLOAT64
        )
        neighbours, releases = "one row replaced", tuple(budget.releases)
        privacy = Privacy(
            epsilon, delta, radius, neighbours, mechanism, budget.multiplier, releases
        )
        self._publish(attributes | {"privacy_": privacy}, table)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`. The scores are not private."""
        return self.fit(X).transform(X)

    def __getstate__(self) -> dict[str, Any]:
        # An unfitted copy keeps its seed, or a seeded search over processes would not repeat.
        return vars(self) | ({"random_state": None} if self.__sklearn_is_fitted__() else {})

    def _state_to_save(self) -> dict[str, Any]:
        return self.__getstate__()
