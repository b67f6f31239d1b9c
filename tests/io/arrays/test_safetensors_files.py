import os

import numpy as np
import pytest
from oracle import assert_fits, decaying
from safetensors.numpy import save_file

import rgdfast as rf

X = decaying(300, 10, dtype="f4")


def test_the_one_matrix_or_a_key(tmp_path):
    path = tmp_path / "x.safetensors"
    save_file({"bias": X[0], "a": X}, path, {"note": "text"})
    assert_fits(rf.PCA(3).fit(path), X)
    save_file({"a": X, "b": (9 * X).astype("i2")}, path)
    with pytest.raises(ValueError, match=r"Set key to one of 'a', 'b'"):
        rf.PCA().fit(path)
    assert_fits(rf.PCA(3).fit(rf.open_data(path, key="b")), (9 * X).astype("i2"))
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises(ValueError, match="it is truncated"):
        rf.PCA().fit(rf.open_data(path, key="b"))


@pytest.mark.parametrize("memory", [None, "50kB"])
def test_bfloat16(memory, tmp_path):
    path, bits = tmp_path / "x.safetensors", X.view("u4") & 0xFFFF0000
    save_file({"wide": (bits >> 16).astype("u2")}, path)
    path.write_bytes(path.read_bytes().replace(b'"wide":{"dtype":"U16"', b'"key":{"dtype":"BF16"'))
    model = rf.PCA(3, memory=memory).fit(path)
    assert_fits(model, bits.view("f4"))
    np.testing.assert_allclose(model.transform(path), model.transform(bits.view("f4")), atol=1e-5)
