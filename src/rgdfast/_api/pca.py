"""Principal component analysis of data that can be read more than once."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rgdfast import _checks
from rgdfast._api.model import PrincipalComponents, Scoring, component_attributes, projection_after
from rgdfast._checks import Array
from rgdfast._data.table import Table, precision_for
from rgdfast._errors import InputError, Wording
from rgdfast._io.opening import open_table, to_be_scored
from rgdfast._methods.driver import Run
from rgdfast._prepare import pipeline
from rgdfast._prepare.options import Options, checked_options, require_possible
from rgdfast._prepare.scaling import Scaling
from rgdfast._prepare.stage import NO_STEPS, Staged
from rgdfast._prepare.standardised import Columns
from rgdfast._prepare.sweep import chosen
from rgdfast._problems.pca.problem import Problem
from rgdfast._problems.pca.routes import CovarianceRoute, ExactGram
from rgdfast._problems.pca.share import solve_for_share
from rgdfast._problems.pca.small import solve_small
from rgdfast._runtime.context import Context

if TYPE_CHECKING:
    from rgdfast._problems.pca.one_pass import OnePass
    from rgdfast.solvers import Solver

FIRST_FOR_A_SHARE = 64  # components that a plan is made for, until the share shows how many
SOLVER_CLASSES = {
    "krylov": "Krylov",
    "davidson": "Davidson",
    "rgd": "RGD",
    "irsrg": "IRSRG",
    "oja": "Oja",
    "krasulina": "Krasulina",
}


class PCA(PrincipalComponents):
    """The top principal components, right to a measured tolerance.

    Parameters
    ----------
    n_components : int, float or None
        How many; or, between 0 and 1, the share of the variance to keep. None keeps all.
    center : bool
        False gives a truncated SVD.
    scale : bool or "binomial"
        True gives each column unit variance. "binomial" divides counts by sqrt(2p(1 - p)).
    whiten : bool
        Whether `transform` gives scores of unit variance.
    missing : number, optional
        ``np.nan`` or a code, to be replaced by the column's mean. By default NaN is an error.
    normalize : "l2", "median" or a number, optional
        First, each row is scaled to length 1, to the median of the nonzero rows' sums, or to this
        sum. A row of zeros stays zero.
    log1p : bool
        Then each value x becomes log(1 + x).
    features : names, positions, a mask or a rule from `rgdfast.select`, optional
        Then only these columns are kept, and the others get zero loadings. One name may also be
        that of a true/false column of an AnnData's var, such as "highly_variable".
    clip : number, optional
        Last, centred and scaled values are cut to [-clip, clip], and centred again. Sparse data
        stays sparse. `transform` takes all four steps too, so it is given raw data.
    solver : str or solver object
        "auto", "exact", "krylov", "davidson", "rgd", "irsrg", "oja", "krasulina", or an object
        from `rgdfast.solvers`.
    tol : float, optional
        The largest relative residual: 1e-4 for float32 and narrower data, else 1e-8.
    max_passes : number, optional
        The most reads of the data, checks included.
    n_threads : int, optional
        By default, as many as the CPU affinity, the cgroup and OMP_NUM_THREADS allow.
    memory : int or str, optional
        A cap on working memory, in bytes or like "2GB". By default, 3/4 of the machine's.
    random_state : int, Generator or None
    progress : bool or "auto"
        "auto" shows a bar on a terminal once a fit has taken two seconds.

    Attributes
    ----------
    components_ : ndarray, k x d
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray, k
    mean_, scale_ : ndarray, d
        What is subtracted from each column, and what it is then divided by.
    fill_ : ndarray, d
        What replaces a missing value in each column.
    target_sum_ : float or None
        What `normalize` scales each row's sum to.
    features_ : ndarray of int, or None
        The positions of `features`. The other columns have mean 0 and scale 1.
    clip_bounds_ : ndarray, 2 x d, or None
        What `clip` cuts each column to, before `mean_` is subtracted.
    empty_columns_ : ndarray of int, or None
        The positions of any columns in which every value was missing.
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when X has column names.
    rank_ : int
        How many of the components have more variance than rounding could give.
    report_ : rgdfast.solvers.Report
    """

    _saved_as = "pca"

    @property
    def target_sum_(self) -> float | None:
        self._require_fitted()
        return pipeline.target_sum(self._stages)

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        center: bool = True,
        scale: bool | str = False,
        whiten: bool = False,
        missing: float | None = None,
        normalize: str | float | None = None,
        log1p: bool = False,
        features: Any = None,
        clip: float | None = None,
        solver: "str | Solver" = "auto",
        tol: float | None = None,
        max_passes: float | None = None,
        n_threads: int | None = None,
        memory: int | str | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.missing = missing
        self.normalize = normalize
        self.log1p = log1p
        self.features = features
        self.clip = clip
        self.solver = solver
        self.tol = tol
        self.max_passes = max_passes
        self.n_threads = n_threads
        self.memory = memory
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the components of X.

        Parameters
        ----------
        X : n x d data
            An array of any real dtype and layout, a SciPy sparse matrix, a data frame, an AnnData,
            an HDF5, Zarr or Dask array, a path, a glob, a list of paths, or what `open_data` returns.
        y : ignored
        sample_weight : n numbers, optional
            Frequencies: a weight of 2 counts a row twice. Weights that sum to less than 2 are
            taken as `np.cov` takes `aweights`.
        """
        with Context(self.n_threads, self.memory, self.progress) as context:
            table = open_table(X, context, thinned=self.features is not None)
            self._fit(table, context, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`."""
        with Context(self.n_threads, self.memory, self.progress) as context:
            table = open_table(to_be_scored(X), context, thinned=self.features is not None)
            fitted = self.fit_table(table, context, sample_weight)
            scores = fitted.projection.scores(fitted.table, context)
        if table.access.is_remote and not fitted.table.access.is_remote:  # its chunks were fetched
            scores = _checks.optional("dask.array", "dask").from_array(scores, name=False)
        return self._as_output(scores, X)

    def fit_table(self, table: Table, context: Context, sample_weight: Any = None) -> Scoring:
        """`fit`, for the library's own callers. Its result scores the rows from what was held."""
        data, left_vectors = self._fit(table, context, sample_weight)
        whole = self.projection(table)
        if whole.least_squares and data.taken.fill is not None:  # clipping has filled the gaps
            raw = Staged(table, Options(missing=whole.missing), context)
            data = pipeline.applied(self._stages, raw)
        return Scoring(data.table, projection_after(data, whole), context, None, left_vectors)

    def _fit(self, raw: Table, context: Context, sample_weight: Any) -> tuple[Staged, Array | None]:
        """Gives the table that was solved, and the left vectors if they were found on the way."""
        _checks.flag("whiten", self.whiten)
        options = checked_options(raw, self.center, self.scale, self.missing, sample_weight)
        require_possible(self.missing, raw)
        stages = pipeline.stages_for(
            raw, normalize=self.normalize, log1p=self.log1p, features=self.features, clip=self.clip
        )
        route = _route_for(self.solver)
        run = Run(context, precision_for(raw.dtype), self.tol, self.max_passes, self.random_state)

        data, attributes = Staged(raw, options, context), {}
        if stages:
            _wanted(self.n_components, raw.shape)  # so that a mistake costs no pass
            stages, data = pipeline.fitted(stages, data)
            data, attributes = data.held(), pipeline.attributes(stages)
        found, left_vectors = _solved(data, self.n_components, route, run)
        self._publish(
            {"_stages": stages, "features_": None, "clip_bounds_": None, **attributes, **found}, raw
        )
        return data, left_vectors


def _solved(
    data: Staged, n_components: object, route: CovarianceRoute | None, run: Run
) -> tuple[dict[str, Any], Array | None]:
    table, options, taken, problem = data.base, data.options, data.taken, None
    (rows, size), (k, share) = table.shape, _wanted(n_components, table.shape)
    if share is None:
        purpose = f"Holding {k} components of {size} features"
        run.context.require(16 * k * size, purpose, "Ask for fewer components.")
    if route is None and (small := solve_small(table, options, k, share, run)):
        found, total, mean, scale = small
        scaling, count, columns = Scaling(mean, scale, mean.copy()), float(rows), data.uncut
    elif route is not None and share is None and (once := _in_one_pass(route, data, k, run)):
        (found, total, scaling, count), columns = once, data.uncut
    else:
        problem = Problem(route, table, options, k, run)
        statistics, count = problem.data, problem.data.count
        statistics.require_samples()
        found = problem.solve(k) if share is None else solve_for_share(problem, share)
        total, columns = statistics.total_variance(count - 1), data.uncut or statistics.measure()
        scaling = Scaling(statistics.centre, statistics.scale, statistics.measure().mean)

    attributes = component_attributes(
        found,
        run.report(found),
        scaling if taken is NO_STEPS else scaling.before(taken, data.raw.shape[1]),
        total=total,
        rows=rows,
        count=count,
        precision=precision_for(table.dtype),
        features=taken.features,
    )
    attributes["empty_columns_"] = columns and _empty_columns(columns, taken.features)
    if problem is None:
        return attributes, None
    return attributes, problem.left_vectors(
        found, chosen(attributes["components_"], taken.features)
    )


def _in_one_pass(route: CovarianceRoute, data: Staged, k: int, run: Run) -> "OnePass | None":
    if run.affords(2):  # a pass for the columns' moments, and one to solve
        return None
    from rgdfast._problems.pca.one_pass import solve_in_one_pass  # it loads the per-sample methods

    return solve_in_one_pass(route, data.base, data.options, k, run)


def _empty_columns(columns: Columns, features: Array | None) -> Array | None:
    if isinstance(columns.gaps, float) or not (empty := np.flatnonzero(columns.gaps == 1)).size:
        return None
    return empty if features is None else features[empty]


def _route_for(solver: Any) -> CovarianceRoute | None:
    if isinstance(solver, str) and solver in ("auto", "exact"):
        return None if solver == "auto" else ExactGram()
    from rgdfast import solvers  # the per-sample methods would add to every start-up

    if isinstance(solver, solvers.Solver):
        return solver.route
    _checks.choice("solver", solver, ("auto", "exact", *SOLVER_CLASSES))
    return getattr(solvers, SOLVER_CLASSES[solver])().route


def _wanted(n_components: Any, shape: tuple[int, int]) -> tuple[int, float | None]:
    """How many components at most, and the share of the variance to stop at."""
    (rows, columns), most = shape, min(shape)
    is_count = _checks.is_integer(n_components) and n_components > 0
    if is_count and n_components > most:
        cause = "{n_components} is more than the {} that X can have, with {} sample(s) and {} feature(s)."
        wording = Wording(cause, most, rows, columns, n_components=int(n_components))
        raise InputError(wording, kind="setting")
    if is_count or n_components is None:
        return int(n_components or most), None
    if _checks.is_number(n_components) and 0 < n_components < 1:
        return min(most, FIRST_FOR_A_SHARE), float(n_components)
    cause = (
        "{n_components} must be None, a positive integer, or a share of the variance between 0 "
        "and 1, not {!r}."
    )
    raise InputError(Wording(cause, n_components, n_components=...), kind="setting")
