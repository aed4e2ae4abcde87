import numpy as np
import pytest

import fyfp
from tests.support import floats, twin

LARGEST = np.finfo(float).max


@pytest.mark.parametrize("name", ["fy_logistic", "fp_logistic", "fp_sparsemax", "fy_perceptron"])
@pytest.mark.parametrize("y", [[0.5, 0.5, 0.0], [0.5, 0.25, 0.25]])
def test_a_score_that_overflows_when_divided_still_counts_as_finite(name, y):
    loss, theta = fyfp.get_loss(name, temperature=0.01), [0.0, 0.02, -LARGEST / 2]
    assert loss(y, theta) == pytest.approx(float(twin(loss)(y, theta)), rel=1e-14)
    np.testing.assert_allclose(
        loss.grad_target(y, theta), floats(twin(loss).grad_target(y, theta)), rtol=1e-13
    )


def test_a_steep_link_keeps_the_differences_between_its_lowest_scores():
    omega = fyfp.Scaled(fyfp.Tsallis(10.0), 0.3)
    theta = [-0.03333332402965199, -0.03289625857301717, -0.03333331964615173, -0.0333333]
    np.testing.assert_allclose(omega.link(theta), floats(twin(omega).link(theta)), rtol=0, atol=9e-16)


def test_the_bound_and_the_maximizer_feel_all_of_such_a_score():
    loss, y, theta = fyfp.get_loss("fp_logistic", temperature=0.5), [0.5, 0.5], [0.0, -LARGEST]
    assert loss.lower_bound(y, theta) == pytest.approx(LARGEST / 2, rel=1e-15)
    assert loss.solve(y, theta).maximizer[1] == pytest.approx(0.25 / LARGEST, rel=1e-13, abs=0)


@pytest.mark.parametrize("omega", [fyfp.Quadratic(), fyfp.Burg()], ids=repr)
def test_such_a_score_is_refused_where_the_loss_is_not_linear(omega):
    with pytest.raises(ValueError, match="overflows when divided by the temperature"):
        fyfp.Scaled(omega, 0.5).conjugate([-LARGEST])


@pytest.mark.parametrize(
    "name", ["logistic", "sparsemax", "entmax", "perceptron", "binary_logistic", "poisson"]
)
@pytest.mark.parametrize("temperature", [0.01, 0.3, 0.7, 1.5, 3, 7])
@pytest.mark.parametrize("y", [[0.5, 0.5], [1.0, 0.0], [0.0, 1.0]])
def test_the_lowest_float_is_a_finite_score_at_any_temperature(name, temperature, y):
    fy, fp = (fyfp.get_loss(f"{family}_{name}", temperature=temperature) for family in ("fy", "fp"))
    calls = [(loss, method) for loss in (fy, fp) for method in ("__call__", "grad_target")]
    for loss, method in [*calls, (fp, "lower_bound")]:
        found, exact = (floats(getattr(side, method)(y, [-LARGEST, 0.0])) for side in (loss, twin(loss)))
        np.testing.assert_allclose(found, exact, rtol=1e-13, atol=1e-15, err_msg=f"{loss.name}.{method}")


def test_a_loss_beyond_the_largest_float_is_still_infinite():
    assert fyfp.get_loss("fy_logistic", temperature=3)(0, [-LARGEST, 1e-14 * LARGEST]) == np.inf
