"""summary.csv: a row for each input that any job has finished in a folder, added as each ends."""

import io
import itertools
import os
import pickle
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np

from rgdfast._cli.batch.folder import SUMMARY, Folder
from rgdfast._errors import temporary_space
from rgdfast._io.long_cells import csv  # a cell may list a great many columns
from rgdfast._io.paths import exists, is_url, open_path
from rgdfast._io.write.formulas import as_text
from rgdfast._io.write.outputs import naming_a_full_disk
from rgdfast._system import join_path

UPLOAD_SECONDS = 10  # between copies to a URL, which cannot be added to
ROWS_AT_ONCE = 1024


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
    name: str = ""  # of its outputs, which is the same from one job to the next

    def line(self) -> str:
        detail = self.error or ("already done" if self.reused else self.model)
        return f"{self.input}: {self.status}: {detail}"

    def cells(self) -> list[object]:
        return [as_text(cell) if type(cell) is str and cell else cell for cell in self]


def _as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


class Summary:
    """The rows of other jobs' inputs, then this job's: as they end, and at last in their order.

    `others` and `ours` are temporary files, so that memory does not grow with the rows.
    """

    def __init__(self, folder: Folder, others: IO[bytes], ours: IO[bytes]) -> None:
        self._folder, self.path = folder, join_path(folder.path, SUMMARY)
        self.counts, self.reused = Counter[str](), 0
        self._others, self._ours = others, ours
        self._starts = np.full(len(folder.inputs), -1)  # of each input's outcome, in `ours`
        others.write(_as_csv([Outcome._fields]))
        if exists(self.path):
            others.writelines(_as_csv([row]) for row in self._rows_of_other_jobs())
        self.rewrite()

    def _rows_of_other_jobs(self) -> Iterator[list[str]]:
        """A row that a kill has cut short is dropped."""
        names = {as_text(self._folder.name_of(path)) for path in self._folder.inputs}
        with open_path(self.path) as file:
            if not file.read(99).startswith(b"input,status,model,"):
                raise ValueError(
                    f"{self.path} is not a batch's summary, and will not be overwritten."
                )
            file.seek(0)
            lines = (line.decode(errors="replace") for line in file if line.endswith(b"\n"))
            for row in itertools.islice(csv.reader(lines), 1, None):
                if len(row) == len(Outcome._fields) and row[-1] not in names:
                    yield row

    def add(self, outcomes: dict[int, Outcome]) -> None:
        start, pickles = self._ours.seek(0, os.SEEK_END), []
        for place, outcome in outcomes.items():
            pickles.append(pickle.dumps(tuple(outcome)))
            self._starts[place], start = start, start + len(pickles[-1])
            self.counts[outcome.status] += 1
            self.reused += outcome.reused
        with temporary_space():
            self._ours.write(b"".join(pickles))
        if not is_url(self.path):
            with naming_a_full_disk(self.path), open(self.path, "ab") as file:
                file.write(_as_csv(map(Outcome.cells, outcomes.values())))
        elif time.monotonic() > self._next_upload:
            self.rewrite()

    def outcomes(self) -> Iterator[Outcome]:
        """This job's so far, in the order of its inputs."""
        for start in self._starts[self._starts >= 0]:
            self._ours.seek(start)
            yield Outcome._make(pickle.load(self._ours))

    def rewrite(self) -> None:
        started, rows = time.monotonic(), map(Outcome.cells, self.outcomes())
        with self._folder.outputs.create(self.path) as file:
            self._others.seek(0)
            shutil.copyfileobj(self._others, file)
            while content := _as_csv(itertools.islice(rows, ROWS_AT_ONCE)):
                file.write(content)
        # However long it grows, copying it takes at most a tenth of the time.
        taken = time.monotonic() - started
        self._next_upload = started + max(UPLOAD_SECONDS, 10 * taken)


@contextmanager
def summary_of(folder: Folder) -> Iterator[Summary]:
    with tempfile.TemporaryFile() as others, tempfile.TemporaryFile() as ours:
        yield Summary(folder, others, ours)
