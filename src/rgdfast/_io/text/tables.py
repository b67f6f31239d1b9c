"""CSV, TSV and the like, as people save them. Where a file could mean two things, it is refused."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import to_dense
from rgdfast._data.table import FILE_COLUMNS, Table
from rgdfast._data.views import select
from rgdfast._errors import InputError, Wording
from rgdfast._io.columns import looks_like_an_index, numbers_the_rows
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files
from rgdfast._io.text.body import Body, LateMark
from rgdfast._io.text.columns import CELLS_JUDGED, MOST_MARKS, asked_for, index_refusal, is_data
from rgdfast._io.text.layout import NO_NUMBERS, Layout, present_cells
from rgdfast._io.text.number_headings import may_be_headings
from rgdfast._io.text.numbers import common_sign, decimal_mark, is_plain
from rgdfast._io.text.rows import Columns, Rows, as_list
from rgdfast._io.text.source import Source
from rgdfast._io.text.store import Store
from rgdfast._io.text.summaries import Ends

CELLS_AT_ONCE = 1 << 16  # where the stored values are read again
KEEP_ROWS = "Say whether such rows are data, with {keep_rows}."


def open_text(path: str, options: Files, wanted: Array | None) -> Table:
    with ExitStack() as files:
        source = Source(
            lambda: files.enter_context(open_decompressed(path, options.copies)), options
        )
        return read_text(source, options, wanted)


class _Choice(NamedTuple):
    """What becomes of each column."""

    samples: list[Sequence[str]]  # its first cells that are not absent
    plain: set[int]  # those whose samples are numbers as a program writes them
    is_guessed: bool  # or else the user or a model named them
    used: list[int]  # in order, and perhaps more than once
    left_out: list[int]
    watched: list[int]


def _choose(source: Source, options: Files, wanted: Array | None) -> _Choice:
    layout = source.layout
    names = list(map(layout.name, range(layout.width)))
    samples = present_cells([row.cells for row in layout.rows], layout.width, options.absent_cells)
    asked = asked_for(names, layout, options, wanted)
    allowed = [j for j, name in enumerate(names) if name not in options.exclude]
    if asked is None and (layout.rows or layout.numeric):
        _look_further(source, [j for j in allowed if not samples[j]], samples, options)
    plain = _plain_columns(samples, layout.numeric)
    used = _data_columns(layout, allowed, samples, plain, options) if asked is None else asked
    if not used:
        raise InputError("it has no columns of numbers", NO_NUMBERS)
    unused = sorted(set(range(layout.width)) - set(used))
    left_out = [j for j in unused if samples[j] or (layout.names and names[j])]
    taken_for_text = set(unused).intersection(allowed) - plain if asked is None else set()
    watched = [j for j in sorted(taken_for_text) if len(set(samples[j])) <= MOST_MARKS]
    return _Choice(samples, plain, asked is None, used, left_out, watched)


def _plain_columns(samples: list[Sequence[str]], likely: list[int]) -> set[int]:
    """The likely ones are tried together, since their cells have most forms in common."""
    together = list(itertools.chain.from_iterable(samples[j] for j in likely))
    known = set(likely if is_plain(together, ".") else ())
    return {j for j, cells in enumerate(samples) if j in known or is_plain(cells, ".")}


def read_text(source: Source, options: Files, wanted: Array | None) -> Table:
    layout = source.layout
    samples, plain, is_guessed, used, left_out, watched = _choose(source, options, wanted)
    numbers = list(dict.fromkeys(used))
    labelling = [j for j in left_out if layout.name(j) == options.label_column][:1]
    spare = [j for j in left_out if samples[j]]
    if len(spare) > 1 and layout.name(spare[0]) == "" and looks_like_an_index(samples[spare[0]]):
        second = samples[spare[1]]
        if len(set(second)) == len(second):  # names, beside the numbers that pandas and R add
            del spare[0]
    labelling = labelling or spare[:1]
    gappy = [j for j in numbers if len(samples[j]) != len(layout.rows)]
    gaps = options.absent_cells.intersection(row.cells[j] for j in gappy for row in layout.rows)

    def read_with(mark: str | None) -> tuple[Store, Ends]:
        doubtful = numbers if mark == "," else [j for j in numbers if j not in plain]
        signs = {j: common_sign(samples[j]) for j in doubtful if not is_plain(samples[j], mark)}
        return _read(source, Columns(numbers, labelling, mark, signs, watched, gaps), options)

    try:
        mark = options.decimal or decimal_mark([samples[j] for j in numbers], layout.sep)
        store, ends = read_with(mark)
    except LateMark as late:
        store, ends = read_with(late.mark)

    shift = _shift_error(ends, options)
    goes_by_place = options.matched_by == "place" or (options.matched_by and not labelling)
    if shift and goes_by_place:
        raise shift
    heading = None
    if labelling:
        heading = layout.name(labelling[0]) if layout.names else ""
    table = store.table(heading).described(
        names=np.array(layout.names, object)[numbers] if layout.names else None,
        left_out=tuple(layout.name(j) or f"column {j + 1}" for j in left_out),
        shift=shift,
        grid=() if layout.names else ((FILE_COLUMNS, np.array(numbers) + 1),),
    )
    if is_guessed and used[0] == 0:
        _refuse_row_numbers(table, layout.name(0), samples[0])
    if len(numbers) < len(used):
        table = select(table, columns=np.array([numbers.index(j) for j in used]))
    if options.keeps_every_row:
        return table
    summary = ends.summary()
    if summary is None or summary.start > 0:
        _refuse_more_headings(layout, numbers, options)
    return table if summary is None else _without(summary, table, ends, options)


def _read(source: Source, columns: Columns, options: Files) -> tuple[Store, Ends]:
    store, ends = Store(len(columns.numbers), options), Ends(len(columns.numbers))

    def keep(rows: Rows) -> None:
        store.add(rows.values, rows.texts[0] if rows.texts else [])
        ends.add(rows)

    source.read(Body(source.layout, columns, options), keep)
    return store, ends


def _data_columns(
    layout: Layout,
    allowed: list[int],
    samples: list[Sequence[str]],
    plain: set[int],
    options: Files,
) -> list[int]:
    if not layout.rows and not layout.numeric:
        return allowed  # a shard with only its header

    def is_used(column: int) -> bool:
        name = layout.names[column] if layout.names else None
        if samples[column]:
            return is_data(name, column, samples[column], column in plain)
        # One shard's empty column is likely to be filled in the others.
        return options.file_count > 1 and bool(name)

    return list(filter(is_used, allowed))


class _AllFound(Exception):
    """There is no need to read on."""


def _look_further(
    source: Source, columns: list[int], samples: list[Sequence[str]], options: Files
) -> None:
    """Fills the samples of columns that are empty in the head, from the rest of the file."""
    if not columns:
        return
    absent = options.absent_cells

    def keep(rows: Rows) -> None:
        for j, cells in zip(columns, rows.texts, strict=True):
            if len(samples[j]) < CELLS_JUDGED:
                present = [cell for cell in as_list(cells) if cell not in absent]
                samples[j] = [*samples[j], *present[:CELLS_JUDGED]]
        if all(samples[j] for j in columns):
            raise _AllFound

    with suppress(_AllFound):
        source.read(Body(source.layout, Columns(texts=columns), options), keep)


def _refuse_row_numbers(table: Table, name: str, sample: Sequence[str]) -> None:
    """A first column that numbers the rows in some other order shows only in the whole of it."""
    if not sample or not all(map(str.isdecimal, sample)) or len(set(sample)) < len(sample):
        return
    blocks = table.blocks(0, 0, table.shape[0], 1 + CELLS_AT_ONCE // table.shape[1])
    if numbers_the_rows(np.concatenate([to_dense(block)[:, 0].copy() for block in blocks])):
        raise index_refusal(name, sample)


def _refuse_more_headings(layout: Layout, numbers: list[int], options: Files) -> None:
    if not (layout.names and layout.rows):
        return
    first, *below = (row.cells for row in layout.rows)
    if may_be_headings(first, below, numbers, options.absent_cells):
        line = layout.rows[0].line
        hint = "Give {skip_lines} if it is headings, or {keep_rows} if it is data."
        raise InputError(
            f"line {line} ({', '.join(first[:4])}, ...) could be more headings, or data",
            Wording(hint, skip_lines=line, keep_rows=True),
            "ambiguous",
        )


def _shift_error(ends: Ends, options: Files) -> InputError | None:
    """Skipping a row moves those after it, in this file or the next."""
    if ends.skipped_line is None or options.keep_rows is not None or not len(ends.values):
        return None
    if options.file_count == 1 and ends.skipped_line >= ends.line(-1):
        return None
    return InputError(
        f"line {ends.skipped_line} has only empty cells, and skipping it would shift the "
        "rows after it",
        Wording(KEEP_ROWS, keep_rows=...),
        "ambiguous",
    )


def _without(summary: slice, table: Table, ends: Ends, options: Files) -> Table:
    """`summary` is among the end rows. It is refused, unless the user has said to drop it."""
    first, count = summary.start, summary.stop - summary.start
    if options.keep_rows is False:
        return select(table, slice(None, -count) if first else slice(count, None))
    label = ends.labels[first] if ends.labels else None
    named = f", {label!r}," if label else ""
    onward = " with those after it" if count > 1 else ""
    hint = KEEP_ROWS
    if table.schema.names is not None and label in table.schema.names:
        hint += " Name the column of that name in {exclude}."
    raise InputError(
        f"line {ends.line(first)}{named}{onward} looks like a summary of the other rows",
        Wording(hint, keep_rows=..., exclude=...),
        "ambiguous",
    )
