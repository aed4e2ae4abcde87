import os

import numpy as np
import pytest

import fyfp
from fyfp._numerics.blocks import SHORT, interleave, separate
from fyfp._numerics.constants import constants_of

# Uncompiled, a batch is there for its indices, and a call for each of its rows would take long.
DISTINCT = 29 if os.environ.get("NUMBA_DISABLE_JIT") else 301


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("classes", [1, 2, 3, 7, 8, 15, 16, 17, SHORT])
def test_strips_hold_rows_side_by_side_and_no_square_leaves_its_array(classes, dtype):
    """Uncompiled, where an index past the end raises."""
    width = constants_of(np.empty(0, dtype)).width
    for count in (1, width, 3 * width + 1, 18 * width - 1, 18 * width):
        rows = np.arange(count * classes, dtype=dtype).reshape(count, classes)
        strips, back = np.empty((-(-count // width), width * classes), dtype), np.empty_like(rows)
        interleave(rows, strips)
        by_row = strips.reshape(-1, classes, width).swapaxes(1, 2).reshape(-1, classes)
        np.testing.assert_array_equal(by_row[:count], rows)
        separate(strips, back)
        np.testing.assert_array_equal(back, rows)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("classes", [1, 2, 3, 7, 10, 17])
def test_a_short_row_has_the_same_bits_in_a_batch_as_alone(classes, dtype):
    rng, loss = np.random.default_rng(0), fyfp.get_loss("fy_logistic", dtype=dtype)
    y, theta = rng.dirichlet(np.ones(classes), DISTINCT), rng.normal(size=(DISTINCT, classes))
    at = rng.permutation(301) % DISTINCT
    alone = zip(*map(loss.value_and_grad, y, theta), strict=True)
    np.testing.assert_equal(loss.value_and_grad(y[at], theta[at]), tuple(np.array(x)[at] for x in alone))
