"""What mypy sees of the package from a user's script."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rgdfast as rf

SCRIPT = """
import numpy as np
import rgdfast as rf

X = np.ones((5, 3))
reveal_type(rf.PCA(2).fit(X))
reveal_type(rf.PCA(2).fit(X).components_)
reveal_type(rf.svd(X, 2))
rf.PCA(2, whitten=True)
rf.PCAA
"""


def test_mypy_sees_real_types(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(
        SCRIPT + "".join(f"reveal_type(rf.{n})\n" for n in rf.__all__)
    )
    # mypy takes what is on PYTHONPATH for installed, so it asks for py.typed.
    environment = os.environ | {"PYTHONPATH": str(Path(rf.__file__).parents[1])}
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    said = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    ).stdout
    errors = re.findall(r"error: .*\[([\w-]+)\]", said)
    assert errors == ["call-arg", "attr-defined"], said
    model, components, result, *public = re.findall(r'Revealed type is "(.*)"', said)
    assert model.endswith(".PCA")
    assert components.startswith("numpy.ndarray")
    assert "SVDResult" in result
    assert len(public) == len(rf.__all__)
    assert "Any" not in public
