"""A table with awkward parts gives the clean table, or is refused: in a file, a pipe or shards."""

import os
import threading
from collections import Counter

import numpy as np
import pytest

import rgdfast as rf
from rgdfast._errors import InputError
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

TABLES = 150
ODD_LABELS = ["#7", "NA x", "a b", "Zoë", "12b", "Total eclipse", "it's", "=A1", "x;y|z"]
QUOTED_LABELS = ['5" disk', "a,b", "1 High St\nLeeds", '"so"', "x\t1\t2\ny", "1,2\nx"]


class Table:
    """Cells to write, and what reading them has to give."""

    def __init__(self, rng):
        self.rng = rng
        count, width = rng.integers(60, 400), rng.integers(3, 13)
        self.values = (rng.normal(size=(count, width)) * 10.0 ** rng.integers(0, 3, width)).round(2)
        self.sep = rng.choice([",", ";", "\t"])
        self.labels = [f"s{row}" for row in range(count)]
        self.written_labels = list(self.labels)
        self.cells = [[f"{value:.2f}" for value in row] for row in self.values]
        self.names = [f"v{column}" for column in range(width)]
        self.above, self.below, self.between = [], [], {}

    def some_rows(self, count):
        return self.rng.choice(np.arange(1, len(self.values)), count, replace=False)

    def header(self):
        return self.sep.join(["name", *self.names])

    def text(self, rows):
        lines = [*self.above, self.header(), *self.below]
        for row in rows:
            lines += self.between.get(row, [])
            lines.append(self.sep.join([self.written_labels[row], *self.cells[row]]))
        return "\n".join(lines) + "\n"

    # What has to be read.

    def odd_labels(self):
        for row, label in zip(self.some_rows(len(ODD_LABELS)), ODD_LABELS, strict=True):
            self.labels[row] = self.written_labels[row] = label.replace(self.sep, "")

    def quoted_labels(self):
        for row, label in zip(self.some_rows(len(QUOTED_LABELS)), QUOTED_LABELS, strict=True):
            self.labels[row] = label
            self.written_labels[row] = '"' + label.replace('"', '""') + '"'

    def titles(self):
        self.above += ["Results of the survey", "", "# exported by a tool"]

    def blank_lines_and_comments(self):
        for row, line in zip(self.some_rows(2), ["", "# checked"], strict=True):
            self.between.setdefault(row, []).append(line)

    def late_gaps(self):
        for row, mark in zip(self.some_rows(3), ["", "NA", "NULL"], strict=True):
            self.values[row, 1], self.cells[row][1] = np.nan, mark

    # What may be refused.

    def years_for_names(self):
        self.names = [str(2001 + column) for column in range(len(self.names))]

    def second_headings(self):
        forms = ["kg"] * len(self.names), [str(9000 + 50 * j) for j in range(len(self.names))]
        self.below.append(self.sep.join(["unit", *forms[self.rng.integers(2)]]))

    def repeated_header(self):
        self.between.setdefault(self.some_rows(1)[0], []).append(self.header())

    def stray_quotes(self):
        for row in self.some_rows(self.rng.integers(1, 5)):
            self.labels[row] = self.written_labels[row] = self.rng.choice(['"cut', '"', 'a 5" b'])

    def late_notation(self):
        """Whole numbers, and from some row on either larger ones or fractions."""
        start, is_grouped = self.some_rows(1)[0], self.rng.random() < 0.5
        self.sep = ";"
        self.values = self.rng.integers(1, 999, self.values.shape).astype(float)
        self.values[start:] += 1000 if is_grouped else 0.5
        marks = str.maketrans(".,", ",.")
        self.cells = [[f"{value:,g}".translate(marks) for value in row] for row in self.values]

    def a_label_like_a_row(self):
        row = self.some_rows(1)[0]
        self.labels[row] = self.sep.join("1" * (len(self.names) + 1)) + "\nx"
        self.written_labels[row] = f'"{self.labels[row]}"'

    def late_words(self):
        self.values[:55, 2] = np.nan
        for row in range(55):
            self.cells[row][2] = "ND"


READ = "odd_labels", "quoted_labels", "titles", "blank_lines_and_comments", "late_gaps"
DOUBTFUL = "late_notation", "years_for_names", "second_headings", "repeated_header"
DOUBTFUL += "stray_quotes", "a_label_like_a_row", "late_words"


def in_a_file(table, folder):
    (folder / "table.csv").write_bytes(table.text(range(len(table.values))).encode())
    return folder / "table.csv"


def in_a_pipe(table, folder):
    path = folder / "pipe.csv"
    os.mkfifo(path)
    text = table.text(range(len(table.values)))
    threading.Thread(target=path.write_text, args=[text], daemon=True).start()
    return path


def in_shards(table, folder):
    for number, rows in enumerate(np.array_split(range(len(table.values)), 3)):
        (folder / f"part{number}.csv").write_bytes(table.text(rows).encode())
    return folder


@pytest.mark.usefixtures("either_reader")
@pytest.mark.parametrize("written", [in_a_file, in_a_pipe, in_shards])
def test_read_right_or_refused(written, tmp_path, monkeypatch):
    if written is in_a_pipe and not hasattr(os, "mkfifo"):
        pytest.skip("There are no named pipes here.")
    monkeypatch.setattr("rgdfast._io.text.stream.READ_BYTES", 700)
    monkeypatch.setattr("rgdfast._io.text.source.PIECE_BYTES", 2000)
    monkeypatch.setattr("rgdfast._io.text.source.ROWS_IN_A_PIECE", 1)
    outcomes = Counter()
    for seed in range(TABLES):
        rng = np.random.default_rng(seed)
        table = Table(rng)
        doubtful = [change for change in DOUBTFUL if rng.random() < 0.15]
        changes = doubtful + [change for change in READ if rng.random() < 0.4]
        for change in changes:
            getattr(table, change)()
        (folder := tmp_path / str(seed)).mkdir()
        try:
            found = open_table(rf.open_data(written(table, folder)), Context(2))
        except InputError:
            if not doubtful:
                raise
            outcomes["refused"] += 1
            continue
        outcomes["read though doubtful" if doubtful else "read"] += 1
        story = f"seed {seed}: {changes}"
        np.testing.assert_array_equal(found.read(0, 0, found.shape[0]), table.values, story)
        assert list(found.schema.names) == table.names, story
        assert list(found.row_labels().values) == table.labels, story
    assert len(outcomes) == 3
