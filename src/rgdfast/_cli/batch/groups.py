"""rgdfast batch --by: one table of models, with a row for each group, and one of scores."""

import json
from argparse import Namespace

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rgdfast._api.grouped import GroupedFits
from rgdfast._checks import Array
from rgdfast._cli import display, flags
from rgdfast._cli.batch.folder import alone_in
from rgdfast._io.opening import to_be_scored
from rgdfast._io.write.carrying import names_to_carry, shards_of
from rgdfast._io.write.outputs import Outputs, make_folder
from rgdfast._io.write.score_files import Layout, refuse_carrying, score_file
from rgdfast._io.write.score_tables import MODEL, model_digest
from rgdfast._problems.many.wanted import Wanted
from rgdfast._system import join_path

COLUMNS = b"rgdfast.columns"  # the key, in the metadata of the models, of the columns' names
HANDLED = {"n_components", "center", "scale", "missing"}  # of a model's flags


def fit_groups(arguments: Namespace, known: list[flags.Flag]) -> int:
    wanted, folder = _wanted(arguments, known), arguments.out_dir
    models = join_path(folder, "models.parquet")
    scores = join_path(folder, f"scores.{arguments.scores or 'parquet'}")
    if arguments.scores == "npy":
        refuse_carrying(arguments.carry, "a .npy file")
    with flags.context_for(arguments) as context:
        X = to_be_scored(flags.data(arguments.inputs, arguments))  # its keys do not tell rows apart
        found = GroupedFits(X, arguments.by, wanted, context)
        fits, outputs = found.fits, Outputs(context.inputs)
        outputs.check(models, scores)
        layout = Layout(
            names=lambda: np.array([f"pca{index}" for index in range(len(found.blank))]),
            width=len(found.blank),
            dtype=np.dtype(arguments.dtype or found.blank.dtype),
            carry=None if arguments.scores == "npy" else _carried(found, arguments),
            group_bytes=context.block_bytes / 2,
            model=(fits.components, fits.means, fits.scales),
        )
        make_folder(folder)
        # The models appear straight after the scores, and both have the same digest.
        with alone_in(folder), outputs.create(models) as file:
            parquet.write_table(_models(found, model_digest(layout.model)), file)
            with score_file(scores, found.table, layout, context.inputs) as out:
                found.write_scores(out)
    return _report(found, arguments, models, scores)


def _wanted(arguments: Namespace, known: list[flags.Flag]) -> Wanted:
    for flag in (*flags.PCA_MODEL, *flags.SOLVING, flags.SCHEDULER):
        value = getattr(arguments, flag.name)
        is_usual = value is None or value is False or value == flag.grammar.get("default")
        if not (is_usual or flag.name in HANDLED) or value == "binomial":
            raise ValueError(f"{flags.as_flag(known, flag.name, value)} cannot be used with --by.")
    if arguments.n_components is None:
        raise ValueError("--by needs -k.")
    return Wanted(
        arguments.n_components, arguments.center, arguments.scale, arguments.missing
    ).checked()


def _carried(found: GroupedFits, arguments: Namespace) -> list[str]:
    """The keys, and then the rows' labels or what the user names."""
    return list(
        dict.fromkeys(arguments.by + names_to_carry(shards_of(found.table), arguments.carry))
    )


def _models(found: GroupedFits, digest: bytes) -> pa.Table:
    fits, keys, names = found.fits, found.groups.keys, found.table.schema.names
    columns = {
        "ok": fits.counts > 0,
        "n_samples": found.groups.sizes[found.groups.order],
        "n_components": fits.counts,
        "explained_variance": _lists(fits.variances),
        "explained_variance_ratio": _lists(fits.ratios),
        "mean": _lists(fits.means if fits.center else fits.means * 0),
        "scale": _lists(fits.scales),
        "components": _lists(fits.components),
        "error": pa.array(fits.errors, pa.string()),
    }
    headings = [f"{name}_key" if name in columns else name for name in keys.column_names]
    metadata = {MODEL: digest, COLUMNS: json.dumps(None if names is None else names.tolist())}
    return pa.table([*keys.columns, *columns.values()], [*headings, *columns], metadata=metadata)


def _lists(array: Array) -> pa.Array:
    cells = pa.array(array.reshape(-1))
    for size in array.shape[:0:-1]:
        cells = pa.FixedSizeListArray.from_arrays(cells, size)
    return cells


def _report(found: GroupedFits, arguments: Namespace, models: str, scores: str) -> int:
    failed, total = np.flatnonzero(found.fits.counts == 0), len(found.fits.counts)
    counts = {"ok": total - len(failed), "failed": len(failed)}
    schema = found.table.schema
    if arguments.json:
        columns = {"columns": schema.names, "columns_left_out": schema.left_out}
        display.print_json({"models": models, "scores": scores, "counts": counts} | columns)
    else:
        keys = found.keys() if len(failed) else []
        for index in failed[: display.MOST_ERRORS_SHOWN]:
            display.complain(f"{keys[index]}: failed: {found.fits.errors[index]}")
        display.print_names("Columns", None if schema.names is None else list(schema.names))
        display.print_names("Left out", schema.left_out)
        display.say(f"{total} groups: {display.tally(counts)}. See {models} and {scores}")
    return display.exit_code_of_many(counts)
