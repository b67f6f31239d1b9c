"""Rules of the source that the linter of layers does not check."""

import ast
import graphlib
import re
from pathlib import Path

import rgdfast as rf

ROOT = Path(__file__).parents[2] / "src" / "rgdfast"
MODULES = {
    ".".join(("rgdfast", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for path in ROOT.rglob("*.py")
    if path != ROOT / "__init__.py"  # it loads the public names on demand
}


def imports_of(module):
    """Each (module, name), those inside functions too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("rgdfast"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in MODULES else (node.module, alias.name)


def layer_of(module):
    return module.split(".")[1:2]


def test_no_imports_go_in_a_circle():
    graph = {module: {other for other, _ in imports_of(module)} for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(MODULES) > 50


def test_no_layer_imports_the_private_names_of_another():
    private = [
        (module, other, name)
        for module in MODULES
        for other, name in imports_of(module)
        if layer_of(other) not in ([], layer_of(module))
        and name != "__version__"
        and any(part.startswith("_") for part in [*other.split(".")[2:], name])
    ]
    assert private == []


def test_solvers_holds_the_public_settings_alone():
    trees = (ast.parse(path.read_text("utf-8")) for path in (ROOT / "solvers").glob("*.py"))
    classes = {node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}
    assert {"Oja", "Krylov"} <= classes <= set(rf.solvers.__all__)


def test_no_module_takes_the_cached_property_that_has_a_lock():
    locking = re.compile(r"functools\.cached_property|from functools import .*cached_property")
    assert [
        module for module, path in MODULES.items() if locking.search(path.read_text("utf-8"))
    ] == []
