"""Our estimators among scikit-learn's."""

import numpy as np
import pytest
import sklearn
from oracle import decaying
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import rgdfast as rf


@pytest.mark.parametrize("kind", [rf.PCA, rf.StreamingPCA, rf.CCA, rf.StreamingCCA])
def test_its_not_fitted_error_catches_ours(kind):
    with pytest.raises(NotFittedError):
        kind().transform(decaying(10, 3))


def test_a_pipeline_routes_weights_to_those_who_ask():
    X, weights = decaying(60, 4), np.arange(60) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight=True)
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(rf.PCA(2), ridge).fit(X, X[:, 0], sample_weight=weights)
        for asks in True, False:
            pca = rf.PCA(2).set_fit_request(sample_weight=asks)
            pipeline = sklearn.clone(make_pipeline(pca, ridge))
            pipeline.fit(X, X[:, 0], sample_weight=weights)
            expected = np.average(X, axis=0, weights=weights if asks else None)
            np.testing.assert_allclose(pipeline[0].mean_, expected)
    with pytest.raises(TypeError, match="'weights'"):
        rf.PCA().set_fit_request(weights=True)
