"""Which genotype files can be read, how they join, and which of their variants a fit uses."""

import shlex
import warnings
from collections.abc import Sequence

import numpy as np

from rgdfast._checks import Array
from rgdfast._data.blocks import MISSING_CALL, to_dense
from rgdfast._data.matching import ABSENT, REPEATED, has_repeats, match
from rgdfast._data.table import Table
from rgdfast._data.variants import CHROMOSOME, ID, NO_ID, PLOIDY, is_autosomal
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


def of_the_same_people(shards: Sequence[Shard]) -> list[Table] | None:
    """The files, with their people in the order of the first. None if they list other people."""
    people = _people(shards[0])
    parts: list[Table] = []
    for shard in shards:
        own = _people(shard)
        if np.array_equal(own, people):
            parts.append(shard)
        elif len(own) == len(people) and (places := match(people, own)).min(initial=0) >= 0:
            parts.append(select(shard, places))
        else:
            _require_shared_variants(shard, shards[0])
            return None
    _refuse_repeated_variants(parts)
    return parts


def _require_shared_variants(shard: Shard, first: Shard) -> None:
    if (match(_ids(first), _ids(shard)) == ABSENT).all():
        raise InputError(
            f"{shard.path} and {first.path} list neither the same people nor the same variants.",
            kind="mismatch",
        )


def require_distinct_people(table: Table) -> None:
    if table.schema.variants is None or not has_repeats(people := _people(table)):
        return
    repeated = np.flatnonzero(match(people, people, by_order=False) == REPEATED)
    name = people[repeated[0]]
    files = dict.fromkeys(table.locate(int(row), 0).label for row in np.flatnonzero(people == name))
    raise InputError(
        f"{len(set(people[repeated])):,} people are listed more than once, such as {name!r} in "
        f"{' and '.join(files)}, so they would count twice.",
        "Remove the repeats, or give different people different IDs.",
        "mismatch",
    )


def _people(table: Table) -> Array:
    labels = table.row_labels()
    assert labels is not None
    return labels.keys()


def _refuse_repeated_variants(parts: Sequence[Table]) -> None:
    """IDs alone do not tell, since some writers number each file's variants from 1."""
    homes: dict[str, Table] = {}
    for part in parts:
        own = dict.fromkeys(_ids(part), part)
        own.pop(NO_ID, None)
        repeated = [name for name in own if name in homes]
        for home in dict.fromkeys(homes[name] for name in repeated):
            shared = [name for name in repeated if homes[name] is home]
            if _have_same_calls(part, home, shared[:VARIANTS_COMPARED]):
                path, other = part.schema.paths[0], home.schema.paths[0]
                raise InputError(
                    f"{path} repeats {len(repeated):,} variant(s) of the files before it, "
                    f"such as {shared[0]} of {other}, so they would count twice.",
                    kind="mismatch",
                )
        homes |= own


def _ids(table: Table) -> Array:
    assert table.schema.variants is not None
    return table.schema.variants[:, ID]


def _have_same_calls(first: Table, second: Table, ids: list[str]) -> bool:
    """Whether most of these variants agree wherever both are called, whichever allele is counted."""
    ours, theirs = _calls(first, ids), _calls(second, ids)
    is_absent = (ours == MISSING_CALL) | (theirs == MISSING_CALL)
    is_same = (is_absent | (ours == theirs)).all(axis=0)
    is_flipped = (is_absent | (ours == PLOIDY - theirs)).all(axis=0)
    return bool((is_same | is_flipped).mean() > 1 / 2)


def _calls(shard: Table, ids: list[str]) -> Array:
    """People by these variants."""
    places = {name: place for place, name in enumerate(_ids(shard))}
    chosen = select(shard, ALL, np.array([places[name] for name in ids]))
    axis = shard.access.axis or 0
    lines = to_dense(chosen.read(axis, 0, chosen.shape[axis]))
    return lines.T if axis else lines


def autosomal(table: Table, autosomes: int | None) -> Table:
    """Sex chromosomes tell sexes apart, and mitochondria haplogroups, which would hide ancestry."""
    variants = table.schema.variants
    if variants is None or (is_kept := is_autosomal(variants, autosomes)).all():
        return table
    if not is_kept.any():
        raise InputError(
            "Every variant is on X, Y or MT, which a fit leaves out.",
            "To use them, choose them with open_data's `columns`.",
        )
    count = len(is_kept) - int(is_kept.sum())
    message = f"Left out {count:,} variant(s) on X, Y or MT, as plink2 does."
    if autosomes is None and any(map(str.isdecimal, variants[~is_kept, CHROMOSOME])):
        message += (
            " Unless they are human, give the number of autosomes (--chr-set, or autosomes=)."
        )
    warnings.warn(message, stacklevel=2)
    return select(table, ALL, np.flatnonzero(is_kept))
