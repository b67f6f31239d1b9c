"""The permutation test's level and power, by seeded simulation."""

import numpy as np
import pandas as pd
import pytest
from oracle import gaussian
from scipy.stats import binom

import rgdfast as rf
from bench.studies import levels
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
        (40, (120, 12), 0.1, 1),
        (50, (120, 12), 1, 2),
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


@pytest.mark.parametrize(("columns", "ridge"), [((10, 8), 0), ((120, 10), 1)], ids=str)
@pytest.mark.parametrize("noise", ["normal", "exponential"])
def test_confounds_keep_the_level_and_the_power(noise, columns, ridge):
    def simulate(rng):
        confounds, shared = rng.standard_normal((80, 20)), rng.standard_normal((80, 1))
        X, Y = (
            np.c_[confounds, shared] @ rng.standard_normal((21, d))
            + getattr(rng, noise)(size=(80, d))
            for d in columns
        )
        model = rf.CCA(2, ridge=ridge, random_state=rng).fit(X, Y, confounds=confounds)
        return model.significance(X, Y, confounds=confounds, permutations=39).p_values

    rates = rejections(simulate)
    assert rates[0] > 0.9
    assert_level(rates[1:])


@pytest.mark.parametrize(("columns", "ridge"), [((6, 5), 0), ((130, 6), 1)], ids=str)
@pytest.mark.parametrize("has_confounds", [False, True])
def test_families_keep_the_level_only_as_groups(has_confounds, columns, ridge):
    """Members of a family are alike in each view, but the views are independent."""
    families = np.repeat(np.arange(45), [1, 2, 3, 4, 3] * 9)

    def simulate(rng):
        confounds = None
        X, Y = (2 * rng.standard_normal((45, d))[families] for d in columns)
        X, Y = (view + rng.standard_normal(view.shape) for view in (X, Y))
        if has_confounds:  # two of the family's, and one of each member's
            confounds = np.c_[rng.standard_normal((45, 2))[families], rng.random(len(X))]
            X, Y = X + confounds.sum(axis=1)[:, None], Y + confounds.sum(axis=1)[:, None]
        linked = Y + X[:, :1]

        def test(Y, groups):
            model = rf.CCA(1, ridge=ridge, random_state=rng).fit(X, Y, confounds=confounds)
            return model.significance(X, Y, confounds=confounds, groups=groups, permutations=39)

        cases = (Y, families), (Y, None), (linked, families)
        return np.concatenate([test(*case).p_values for case in cases])

    grouped, ungrouped, power = rejections(simulate, 60)
    assert_level(grouped, 60)
    assert ungrouped > 0.5
    assert power > (0.9 if not ridge else 0.1)


def test_held_out_rows_lose_their_own_confounds():
    def simulate(rng):
        confounds = rng.standard_normal((100, 10))
        X, Y = (
            confounds @ rng.standard_normal((10, 6)) + rng.standard_normal((100, 6)) for _ in "xy"
        )
        model = rf.CCA(1, ridge=1, random_state=rng).fit(X[:25], Y[:25], confounds=confounds[:25])
        new = {"confounds": confounds[25:], "held_out": True, "permutations": 39}
        return model.significance(X[25:], Y[25:], **new).p_values

    assert_level(rejections(simulate))


@pytest.mark.parametrize(
    "design",
    [
        levels.Design("Wilks", "one view", confounds=True, weights=True),
        levels.Design("stream", weights=True),
        levels.Design("permutations", "both"),
        levels.Design("permutations", "both", confounds=True),
        levels.Design("permutations", groups="sites", confounds=True),
        levels.Design("permutations", "both", groups="families", ridge="inf"),
        levels.Design("held out", "both", confounds=True, groups="sites", ridge="1", weights=True),
    ],
    ids=lambda design: "-".join(map(str, design)),
)
def test_the_study_s_designs_keep_the_level_and_find_a_true_pair(design):
    assert_level(levels.rate(design, 120))
    assert levels.rate(design, 20, signal=2) > 0.3


@pytest.mark.parametrize("sizes", [[15] * 4, [8, 12, 17, 23]], ids=str)
def test_sites_of_unequal_noise_keep_the_level(sizes):
    sites = np.repeat(np.arange(4), sizes)

    def simulate(rng):
        X, Y = (view * 2.0 ** -sites[:, None] for view in views(rng, 60, (4, 3), 0))
        confounds = np.c_[np.eye(4)[sites], rng.standard_normal((60, 8))]
        model = rf.CCA(1, random_state=rng).fit(X, Y, confounds=confounds)
        return model.significance(X, Y, confounds=confounds, groups=sites, permutations=19).p_values

    assert_level(rejections(simulate, 200), 200)


@pytest.mark.parametrize("confounds", [None, np.arange(50.0)], ids=["plain", "confounds"])
def test_wilks_tests_refuse_gaps_in_both_views(confounds, tmp_path):
    X, Y = views(np.random.default_rng(0), 50, (3, 2), 1, 2)
    X[:9] = np.nan
    model = rf.CCA(1, missing=np.nan)
    assert model.fit(X, Y, confounds=confounds).significance().p_values[0] < 0.01
    Y[:9] = np.nan
    model.fit(X, Y, confounds=confounds).save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"Both views have gaps.*permutations=999"):
        rf.load(tmp_path / "model.npz").significance()
    assert model.significance(X, Y, confounds=confounds, permutations=999).p_values[0] < 0.01


def test_weights_do_not_add_rows_to_wilks_tests():
    X, Y = views(np.random.default_rng(0), 60, (3, 2), 0)
    weighted = rf.CCA().fit(X, Y, np.repeat([1000, 0], 30)).significance()
    expected = rf.CCA().fit(X[:30], Y[:30]).significance()
    np.testing.assert_allclose(weighted.p_values, expected.p_values)


def test_groups_are_labels_of_any_kind():
    X, Y, numbers = gaussian(40, 3), gaussian(40, 2, seed=1), np.arange(40) % 10
    model, names = rf.CCA().fit(X, Y), pd.Series([f"family {number}" for number in numbers])
    found = [model.significance(X, Y, groups=own).p_values for own in (numbers, names, list(names))]
    np.testing.assert_array_equal(found[1:], found[:-1])
    with pytest.raises(ValueError, match=r"groups must have shape \(40,\)"):
        model.significance(X, Y, groups=numbers[1:])
    with pytest.raises(ValueError, match="no label for row 3"):
        model.significance(X, Y, groups=names.where(numbers != 3))
    with pytest.raises(ValueError, match="different orders"):
        model.significance(pd.DataFrame(X), Y, groups=names[::-1])
    with pytest.raises(ValueError, match="needs both views"):
        model.significance(groups=numbers)


def test_a_later_pair_keeps_the_level_among_families():
    """With few families, the first pair is partly theirs, and so leaves some of the true one."""
    families = np.repeat(np.arange(45), [1, 2, 3, 4, 3] * 9)

    def simulate(rng):
        X, Y = (
            view + 2 * rng.standard_normal((45, view.shape[1]))[families]
            for view in views(rng, len(families), (25, 20), 1, 1.5)
        )
        model = rf.CCA(2, random_state=rng).fit(X, Y)
        return model.significance(X, Y, groups=families, permutations=19).p_values

    rates = rejections(simulate, 200)
    assert rates[0] > 0.8
    assert_level(rates[1:], 200)


def test_a_later_pair_keeps_the_level_with_few_rows_to_spare():
    def simulate(rng):
        X, Y = views(rng, 50, (20, 18), 2, 10)
        model = rf.CCA(3, random_state=rng).fit(X, Y)
        return model.significance(X, Y, permutations=19).p_values

    rates = rejections(simulate, 300)
    assert (rates[:2] > 0.9).all()
    assert_level(rates[2:], 300)


def test_a_huge_ridge_still_tells_other_rows():
    X, Y = views(np.random.default_rng(0), 100, (6, 4), 1)
    model = rf.CCA(1, ridge=1e9).fit(X, Y)
    assert model.significance(X, Y, permutations=99).p_values == 0.01
    with pytest.raises(ValueError, match="not the rows"):
        model.significance(X, Y[::-1])
