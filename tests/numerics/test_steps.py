"""Single steps of iterations, whose faults the later steps would hide."""

import mpmath
import numpy as np
import pytest
from scipy.special import wrightomega

from fyfp._numerics import lambert
from fyfp._numerics.constants import FLOAT32, FLOAT64
from fyfp._numerics.jit import inlined
from fyfp._numerics.launch import map_binary
from fyfp.regularizers._tsallis.level import log_mass

REACH = 0.008  # How far a w may be from its root before the one exact step.


@inlined
def guess(x, c, _parameter):
    return lambert.lambert_guess(x, c)


def test_the_guess_of_lamberts_function_is_within_its_stated_error():
    small, large = np.geomspace(1e-20, 1e22, 3000), np.geomspace(lambert.FOLDED - 1, 1e30, 1000)
    x, c = np.concatenate([small, np.ones(1000)]), np.concatenate([np.zeros(3000), large])
    np.testing.assert_allclose(map_binary(guess, x, c), wrightomega(np.log(x) + c), rtol=0.0042)


@inlined
def roughly_moved(w, pade, _parameter):
    return lambert.roughly_moved(w, pade)


@pytest.mark.parametrize("step", [-0.82, -0.3, 0.0, 0.19, 0.6])
def test_a_guess_that_is_roughly_moved_is_still_in_reach_of_the_series(step):
    x = np.concatenate([np.linspace(-40, 48, 500), np.geomspace(50, 1e30, 100)])
    pade, exact = np.array(2 * np.tanh(step / 2)), wrightomega(x + step)
    np.testing.assert_allclose(map_binary(roughly_moved, wrightomega(x), pade), exact, rtol=0.0045)
    guessed = map_binary(guess, np.exp(np.where(x < 50, x, 0)), np.where(x < 50, 0, x))
    np.testing.assert_allclose(map_binary(roughly_moved, guessed, pade), exact, rtol=REACH)


def test_the_series_mends_any_w_that_is_within_its_reach():
    with mpmath.workdps(60):
        for w in map(mpmath.mpf, np.geomspace(1e-3, 1e3, 25)):
            for start in (w * (1 - REACH), w * (1 + REACH)):
                d, step = 1 / (1 + start), mpmath.log(w / start) + w - start
                terms = (
                    mpmath.polyval(q, d) * (d * step) ** k for k, q in enumerate(lambert.derivatives(1), 1)
                )
                assert abs(start * (1 + sum(terms)) / w - 1) < FLOAT64.eps / 10


@pytest.mark.parametrize("f", [FLOAT64, FLOAT32], ids=["float64", "float32"])
@pytest.mark.parametrize("power", [1, -1])
def test_a_taylor_series_of_omega_is_within_a_tenth_of_a_rounding_at_its_longest_step(f, power):
    series = lambert.derivatives(power)[: f.taylor_order]
    with mpmath.workdps(30):
        for w in map(mpmath.mpf, np.geomspace(1e-3, 1e3, 25)):
            for step in (-f.taylor_step, f.taylor_step):
                exact, d = (mpmath.lambertw(w * mpmath.exp(w + step)) / w) ** power, 1 / (1 + w)
                terms = (mpmath.polyval(q, d) * (d * step) ** k for k, q in enumerate(series, 1))
                assert abs(1 + sum(terms) - exact) < f.eps / 10


@pytest.mark.parametrize("a", [0.25, 0.5, 0.9])
@pytest.mark.parametrize("t", [-3.0, -1.0005, -0.9995, 0.5])
def test_an_entmax_class_solves_its_equation_on_both_sides_of_the_threshold(a, t):
    p = np.exp(log_mass(0.3, t, a))
    assert p**a - a / (1 + a) * 0.3 * p ** (a - 1) == pytest.approx(1 + t, rel=0, abs=1e-14)
