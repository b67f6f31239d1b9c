"""Which genotype files can be read, how they join, and which of their variants a fit uses."""

import shlex
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from rgdfast._data.table import Table
from rgdfast._data.variants import ID, NO_ID, is_autosomal
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError
from rgdfast._io.shard import Shard

# How plink2 opens each of the other formats.
PLINK_INPUTS = {
    ".pgen": "--pfile {stem}",
    ".vcf": "--vcf {path}",
    ".vcf.gz": "--vcf {path}",
    ".vcf.bgz": "--vcf {path}",
    ".bcf": "--bcf {path}",
    ".bgen": "--bgen {path} ref-first --sample {stem}.sample",
}


def plink_conversion(path: str) -> str | None:
    """The command that makes a .bed of another genotype file."""
    for suffix, flags in PLINK_INPUTS.items():
        if path.lower().endswith(suffix):
            stem = shlex.quote(path[: -len(suffix)])
            reading = flags.format(path=shlex.quote(path), stem=stem)
            return f"Convert it with: plink2 {reading} --max-alleles 2 --make-bed --out {stem}"
    return None


def genotype_axis(shards: Sequence[Shard]) -> int:
    """Files of the same people join by variants, and files of the same variants by people."""
    first, people = shards[0], _people(shards[0])
    others = [shard for shard in shards[1:] if not np.array_equal(_people(shard), people)]
    if not others:
        _refuse_repeated_variants(shards)
        return 1
    names: Any = first.schema.names
    for shard in shards[1:]:
        if not np.array_equal(shard.schema.names, names):  # type: ignore[arg-type]
            raise InputError(
                f"The files list neither the same people nor the same variants, in the same order: "
                f"{others[0].path} differs from {first.path} in its people, and {shard.path} in its "
                "variants or alleles.",
                kind="mismatch",
            )
    return 0


def _people(shard: Shard) -> Any:
    labels = shard.row_labels()
    return labels and labels.keys()


def _refuse_repeated_variants(shards: Sequence[Shard]) -> None:
    homes: dict[str, str] = {}
    for shard in shards:
        assert shard.schema.variants is not None
        own = dict.fromkeys(shard.schema.variants[:, ID], shard.path)
        own.pop(NO_ID, None)
        if repeated := own.keys() & homes.keys():
            example = min(repeated)
            raise InputError(
                f"{shard.path} repeats {len(repeated):,} variant(s) of the files before it, such as "
                f"{example} of {homes[example]}, so they would count twice.",
                kind="mismatch",
            )
        homes |= own


def autosomes(table: Table) -> Table:
    """Sex chromosomes tell sexes apart, and mitochondria haplogroups, which would hide ancestry."""
    if table.schema.variants is None or (is_kept := is_autosomal(table.schema.variants)).all():
        return table
    if not is_kept.any():
        raise InputError(
            "Every variant is on X, Y or MT, which a fit leaves out.",
            "To use them, choose them with open_data's `columns`.",
        )
    count = len(is_kept) - int(is_kept.sum())
    warnings.warn(f"Left out {count:,} variant(s) on X, Y or MT, as plink2 does.", stacklevel=2)
    return select(table, ALL, np.flatnonzero(is_kept))
