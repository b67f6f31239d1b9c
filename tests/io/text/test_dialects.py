"""Random tables, written in random dialects, are read back exactly."""

import csv
import io
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rgdfast._data.blocks import to_dense
from rgdfast._io.opening import open_table
from rgdfast._runtime.context import Context

LABELS = st.text("abc XYZ,;|\t\"'#é殺\n", max_size=8).map(lambda text: f"x{text}y")
DIALECTS = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t| "),
        "decimal": st.sampled_from(".,"),
        "style": st.sampled_from(["{!r}", "{:.4f}", "{:.6e}", "{:,.2f}"]),
        "absent": st.sampled_from(["", "NA", "NULL", "nan", "#N/A"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "title": st.sampled_from(["", "Results\n\n", "#note\n"]),
        "has_header": st.booleans(),
        "has_last_newline": st.booleans(),
    }
)


def written(values, labels, dialect):
    """The file's bytes, and the values as they were rounded for it."""
    cells = [[dialect["style"].format(value) for value in row] for row in values.tolist()]
    rounded = np.array([[float(cell.replace(",", "")) for cell in row] for row in cells])
    marks = str.maketrans(".,", ",." if dialect["decimal"] == "," else ".,")
    absent = dialect["absent"] or ("NA" if dialect["sep"] == " " else "")
    rows = [[absent if cell == "nan" else cell.translate(marks) for cell in row] for row in cells]
    rows = [[f"v{j}" for j in range(values.shape[1])]] * dialect["has_header"] + rows
    if labels:
        first_column = ["name"] * dialect["has_header"] + labels
        rows = [[label, *row] for label, row in zip(first_column, rows, strict=True)]
    text = io.StringIO()
    options = {"delimiter": dialect["sep"], "quoting": dialect["quoting"], "lineterminator": "\n"}
    csv.writer(text, **options).writerows(rows)
    whole = dialect["title"] + text.getvalue()[: None if dialect["has_last_newline"] else -1]
    return whole.replace("\n", dialect["newline"]).encode(dialect["encoding"]), rounded


@settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    shape=st.tuples(st.integers(8, 40), st.integers(2, 5)),
    seed=st.integers(0, 10**6),
    words=st.lists(LABELS, max_size=5),
    dialect=DIALECTS,
    read_bytes=st.sampled_from([37, 1 << 18]),
    worth_arrow=st.sampled_from([0, float("inf")]),
    memory=st.sampled_from([3000, "1GB"]),
)
def test_round_trip(tmp_path, shape, seed, words, dialect, read_bytes, worth_arrow, memory):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape) * 10.0 ** rng.integers(0, 5, shape[1])
    values[:, 1:][rng.random(shape)[:, 1:] < 0.1] = np.nan
    if dialect["sep"] == " ":  # where any white space may stand for any other
        words = [" ".join(word.split()) for word in words]
    labels = [words[row % len(words)] for row in range(shape[0])] if words else None
    content, rounded = written(values, labels, dialect)
    (tmp_path / "table.csv").write_bytes(content)
    with (
        mock.patch("rgdfast._io.text.stream.READ_BYTES", read_bytes),
        mock.patch("rgdfast._io.text.body.WORTH_ARROW", worth_arrow),
    ):
        table = open_table(tmp_path / "table.csv", Context(2, memory))
    np.testing.assert_array_equal(to_dense(table.read(0, 0, table.shape[0])), rounded)
    assert (table.schema.names is not None) == dialect["has_header"]
    if labels:
        assert list(table.row_labels().values) == labels
