import numpy as np
import pytest
from pyarrow import csv

import rgdfast as rf


@pytest.fixture(autouse=True)
def by_arrow(monkeypatch):
    monkeypatch.setattr("rgdfast._io.text.body.WORTH_ARROW", 0)


def test_main_thread_keeps_its_signal_handlers(tmp_path, monkeypatch):
    monkeypatch.setattr("rgdfast._io.text.arrow_reader.WORTH_A_THREAD", 0)
    monkeypatch.setattr(csv, "read_csv", lambda *_: pytest.fail("read_csv swaps the handlers"))
    X = np.random.default_rng(0).normal(size=(20, 3))
    np.savetxt(tmp_path / "x.csv", X, delimiter=",", header="a,b,c", comments="")
    np.testing.assert_allclose(rf.PCA(1).fit(tmp_path / "x.csv").mean_, X.mean(axis=0))
