import numpy as np
import pytest
import scipy.sparse as sp
from oracle import gaussian

import rgdfast as rf

pytestmark = pytest.mark.filterwarnings("ignore::rgdfast.ConvergenceWarning")


def rows_in_two_groups():
    """Sorted by group, so that the stored order would hide the top component until half way."""
    X = gaussian(20_000, 12) + 3 * gaussian(20_000, 1, seed=1) * (np.arange(12) >= 8) + 100
    X[:10_000, :6] += 10
    return X


@pytest.mark.parametrize("solver", ["oja", "krasulina"])
@pytest.mark.parametrize("store", [np.asarray, np.float32, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("scale", [False, True])
def test_one_pass_gives_an_estimate(scale, store, solver):
    X, weights = store(rows_in_two_groups()), np.arange(20_000) % 3
    right = rf.PCA(2, scale=scale).fit(X, sample_weight=weights)
    with pytest.warns(rf.ConvergenceWarning, match="unchecked"):
        model = rf.PCA(2, scale=scale, solver=solver, max_passes=1).fit(X, sample_weight=weights)
    report = model.report_
    assert (report.passes, report.estimated, report.converged) == (1, True, False)
    assert report.solver == solver
    np.testing.assert_allclose(model.mean_, right.mean_, rtol=1e-6)
    np.testing.assert_allclose(model.scale_, right.scale_, rtol=1e-5)
    np.testing.assert_allclose(model.explained_variance_, right.explained_variance_, rtol=0.03)
    assert (abs(np.sum(model.components_ * right.components_, axis=1)) > 0.999).all()


def test_a_bad_value_is_named_by_its_stored_row():
    X = rows_in_two_groups()
    X[12_345, 7] = np.nan
    with pytest.raises(ValueError, match=r"row 12,?345"):
        rf.PCA(2, solver="oja", max_passes=1, memory="8MB").fit(X)


def test_gaps_need_a_pass_for_their_fill():
    with pytest.raises(ValueError, match="max_passes"):
        rf.PCA(2, solver="oja", max_passes=1, missing=np.nan).fit(rows_in_two_groups())
