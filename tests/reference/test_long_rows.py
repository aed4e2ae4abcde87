"""A long row in which a few results are undecided is finished from one precise sum of its exponentials."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from mpmath import libmp

from fyfp import reference
from fyfp._numerics.balls.arb import precision
from fyfp._validation.rounding.steered import long_row
from fyfp.reference._graph.structural import exponentials
from fyfp.reference._power_sums import LONG, exponential_sum
from fyfp.reference._stages import finished

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=300)
ROWS = {
    "normal": NORMAL,
    "float32": NORMAL.astype(np.float32).astype(np.float64),
    "beyond reach": 100 * NORMAL,
    "tiny": NORMAL * 10.0 ** RNG.uniform(-320, 0, 300),
    "an offset": NORMAL - 1e9,
    "an offset just too small to take away": 40 * NORMAL + 200,
    "huge": np.array([1e308, 1e308, -1e308]),
    "masks": np.where(NORMAL > 0, -np.inf, NORMAL),
    "between points of the grid": (np.arange(-150, 150) + 0.5) / 64,
}


def nearest(x):
    return float(Fraction(*libmp.to_rational(x._mpf_)))


def softmax(theta):
    terms = [mpmath.exp(x) for x in theta.tolist()]
    whole = mpmath.fsum(terms)
    return [term / whole for term in terms]


@pytest.mark.parametrize("temperature", [1.0, 0.3, 7e10])
@pytest.mark.parametrize("name", ROWS)
def test_the_ball_is_narrow_and_holds_the_sum(name, temperature):
    theta = ROWS[name] * (1 if name == "huge" else temperature)
    top = float(theta.max())
    with precision(256), np.errstate(over="ignore"):
        ball = exponential_sum(theta, top, temperature).fields.item().rest
    with mpmath.workprec(400):
        exact = mpmath.fsum(mpmath.exp((mpmath.mpf(x) - top) / temperature) for x in theta.tolist())
        middle, radius = (mpmath.ldexp(*map(int, x.man_exp())) for x in (ball.mid(), ball.rad()))
        assert abs(middle - exact) <= radius < exact * 2.0**-232


@pytest.mark.parametrize("depth", [100, 200])
@pytest.mark.parametrize("side", [0, 1], ids=["above", "below"])
def test_an_entry_on_either_side_of_a_midpoint(depth, side, monkeypatch):
    theta = np.append(long_row(LONG, depth, np.random.default_rng(depth)), -np.inf)
    if side:  # This class adds twice what keeps the entry above the midpoint.
        theta[-1] = np.log(np.exp(theta).sum()) - (depth - 1) * np.log(2)
    with mpmath.workprec(400):
        p = softmax(theta)
        expected = [nearest(x - (i == 1)) for i, x in enumerate(p)]
        assert (p[0] > expected[0]) == bool(side)
        assert abs(abs(p[0] - expected[0]) - np.spacing(expected[0]) / 2) < p[0] * 2.0 ** (1 - depth)
    before, sums = finished.copy(), []
    for y in 1, np.eye(len(theta))[1]:
        assert reference.get_loss("fy_logistic").grad(y, theta).tolist() == expected
    assert reference.softmax(theta)[0] == expected[0]
    assert finished - before == {"lumped": 3}
    monkeypatch.setattr(exponentials, "exponential_sum", lambda *x: sums.append(x) or exponential_sum(*x))
    assert reference.cross_entropy.vjp(1.0, theta, 1)["input"].tolist() == expected
    assert len(sums) == 1


@pytest.mark.parametrize("shape", [(2, 70_000), (70, 1_000)])
@pytest.mark.parametrize("mask", [-30.0, -np.inf])
def test_the_sums_that_leave_out_the_classes_without_a_label(shape, mask):
    rng = np.random.default_rng(0)
    theta, labels = rng.normal(size=shape), rng.integers(1, shape[1], size=shape[0])
    theta[:, 0], labels[1] = mask, theta[1, 1:].argmax() + 1
    found = reference.cross_entropy.vjp(1.0, theta, labels, reduction="sum")["input"]
    np.testing.assert_array_equal(found, reference.get_loss("fy_logistic").grad(labels, theta))


def test_an_entry_that_cancels_against_a_dense_target():
    theta, y = RNG.normal(size=LONG), RNG.dirichlet(np.ones(LONG))
    with mpmath.workprec(400):
        p = softmax(theta)
        y *= (1 - float(p[0])) / y[1:].sum()
        y[0] = p[0] * mpmath.fsum(y[1:].tolist()) / (1 - p[0])
        mass = mpmath.fsum(y.tolist())
        expected = [nearest(a - b / mass) for a, b in zip(p, y.tolist(), strict=True)]
    before = finished.copy()
    assert reference.get_loss("fy_logistic").grad(y, theta).tolist() == expected
    assert finished - before == {"lumped": 1}


@pytest.mark.parametrize("name", ["fy_logistic", "fp_logistic", "fp_logistic(temperature=0.7)"])
@pytest.mark.parametrize("support", [1, 3])
def test_a_lumped_row_has_the_results_of_the_whole_row(name, support):
    loss, theta, y = reference.get_loss(name), 3 * RNG.normal(size=LONG), np.zeros(LONG)
    y[:support] = RNG.dirichlet(np.ones(support))
    value, grad = loss.value_and_grad(y, theta)
    found = [np.array([np.nan]), np.where(np.arange(LONG) % 500, grad, np.nan)]
    with np.errstate(all="ignore"):
        loss._job(False, 1e-6)._shortcuts(LONG, False)["wide"]([y, theta], found)
    assert (found[0].item(), found[1].tolist()) == (value, grad.tolist())


def test_a_midpoint_that_a_vanishing_sum_tips():
    theta, before = np.append([2.0**14, -(2.0**-39)], RNG.normal(size=LONG)), finished.copy()
    assert reference.get_loss("fy_logistic")(1, theta) == 2.0**14 + 2.0**-38
    assert finished - before == {"lumped": 1}


@pytest.mark.parametrize("name", ["fy_logistic", "fp_logistic"])
@pytest.mark.parametrize("first", [(-np.inf, 0), (1e308, -1e308), (-1e308, 1e308), (1e4, 0), (-1e300, 0)])
def test_extreme_rows_keep_their_results(name, first, monkeypatch):
    loss, theta = reference.get_loss(name), np.append(first, NORMAL)
    expected = [np.hstack([loss(y, theta), *loss.value_and_grad(y, theta)]) for y in (0, np.eye(302)[0])]
    monkeypatch.setattr("fyfp.reference._batch.LONG", 300)
    found = [np.hstack([loss(y, theta), *loss.value_and_grad(y, theta)]) for y in (0, np.eye(302)[0])]
    np.testing.assert_array_equal(found, expected)
