"""The stubs that mypy reads say what the compiled modules hold."""

import importlib
import inspect
import re
import types
from pathlib import Path

import pytest

from rgdfast import _core

STUBS = sorted((Path(__file__).parents[2] / "src/rgdfast/_core").glob("*.pyi"))


def run_stub(path):
    """A stub is valid Python, once its annotations are left unevaluated."""
    stub = types.ModuleType(f"rgdfast._core.{path.stem}")
    stub.__package__ = "rgdfast._core"
    source = path.read_text().replace(", _Recipe\n", "\n")  # a protocol exists only in its stub
    source = re.sub(r"from \.\w+ import _\w+\n", "", source)
    exec("from __future__ import annotations\n" + source, vars(stub))
    return stub


def parameters(function):
    """Names and defaults. Cython writes them, with C types, on the docstring's first line."""
    if function.__doc__ is None:
        found = inspect.signature(function).parameters.values()
        pairs = [(p.name, "" if p.default is p.empty else repr(p.default)) for p in found]
    else:
        pairs = re.findall(r"(\w+)(?:=([\w.]+))?[,)]", function.__doc__.splitlines()[0])
    return [pair for pair in pairs if pair[0] != "self"]


def describe_class(kind):
    members = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
    return {
        "base": kind.__base__.__name__,
        "arguments": parameters(kind) if "__init__" in vars(kind) else None,
        "members": {
            name: parameters(value) if callable(value) else "attribute"
            for name, value in members.items()
        },
    }


def describe(module):
    return {
        name: describe_class(value) if inspect.isclass(value) else parameters(value)
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    }


@pytest.mark.parametrize("path", STUBS, ids=lambda path: path.stem)
def test_a_stub_matches_its_module(path):
    module, stub = importlib.import_module(f"rgdfast._core.{path.stem}"), run_stub(path)
    assert describe(stub) == describe(module)
    constants = {
        name: type(value).__name__ for name, value in vars(module).items() if name.isupper()
    }
    assert inspect.get_annotations(stub) == constants
    for name in [*describe(module), *constants]:
        assert getattr(_core, name) is getattr(module, name)


def test_every_compiled_module_has_a_stub():
    modules = [value for value in vars(_core).values() if inspect.ismodule(value)]
    compiled = {
        each.__name__ for each in modules if getattr(each, "__file__", "").endswith((".so", ".pyd"))
    }
    assert compiled == {f"rgdfast._core.{path.stem}" for path in STUBS}
