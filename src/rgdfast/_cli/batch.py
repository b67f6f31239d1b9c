"""rgdfast batch: a model for each file, in as many processes as there are cores."""

import csv
import gc
import hashlib
import io
import json
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import numpy as np

import rgdfast as rf
from rgdfast._api.loading import load_with_stamp
from rgdfast._cli import display, flags
from rgdfast._cli.display import Exit
from rgdfast._cli.flags import Flag, estimator
from rgdfast._data.table import spans
from rgdfast._errors import NO_ROOM
from rgdfast._io.formats import expand, sources_of
from rgdfast._io.opening import open_table, to_be_scored
from rgdfast._io.paths import identity, signature
from rgdfast._io.write.formulas import as_text
from rgdfast._io.write.outputs import SCORE_SUFFIXES, Outputs
from rgdfast._persist.saving import write
from rgdfast._runtime.context import Context

FLAGS = {
    "inputs": (Flag("inputs", "files or globs", nargs="+", metavar="INPUT"),),
    "the model": flags.PCA_MODEL,
    "outputs": (
        Flag("--out-dir", required=True, metavar="DIR"),
        Flag("--scores", "write each file's scores too", choices=["npy", "csv", "tsv"]),
        flags.JSON,
    ),
    "reading": flags.READING,
    "running": flags.SOLVING + flags.RUNNING,
}
NOT_IN_THE_ANSWER = ("inputs", "files_read", "out_dir", "n_threads", "memory", "json")
OWN_OUTPUT = re.compile(r"\.?[\w-]*-[0-9a-f]{12}\.(npz|scores\.\w+)(\.\w+\.partial)?")
LOCK = ".rgdfast.lock"
MOST_FILES_IN_A_TASK = 32  # enough to hide the cost of sending a task
FEWEST_TASKS_FOR_A_WORKER = 16  # so that the workers finish together
MOST_ERRORS_SHOWN = 10  # the summary has them all
LONGEST_STEM = 50  # characters of up to 4 bytes, so that an output's name is within 255


class Outcome(NamedTuple):
    input: str
    status: str  # "ok", "not converged" or "failed"
    model: str = ""
    reused: bool = False
    rows: int | None = None
    columns: int | None = None
    variance_share: float | None = None
    residual: float | None = None
    left_out: str = ""
    error: str = ""


def output_stem(path: str) -> str:
    """The name and a digest of the whole path, so that it is the same whatever else is in the batch."""
    name = re.sub(r"[^\w.-]+", "_", os.path.basename(os.path.normpath(path)).partition(".")[0])
    digest = hashlib.sha256(os.fsencode(os.path.abspath(path))).hexdigest()
    return f"{name[:LONGEST_STEM]}-{digest[:12]}"


def _fingerprint(*things: object) -> str:
    return hashlib.sha256(json.dumps(things).encode()).hexdigest()


def _fit_file(arguments: Namespace, settings: str, path: str) -> Outcome:
    stem = os.path.join(arguments.out_dir, output_stem(path))
    scores = arguments.scores and f"{stem}.scores.{arguments.scores}"

    def stamp(state: object) -> str:
        return _fingerprint(settings, state, scores and signature(scores))

    try:
        state, model = [signature(source) for source in sources_of(path)], None
        with suppress(OSError, ValueError, TypeError):
            found, (before, left_out) = load_with_stamp(stem + ".npz")
            model = found if before == stamp(state) else None
        reused = model is not None
        if model is None:
            model = estimator(rf.PCA, arguments)
            context = Context(arguments.n_threads, arguments.memory)
            context.note_inputs(*arguments.files_read)
            X = flags.data(path, arguments)
            table = open_table(to_be_scored(X, scores) if scores else X, context)
            with warnings.catch_warnings(action="ignore", category=rf.ConvergenceWarning):
                fitted = model.fit_table(table, context)
            if scores:
                fitted.projection.scores(fitted.table, context, scores)
            for other in {f"{stem}.scores{suffix}" for suffix in SCORE_SUFFIXES} - {scores}:
                if os.access(other, os.F_OK):  # an earlier run's, which no longer match the model
                    os.unlink(other)
            # The model goes last, and vouches for the scores.
            left_out = ", ".join(table.schema.left_out)
            write(model.as_saved(), stem + ".npz", context.inputs, [stamp(state), left_out])
    except (ValueError, MemoryError, ImportError, OSError) as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:  # the next would fail too
            raise
        return Outcome(path, "failed", error=display.describe_error(error, flags.listed(FLAGS)))
    report, share = model.report_, float(model.explained_variance_ratio_.sum())
    status = "ok" if report.converged else "not converged"
    sizes = model.n_samples_, model.n_features_in_
    return Outcome(
        path,
        status,
        os.path.basename(stem) + ".npz",
        reused,
        *sizes,
        share,
        float(report.residuals.max()),
        left_out,
    )


def _start_worker(scratch: str) -> None:
    """It ends at once on a signal, or with its parent. The parent clears up after it."""

    def wait() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()


def _outcomes(arguments: Namespace, paths: list[str]) -> Generator[Outcome, None, None]:
    context = Context(arguments.n_threads, arguments.memory)
    workers = min(context.threads(), len(paths))
    options = {
        name: value for name, value in vars(arguments).items() if name not in NOT_IN_THE_ANSWER
    }
    each = {
        "n_threads": context.threads() // workers,
        "memory": context.memory // workers,
        "inputs": None,
    }
    fit = partial(
        _fit_file, Namespace(**vars(arguments) | each), _fingerprint(options, rf.__version__)
    )
    if workers == 1:
        yield from map(fit, paths)
        return
    gc.freeze()  # or each child's collector would copy every page that it looks at
    task_size = len(paths) // (FEWEST_TASKS_FOR_A_WORKER * workers)
    task_size, done = max(1, min(MOST_FILES_IN_A_TASK, task_size)), 0
    while done < len(paths):
        for outcome in _until_a_kill(fit, paths[done:], workers, task_size):
            done += 1
            yield outcome
        # A killed worker most likely had one of the next files. One worker takes them, to tell which.
        suspects_end = min(done + workers * task_size, len(paths))
        while done < suspects_end:
            for outcome in _until_a_kill(fit, paths[done:suspects_end], 1, 1):
                done += 1
                yield outcome
            if done < suspects_end:
                cause = "Its process was killed, perhaps for want of memory."
                yield Outcome(paths[done], "failed", error=cause)
                done += 1


def _until_a_kill(
    fit: Callable[[str], Outcome], paths: list[str], workers: int, task_size: int
) -> Iterator[Outcome]:
    starter = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    others = set(multiprocessing.active_children())
    with (
        tempfile.TemporaryDirectory(prefix="rgdfast-") as scratch,
        ProcessPoolExecutor(workers, starter, _start_worker, (scratch,)) as pool,
    ):
        try:
            with suppress(BrokenExecutor):
                tasks = [
                    pool.submit(_each, fit, paths[own]) for own in spans(0, len(paths), task_size)
                ]
                for task in tasks:
                    yield from task.result()
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()  # rather than wait for its files
            raise


def _each(fit: Callable[[str], Outcome], paths: list[str]) -> list[Outcome]:
    return list(map(fit, paths))


def _inputs(patterns: list[str], folder: str) -> list[str]:
    """Without repeats, or any batch's outputs. A path that matches nothing fails by itself."""
    own = {identity(folder)}
    for entry in os.scandir(folder):
        if entry.name in ("summary.csv", LOCK) or OWN_OUTPUT.fullmatch(entry.name):
            own.add(identity(entry.path))
    paths: dict[object, str] = {}
    for pattern in patterns:
        try:
            matches = expand((pattern,))
        except FileNotFoundError:
            matches = [pattern]
        for path in matches:
            try:
                paths.setdefault(identity(path), path)
            except OSError:
                paths[path] = path
    return [path for known, path in paths.items() if known not in own]


def _remove_partial_files(folder: str) -> None:
    """Those that a killed run or worker has left."""
    for name in os.listdir(folder):
        if name.endswith(".partial") and OWN_OUTPUT.fullmatch(name):
            os.unlink(os.path.join(folder, name))


@contextmanager
def _alone_in(folder: str) -> Iterator[None]:
    """Waits for any other batch that is writing there, whose models can then be reused."""
    from filelock import FileLock, Timeout

    lock = FileLock(os.path.join(folder, LOCK))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        display.complain(f"Waiting for another batch in {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _check_settings(arguments: Namespace) -> None:
    """Once, on a table that is fine, so that a mistake is not reported for every file."""
    model, wanted = estimator(rf.PCA, arguments), arguments.n_components
    count = min(wanted, 1) if isinstance(wanted, int) else wanted
    with warnings.catch_warnings(action="ignore"):
        model.set_params(n_components=count, features=None)
        model.fit(np.array([[0.25, 1], [1.5, 0.5], [1, 1.75]]))


def run(arguments: Namespace) -> int:
    _check_settings(arguments)
    os.makedirs(arguments.out_dir, exist_ok=True)
    with _alone_in(arguments.out_dir):
        return _fit_all(arguments)


def _fit_all(arguments: Namespace) -> int:
    summary = os.path.join(arguments.out_dir, "summary.csv")
    paths = _inputs(arguments.inputs, arguments.out_dir)
    if not paths:
        raise ValueError(
            "The inputs are only the output folder, or what a batch has written there."
        )
    with suppress(FileNotFoundError):
        with open(summary, "rb") as earlier:
            if not earlier.read(99).startswith(b"input,status,model,"):
                raise ValueError(
                    f"{summary} is not a batch's summary, and will not be overwritten."
                )
        os.unlink(summary)  # it is there only when a run has finished
    running = _outcomes(arguments, paths)
    progress: Iterable[Outcome] = running
    if sys.stderr.isatty():
        from tqdm import tqdm

        progress = tqdm(progress, total=len(paths), unit="file", leave=False)
    try:
        outcomes = list(progress)
    finally:
        running.close()  # which ends the workers
        _remove_partial_files(arguments.out_dir)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Outcome._fields)
    for outcome in outcomes:
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in outcome)
    with Outputs(arguments.files_read).create(summary) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))

    counts = Counter(outcome.status for outcome in outcomes)
    if arguments.json:
        display.print_json({"summary": summary, "counts": dict(counts), "files": outcomes})
    else:
        for outcome in [outcome for outcome in outcomes if outcome.error][:MOST_ERRORS_SHOWN]:
            display.complain(f"{outcome.input}: {outcome.error}")
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        display.say(
            f"{len(outcomes)} files: {tally}; {sum(o.reused for o in outcomes)} already done. See {summary}"
        )
    if counts["failed"]:
        return Exit.BAD_INPUT
    return Exit.NOT_CONVERGED if counts["not converged"] else Exit.DONE
