"""The serial share of the headline rows, and the speed-up that it implies on more cores.

Each fit is cut into parts as for that many cores, and one thread does them all. The estimate takes off
what the other cores would have done meanwhile. It knows nothing of memory's bandwidth, of waking
threads or of waiting for the GIL, so a real machine will gain less.
"""

import math
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

from rgdfast import _core
from rgdfast._runtime import context, limits
from rgdfast._runtime.team import Team

from ..workloads import WORKLOADS

ROWS = [
    "tall: XLM-R",
    "narrow",
    "large",
    "sparse: cells",
    "all comp",
    "share",
    "wide emb",
    "eigh: ",
]


class Rehearsal:
    """Stands in for the threads that Python shares passes among."""

    def __init__(self):
        self.saved = self.merging = 0.0

    def run(self, team, work, threads):
        parts = list(team.parts)
        team.parts, self.merging, started = iter(parts), 0.0, time.perf_counter()
        self.saved += _core.rehearse(True)
        work()
        seconds = time.perf_counter() - started - self.merging - (nested := _core.rehearse(True))
        turns = math.ceil(len(parts) / threads) / len(parts) if parts else 1
        self.saved += nested + seconds * (1 - turns)

    def merge(self, *arguments, merge_sums=context.merge_sums, **options):
        started = time.perf_counter()
        merge_sums(*arguments, **options)
        self.merging += time.perf_counter() - started


@contextmanager
def cores(count):
    rehearsal = Rehearsal()
    with (
        patch.object(limits, "available_threads", lambda: count),
        patch.object(Team, "run", lambda *call: rehearsal.run(*call)),
        patch.object(context, "merge_sums", rehearsal.merge),
    ):
        _core.rehearse(True)
        yield rehearsal
        rehearsal.saved += _core.rehearse(False)


def estimated_seconds(call, count):
    def once():
        with cores(count) as rehearsal:
            started = time.perf_counter()
            call()
            seconds = time.perf_counter() - started
        return seconds - rehearsal.saved

    return min(once() for _ in range(3))


if __name__ == "__main__":
    print("| Workload | One thread | Serial share | 8 cores | 64 cores |\n|---|---|---|---|---|")
    for name, (_, load) in WORKLOADS.items():
        if any(name.startswith(row) for row in sys.argv[1:] or ROWS):
            call = load().ours
            one, eight, many = (estimated_seconds(call, count) for count in (1, 8, 64))
            serial = (64 * many / one - 1) / 63  # Amdahl's law, solved for it
            print(
                f"| {name} | {one * 1e3:.0f} ms | {serial:.1%} | {one / eight:.1f}x | {one / many:.0f}x |",
                flush=True,
            )
