import math

import numpy as np
import pytest
from scipy.special import xlogy

from fyfp import plot
from tests.plot.support import artist, curve


@pytest.mark.parametrize(
    ("f", "f_star"),
    [
        (lambda x: np.logaddexp(0, x), lambda y: xlogy(y, y) + xlogy(1 - y, 1 - y)),
        (lambda x: -0.5 - math.log(x), lambda y: -0.5 - np.log(-y)),
        (abs, np.zeros_like),
        (lambda x: 3 * x, np.zeros_like),
    ],
)
def test_tangents_touch_and_the_conjugate_is_the_known_one(f, f_star):
    left, right = plot.conjugate(f)
    x, values = curve(left, "f")
    slopes, dual = curve(right, "f*")
    shown = np.isfinite(dual)
    assert shown.any()
    np.testing.assert_allclose(dual[shown], f_star(slopes[shown]), atol=1e-9)
    tangents = [line.get_xydata().T for line in left.lines if line.get_label().startswith("slope")]
    points = [line.get_xydata()[0] for line in right.lines if line.get_label().startswith("f*(")]
    assert tangents
    for (ends, heights), (slope, value) in zip(tangents, points, strict=True):
        assert -1e-9 < np.nanmin(values - np.interp(x, ends, heights)) < 1e-4
        np.testing.assert_allclose(heights, slope * ends - value, atol=1e-12)


def test_the_epigraph_is_above_f_and_inside_its_domain():
    left, _ = plot.conjugate(np.square, domain=(-1, 2), slopes=[1])
    (region,) = artist(left, "epigraph").get_paths()
    assert region.contains_points([(0, 1), (1.5, 1), (-1.5, 3)]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (np.exp, {"slopes": [-1]}, "no line of slope -1"),
        (np.log, {}, "concave"),
        (np.sin, {}, "not convex"),
        (np.exp, {"xlim": (1, 1)}, "lo < hi"),
        (np.exp, {"domain": (5, 6)}, "pass an xlim"),
    ],
)
def test_refusals(f, options, message):
    with pytest.raises(ValueError, match=message):
        plot.conjugate(f, **options)
