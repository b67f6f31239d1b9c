"""The compiled steps on shuffled rows, in each precision, against the NumPy reference."""

import numpy as np
import pytest
from oracle import decaying, gaussian

from rgdfast import reference
from rgdfast._gradient.oja import SampledAscent
from rgdfast._gradient.sampling import row_recipe
from rgdfast._prepare.preprocess import Preprocess

STEP = 0.02
STORES = {
    "float32": lambda X: X.astype("f4"),
    "float64": lambda X: X,
    "int16": lambda X: X.astype("i2"),
    "swapped": lambda X: X.astype(">f4"),
    "columns": lambda X: np.asfortranarray(X, "f4"),
    "reversed": lambda X: X[::-1].astype("f4")[::-1],
}


def shuffled(n):
    return np.random.default_rng(1).permutation(n)


def start_for(d, k):
    return reference.retraction(gaussian(d, k, seed=7))


def stepped(X, steps, k, batch, precision="f8", projects=False, threads=1):
    method = SampledAscent("oja", STEP, batch, "shuffle", False, projects)
    state = method.initial_state(start_for(X.shape[1], k), 1.0, False)
    draw = row_recipe(steps, False, np.dtype(precision)).draw(X, 0, shuffled(len(X)))
    state.feed(draw._replace(threads=threads))
    return state.iterate


def expected(Z, k, batch, rule=reference.oja):
    rows = Z[shuffled(len(Z))]
    return rule(rows.reshape(-1, batch, Z.shape[1]), start_for(Z.shape[1], k), STEP)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("d", [3, 16, 75])
def test_rows_are_prepared_as_they_are_drawn(d, store):
    X = np.round(8 * gaussian(90, d)) + 20
    pivot, factor = 20 + np.arange(d) % 3 / 4, 1 / (16 + 16.0 * (np.arange(d) % 2))
    root, fill = np.arange(90) % 3 / 2, np.full(d, 1.5)
    cases = [
        (Preprocess(pivot, factor=factor), (X - pivot) * factor),
        (Preprocess(factor=factor / 4, root=root), X * factor / 4 * root[:, None]),
        (
            Preprocess(pivot, factor=factor, missing=20, fill=fill),
            np.where(X == 20, fill, X - pivot) * factor,
        ),
    ]
    for steps, Z in cases:
        for k, batch, precision, atol in (
            (1, 1, "f8", 1e-13),
            (2, 9, "f8", 1e-13),
            (2, 9, "f4", 1e-6),
        ):
            ours = stepped(STORES[store](X), steps, k, batch, precision)
            np.testing.assert_allclose(ours, expected(Z, k, batch), rtol=0, atol=atol)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("d", [1, 24, 700, 2100])
def test_one_vector_on_single_rows(d):
    X = gaussian(130, d)
    for projects, rule in (False, reference.oja), (True, reference.krasulina):
        ours = stepped(X / d**0.25, Preprocess(), 1, 1, projects=projects)
        np.testing.assert_allclose(ours, expected(X / d**0.25, 1, 1, rule), rtol=0, atol=1e-13)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize(("precision", "atol"), [("f8", 1e-13), ("f4", 1e-7)])
@pytest.mark.parametrize(
    ("d", "k", "batch"), [(300, 1, 1001), (130, 14, 401), (97, 19, 250), (5, 3, 2500)]
)
def test_large_batches_have_the_same_bits_on_any_threads(d, k, batch, precision, atol):
    X = 3 * decaying(2 * batch, d, dtype="f4")
    alone = stepped(X, Preprocess(), k, batch, precision)
    np.testing.assert_allclose(alone, expected(X.astype(float), k, batch), rtol=0, atol=atol)
    for threads in 2, 3:
        np.testing.assert_array_equal(
            stepped(X, Preprocess(), k, batch, precision, threads=threads), alone
        )
