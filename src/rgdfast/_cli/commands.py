"""One function for each command. Each returns the exit code."""

import os
from argparse import Namespace
from typing import Any

import numpy as np

import rgdfast as rf
from rgdfast._checks import optional
from rgdfast._cli import display, plink
from rgdfast._data.annotated import row_annotation
from rgdfast._errors import InputError
from rgdfast._io.folders import shards_at
from rgdfast._io.formats import expand, format_of
from rgdfast._io.opening import open_table, to_be_scored
from rgdfast._io.pairing import require_paired
from rgdfast._io.request import Files
from rgdfast._io.write.atomic import SCORE_SUFFIXES, atomically, names_a_folder, refuse_overwriting
from rgdfast._runtime.context import Context

BAD_INPUT, NOT_CONVERGED = 2, 3  # exit codes
PLOT_SUFFIXES = (".png", ".pdf", ".svg")
MOST_COLOURS = 12
MOST_LABELS_READ = 10**6  # to colour a plot by


def files(paths: Any, arguments: Namespace, **changes: Any) -> Any:
    names: tuple[str, ...] = "columns", "exclude", "key", "header", "decimal", "encoding"
    names += "sep", "rows", "transpose", "missing_marks", "skip_lines", "keep_rows"
    return rf.open_data(paths, **{name: getattr(arguments, name) for name in names} | changes)


def estimator(kind: Any, arguments: Namespace) -> Any:
    model = kind()
    given = vars(arguments).keys() & model.get_params().keys()
    return model.set_params(**{name: getattr(arguments, name) for name in given})


def _check_outputs(inputs: list[str], *outputs: tuple[str | None, tuple[str, ...]]) -> None:
    """Before any work is done, so that none is lost."""
    paths, seen = tuple(expand(tuple(inputs))), set()
    for path, suffixes in outputs:
        if path is None:
            continue
        refuse_overwriting(path, paths)
        real = os.path.realpath(path)
        is_folder = suffixes == SCORE_SUFFIXES and names_a_folder(path)
        if not (is_folder or path.lower().endswith(suffixes)):
            raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")
        if not os.path.isdir(os.path.dirname(real)):
            raise ValueError(f"Cannot write {path}: its folder does not exist.")
        if real in seen:
            raise ValueError(f"{path} is named for two outputs.")
        if suffixes == PLOT_SUFFIXES:
            optional("matplotlib", "plot")
        seen.add(real)


def _draw(path: str, model: Any, scores: Any, groups: Any) -> None:
    figure = optional("matplotlib.figure", "plot").Figure((10, 7.5), layout="constrained")
    axes = [panel.subplots() for panel in figure.subfigures(2, 2).ravel()]
    rf.plot.scree(model, axes[0])
    shares = getattr(model, "explained_variance_ratio_", None)
    rf.plot.scores(scores, ax=axes[1], color=groups, shares=shares)
    rf.plot.loadings(model, axes[2])
    if model.n_components_ > 1 and len(model.report_.history) < 3:
        rf.plot.loadings(model, axes[3], component=1)
    else:
        rf.plot.convergence(model, axes[3])
    with atomically(path) as file:
        figure.savefig(file, format=path[-3:].lower(), dpi=110)


def _groups(table: Any) -> Any:
    """Row labels, if they name a few groups."""
    labels = table.row_labels() if table.shape[0] <= MOST_LABELS_READ else None
    if labels is None:
        return None
    most = min(MOST_COLOURS, len(labels.values) // 2)
    return labels.values if 1 < len(set(labels.values)) <= most else None


def _finish(model: Any, arguments: Namespace, left_out: tuple[str, ...], tests: Any = None) -> int:
    if arguments.json:
        fields = display.attributes(model) | {"columns_left_out": left_out}
        display.print_json(fields if tests is None else fields | {"significance": tests})
    else:
        display.print_model(model, left_out, tests)
    return 0 if model.report_.converged else NOT_CONVERGED


def _context(arguments: Namespace) -> Context:
    return Context(arguments.n_threads, arguments.memory, "auto")


def pca(arguments: Namespace) -> int:
    outputs = (
        (arguments.output, (".npz",)),
        (arguments.scores, SCORE_SUFFIXES),
        (arguments.plot, PLOT_SUFFIXES),
        *((path, plink.SUFFIXES) for path in plink.output_paths(arguments.plink)),
    )
    _check_outputs(
        [*arguments.inputs, *filter(None, [arguments.keep, arguments.extract])], *outputs
    )
    model = estimator(rf.PCA, arguments)
    X = files(arguments.inputs, arguments)
    if arguments.scores:
        X = to_be_scored(X, arguments.scores)
    with _context(arguments) as context:
        table = plink.open_filtered(X, arguments, context)
        if arguments.plink:
            plink.set_plink_options(model, table)
        colors = row_annotation(table, arguments.color) if arguments.color else None
        fitted = model.fit_table(table, context)
        if arguments.output:
            model.save(arguments.output)
        if arguments.plink:
            plink.write_outputs(arguments.plink, model, fitted)
        if arguments.scores:
            fitted.projection.scores(
                fitted.table, context, arguments.scores, arguments.carry, arguments.dtype
            )
        if arguments.plot:
            colors = _groups(table) if colors is None else colors
            _draw(arguments.plot, model, _first_scores(fitted), colors)
    return _finish(model, arguments, table.schema.left_out)


def _first_scores(fitted: Any) -> Any:
    table, whole, context = fitted.table, fitted.projection, fitted.context
    gains = None if whole.gains is None else whole.gains[:2]
    return whole._replace(axes=whole.axes[:2], variances=whole.variances[:2], gains=gains).scores(
        table, context
    )


def _confounds(path: str | None, arguments: Namespace) -> Any:
    return path and files(path, arguments, columns=arguments.confound_columns, exclude=(), key=None)


def _cca_inputs(paths: list[str], arguments: Namespace) -> tuple[Any, Any, Any]:
    """X, Y and any confounds."""
    X = files(paths[0], arguments)
    if arguments.groups and _has_columns(X):
        X = X._replace(exclude=(*X.exclude, arguments.groups))
    exclude = arguments.exclude if arguments.y_exclude is None else arguments.y_exclude
    Y = files(
        paths[1], arguments, columns=arguments.y_columns, exclude=exclude, key=arguments.y_key
    )
    confounds = _confounds(paths[2] if len(paths) > 2 else None, arguments)
    return X, Y, confounds


def _has_columns(X: Files) -> bool:
    kind = format_of(shards_at(expand(X.patterns)[0])[0], X)
    return kind is not None and kind.has_columns


def _related_rows(X: Files, name: str, context: Context) -> list[Any]:
    """A column that lies beside X's numbers, with None where a cell is absent."""
    from rgdfast._io.write.carrying import carried, names_to_carry, shards_of

    table = open_table(X._replace(label_column=name), context)
    try:
        names = names_to_carry(shards_of(table), name)
    except InputError:
        raise ValueError(f"--groups names {name!r}, but X has no such column.") from None
    labels = (label for batch in carried(table, names) for label in batch[name].to_pylist())
    return [None if label in X.absent_cells else label for label in labels]


def _permutation_test(model: Any, paths: list[str], arguments: Namespace) -> Any:
    X, Y, confounds = _cca_inputs(arguments.held_out or paths, arguments)
    options = {"confounds": confounds, "held_out": bool(arguments.held_out)}
    if arguments.groups:
        options["groups"] = _related_rows(X, arguments.groups, _context(arguments))
    if arguments.permutations is not None:
        options["permutations"] = arguments.permutations
    return model.significance(X, Y, **options)


def cca(arguments: Namespace) -> int:
    from rgdfast._api.pairs import open_confounds

    paths = [path for path in (arguments.x, arguments.y, arguments.confounds) if path]
    if arguments.held_out and len(arguments.held_out) != len(paths):
        raise ValueError("--held-out takes X and Y, and the confounds if there are --confounds.")
    scores = [(path, SCORE_SUFFIXES) for path in arguments.scores or ()]
    _check_outputs(
        [*paths, *(arguments.held_out or ())],
        (arguments.output, (".npz",)),
        (arguments.plot, PLOT_SUFFIXES),
        *scores,
    )
    X, Y, confounds = _cca_inputs(paths, arguments)
    model = estimator(rf.CCA, arguments)
    with _context(arguments) as context:
        x, y = open_table(X, context, arguments.x), open_table(Y, context, arguments.y)
        require_paired(x, y)
        table = confounds and open_confounds(confounds, context, (x, y))
        model.fit_tables(x, y, context, confounds=table)
    if arguments.output:
        model.save(arguments.output)
    if arguments.scores:
        model.transform(X, Y, out=arguments.scores, confounds=confounds)
    if arguments.plot:
        _draw(arguments.plot, model, model.transform(X, confounds=confounds), _groups(x))
    left_out = [name for own in (x, y, table) if own for name in own.schema.left_out]
    if arguments.permutations is None and not (arguments.groups or arguments.held_out):
        return _finish(model, arguments, tuple(left_out))
    return _finish(model, arguments, tuple(left_out), _permutation_test(model, paths, arguments))


def eigh(arguments: Namespace) -> int:
    _check_outputs(
        [path for path in (arguments.a, arguments.b) if path], (arguments.output, (".npz",))
    )
    options = {
        name: getattr(arguments, name)
        for name in ("which", "sigma", "tol", "max_passes", "n_threads", "memory", "random_state")
    }
    result = rf.eigh(
        files(arguments.a, arguments),
        arguments.k,
        B=arguments.b and files(arguments.b, arguments),
        **options,
    )
    if arguments.output:
        with atomically(arguments.output) as file:
            np.savez(file, values=result.values, vectors=result.vectors)
    if arguments.json:
        display.print_json(result._asdict())
    else:
        values = display.formatted(result.values, "#.10g")
        residuals = display.formatted(result.report.residuals, ".1e")
        display.print_table(
            {"pair": range(len(values)), "eigenvalue": values, "residual": residuals}
        )
        display.print_outcome(result.report)
    return 0 if result.report.converged else NOT_CONVERGED


def transform(arguments: Namespace) -> int:
    inputs = [path for path in (arguments.model, *arguments.inputs, arguments.confounds) if path]
    _check_outputs(inputs, (arguments.output, SCORE_SUFFIXES))
    model = rf.load(arguments.model).set_params(
        n_threads=arguments.n_threads, memory=arguments.memory
    )
    X = files(arguments.inputs, arguments)
    counts: dict[str, int] = {}
    if hasattr(model, "scoring"):
        if arguments.confounds:
            raise ValueError(f"--confounds is for CCA, and {arguments.model} is a PCA.")
        table, projection, context, match, _ = model.scoring(X, arguments.least_squares)
        projection.scores(table, context, arguments.output, arguments.carry, arguments.dtype)
        counts = match.counts() if match else {"matched": table.shape[1], "flipped": 0, "absent": 0}
    elif arguments.least_squares or arguments.carry or arguments.dtype:
        flags = "--least-squares, --carry and --dtype"
        raise ValueError(f"{flags} are for PCA, and {arguments.model} is a CCA.")
    else:
        model.transform(
            X, out=arguments.output, confounds=_confounds(arguments.confounds, arguments)
        )
    if arguments.json:
        written = {"output": arguments.output, "n_components": model.n_components_}
        display.print_json(written | counts)
    else:
        display.print_names("Columns", getattr(model, "feature_names_in_", None))
        if counts and hasattr(model, "feature_names_in_"):
            print(", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()))
        print(f"Wrote {model.n_components_} scores for each row to {arguments.output}")
    return 0


def info(arguments: Namespace) -> int:
    if arguments.model is None:
        from rgdfast._config import configuration

        if arguments.json:
            display.print_json(configuration())
        else:
            rf.show_config()
        return 0
    model = rf.load(arguments.model)
    if arguments.json:
        described = {"estimator": type(model).__name__, "parameters": model.get_params()}
        display.print_json(described | display.attributes(model))
    else:
        print(repr(model))
        display.print_model(model)
    return 0
