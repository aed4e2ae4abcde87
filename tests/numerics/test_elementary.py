import math

import mpmath
import numpy as np
import pytest

from fyfp._numerics import elementary, entropy, lanes, processor, reductions
from fyfp._numerics.constants import constants_of
from fyfp._numerics.jit import Driver, inlined, reads, writes
from fyfp._numerics.launch import map_binary, map_unary
from tests.support import worst_ulp


def generator():
    return np.random.default_rng(0)


each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def worst(function, exact, dtype, *given):
    """The largest error in ulps of the format, for a function of one number or of two."""
    x, y, is_unary = np.array(given[0], dtype), np.array(given[-1], dtype), len(given) == 1

    def apply(x, y, out):
        for i in lanes.starts(x):
            a, b = lanes.load(x, i, 1.0), lanes.load(y, i, 1.0)
            lanes.store(out, i, function(a) if is_unary else function(a, b))

    Driver(apply, reads(1, dtype), reads(1, dtype), writes(1, dtype))(x, y, found := np.empty_like(x))
    with mpmath.workprec(120):
        truths = [exact(mpmath.mpf(a), mpmath.mpf(b)) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
        errors = [
            abs(a - b) / float(np.spacing(dtype(abs(b)))) for a, b in zip(found.tolist(), truths, strict=True)
        ]
    return np.max(np.array(errors, float))


def powers_of_two(dtype, low, high, size):
    """From `low` binades above the smallest normal number to `high` below the largest."""
    return 2 ** generator().uniform(np.finfo(dtype).minexp + low, np.finfo(dtype).maxexp - high, size)


@each_dtype
def test_exp_is_within_one_ulp_down_to_the_subnormals(dtype):
    x = np.concatenate(
        [np.log(powers_of_two(dtype, -20, 0, 2000)), generator().uniform(-2, 2, 2000), [0, -800, -1e30]]
    )
    assert worst(elementary.exp, lambda x, _: mpmath.exp(x), dtype, x) <= 1
    assert worst(elementary.exp_of_negative, lambda x, _: mpmath.exp(x), dtype, -abs(x)) <= 1
    assert worst(elementary.exp_in_bulk, lambda x, _: mpmath.exp(x), dtype, -abs(x)) <= 1


@each_dtype
def test_exp_in_bulk_is_zero_all_the_way_below_the_subnormals(dtype):
    x = -np.append(np.linspace(1, 1.3, 200) * -constants_of(np.empty(0, dtype)).least_exponent, np.inf)
    assert worst(elementary.exp_in_bulk, lambda _x, _y: 0, dtype, x) == 0


@inlined
def expm1(x):
    return elementary.exp_and_expm1(x)[1]


@inlined
def exp_beside_expm1(x):
    return elementary.exp_and_expm1(x)[0]


def test_exp_and_expm1_together_are_within_one_and_two_ulp():
    x = np.concatenate([generator().uniform(-2, 2, 2000), -np.geomspace(1e-300, 1e4, 500), [60, -740]])
    assert worst(exp_beside_expm1, lambda x, _: mpmath.exp(x), np.float64, x) <= 1
    assert worst(expm1, lambda x, _: mpmath.expm1(x), np.float64, x) <= 2


def test_exp_and_log_have_their_limits():
    assert map_unary(elementary.exp, np.array([-np.inf, 709.8, np.inf])).tolist() == [0, np.inf, np.inf]
    assert map_unary(elementary.log, np.array([0, 1, np.inf])).tolist() == [-np.inf, 0, np.inf]


@each_dtype
def test_log_ratio_is_within_three_ulp_even_for_neighbours(dtype):
    rng, a = generator(), powers_of_two(dtype, 4, 4, 3000)
    near = [
        a[:1000] * (1 + np.finfo(dtype).eps ** rng.uniform(0, 1, 1000)),
        a[1000:2000] * rng.uniform(0.3, 3, 1000),
    ]
    b = np.concatenate([*near, powers_of_two(dtype, 0, 0, 1000)])
    assert worst(elementary.log_ratio, lambda a, b: mpmath.log(a / b), dtype, a, b) <= 3


@each_dtype
def test_log_and_log1p_are_within_three_ulp(dtype):
    x = np.concatenate([powers_of_two(dtype, -20, 0, 2000), generator().uniform(0.5, 4, 2000)])
    assert worst(elementary.log, lambda x, _: mpmath.log(x), dtype, x) <= 3
    x = np.concatenate([powers_of_two(dtype, -20, 4, 2000), generator().uniform(-0.5, 3, 2000)])
    assert worst(elementary.log1p, lambda x, _: mpmath.log1p(x), dtype, x) <= 3


@each_dtype
def test_rough_log1p_is_within_its_stated_error(dtype):
    powers = 2.0 ** np.array([0, 1, 2, np.finfo(dtype).nmant, np.finfo(dtype).maxexp - 2])
    edges = np.concatenate([powers, powers[1:] - 1]).astype(dtype)
    x = np.concatenate(
        [powers_of_two(dtype, 0, 2, 300), np.linspace(1e-9, 8, 300), edges, np.nextafter(edges, 0)]
    )
    x = x.astype(dtype)
    found = [elementary.rough_log1p(lanes.lanes(a, x))[0] for a in x]
    np.testing.assert_allclose(found, np.log1p(x.astype(float)), rtol=5e-4)


@each_dtype
@pytest.mark.skipif(not processor.FUSES, reason="this processor rounds twice")
def test_uncompiled_a_multiply_add_rounds_once(dtype):
    eps = np.finfo(dtype).eps
    above, below = lanes.lanes(1 + eps, np.empty(0, dtype)), 1 - eps
    assert set(lanes.multiply_add(above, below, -1.0)) == {-eps * eps}
    # Just under a midpoint, by less than float64 could hold.
    assert set(lanes.multiply_add(above, below * eps / 2, 1 + eps)) == {1 + eps}


def test_a_kl_share_keeps_its_digits_over_the_whole_range():
    rng = generator()
    y = 10 ** rng.uniform(-323, 305, 3000)
    p = np.concatenate(
        [y[:1000] * (1 + 10 ** rng.uniform(-15, 0, 1000)), y[1000:2000] * rng.uniform(0.6, 3, 1000)]
    )
    p = np.concatenate([p, 10 ** rng.uniform(-323, 305, 1000)])
    shares = map_binary(entropy.kl_divergence, y, p)
    assert worst_ulp(shares, lambda y, p: y * mpmath.log(y / p) - y + p, y, p)[0] <= 16


def test_total_keeps_terms_that_a_naive_sum_drops():
    total = Driver(reductions.total, reads(1))
    x = np.concatenate([[1.0], np.full(20_001, 1e-16)])
    assert abs(total(x) - math.fsum(x)) <= 1.5 * np.finfo(float).eps
    with np.errstate(invalid="ignore"):
        assert total(np.array([1.0, np.inf, 2, 3, 4])) == total(np.array([1.0, 2, 3, 4, np.inf])) == np.inf


def test_maximum_finds_the_largest_entry_or_a_nan_anywhere():
    maximum = Driver(reductions.maximum, reads(1))
    for length in (1, 3, 4, 9, 37):
        for position in range(length):
            x = -np.arange(1.0, length + 1)
            x[position] = 0.5
            assert maximum(x) == 0.5
            for nan in (np.nan, -np.nan):
                x[position] = nan
                assert maximum(x) == np.inf
