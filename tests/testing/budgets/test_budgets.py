import dataclasses
import json
import math

import numpy as np
import pytest

import fyfp
from fyfp.testing._budgets.arithmetic import Arithmetic
from fyfp.testing._budgets.budget import Budget
from fyfp.testing._budgets.precision import FLOAT32, FLOAT64
from fyfp.testing._budgets.truth import Truth, twin
from fyfp.testing._cases.regimes import cases
from fyfp.testing._judge.comparison import compare

U = 4 * FLOAT64.eps


def budgets(loss, y, theta, precision=FLOAT64):
    row, budget = Truth.of(twin(loss), y, theta), Budget(loss.omega, precision)
    return float(budget.value(row)), np.array(budget.grad(row), dtype=float)


def test_a_budget_worked_by_hand():
    # softmax gives (3/4, 1/4), so the loss is log(4/3) and the gradient is (-1/4, 1/4).
    gap = math.log(3)
    value, grad = budgets(fyfp.get_loss("fy_logistic"), [1.0, 0.0], [gap, 0.0])
    assert value / U == pytest.approx(math.log(4 / 3) + 1 / 4 + (1 + gap) / 4)
    assert grad / U == pytest.approx([(1 + gap + gap / 4) / 4] * 2)


@pytest.mark.parametrize("name", ["fy_logistic", "fp_logistic", "fy_sparsemax", "fp_sparsemax"])
def test_a_common_offset_earns_nothing(name):
    y, theta = [0.25, 0.75, 0.0], np.array([0.5, 0.0, 0.25])
    plain, shifted = (budgets(fyfp.get_loss(name), y, (theta + offset).tolist()) for offset in (0, 2.0**40))
    assert shifted[0] / plain[0] == pytest.approx(1)
    assert shifted[1] / plain[1] == pytest.approx(1)


def test_a_tiny_loss_keeps_a_relative_budget():
    value, grad = budgets(fyfp.get_loss("fy_logistic"), [1.0, 0.0], [600.0, 0.0])
    assert max(value, *grad) < 1e-12 * math.exp(-600)


def test_a_temperature_scales_the_value_and_leaves_the_gradient():
    y, theta = [0.25, 0.75, 0.0], np.array([0.5, 0.0, -3.0])
    plain = budgets(fyfp.get_loss("fp_logistic"), y, theta.tolist())
    hot = budgets(fyfp.get_loss("fp_logistic", temperature=8.0), y, (8 * theta).tolist())
    assert hot[0] / plain[0] == pytest.approx(8)
    assert hot[1] / plain[1] == pytest.approx(1)


def test_float32_passes_careful_code_and_fails_the_textbook_formula():
    def careful(label, theta):
        shifted = theta - theta.max()
        return np.log1p(np.exp(np.delete(shifted, theta.argmax())).sum()) - shifted[label]

    def textbook(label, theta):
        return theta.max() + np.log(np.exp(theta - theta.max()).sum()) - theta[label]

    loss, failed = fyfp.get_loss("fy_logistic"), {careful: set(), textbook: set()}
    for case in cases(loss.omega, rng=0, precision=FLOAT32):
        if case.label is not None:
            row = Truth.of(twin(loss), case.y, case.theta)
            for formula, regimes in failed.items():
                computed = float(formula(case.label, np.array(case.theta, dtype=np.float32)))
                if not compare(computed, row.value, Budget(loss.omega, FLOAT32).value(row), FLOAT32):
                    regimes.add(case.regime)
    assert not failed[careful]
    assert {"offset", "confident"} <= failed[textbook]


@pytest.mark.parametrize("y", [None, [0.5, 0.25, 0.25]], ids=["fy", "fp"])
def test_a_hessian_is_free_only_at_a_kink(y):
    omega, target, v = fyfp.SimplexQuadratic(), y or [1.0, 0.0, 0.0], [1.0, -2.0, 3.0]
    loss = twin(fyfp.Fitzpatrick(omega) if y else fyfp.FenchelYoung(omega))

    def largest(theta):
        def maximizer(scores):
            return loss.solve(target, scores).maximizer

        exact = loss.hvp(target, theta, v)
        return max(Budget(omega).hessian_product(theta, v, exact, maximizer, maximizer(theta), y))

    theta = [0.0, 0.25, -0.75] if y else [0.0, 0.0, -0.5]
    assert largest(theta) > 0.5
    assert largest([*theta[:2], theta[2] - 1e-9]) < 1e-14


@pytest.mark.parametrize("name", ["logistic", "sparsemax", "binary_logistic"])
@pytest.mark.parametrize("y", [[0.25, 0.75], [1.0, 0.0]], ids=["soft", "hard"])
def test_every_budget_takes_in_a_solvers_tolerance(name, y, monkeypatch):
    loss, theta, v = fyfp.get_loss(f"fy_{name}"), [0.25, 0.0], [1.0, -1.0]
    exact = twin(loss)
    row = Truth.of(exact, y, theta)

    def every_budget():
        budget = Budget(loss.omega)
        return [
            budget.value(row),
            budget.lower_bound(row, row.value / 2),
            budget.conjugate(theta, exact.omega.conjugate(theta), row.y_star),
            budget.regularizer(exact.omega, y),
            budget.bregman(exact.omega, y, [0.5, 0.5]),
            *budget.link(theta, row.y_star),
            *budget.maximizer(row),
            *budget.grad(row),
            *budget.grad_target(row),
            *budget.hessian_product(theta, v, exact.hvp(y, theta, v), exact.omega.link, row.y_star),
        ]

    assert max(every_budget()) < 1e-13
    rough = dataclasses.replace(loss.omega._conditioning, tolerance=1e-8)
    monkeypatch.setattr(type(loss.omega), "_conditioning", rough)
    assert 1e-8 <= min(every_budget()) <= max(every_budget()) < 1e-7


@pytest.mark.parametrize("file", ["losses.jsonl", "pitfalls.jsonl"])
def test_budgets_are_those_of_the_reference_cases(shared, file):
    for case in map(json.loads, (shared / "cases" / file).read_text().splitlines()):
        options = {"alpha": case["alpha"]} if case["alpha"] else {}
        loss = fyfp.get_loss(f"{case['family']}_{case['regularizer']}", **options)
        value, grad = budgets(loss, [float(y) for y in case["y"]], [float(t) for t in case["theta"]])
        # The reference tolerances have three digits. Burg's and a large alpha's are looser than ours.
        assert value <= 1.01 * case["value_tol"], case
        assert (grad <= 1.01 * np.array(case["grad_tol"]) + FLOAT64.tiny).all(), case
        if case["regularizer"] != "burg" and (case["alpha"] or 1) <= 2:
            assert value >= 0.99 * case["value_tol"], case
            assert (grad >= 0.99 * np.array(case["grad_tol"])).all(), case


@pytest.mark.parametrize(
    ("terms", "roundings"),
    [
        ([1.0] * 100, 100),  # Equal terms err the same way.
        (1.05 ** np.arange(100), 4 * 10),  # The errors of different ones add in quadrature.
        ([1.0] * 3 + [2.0] * 4 + list(1.05 ** np.arange(20, 95)), 4 * 10),
        ([1.0] + [2.0**-26] * 100, 1 + 25),  # A term below half an ulp costs only itself.
        ([1.0, -np.inf, 0.0, 2.0], 2),
    ],
)
def test_the_roundings_of_a_sum_are_counted(terms, roundings):
    rows = np.array([terms, np.zeros(len(terms)), terms[::-1]])
    half_ulps = np.where(np.isfinite(rows), rows, 0).sum(axis=1) * 2.0**-24
    expected = half_ulps * (roundings + np.log2(len(terms)))
    np.testing.assert_allclose(Arithmetic(FLOAT32).summed(rows)[:, 0], expected, 1e-5)
