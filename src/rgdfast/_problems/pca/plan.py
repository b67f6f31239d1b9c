"""Which routes to take, and in what order. Nothing here reads data or keeps state."""

import math
from typing import NamedTuple

from rgdfast import _core
from rgdfast._checks import EPS, FLOAT32, FLOAT64, Array, Dtype
from rgdfast._data.table import Access
from rgdfast._methods.corrected_gram import ARITHMETICS, block_width
from rgdfast._methods.driver import Patience
from rgdfast._methods.lanczos import capacity_for
from rgdfast._problems.pca.routes import (
    BlockKrylov,
    CorrectedGram,
    CovarianceRoute,
    ExactGram,
    NoisyKrylov,
)
from rgdfast._rounding import PRODUCT_ROUNDINGS
from rgdfast._runtime import costs

WORTH_PLANNING = 2e7  # multiply-adds; below this, choosing costs as much as any route
WORTH_A_SAMPLE = 2e9  # multiply-adds in the direct route
SAMPLED_BEYOND = 8  # eigenvalues after the k-th that a sample is asked for
STEEP_POWER = -1.6  # where eigenvalue j falls faster than j to this power, Krylov needs fewer steps
STEEP_SAVING = 0.6  # of its usual steps
NOISE_POWER = -0.4  # where a sample's values fall more slowly after the k-th, that may be noise
HEDGE = 1.3  # times the least usual work, that a route may then take if it suits noise better
TRIAL = 1.3  # times its usual steps, before a Krylov method's rate is held against it
FLAT_EIGENPROBLEM = 6  # what a flat spectrum multiplies Lanczos's work on a Gram matrix by
FAINT_TAIL = 8  # the last eigenvalues lie about this far below the mean one
TYPICAL_TOP = 6  # the first few eigenvalues of embeddings, over the mean one
SAMPLE_GAIN = 1 / 30  # what an exact product should leave of the error in a sample's vectors
TRIES_FOR_A_SHARE = 8  # what Krylov's repeated solves for a share of the variance cost, in solves
PASSES_TO_CORRECT = 4  # a noisy matrix, two exact products, and an exact matrix if they fail
PASSES_TO_REFINE = 6  # a 16-bit matrix, its tail's refinement, and both again in floats
CLEAR_LEAD = 4  # over the direct route, at which Krylov is taken without a budget for both
COPY_SHARE = 1 / 3  # of the memory, that a copy in 16 bits may take
LEAST_SIGNAL = 10  # the k-th value over a matrix's noise, for corrections to converge quickly


class Job(NamedTuple):
    """The top k pairs of Y'Y, where Y's rows are the table's lines along `axis`."""

    shape: tuple[int, int]
    access: Access
    axis: int
    precision: Dtype
    k: int
    tol: float
    spare_passes: float = math.inf
    memory: float = math.inf
    is_eight_bit: bool = False
    takes_stride: bool = False
    has_noisy_form: bool = False  # whether the table is float32 or packed variants, in memory

    @property
    def layout(self) -> tuple[tuple[int, int], Access, int]:
        return self.shape, self.access, self.axis

    @property
    def size(self) -> int:
        return self.shape[1 - self.axis]

    @property
    def holds_gram(self) -> bool:
        return (
            costs.gram_bytes(self.size) <= self.memory and self.size <= _core.LARGEST_EIGENPROBLEM
        )

    @property
    def can_correct(self) -> bool:
        return not self.access.is_sparse and 2 * block_width(self.k, self.precision) <= self.size

    def gram_work(self, arithmetic: str = "floats", precision: Dtype | None = None) -> float:
        each = costs.gram_work(*self.layout, precision or self.precision, arithmetic)
        return self.access.stored * each

    def product_work(self, columns: int) -> float:
        return self.access.stored * costs.normal_product_work(*self.layout, columns, self.precision)


def with_fallbacks(route: CovarianceRoute, job: Job) -> list[CovarianceRoute]:
    """A block method gives way to the Gram matrix. The per-sample ones are asked for by name."""
    if isinstance(route, ExactGram):
        return [route, ExactGram(share=route.share)] if route.first == "shorts" else [route]
    if isinstance(route, CorrectedGram) and route.stride > 1:
        return [route, CorrectedGram(route.bits), ExactGram()]
    if isinstance(route, CorrectedGram):
        return [route, ExactGram()] if job.can_correct else [ExactGram()]
    return [route, ExactGram()] if isinstance(route, BlockKrylov) else [route]


def iterates_on_rows(route: CovarianceRoute, job: Job) -> bool:
    return isinstance(route, BlockKrylov | NoisyKrylov) and _krylov_axis(job) != job.axis


def _krylov_axis(job: Job) -> int:
    """Genotypes are stored by variants, so a step with Z Z' takes one read, and with Z'Z two."""
    if not (job.access.is_packed and job.access.axis == 1):
        return job.axis
    columns = capacity_for(job.k, costs.cache_line_width(job.precision))
    return 1 if job.shape[0] * columns * job.precision.itemsize <= job.memory / 2 else job.axis


def wants_sample(job: Job) -> bool:
    """Whether a few rows' top eigenvalues could save more than they cost."""
    return job.gram_work() > WORTH_A_SAMPLE / 4 and _best_direct(job)[1] > WORTH_A_SAMPLE


def sampled_count(job: Job) -> int:
    """How many of them: a few beyond k, if a sample of far fewer rows than columns has that many."""
    count = job.k + SAMPLED_BEYOND
    return count if 15 * count + 96 <= job.size else 2 * SAMPLED_BEYOND


def _most_share(job: Job, sampled: Array | None) -> float:
    """What the k-th eigenvalue is at most."""
    if sampled is None:
        return 1
    if job.k <= len(sampled):
        return float(sampled[job.k - 1])
    # Each row of a sample has an equal part of the variance that lies beyond the top values.
    return float(sampled[-1]) * len(sampled) / job.k


def for_a_share(job: Job, sampled: Array | None, share: float) -> CovarianceRoute:
    """One Gram matrix, whose eigenvalues say how many components there are."""
    is_rounded = _suits_shorts(job, _most_share(job._replace(k=job.size), sampled))
    return ExactGram("shorts" if is_rounded else "usual", share)


def _suits_shorts(job: Job, share: float) -> bool:
    """Whether 16 bits should leave all but a few of many components within `tol`, by themselves."""
    is_guess = share > 2 / job.size  # no sample has shown the tail
    if job.access.is_sparse or job.is_eight_bit or job.spare_passes < PASSES_TO_REFINE or is_guess:
        return False
    saving = job.gram_work() - job.gram_work("shorts")
    noise = 2 * costs.dither_level(job.size, job.access.stored) / math.sqrt(job.size)
    return noise < job.tol * share and saving > costs.lapack_work(job.size, job.k) / 2


class KrylovCost(NamedTuple):
    """The steps of one kind of Krylov route, and their work."""

    is_noisy: bool
    usual_steps: float  # on a typical, decaying spectrum
    flat_steps: float  # where the k-th value is in the noise
    step: float
    once: float = 0.0  # before and after the steps

    @property
    def usual(self) -> float:
        return self.once + self.usual_steps * self.step

    @property
    def flat(self) -> float:
        return self.once + self.flat_steps * self.step

    def route(self, next_work: float = math.inf) -> CovarianceRoute:
        """It gives way if the work that is left seems more than that of the next route."""
        kind = NoisyKrylov if self.is_noisy else BlockKrylov
        if next_work == math.inf:
            return kind()
        worth = next_work / self.step
        return kind(patience=Patience(TRIAL * self.usual_steps, worth, self.flat_steps))


def plan(job: Job, sampled: Array | None = None) -> list[CovarianceRoute]:
    """First the route that is usually the cheapest. Then those that a flat spectrum would favour."""
    needs_no_gram = not job.holds_gram and 3 * job.k < job.size
    if not needs_no_gram and job.access.stored * job.size + job.size**3 < WORTH_PLANNING:
        return [ExactGram()]
    direct, direct_work = _best_direct(job, _most_share(job, sampled))
    last, last_work = with_fallbacks(direct, job), direct_work + _flat_surcharge(job)
    if needs_no_gram:
        last, last_work, direct_work = [], math.inf, math.inf

    is_steep = sampled is not None and sampled[-1] < sampled[0] * len(sampled) ** STEEP_POWER
    krylovs = _krylov_costs(job, STEEP_SAVING if is_steep else 1)
    first = min(krylovs, key=lambda cost: cost.usual)
    second = min(krylovs, key=lambda cost: cost.flat)
    if _looks_like_noise(job.k, sampled) and second.usual < min(HEDGE * first.usual, direct_work):
        first = second
    if first.usual >= direct_work:
        return last
    reads = 1 if costs.runs_along(job.access, _krylov_axis(job)) else 2
    if (min(first.flat_steps, last_work / first.step) + 3) * reads > job.spare_passes:
        return [first.route(), *last] if CLEAR_LEAD * first.usual < direct_work else last
    if second is not first and second.flat < last_work:
        return [first.route(second.flat), second.route(last_work), *last]
    return [first.route(last_work), *last]


def _looks_like_noise(k: int, sampled: Array | None) -> bool:
    if sampled is None or len(sampled) <= k:
        return False
    return bool(sampled[-1] > sampled[k - 1] * (len(sampled) / k) ** NOISE_POWER)


def _flat_surcharge(job: Job) -> float:
    """What a flat spectrum adds to a route through the Gram matrix."""
    by_lanczos = FLAT_EIGENPROBLEM * costs.explicit_lanczos_work(job.size, job.k)
    flat = min(by_lanczos, costs.lapack_work(job.size, job.k))
    return costs.SERIAL * (flat - costs.eigensolver_work(job.size, job.k))


def _best_direct(job: Job, share: float = 1) -> tuple[CovarianceRoute, float]:
    """The cheapest route through a Gram matrix, for a k-th eigenvalue of at most `share`."""
    decomposing = costs.SERIAL * costs.eigensolver_work(job.size, job.k)
    if job.is_eight_bit:
        return ExactGram(), job.gram_work("integers") + decomposing
    float32_noise = PRODUCT_ROUNDINGS * EPS[FLOAT32] / job.size
    in_float64 = job.precision == FLOAT32 and share * job.tol < float32_noise
    exact = job.gram_work(precision=FLOAT64 if in_float64 else None)
    routes: dict[CovarianceRoute, float] = {
        ExactGram("float64" if in_float64 else "usual"): exact + decomposing
    }
    if not job.can_correct and _suits_shorts(job, share / FAINT_TAIL):
        routes[ExactGram("shorts")] = job.gram_work("shorts") + decomposing
    if job.can_correct and job.spare_passes >= PASSES_TO_CORRECT:
        product = job.product_work(block_width(job.k, job.precision))
        correction = product + decomposing + costs.WORK_OF_A_CORRECTION
        for bits, arithmetic in ARITHMETICS.items():
            noise = _core.coarseness(arithmetic) * costs.dither_level(job.size, job.access.stored)
            if LEAST_SIGNAL * noise <= share:
                correcting = _corrections(job, bits, noise) * correction
                routes[CorrectedGram(bits)] = job.gram_work(arithmetic) + decomposing + correcting
        if (stride := _stride(job)) > 1 and CorrectedGram(8) in routes:
            # With few pairs beyond k, the gap is narrow, and ruling out a hidden value takes longer.
            is_crowded = block_width(job.k, job.precision) < 2 * job.k
            products = math.log(job.tol) / math.log(SAMPLE_GAIN) + (1.3 if is_crowded else 0.3)
            correcting = products * correction
            sampling = job.gram_work("bytes") / stride
            routes[CorrectedGram(8, stride)] = sampling + decomposing + correcting
    return min(routes.items(), key=lambda route: route[1])


def _stride(job: Job) -> int:
    """Leaves enough rows for each product to gain SAMPLE_GAIN. It is odd, in case rows alternate."""
    if not job.takes_stride:
        return 1
    rows = job.size / (SAMPLE_GAIN * TYPICAL_TOP * _falling(job)) ** 2
    stride = int(job.shape[0] / rows)
    return stride if stride % 2 else stride + 1


def _falling(job: Job) -> float:
    """A typical k-th eigenvalue, in proportion to the first few."""
    return 1 / (1 + 30 * job.k / job.size)


def _corrections(job: Job, bits: int, noise: float) -> float:
    """Residuals start near noise sqrt(trace / k-th value), and each exact pass gains that factor."""
    start = (1.1 if bits == 8 else 0.7) * noise * math.sqrt(job.size / _falling(job))
    passes = max(0, math.log(job.tol / start) / math.log(min(start, 0.1)))
    # 16 bits' noise is known beforehand, so it may need no pass at all.
    return max(1.1, passes + 0.6) if passes or bits == 8 else 0


def _krylov_costs(job: Job, saving: float = 1) -> list[KrylovCost]:
    """Of exact steps, and of noisy ones if they can be had. A steep spectrum gives a `saving`."""
    job = job._replace(axis=_krylov_axis(job))
    width = costs.data_block_width(*job.layout, job.k, job.precision)
    exact = _lanczos_cost(job, width, job.product_work(width), saving)
    access = job.access
    product = access.stored * costs.noisy_product_work(access)
    noisy = _lanczos_cost(job, costs.NOISY_WIDTH, product, saving)
    is_open = (
        job.has_noisy_form and job.precision == FLOAT32 and job.spare_passes > 2 * noisy.flat_steps
    )
    if access.is_packed:
        is_open &= job.axis == 1 and _core.multiplies_directly(job.size)
    else:
        is_open &= 2 * access.stored <= COPY_SHARE * job.memory
    if not is_open or 2 * capacity_for(job.k, costs.NOISY_WIDTH) > job.size:
        return [exact]
    copying = access.stored * (1 if access.is_packed else costs.WORK_TO_LOAD + costs.WORK_TO_ROUND)
    return [exact, noisy._replace(is_noisy=True, once=copying + job.product_work(job.k))]


def _lanczos_cost(job: Job, width: int, product: float, saving: float) -> KrylovCost:
    """The counts of steps are fitted to runs on spectra that fall as 1 / j, and on white noise."""
    digits = math.log10(job.tol) / -4
    usual = (12 / width**0.42 + 1.75 * job.k / width**0.72) * math.sqrt(digits) * saving
    flat = 9 * job.size**0.25 * job.k**0.37 / width**0.62 * digits
    basis = 0.7 * capacity_for(job.k, width)
    orthogonalising = (2 + width) * job.precision.itemsize * job.size * basis
    checking = costs.SERIAL * (10 * basis**3 + costs.WORK_OF_A_LANCZOS_STEP)
    return KrylovCost(False, usual, max(flat, usual), product + orthogonalising + checking)


def gram_is_cheapest(job: Job) -> bool:
    """When k is only a lower bound."""
    work = job.gram_work() + costs.SERIAL * costs.lapack_work(job.size, job.k)
    return job.holds_gram and work < TRIES_FOR_A_SHARE * _krylov_costs(job)[0].usual


def prefers_dense_blocks(shape: tuple[int, int], access: Access, k: int) -> bool:
    """Whether a sparse table is full enough to be worth expanding for a dense Gram matrix."""
    job = Job(shape, access, int(shape[1] > shape[0]), FLOAT32, k, tol=1e-4)
    expanded = math.prod(shape) * (job.size / 2 + 3 * costs.WORK_TO_LOAD)
    expanded += access.stored * costs.WORK_TO_EXPAND
    by_krylov = job.product_work(16) * (12 + k / 3) if 4 * k <= job.size else math.inf
    return expanded < min(job.gram_work(), by_krylov)
