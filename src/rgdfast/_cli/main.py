"""From arguments to a command, and from its errors to one line and an exit code."""

import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from rgdfast._cli import commands
from rgdfast._cli.arguments import build_parser
from rgdfast._cli.display import describe_error

USERS_FAULTS = (errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, None)


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_streams()
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            code: int = _command(arguments.command)(arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    except (ValueError, MemoryError, ImportError, OSError) as error:
        _say("error", describe_error(error))
        return (
            1
            if isinstance(error, OSError) and error.errno not in USERS_FAULTS
            else commands.BAD_INPUT
        )


def _prepare_streams() -> None:
    """What goes to a closed stream is dropped, and what it cannot encode is escaped."""
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _command(name: str) -> Any:
    if name != "batch":
        return getattr(commands, name)
    from rgdfast._cli.jobs import run_batch

    return run_batch


def _say(kind: str, message: object) -> None:
    print(f"rgdfast: {kind}: {message}", file=sys.stderr)
