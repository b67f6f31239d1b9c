"""Tail averaging (Polyak and Juditsky, 1992): sums of the iterates, in segments of equal length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rgdfast._checks import Array
from rgdfast._gradient.sampling import Draw

MOST_SEGMENTS = 16  # on reaching it, neighbours are joined, so that memory stays bounded


class Segment(NamedTuple):
    """Sums over consecutive steps."""

    visited: Array  # of the iterates
    H: Array  # of their quadratic forms in the sampled matrices
    steps: float


def joined(segments: list[Segment]) -> Segment:
    visited, H, steps = zip(*segments, strict=True)
    return Segment(sum(visited[1:], visited[0]), sum(H[1:], H[0]), sum(steps))


@dataclass
class TailAverage:
    """The finished segments. The list is replaced, never changed, so copies may share it."""

    length: int  # of a segment, in rows
    filled: int = 0  # rows in the unfinished one
    segments: list[Segment] = field(default_factory=list)

    def cut(self, draws: list[Draw], close: Callable[[], Segment]) -> Iterator[list[Draw]]:
        """Pieces of the draws that end where segments do."""
        while len(draws[0].order):
            halves = [draw.split(self.length - self.filled) for draw in draws]
            pieces, draws = [piece for piece, _ in halves], [rest for _, rest in halves]
            yield pieces
            self.filled += len(pieces[0].order)
            if self.filled == self.length:
                self.segments, self.filled = [*self.segments, close()], 0
            if len(self.segments) == MOST_SEGMENTS:
                pairs = range(0, MOST_SEGMENTS, 2)
                self.segments = [joined(self.segments[i : i + 2]) for i in pairs]
                self.length *= 2

    def after_burn_in(self, unfinished: Segment) -> list[Segment]:
        """The last three quarters or so. The last segment takes in the unfinished one."""
        burn_in = (len(self.segments) + 1) // 4
        kept = self.segments[burn_in:]
        last = joined([*kept[-1:], unfinished])
        return [*kept[:-1], last]
