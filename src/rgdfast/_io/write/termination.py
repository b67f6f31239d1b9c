"""SIGTERM as an exception, so that it cleans up as Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """The process was sent SIGTERM."""


def _raise_terminated(*_: object) -> None:
    raise Terminated


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Unless the block catches `Terminated`, the signal then ends the process, as it would have.

    A program's own handler is left alone, and only the main thread can set one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    try:
        signal.signal(signal.SIGTERM, _raise_terminated)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise
