"""What `outputs` and `stored_rows` replace, until its last callers have moved."""

from contextlib import AbstractContextManager
from typing import IO

from rgdfast._io.write.outputs import Outputs
from rgdfast._io.write.stored_rows import narrowed as narrowed


def refuse_overwriting(path: str, inputs: tuple[str, ...]) -> None:
    Outputs(inputs).check(path)


def atomically(path: str, durable: bool = True) -> AbstractContextManager[IO[bytes]]:
    return Outputs(()).create(path, durable)
