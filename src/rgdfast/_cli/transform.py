"""rgdfast transform."""

from argparse import Namespace

from rgdfast._api.loading import load
from rgdfast._api.model import PrincipalComponents
from rgdfast._cli import display, flags
from rgdfast._cli.flags import SCORE_TARGETS, Flag, switch
from rgdfast._io.write.outputs import SCORE_SUFFIXES

FLAGS = {
    "inputs": (
        Flag("model", metavar="MODEL", reads=True),
        Flag("inputs", "files or globs", nargs="+", metavar="INPUT", reads=True),
        *flags.CONFOUNDS,
    ),
    "outputs": (
        Flag("-o --output", SCORE_TARGETS, required=True, metavar="FILE", writes=SCORE_SUFFIXES),
        *flags.SCORING,
        switch("--least-squares", "fit the scores to the values that a row has"),
        flags.JSON,
    ),
    "reading": flags.READING,
    "running": flags.RUNNING,
}


def run(arguments: Namespace) -> int:
    model = load(arguments.model).set_params(**flags.options(flags.RUNNING, arguments))
    X = flags.data(arguments.inputs, arguments)
    counts: dict[str, int] = {}
    if isinstance(model, PrincipalComponents):
        if arguments.confounds:
            raise ValueError(f"--confounds is for CCA, and {arguments.model} is a PCA.")
        table, projection, context, match, _ = model.scoring(X, arguments.least_squares)
        context.note_inputs(*arguments.files_read)
        projection.scores(table, context, arguments.output, arguments.carry, arguments.dtype)
        counts = match.counts() if match else {"matched": table.shape[1], "flipped": 0, "absent": 0}
    elif arguments.least_squares or arguments.carry or arguments.dtype:
        named = "--least-squares, --carry and --dtype"
        raise ValueError(f"{named} are for PCA, and {arguments.model} is a CCA.")
    else:
        confounds = flags.confounds_in(arguments.confounds, arguments)
        model.transform(X, out=arguments.output, confounds=confounds)
    if arguments.json:
        written = {"output": arguments.output, "n_components": model.n_components_}
        display.print_json(written | counts)
    else:
        display.print_names("Columns", getattr(model, "feature_names_in_", None))
        if counts and hasattr(model, "feature_names_in_"):
            print(", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()))
        display.say(f"Wrote {model.n_components_} scores for each row to {arguments.output}")
    return display.Exit.DONE
