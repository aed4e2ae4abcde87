"""`measure` and `assert_close` with a formula, on the caller's own arrays."""

import tracemalloc

import numpy as np
import pytest
from scipy import special

from fyfp import reference
from fyfp.reference._graph.structural import sums
from fyfp.testing import assert_close, measure
from fyfp.testing._budgets import carried

RNG = np.random.default_rng(0)
SCORES, TEACHER = RNG.normal(0, 2, (2, 2, 3, 9)).astype(np.float32)
LABELS, MASK = RNG.integers(9, size=(2, 3)), np.array([[True, True, False], [True, False, True]])


def nll(logits, labels, temperature=1.0):
    z = logits / temperature
    z = z - z.max(axis=-1, keepdims=True)
    return np.log(np.exp(z).sum(axis=-1)) - np.take_along_axis(z, labels[..., None], -1)[..., 0]


def squared(x, y):
    return ((x - y) ** 2).mean(axis=-1)


def tells(right, formula, *arguments, by=1.001, **keywords):
    """Whether the right answer passes, and one that is a little too large fails."""
    return measure(right, formula, *arguments, **keywords) and not measure(
        right * by, formula, *arguments, **keywords
    )


def test_a_wrong_token_is_found_and_shown():
    actual = nll(SCORES, LABELS, 2.0)
    assert_close(actual, nll, SCORES, labels=LABELS, temperature=2.0)
    actual[1, 2] += 1e-3
    assert np.argwhere(measure(actual, nll, SCORES, LABELS, 2.0).budgets > 1).tolist() == [[1, 2]]
    with pytest.raises(AssertionError, match=r"nll value, float32: entry \[1, 2\]: got"):
        assert_close(actual, nll, SCORES, LABELS, temperature=2.0, kinds={"logits": "scores"})
    with pytest.raises(AssertionError, match=r"wrong shape.*\(6,\).*\(2, 3\)"):
        assert_close(actual.ravel(), nll, SCORES, LABELS)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16"])
def test_pytorch_with_masks_and_a_gradient(dtype):
    torch = pytest.importorskip("torch")

    def formula(logits, labels, *, mask):
        return -logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0] * mask

    logits, labels, mask = (
        torch.tensor(SCORES).to(getattr(torch, dtype)),
        torch.tensor(LABELS % 8),
        torch.tensor(MASK),
    )
    logits[..., 8] = -torch.inf
    wide = logits.double().requires_grad_()
    value, upstream = formula(wide, labels, mask=mask), torch.arange(1.0, 7).reshape(2, 3)
    (gradient,), by = torch.autograd.grad(value, wide, upstream), 1.03 if "16" in dtype else 1.001
    assert tells(value.to(logits.dtype), formula, logits, labels, mask=mask, by=by)
    assert tells(
        gradient.to(logits.dtype), formula, logits, labels, mask=mask, wrt="logits", upstream=upstream, by=by
    )
    assert not measure(gradient.to(logits.dtype), formula, logits, labels, mask=mask, wrt="logits")


def test_a_modules_parameter():
    torch = pytest.importorskip("torch")
    module, x = torch.nn.Sequential(torch.nn.Linear(9, 4), torch.nn.LogSoftmax(-1)), torch.tensor(SCORES)
    module(x).sum().backward()
    assert tells(module(x), module, x)
    assert tells(module[0].weight.grad, module, x, wrt="0.weight")
    with pytest.raises(ValueError, match="wrt must be one of"):
        measure(x, module, x, wrt="scale")


def test_jax_in_the_second_argument():
    jax = pytest.importorskip("jax")

    def kl(student, teacher):
        return (jax.nn.softmax(teacher) * (jax.nn.log_softmax(teacher) - jax.nn.log_softmax(student))).sum()

    arrays = jax.numpy.asarray(SCORES), jax.numpy.asarray(TEACHER)
    assert tells(kl(*arrays), kl, *arrays)
    assert tells(jax.grad(kl, 1)(*arrays), kl, *arrays, wrt="teacher")


def test_several_outputs():
    def moments(x):
        return x.mean(axis=-1), (x * x).sum()

    mean, total = moments(SCORES)
    assert_close((mean, total), moments, SCORES)
    assert np.flatnonzero(measure((mean, total * 1.001), moments, SCORES).budgets > 1).tolist() == [6]
    assert tells(1 + 4 * SCORES, moments, SCORES, upstream=(np.full((2, 3), 9.0), np.array(2.0)))
    with pytest.raises(AssertionError, match="wrong shape"):
        assert_close(mean, moments, SCORES)


def test_an_entry_that_is_not_finite_excuses_no_other():
    def log(x):
        return np.log(x)

    x = np.array([0, -1, 2], np.float32)
    assert measure(np.float32([-np.inf, np.nan, np.log(2)]), log, x)
    assert (measure(np.float32([-100, 5, 0.694]), log, x).budgets > 1).tolist() == [True, False, True]
    with pytest.raises(AssertionError, match="the exact answer is NaN"):
        assert_close(np.float32([np.nan]), log, x[1:2])


@pytest.mark.parametrize("scale", [1e-8, 1e-3, 1e4, 1e12])
@pytest.mark.parametrize("is_constant", [False, True])
def test_no_scale_of_the_data_lets_a_wrong_answer_through(scale, is_constant):
    x, y = (np.ones_like(SCORES), 3 * np.ones_like(SCORES)) if is_constant else (SCORES, TEACHER)
    x, y = x * np.float32(scale), y * np.float32(scale)
    assert tells(squared(x, y), squared, x, y)
    assert tells(nll(x, LABELS), nll, x, LABELS, by=1.03)


def test_one_extreme_row_earns_the_others_nothing():
    x = SCORES.copy()
    x[0, 0] *= 1e17
    actual, gradient = squared(x, TEACHER), 2 * (x - TEACHER) / 9
    actual[1, 1] *= 1.001
    gradient[1, 1, 0] *= 1.001
    assert np.argwhere(measure(actual, squared, x, TEACHER).budgets > 1).tolist() == [[1, 1]]
    assert np.argwhere(measure(gradient, squared, x, TEACHER, wrt="x").budgets > 1).tolist() == [[1, 1, 0]]


def test_small_scores_still_allow_a_method_that_works_at_size_one():
    def kl(a, b):
        log_p, log_q = (x - np.log(np.exp(x).sum(axis=-1, keepdims=True)) for x in (a, b))
        return (np.exp(log_p) * (log_p - log_q)).sum(axis=-1)

    a, b = SCORES / 100, TEACHER / 100
    assert tells(special.rel_entr(special.softmax(a, -1), special.softmax(b, -1)).sum(-1), kl, a, b, by=1.1)


@pytest.mark.parametrize("name", ["entropy", "forward_kl", "reverse_kl", "generalized_jsd"])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_a_name_takes_batch_time_and_vocabulary(name, reduction):
    function, arrays = getattr(reference, name), (SCORES, TEACHER)[: 1 + (name != "entropy")]
    options = {"mask": MASK, "temperature": 2.0, "reduction": reduction}
    value = function(*arrays, **options, dtype="float32")
    gradient = function.vjp(np.ones_like(value), *arrays, **options, dtype="float32")["input"]
    assert tells(value, name, *arrays, **options)
    assert tells(gradient, name, *arrays, wrt="input", **options)


def test_a_large_call_that_forgets_its_steps_gets_the_same_allowances(monkeypatch):
    def entropy(logits):
        return -(special.softmax(logits, -1) * special.log_softmax(logits, -1)).sum(-1)

    gradient = reference.entropy.vjp(np.ones((2, 3)), SCORES, reduction="none", dtype="float32")["input"]
    whole = measure(gradient, entropy, SCORES, wrt="logits")
    monkeypatch.setattr(carried, "_MOST_KEPT", 4)
    monkeypatch.setattr(sums, "_BLOCK", 36)
    np.testing.assert_allclose(measure(gradient, entropy, SCORES, wrt="logits").allowed, whole.allowed, 1e-12)
    assert tells(gradient, entropy, SCORES, wrt="logits")


def test_the_memory_of_a_large_call_does_not_grow_with_the_formula():
    def steps(x):
        for _ in range(20):
            x = 0.5 * x + 1
        return x

    x = RNG.normal(size=(1025, 1024)).astype(np.float32)
    actual = steps(x)
    tracemalloc.start()
    try:
        assert measure(actual, steps, x)
        assert tracemalloc.get_traced_memory()[1] < 150 * x.size  # To keep its 40 steps would take 640.
    finally:
        tracemalloc.stop()
