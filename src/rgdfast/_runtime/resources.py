"""What one call may use."""

from typing import Any, Self

from rgdfast import _checks
from rgdfast._runtime.limits import available_threads, format_bytes, installed_memory, parse_bytes
from rgdfast._runtime.progress import Progress


class Resources:
    def __init__(self, n_threads: Any = None, memory: Any = None, progress: Any = False) -> None:
        self._threads = None if n_threads is None else _checks.integer("n_threads", n_threads)
        self.memory = installed_memory() * 3 // 4 if memory is None else parse_bytes(memory)
        _checks.choice("progress", progress, ("auto", True, False))
        self.progress = Progress(automatic=progress == "auto") if progress else None

    def threads(self, bytes_each: float = 0) -> int:
        """When memory is short, fewer threads run. Half of it is left for the solver."""
        if self._threads is None:
            self._threads = available_threads()
        return max(1, min(self._threads, int(self.memory / 2 / (bytes_each + 1))))

    def quiet(self) -> "Resources":
        """The same limits, for work that is not a pass over the data."""
        return Resources(self._threads, self.memory) if self.progress else self

    def require(self, size: float, purpose: str, advice: str) -> None:
        if size > self.memory:
            raise MemoryError(
                f"{purpose} needs {format_bytes(size)}, but the memory limit is "
                f"{format_bytes(self.memory)}. {advice}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process works on one thread, since its scheduler fills the cores."""
        return Resources, (1, self.memory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.progress:
            self.progress.close()
