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
