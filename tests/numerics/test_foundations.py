"""What every kernel rests on: the fitted series, the fused product and the drivers."""

import platform
import runpy

import mpmath
import numba
import numpy as np
import pytest

import fyfp
from fyfp._numerics import drivers, lanes, launch, processor
from fyfp._numerics.blocks import SHORT
from fyfp._numerics.constants import FLOAT32, FLOAT64
from fyfp._numerics.jit import Driver
from fyfp.special import lambertw
from tests.support import worst_ulp


@pytest.mark.parametrize("constants", [FLOAT64, FLOAT32], ids=["float64", "float32"])
@pytest.mark.parametrize(
    ("name", "function", "interval"),
    [
        ("exp_series", lambda x: mpmath.hyp1f1(1, 3, x) / 2, [-0.35, 0.35]),
        ("atanh_series", lambda z: 2 * (mpmath.atanh(z**0.5) / z**0.5 - 1) / z, [0, 0.0402]),
    ],
    ids=["exp", "atanh"],
)
def test_a_series_is_the_chebyshev_fit_of_its_function(constants, name, function, interval):
    series = getattr(constants, name)
    with mpmath.workdps(40):
        fit = mpmath.chebyfit(function, interval, len(series))
    np.testing.assert_allclose(series, np.array(fit, float), rtol=4 * constants.eps)


@pytest.mark.parametrize("constants", [FLOAT64, FLOAT32], ids=["float64", "float32"])
def test_the_short_series_gives_exp_within_a_tenth_of_a_rounding(constants):
    with mpmath.workdps(40):
        points = mpmath.linspace(-mpmath.ln2 / 2, mpmath.ln2 / 2, 201)
        errors = [mpmath.polyval([*constants.short_exp_series, 1, 1], x) / mpmath.exp(x) - 1 for x in points]
    assert max(map(abs, errors)) < constants.eps / 10


@pytest.mark.parametrize(
    ("machine", "features", "fuses"),
    [("x86_64", "+avx,+fma", True), ("x86_64", "+avx,-fma", False), ("ARM64", "+neon", True)],
)
def test_a_processor_fuses_if_it_has_the_instruction(monkeypatch, machine, features, fuses):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(numba.config, "CPU_FEATURES", features)
    assert runpy.run_path(processor.__file__)["FUSES"] == fuses


def test_uncompiled_a_fused_product_overflows_with_its_sign_and_only_at_the_end():
    found = [lanes._fused(a, 2.0, c) for a, c in [(1e308, 1.0), (-1e308, 1.0), (1e308, -1e308)]]
    assert found == [np.inf, -np.inf, 1e308]


def test_lambertw_is_within_four_ulp_where_its_guess_at_the_branch_point_is_worst():
    x = np.linspace(-0.367, -0.3001, 12)
    assert worst_ulp(lambertw(x), lambda x: mpmath.lambertw(x).real, x)[0] <= 4


@pytest.mark.parametrize("classes", [3, SHORT + 1])
def test_the_last_block_of_a_batch_may_be_short(monkeypatch, classes):
    monkeypatch.setattr(launch, "_BLOCK_BYTES", 2 * 8 * (SHORT + 1))
    rng = np.random.default_rng(0)
    count = 5 if classes > SHORT else 25
    y, theta = rng.dirichlet(np.ones(classes), count), rng.normal(size=(count, classes))
    exact = [
        mpmath.log(mpmath.fsum(map(mpmath.exp, scores))) + mpmath.fdot(p, map(mpmath.log, p)) - p @ scores
        for p, scores in zip(y, theta, strict=True)
    ]
    np.testing.assert_allclose(fyfp.get_loss("fy_logistic")(y, theta), np.array(exact, float), rtol=1e-13)


@pytest.mark.parametrize("name", ["fy_logistic", "fy_squared"])
def test_a_driver_is_given_the_arrays_that_it_declares(monkeypatch, name):
    """Only the compiler reads a signature, and a small job never meets it."""
    given, declared, call = [], [], Driver.__call__

    def record(driver, *arguments):
        for array, kind in zip(arguments, driver.signature, strict=True):
            if isinstance(kind, numba.types.Array):
                given.append((array.ndim, array.dtype.name))
                declared.append((kind.ndim, kind.dtype.name))
        return call(driver, *arguments)

    monkeypatch.setattr(Driver, "__call__", record)
    for builder in ("simplex_driver", "separable_driver"):  # Built anew, whichever tests ran before.
        monkeypatch.setattr(drivers, builder, getattr(drivers, builder).__wrapped__)
    fyfp.get_loss(name).solve([0.25, 0.75], [1.0, 2.0])
    assert given == declared != []
