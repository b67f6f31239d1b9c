"""Jobs shared among processes, here or on a cluster. One that kills its worker costs only itself."""

import errno
import gc
import itertools
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, TypeVar

from rgdfast._checks import optional
from rgdfast._system import MOST_PROCESSES, START_METHOD

Job = TypeVar("Job")
Result = TypeVar("Result")

TASK_SECONDS = 0.04  # enough to hide the cost of sending a task, and little to wait for the last
CLUSTER_TASK_SECONDS = 0.5
MOST_JOBS_IN_A_TASK = 256


class Pool(Protocol):
    task_seconds: float
    kill: type[BaseException]  # what a task raises once its worker has died

    def tasks_at_once(self) -> int: ...
    def started(self) -> AbstractContextManager[Executor]: ...


class Here(Executor):
    """This process."""

    task_seconds = TASK_SECONDS
    kill: type[BaseException] = BrokenExecutor

    def tasks_at_once(self) -> int:
        return 1

    def started(self) -> AbstractContextManager[Executor]:
        return nullcontext(self)

    def submit(self, call: Callable[..., Result], /, *given: Any, **named: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(call(*given, **named))
        return future


class Processes:
    task_seconds = TASK_SECONDS
    kill: type[BaseException] = BrokenExecutor

    def __init__(self, count: int) -> None:
        self._count = min(count, MOST_PROCESSES)

    def tasks_at_once(self) -> int:
        return 2 * self._count  # so that each has its next one waiting

    @contextmanager
    def started(self) -> Iterator[Executor]:
        from concurrent.futures import ProcessPoolExecutor

        gc.freeze()  # or each child's collector would copy every page that it looks at
        starter = multiprocessing.get_context(START_METHOD)
        others = set(multiprocessing.active_children())
        with (
            tempfile.TemporaryDirectory(prefix="rgdfast-") as scratch,
            ProcessPoolExecutor(self._count, starter, _start_worker, (scratch,)) as pool,
        ):
            try:
                yield pool
            except BaseException:
                for worker in set(multiprocessing.active_children()) - others:
                    worker.kill()  # rather than wait for its files
                raise


def _start_worker(scratch: str) -> None:
    """It ends at once on a signal, or with its parent. The parent clears up after it."""

    def wait_for_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait_for_parent, daemon=True).start()


class Cluster:
    """Dask gives a dead worker's tasks to another, and gives up on one that kills several."""

    task_seconds = CLUSTER_TASK_SECONDS

    def __init__(self, client: Any) -> None:
        self._client, self.kill = client, optional("distributed", "dask").KilledWorker

    def tasks_at_once(self) -> int:
        return 2 * max(1, sum(self._client.nthreads().values()))  # workers may come and go

    def memory_of_a_task(self) -> int | None:
        """Half of a thread's share of its worker, since Dask pauses one that nears its limit."""
        workers = self._client.scheduler_info()["workers"].values()
        shares = [own["memory_limit"] // own["nthreads"] for own in workers if own["memory_limit"]]
        return min(shares) // 2 if shares else None

    @contextmanager
    def started(self) -> Iterator[Executor]:
        executor = self._client.get_executor(pure=False)
        try:
            yield executor
        except CancelledError:
            raise OSError(
                errno.ECONNRESET, "The cluster has closed, or dropped its tasks."
            ) from None
        finally:
            executor.shutdown(wait=False)  # which cancels what is left


def results(
    work: Callable[[list[Job]], Result],
    jobs: Iterator[Job],
    pool: Pool,
    killed: Callable[[Job], Result],
) -> Iterator[Result]:
    """The result of each task as it ends. Jobs that were lost to a kill are tried one at a time."""
    while lost := (yield from _until_a_kill(work, jobs, pool, one_at_a_time=False)):
        suspects = iter(lost)
        while culprits := (yield from _until_a_kill(work, suspects, pool, one_at_a_time=True)):
            yield from map(killed, culprits)


def _until_a_kill(
    work: Callable[[list[Job]], Result], jobs: Iterator[Job], pool: Pool, *, one_at_a_time: bool
) -> Generator[Result, None, list[Job]]:
    """Returns the jobs that were lost. Few tasks wait at once, so that memory does not grow."""
    running: dict[Future[tuple[Result, float]], list[Job]] = {}
    lost: list[Job] = []
    size = 1
    with pool.started() as executor:
        while True:
            room = (1 if one_at_a_time else pool.tasks_at_once()) - len(running)
            while room > 0 and not lost and (task := list(itertools.islice(jobs, size))):
                try:
                    running[executor.submit(_timed, work, task)] = task
                except pool.kill:
                    lost += task
                room -= 1
            if not running:
                return lost
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                if isinstance(future.exception(), pool.kill):
                    lost += task
                    continue
                result, seconds = future.result()
                yield result
                if not one_at_a_time:  # it grows by steps, as the first jobs may be the quick ones
                    fitting = int(len(task) * pool.task_seconds / seconds)
                    size = max(1, min(fitting, 2 * len(task), MOST_JOBS_IN_A_TASK))


def _timed(work: Callable[[list[Job]], Result], task: list[Job]) -> tuple[Result, float]:
    started = time.perf_counter()
    return work(task), time.perf_counter() - started
