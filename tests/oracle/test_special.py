import math

import pytest

from fyfp.oracle import lambertw, wright_omega

SIZES = [5e-324, 1e-300, 1e-20, 0.1, 0.25, 0.3]


@pytest.mark.parametrize(
    "x", [0, *SIZES, *(-x for x in SIZES), math.nextafter(-1 / math.e, 0), 1, math.e, 1e10, 1.7e308, math.inf]
)
def test_lambertw_matches_mpmath(x, mp, agree):
    agree(lambertw(x, digits=80), mp.lambertw(x), 80)


@pytest.mark.parametrize("size", [0, *SIZES, 1, 30, 745, 1e12, 2e12, 1e100, 1.7e308, math.inf])
def test_wright_omega_matches_mpmath(size, mp, agree):
    for x in (size, -size):
        with mp.workdps(450):
            expected = mp.lambertw(mp.exp(x))
        agree(wright_omega(x), expected)


@pytest.mark.parametrize("x", [-1 / math.e, -0.4, -1e308, -math.inf, math.nan])
def test_lambertw_refuses_where_it_is_not_real(x):
    with pytest.raises(ValueError, match=r"-1/e|NaN"):
        lambertw(x)
