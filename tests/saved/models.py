"""The models behind the fixtures. `python tests/saved/models.py` writes a new format's folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

import rgdfast as rf

# Spelled out, because a random generator's numbers may change between NumPy's releases.
STEPS = np.arange(1.0, 1201)[:, None]
ROWS = np.sin(STEPS**2 * np.sqrt([2, 3, 5, 7, 11])) @ np.triu(np.ones((5, 5))) + 1
EARLY, LATE = [ROWS[:700], ROWS[700:705]], ROWS[705:]


def widened(rows, columns):
    """Of the same rank, or cut to fewer columns."""
    return np.tile(rows, (1, -(-columns // 5)))[:, :columns]


def feed(model, rows):
    if isinstance(model, rf.StreamingCCA):
        return model.partial_fit(rows[:, :3], rows[:, 3:])
    rows = widened(rows, getattr(model, "n_features_in_", 5))
    return model.partial_fit(sp.csr_array(rows) if model.solver == "history" else rows)


def in_flight(model):
    for rows in EARLY:
        feed(model, rows)
    return model


MODELS = {
    "pca": lambda: rf.PCA(
        2, scale=True, whiten=True, missing=np.nan, solver=rf.solvers.Krylov(4)
    ).fit(pd.DataFrame(ROWS, columns=list("abcde"))),
    "cca": lambda: rf.CCA(2, ridge=(0.1, 0)).fit(ROWS[:, :3], ROWS[:, 3:]),
    "private": lambda: rf.PrivatePCA(2, epsilon=9, delta=1e-6, row_norm=5).fit(ROWS),
    "stream-exact": lambda: in_flight(rf.StreamingPCA(2, forget=0.999)),
    "stream-history": lambda: in_flight(rf.StreamingPCA(2, solver="history")),
    "stream-oja": lambda: in_flight(rf.StreamingPCA(2, solver=rf.solvers.Oja(batch_size=7))),
    "stream-cca-exact": lambda: in_flight(rf.StreamingCCA()),
    "stream-cca-quotient": lambda: in_flight(rf.StreamingCCA(solver="quotient")),
    # Since format 2.
    "pca-transformed": lambda: rf.PCA(2, normalize="l2", features=[0, 2, 3], clip=0.5).fit(ROWS),
    "cca-confounds": lambda: rf.CCA(1).fit(ROWS[:, :2], ROWS[:, 2:4], confounds=ROWS[:, 4:]),
    "stream-rows": lambda: (
        rf.StreamingPCA(2, forget=0.99)
        .fit(sp.csr_array(widened(ROWS[:9], 60)))
        .merge(rf.StreamingPCA(2, forget=0.99).fit(widened(ROWS[9:20], 60)))
    ),
    "stream-scatter": lambda: rf.StreamingPCA(2).fit(ROWS[:99]).merge(rf.StreamingPCA(2).fit(ROWS)),
    "stream-sketch": lambda: rf.StreamingPCA(2, memory=120_000).fit(widened(ROWS[:700], 60)),
    "stream-huge-row": lambda: in_flight(
        rf.StreamingPCA(2, solver="krasulina").fit(np.vstack([ROWS[:300], 1e3 * ROWS[:1]]))
    ),
    # Since format 3.
    "pca-stages": lambda: rf.PCA(
        2, normalize="l2", log1p=True, features=rf.select.CommonVariants(geno=0.1), missing=np.nan
    ).fit(np.where((STEPS % 5 == 0) & (np.arange(5) == 1), np.nan, np.abs(ROWS))),
    "pca-genes": lambda: rf.PCA(
        2, normalize="median", log1p=True, features=rf.select.VariableGenes(8)
    ).fit(np.round(np.abs(ROWS.reshape(150, 40)) * np.linspace(3, 9, 40))),
    "pca-davidson": lambda: rf.PCA(2, solver=rf.solvers.Davidson(16), features=slice(4)).fit(ROWS),
    "pca-rgd": lambda: rf.PCA(1, solver=rf.solvers.RGD(), features=np.arange(5) > 0).fit(ROWS),
    "pca-irsrg": lambda: rf.PCA(1, solver=rf.solvers.IRSRG()).fit(ROWS),
    "stream-krasulina": lambda: in_flight(rf.StreamingPCA(2, solver=rf.solvers.Krasulina())),
}


def scores(model):
    """What a model makes of some rows; a stream, before and after the rest of its rows."""

    def now():
        rows = widened(ROWS[:3], model.n_features_in_)
        if getattr(model, "confound_mean_", None) is not None:
            return model.transform(rows, confounds=ROWS[:3, 4:])
        names = getattr(model, "feature_names_in_", None)
        return model.transform(rows if names is None else pd.DataFrame(rows, columns=names))

    before = now()
    return np.array(
        [before, feed(model, LATE) and now()] if hasattr(model, "partial_fit") else before
    )


if __name__ == "__main__":
    from rgdfast._persist.description import FORMAT

    folder = Path(__file__).parent / f"format{FORMAT}"
    folder.mkdir()  # an existing format's files are never rewritten
    expected = {}
    for name, build in MODELS.items():
        (model := build()).save(folder / f"{name}.npz")
        expected[name] = scores(model)
    np.savez(folder / "expected.npz", **expected)
