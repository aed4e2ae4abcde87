"""Each built-in regulariser, rebuilt from the function and gradient that a user would write."""

import numpy as np
import pytest
from scipy.special import xlogy

import fyfp
from tests.support import each, on_simplex, rows

pytestmark = pytest.mark.filterwarnings("error::fyfp.OptimalityWarning")


def tsallis(alpha):
    return (
        lambda y: (np.sum(y**alpha) - 1) / (alpha * (alpha - 1)),
        lambda y: y ** (alpha - 1) / (alpha - 1),
        lambda y: y ** (alpha - 2),
        "simplex",
    )


RECIPES = {
    fyfp.Quadratic(): (lambda y: y @ y / 2, lambda y: y, np.ones_like, "real"),
    fyfp.SimplexIndicator(): (lambda y: 0, np.zeros_like, np.zeros_like, "simplex"),
    fyfp.SimplexQuadratic(): (lambda y: y @ y / 2, lambda y: y, np.ones_like, "simplex"),
    fyfp.Shannon(): (lambda y: xlogy(y, y).sum(), lambda y: np.log(y) + 1, lambda y: 1 / y, "simplex"),
    fyfp.Tsallis(1.25): tsallis(1.25),
    fyfp.Tsallis(1.5): tsallis(1.5),
    fyfp.Bernoulli(): (
        lambda y: np.sum(xlogy(y, y) + xlogy(1 - y, 1 - y)),
        lambda y: np.log(y) - np.log(1 - y),
        lambda y: 1 / (y * (1 - y)),
        (0, 1),
    ),
    fyfp.Poisson(): (lambda y: np.sum(xlogy(y, y) - y), np.log, lambda y: 1 / y, (0, np.inf)),
    fyfp.Burg(): (lambda y: -np.log(y).sum(), lambda y: -1 / y, lambda y: y**-2, (0, np.inf)),
}
each_built_in = each("omega", list(RECIPES))


def rebuild(omega, with_hessian=False):
    function, gradient, hessian, domain = RECIPES[omega]
    return fyfp.CustomRegularizer(
        function, gradient, domain=domain, hessian=hessian if with_hessian else None, concave=True
    )


def cases(omega, classes=4, seed=0):
    """Dense, sparse and hard targets, each with scores up to 1, 5 and 30."""
    rng = np.random.default_rng(seed)
    y = rng.uniform(0.05, 0.95, (3, 3, classes))
    theta = rng.uniform(-1, 1, y.shape) * np.array([1, 5, 30])[:, None]
    if omega == fyfp.Burg():
        return y * np.array([1, 1e-2, 1e2])[:, None, None], -abs(theta)
    y[1, :, ::2] = 0
    y[2] = np.eye(classes)[rng.integers(classes, size=3)]
    return y / y.sum(axis=-1, keepdims=True) if on_simplex(omega) else y, theta


def close(got, expected, tolerance=1e-8):
    assert not np.isnan(got).any()
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@each_built_in
@pytest.mark.parametrize("with_hessian", [False, True])
@pytest.mark.parametrize("family", [fyfp.FenchelYoung, fyfp.Fitzpatrick])
def test_the_losses_agree_and_are_certified(omega, with_hessian, family):
    y, theta = cases(omega, seed=int(with_hessian))
    got, expected = family(rebuild(omega, with_hessian)).solve(y, theta), family(omega).solve(y, theta)
    close(got.value, expected.value)
    close(got.maximizer, expected.maximizer)
    close(got.grad, expected.grad)
    assert got.optimal.all()


@each_built_in
def test_the_regularisers_own_calls_agree(omega):
    custom, (y, theta) = rebuild(omega), cases(omega, seed=2)
    close(custom(y), omega(y))
    close(custom.bregman(y[:, :1], y[:, 1]), omega.bregman(y[:, :1], y[:, 1]))
    close(custom.conjugate(theta[0]), omega.conjugate(theta[0]))
    close(custom.link(theta[1]), omega.link(theta[1]))
    close(custom.link_jvp(theta[2], y[0]), omega.link_jvp(theta[2], y[0]))
    scores = theta[0, 0]
    assert custom.is_subgradient([omega.link(scores), y[0, 0]], scores).tolist() == [True, False]


@each_built_in
def test_derivatives_and_the_lower_bound_agree(omega):
    y, theta = (array[[0, 1, 2], [0, 1, 2]] for array in cases(omega, seed=3))
    got, expected, v = fyfp.Fitzpatrick(rebuild(omega)), fyfp.Fitzpatrick(omega), [1.0, -2.0, 0.5, 0.0]
    close(got.hvp(y, theta, v), expected.hvp(y, theta, v))
    close(got.grad_target(y, theta), expected.grad_target(y, theta))
    close(got.lower_bound(y, theta), expected.lower_bound(y, theta))
    got, expected = fyfp.FenchelYoung(got.omega), fyfp.FenchelYoung(omega)
    close(got.grad_target(y, theta), expected.grad_target(y, theta))


@each_built_in
@pytest.mark.parametrize("mask", [-np.inf, -1e30])
def test_masks_agree(omega, mask):
    y, theta = (array[:2, 0] for array in cases(omega, seed=4))
    theta[:, 0] = mask
    for family in (fyfp.FenchelYoung, fyfp.Fitzpatrick):
        got, expected = family(rebuild(omega, True)).solve(y, theta), family(omega).solve(y, theta)
        close(got.value, expected.value)
        close(got.grad, expected.grad)


@each_built_in
def test_it_can_be_scaled_and_made_target_dependent(omega):
    (y, z), (theta, _) = rows(omega, (2, 3))
    for wrap in (lambda inner: fyfp.Scaled(inner, 0.3), lambda inner: fyfp.TargetDependent(inner, y)):
        got, expected = wrap(rebuild(omega)), wrap(omega)
        close(got.bregman(z, y), expected.bregman(z, y))
        close(got.conjugate(theta), expected.conjugate(theta))
        close(fyfp.FenchelYoung(got)(z, theta), fyfp.FenchelYoung(expected)(z, theta))


def test_labels_axes_and_empty_batches():
    omega = fyfp.Shannon()
    got, expected = fyfp.Fitzpatrick(rebuild(omega, True)), fyfp.Fitzpatrick(omega)
    theta = np.array([[1.0, -800.0], [0.0, 2.0], [-np.inf, 0.5]])
    close(got.grad([1, 2], theta, axis=0), expected.grad([1, 2], theta, axis=0))
    # The built-in λ* takes in the constant 2 of ∇Ω_y = log y* + 2 - y/y*.
    close(got.solve([1, 2], theta, axis=0).multiplier + 2, expected.solve([1, 2], theta, axis=0).multiplier)
    close(got.omega.solve_conjugate(theta, axis=0).maximizer, omega.link(theta, axis=0))
    assert got.grad(np.zeros(0, int), np.zeros((0, 3))).shape == (0, 3)
    close(got(0, [3.0]), 0.0, 1e-15)


def test_ties_go_to_the_first_class():
    assert rebuild(fyfp.SimplexIndicator()).link([1.0, 3.0, 3.0]).tolist() == [0, 1, 0]


def test_unbounded_and_unattained_suprema():
    burg = rebuild(fyfp.Burg())
    for edge in (0.0, 0.5):
        assert burg.conjugate([edge, -2.0]) == np.inf
        close(burg.link([edge, -2.0]), [np.inf, 0.5])
    close(fyfp.Fitzpatrick(burg)([2.0, 2.0], [[0.0, -2.0], [0.5, -2.0]]), [2.0, np.inf])


def test_a_finite_maximiser_beyond_the_search_is_not_called_infinite():
    solution = rebuild(fyfp.Poisson()).solve_conjugate([400.0])
    assert solution.value < np.exp(400.0)
    assert not solution.optimal
