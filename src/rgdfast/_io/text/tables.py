"""CSV, TSV and the like, as people save them. Where a file could mean two things, it is refused."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import Table
from rgdfast._data.views import select
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import numbers_the_rows
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files
from rgdfast._io.text.body import Body, Rows, as_list
from rgdfast._io.text.columns import CELLS_JUDGED, asked_for, index_refusal, is_data
from rgdfast._io.text.layout import NO_NUMBERS
from rgdfast._io.text.numbers import common_sign, decimal_mark, is_plain
from rgdfast._io.text.source import Source
from rgdfast._io.text.store import Store
from rgdfast._io.text.summaries import END_ROWS, Totals, summary_rows


def open_text(path: str, options: Files, wanted: Array | None) -> Table:
    return read_text(Source(lambda: open_decompressed(path, options.copies), options), options, wanted)


def read_text(source: Source, options: Files, wanted: Array | None) -> Table:
    layout = source.layout
    names = layout.names or [str(j + 1) for j in range(layout.width)]
    absent = options.absent_cells
    samples = [
        [row.cells[j] for row in layout.rows if row.cells[j] not in absent]
        for j in range(layout.width)
    ]
    asked = asked_for(names, layout.numeric, options, wanted if layout.names else None)
    used = _data_columns(source, names, samples, options) if asked is None else asked
    if not used:
        raise InputError("it has no columns of numbers", NO_NUMBERS)
    unused = sorted(set(range(layout.width)) - set(used))
    others = [j for j in unused if samples[j] or (layout.names and names[j])]
    labelling = [j for j in others if names[j] == options.label_column][:1]
    labelling = labelling or [j for j in others if samples[j]][:1]

    distinct = list(dict.fromkeys(used))
    mark = options.decimal or decimal_mark((c for j in used for c in samples[j]), layout.sep)
    signs = {j: common_sign(samples[j]) for j in distinct if not is_plain(samples[j], mark)}
    body = Body(layout, options, distinct, labelling, mark, signs)
    store, ends = Store(len(distinct), options), _Ends(len(distinct))

    def keep(rows: Rows, totals: Totals) -> None:
        store.add(rows.values, rows.texts[0] if labelling else [])
        ends.add(rows, totals)

    source.in_order(body, keep)
    shift = _shift_error(ends, options)
    goes_by_place = options.matched_by == "place" or (options.matched_by and not labelling)
    if shift and goes_by_place:
        raise shift
    heading = (names[labelling[0]] if layout.names else "") if labelling else None
    table = store.table(heading).described(
        names=np.array([names[j] for j in distinct], object) if layout.names else None,
        left_out=tuple(names[j] or f"column {j + 1}" for j in others),
        shift=shift,
    )
    if asked is None and used[0] == 0:
        _refuse_row_numbers(table, names[0], samples[0])
    if len(distinct) < len(used):
        table = select(table, columns=np.array([distinct.index(j) for j in used]))
    return _without_summary(table, ends, options)


def _data_columns(
    source: Source, names: list[str], samples: list[list[str]], options: Files
) -> list[int]:
    layout = source.layout
    columns = [j for j, name in enumerate(names) if name not in options.exclude]
    if not layout.rows and not layout.numeric:
        return columns  # a shard with only its header
    _look_further(source, [j for j in columns if not samples[j]], samples, options)
    # One shard's empty column is likely to be filled in the others.
    keeps_empty = options.file_count > 1 and layout.names is not None
    return [
        j
        for j in columns
        if (
            is_data(layout.names[j] if layout.names else None, j, samples[j])
            if samples[j]
            else keeps_empty and names[j]
        )
    ]


def _look_further(
    source: Source, columns: list[int], samples: list[list[str]], options: Files
) -> None:
    """Fills the samples of columns that are empty in the head, from the rest of the file."""
    if not columns:
        return
    body, absent = Body(source.layout, options, texts=columns), options.absent_cells
    with closing(source.pieces()) as pieces:
        for piece in pieces:
            for j, cells in zip(columns, body.read(piece).texts, strict=True):
                if len(samples[j]) < CELLS_JUDGED:
                    samples[j] += [c for c in as_list(cells) if c not in absent][:CELLS_JUDGED]
            if all(samples[j] for j in columns):
                return


def _refuse_row_numbers(table: Table, name: str, sample: list[str]) -> None:
    """A first column that numbers the rows in some other order shows only in the whole of it."""
    if not sample or not all(map(str.isdecimal, sample)) or len(set(sample)) < len(sample):
        return
    blocks = table.blocks(0, 0, table.shape[0], 1 + (1 << 16) // table.shape[1])
    if numbers_the_rows(np.concatenate([to_dense(block)[:, 0].copy() for block in blocks])):
        raise index_refusal(name, sample)


class _Ends:
    """The first and last rows of a table, and its totals."""

    def __init__(self, columns: int) -> None:
        self.totals = Totals.of(np.empty((0, columns)))
        self.rows: list[tuple[Array, str | None, Sequence[int], int]] = []
        self.skipped_line: int | None = None

    def add(self, rows: Rows, totals: Totals) -> None:
        self.totals, count = self.totals.plus(totals), len(rows.values)
        self.skipped_line = self.skipped_line or rows.skipped_line
        for row in sorted({*range(min(END_ROWS, count)), *range(count)[-END_ROWS:]}):
            label = as_list(rows.texts[0][row : row + 1])[0] if rows.texts else None
            self.rows.append((rows.values[row].copy(), label, rows.lines, row))
        del self.rows[END_ROWS:-END_ROWS]


def _shift_error(ends: _Ends, options: Files) -> InputError | None:
    """Skipping a row moves those after it, in this file or the next."""
    if ends.skipped_line is None or options.keep_rows is not None or not ends.rows:
        return None
    *_, lines, place = ends.rows[-1]
    if options.file_count == 1 and ends.skipped_line >= lines[place]:
        return None
    return InputError(
        f"line {ends.skipped_line} has only empty cells, and skipping it would shift the "
        "rows after it",
        Wording("Say whether such rows are data, with {keep_rows}.", keep_rows=...),
        "ambiguous",
    )


def _without_summary(table: Table, ends: _Ends, options: Files) -> Table:
    if options.keeps_every_row or not ends.rows:
        return table
    values, labels, lines, places = zip(*ends.rows, strict=True)
    group = summary_rows(np.array(values), None if None in labels else list(labels), ends.totals)
    if group is None:
        return table
    if options.keep_rows is False:
        count = group.stop - group.start
        return select(table, slice(None, -count) if group.start else slice(count, None))
    first = group.start
    named = f", {labels[first]!r}," if labels[first] else ""
    onward = " with those after it" if group.stop - first > 1 else ""
    hint = "Say whether such rows are data, with {keep_rows}."
    if labels[first] in (() if table.schema.names is None else table.schema.names):
        hint += " Name the column of that name in {exclude}."
    raise InputError(
        f"line {lines[first][places[first]]}{named}{onward} looks like a summary of the other rows",
        Wording(hint, keep_rows=..., exclude=...),
        "ambiguous",
    )
