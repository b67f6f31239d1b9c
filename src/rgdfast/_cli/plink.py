"""PLINK's filters and output files, for the pca command."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from rgdfast._api.model import Scoring
from rgdfast._api.pca import PCA
from rgdfast._checks import Array
from rgdfast._data.table import Labels, Table, spans
from rgdfast._data.variants import (
    CHROMOSOME,
    COUNTED_ALLELE,
    ID,
    OTHER_ALLELE,
    PLOIDY,
    chromosome_names,
    is_unseen,
)
from rgdfast._data.views import ALL, select
from rgdfast._io.genotypes.sets import autosomal, require_distinct_people
from rgdfast._io.holding import held_if_costly
from rgdfast._io.opening import open_table
from rgdfast._io.paths import open_decompressed
from rgdfast._io.request import Files
from rgdfast._io.selecting import positions
from rgdfast._io.shard import reading
from rgdfast._io.write.outputs import Outputs
from rgdfast._prepare.stage import Stage
from rgdfast._runtime.context import Context
from rgdfast._runtime.team import Team
from rgdfast.select import CommonVariants

FILTERS = "keep", "extract", "geno", "maf"
SUFFIXES = ".eigenval", ".eigenvec", ".eigenvec.allele", ".afreq"
SITE = "#CHROM", "ID", "REF", "ALT"
DEFAULT_COMPONENTS = 10  # plink2's
VALUES_AT_ONCE = 1 << 16  # that are turned into text


def open_filtered(request: Files, arguments: Namespace, context: Context, model: PCA) -> Table:
    """In PLINK's order, so that call rates and frequencies are those of the people who are kept.

    --geno and --maf become the model's `features`.
    """
    filters = [name for name in FILTERS if getattr(arguments, name) is not None]
    # It is held only once it is filtered.
    table = open_table(request, context, scoring=bool(filters), thinned=model.features is not None)
    if table.schema.variants is None and (filters or arguments.plink):
        flag = filters[0] if filters else "plink"
        raise ValueError(f"--{flag} is for the people and variants of .bed files.")
    if not filters:
        return table
    if arguments.keep is not None:
        table = select(table, _passing(_is_kept(table, arguments.keep), "people", "--keep"))
    if arguments.extract is not None:
        is_named = _is_extracted(table, arguments.extract)
        table = select(table, ALL, _passing(is_named, "variants", "--extract"))
    if request.selection[1] is None:
        table = autosomal(table, request.autosomes)
    require_distinct_people(table)
    if arguments.geno is None and arguments.maf is None:
        return held_if_costly(table, context)
    if isinstance(model.features, Stage):
        raise ValueError("--variable-genes cannot be combined with --geno or --maf.")
    if model.features is not None:  # the rule takes their place
        table = select(table, ALL, positions(table, 1, model.features, "features"))
    model.features = CommonVariants(maf=arguments.maf, geno=arguments.geno)
    return table


def _passing(mask: Array, noun: str, flags: str) -> Array | slice:
    if not mask.any():
        raise ValueError(f"No {noun} are left after {flags}.")
    return ALL if mask.all() else np.flatnonzero(mask)


def _people(table: Table) -> Labels:
    labels = table.row_labels()
    assert labels is not None
    return labels


def _variants(table: Table) -> Array:
    assert table.schema.variants is not None
    return table.schema.variants


def _read(path: str) -> str:
    with reading(path), open_decompressed(path) as file:
        return file.read().decode("utf-8-sig", "replace")


def _is_kept(table: Table, path: str) -> Array:
    """A line starts with a family and an individual ID. The second by itself is of family 0."""
    lines = [words for line in _read(path).splitlines() if (words := line.split())]
    has_families = not (lines and lines[0][0] == "#IID")
    keys = {" ".join(w[:2]) if has_families and len(w) > 1 else f"0 {w[0]}" for w in lines}
    return np.fromiter(map(keys.__contains__, _people(table).keys()), bool)


def _is_extracted(table: Table, path: str) -> Array:
    ids = set(_read(path).split())
    return np.fromiter(map(ids.__contains__, _variants(table)[:, ID]), bool)


def set_plink_options(model: PCA, table: Table) -> None:
    changes_values = model.normalize is not None or model.log1p or model.clip is not None
    names_features = not isinstance(model.features, CommonVariants | None)
    if model.scale is True or not model.center or changes_values or names_features:
        raise ValueError("--plink centres and scales as plink2 does, and takes no other transform.")
    model.scale = "binomial"
    if model.n_components is None:
        model.n_components = min(DEFAULT_COMPONENTS, *table.shape)


def write_outputs(prefix: str, model: PCA, fitted: Scoring, autosomes: int | None) -> None:
    """The eigenpairs of Z Z' / m, for m variants, the weights of both alleles, and their frequencies."""
    table, m, k = fitted.table, fitted.table.shape[1], model.n_components_
    singular_values = model.singular_values_
    values = "".join(f"{value:.6g}\n" for value in singular_values**2 / m)

    vectors = fitted.left_vectors
    if vectors is None:  # u = Z v / s
        inverses = 1 / np.where(singular_values > 0, singular_values, np.inf)
        of_filled_calls = fitted.projection._replace(gains=inverses, least_squares=False)
        vectors = of_filled_calls.scores(table, fitted.context)
    people = np.stack(list(_people(table).columns().values()), axis=1)

    sites = _sites(_variants(table), autosomes)
    frequencies = fitted.projection.scaling.mean[:, None] / PLOIDY
    components = [f"PC{number}" for number in range(1, k + 1)]
    tables = (
        _Text(["#FID", "IID", *components], len(people), lambda own: (people[own], vectors[own])),
        _Text([*SITE, "A1", *components], m, partial(_allele_rows, sites, fitted.projection.axes)),
        _Text([*SITE, "ALT_FREQS"], m, lambda own: (sites[own], frequencies[own])),
    )
    outputs = Outputs(fitted.context.inputs)
    with outputs.create(prefix + SUFFIXES[0], sync=False) as file:
        file.write(values.encode())
    for suffix, text in zip(SUFFIXES[1:], tables, strict=True):
        with outputs.create(prefix + suffix, sync=False) as file:
            text.write(file, fitted.context.threads())


def _sites(variants: Array, autosomes: int | None) -> Array:
    """The fields of SITE, as plink2 spells them."""
    sites = variants[:, [CHROMOSOME, ID, OTHER_ALLELE, COUNTED_ALLELE]]
    sites[:, 0] = chromosome_names(variants, autosomes)
    alleles = sites[:, -2:]
    alleles[is_unseen(alleles)] = "."
    return sites


def _allele_rows(sites: Array, axes: Array, own: slice) -> tuple[Array, Array]:
    """Two lines for each variant. plink2 gives REF v sqrt(m) / 2, where v is ALT's loading."""
    site = range(len(SITE))
    both_lines = [*site, SITE.index("REF"), *site, SITE.index("ALT")]
    weights = axes[:, own].T * (len(sites) ** 0.5 / 2)
    return (
        sites[own][:, both_lines].reshape(-1, len(SITE) + 1),
        np.hstack([weights, -weights]).reshape(-1, len(axes)),
    )


class _Text(NamedTuple):
    """A table with tabs between its columns."""

    headings: list[str]
    length: int  # in people or variants
    rows: Callable[[slice], tuple[Array, Array]]  # theirs: the columns of text, and of numbers

    def write(self, file: IO[bytes], threads: int) -> None:
        from rgdfast._io.write.numbers_as_text import tabulated  # which imports pyarrow

        pieces = list(spans(0, self.length, 1 + VALUES_AT_ONCE // len(self.headings)))
        team = Team(len(pieces))

        def write_pieces() -> None:
            for part in team.parts:
                text = tabulated(*self.rows(pieces[part]))
                with team.in_turn(part):
                    file.write(text)

        file.write("\t".join(self.headings).encode() + b"\n")
        team.run(write_pieces, min(threads, len(pieces)))
