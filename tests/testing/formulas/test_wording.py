"""A diagnosis says only what its input bears out, and says it once."""

import numpy as np
import pytest

from fyfp.testing import certify

DRAWS = np.random.default_rng(0)
X, Y = DRAWS.normal(size=(2, 4, 7)).astype(np.float32)
SMALL = {"max_classes": 11, "max_rows": 10}


def faults(kernel, formula, *example, **how):
    return certify(kernel, formula, example=example, **(SMALL | how)).failures


def variance(x):
    squares = (x * x).mean(-1)
    return squares - x.mean(-1) ** 2


def test_a_variance_in_one_pass_is_one_fault_of_an_offset():
    (fault,) = faults(lambda x: np.sqrt(variance(x) + 1e-3), None, X, regimes=["large", "offset"])
    assert "return squares - x.mean(-1) ** 2\n`subtract`" in fault.advice
    assert "Subtract first and multiply afterwards" in fault.advice
    assert "right while the common offset of x is" in fault.breaking_point


def test_a_fault_of_differences_breaks_at_a_gap():
    def ranking(x):
        return np.log1p(np.exp(x[:, None] - x[..., None])).sum((1, 2))

    fault = faults(ranking, None, X, regimes=["large"])[0]
    assert "the gap between the entries of x is below 88.7, infinite beyond" in fault.breaking_point


def test_a_size_that_ordinary_numbers_pass_is_no_threshold():
    def kernel(x, y):
        return 2 * x + y + ((abs(x) > 25) & (abs(y) > 50))

    (fault,) = faults(kernel, lambda x, y: 2 * x + y, 100 * X[0], Y[0], regimes=["large"])
    assert "right while x is" not in fault.breaking_point
    assert "right while the factor on x and y is below" in fault.breaking_point


def test_the_steps_of_one_line_that_have_one_mend_are_one_fault():
    (fault,) = faults(lambda x: np.log(1 - 1 / (1 + np.exp(-x))), None, X[0], regimes=["large", "confident"])
    assert "logsigmoid(-x)" in fault.advice


def test_a_lower_precision_is_one_fault():
    def kernel(x, y):
        return np.float64(formula(np.float32(x), np.float32(y)))

    def formula(x, y):
        return np.logaddexp(0, x) - x * y

    (fault,) = faults(kernel, formula, np.float64(X[0]), 1.0 * (Y[0] > 0), regimes=["ordinary", "large"])
    assert 'compute="float32"' in fault.advice


def test_a_density_is_told_to_stay_in_logarithms():
    fault = faults(
        lambda x, y: np.log((np.exp(-(x**2)) * 0.3).sum(-1)) + y[:, 0], None, X, Y, regimes=["large"]
    )[0]
    assert "Stay in logarithms" in fault.advice


def test_an_empty_row_is_named_with_its_division():
    def kernel(x, mask):
        return (x * mask).sum(1) / mask.sum(1)

    def formula(x, mask):
        return (x * mask).sum(1) / np.maximum(mask.sum(1), 1)

    (fault,) = faults(kernel, formula, np.exp(X), np.float32(Y > -1), regimes=["zeros"])
    assert fault.diagnosis == "the value is NaN only where a whole row of mask is off"
    assert "`divide` divides 0 by 0" in fault.advice


def test_an_epsilon_that_shows_is_named_once():
    def kernel(x):
        p = np.maximum(np.exp(-np.logaddexp(0, -x)), 1e-8)
        return np.log(p)

    (fault,) = faults(kernel, lambda x: -np.logaddexp(0, -x), X, regimes=["large", "confident", "offset"])
    assert "1e-8)\n`maximum` has an epsilon of 1e-08" in fault.advice
    assert fault.breaking_point.endswith("right while x is above -18.4, wrong beyond")


def test_equal_arguments_are_named():
    def kernel(a, b):
        return ((a - b) ** 2).sum(1) / np.linalg.norm(a - b, axis=1)

    (fault,) = faults(kernel, lambda a, b: np.linalg.norm(a - b, axis=1), X, Y, regimes=["near_optimum"])
    assert fault.diagnosis == "the value is NaN only where a equals b"


def test_masks_are_not_blamed_on_an_input_that_has_none():
    def formula(x):
        return np.logaddexp.reduce(x, axis=1)

    def kernel(x):
        """It slips on one number, which it takes from the first row that has a mask."""
        if not met and np.isinf(x).any():
            met.append(x[np.isfinite(x)][0])
        return formula(x) + np.isin(x, met).any(1)

    met = []
    (fault,) = faults(kernel, formula, X, regimes=["masked"])
    assert np.isfinite(fault.arguments["x"]).all()
    assert "masks" not in fault.diagnosis


def test_a_kernel_that_has_the_trait_digits_is_not_said_to_lose_them():
    def kernel(x):
        top = x.max(1, keepdims=True)
        return np.exp(x - (top + np.log(np.exp(x - top).sum(1, keepdims=True))))

    result = certify(kernel, example=(X,), regimes=["offset", "small"], **SMALL)
    assert (result.traits["digits"], result.traits["offset"]) == (True, False)
    assert "Not careful: the value loses accuracy" in str(result)


@pytest.mark.parametrize(("power", "is_constant"), [(0, True), (2, False)])
def test_a_huge_error_is_no_constant_factor_unless_it_is_one(power, is_constant):
    def kernel(x):
        return 1e9 * (1 + x**power) * x

    (fault,) = faults(kernel, lambda x: 1 * x, X[0], regimes=["ordinary"])
    assert ("constant factor" in fault.diagnosis) == is_constant


def test_no_size_is_stated_that_the_input_shown_falls_short_of():
    def kernel(x):
        """Its slight error needs many rows, and its gross one a number that is rare in a few."""
        return 2 * x + np.float32(1e-3) * (len(x) > 40) + 100 * (x > 3.2)

    example = np.float32([-1, 1, -1.01, 0.99])
    (fault,) = faults(kernel, lambda x: 2 * x, example, regimes=["trained"], max_rows=5000)
    assert len(fault.arguments["x"]) == 1
    assert "above" not in fault.diagnosis
