"""rgdfast cca."""

from argparse import Namespace
from typing import TypeAlias

from rgdfast._api.cca import CCA
from rgdfast._api.pairs import open_confounds
from rgdfast._cli import display, figure, flags
from rgdfast._cli.flags import Flag, name_list
from rgdfast._errors import InputError
from rgdfast._io.folders import shards_at
from rgdfast._io.formats import expand, format_of
from rgdfast._io.opening import open_table
from rgdfast._io.pairing import require_paired
from rgdfast._io.request import Files
from rgdfast._io.write.outputs import SCORE_SUFFIXES
from rgdfast._runtime.context import Context
from rgdfast._stats.significance import Significance

Inputs: TypeAlias = tuple[Files, Files, Files | None]  # X, Y and any confounds

FLAGS = {
    "inputs": (
        Flag("x", "a file, or a quoted glob", metavar="X", reads=True),
        Flag("y", metavar="Y", reads=True),
        *flags.CONFOUNDS,
    ),
    "the model": (
        Flag("-k", "how many pairs", type=int, default=2, dest="n_components", metavar="K"),
        Flag("--ridge", type=float, default=0.0),
        *flags.FITTING,
    ),
    "testing": (
        Flag("--permutations", "run a permutation test", type=int, metavar="N"),
        Flag("--groups", "a column of X's file that marks related rows", metavar="NAME"),
        Flag("--held-out", "new X, Y and any confounds", nargs="+", metavar="FILE", reads=True),
    ),
    "outputs": (
        *flags.FIT_OUTPUTS,
        Flag("--scores", "write X's and Y's", nargs=2, metavar="FILE", writes=SCORE_SUFFIXES),
    ),
    "reading": (
        *flags.READING,
        name_list("--y-columns", "as --columns, which is for X"),
        name_list("--y-exclude", "for Y, in place of --exclude; '' for none"),
        Flag("--y-key", "as --key, which is for X"),
    ),
    "running": flags.SOLVING + flags.RUNNING,
}


def run(arguments: Namespace) -> int:
    paths = [path for path in (arguments.x, arguments.y, arguments.confounds) if path]
    if arguments.held_out and len(arguments.held_out) != len(paths):
        raise ValueError("--held-out takes X and Y, and the confounds if there are --confounds.")
    X, Y, confounds = _inputs(paths, arguments)
    model = flags.estimator(CCA, arguments)
    with flags.context_for(arguments) as context:
        x, y = open_table(X, context, arguments.x), open_table(Y, context, arguments.y)
        require_paired(x, y)
        table = None if confounds is None else open_confounds(confounds, context, (x, y))
        model.fit_tables(x, y, context, confounds=table)
    if arguments.output:
        model.save(arguments.output)
    if arguments.scores:
        model.transform(X, Y, out=arguments.scores, confounds=confounds)
    if arguments.plot:
        scores = model.transform(X, confounds=confounds)
        figure.draw(arguments.plot, model, scores, figure.groups(x), context.inputs)
    left_out = [name for own in (x, y, table) if own for name in own.schema.left_out]
    tests = _permutation_test(model, (X, Y, confounds), arguments)
    if arguments.json:
        fields = display.attributes(model) | {"columns_left_out": left_out}
        display.print_json(fields if tests is None else fields | {"significance": tests})
    else:
        display.print_cca(model, left_out, tests)
    return display.exit_code(model.report_)


def _inputs(paths: list[str], arguments: Namespace) -> Inputs:
    X = flags.data(paths[0], arguments)
    if arguments.groups and _has_columns(X):
        X = X._replace(exclude=(*X.exclude, arguments.groups))
    exclude = arguments.exclude if arguments.y_exclude is None else arguments.y_exclude
    Y = flags.data(
        paths[1], arguments, columns=arguments.y_columns, exclude=exclude, key=arguments.y_key
    )
    return X, Y, flags.confounds_in(paths[2] if len(paths) > 2 else None, arguments)


def _has_columns(X: Files) -> bool:
    kind = format_of(shards_at(expand(X.patterns)[0])[0], X)
    return kind is not None and kind.has_columns


def _permutation_test(model: CCA, fitted: Inputs, arguments: Namespace) -> Significance | None:
    if arguments.permutations is None and not (arguments.groups or arguments.held_out):
        return None
    X, Y, confounds = _inputs(arguments.held_out, arguments) if arguments.held_out else fitted
    groups = None
    if arguments.groups:
        groups = _related_rows(X, arguments.groups, flags.context_for(arguments))
    count = {} if arguments.permutations is None else {"permutations": arguments.permutations}
    is_held_out = bool(arguments.held_out)
    return model.significance(
        X, Y, confounds=confounds, groups=groups, held_out=is_held_out, **count
    )


def _related_rows(X: Files, name: str, context: Context) -> list[object]:
    """A column that lies beside X's numbers, with None where a cell is absent."""
    from rgdfast._io.write.carrying import carried, names_to_carry, shards_of

    table = open_table(X._replace(label_column=name), context)
    try:
        names = names_to_carry(shards_of(table), name)
    except InputError:
        raise ValueError(f"--groups names {name!r}, but X has no such column.") from None
    labels = (label for batch in carried(table, names) for label in batch[name].to_pylist())
    return [None if label in X.absent_cells else label for label in labels]
