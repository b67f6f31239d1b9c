import numpy as np
import pytest
import scipy.linalg
from oracle import gaussian

from rgdfast import reference, theory


def random_pencil():
    A, B = gaussian(5, 5), gaussian(9, 5, seed=1)
    return A + A.T, B.T @ B


def test_gradient_and_hessian_match_differences():
    (A, B), v, h = random_pencil(), reference.retraction(gaussian(5, seed=2)), 1e-6

    def slopes(function):
        return np.array([(function(v + h * e) - function(v - h * e)) / (2 * h) for e in np.eye(5)])

    np.testing.assert_allclose(
        theory.manifold_gradient(A, B, v), slopes(lambda w: -(w @ A @ w) / (w @ B @ w)), atol=1e-7
    )
    np.testing.assert_allclose(
        theory.manifold_hessian(A, B, v),
        slopes(lambda w: theory.manifold_gradient(A, B, w)),
        atol=1e-6,
    )


def test_lipschitz_and_saddle_constants_bound_what_they_should():
    A, B = random_pencil()
    points = [reference.retraction(row) for row in gaussian(50, 5)]
    for function, constant in zip(
        (theory.manifold_gradient, theory.manifold_hessian),
        theory.lipschitz_constants(A, B),
        strict=True,
    ):
        changes = (
            np.linalg.norm(function(A, B, v) - function(A, B, points[0]))
            / np.linalg.norm(v - points[0])
            for v in points[1:]
        )
        assert max(changes) <= constant
    for saddle in scipy.linalg.eigh(A, B)[1].T[:-1]:
        hessian = theory.manifold_hessian(A, B, reference.retraction(saddle))
        assert np.linalg.eigvalsh(hessian)[0] <= -theory.strict_saddle_curvature(A, B)
    assert theory.lipschitz_constants(np.diag([3, 1]), np.diag([2, 1])) == pytest.approx(
        (336, 1344)
    )


def test_proposition_1_bounds_the_changes_near_a_minimum():
    (A, B), radius = random_pencil(), 0.5
    top = reference.retraction(scipy.linalg.eigh(A, B)[1][:, -1])
    points = [top + radius * reference.retraction(row) for row in gaussian(200, 5)]
    points = [v for v in points if v @ v <= 1]
    functions = (
        lambda v: (v @ B @ v) ** 2 / 2,
        lambda v: v @ A @ v / (v @ B @ v),
        lambda v: theory.manifold_gradient(A, B, v),
        lambda v: theory.manifold_hessian(A, B, v),
    )
    constants = theory.local_lipschitz_constants(A, B, radius)
    for function, constant in zip(functions, constants, strict=True):
        assert max(np.linalg.norm(function(v) - function(top)) for v in points) <= constant * radius
    by_hand = 2 * 2**2, 4 * 3 * 2 * 2**2, 28 * 3 * 2**2 * 2**3, 232 * 3 * 2**3 * 2**4
    found = theory.local_lipschitz_constants(np.diag([3, 1]), np.diag([2, 1]), 0.5)
    assert found == pytest.approx(by_hand)


def cca_pencil():
    """Views of 4 columns and of 1, so that the eigenvalue 0 is there three times."""
    rows = gaussian(200, 5)
    rows[:, 4] += rows[:, 0]
    C = rows.T @ rows / 200
    B = scipy.linalg.block_diag(C[:4, :4], C[4:, 4:])
    return C - B, B


@pytest.mark.parametrize("pencil", [random_pencil, cca_pencil])
def test_a_point_with_a_small_gradient_is_a_saddle_or_near_the_minimum(pencil):
    A, B = pencil()
    constants = theory.strict_saddle_constants(A, B)

    def least_curvature(v):
        tangents = scipy.linalg.null_space(v[None])
        return np.linalg.eigvalsh(tangents.T @ theory.manifold_hessian(A, B, v) @ tangents)[0]

    def around(v, distance):
        return [
            reference.retraction(v + distance * reference.retraction(row))
            for row in gaussian(10, 5)
        ]

    def flat_points_around(v):
        points = [w for distance in np.geomspace(1e-12, 1, 40) for w in around(v, distance)]
        gradients = [np.linalg.norm(theory.manifold_gradient(A, B, w)) for w in points]
        return np.array(points)[np.less(gradients, constants.gradient)]

    *saddles, top = map(reference.retraction, scipy.linalg.eigh(A, B)[1].T)
    for saddle in saddles:
        assert max(map(least_curvature, flat_points_around(saddle))) <= -constants.curvature
    assert np.linalg.norm(flat_points_around(top) - top, axis=1).max() <= constants.radius
    assert min(map(least_curvature, around(top, 2 * constants.radius))) >= constants.convexity > 0


def test_proposition_2_by_hand_and_in_other_units():
    A, B = np.diag([3, 1]), np.diag([2, 1])
    radius = 0.25 / (2 * (2 * 336 + 1344))
    by_hand = np.array([0.25, 0.25, radius * 0.5 / (4 * 2**0.5 * 2), radius])
    assert theory.strict_saddle_constants(A, B) == pytest.approx(by_hand)
    scaled = theory.strict_saddle_constants(1e9 * A, 1e-9 * B)
    assert scaled == pytest.approx(by_hand * [1e18, 1e18, 1e18, 1])


@pytest.mark.parametrize(
    ("A", "B", "cause"),
    [
        (np.eye(2), np.eye(3), "square and alike"),
        (np.tri(2), np.eye(2), "A must be finite and symmetric"),
        (np.eye(2), np.diag([1, np.nan]), "B must be finite"),
        (np.eye(2), np.diag([1, -1]), "positive definite"),
        (np.eye(1), np.eye(1), "2 x 2"),
    ],
)
def test_bad_pencils_are_refused(A, B, cause):
    with pytest.raises(ValueError, match=cause):
        theory.strict_saddle_constants(A, B)
