"""Streams of awkward inputs, split and merged at random, against an SVD and against themselves."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
from differential.test_pca import (
    STORAGES,
    assert_right,
    draw_case,
    draw_values,
    rearranged,
    standardised,
    without_copies,
)

import rgdfast as rf


def split(rng, rows):
    """The bounds of batches: a few or many, even or not, some of them empty."""
    cuts = rng.random(rng.choice([0, 1, 3, 10, 40])) ** rng.choice([1, 4])
    bounds = [0, *np.sort(cuts * rows).astype(int), rows]
    return [slice(*pair) for pair in itertools.pairwise(bounds)]


def alike(rng, n, d):
    """Values whose roundings agree, and so add up where others' cancel."""
    kind, levels = rng.integers(5), rng.standard_normal(3) * 10 ** rng.uniform(-1, 1)
    if kind == 0:  # few distinct values
        X = levels[rng.integers(rng.integers(2, 4), size=(n, d))]
    elif kind == 1:  # periodic rows
        period = rng.choice([2, 3, 8, 64])
        X = rng.standard_normal((period, d))[np.arange(n) % period]
    elif kind == 2:  # spikes on a level
        X = np.where(rng.random((n, d)) < rng.choice([0.002, 0.05]), 1e3 * levels[0], levels[1])
    elif kind == 3:  # blocks of equal values
        rows, columns = rng.integers(2, 9, 2)
        X = rng.standard_normal((rows, columns))[np.arange(n) * rows // n][
            :, np.arange(d) * columns // d
        ]
    else:  # copies of one column that takes two values
        X = np.outer(levels[rng.integers(2, size=n)], np.ones(d))
    faint = rng.choice([0, 0, 1e-2, 1e-5]) * rng.choice([-1, 1], (n, 1)) * rng.choice([0, 1], d)
    return X + faint + rng.choice([0, 0, 100.1])


def case_of_alike(rng):
    X, weights, options = draw_case(rng)
    if rng.random() < 0.15:
        X, weights = np.empty((12_000, 170)), None
    return alike(rng, *X.shape).astype(rng.choice(["f4", "f8"])), weights, options


def streamed(rng, make, feed, rows):
    """Consecutive runs of batches go to a few models, which merge with their neighbours."""
    batches = split(rng, rows)
    models = [make() for _ in range(rng.choice([1, 1, 2, 5]))]
    owners = np.sort(rng.integers(len(models), size=len(batches)))
    for owner, batch in zip(owners, batches, strict=True):
        feed(models[owner], batch)
    while len(models) > 1:
        index = rng.integers(len(models) - 1)
        models[index].merge(models.pop(index + 1))
    assert models[0].n_samples_seen_ == rows
    return models[0]


def storages(rng):
    """Gives each batch's storage: mostly the same one."""
    choices = STORAGES if rng.random() < 0.2 else [STORAGES[rng.integers(len(STORAGES))]]
    return lambda X: choices[rng.integers(len(choices))](X)


def stream_pca(rng, X, weights, options):
    stored = storages(rng)

    def feed(model, rows):
        model.partial_fit(stored(X[rows]), sample_weight=None if weights is None else weights[rows])

    return streamed(rng, lambda: rf.StreamingPCA(**options), feed, len(X))


def check_exact(rng, draw=draw_case):
    X, weights, options = draw(rng)
    del options["solver"]
    if (
        rng.random() < 0.05 and draw is draw_case
    ):  # large enough for a batch's Gram matrix to be tried in float32
        X, weights = draw_values(rng, 12_000, 170).astype("f4"), None
    forget = rng.choice([0.999, 0.99]) if rng.random() < 0.15 and len(X) < 2000 else None
    model = stream_pca(rng, X, weights, options | {"forget": forget})
    if forget:
        weights = forget ** np.arange(len(X))[::-1] * (1.0 if weights is None else weights)
    _, blur = assert_right(model, X, weights)

    other = stream_pca(rng, *rearranged(rng, X, weights, options), options)
    rank, tol = min(model.rank_, other.rank_), model.report_.tol
    ours, theirs = (np.sqrt(own.explained_variance_[:rank]) for own in (model, other))
    assert (np.abs(ours - theirs) <= 2 * tol * ours + 2 * blur[:rank]).all()


def check_short_of_memory(rng, draw=draw_case):
    """A sketch is expected to warn. Its residuals have to bound the true errors all the same."""
    X, weights, options = draw(rng)
    del options["solver"]
    k = options["n_components"] = min(options["n_components"], 8)
    options["memory"] = max(96 * X.shape[1] * (k + 16), 150_000) * rng.choice([1, 3])
    model = stream_pca(rng, X, weights, options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        report = model.report_
    assert len(caught) == (not report.converged)
    if report.solver != "sketch":
        if caught:
            warnings.warn(caught[0].message, stacklevel=1)
        assert_right(model, X, weights)
        return
    Z = without_copies(standardised(X, weights, model.center, model.scale)[0])
    right, V = np.linalg.svd(Z, compute_uv=False)[:k] ** 2, model.components_.T.astype(float)
    values, total = model.explained_variance_, np.square(Z).sum()
    errors = np.linalg.norm(Z.T @ (Z @ V) - V * values, axis=0)
    # Where a value is zero to rounding, its residual is a share of the total.
    bounds = report.residuals * np.where(values > 1e-13 * total, values, total)
    storing = 64 * np.finfo(model.components_.dtype).eps * total
    assert (np.maximum(errors, np.abs(values - right)) <= bounds + storing).all()


def right_correlations(X, Y, ridge):
    """Of standardised columns, from each view's SVD."""
    bases = []
    for view in X, Y:
        U, s, _ = np.linalg.svd(standardised(view, None, True, True)[0], full_matrices=False)
        bases.append(U * s / np.sqrt(s * s + ridge) if ridge else U[:, s > 1e-9])
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False)


def check_pairs(rng):
    n, dx, dy = [(3000, 30, 8), (200, 5, 5), (40, 60, 30), (70, 50, 18)][rng.integers(4)]
    ridge = rng.choice([0.1, 3]) if n < 100 else rng.choice([0, 0, 0.1])
    shared = rng.standard_normal((n, 3)) @ rng.standard_normal((3, dx + dy))
    Z = shared * rng.choice([0.1, 1]) + rng.standard_normal((n, dx + dy))
    Z[: rng.choice([0, n // 20])] *= 30  # a burst
    Z += rng.choice([0, 1e3]) * rng.standard_normal(dx + dy)
    Z *= 10 ** (rng.choice([0, 5]) * rng.uniform(-1, 1, dx + dy))
    Z[:, 1] = rng.choice([0, 1e20]) if rng.random() < 0.3 else Z[:, 1]
    Z[:, 2] = 2 * Z[:, 0] if rng.random() < 0.3 else Z[:, 2]
    Z = Z[np.argsort(Z[:, 0])].astype(rng.choice(["f4", "f8"]))
    X, Y, stored = Z[:, :dx], Z[:, dx:], storages(rng)
    options = {"ridge": ridge, "scale": bool(ridge or rng.random() < 0.5)}
    model = streamed(
        rng,
        lambda: rf.StreamingCCA(3, **options),
        lambda model, rows: model.partial_fit(stored(X[rows]), stored(Y[rows])),
        n,
    )
    tol = 2 * model.report_.tol
    assert (np.abs(model.correlations_ - right_correlations(X, Y, ridge)[:3]) <= tol).all()


def check(seed):
    rng = np.random.default_rng(seed)
    rng.choice([check_exact, check_short_of_memory, check_pairs], p=[0.65, 0.2, 0.15])(rng)


@pytest.mark.parametrize("seed", [*range(100), 6004, 6067, 6167, 50548])
def test_awkward_streams(seed):
    check(seed)


def check_stored(rng, draw):
    X, weights, options = draw(rng)
    del options["solver"]
    model, stored = rf.StreamingPCA(**options), storages(rng)
    for rows in np.array_split(np.arange(len(X)), rng.integers(2, 5)):
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(stored(X[rows]), sample_weight=None if weights is None else weights[rows])
    assert_right(model, X, weights)


def check_alike_or_stored(seed):
    rng = np.random.default_rng(seed)
    check = rng.choice([check_exact, check_short_of_memory, check_stored], p=[0.45, 0.2, 0.35])
    check(rng, draw_case if check is check_stored and rng.random() < 0.6 else case_of_alike)


@pytest.mark.parametrize("seed", [*range(40), 100, 689])
def test_roundings_that_agree_and_streams_that_are_stored(seed):
    check_alike_or_stored(seed)


@pytest.mark.parametrize("faint", [0, 1e-3])
def test_thousands_of_equal_parts(faint):
    """Each addition to the matrix, or to the factor, rounds as the last one did."""
    X = alike(np.random.default_rng(1), 48, 6)[:, :3] @ np.ones((3, 6)) + 0.1
    X[::2, 0] += faint
    part, model = rf.StreamingPCA(3).fit(np.tile(X, (100, 1))), rf.StreamingPCA(3)
    for _ in range(3000):
        model.merge(part)
    right = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[: 1 + bool(faint)]
    assert model.rank_ == len(right)
    np.testing.assert_allclose(
        model.singular_values_[: len(right)], right * 300_000**0.5, rtol=1e-8
    )
