"""Which genotype files can be read, how they join, and which of their variants a fit uses."""

import shlex
import warnings
from collections.abc import Sequence

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import MISSING_CALL, to_dense
from rgdfast._data.table import Table
from rgdfast._data.variants import ID, NO_ID, PLOIDY, is_autosomal
from rgdfast._data.views import ALL, select
from rgdfast._errors import InputError
from rgdfast._io.shard import Shard

VARIANTS_COMPARED = 64  # of those whose IDs two files share; a few may agree by chance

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
    for shard in shards[1:]:
        if not np.array_equal(shard.schema.names, first.schema.names):  # type: ignore[arg-type]
            raise InputError(
                f"The files list neither the same people nor the same variants, in the same order: "
                f"{others[0].path} differs from {first.path} in its people, and {shard.path} in its "
                "variants or alleles.",
                kind="mismatch",
            )
    return 0


def _people(shard: Shard) -> Array:
    labels = shard.row_labels()
    assert labels is not None
    return labels.keys()


def _refuse_repeated_variants(shards: Sequence[Shard]) -> None:
    """IDs alone do not tell, since some writers number each file's variants from 1."""
    homes: dict[str, Shard] = {}
    for shard in shards:
        own = dict.fromkeys(_ids(shard), shard)
        own.pop(NO_ID, None)
        repeated = [name for name in own if name in homes]
        for home in dict.fromkeys(homes[name] for name in repeated):
            shared = [name for name in repeated if homes[name] is home]
            if _have_same_calls(shard, home, shared[:VARIANTS_COMPARED]):
                raise InputError(
                    f"{shard.path} repeats {len(repeated):,} variant(s) of the files before it, "
                    f"such as {shared[0]} of {home.path}, so they would count twice.",
                    kind="mismatch",
                )
        homes |= own


def _ids(shard: Shard) -> list[str]:
    assert shard.schema.variants is not None
    return list(shard.schema.variants[:, ID])


def _have_same_calls(first: Shard, second: Shard, ids: list[str]) -> bool:
    """Whether most of these variants agree wherever both are called, whichever allele is counted."""
    ours, theirs = _calls(first, ids), _calls(second, ids)
    is_absent = (ours == MISSING_CALL) | (theirs == MISSING_CALL)
    is_same = (is_absent | (ours == theirs)).all(axis=0)
    is_flipped = (is_absent | (ours == PLOIDY - theirs)).all(axis=0)
    return bool((is_same | is_flipped).mean() > 1 / 2)


def _calls(shard: Shard, ids: list[str]) -> Array:
    """People by these variants."""
    places = {name: place for place, name in enumerate(_ids(shard))}
    chosen = select(shard, ALL, np.array([places[name] for name in ids]))
    axis = shard.access.axis or 0
    lines = to_dense(chosen.read(axis, 0, chosen.shape[axis]))
    return lines.T if axis else lines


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
