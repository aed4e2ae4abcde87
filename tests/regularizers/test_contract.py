"""One contract for every regulariser."""

import numpy as np
import pytest

import fyfp
from tests.support import each_regularizer, floats, on_simplex, rows, twin


@each_regularizer
def test_every_call_agrees_with_the_oracle(omega):
    (y, y2), (theta, v) = rows(omega, (2, 5))
    exact = twin(omega)
    for call, arguments in {
        "__call__": [y],
        "conjugate": [theta],
        "link": [theta],
        "link_jvp": [theta, v],
        "bregman": [y, y2],
    }.items():
        expected = floats(getattr(exact, call)(*arguments))
        np.testing.assert_allclose(getattr(omega, call)(*arguments), expected, rtol=1e-13, err_msg=call)


@each_regularizer
def test_scores_are_subgradients_at_their_link_and_nowhere_else(omega):
    y, theta = rows(omega, (10, 4))
    assert omega.is_subgradient(omega.link(theta), theta).all()
    assert not omega.is_subgradient(y, theta).any()
    assert omega.is_subgradient(y, theta, tol=np.inf).all()


@each_regularizer
def test_outside_the_domain_it_is_infinite(omega):
    (inside,), (theta,) = rows(omega, (1, 2))
    outside = [[0.5, np.inf], [-np.inf, 0.5]]
    outside += [[0.5, 0.6], [-0.5, 1.5], [0, 0]] if on_simplex(omega) else [[0.5, omega._domain.lower - 1]]
    assert (omega(outside) == np.inf).all()
    assert (omega.bregman(outside, inside) == np.inf).all()
    assert (omega.bregman(inside, outside) == np.inf).all()
    assert not omega.is_subgradient(outside, theta).any()


@each_regularizer
def test_nan_is_refused(omega):
    good, bad = [0.5, 0.5], [0.5, np.nan]
    for call, name in [
        (lambda: omega(bad), "y"),
        (lambda: omega.conjugate(bad), "theta"),
        (lambda: omega.link(bad), "theta"),
        (lambda: omega.bregman(bad, good), "y"),
        (lambda: omega.bregman(good, bad), "y2"),
        (lambda: omega.is_subgradient(good, bad), "theta"),
    ]:
        with pytest.raises(ValueError, match=rf"^{name}\[1\] is nan"):
            call()


def test_the_perceptrons_subdifferential_at_a_tie_holds_every_mixture():
    omega = fyfp.SimplexIndicator()
    assert omega.is_subgradient([[0.3, 0.7, 0.0], [0.3, 0.6, 0.1]], [2.0, 2.0, 1.0]).tolist() == [True, False]


@pytest.mark.parametrize("family", ["fy", "fp"])
@pytest.mark.parametrize(
    ("alpha", "limit"), [(1, "logistic"), (1 + 1e-15, "logistic"), (2 - 1e-15, "sparsemax"), (2, "sparsemax")]
)
def test_entmax_is_continuous_into_both_of_its_ends(family, alpha, limit):
    y, theta = rows(fyfp.Shannon(), (30, 6))
    entmax, end = fyfp.get_loss(f"{family}_entmax", alpha=alpha), fyfp.get_loss(f"{family}_{limit}")
    np.testing.assert_allclose(entmax(y, theta), end(y, theta), rtol=1e-13)
    np.testing.assert_allclose(entmax.grad(y, theta), end.grad(y, theta), atol=1e-13)
    np.testing.assert_allclose(entmax.grad_target(y, theta), end.grad_target(y, theta), atol=1e-12)


@pytest.mark.parametrize("family", ["fy", "fp"])
def test_the_fast_path_of_entmax_agrees_with_the_general_one(family):
    y, theta = rows(fyfp.Shannon(), (30, 6))
    fast, general = (fyfp.get_loss(f"{family}_entmax", alpha=alpha) for alpha in (1.5, np.nextafter(1.5, 2)))
    np.testing.assert_allclose(fast(y, 2 * theta), general(y, 2 * theta), rtol=1e-14)


@pytest.mark.parametrize("family", ["fy", "fp"])
def test_bernoulli_is_shannon_with_two_classes(family):
    y, theta = np.meshgrid([0, 1e-9, 0.25, 0.5, 1], [-900, -40, -1.5, 0.1, 3, 40, 1e25])
    binary = fyfp.get_loss(f"{family}_binary_logistic")(y[..., None], theta[..., None])
    pair = fyfp.get_loss(f"{family}_logistic")(np.dstack([y, 1 - y]), np.dstack([theta, 0 * theta]))
    np.testing.assert_allclose(binary, pair, rtol=1e-13)


@pytest.mark.parametrize("omega", [fyfp.SimplexQuadratic(), fyfp.Tsallis(1.9), fyfp.Tsallis(10)], ids=repr)
@pytest.mark.parametrize("share", [1e-3, 1.11e-11, 1e-20])
def test_a_divergence_keeps_its_digits_next_to_a_vertex(omega, share):
    y, y2 = [1.0, 0.0, 0.0], [1 - share, 0.0, share]
    assert omega.bregman(y, y2) == pytest.approx(float(twin(omega).bregman(y, y2)), rel=4e-15, abs=0)


def test_burg_is_infinite_for_a_positive_score_but_its_bound_is_not():
    loss = fyfp.get_loss("fp_burg")
    assert loss([2.0], [[1.0], [0.0]]).tolist() == [np.inf, 1]
    assert loss.lower_bound([2.0], [1.0]) == 1


def test_bernoulli_keeps_its_digits_where_both_complements_round_to_one():
    loss, y, theta = fyfp.get_loss("fy_binary_logistic"), [2e-15], [-33.8]
    assert loss(y, theta) == pytest.approx(float(twin(loss)(y, theta)), rel=1e-13, abs=0)
    exact = float(twin(loss.omega).bregman(y, [2.0001e-15]))
    assert loss.omega.bregman(y, [2.0001e-15]) == pytest.approx(exact, rel=1e-15, abs=0)


def test_a_jacobian_product_is_right_for_extreme_rates_and_directions():
    assert fyfp.Tsallis(620).link_jvp([0, 0, 0], [1, 0, 0])[0] == pytest.approx(2 * 3.0**617, rel=1e-12)
    assert fyfp.SimplexQuadratic().link_jvp([0, -0.5, -9], [1e-20, 0, 1e308]).tolist() == [5e-21, -5e-21, 0]
