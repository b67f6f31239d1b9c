"""Errors about input. They keep their parts, so that the command can word them in its own flags."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["setting", "not finite", "mismatch", "ambiguous", "unreadable"]
Spelling: TypeAlias = Callable[[str, Any], str]

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG  # a full disk, a quota, a limit on a file's size


def as_keyword(name: str, value: Any) -> str:
    """An option as Python spells it. A value of `...` is left to the user."""
    if value is ...:
        return name
    return f"{name}={'np.nan' if value != value else repr(value)}"


class Wording:
    """A sentence that names options: ``Wording("Set {key} to one of {}.", keys, key=...)``."""

    def __init__(self, template: str, *texts: object, **options: Any) -> None:
        self.template, self.texts, self.options = template, texts, options

    def spelled(self, spelling: Spelling) -> str:
        options = {name: spelling(name, value) for name, value in self.options.items()}
        return self.template.format(*self.texts, **options)


def listed(items: Sequence[object], most: int = 12) -> str:
    """The first few, for a message."""
    shown = ", ".join(map(str, items[:most]))
    return f"{shown}, ..." if len(items) > most else shown


def choose_a_key(keys: Sequence[str]) -> Wording | str:
    """A hint, if there is anything to choose."""
    if not keys:
        return ""
    return Wording("Set {key} to one of {}.", listed(list(map(repr, keys)), 20), key=...)


class Place(NamedTuple):
    """A cell, in the array or file that holds it."""

    label: str
    row: int
    column: int
    name: str | None = None

    def __str__(self) -> str:
        named = "" if self.name is None else f" ({self.name!r})"
        return f"row {self.row}, column {self.column}{named}"


class InputError(ValueError):
    """What is wrong, where, and what to do about it. With a `path`, the cause is a clause."""

    def __init__(
        self,
        cause: str | Wording,
        hint: str | Wording = "",
        kind: Kind = "unreadable",
        place: Place | None = None,
        path: str | None = None,
    ) -> None:
        super().__init__(cause, hint, kind, place, path)
        self.cause, self.hint, self.kind, self.place, self.path = cause, hint, kind, place, path

    def in_file(self, path: str) -> "InputError":
        return InputError(self.cause, self.hint, self.kind, self.place, self.path or path)

    def describe(self, spelling: Spelling = as_keyword, with_hint: bool = True) -> str:
        cause, hint = (
            part if isinstance(part, str) else part.spelled(spelling)
            for part in (self.cause, self.hint)
        )
        if self.path is not None:
            cause = f"Cannot read {self.path}: {cause}."
        return f"{cause} {hint}" if hint and with_hint else cause

    def __str__(self) -> str:
        return self.describe()


def _as_written(number: float) -> float:
    return int(number) if number == int(number) else number


class TooFewPasses(InputError):
    def __init__(self, max_passes: float, reason: str) -> None:
        cause = Wording("{max_passes} is too few: {}.", reason, max_passes=_as_written(max_passes))
        super().__init__(cause, kind="setting")
        self.args = max_passes, reason


@contextmanager
def temporary_space() -> Iterator[None]:
    """Around writes to the temporary folder. If it fills, the error names it, and not the input."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        import tempfile

        cause = f"{error.strerror}, in the temporary folder {tempfile.gettempdir()}."
        raise OSError(error.errno, f"{cause} Set TMPDIR to a folder with more room.") from None
