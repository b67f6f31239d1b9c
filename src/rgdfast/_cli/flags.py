"""A flag is one line of a table, which gives its grammar, the option that it sets and its files.

Each command's module lists its flags in `FLAGS`. Those that commands share are here. A flag whose
name is a parameter of the estimator is passed to it, and those of `READING` go to `open_data`.
"""

import argparse
import os
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from rgdfast._io.request import Files, open_data
from rgdfast._io.write.outputs import SCORE_SUFFIXES
from rgdfast._runtime.context import Context
from rgdfast._version import __version__

if TYPE_CHECKING:
    from rgdfast._api.base import Estimator

Model = TypeVar("Model", bound="Estimator")

PLOT_SUFFIXES = ".png", ".pdf", ".svg"
SCORE_TARGETS = f"{', '.join(SCORE_SUFFIXES)}, or FOLDER/ for a Parquet file per shard"
NOT_IN_AN_OUTPUT = {"inputs", "model", "files_read", "output", "out_dir"}  # paths, which may move
NOT_IN_AN_OUTPUT |= {"n_threads", "memory", "scheduler", "client", "json", "quiet"}


class Flag:
    """`grammar` is argparse's. A flag that `reads` names inputs, and one that `writes` names
    outputs with one of those suffixes or, if it `is_prefix`, an output for each of them."""

    def __init__(
        self,
        spellings: str,
        help: str | None = None,
        *,
        reads: bool = False,
        writes: tuple[str, ...] = (),
        is_prefix: bool = False,
        **grammar: Any,
    ) -> None:
        self.spellings, self.grammar = spellings.split(), grammar | {"help": help}
        self.reads, self.writes, self.is_prefix = reads, writes, is_prefix
        self.name: str = grammar.get("dest", self.spellings[-1].lstrip("-").replace("-", "_"))

    def paths(self, arguments: Namespace) -> list[str]:
        given = getattr(arguments, self.name)
        if given is None:
            return []
        if self.is_prefix:
            return [given + suffix for suffix in self.writes]
        return [given] if isinstance(given, str) else given


def switch(spellings: str, help: str) -> Flag:
    return Flag(spellings, help, action="store_true")


def yes_or_no(spellings: str, help: str) -> Flag:
    return Flag(spellings, help, action=argparse.BooleanOptionalAction)


def name_list(spellings: str, help: str, default: tuple[()] | None = None) -> Flag:
    return Flag(spellings, help, type=names, metavar="A,B|@FILE", default=default)


def listed(sections: Mapping[str, Iterable[Flag]]) -> list[Flag]:
    return [flag for section in sections.values() for flag in section]


def as_flag(flags: Iterable[Flag], name: str, value: object) -> str:
    """An option of the library, as a command spells it. A value of `...` is left to the user."""
    spelling = "--" + name.replace("_", "-")
    for flag in [flag for flag in flags if flag.name == name]:
        if flag.grammar.get("action") is argparse.BooleanOptionalAction:
            negated = f"--no-{spelling[2:]}"
            if value is ...:
                return f"{spelling} or {negated}"
            return spelling if value else negated
        if "const" not in flag.grammar:
            spelling = flag.spellings[-1]
        elif flag.grammar["const"] == value:
            return flag.spellings[-1]
    return spelling if value is ... or value is True else f"{spelling} {_as_word(value)}"


def _as_word(value: object) -> str:
    """As a flag's type reads it, and quoted for a shell if it has to be."""
    import shlex

    if isinstance(value, range):
        return f"{value[0]}-{value[-1]}" if len(value) > 1 else str(value[0])
    items = value if isinstance(value, list | tuple) else [value]
    return shlex.quote(",".join(map(str, items)))


# The types of values. argparse names them in its errors.


class ListFile(NamedTuple):
    """A value given as @FILE. The command gets the file's lines in its place."""

    path: str

    def lines(self) -> list[str]:
        with open(self.path, encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file if line.strip()]
        if not lines:
            raise ValueError(f"{self.path} lists nothing.")
        return lines


def input_or_list(text: str) -> str | ListFile:
    return ListFile(text[1:]) if text.startswith("@") and not os.path.lexists(text) else text


def count_or_share(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, not {text}")
    return float(text)


def names(text: str) -> list[str] | ListFile:
    """A name that starts with @ is one only if no such file is there."""
    import csv

    if text.startswith("@") and os.path.exists(text[1:]):
        return ListFile(text[1:])
    return next(csv.reader([text], skipinitialspace=True))


def selection(text: str) -> str | list[str] | ListFile:
    """One name may be that of an annotation, so it is not put in a list."""
    given = names(text)
    return given[0] if isinstance(given, list) and len(given) == 1 else given


def row_length(text: str) -> str | float:
    return text if text in ("l2", "median") else float(text)


def features(text: str) -> str | list[str] | ListFile:
    if text.startswith("@"):
        return ListFile(text[1:])
    return names(text) if "," in text else text


def separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def lines(text: str) -> list[int]:
    ranges = (part.partition("-") for part in text.split(","))
    return [n for first, _, last in ranges for n in range(int(first), int(last or first) + 1)]


def inputs(reads: bool = True) -> Flag:
    help = "files or globs, or @FILE for a list with one on each line"
    return Flag("inputs", help, nargs="+", type=input_or_list, metavar="INPUT", reads=reads)


READING = (
    Flag(
        "--columns",
        "the columns to use; or a true/false column of var",
        type=selection,
        metavar="A,B|@FILE",
    ),
    name_list("--exclude", "columns, genes or variants to leave out", default=()),
    Flag(
        "--join",
        "inner keeps the columns that all inputs have",
        choices=["exact", "inner"],
        default="exact",
    ),
    Flag(
        "--chr-set",
        "the species' pairs of autosomes (default: 22)",
        type=int,
        dest="autosomes",
        metavar="N",
    ),
    Flag("--key", "the array in an HDF5, Zarr, .npz or .h5ad file"),
    yes_or_no("--header", "whether a table has a row of names"),
    Flag("--decimal", "a table's decimal mark: . or ,", choices=[".", ","], metavar="MARK"),
    Flag("--encoding", "a table's encoding (default: UTF-8, or as it is marked)"),
    Flag("--sep", "what separates cells: , or ; or tab or space", type=separator),
    Flag(
        "--rows",
        "the labels of the rows to use; or a true/false column of obs; or founders",
        type=selection,
        metavar="A,B|@FILE",
    ),
    switch("--transpose", "each column is a sample"),
    name_list("--missing-marks", "more cells to read as NaN", default=()),
    Flag("--skip-lines", "a table's lines to leave out", type=lines, default=(), metavar="1-3,7"),
    yes_or_no("--keep-rows", "whether rows like Total, and rows of empty cells, are data"),
)
JSON = switch("--json", "print one JSON object")
RUNNING = (
    Flag("--threads", type=int, dest="n_threads", metavar="N"),
    Flag("--memory", "a cap on working memory, such as 2GB", metavar="SIZE"),
)
SCHEDULER = Flag(
    "--scheduler", "of a Dask cluster whose workers see the same files", metavar="tcp://HOST:PORT"
)
SOLVING = (
    Flag("--tol", "the largest relative residual", type=float),
    Flag("--max-passes", "the most reads of the data", type=float, metavar="N"),
    Flag("--seed", type=int, default=0, dest="random_state", metavar="N"),
)
FITTING = (
    switch("--scale", "give each column unit variance"),
    Flag("--missing", "nan, or a code, to fill with column means", type=float, metavar="CODE"),
    Flag("--solver", default="auto"),
)
PCA_MODEL = (
    Flag(
        "-k",
        "how many components, or the share of variance to keep (default: all)",
        type=count_or_share,
        dest="n_components",
        metavar="K",
    ),
    *FITTING,
    Flag(
        "--binomial",
        "scale genotypes by sqrt(2p(1-p))",
        action="store_const",
        const="binomial",
        dest="scale",
    ),
    Flag(
        "--no-center",
        "a truncated SVD",
        action="store_const",
        const=False,
        default=True,
        dest="center",
    ),
    switch("--whiten", "give the scores unit variance"),
    Flag(
        "--normalize",
        "scale each row to length 1, the median sum, or a sum",
        type=row_length,
        metavar="l2|median|SUM",
    ),
    switch("--log1p", "then take log(1 + x)"),
    Flag(
        "--features",
        "then keep these columns; or those in @FILE; or a true/false column of var",
        type=features,
        metavar="A,B",
    ),
    Flag("--clip", "cut standardised values to -C..C", type=float, metavar="C"),
)
FIT_OUTPUTS = (
    Flag("-o --output", "save the model", metavar="MODEL.npz", writes=(".npz",)),
    Flag("--plot", "draw the fit, as .png, .pdf or .svg", metavar="FILE", writes=PLOT_SUFFIXES),
    JSON,
)
SCORING = (
    name_list("--carry", "columns to write beside the scores"),
    Flag("--dtype", "of the scores", choices=["float16", "float32", "float64"]),
)
CONFOUNDS = (
    Flag("--confounds", "columns that a CCA regresses out", metavar="FILE", reads=True),
    name_list("--confound-columns", "the columns of that file to use"),
)


# From the flags' values to the library's arguments.


def options(flags: Iterable[Flag], arguments: Namespace) -> dict[str, Any]:
    return {flag.name: getattr(arguments, flag.name) for flag in flags}


def data(paths: str | list[str], arguments: Namespace, **changes: Any) -> Files:
    return open_data(paths, client=arguments.client, **options(READING, arguments) | changes)


def confounds_in(path: str | None, arguments: Namespace) -> Files | None:
    if path is None:
        return None
    return data(path, arguments, columns=arguments.confound_columns, exclude=(), key=None)


def estimator(kind: type[Model], arguments: Namespace) -> Model:
    model = kind()
    given = vars(arguments).keys() & model.get_params().keys()
    return model.set_params(**{name: getattr(arguments, name) for name in given})


def settings_digest(arguments: Namespace, *others: str) -> str:
    """Of rgdfast's version, and of every flag that could change an output."""
    from rgdfast._io.write.stamps import digest_of

    given = {name: value for name, value in vars(arguments).items() if name not in NOT_IN_AN_OUTPUT}
    return digest_of(__version__, sorted(given.items()), others)


def context_for(arguments: Namespace) -> Context:
    context = Context(arguments.n_threads, arguments.memory, "auto")
    context.note_inputs(*arguments.files_read)
    return context
