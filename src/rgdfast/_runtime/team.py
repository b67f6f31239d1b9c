"""Python threads over kernels that release the GIL."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@functools.cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1024, "rgdfast")  # threads start on demand


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads


def _wait_for(helpers: list[Any]) -> None:
    for helper in helpers:
        if not helper.cancel():
            helper.result()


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
                helpers.append(_pool().submit(self._help, work))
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
    each = max(min(1e9 / work, count / (8 * threads)), 8e6 / work)
    step = multiple * math.ceil(each / multiple)
    parts = math.ceil(count / step)
    team = Team(parts)

    def work_on_parts() -> None:
        for part in team.parts:
            team.checkpoint()
            call(part * step, min(count, (part + 1) * step))

    team.run(work_on_parts, min(threads, parts))
