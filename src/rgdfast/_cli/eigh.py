"""rgdfast eigh."""

from argparse import Namespace

import numpy as np

from rgdfast._api.eigh import eigh
from rgdfast._cli import display, flags
from rgdfast._cli.flags import Flag
from rgdfast._io.write.outputs import Outputs

WANTED = (
    Flag("-k", "how many pairs", type=int, required=True),
    Flag("--which", choices=["largest", "smallest", "both"], default="largest"),
    Flag("--sigma", "find the eigenvalues nearest this number", type=float),
)
FLAGS = {
    "inputs": (Flag("a", metavar="A", reads=True), Flag("b", metavar="B", nargs="?", reads=True)),
    "the pairs": WANTED,
    "outputs": (
        Flag("-o --output", "save values and vectors", metavar="FILE.npz", writes=(".npz",)),
        flags.JSON,
    ),
    "reading": flags.READING,
    "running": flags.SOLVING + flags.RUNNING,
}


def run(arguments: Namespace) -> int:
    A, B = flags.data(arguments.a, arguments), arguments.b and flags.data(arguments.b, arguments)
    result = eigh(A, B=B, **flags.options(WANTED + flags.SOLVING + flags.RUNNING, arguments))
    if arguments.output:
        with Outputs(arguments.files_read).create(arguments.output) as file:
            np.savez(file, values=result.values, vectors=result.vectors)
    if arguments.json:
        display.print_json(result._asdict())
    else:
        values = display.formatted(result.values, "#.10g")
        display.print_solution({"pair": range(len(values)), "eigenvalue": values}, result.report)
    return display.exit_code(result.report)
