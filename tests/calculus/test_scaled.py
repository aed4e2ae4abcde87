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
