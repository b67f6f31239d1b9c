"""Parquet and Arrow: numeric columns, or one column of lists of equal length."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdfast._checks import FLOAT64, Array, Dtype, optional
from rgdfast._data.blocks import Block
from rgdfast._data.table import Labels, Table, common_dtype, schema_of, spacing_of, spans
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import (
    EXCLUDE_OR_LIST,
    is_index_name,
    looks_like_an_index,
    looks_numeric,
    named_columns,
)
from rgdfast._io.request import Files
from rgdfast._io.shard import dense_access
from rgdfast._runtime import costs

pa = optional("pyarrow", "io")


def _dtype_of(kind: Any) -> Dtype | None:
    if pa.types.is_decimal(kind):
        return FLOAT64
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return pa.array([], kind).to_numpy(zero_copy_only=False).dtype if is_number else None


def _is_list(kind: Any) -> bool:
    lists = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in lists) and _dtype_of(kind.value_type) is not None


def _numbers(column: Any) -> Array:
    """Nulls become NaN."""
    if pa.types.is_decimal(column.type) or (
        column.null_count and not pa.types.is_floating(column.type)
    ):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


class ArrowTable(Table):
    byte_work: float

    def __init__(self, path: str, options: Files, wanted: Array | None) -> None:
        self.path = path
        fields, counts = self._survey()
        self._starts = [0, *itertools.accumulate(counts)]
        self._columns = self._choose(fields, options, wanted)
        kinds = [fields.field(name).type for name in self._columns]
        self._is_embedding = len(kinds) == 1 and _is_list(kinds[0])
        dtypes: list[Any] = (
            [_dtype_of(kinds[0].value_type)] if self._is_embedding else list(map(_dtype_of, kinds))
        )
        for name, kind, dtype in zip(self._columns, kinds, dtypes, strict=True):
            if dtype is None:
                raise InputError(f"column {name!r} holds {kind}, not numbers")

        used = set(self._columns)
        left_out = tuple(name for name in fields.names if name not in used)
        shape = self._starts[-1], self._list_size(kinds[0]) if self._is_embedding else len(kinds)
        schema = schema_of(shape, common_dtype(dtypes), left_out=left_out)
        if not self._is_embedding:
            spacing = np.array(list(map(spacing_of, dtypes)))
            schema = schema._replace(names=np.array(self._columns, object), spacing=spacing)
        access = dense_access(schema, 0, self.byte_work, crosses=False, starts=self._starts)
        super().__init__(schema, access)
        self._labels = next(
            (name for name in left_out if not pa.types.is_nested(fields.field(name).type)), None
        )

    def _list_size(self, kind: Any) -> int:
        if pa.types.is_fixed_size_list(kind):
            return int(kind.list_size)
        return next((len(row) for row in self._head(self._columns[0]) if row is not None), 0)

    def _choose(self, schema: Any, options: Files, wanted: Array | None) -> list[str]:
        if (named := named_columns(schema.names, options, wanted)) is not None:
            return named
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        fields = [f for f in schema if f.name not in options.exclude and f.name not in index]
        lists = [field.name for field in fields if _is_list(field.type)]
        fields = [f for f in fields if pa.types.is_floating(f.type) or not is_index_name(f.name)]
        scalars = [field for field in fields if _dtype_of(field.type) is not None]
        if len(lists) == 1 and (
            not scalars or pa.types.is_floating(schema.field(lists[0]).type.value_type)
        ):
            return lists
        if lists:
            raise InputError(
                "it is not plain which columns to use",
                Wording("Set {columns} to one of {}, or to others.", lists, columns=...),
                "ambiguous",
            )
        for index, field in enumerate(fields if options.inspects else ()):
            if _dtype_of(field.type) is not None and (
                index > 2 or pa.types.is_floating(field.type)
            ):
                continue
            head = [str(cell) for cell in self._head(field.name) if isinstance(cell, str | int)]
            if (
                _dtype_of(field.type) is None
                and head
                and 2 * sum(map(looks_numeric, head)) > len(head)
            ):
                raise InputError(
                    f"column {field.name!r} holds numbers as text. Convert it, or exclude it"
                )
            if looks_like_an_index(head, is_first=False):
                raise InputError(
                    f"column {field.name!r} looks like an index", EXCLUDE_OR_LIST, "ambiguous"
                )
        return [field.name for field in scalars]

    def _head(self, name: str) -> list[Any]:
        filled = (batch for batch in self._batches(0, [name], 64) if len(batch))
        return next((batch.column(name)[:64].to_pylist() for batch in filled), [])

    @abstractmethod
    def _survey(self) -> tuple[Any, list[int]]:
        """The schema, and the rows in each part that can be read by itself."""

    @abstractmethod
    def _batches(self, part: int, columns: list[str], rows: int) -> Iterator[Any]:
        """Record batches, from the start of a part to the end of the file."""

    def blocks(self, axis: int, start: int, stop: int, step: int) -> Iterator[Block]:
        part = int(np.searchsorted(self._starts, start, "right")) - 1
        first = self._starts[part]
        for batch in self._batches(part, self._columns, step):
            for rows in spans(max(start - first, 0), min(stop - first, len(batch)), step):
                yield self._matrix(batch[rows], first + rows.start)
            first += len(batch)
            if first >= stop:
                return

    def _matrix(self, batch: Any, first: int) -> Array:
        if not self._is_embedding:
            return np.array([_numbers(batch.column(name)) for name in self._columns]).T
        lists = batch.column(self._columns[0])
        lengths = (
            optional("pyarrow.compute", "io")
            .list_value_length(lists)
            .fill_null(self.shape[1])
            .to_numpy()
        )
        if (odd := np.flatnonzero(lengths != self.shape[1])).size:
            raise InputError(
                f"row {first + odd[0]} has {lengths[odd[0]]} values, not {self.shape[1]}"
            )
        values = _numbers(lists.flatten()).reshape(-1, self.shape[1])
        if not lists.null_count:
            return values
        rows = np.full((len(lists), self.shape[1]), np.nan)
        rows[lists.is_valid().to_numpy(zero_copy_only=False)] = values
        return rows

    def row_labels(self) -> Labels | None:
        if self._labels is None:
            return None
        batches = self._batches(0, [self._labels], 1 << 16)
        labels = [
            "" if x is None else str(x)
            for batch in batches
            for x in batch.column(self._labels).to_pylist()
        ]
        return Labels(self._labels, np.array(labels, object))


class ParquetTable(ArrowTable):
    byte_work = costs.WORK_TO_DECODE_A_BYTE

    def _open(self) -> Any:
        parquet = optional("pyarrow.parquet", "io")
        return parquet.ParquetFile(
            self.path, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )

    def _survey(self) -> tuple[Any, list[int]]:
        with self._open() as file:
            groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
            return file.schema_arrow, [group.num_rows for group in groups]

    def _batches(self, part: int, columns: list[str], rows: int) -> Iterator[Any]:
        with self._open() as file:
            for group in range(part, file.num_row_groups):
                yield from file.iter_batches(rows, [group], columns, use_threads=False)


class IpcTable(ArrowTable):
    """Arrow's file format (Feather), or its stream format, which Hugging Face datasets use."""

    byte_work = costs.WORK_TO_READ_A_BYTE

    @contextmanager
    def _open(self, **options: Any) -> Iterator[Any]:
        with pa.OSFile(self.path) as file:
            is_seekable = file.read(6) == b"ARROW1"
            file.seek(0)
            settings = pa.ipc.IpcReadOptions(use_threads=False, **options)
            yield (pa.ipc.open_file if is_seekable else pa.ipc.open_stream)(file, options=settings)

    def _survey(self) -> tuple[Any, list[int]]:
        with self._open() as reader, self._open(included_fields=[0]) as narrow:
            if hasattr(reader, "get_batch"):
                return reader.schema, [
                    len(narrow.get_batch(i)) for i in range(reader.num_record_batches)
                ]
            return reader.schema, [sum(map(len, narrow))]

    def _batches(self, part: int, columns: list[str], rows: int) -> Iterator[Any]:
        with self._open() as reader:
            if hasattr(reader, "get_batch"):
                yield from map(reader.get_batch, range(part, reader.num_record_batches))
            else:
                yield from reader
