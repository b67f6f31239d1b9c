"""Timing contestants against each other, fairly."""

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

PAUSE = 0.15  # idle BLAS threads spin for a while
SLOW = 8  # seconds, beyond which a peer's first run is hardly colder than any other, and stands


@dataclass
class Race:
    """Calls that do the same job. A peer counts if its error is at most `accuracy`, or ours."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    error: Callable[[Any], float]
    accuracy: float
    nbytes: int = 0
    flops: Callable[[Any], float] | None = None  # from our answer, in float32 terms


@dataclass
class Entry:
    name: str
    call: Callable[[], Any]
    answer: Any = None
    error: float = float("nan")
    times: list[float] = field(default_factory=list)

    @property
    def seconds(self):
        return statistics.median(self.times)

    def run(self):
        time.sleep(PAUSE)
        calls, started = 0, time.perf_counter()
        while not calls or time.perf_counter() - started < 0.05:
            self.answer = self.call()
            calls += 1
        self.times.append((time.perf_counter() - started) / calls)


def run(race, rounds):
    """Returns our entry, and the peers' entries with the fastest accurate one first."""
    ours = Entry("rgdfast", race.ours)
    peers = [Entry(name, call) for name, call in race.peers.items()]
    with warnings.catch_warnings(action="ignore"):
        ours.run()
        for peer in list(peers):
            try:
                peer.run()
            except np.linalg.LinAlgError:  # as float32 Cholesky can, on ill-conditioned data
                peers.remove(peer)
        for entry in [ours, *peers]:
            entry.error = race.error(entry.answer)

        def rank(entry):
            return not entry.error <= max(race.accuracy, ours.error), entry.seconds

        # Only the peers that could be the fastest need more than their first, cold run.
        best = min(peers, key=rank)
        close = [peer for peer in peers if rank(peer) <= (rank(best)[0], 2 * best.seconds)]
        repeated = [ours, *(peer for peer in close if peer.seconds < SLOW)]
        for entry in repeated:
            entry.times.clear()
        for _ in range(rounds):
            for entry in repeated:
                entry.run()
    return ours, sorted(peers, key=rank)


def format_seconds(seconds):
    for size, unit in (1, "s"), (1e-3, "ms"), (1e-6, "us"):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"
