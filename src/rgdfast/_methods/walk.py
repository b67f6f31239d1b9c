"""The state of a stochastic iteration, and the averages kept along its way."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rgdfast import _core
from rgdfast._checks import FLOAT64, Array
from rgdfast._methods.driver import Run
from rgdfast._methods.verdict import Estimate
from rgdfast._operators.samples import Draw
from rgdfast._passes.thin import make_orthonormal, norms

PENDING, STEPS, VISITS, ROW_SQUARES = range(4)
GRADIENT_SQUARES, TURN_SQUARES, STRIDE = range(3)
MOST_SEGMENTS = 16
STEP_GAIN = 3.0
AnyWalk = TypeVar("AnyWalk")


class Arrays(NamedTuple):
    """What the compiled steps work on. `ascent.pxi` describes each."""

    W: Array
    G: Array
    moved: Array
    visited: Array
    H: Array
    statistics: Array
    counters: Array


def arrays_from(start: Array) -> Arrays:
    W = _core.pad_columns(start.T.astype(FLOAT64), FLOAT64)
    G, moved, visited = (_core.aligned_zeros(len(W), W.shape[1], FLOAT64) for _ in range(3))
    k = len(W)
    return Arrays(W, G, moved, visited, np.zeros((k, k)), np.zeros((k, 3)), np.zeros(4))


def orthonormal(columns: Array, run: Run) -> Array:
    """Gram-Schmidt, or any orthonormal basis around the columns if they are dependent."""
    basis = np.array(columns, FLOAT64, order="C")
    try:
        for _ in range(2):
            make_orthonormal(basis, basis.shape[1], run.rng, run.context)
    except np.linalg.LinAlgError:
        make_orthonormal(basis, 0, run.rng, run.context)
    return basis


def starting_point(start: Array | None, size: int, k: int, run: Run) -> Array:
    return orthonormal(run.rng.standard_normal((size, k)) if start is None else start, run)


def rayleigh_ritz(H: Array) -> tuple[Array, Array]:
    """H's eigenvalues and the rotation to its vectors, which flips none that it need not."""
    values, rotation = _core.eigh((H + H.T) / 2, len(H))
    return values, rotation * np.where(rotation.diagonal() < 0, -1, 1)


def ritz_pairs(vectors: Array, images: Array) -> tuple[Array, Array, Array]:
    """The best values and vectors in the span of some orthonormal ones, and their errors."""
    values, rotation = rayleigh_ritz(_core.matmul(vectors.T, images))
    ritz = _core.matmul(vectors, rotation)
    return values, ritz, norms(_core.matmul(images, rotation) - ritz * values)


class Segment(NamedTuple):
    """Sums over a stretch of steps."""

    visited: Array
    H: Array
    steps: float


def joined(segments: list[Segment]) -> Segment:
    sums: list[Any] = [sum(parts) for parts in zip(*segments, strict=True)]
    return Segment(*sums)


def forked(walk: AnyWalk) -> AnyWalk:
    """A copy that can be fed rows without changing the original."""
    fork: Any = copy.copy(walk)
    fork.arrays, fork.trail = copy.deepcopy(fork.arrays), copy.copy(fork.trail)
    return fork


@dataclass
class Trail:
    """The way so far, cut into at most MOST_SEGMENTS equal stretches of rows."""

    length: int  # of a segment, in rows
    filled: int = 0
    segments: list[Segment] = field(default_factory=list)

    def cut(self, draws: list[Draw], close: Callable[[], Segment]) -> Iterator[list[Draw]]:
        """Pieces of the draws that end where segments do."""
        while len(draws[0].order):
            pieces = [draw.split(self.length - self.filled) for draw in draws]
            draws = [rest for _, rest in pieces]
            yield [piece for piece, _ in pieces]
            self.filled += len(pieces[0][0].order)
            if self.filled == self.length:
                self.segments, self.filled = [*self.segments, close()], 0
            if len(self.segments) == MOST_SEGMENTS:
                pairs = range(0, MOST_SEGMENTS, 2)
                self.segments = [joined(self.segments[i : i + 2]) for i in pairs]
                self.length *= 2

    def settled(self, unfinished: Segment) -> list[Segment]:
        """The last three quarters or so, after the burn-in. The last takes the unfinished one."""
        kept = self.segments[(len(self.segments) + 1) // 4 :]
        return [*kept[:-1], joined([*kept[-1:], unfinished])]


@dataclass
class Walk:
    """Oja's or Krasulina's iteration, fed rows as they come. `step` is in the rows' units."""

    arrays: Arrays
    size: int
    projects: bool
    averages: bool
    step: float | None
    batch_size: int
    trail: Trail

    @property
    def iterate(self) -> Array:
        return self.arrays.W[:, : self.size].T

    def ascent(self, noise: Callable[[], Array] | None = None) -> Any:
        sizes = _core.StepSizes(self.step, STEP_GAIN)
        return _core.Ascent(self.arrays, self.size, self.projects, self.averages, sizes, noise)

    def feed(self, draw: Draw, noise: Callable[[], Array] | None = None) -> None:
        ascent = self.ascent(noise)
        for (piece,) in self.trail.cut([draw], self._close_segment):
            if self.batch_size == 1 and noise is None:
                _core.RankOneSteps(ascent, piece.sampler(False)).run()
            else:
                ascent.accumulate(piece.sampler(self.batch_size > 1), self.batch_size, False, True)

    def _open_segment(self) -> Segment:
        visited = self.arrays.visited[:, : self.size * self.averages]
        return Segment(visited.copy(), self.arrays.H.copy(), float(self.arrays.counters[VISITS]))

    def _close_segment(self) -> Segment:
        segment = self._open_segment()
        self.arrays.H[:] = self.arrays.counters[VISITS] = 0
        if self.averages:
            self.arrays.visited[:] = 0
        return segment

    def settled(self) -> list[Segment]:
        return self.trail.settled(self._open_segment())

    def eigenpairs(self, segment: Segment, run: Run) -> tuple[Array, Array]:
        """As a stretch of the way sees them."""
        values, rotation = rayleigh_ritz(segment.H / max(segment.steps, 1))
        if not (self.averages and segment.steps):
            return values, _core.matmul(self.iterate, rotation)
        return values, _core.matmul(orthonormal(segment.visited.T, run), rotation)

    def estimate(self, run: Run) -> Estimate:
        """The answer so far. Its errors are what the steps' size and noise suggest."""
        segments = self.settled()
        values, vectors = self.eigenpairs(joined(segments), run)
        if self.averages and len(segments) > 2:  # the standard error of a mean, times the gap
            means = np.array([part.visited / max(part.steps, 1) for part in segments])
            errors = np.abs(values) * np.sqrt(means.var(axis=0, ddof=1).sum(axis=1) / len(means))
        else:  # steps of size s on noise g leave a squared residual of about s t |g|^2 / 2
            _, turn_squares, stride = self.arrays.statistics.T
            errors = np.sqrt(np.abs(values * turn_squares) / np.maximum(2 * stride, 1e-300))
        return Estimate(values, vectors, errors, is_measured=False)

    def turn(self, steps: float) -> float:
        """The typical angle of a step since this was last asked, `steps` ago."""
        angle = math.sqrt(abs(self.arrays.statistics[:, TURN_SQUARES].max()) / max(steps, 1))
        self.arrays.statistics[:, [TURN_SQUARES, STRIDE]] = 0
        return angle
