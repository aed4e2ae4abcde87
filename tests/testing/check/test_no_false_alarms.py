"""Careful code earns "careful": fyfp itself, and independent code that works wholly in a narrow dtype."""

import numpy as np
import pytest

import fyfp
from fyfp.testing import check
from tests.support import LOSSES, each
from tests.testing import careful


def assert_careful(fn, loss, **options):
    result = check(fn, loss, grade="careful", **options)
    assert result, result


@pytest.mark.parametrize(("loss", "quantity", "fn"), careful.IMPLEMENTATIONS)
def test_careful_float32_code_passes(loss, quantity, fn):
    has_subnormals = []

    def narrow(*arrays):
        found = fn(*arrays)
        assert found.dtype == np.float32
        has_subnormals.append(((found != 0) & (abs(found) < np.finfo(np.float32).tiny)).any())
        return found

    def flushing(*arrays):
        found = fn(*arrays)
        return np.where(abs(found) < np.finfo(np.float32).tiny, 0, found)

    for seed in range(1 if loss == "fp_logistic" else 3):
        assert_careful(narrow, loss, quantity=quantity, dtype="float32", rng=seed)
    if any(has_subnormals):  # Otherwise it would give the answers that have just been judged.
        assert_careful(flushing, loss, quantity=quantity, dtype="float32")


@pytest.mark.parametrize("dtype", ["float64", "float16"])
@pytest.mark.parametrize(
    ("loss", "fn"), [("fy_logistic", careful.logistic_by_ratio), ("fp_sparsemax", careful.fp_sparsemax)]
)
def test_the_same_code_passes_in_other_dtypes(loss, fn, dtype):
    assert_careful(fn, loss, dtype=dtype, compute=dtype)


@each("loss", LOSSES)
def test_fyfp_passes(loss):
    # Each loss meets each dtype, and its quantities take turns. One whose reference searches for a root is
    # slow, and a temperature changes little, so those losses take the dtypes in turn too.
    is_brief = loss.omega._name == "entmax" or loss.name in ("fp_logistic", "fp_binary_logistic")
    is_brief |= isinstance(loss.omega, fyfp.Scaled)
    dtypes = np.roll(["float64", "float32", "float16", "bfloat16"], -LOSSES.index(loss)).tolist()
    for dtype in dtypes[:1] if is_brief else dtypes[0::2]:
        assert_careful(loss, loss, dtype=dtype)
    for dtype in dtypes[:1] if is_brief else dtypes[1::2]:
        assert_careful(loss.grad, loss, quantity="grad", dtype=dtype)
    if isinstance(loss, fyfp.FenchelYoung):  # The other family has the same link.
        for dtype in dtypes[:1] if is_brief else dtypes[:2]:
            assert_careful(loss.omega.link, loss, quantity="link", dtype=dtype)


@pytest.mark.parametrize("loss", ["fy_poisson", "fy_squared"])
def test_a_loss_beyond_the_range_may_overflow(loss):
    overflows = []

    def narrow(y, theta):
        wide = fyfp.get_loss(loss)(y, theta)
        overflows.extend(wide[np.isfinite(wide) & np.isinf(wide.astype(np.float16))])
        return wide.astype(np.float16)

    assert_careful(narrow, loss, dtype="float16")
    assert overflows


@pytest.mark.parametrize("choice", ["last", "mean"])
def test_any_subgradient_passes_at_a_tie(choice):
    def link(theta):
        best = careful.shifted(theta) == 0
        if choice == "last":
            best &= np.cumsum(best[:, ::-1], axis=-1)[:, ::-1] == 1
        return (best / careful.total(best)).astype(theta.dtype)

    assert_careful(link, "fy_perceptron", quantity="link", dtype="float32")
    assert_careful(lambda y, theta: link(theta) - y, "fp_perceptron", quantity="grad", dtype="float32")


@pytest.mark.parametrize("alpha", [1.01, 1.0000001])
def test_entmax_next_to_one_can_be_judged_in_float32(alpha):
    loss, how = fyfp.get_loss("fy_entmax", alpha=alpha), {"dtype": "float32", "regimes": ["ordinary"]}
    assert check(loss, loss, **how)
    assert check(loss.grad, loss, quantity="grad", **how)
    assert check(lambda y, theta: loss(y, theta).astype(np.float16).astype(np.float32), loss, **how).failures
