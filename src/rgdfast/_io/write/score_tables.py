"""Scores beside their carried columns, as Parquet or as text."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
from pyarrow import compute

from rgdfast._checks import FLOAT32, Array
from rgdfast._data.table import Table, spans
from rgdfast._errors import InputError
from rgdfast._io.write.atomic import FORMULA_START, StoredRows, as_text
from rgdfast._io.write.carrying import BATCH_ROWS, carried

SCORES = "scores"  # Parquet's column, of one list for each row


def groups_of_rows(
    shards: list[Table], names: list[str], scores: StoredRows, size: float
) -> Iterator[tuple[Any, Array]]:
    """The carried columns and the scores, about `size` bytes at a time."""
    count = sum(shard.shape[0] for shard in shards)
    if not names:
        for rows in spans(0, count, max(int(size / scores.row_bytes), BATCH_ROWS)):
            yield pa.table({}), scores[rows]
        return
    group, group_bytes, first, last = [], 0, 0, 0
    batches = (batch for shard in shards for batch in carried(shard, names))
    for batch in filter(len, batches):
        group.append(pa.table(batch.columns, names))
        group_bytes += batch.nbytes + len(batch) * scores.row_bytes
        last += len(batch)
        if group_bytes >= size or last == count:
            yield _joined(group), scores[first:last]
            group, group_bytes, first = [], 0, last


def _joined(tables: list[Any], schema: Any = None) -> Any:
    try:
        joined = pa.concat_tables(tables, promote_options="permissive")
        return joined if schema is None else joined.cast(schema)
    except pa.ArrowException as error:
        cause = f"The carried columns change their type from one row to another ({error})."
        raise InputError(cause, "Write a file for each shard, to a folder.", "mismatch") from None


def write_parquet(file: IO[bytes], groups: Iterator[tuple[Any, Array]]) -> None:
    from pyarrow import parquet

    tables = (_with_scores(columns, scores) for columns, scores in groups)
    first = next(tables)
    # Scores hardly ever repeat, so a dictionary of them would be built only to be dropped.
    repeating = [name for name in first.column_names if name != SCORES]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(_joined([table], first.schema))


def _with_scores(columns: Any, scores: Array) -> Any:
    lists = pa.FixedSizeListArray.from_arrays(scores.reshape(-1), scores.shape[1])
    return pa.table([*columns.columns, lists], [*columns.column_names, SCORES])


def write_text(
    file: IO[bytes],
    groups: Iterator[tuple[Any, Array]],
    header: Sequence[str],
    separator: str,
    is_guarded: bool,
) -> None:
    """If `is_guarded`, no text is left that a spreadsheet would take for a formula."""
    from pyarrow import csv as arrow_csv

    line = io.StringIO()
    writer = csv.writer(line, delimiter=separator)
    writer.writerow(map(as_text, header) if is_guarded else header)
    file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")

    for columns, scores in groups:
        texts = [_as_texts(columns, name, is_guarded) for name in columns.column_names]
        # Arrow quotes all text or none.
        is_plain = not any(_has_match(text, f'["\r\n{separator}]') for text in texts)
        options = arrow_csv.WriteOptions(
            include_header=False,
            delimiter=separator,
            quoting_style="none" if is_plain else "needed",
        )
        numbers = scores.T.astype(FLOAT32 if scores.itemsize < 4 else scores.dtype, order="C")
        arrow_csv.write_csv(pa.table([*texts, *numbers], list(header)), file, options)


def _as_texts(columns: Any, name: str, is_guarded: bool) -> Any:
    try:
        texts = columns[name].cast(pa.large_string())
    except pa.ArrowException:  # lists, records and bytes
        cells = columns[name].to_pylist()
        texts = pa.array([None if cell is None else str(cell) for cell in cells], pa.large_string())
    if is_guarded and _has_match(texts, FORMULA_START.pattern):
        return pa.array([text and as_text(text) for text in texts.to_pylist()], pa.large_string())
    return texts


def _has_match(texts: Any, pattern: str) -> bool:
    return bool(compute.any(compute.match_substring_regex(texts, pattern)).as_py())
