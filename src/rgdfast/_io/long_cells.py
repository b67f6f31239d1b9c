"""Python's CSV parser, loaded again, since its limit on a cell's size belongs to the whole module."""

import importlib.util
from types import ModuleType

from rgdfast._io.paths import LONGEST_LINE


def _private_csv() -> ModuleType:
    spec = importlib.util.find_spec("_csv")
    if spec is None or spec.loader is None:
        raise ImportError("This Python has no _csv module.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(LONGEST_LINE)
    return module


csv = _private_csv()
