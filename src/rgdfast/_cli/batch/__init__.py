"""rgdfast batch: a model for each file, or for each group of a table's rows."""

import itertools
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from rgdfast._api.pca import PCA
from rgdfast._cli import display, flags
from rgdfast._cli.batch import workers
from rgdfast._cli.batch.fitting import Fitter, Job
from rgdfast._cli.batch.folder import Folder, alone_in
from rgdfast._cli.batch.summary import Outcome, Summary, summary_of
from rgdfast._cli.flags import Flag, switch
from rgdfast._io.paths import is_url
from rgdfast._io.write.outputs import SCORE_SUFFIXES, destination, make_folder
from rgdfast._runtime.context import Context

FLAGS = {
    "inputs": (
        flags.inputs(reads=False),  # one that is absent fails by itself
        flags.name_list("--by", "fit each group of rows that share these columns' values"),
    ),
    "the model": flags.PCA_MODEL,
    "outputs": (
        Flag("--out-dir", "a folder or a URL", required=True, metavar="DIR"),
        Flag("--scores", "write scores too", choices=[suffix[1:] for suffix in SCORE_SUFFIXES]),
        *flags.SCORING,
        switch("--quiet", "show no progress"),
        flags.JSON,
    ),
    "reading": flags.READING,
    "running": (*flags.SOLVING, *flags.RUNNING, flags.SCHEDULER),
}
KILLED = "Its process was killed, perhaps for want of memory."


def run(arguments: Namespace) -> int:
    arguments.out_dir = destination(arguments.out_dir)
    if arguments.by:
        from rgdfast._cli.batch.groups import fit_groups

        return fit_groups(arguments, flags.listed(FLAGS))
    _check_settings(arguments)
    make_folder(arguments.out_dir)
    with alone_in(arguments.out_dir):
        folder = Folder(arguments.out_dir, arguments.inputs, arguments.files_read)
        with summary_of(folder) as summary, closing(_outcomes(arguments, folder)) as tasks:
            for outcomes in _shown(tasks, len(folder.inputs), arguments):
                summary.add(outcomes)
            summary.rewrite()
            _report(summary, arguments)
    return display.exit_code_of_many(summary.counts)


def _check_settings(arguments: Namespace) -> None:
    """Once, on a table that is fine, so that a mistake is not reported for every file."""
    if arguments.carry and arguments.scores in (None, "npy"):
        raise ValueError("--carry needs --scores csv, tsv or parquet.")
    if arguments.dtype and not arguments.scores:
        raise ValueError("--dtype needs --scores.")
    model, wanted = flags.estimator(PCA, arguments), arguments.n_components
    count = min(wanted, 1) if isinstance(wanted, int) else wanted
    with warnings.catch_warnings(action="ignore"):
        model.set_params(n_components=count, features=None)
        model.fit(np.array([[0.25, 1], [1.5, 0.5], [1, 1.75]]))


def _outcomes(arguments: Namespace, folder: Folder) -> Generator[dict[int, Outcome], None, None]:
    """Those of each task as it ends, by their inputs' places."""
    context, client = Context(arguments.n_threads, arguments.memory), arguments.client
    fitter = Fitter.of(arguments, folder, flags.listed(FLAGS), context)
    pool: workers.Pool
    if client is None:
        count = min(context.threads(), len(folder.inputs))
        pool = workers.Processes(count) if count > 1 else workers.Here()
        shared = fitter._replace(threads=context.threads() // count, memory=context.memory // count)
    else:
        pool = workers.Cluster(client)
        memory = context.memory if arguments.memory else pool.memory_of_a_task()
        shared = fitter._replace(threads=arguments.n_threads or 1, memory=memory)

    def jobs(are_pipes: bool) -> Iterator[Job]:
        for place, path in enumerate(folder.inputs):
            if (place in folder.pipes) == are_pipes:
                is_as_given = client is None or are_pipes or is_url(path)
                opened = path if is_as_given else os.path.abspath(path)
                yield Job(place, path, opened, folder.name_of(path))

    def killed(job: Job) -> dict[int, Outcome]:
        return {job.place: Outcome(job.input, "failed", error=KILLED, name=job.name)}

    try:
        yield from workers.results(shared.outcomes, jobs(are_pipes=False), pool, killed)
        if folder.pipes:  # which only this process can read
            yield from (fitter.outcomes([job]) for job in jobs(are_pipes=True))
    finally:
        folder.remove_partial_files()


def _shown(
    tasks: Iterator[dict[int, Outcome]], total: int, arguments: Namespace
) -> Iterator[dict[int, Outcome]]:
    """With a bar on a terminal, or else a line for each input, once the summary has it."""
    if arguments.quiet:
        yield from tasks
    elif sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # no thread of its own, since the workers are forks
        with tqdm(total=total, unit="file", leave=False) as bar:
            for outcomes in tasks:
                yield outcomes
                bar.update(len(outcomes))
    else:
        done = 0
        for outcomes in tasks:
            yield outcomes
            numbered = enumerate(outcomes.values(), done + 1)
            lines = [display.printable(f"[{n}/{total}] {own.line()}") for n, own in numbered]
            sys.stderr.write("\n".join(lines) + "\n")
            done += len(outcomes)


def _report(summary: Summary, arguments: Namespace) -> None:
    counts = summary.counts
    if arguments.json:
        display.print_json_with_list(
            {"summary": summary.path, "counts": dict(counts)}, "files", summary.outcomes()
        )
        return
    if counts["failed"] and (arguments.quiet or sys.stderr.isatty()):
        failures = (outcome for outcome in summary.outcomes() if outcome.error)
        for outcome in itertools.islice(failures, display.MOST_ERRORS_SHOWN):
            display.complain(outcome.line())
    display.say(
        f"{counts.total()} files: {display.tally(counts)}; {summary.reused} already done. "
        f"See {summary.path}"
    )
