"""Python threads over kernels that release the GIL."""

import functools
import math
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rgdfast._runtime import costs
from rgdfast._system import register_at_fork


class _Job:
    """Work that a helper may take up, unless its owner has finished without it."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.running = threading.Lock()

    def withdraw(self) -> None:
        with self.running:
            self.work = None


class _Pool:
    """Daemon threads, which outlive the main thread as an executor's do not."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Callable[[], None]) -> _Job:
        job = _Job(work)
        if not self._idle.acquire(blocking=False):
            with suppress(RuntimeError):  # no thread can start, so the owner does all the work
                threading.Thread(target=self._serve, name="rgdfast", daemon=True).start()
        self._jobs.put(job)
        return job

    def _serve(self) -> None:
        while True:
            job = self._jobs.get()
            with job.running:
                if job.work is not None:
                    job.work()
                self._idle.release()


_pool = functools.cache(_Pool)
register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads


def _wait_for(helpers: list[_Job]) -> None:
    for helper in helpers:
        helper.withdraw()


class _Abandoned(Exception):
    """Another member of the team has failed."""


class Team:
    """Shares out numbered parts. The calling thread works too, so it notices Ctrl-C."""

    def __init__(self, parts: int) -> None:
        self.parts = iter(range(parts))
        self._turn = 0
        self._changed = threading.Condition()
        self._failure: BaseException | None = None

    def run(self, work: Callable[[], None], threads: int) -> None:
        helpers = []
        try:
            for _ in range(threads - 1):
                helpers.append(_pool().submit(functools.partial(self._help, work)))
            work()
            _wait_for(helpers)
        except BaseException as error:
            self._fail(error)
            _wait_for(helpers)  # nothing may still write once we have returned
        if self._failure is not None:
            raise self._failure

    def checkpoint(self) -> None:
        if self._failure is not None:
            raise _Abandoned

    @contextmanager
    def in_turn(self, part: int) -> Iterator[None]:
        """Waits until every earlier part has had its turn."""
        with self._changed:
            self._changed.wait_for(lambda: self._turn == part or self._failure is not None)
        self.checkpoint()
        yield
        with self._changed:
            self._turn += 1
            self._changed.notify_all()

    def _help(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            if self._failure is None or isinstance(error, KeyboardInterrupt):
                self._failure = error
            self._changed.notify_all()


def in_ranges(
    count: int, work: float, call: Callable[[int, int], None], threads: int, multiple: int = 1
) -> None:
    """Shares out `call(start, stop)` over items that each cost `work` multiply-adds."""
    # Eight parts a thread even the load, within what is worth a thread and what Ctrl-C can wait for.
    each = min(count / (8 * threads), costs.WORK_PER_CALL / 5 / work)
    each = max(each, costs.WORTH_THREADS / 2 / work)
    step = multiple * math.ceil(each / multiple)
    parts = math.ceil(count / step)
    team = Team(parts)

    def work_on_parts() -> None:
        for part in team.parts:
            team.checkpoint()
            call(part * step, min(count, (part + 1) * step))

    team.run(work_on_parts, min(threads, parts))
