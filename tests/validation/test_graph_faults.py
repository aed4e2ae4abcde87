"""Faults planted in the graphs of fyfp.reference must fail the section on formulas by their numbers."""

import math

import mpmath
import numpy as np
import pytest

from fyfp._numerics.balls import DoubleBall, arb
from fyfp._report.tally import Tally
from fyfp._validation import graphs, validate
from fyfp.oracle._graphs import OPERATIONS, Input, Program, Step, evaluate
from fyfp.reference._graph import pointwise
from fyfp.reference._graph.limits import Extended
from fyfp.reference._graph.node import FUNCTIONS, leaf

ROUND = DoubleBall.round


def _wrong_slope(patch):
    """A constant that is right only to float64."""
    patch.setattr(pointwise, "pi", lambda like: leaf(math.pi))


def _no_radius(patch):
    patch.setattr(Extended, "exp", lambda x: x._made(x.ball.exp().midpoint()))


def _ties_away_from_zero(patch):
    patch.setattr(DoubleBall, "round", lambda ball, format: ROUND(ball + ball * 2.0**-70, format))


def _truncation_on_arb(patch):
    patch.setattr(arb, "round", math.trunc, raising=False)


def _no_share_at_a_tie(patch):
    patch.setitem(FUNCTIONS, np.maximum, lambda a, b: pointwise.maximum(a, b, 1.0))


# Each with a word of the programs that can meet it.
FAULTS = {
    _wrong_slope: "erf",
    _no_radius: "exp",
    _ties_away_from_zero: "",
    _truncation_on_arb: "",
    _no_share_at_a_tie: "",
}


@pytest.fixture(scope="module")
def cases():
    return list(graphs.cases(np.random.default_rng(0), 3))


def test_the_quick_section_passes_and_its_reproducers_run(capsys):
    report = validate(quick=True, only=["formulas"])
    assert report.passed
    (section,) = report.sections
    assert {row.function for row in section.rows} == set(OPERATIONS)
    assert {row.regime for row in section.rows} <= set(report.regimes)
    for row in section.rows[::5]:
        exec(row.reproducer, {})
        assert capsys.readouterr().out


@pytest.mark.parametrize("plant", FAULTS)
def test_a_planted_fault_fails_by_its_numbers(plant, cases, monkeypatch):
    plant(monkeypatch)
    for case in (case for case in cases if FAULTS[plant] in case.source):
        graphs.compare(tally := Tally("", ""), case)
        if any(row.failures and row.detail.startswith("number ") for row in tally.section().rows):
            return
    pytest.fail("every number agrees")


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *(
            (name, getattr(mpmath, name))
            for name in ("erf", "erfc", "digamma", "sin", "cos", "tanh", "log1p")
        ),
        *((f"arc{name}", getattr(mpmath, f"a{name}")) for name in ("tan", "tanh", "sinh")),
        ("gammaln", mpmath.loggamma),
    ],
)
def test_the_oracles_slopes_are_difference_quotients(name, function):
    program = Program((Input((), (0.375,)),), (Step(name, (0,)),), (1.0,))
    with mpmath.workprec(200):
        exact = [float(function(0.375)), float(mpmath.diff(function, 0.375))]
    assert evaluate(program, bits=160, dtypes=["float64"])["float64"] == [[(y, y)] for y in exact]
