"""Graphs against mpmath, bit for bit, by every path through the evaluator."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import special

from fyfp._core.formats import FORMATS
from fyfp._report.tally import Tally
from fyfp._validation import graphs
from fyfp.reference import from_formula
from fyfp.reference._graph import answers, decisions, evaluation, regions
from fyfp.reference._graph.node import leaf
from fyfp.reference._graph.pointwise import constant
from fyfp.reference._graph.structural import gradients, root, softmax
from fyfp.testing._budgets.precision import PRECISIONS

FLOAT64, NARROW = FORMATS["float64"], ("float32", "float16", "bfloat16")


def _has_a_midpoint(case, dtype):
    precision = PRECISIONS[dtype]
    x = np.array([low for array in case.bounds["float64"] for low, _ in array])
    x = x[np.isfinite(x)]
    return (abs(x - precision.round(x)) == precision.spacing(x) / 2).any()


@pytest.fixture(scope="module")
def cases():
    """A ball that decides float64 decides a narrow format too, except at a midpoint. So those take turns."""
    found = []
    for i, case in enumerate(graphs.cases(np.random.default_rng(7), 2)):
        dtypes = ["float64", NARROW[i % 3], *(dtype for dtype in NARROW if _has_a_midpoint(case, dtype))]
        found.append(case._replace(bounds={dtype: case.bounds[dtype] for dtype in dtypes}))
    return found


def _failures(cases):
    tally = Tally("", "")
    for case in cases:
        graphs.compare(tally, case)
    return [f"{row.detail}\n{row.reproducer}" for row in tally.section().rows if row.failures]


@pytest.mark.parametrize("block", [1, 5])
def test_random_programs_agree_in_small_blocks(cases, block, monkeypatch):
    monkeypatch.setattr(regions, "BLOCK", block)
    assert not _failures(cases[block == 1 :: 2])


@pytest.mark.parametrize("first", range(len(answers.FINE) - 1))
def test_random_programs_agree_in_each_fine_stage(cases, first, monkeypatch):
    """Nothing is left to pairs of doubles, so the stage and those after it answer every entry."""

    def answer(node, question, *, dtype=np.float64):
        inquiry = answers._Inquiry(node, question, dtype)
        with np.errstate(all="ignore"):
            inquiry.settle(answers.FINE[first:], np.arange(node.size))
        return inquiry.result.reshape(node.shape)

    monkeypatch.setattr(answers, "answer", answer)
    monkeypatch.setattr(evaluation, "_WIDEST_SYMBOLIC", 2)
    before = answers.decided[0]
    assert not _failures(cases if first == 2 else cases[first::2])
    assert answers.decided[0] == before


@pytest.mark.parametrize("block", [2, 100])
def test_a_root_and_its_gradient(block, monkeypatch):
    monkeypatch.setattr(regions, "BLOCK", block)
    given = np.array([0.3, 5.0, 1e-200, 1e250])
    a = leaf(given, is_argument=True)
    w = root(lambda x, a: (x * np.exp(x) - a, (1 + x) * np.exp(x)), special.lambertw(given).real, a)
    (slope,) = gradients([w], [1.0], [a])
    with mpmath.workprec(300):
        exact = [mpmath.lambertw(x) for x in given]
        assert answers.rounded(w, FLOAT64).tolist() == list(map(float, exact))
        slopes = [float(y / (x * (1 + y))) for x, y in zip(given.tolist(), exact, strict=True)]
    assert answers.rounded(slope, FLOAT64).tolist() == slopes


def test_the_slope_of_digamma_below_zero():
    x = [-2.25, -0.5, -1e-100, -1000000.125, -7.999999]
    with mpmath.workprec(300):
        slopes = [float((mpmath.pi / mpmath.sinpi(v)) ** 2 - mpmath.psi(1, 1 - mpmath.mpf(v))) for v in x]
    assert from_formula(lambda x: special.digamma(x)).vjp(1.0, x)["x"].tolist() == slopes


def test_no_gradient_passes_through_a_constant():
    x = leaf([3.0, -2.0], is_argument=True)
    (slope,) = gradients([x * constant(x * x)], [1.0], [x])
    assert answers.rounded(slope, FLOAT64).tolist() == [9.0, 4.0]


@pytest.mark.parametrize("of_top", [False, True])
def test_entries_that_round_alike_are_ranked_exactly(of_top):
    rng = np.random.default_rng(0)
    coarse, fine = rng.integers(3, size=(2, 6, 9)).astype(float)
    ranks = decisions.ranks(np.exp(leaf(coarse)) + leaf(fine) * 1e-200, of_top=of_top)
    exact = 3 * coarse + fine
    if of_top:
        assert np.array_equal(ranks == ranks.max(1, keepdims=True), exact == exact.max(1, keepdims=True))
    else:
        assert np.array_equal(
            np.sign(ranks[..., None] - ranks[:, None]), np.sign(exact[..., None] - exact[:, None])
        )


def test_infinities_and_nan_are_sorted_as_numpy_sorts_them():
    x = np.array([np.inf, 1.0, np.nan, -np.inf, 1e308, 1.5e308, -np.inf])
    assert from_formula(lambda x: np.argsort(x * 4))(x).tolist() == np.argsort(x, stable=True).tolist()


def test_a_comparison_sees_a_difference_beyond_every_precision():
    assert from_formula(lambda x: np.exp(x) + np.exp(-1e6 * x) > np.exp(x))([1.0]).tolist() == [True]


def test_a_large_integer_is_compared_exactly():
    assert (leaf(np.array([2**53 + 1])) > leaf(2.0**53)).tolist() == [True]


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="a long double is a double here")
def test_long_doubles_keep_their_digits_and_their_range():
    one, ten = np.longdouble(1), np.longdouble(10)
    assert from_formula(lambda x: x - 1)(np.array([one + 2.0**-60])).tolist() == [2.0**-60]
    logs = from_formula(np.log2)(np.array([np.ldexp(one, 16000), np.ldexp(one, -16400)]))
    assert logs.tolist() == [16000, -16400]
    assert from_formula(lambda x: x[0] - np.exp(x[1]))(np.array([ten**4000, 10_000])) == -math.inf


def test_subnormals_survive_a_processor_that_flushes_them():
    torch = pytest.importorskip("torch")
    x, exact = np.array([3e-320, 1e-310]), from_formula(lambda x: np.sqrt(x * x) * (x > 0) / 3)
    expected = np.array([float(Fraction(each) / 3) for each in x.tolist()])
    torch.set_flush_denormal(True)
    try:
        found = exact(x)
    finally:
        torch.set_flush_denormal(False)
    assert found.tobytes() == expected.tobytes()


def test_threads_do_not_disturb_each_others_precision():
    exact = from_formula(lambda x: special.erf(x) + (np.exp(x + 1e-100) - np.exp(x)) * 1e100)
    arguments = list(np.random.default_rng(0).normal(size=(24, 8)))
    expected, interval = [exact(x).tolist() for x in arguments], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert [y.tolist() for y in pool.map(exact, arguments)] == expected
    finally:
        sys.setswitchinterval(interval)


def test_ten_thousand_steps():
    y = x = leaf([1.0], is_argument=True)
    for _ in range(5000):
        y = y * 0.999 + x
    exact = float((rate := Fraction(0.999)) ** 5000 + (1 - rate**5000) / (1 - rate))
    assert answers.rounded(y, FLOAT64).tolist() == [exact]
    assert answers.rounded(gradients([y], [1.0], [x])[0], FLOAT64).tolist() == [exact]


def test_a_long_chain_of_softmaxes_needs_no_recursion():
    y = leaf([1.0, 2.0], is_argument=True)
    for _ in range(600):
        y = softmax(y)
    assert answers.rounded(y, FLOAT64).tolist() == [0.5, 0.5]


def test_many_hard_entries_of_a_transpose_keep_their_places():
    x = np.arange(1.0, 9001).reshape(3, 3000)
    exact = from_formula(lambda x: (x * np.exp(x[:1, :1] * 800) / np.exp(x[:1, :1] * 800)).T)
    assert np.array_equal(exact(x), x.T)


def test_a_comparison_with_what_has_no_value_is_false():
    x = np.array([1.5, 0.5])
    assert from_formula(lambda x: x * (np.sqrt(1 - x) >= 0))(x).tolist() == [0, 0.5]
    np.testing.assert_array_equal(from_formula(np.arccos)(x), [np.nan, float(mpmath.acos(0.5))])
