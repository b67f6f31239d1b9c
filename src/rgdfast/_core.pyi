# The compiled core, in src/_core, checks its arguments itself.
from typing import Any

def __getattr__(name: str) -> Any: ...
