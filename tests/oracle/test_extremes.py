"""Tiny values, exact zeros, masks, enclosures and rounding."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fyfp import oracle
from fyfp.oracle import _precision, _regularizer, get_loss
from fyfp.oracle._regularizers.poisson import Entropy

INF = math.inf


@pytest.mark.parametrize("margin", [50, 200, 800, 1e4, 1e9, 3.4e38, 1e308])
def test_vanishing_losses_keep_their_digits(margin, mp, agree):
    with mp.workdps(450):
        tail = mp.exp(-margin)
        fy, fp = mp.log1p(tail), mp.lambertw(tail / mp.e)
    for family, expected in (("fy", fy), ("fp", fp)):
        for name, y, theta in (("logistic", 0, [margin, 0]), ("binary_logistic", [1], [margin])):
            loss = get_loss(f"{family}_{name}")
            agree([loss(y, theta), *loss.enclose(y, theta)], [expected] * 3)
    agree(get_loss("fp_logistic").grad(0, [margin, 0]), [-fp / (1 + fp), fp / (1 + fp)])
    agree(oracle.Shannon().conjugate([0, -margin]), fy)
    agree(oracle.FenchelYoung(oracle.TargetDependent(oracle.Shannon(), 0))(0, [margin, 0]), fp)


def test_vanishing_entries_beside_ordinary_ones(mp, agree):
    loss, tail, theta = get_loss("fy_logistic"), mp.exp(-1e9), [0, 0, 0, -1e9]
    agree(loss([Fraction(1, 3)] * 3 + [0], theta), tail / 3)
    agree(loss.grad([Fraction(1, 3), Fraction(2, 3), 0, 0], theta)[0], -tail / 9)
    agree(loss.hvp(0, theta, [1, 2, 3, 0])[1], 2 * tail / 9)
    agree(loss([0.5, 0.5], [1e-300, 0]), mp.mpf(1e-300) ** 2 / 8)
    beta = mp.mpf(1.0000001) - 1
    leak = (1 - beta * 1e6) ** (1 / beta)
    agree(get_loss("fy_entmax", alpha=1.0000001).grad(0, [0, -1e6]), [-leak, leak])


def test_a_vanishing_loss_of_omega_y_away_from_y(mp, agree):
    loss = oracle.FenchelYoung(oracle.TargetDependent(oracle.Tsallis(2 - 2**-20), 1))
    beta = 1 - mp.mpf(2) ** -20
    gap = 1000 - (1 + beta) / beta
    p = gap ** (1 / (beta - 1))
    agree([loss(0, [1000, 0]), *loss.enclose(0, [1000, 0])], [p**beta / beta - gap * p] * 3)


@pytest.mark.parametrize("family", ["fy", "fp"])
@pytest.mark.parametrize(
    ("name", "y", "theta"),
    [
        ("logistic", [Fraction(1, 3)] * 3 + [0], [1e308] * 3 + [-INF]),
        ("entmax", [1, 0], [2, 0]),
        ("entmax", [Fraction(9, 25), Fraction(16, 25)], [Fraction(6, 5), Fraction(8, 5)]),
        ("sparsemax", [0.75, 0.25, 0], [1, 0.5, -1e9]),
        ("binary_logistic", [0.5, 0], [0, -INF]),
        ("poisson", [1, 0], [0, -INF]),
        ("burg", [Fraction(1, 3)], [-3]),
        ("squared", [0.1], [0.1]),
    ],
)
def test_exact_zeros(family, name, y, theta):
    loss = get_loss(f"{family}_{name}")
    assert loss.value_and_grad(y, theta) == (0, [0] * len(y))
    assert loss.enclose(y, theta) == (0, 0)
    assert loss.rounded(y, theta) == 0
    assert loss.omega.is_subgradient(y, theta, tol=0)


def test_limits():
    for name in ("fy_logistic", "fp_logistic", "fp_entmax", "fp_sparsemax", "fy_perceptron"):
        loss = get_loss(name)
        assert loss.value_and_grad([0.5, 0.5], [0, -INF]) == (INF, [0.5, -0.5])
        assert loss.enclose([0.5, 0.5], [0, -INF]) == (INF, INF)
        assert loss.grad_target([0.5, 0.5], [0, -INF]) == [-INF, INF]
        assert loss.grad_target(0, [0, -INF]) == [0, INF]
        assert loss.hvp(0, [0, -INF], [1, 2]) == [0, 0]
    assert get_loss("fy_logistic").grad_target(0, [0, 0]) == [0, -INF]
    assert get_loss("fy_squared").value_and_grad([0], [-INF]) == (INF, [-INF])
    assert get_loss("fy_burg").value_and_grad([2], [0]) == (INF, [INF])
    assert get_loss("fp_burg").value_and_grad([2, 1], [0, -1]) == (1, [INF, 0])
    assert get_loss("fp_burg")([2], [1e-300]) == INF
    assert get_loss("fy_sparsemax").hvp(0, [1, 0], [1, 2]) == [0, 0]
    assert get_loss("fy_entmax").hvp(0, [2, 0], [1, 2]) == [0, 0]
    assert oracle.Shannon().bregman([0.5, 0.5], 0) == INF
    assert oracle.Tsallis(1.5).bregman(1, 0) == 2
    assert not oracle.Shannon().is_subgradient(0, [1e9, 0], tol=0)


@pytest.mark.parametrize(("dtype", "bits"), [("float64", 53), ("float32", 24)])
def test_ties_round_to_even_unless_something_tiny_breaks_them(dtype, bits):
    big = 2.0**bits
    for name in ("fy_perceptron", "fy_entmax"):
        assert get_loss(name).rounded(1, [big, -1], dtype) == big
        assert get_loss(name).rounded(1, [big, -3], dtype) == big + 4
    assert get_loss("fy_logistic").rounded(1, [big, -1], dtype) == big + 2
    assert get_loss("fy_binary_logistic").rounded([0, 0], [big, -1e9], dtype) == big
    # Each of these entries costs exactly 1, though its maximiser comes from a Lambert function.
    assert get_loss("fp_poisson", temperature=2**bits + 1).rounded([2], [-(2**bits) - 1], dtype) == big


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_at_the_ends_of_the_range(dtype):
    info, loss = np.finfo(dtype), get_loss("fy_perceptron")
    least, largest = Fraction(float(info.smallest_subnormal)), Fraction(float(info.max))
    halfway = (largest + 2**info.maxexp) / 2
    for exact, expected in [
        (least / 2, 0),
        (least * Fraction(501, 1000), least),
        (least * Fraction(3, 2), 2 * least),
        (halfway - 1, largest),
        (halfway, INF),
    ]:
        assert loss.rounded(1, [exact, 0], dtype) == expected
    assert get_loss("fy_poisson").rounded([1], [1e308], dtype) == INF
    assert get_loss("fp_logistic").rounded(0, [1e308, 0], dtype) == 0


@pytest.mark.parametrize("name", ["fp_logistic", "fp_poisson"])
def test_the_certificate_does_not_trust_the_maximiser(name, monkeypatch, mp):
    y, theta, loss = [0.25, 0.75], [1, 0.5], get_loss(name, digits=3)
    truth, right = get_loss(name)(y, theta), Entropy.maximizer
    try:
        monkeypatch.setattr(_precision, "_CANCELLATION_BITS", 0)  # give up sooner
        monkeypatch.setattr(Entropy, "maximizer", lambda *given: right(*given) * Fraction(101, 100))
        assert abs(loss.grad(y, theta)[0] - get_loss(name).grad(y, theta)[0]) > 1e-4
        with pytest.raises(ArithmeticError):
            loss.enclose(y, theta)
    finally:
        monkeypatch.undo()
        _regularizer._blocks.cache_clear()
    lower, upper = loss.enclose(y, theta)
    assert lower < truth < upper


SCORES = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-3, 3) | st.just(-INF)
WEIGHTS = st.sampled_from([0, 1, 1e-300]) | st.floats(0, 1)
NAMES = ["squared", "perceptron", "sparsemax", "logistic", "binary_logistic", "poisson", "burg"]
CASES = [(name, {}) for name in NAMES] + [("entmax", {"alpha": a}) for a in (1.0000001, 1.5, 1.9, 10)]


@pytest.mark.parametrize(("name", "parameters"), CASES)
@settings(max_examples=15)
@given(entries=st.lists(st.tuples(WEIGHTS, SCORES), min_size=2, max_size=4))
def test_enclosures_hold_the_value_over_all_floats(name, parameters, entries):
    weights, theta = zip(*entries, strict=True)
    assume(sum(weights) > 0 and max(theta) > -INF)
    y = [w / sum(weights) + (name == "burg") for w in weights]
    uppers = []
    for family in ("fy",) if parameters.get("alpha") == 10 else ("fy", "fp"):
        value = get_loss(f"{family}_{name}", digits=60, **parameters)(y, theta)
        lower, upper = get_loss(f"{family}_{name}", digits=15, **parameters).enclose(y, theta)
        assert 0 <= lower <= upper
        assert lower == upper or upper - lower <= 1e-15 * lower
        assert lower == upper == value or (lower - value <= 1e-60 * value and value - upper <= 1e-60 * value)
        uppers.append(upper)
        assert lower <= uppers[0]


def test_reference_cases(shared):
    lines = [line for path in sorted(shared.glob("cases/*.jsonl")) for line in path.read_text().splitlines()]
    assert lines
    for case in map(json.loads, lines):
        parameters = {"alpha": case["alpha"]} if case["alpha"] else {}
        loss = get_loss(f"{case['family']}_{case['regularizer']}", digits=17, **parameters)
        y, theta = np.array(case["y"], dtype=float), np.array(case["theta"], dtype=float)
        value, grad = loss.value_and_grad(y, theta)
        for got in (float(value), loss.rounded(y, theta)):
            assert abs(got - case["value"]) <= math.ulp(got), case
        assert (abs(np.array(grad, dtype=float) - case["grad"]) <= case["grad_tol"]).all(), case
