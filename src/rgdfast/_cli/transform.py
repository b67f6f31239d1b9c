"""rgdfast transform."""

from argparse import Namespace
from typing import TYPE_CHECKING

from rgdfast._api.loading import load
from rgdfast._api.model import PrincipalComponents
from rgdfast._cli import display, flags
from rgdfast._cli.flags import SCORE_TARGETS, Flag, switch, yes_or_no
from rgdfast._data.joined import SOURCE
from rgdfast._io.formats import suffix_of
from rgdfast._io.opening import carrying
from rgdfast._io.write.outputs import SCORE_SUFFIXES, destination, names_a_folder

if TYPE_CHECKING:
    from rgdfast._io.write.score_folders import Resumable

FLAGS = {
    "inputs": (
        Flag("model", metavar="MODEL", reads=True),
        flags.inputs(),
        *flags.CONFOUNDS,
    ),
    "outputs": (
        Flag("-o --output", SCORE_TARGETS, required=True, metavar="FILE", writes=SCORE_SUFFIXES),
        *flags.SCORING,
        yes_or_no(
            "--least-squares",
            "fit scores to the values that a row has (default: around missing calls)",
        ),
        switch("--unshrink", "correct the scores of rows that took no part in the fit"),
        flags.JSON,
    ),
    "reading": flags.READING,
    "running": (*flags.RUNNING, flags.SCHEDULER),
}


def run(arguments: Namespace) -> int:
    model = load(arguments.model).set_params(**flags.options(flags.RUNNING, arguments))
    folder = _resumable(arguments)
    X = flags.data(folder.to_open if folder else arguments.inputs, arguments)
    out, done = (folder, len(folder.done)) if folder else (arguments.output, 0)
    counts: dict[str, int] = {}
    if isinstance(model, PrincipalComponents):
        if arguments.confounds:
            raise ValueError(f"--confounds is for CCA, and {arguments.model} is a PCA.")
        table, projection, context, match, _ = model.scoring(
            carrying(X, arguments.carry), arguments.least_squares, arguments.unshrink
        )
        context.note_inputs(*arguments.files_read)
        projection.scores(table, context, out, arguments.carry, arguments.dtype)
        counts = match.counts() if match else {"matched": table.shape[1], "flipped": 0, "absent": 0}
    elif arguments.least_squares or arguments.unshrink or arguments.carry or arguments.dtype:
        named = "--least-squares, --unshrink, --carry and --dtype"
        raise ValueError(f"{named} are for PCA, and {arguments.model} is a CCA.")
    else:
        confounds = flags.confounds_in(arguments.confounds, arguments)
        model.transform(X, out=out, confounds=confounds)
    if arguments.json:
        written = {"output": arguments.output, "n_components": model.n_components_, "reused": done}
        display.print_json(written | counts)
    else:
        display.print_names("Columns", getattr(model, "feature_names_in_", None))
        if counts and hasattr(model, "feature_names_in_"):
            print(", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()))
        display.say(f"Wrote {model.n_components_} scores for each row to {arguments.output}")
        if done:
            display.say(f"Shards that were already done: {done:,}")
    return display.Exit.DONE


def _resumable(arguments: Namespace) -> "Resumable | None":
    """The output, if it is a folder in which each shard's scores depend on that shard alone."""
    folder = destination(arguments.output)
    is_joint = arguments.rows or arguments.transpose or arguments.confounds
    is_joint = is_joint or arguments.join == "inner" or SOURCE in (arguments.carry or ())
    if is_joint or not names_a_folder(folder):
        return None
    from rgdfast._io.collection import paths_of
    from rgdfast._io.write.score_folders import Resumable
    from rgdfast._io.write.stamps import Source

    paths = paths_of(flags.data(arguments.inputs, arguments))
    if suffix_of(paths[0]) == ".bed":  # whose files may be joined side by side
        return None
    model = Source(arguments.model)
    settings = flags.settings_digest(arguments, model.content() or model.state)
    # A cluster's client does not read the shards.
    return Resumable(folder, paths, settings, reads_content=arguments.client is None)
