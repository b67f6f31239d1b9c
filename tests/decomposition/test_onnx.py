import importlib

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from rgdfast.decomposition import PCA, IncrementalPCA, TruncatedSVD

# It can lag behind scikit-learn, and then fails to import.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize(
    "drop_in", [PCA(3), PCA(0.6, whiten=True), IncrementalPCA(3), TruncatedSVD(3)], ids=repr
)
def test_an_exported_pipeline_gives_the_same_scores(drop_in):
    importlib.import_module("rgdfast.decomposition.onnx")
    X = np.random.default_rng(0).random((200, 8), np.float32)
    pipeline = make_pipeline(MinMaxScaler(), drop_in).fit(X)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(pipeline, X[:1]).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0], pipeline.transform(X), atol=1e-5)
