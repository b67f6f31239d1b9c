"""What each way of solving many problems costs, in the float32 multiply-adds of the general model."""

from rgdfast._runtime.costs import WORK_TO_LOAD, lapack_work

WORK_OF_A_FIT = 5e7  # the time that PCA's own overheads take
WORK_OF_A_PROBLEM = 1e5  # the same in a compiled loop
MOST_COMPILED_WORK = 2e9  # in one problem; beyond it, PCA's routes and threads pay
UNUSUAL_FIT_SLOWDOWN = 4  # PCA takes extra passes for gaps and weights, and has no warm start
FEWEST_WARM_STEPS = 16  # beyond two for each component; hardly any window converges in fewer
MOST_WARM_STEPS = 200  # likewise beyond them


def fit_work(rows: float, size: int) -> float:
    """A call to PCA."""
    smaller = min(rows, size)
    return WORK_OF_A_FIT + rows * size * (smaller / 4 + 50) + 2 * smaller**3


def small_problem_work(rows: float, size: int) -> float:
    """Summing a covariance matrix in a compiled loop, and decomposing it."""
    return size**2 * (rows / 2 + size + 200) + WORK_OF_A_PROBLEM


def compiled_fit_work(rows: float, size: int, k: int) -> float:
    """Standardising the rows in float64, and decomposing the smaller Gram matrix."""
    smaller = max(1, int(min(rows, size)))
    return rows * size * (smaller + 3 * WORK_TO_LOAD) + lapack_work(smaller, k) + WORK_OF_A_PROBLEM


def compiled_fit_bytes(rows: int, size: int) -> int:
    return 16 * (rows + 16) * (size + 16)


def suits_compiled_fit(rows: int, size: int, k: int, is_usual: bool) -> bool:
    rival = fit_work(rows, size) * (1 if is_usual else UNUSUAL_FIT_SLOWDOWN)
    return compiled_fit_work(rows, size, k) < min(rival, MOST_COMPILED_WORK)


def running_sums_work(size: int) -> float:
    """Adding a row, and the marks of its gaps."""
    return size * (4 * size + 300)


def scores_work(rows: float, size: int, k: int) -> float:
    """Loading and projecting the rows in float64. Setting up the weights costs as much as 50."""
    return size * (rows + 50) * (30 + 2 * k)


def warm_steps(direct_work: float, depth: float, size: int, k: int) -> int:
    """The Lanczos steps that cost as much as a direct solution, if a product costs depth x size."""
    step = size * (2 * depth + 400) + 2e4
    steps = min(int(direct_work / step), size // 2, 2 * k + MOST_WARM_STEPS)
    return steps if steps >= 2 * k + FEWEST_WARM_STEPS else 0
