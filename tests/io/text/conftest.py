import pytest


@pytest.fixture(params=["by Python", "by Arrow"])
def either_reader(request, monkeypatch):
    worth = 0 if request.param == "by Arrow" else float("inf")
    monkeypatch.setattr("rgdfast._io.text.body.WORTH_ARROW", worth)
