"""PCA of many small problems at once, and of a window that slides."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rgdfast import _checks, _core
from rgdfast._api.pca import PCA
from rgdfast._checks import FLOAT64, Array, Dtype
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import precision_for
from rgdfast._errors import InputError
from rgdfast._io.opening import check_table, open_table
from rgdfast._operators.filled import filled
from rgdfast._rounding import DEFAULT_TOL, sign_slack
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import in_ranges

WORK_OF_A_FIT = 5e7  # multiply-adds in the time that PCA's own overheads take


class BatchResult(NamedTuple):
    """One entry for each problem. Where `ok` is False the numbers are NaN, and `errors` says why."""

    components: Array  # problems x k x d
    explained_variance: Array  # problems x k
    mean: Array  # problems x d
    ok: Array
    explained_variance_ratio: Array
    scale: Array
    scores: Any  # problems x n x k, or a list; None unless asked for
    errors: dict[int, str]


class _Batch:
    def __init__(
        self,
        count: int,
        k: int,
        size: int,
        precision: Dtype,
        center: Any,
        scale: Any,
        context: Context,
    ) -> None:
        if _checks.integer("k", k) > size:
            raise ValueError(f"k={k} is more than the {size} columns.")
        needed = count * size * (k * precision.itemsize + 16)
        context.require(needed, f"The result for {count} problems", "Solve fewer at a time.")
        self.k, self.size, self.precision, self.context = k, size, precision, context
        self.center, self.scale = _checks.flag("center", center), _checks.flag("scale", scale)
        self.components = np.empty((count, k, size), precision)
        self.variances = np.empty((count, k))
        self.totals, (self.means, self.scales) = np.empty(count), np.empty((2, count, size))
        self.ok, self.errors = np.zeros(count, bool), dict[int, str]()

    def work(self, rows: float) -> float:
        return self.size**2 * (rows / 2 + self.size + 200) + 1e5

    def suits_kernel(self, rows: float) -> bool:
        """`PCA` is better for a wide problem, and for a large one."""
        alone = (
            WORK_OF_A_FIT
            + rows * self.size * (min(rows, self.size) / 4 + 50)
            + 2 * min(rows, self.size) ** 3
        )
        return self.work(rows) < alone or self.size <= 64

    def run(
        self,
        kind: Any,
        precision: Dtype,
        across: bool,
        work: float,
        solve: Callable[..., None],
        multiple: int = 1,
    ) -> None:
        outputs = self.components, self.variances, self.totals, self.means, self.scales, self.ok
        settings = (
            precision.itemsize,
            self.center,
            self.scale,
            DEFAULT_TOL[self.precision],
            across and self.size <= 128,
        )

        def solve_range(start: int, stop: int) -> None:
            solve(
                kind(outputs, *settings, slack=sign_slack(DEFAULT_TOL[self.precision])), start, stop
            )

        in_ranges(len(self.ok), work, solve_range, self.context.threads(), multiple)

    def solve_together(self, problems: Any, rows: float) -> None:
        """Across the vector lanes; then, for any that this leaves, one by one in float64."""
        for precision, across in (self.precision, True), (FLOAT64, False):
            if self.suits_kernel(rows) and not self.ok.all():
                work = self.work(rows) * max(0.01, 1 - self.ok.mean())
                self.run(
                    _core.SmallProblems,
                    precision,
                    across,
                    work,
                    lambda solver, *span: solver.solve(problems, *span),
                )

    def solve_the_rest(self, matrices: Any) -> None:
        rest = np.flatnonzero(~self.ok).tolist()
        threads = self.context.threads()
        is_shared = len(rest) >= 2 * threads

        def fit_range(start: int, stop: int) -> None:
            for index in rest[start:stop]:
                self._fit_alone(index, matrices[index], 1 if is_shared else threads)

        in_ranges(len(rest), 1e9, fit_range, threads if is_shared else 1)

    def _fit_alone(self, index: int, matrix: Any, threads: int) -> None:
        model = PCA(self.k, center=self.center, scale=self.scale, n_threads=threads, progress=False)
        try:
            if not model.fit(matrix).report_.converged:
                raise ValueError("Its smallest components could not be resolved.")
        except ValueError as error:
            self.errors[index] = _without_hint(error)
            for array in self.components, self.variances, self.totals, self.means, self.scales:
                array[index] = np.nan
            return
        self.components[index], self.variances[index] = model.components_, model.explained_variance_
        self.means[index], self.scales[index] = model.mean_, model.scale_
        self.totals[index] = model.explained_variance_[0] / (
            model.explained_variance_ratio_[0] or 1
        )
        self.ok[index] = True

    def result(self, scores: Any = None) -> BatchResult:
        ratios = self.variances / np.where(self.totals == 0, 1, self.totals)[:, None]
        errors = dict(sorted(self.errors.items()))
        return BatchResult(
            self.components,
            self.variances,
            self.means,
            self.ok,
            ratios,
            self.scales,
            scores,
            errors,
        )


def _without_hint(error: ValueError) -> str:
    """Its hint would name an option of `PCA`."""
    return error.describe(with_hint=False) if isinstance(error, InputError) else str(error)


def batch_pca(
    stack: Any,
    k: int,
    *,
    center: bool = True,
    scale: bool = False,
    scores: bool = False,
    n_threads: int | None = None,
) -> BatchResult:
    """The top k components of each of many matrices, as `PCA` would find them one by one.

    Parameters
    ----------
    stack : problems x n x d array, or a list of matrices with the same d
    k : int
    center, scale, n_threads
        As for `PCA`.
    scores : bool
        Whether to return each problem's scores too.

    A problem that cannot be fitted, such as one with a NaN, is flagged in `ok`, and harms no other.
    """
    context = Context(n_threads)
    matrices = _as_matrices(stack, context)
    is_stack = isinstance(matrices, np.ndarray)
    dtypes = {matrices.dtype} if is_stack else {matrix.dtype for matrix in matrices}
    precision = precision_for(*dtypes)
    size = matrices[0].shape[1]
    rows = matrices.shape[1] if is_stack else sum(map(len, matrices)) / len(matrices)
    batch = _Batch(len(matrices), k, size, precision, center, scale, context)
    problems = _core.Problems(matrices, size)
    batch.solve_together(problems, rows)
    batch.solve_the_rest(matrices)
    if not _checks.flag("scores", scores):
        return batch.result()

    if is_stack:
        out: Any = np.empty((*matrices.shape[:2], k), precision)
    else:
        out = [np.empty((len(matrix), k), precision) for matrix in matrices]
    targets = _core.Problems(out, k)

    def project(start: int, stop: int) -> None:
        weights = batch.components[start:stop] / batch.scales[start:stop, None]
        problems.project(start, stop, batch.means, weights.reshape(-1, size), targets)

    in_ranges(len(matrices), size * (rows + 50) * (30 + 2 * k), project, context.threads())
    return batch.result(out)


def _as_matrices(stack: Any, context: Context) -> Any:
    if not isinstance(stack, list | tuple):
        stack = (
            (stack * np.float16(1)).filled(np.nan)
            if hasattr(stack, "mask") and hasattr(stack, "filled")
            else np.asarray(stack)
        )
        if stack.ndim != 3 or not (stack.shape[0] and stack.shape[2]):
            raise ValueError(f"stack must have shape (problems, rows, columns), not {stack.shape}.")
        check_table(stack[0], "stack")
        return stack
    if not stack:
        raise ValueError("There are no problems in the list.")
    matrices = [
        _as_array(matrix, context, f"Problem {index}") for index, matrix in enumerate(stack)
    ]
    for index, matrix in enumerate(matrices):
        if (
            hasattr(stack[0], "columns")
            and hasattr(stack[index], "columns")
            and list(stack[index].columns) != list(stack[0].columns)
        ):
            raise ValueError(f"Problem {index} has other columns than problem 0, or another order.")
        if matrix.shape[1] != matrices[0].shape[1]:
            raise ValueError(
                f"Problem {index} has {matrix.shape[1]} columns, but problem 0 has {matrices[0].shape[1]}."
            )
    return matrices


def _as_array(data: Any, context: Context, label: str) -> Array:
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "biuf" and data.shape[1]:
        return data
    table = filled(open_table(data, context, label, may_be_empty=True), context)
    context.require(8 * math.prod(table.shape), f"{label}, as an array,", "Use PCA on it.")
    return to_dense(table.read(0, 0, table.shape[0]))


def rolling_pca(
    X: Any,
    window: int,
    k: int,
    *,
    step: int = 1,
    align: bool = True,
    center: bool = True,
    scale: bool = False,
    n_threads: int | None = None,
) -> BatchResult:
    """The top k components of ``X[i * step : i * step + window]``, for every i that fits.

    Each window equals a fresh fit. With `align`, a component takes the sign that keeps it closest to
    the one in the last good window; without, it has `PCA`'s sign. The rest is as for `batch_pca`.
    """
    context = Context(n_threads)
    series = _as_array(X, context, "X")
    window = _checks.integer("window", window, least=max(2, _checks.integer("k", k)))
    step = _checks.integer("step", step)
    if window > len(series):
        raise ValueError(f"window={window} is more than the {len(series)} rows of X.")
    windows = np.lib.stride_tricks.sliding_window_view(series, window, axis=0)[::step].transpose(
        0, 2, 1
    )
    size, precision = series.shape[1], precision_for(series.dtype)
    batch = _Batch(len(windows), k, size, precision, center, scale, context)

    # Each group pays for its core, and for a matrix of sums for each of its windows.
    group = min(
        int(1.5 * math.sqrt(window / step)),
        (window - 1) // step,
        1 + (32 << 20) // (8 * size * size),
    )
    if group > 1 and batch.suits_kernel(window):

        def slide(solver: Any, start: int, stop: int) -> None:
            solver.slide(series, window, step, group, start, stop)

        batch.run(
            _core.Windows, FLOAT64, True, batch.work(2 * window / group + 4 * step), slide, group
        )
    batch.solve_together(_core.Problems(windows, size), window)
    batch.solve_the_rest(windows)
    if _checks.flag("align", align):
        _align(batch.components, batch.ok)
    return batch.result()


def _align(components: Array, ok: Array) -> None:
    good = components if ok.all() else components[ok]
    signs = np.ones(components.shape[:2], components.dtype)
    turns = np.einsum("wkd,wkd->wk", good[1:], good[:-1]) < 0
    signs[np.flatnonzero(ok)[1:]] = 1 - 2 * np.logical_xor.accumulate(turns, axis=0)
    components *= signs[:, :, None]
