"""rgdfast pca."""

from argparse import Namespace

from rgdfast import select
from rgdfast._api.model import Scoring
from rgdfast._api.pca import PCA
from rgdfast._checks import Array
from rgdfast._cli import display, figure, flags, plink
from rgdfast._cli.flags import SCORE_TARGETS, Flag, share
from rgdfast._data.annotated import row_annotation
from rgdfast._data.table import Table
from rgdfast._io.opening import to_be_scored
from rgdfast._io.write.outputs import SCORE_SUFFIXES

FLAGS = {
    "inputs": (flags.inputs(),),
    "the model": (
        *flags.PCA_MODEL,
        Flag(
            "--variable-genes", "in place of --features, the N most variable", type=int, metavar="N"
        ),
        Flag(
            "--batch",
            "rank those within each value of this column of obs, or source",
            metavar="NAME",
        ),
    ),
    "outputs": (
        *flags.FIT_OUTPUTS,
        Flag("--color", "colour the plot by a column of obs, or source", metavar="COLUMN"),
        Flag("--scores", f"write them, as {SCORE_TARGETS}", metavar="FILE", writes=SCORE_SUFFIXES),
        *flags.SCORING,
    ),
    "genotypes, with PLINK's meanings": (
        Flag("--keep", "the people to use, by FID and IID", metavar="FILE", reads=True),
        Flag("--extract", "the variants to use, by ID", metavar="FILE", reads=True),
        Flag("--geno", "the most missing calls, as a share", type=share, metavar="F"),
        Flag("--maf", "the least minor allele frequency", type=share, metavar="F"),
        Flag(
            "--plink",
            f"write {', '.join(plink.SUFFIXES)}",
            metavar="PREFIX",
            writes=plink.SUFFIXES,
            is_prefix=True,
        ),
    ),
    "reading": flags.READING,
    "running": (*flags.SOLVING, *flags.RUNNING, flags.SCHEDULER),
}


def run(arguments: Namespace) -> int:
    model, X = flags.estimator(PCA, arguments), flags.data(arguments.inputs, arguments)
    if arguments.variable_genes is not None:
        if model.features is not None:
            raise ValueError("Choose the genes with --features or --variable-genes, not both.")
        model.features = select.VariableGenes(arguments.variable_genes, batch=arguments.batch)
    elif arguments.batch:
        raise ValueError("--batch is for --variable-genes.")
    if arguments.scores:
        X = to_be_scored(X, arguments.scores, arguments.carry)
    with flags.context_for(arguments) as context:
        table = plink.open_filtered(X, arguments, context, model)
        _refuse_a_count(model.features, table)
        if arguments.plink:
            plink.set_plink_options(model, table)
        colors = row_annotation(table, arguments.color) if arguments.color else None
        fitted = model.fit_table(table, context)
        if arguments.output:
            model.save(arguments.output)
        if arguments.plink:
            plink.write_outputs(arguments.plink, model, fitted, X.autosomes)
        if arguments.scores:
            fitted.projection.scores(
                fitted.table, context, arguments.scores, arguments.carry, arguments.dtype
            )
        if arguments.plot:
            colors = figure.groups(table) if colors is None else colors
            figure.draw(arguments.plot, model, _first_two_scores(fitted), colors, context.inputs)
    if arguments.json:
        display.print_json(display.attributes(model) | {"columns_left_out": table.schema.left_out})
    else:
        display.print_pca(model, table.schema.left_out)
    return display.exit_code(model.report_)


def _refuse_a_count(features: object, table: Table) -> None:
    names = () if table.schema.names is None else table.schema.names
    if isinstance(features, str) and features.isdecimal() and features not in names:
        raise ValueError(
            f"--features takes names, and no column is called {features}. For that many genes, "
            f"use --variable-genes {features}."
        )


def _first_two_scores(fitted: Scoring) -> Array:
    whole = fitted.projection
    gains = None if whole.gains is None else whole.gains[:2]
    first = whole._replace(axes=whole.axes[:2], variances=whole.variances[:2], gains=gains)
    first = first._replace(least_share=0.0)  # a plot is where a failed sample is found
    return first.scores(fitted.table, fitted.context)
