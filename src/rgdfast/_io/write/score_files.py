"""Where scores go: one file, or a folder with a file for each shard."""

import os
from collections.abc import Collection, Iterator, Sized
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from rgdfast._data.table import Table
from rgdfast._errors import InputError, Wording
from rgdfast._io.write.outputs import (
    SCORE_SUFFIXES,
    Outputs,
    Path,
    destination,
    names_a_folder,
    naming_a_full_disk,
)
from rgdfast._io.write.stored_rows import Layout as Layout
from rgdfast._io.write.stored_rows import StoredRows, temporary_beside
from rgdfast._io.write.termination import unwinding_on_sigterm

if TYPE_CHECKING:
    from rgdfast._io.write.score_folders import ScoreFolder


@contextmanager
def score_file(
    out: Path, table: Table, layout: Layout, inputs: Collection[str]
) -> Iterator["StoredRows | ScoreFolder"]:
    """Something whose rows can be set. `inputs` are the context's, which it will not replace.

    A pass sets rows in any order, so a table's scores wait in a temporary file until all are there.
    """
    path = destination(out)
    suffix = os.path.splitext(path)[1].lower()
    if not (names_a_folder(path) or suffix in SCORE_SUFFIXES):
        raise ValueError(
            f"Scores are written as {', '.join(SCORE_SUFFIXES)} or to a folder/, so not as {path}."
        )
    outputs = Outputs(inputs)
    if names_a_folder(path):
        from rgdfast._io.write.score_folders import ScoreFolder

        with unwinding_on_sigterm(), naming_a_full_disk(path), ExitStack() as files:
            folder = ScoreFolder(out, table, layout, outputs, files)
            yield folder
            folder.publish_empty_shards()
    elif suffix == ".npy":
        refuse_carrying(layout.carry, "a .npy file")
        with outputs.create(path) as file:
            shape = table.shape[0], layout.width
            header = {"descr": layout.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            yield StoredRows(file, layout.width, layout.dtype)
    else:
        from rgdfast._io.write.score_tables import ScoreTables

        tables = ScoreTables(table, layout)
        with outputs.create(path) as file, temporary_beside(path) as binary:
            scores = StoredRows(binary, layout.width, layout.dtype)
            yield scores
            tables.write(file, suffix, tables.shards, scores)


def refuse_carrying(carry: Sized | None, target: str) -> None:
    if carry is not None and len(carry):
        cause = Wording("{carry} needs Parquet or text: {} has only numbers.", target, carry=...)
        raise InputError(cause, kind="setting")
