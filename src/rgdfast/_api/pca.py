"""Principal component analysis of data that can be read more than once."""

from typing import Any, Self

from rgdfast import _checks, solvers
from rgdfast._api.model import Fit, PrincipalComponents
from rgdfast._data.table import Table, precision_for
from rgdfast._errors import InputError, Wording
from rgdfast._io.opening import open_table
from rgdfast._methods.driver import Run
from rgdfast._operators.options import checked_options, require_possible
from rgdfast._problems.pca import Problem
from rgdfast._problems.routes import ExactGram, Route
from rgdfast._problems.share import solve_for_share
from rgdfast._problems.small import solve_small
from rgdfast._runtime.context import Context
from rgdfast.solvers import Solver

ROUTES: dict[str, Route | None] = {
    "auto": None,
    "exact": ExactGram(),
    "krylov": solvers.Krylov().route,
    "davidson": solvers.Davidson().route,
    "rgd": solvers.RGD().route,
    "irsrg": solvers.IRSRG().route,
    "oja": solvers.Oja().route,
    "krasulina": solvers.Krasulina().route,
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

    _saved_as = "pca"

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
            Frequencies: a weight of 2 counts a row twice. Weights that sum to less than 2 are
            taken as `np.cov` takes `aweights`.
        """
        with Context(self.n_threads, self.memory, self.progress) as context:
            return self.fit_table(open_table(X, context), context, sample_weight)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`."""
        with Context(self.n_threads, self.memory, self.progress) as context:
            table = open_table(X, context)
            self.fit_table(table, context, sample_weight)
            return self._as_output(self.projection(table).scores(table, context), X)

    def fit_table(self, table: Table, context: Context, sample_weight: Any = None) -> Self:
        """`fit`, for the library's own callers, which have opened X already."""
        _checks.flag("whiten", self.whiten)
        options = checked_options(table, self.center, self.scale, self.missing, sample_weight)
        require_possible(self.missing, table)
        k, share = _wanted(self.n_components, table, context)
        precision, route = precision_for(table.dtype), _route_for(self.solver)
        run = Run(context, precision, self.tol, self.max_passes, self.random_state)

        if route is None and share is None and (small := solve_small(table, options, k, run)):
            found, total, mean, scale = small
            fill, count = mean.copy(), float(table.shape[0])
        else:
            problem = Problem(route, table, options, k, run)
            data, count = problem.data, problem.data.count
            if count <= 1:
                raise ValueError("A variance needs more than 1 sample, but X has 1.")
            found = problem.solve(k) if share is None else solve_for_share(problem, share)
            total, fill = data.total_variance(count - 1), data.measure().mean
            mean, scale = data.centre, data.scale
        columns = mean, scale, fill
        fit = Fit.of(found, run.report(found), total, table.shape[0], count, columns, precision)
        self._publish(fit._asdict(), table)
        return self


def _route_for(solver: Any) -> Route | None:
    if not isinstance(solver, str) and isinstance(solver, Solver):
        return solver.route
    _checks.choice("solver", solver, ROUTES)
    return ROUTES[solver]


def _wanted(n_components: Any, table: Table, context: Context) -> tuple[int, float | None]:
    """How many components at most, and the share of the variance to stop at."""
    (rows, columns), most = table.shape, min(table.shape)
    is_count = _checks.is_integer(n_components) and n_components > 0
    if is_count and n_components > most:
        cause = "{n_components} is more than the {} that X can have, with {} sample(s) and {} feature(s)."
        wording = Wording(cause, most, rows, columns, n_components=int(n_components))
        raise InputError(wording, kind="setting")
    if is_count or n_components is None:
        k = int(n_components or most)
        purpose = f"Holding {k} components of {columns} features"
        context.require(16 * k * columns, purpose, "Ask for fewer components.")
        return k, None
    if _checks.is_number(n_components) and 0 < n_components < 1:
        return min(most, 64), float(n_components)
    cause = (
        "{n_components} must be None, a positive integer, or a share of the variance between 0 "
        "and 1, not {!r}."
    )
    raise InputError(Wording(cause, n_components, n_components=...), kind="setting")
