"""Principal component analysis of data that can be read more than once."""

from typing import Any, Self

from rgdfast import _checks
from rgdfast._estimators.model import PrincipalComponents
from rgdfast._operators.preparation import prepare, require_possible
from rgdfast._runtime.resources import Resources
from rgdfast._sources.opening import open_source
from rgdfast._sources.source import Source, precision_for
from rgdfast.solvers._base import Problem, Solver
from rgdfast.solvers._driver import Run
from rgdfast.solvers._named import solver_named
from rgdfast.solvers._share import solve_for_share
from rgdfast.solvers._tiny import solve_tiny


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
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when X has column names.
    rank_ : int
        How many of the components have more variance than rounding could give.
    report_ : rgdfast.solvers.Report
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        center: bool = True,
        scale: bool | str = False,
        whiten: bool = False,
        missing: float | None = None,
        solver: str | Solver = "auto",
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
            An array of any real dtype and layout, a SciPy sparse matrix, a data frame, an HDF5,
            Zarr or Dask array, a path, a glob, a list of paths, or what `open_data` returns.
        y : ignored
        sample_weight : n numbers, optional
            Frequency weights: a weight of 2 counts a row twice.
        """
        with Resources(self.n_threads, self.memory, self.progress) as resources:
            self._fit(open_source(X, resources, as_stored=True), sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`."""
        with Resources(self.n_threads, self.memory, self.progress) as resources:
            source = open_source(X, resources, as_stored=True)
            self._fit(source, sample_weight)
            return self._transform(source, X)

    def _fit(self, source: Source, sample_weight: Any) -> None:
        _checks.flag("whiten", self.whiten)
        preparation = prepare(source, self.center, self.scale, self.missing, sample_weight)
        require_possible(source, self.missing)
        k, share = _wanted(self.n_components, source)
        precision = precision_for(source.dtype)
        run = Run(precision, self.tol, self.max_passes, self.random_state)
        solver = solver_named(self.solver)
        tiny = (
            solve_tiny(source, preparation, k, run) if self.solver == "auto" and not share else None
        )
        if tiny is not None:
            (pairs, total, mean, scale), rank, count = tiny, k, float(source.shape[0])
            fill = mean.copy()
        else:
            problem = Problem(solver, source, preparation, k, run)
            data, count = problem.data, problem.data.count
            if count <= 1:
                raise ValueError(
                    f"A variance needs more than 1 sample, but X has {count:g}"
                    + ("." if sample_weight is None else ": sample_weight must sum to over 1.")
                )
            pairs, rank = problem.solve(k) if share is None else solve_for_share(problem, share)
            total, mean, scale = data.total_variance(count - 1), data.centre, data.scale
            fill = data.measure().mean
        report = run.report(pairs)

        self._remember_features(source)
        self.n_samples_, self.rank_, self.report_ = source.shape[0], rank, report
        self.mean_, self.scale_, self.fill_ = mean, scale, fill
        self._set_spectrum(pairs.values, pairs.vectors, total, count - 1, precision)


def _wanted(n_components: Any, source: Source) -> tuple[int, float | None]:
    """How many components at most, and the share of the variance to stop at."""
    most = min(source.shape)
    if _checks.is_integer(n_components) and n_components > most:
        raise ValueError(
            f"n_components={n_components} is more than the {most} that X can have, with "
            f"{source.shape[0]} sample(s) and {source.shape[1]} feature(s)."
        )
    if n_components is None or (_checks.is_integer(n_components) and n_components > 0):
        k = int(n_components or most)
        source.resources.require(
            16 * k * source.shape[1],
            f"Holding {k} components of {source.shape[1]} features",
            "Set n_components lower.",
        )
        return k, None
    if _checks.is_number(n_components) and 0 < n_components < 1:
        return min(most, 64), float(n_components)
    raise ValueError(
        "n_components must be None, a positive integer, or a share of the variance between 0 "
        f"and 1, not {n_components!r}."
    )
