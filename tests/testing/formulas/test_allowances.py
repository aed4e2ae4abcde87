"""An allowance is wide enough for honest code, and one that is too wide is objected to."""

import numpy as np
import pytest

from fyfp.testing import certify
from fyfp.testing._calling.example import Example
from fyfp.testing._cases.problem import Spec
from fyfp.testing._subjects.formula import Formula

torch = pytest.importorskip("torch")
F = torch.nn.functional

FEW = {"regimes": ["ordinary"], "max_classes": 11, "max_rows": 10}


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def squares(a, b):
    return ((a - b) ** 2).sum(-1)


PAIR = normal(4, 7), normal(4, 7, seed=1)


def test_a_sound_loss_meets_no_objection():
    assert certify(squares, example=PAIR, **FEW).passed


@pytest.mark.parametrize("error", [1e-4, -2e-5])
def test_a_small_relative_error_is_caught(error):
    assert not certify(lambda a, b: squares(a, b) * (1 + error), squares, example=PAIR, **FEW).passed


def test_a_result_in_16_bits_is_caught():
    assert not certify(lambda a, b: squares(a, b).half().float(), squares, example=PAIR, **FEW).passed


def test_an_atol_that_lets_zeros_through_is_objected_to():
    result = certify(squares, example=PAIR, atol=1e9, **FEW)
    assert (result.passed, result.failures) == (False, ())
    assert "would let zeros through" in str(result)


@pytest.mark.parametrize(("rate", "poor"), [(1e7, "zeros"), (3e3, "answers in 16 bits")])
def test_a_formula_that_is_too_sensitive_is_objected_to(rate, poor):
    result = certify(lambda x: torch.sin(rate * x), example=(normal(8) + 8,), **FEW)
    assert (result.passed, result.failures) == (False, ())
    assert f"would let {poor} through" in str(result)


def test_too_few_answers_are_objected_to():
    result = certify(torch.log, example=(normal(40).exp(),), kinds={"input": "real"}, regimes=["large"])
    assert not result.passed
    assert "too little was judged" in str(result)


def test_a_difference_of_long_means_may_round_at_their_size():
    """Random moves of the entries average out, and so understate it."""
    result = certify(
        lambda a, b: a.mean(-1) - b.mean(-1), example=PAIR, regimes=["offset", "wide"], max_classes=300
    )
    assert result.passed


def test_an_answer_that_vanishes_for_one_row_keeps_a_floor():
    def formula(x):
        return -x.log_softmax(0).sum()

    def kernel(x):
        return (len(x) * x.exp().sum(0).log() - x.sum(0)).sum()

    assert certify(kernel, formula, example=(normal(6),), **FEW).passed


def test_a_slope_that_autograd_forms_from_one_may_be_multiplied():
    def asymmetric(x, y):
        p = x.sigmoid()
        q = (1.05 - p).clamp(max=1)
        return -(y * p.log() * (1 - p) + (1 - y) * q.log() * (1 - q) ** 4).sum()

    def shifted(x, y, margin=0.05):
        m = (x.sigmoid() - margin).clamp(min=0)
        return -torch.where(y > 0, F.logsigmoid(x) * torch.sigmoid(-x), torch.log1p(-m) * m**4).sum()

    how = {"example": (PAIR[0], (PAIR[1] > 0).float()), "regimes": ["large", "confident"], "max_classes": 11}
    assert certify(shifted, asymmetric, **how)
    assert certify(lambda x, y: shifted(x, y, 0.0501), asymmetric, stop_early=True, **how).failures


def test_float16_arithmetic_does_not_excuse_ordinary_answers_as_overflows():
    def formula(x):
        return x * x + 1

    how = {"example": (normal(8).half(),), "compute": "float16", **FEW}
    assert certify(formula, **how)
    assert certify(lambda x: formula(x) + (x > 1), formula, **how).failures[0].kind == "wrong"


def test_a_running_softmax_may_round_at_the_size_of_any_score():
    def formula(scores):
        return (scores.exp().cumsum(-1).log() - scores).sum()

    def kernel(scores):
        return (scores.logcumsumexp(-1) - scores).sum()

    assert certify(kernel, formula, example=PAIR[:1], regimes=["large", "trained"], max_classes=11)


@pytest.mark.parametrize("length", [1030, 1080, 8192])
def test_the_ordinary_size_is_not_lost_to_an_overflow_or_to_lucky_rows(length):
    def sloppy(query, key):
        terms = (query @ key.T).exp()
        return -(terms.diagonal() / terms.sum(-1)).log().mean()

    def stable(query, key):
        return F.cross_entropy(query @ key.T, torch.arange(len(query)))

    for formula in (sloppy, stable):
        subject = Formula(formula, "", Example(formula, [2 * x + 1 for x in PAIR], {}), {}, {}, {})
        for k in range(length, length + 8):
            spec = Spec("ordinary", "soft", lengths={"n": 2, "k": k})
            problem = subject.draw(spec, subject.precision, np.random.default_rng(0))
            assert subject.scale(problem, "value").top > 0.1
