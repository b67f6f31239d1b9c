import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from rgdfast import _core


@pytest.fixture(params=_core.instruction_sets())
def each_instruction_set(request):
    usual = _core.instruction_set()
    _core.use_instruction_set(request.param)
    yield
    _core.use_instruction_set(usual)


@pytest.fixture
def reference_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public reference files are not beside the checkout")
    return folder


@pytest.fixture(autouse=sys.platform == "win32")
def skip_without_symbolic_links(monkeypatch):
    """Windows makes them only with a privilege, and Wine says that it has made one when it has not."""
    symlink = os.symlink

    def link_or_skip(target, link, *more, **options):
        with suppress(OSError):
            symlink(target, link, *more, **options)
        is_pytests_own = os.fspath(link).endswith("current")  # to each temporary folder
        if not (is_pytests_own or os.path.lexists(link)):
            pytest.skip("this system makes no symbolic links")

    monkeypatch.setattr(os, "symlink", link_or_skip)


@pytest.fixture(scope="session")
def reliable_cluster():
    if sys.platform == "win32" and hasattr(ctypes.cdll.ntdll, "wine_get_version"):
        pytest.skip("a Dask cluster hangs now and then under Wine")
