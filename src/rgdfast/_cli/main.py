"""From arguments to a command, and from its errors to one line and an exit code.

A command is the module of its name. It has `FLAGS`, by the headings of its help, and
`run(arguments)`, which returns the exit code. `arguments.files_read` has what its flags name, and
`arguments.client` is connected to any `--scheduler`.
"""

import argparse
import errno
import importlib
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NoReturn

from rgdfast import __version__
from rgdfast._checks import optional
from rgdfast._cli.display import Exit, complain, describe_error
from rgdfast._cli.flags import PLOT_SUFFIXES, Flag, ListFile, listed
from rgdfast._io.formats import expand
from rgdfast._io.paths import is_url
from rgdfast._io.write.outputs import SCORE_SUFFIXES, Outputs, destination, names_a_folder
from rgdfast._io.write.termination import Terminated, unwinding_on_sigterm

COMMANDS = {
    "pca": "the principal components of the files' rows, taken together",
    "cca": "the canonical correlations of two views",
    "eigh": "extreme eigenpairs of A v = t B v",
    "transform": "the scores of new rows under a saved model",
    "batch": "a PCA of each file, or of each group of rows; run it again to resume",
    "info": "describe a saved model, or this installation",
}
EXIT_CODES = """exit codes:
  0  done      2  bad input or usage    3  did not converge (outputs are written)
  1  the system failed, as on a full disk"""
USERS_FAULTS = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, None)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{self.prog}: error: {message}. See {self.prog} --help.")
        self.exit(Exit.BAD_INPUT)


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_streams()
    arguments = _parsed(sys.argv[1:] if argv is None else argv)
    with unwinding_on_sigterm():
        return _run(arguments)


def _run(arguments: Namespace) -> int:
    command = importlib.import_module(f"rgdfast._cli.{arguments.command}")
    flags = listed(command.FLAGS)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            arguments.files_read = _files_read(flags, arguments)
            _check_outputs(flags, arguments)
            with _connected(getattr(arguments, "scheduler", None)) as arguments.client:
                code: int = command.run(arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.SYSTEM_FAILED
    except Terminated:
        _say("error", "terminated")
        return Exit.TERMINATED
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return Exit.INTERRUPTED
    except (ValueError, MemoryError, ImportError, OSError) as error:
        _say("error", describe_error(error, flags))
        is_systems = isinstance(error, OSError) and error.errno not in USERS_FAULTS
        return Exit.SYSTEM_FAILED if is_systems else Exit.BAD_INPUT


def _parsed(words: Sequence[str]) -> Namespace:
    """Only the command that is named is imported."""
    top = Parser(
        prog="rgdfast",
        description="Fast PCA, CCA and eigenvectors.",
        epilog=EXIT_CODES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name not in words[:1]:
            continue
        for heading, flags in importlib.import_module(f"rgdfast._cli.{name}").FLAGS.items():
            section = parser.add_argument_group(heading)
            for flag in flags:
                section.add_argument(*flag.spellings, **flag.grammar)
    return top.parse_args(words)


def _connected(scheduler: str | None) -> AbstractContextManager[object]:
    if scheduler is None:
        return nullcontext()
    return optional("distributed", "dask").Client(scheduler, set_as_default=False)


def _files_read(flags: list[Flag], arguments: Namespace) -> list[str]:
    """The files that the flags name. Each @FILE is read, and gives way to its lines."""
    lists: list[str] = []

    def lines(value: object) -> Sequence[object]:
        if not isinstance(value, ListFile):
            return [value]
        lists.append(value.path)
        return value.lines()

    for name, value in vars(arguments).items():
        if isinstance(value, ListFile):
            setattr(arguments, name, lines(value))
        elif isinstance(value, list):
            setattr(arguments, name, [line for item in value for line in lines(item)])
    patterns = (path for flag in flags if flag.reads for path in flag.paths(arguments))
    return expand(tuple(patterns)) + lists


def _check_outputs(flags: list[Flag], arguments: Namespace) -> None:
    """Before any work is done, so that none is lost."""
    outputs = [
        (path, flag.writes) for flag in flags if flag.writes for path in flag.paths(arguments)
    ]
    if outputs:
        Outputs(arguments.files_read).check(*(path for path, _ in outputs))
    for path, suffixes in outputs:
        expanded = destination(path)
        is_folder = suffixes == SCORE_SUFFIXES and names_a_folder(expanded)
        if not (is_folder or path.lower().endswith(suffixes)):
            raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")
        if not (is_url(expanded) or os.path.isdir(os.path.dirname(os.path.realpath(expanded)))):
            raise ValueError(f"Cannot write {path}: its folder does not exist.")
        if suffixes == PLOT_SUFFIXES:
            optional("matplotlib", "plot")


def _prepare_streams() -> None:
    """What goes to a closed stream is dropped, and what it cannot encode is escaped."""
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _say(kind: str, message: object) -> None:
    complain(f"rgdfast: {kind}: {message}".replace("\n", " "))
