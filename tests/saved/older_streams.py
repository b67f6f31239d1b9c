"""More kinds of stream in mid-flight. Run under rgdfast 0.1.0, this wrote streams_in_format1/."""

import importlib
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import rgdfast as rf

FOLDER = Path(__file__).parent / "streams_in_format1"
STEPS = np.arange(1.0, 701)[:, None]
ROWS = np.sin(STEPS**2 * np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])) @ np.triu(np.ones((8, 8))) + 1

# Each has a model, what its rows are stored as, and whether they are weighted.
STREAMS = {
    "ssgd": (lambda: rf.StreamingCCA(solver="ssgd"), np.asarray, False),
    "auto-quotient": (rf.StreamingCCA, np.asarray, False),
    "auto-history": (lambda: rf.StreamingPCA(1, center=False), np.asarray, False),
    "krasulina": (lambda: rf.StreamingPCA(1, solver="krasulina", scale=True), np.asarray, True),
    "waiting-sparse": (lambda: rf.StreamingPCA(2, solver="exact"), sp.csr_array, True),
    "waiting-float32": (lambda: rf.StreamingCCA(solver="exact", ridge=0.1), np.float32, False),
    "merged": (lambda: rf.StreamingPCA(2, solver="exact").fit(ROWS), np.asarray, False),
}


def feed(name, model, start, stop):
    _, store, is_weighted = STREAMS[name]
    rows = ROWS[start:stop]
    if isinstance(model, rf.StreamingCCA):
        return model.partial_fit(store(rows[:, :3]), store(rows[:, 3:]))
    weights = np.arange(start, stop) % 3 if is_weighted else None
    return model.partial_fit(store(rows), sample_weight=weights)


def scores(name, model):
    """Before and after the rest of the rows."""
    rows = ROWS[:3, : model.n_features_in_]
    before = model.transform(rows)
    return np.array([before, feed(name, model, 307, 700).transform(rows)])


if __name__ == "__main__":
    for module in "streaming_pca", "streaming_cca":  # so that eight columns count as wide
        importlib.import_module(f"rgdfast._estimators.{module}").LARGEST_EXACT = 4
    expected = {}
    for name, (make, _, _) in STREAMS.items():
        model = make()
        if name == "merged":
            model.merge(make())
        for start, stop in (0, 300), (300, 303), (303, 307):
            feed(name, model, start, stop)
        model.save(FOLDER / f"{name}.npz")
        expected[name], expected[f"{name} solver"] = scores(name, model), model.report_.solver
    rf.StreamingPCA(1, solver="exact").partial_fit(ROWS[:1]).save(FOLDER / "one-row.npz")
    np.savez(FOLDER / "expected.npz", **expected)
