"""rgdfast info."""

from argparse import Namespace

import rgdfast as rf
from rgdfast._cli import display, flags
from rgdfast._cli.flags import Flag
from rgdfast._config import configuration

FLAGS = {"inputs": (Flag("model", metavar="MODEL", nargs="?"),), "outputs": (flags.JSON,)}


def run(arguments: Namespace) -> int:
    if arguments.model is not None:
        _describe_model(arguments.model, arguments.json)
    elif arguments.json:
        display.print_json(configuration())
    else:
        rf.show_config()
    return display.Exit.DONE


def _describe_model(path: str, as_json: bool) -> None:
    model = rf.load(path)
    if as_json:
        described = {"estimator": type(model).__name__, "parameters": model.get_params()}
        display.print_json(described | display.attributes(model))
        return
    display.say(repr(model))
    if hasattr(model, "correlations_"):
        display.print_cca(model)
    else:
        display.print_pca(model)
