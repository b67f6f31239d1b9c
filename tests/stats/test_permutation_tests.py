"""The permutation test's level and power, by seeded simulation."""

import numpy as np
import pytest
from oracle import gaussian
from scipy.stats import binom

import rgdfast as rf
from rgdfast import _core


def rejections(simulate, trials=120):
    """How often each pair is significant at 5%."""
    return np.mean([simulate(np.random.default_rng(seed)) <= 0.05 for seed in range(trials)], 0)


def assert_level(rates, trials=120):
    assert (rates <= binom.ppf(0.995, trials, 0.05) / trials).all(), rates


def views(rng, rows, columns, modes, strength=0.5):
    shared = strength * rng.standard_normal((rows, modes))
    return [
        shared @ rng.standard_normal((modes, d)) + rng.standard_normal((rows, d)) for d in columns
    ]


@pytest.mark.parametrize(
    ("rows", "columns", "ridge", "modes"),
    [
        (150, (12, 8), 0, 1),
        (60, (300, 20), 0.1, 1),
        (60, (300, 20), 1, 2),
        (60, (40, 15), (1, 0), 1),
        (40, (150, 100), 1, 0),
    ],
    ids=str,
)
def test_only_true_pairs_are_significant(rows, columns, ridge, modes):
    def simulate(rng):
        X, Y = views(rng, rows, columns, modes, 0.8)
        model = rf.CCA(3, ridge=ridge, scale=True, random_state=rng).fit(X, Y)
        return model.significance(X, Y, permutations=39).p_values

    rates = rejections(simulate)
    assert (rates[:modes] > 0.9).all()
    assert_level(rates[modes:])


def test_other_rows_are_refused_or_test_the_fitted_weights():
    X, Y, new_X, new_Y = (gaussian(200, 5, seed=seed) for seed in range(4))
    Y[:, 0] += 2 * X[:, 0]
    new_Y[:, 4] += 2 * new_X[:, 4]
    model = rf.CCA(1).fit(X, Y)
    for rows in (new_X, new_Y), (X[1:], Y[1:]), (X, Y[::-1]):
        with pytest.raises(ValueError, match=r"not the rows that were fitted.*held_out=True"):
            model.significance(*rows)
    with pytest.raises(ValueError, match="bound to correlate"):
        model.significance(X, Y, held_out=True)
    assert model.significance(X[::-1].astype("f4"), Y[::-1]).p_values == 0.001

    tests = model.significance(new_X, new_Y, held_out=True)
    assert tests.correlations == pytest.approx(model.score(new_X, new_Y))
    assert tests.p_values > 0.05
    new_Y[:, 0] += new_X[:, 0]
    assert model.significance(new_X, new_Y, held_out=True).p_values == 0.001


def test_held_out_rows_hold_the_level():
    def simulate(rng):
        X, Y = views(rng, 160, (30, 8), 1)
        model = rf.CCA(2, ridge=0.1, random_state=rng).fit(X[:80], Y[:80])
        return model.significance(X[80:], Y[80:], permutations=39, held_out=True).p_values

    rates = rejections(simulate)
    assert rates[0] > 0.8
    assert_level(rates[1:])


@pytest.mark.parametrize("weights", [[2, 0], [1.1, 0.9], [2, 2], [1e-3, 2e-3]], ids=str)
def test_weighted_fits_are_refused(weights):
    X, Y = gaussian(200, 3), gaussian(200, 3, seed=1)
    model = rf.CCA(1).fit(X, Y, sample_weight=np.tile(weights, 100))
    with pytest.raises(ValueError, match="unweighted"):
        model.significance(X, Y)


@pytest.mark.parametrize("ridge", [0, 1])
def test_the_threads_change_nothing(ridge):
    X, Y = views(np.random.default_rng(0), 500, (30, 10), 0)
    model = rf.CCA(3, ridge=ridge).fit(X, Y)
    found = [model.set_params(n_threads=n).significance(X, Y).p_values for n in (1, 2, 5)]
    np.testing.assert_array_equal(found[1:], found[:-1])


@pytest.mark.parametrize("ridge", [0, 1e-3])
def test_identical_views_and_pairs_beyond_the_rank(ridge):
    X = gaussian(50, 2)[:, [0, 1, 1]]
    tests = rf.CCA(3, ridge=ridge).fit(X, X).significance(X, X, permutations=99)
    np.testing.assert_array_equal(tests.p_values, [0.01, 0.01])


@pytest.mark.parametrize(("p", "q", "k"), [(1, 1, 1), (7, 3, 3), (5, 5, 2), (90, 70, 4)])
def test_the_compiled_statistics(p, q, k):
    matrices = [gaussian(p, q, seed=seed) / (4 * p**0.5) for seed in range(3)]
    squares = [[np.linalg.svdvals(M[j:, j:]) ** 2 for j in range(k)] for M in matrices]
    expected = [[-np.log1p(-own).sum() for own in row] for row in squares]
    np.testing.assert_allclose(_core.wilks_statistics(np.hstack(matrices), q, k), expected)
    largest = _core.largest_singular_values(np.hstack(matrices), q)
    np.testing.assert_allclose(largest**2, [row[0][:1] for row in squares])
