"""Real data sets, which are built once and kept in the cache folder."""

import gzip
import os
import re

import numpy as np
import scipy.sparse as sp

from .tracked.synthetic import cached


class Unavailable(Exception):
    """A real data set is not installed."""


def debian_file(path, package):
    if not os.path.exists(path):
        raise Unavailable(f"apt-get install {package}")
    with gzip.open(path) as file:
        return file.read()


@cached
def embeddings(model):
    """A language model's token embeddings, from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    try:
        path = hf_hub_download(model, "model.safetensors")
    except OSError as error:
        raise Unavailable(f"could not download {model}") from error
    with safe_open(path, "numpy") as tensors:
        names = tensors.keys()
        return tensors.get_tensor(next(n for n in names if re.search("wte|word_embeddings", n)))


def fashion_mnist():
    """70,000 x 784 uint8 pictures (Zalando Research, MIT licence)."""
    files = (
        debian_file(
            f"/usr/share/datasets/fashion-mnist/{part}-images-idx3-ubyte.gz",
            "dataset-fashion-mnist",
        )
        for part in ("train", "t10k")
    )
    return np.vstack([np.frombuffer(file, np.uint8, offset=16).reshape(-1, 784) for file in files])


@cached
def dictionary():
    """Term counts, a row for each entry of the GNU Collaborative International Dictionary."""
    from sklearn.feature_extraction.text import CountVectorizer

    text = debian_file("/usr/share/dictd/gcide.dict.dz", "dict-gcide").decode("latin-1")
    entries = re.split(r"\n\n(?=\S)", text)
    return sp.csr_array(CountVectorizer(dtype=np.float32).fit_transform(entries))


def patches(n, side):
    """Colour patches of the photograph that scikit-learn ships, as uint8 rows."""
    from sklearn.datasets import load_sample_image
    from sklearn.feature_extraction.image import extract_patches_2d

    photograph = load_sample_image("china.jpg")
    return extract_patches_2d(photograph, (side, side), max_patches=n, random_state=0).reshape(
        n, -1
    )
