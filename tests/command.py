"""Runs the command on a line of words, and checks its exit code."""

import io
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

from rgdfast._cli.main import main

COMMAND = [sys.executable, "-m", "rgdfast"]


def split(line):
    """A backslash stays, since Windows parts folders with it."""
    return shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line)


def run(line, code=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        try:
            returned = main(split(line))
        except SystemExit as stop:
            returned = stop.code
    assert returned == code, errors.getvalue()
    return subprocess.CompletedProcess(line, returned, out.getvalue(), errors.getvalue())


def run_apart(line, code=0, **options):
    """In a process of its own, which is dear."""
    words = [*COMMAND, *split(line)]
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr
    return result
