"""A progress bar, which costs nothing until a fit has run for a while."""

import sys
import threading
import time
from typing import Any

PATIENCE = 2.0  # seconds before an automatic bar appears


class Progress:
    def __init__(self, automatic: bool) -> None:
        self._automatic = automatic
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None
        self._label, self._done, self._total = "", 0, 0

    def begin(self, number: float, total: int) -> None:
        self._label, self._done, self._total = f"pass {number:.0f}", 0, total
        if self._bar is not None:
            self._bar.set_description(self._label, refresh=False)
            self._bar.reset(total)

    def advance(self, lines: int) -> None:
        with self._lock:
            self._done += lines
            if self._bar is not None:
                self._bar.update(lines)
            elif self._is_wanted():
                from tqdm import tqdm

                self._bar = tqdm(
                    desc=self._label, initial=self._done, total=self._total, unit="row", leave=False
                )

    def _is_wanted(self) -> bool:
        return not self._automatic or (
            time.monotonic() - self._started > PATIENCE
            and sys.stderr is not None
            and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
