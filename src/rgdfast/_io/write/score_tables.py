"""Scores beside their carried columns, as Parquet or as text."""

import csv
import hashlib
import io
from collections.abc import Iterator, Sequence
from typing import IO, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rgdfast._checks import Array
from rgdfast._data.table import Table, spans
from rgdfast._errors import InputError, Wording
from rgdfast._io.write.carrying import BATCH_ROWS, carried, names_to_carry, shards_of
from rgdfast._io.write.formulas import FORMULA_START, as_text
from rgdfast._io.write.numbers_as_text import columns_of
from rgdfast._io.write.stored_rows import Layout, StoredRows

SCORES = "scores"  # Parquet's column, of one list for each row
MODEL = b"rgdfast.model"  # the key, in a Parquet file's metadata, of its model's digest

Groups: TypeAlias = Iterator[tuple[pa.Table, Array]]  # of rows: their carried columns and scores


class ScoreTables:
    """Writes the scores of a table's shards, together or apart."""

    def __init__(self, table: Table, layout: Layout, are_apart: bool = False) -> None:
        self.shards, self.model, self._layout = shards_of(table), model_digest(layout.model), layout
        self._carried = names_to_carry(self.shards, layout.carry, are_apart)
        if SCORES in self._carried:
            hint = Wording("Name other columns in {carry}.", carry=...)
            raise InputError(f"A column named {SCORES!r} cannot be carried.", hint, "setting")

    def write(
        self,
        file: IO[bytes],
        suffix: str,
        shards: list[Table],
        scores: StoredRows,
        metadata: dict[bytes, bytes] | None = None,
    ) -> None:
        groups = _groups_of_rows(shards, self._carried, scores, self._layout.group_bytes)
        if suffix == ".parquet":
            _write_parquet(file, groups, metadata or {MODEL: self.model})
        else:
            header = [*self._carried, *self._layout.names()]
            _write_text(file, groups, header, "," if suffix == ".csv" else "\t")
        for shard in shards:
            shard.verify()


def model_digest(arrays: tuple[Array | None, ...]) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest().encode()


def _groups_of_rows(
    shards: list[Table], names: list[str], scores: StoredRows, size: float
) -> Groups:
    """About `size` bytes at a time."""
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


def _joined(tables: list[pa.Table], schema: pa.Schema | None = None) -> pa.Table:
    try:
        joined = pa.concat_tables(tables, promote_options="permissive")
        return joined if schema is None else joined.cast(schema)
    except pa.ArrowException as error:
        cause = f"The carried columns change their type from one row to another ({error})."
        raise InputError(cause, "Write a file for each shard, to a folder.", "mismatch") from None


def _write_parquet(file: IO[bytes], groups: Groups, metadata: dict[bytes, bytes]) -> None:
    from pyarrow import parquet

    tables = (_with_scores(columns, scores) for columns, scores in groups)
    first = next(tables)
    # Scores hardly ever repeat, so a dictionary of them would be built only to be dropped.
    repeating = [name for name in first.column_names if name != SCORES]
    schema = first.schema.with_metadata(metadata)
    with parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(_joined([table], first.schema))


def _with_scores(columns: pa.Table, scores: Array) -> pa.Table:
    lists = pa.FixedSizeListArray.from_arrays(scores.reshape(-1), scores.shape[1])
    return pa.table([*columns.columns, lists], [*columns.column_names, SCORES])


def _write_text(file: IO[bytes], groups: Groups, header: Sequence[str], separator: str) -> None:
    """No text is left that a spreadsheet would take for a formula."""
    from pyarrow import csv as arrow_csv

    line = io.StringIO()
    writer = csv.writer(line, delimiter=separator)
    writer.writerow(map(as_text, header))
    file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")

    for columns, scores in groups:
        texts = [_as_texts(columns, name) for name in columns.column_names]
        # Arrow quotes all text or none.
        is_plain = not any(_has_match(text, f'["\r\n{separator}]') for text in texts)
        options = arrow_csv.WriteOptions(
            include_header=False,
            delimiter=separator,
            quoting_style="none" if is_plain else "needed",
        )
        arrow_csv.write_csv(pa.table([*texts, *columns_of(scores)], list(header)), file, options)


def _as_texts(columns: pa.Table, name: str) -> pa.Array | pa.ChunkedArray:
    try:
        texts = columns[name].cast(pa.large_string())
    except pa.ArrowException:  # lists, records and bytes
        cells = columns[name].to_pylist()
        texts = pa.array([None if cell is None else str(cell) for cell in cells], pa.large_string())
    if _has_match(texts, FORMULA_START.pattern):
        return pa.array([text and as_text(text) for text in texts.to_pylist()], pa.large_string())
    return texts


def _has_match(texts: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    return bool(compute.any(compute.match_substring_regex(texts, pattern)).as_py())
