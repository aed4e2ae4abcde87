"""The losses of subsets, rankings and matchings, their gradients and their links."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from fyfp._core import Floats
from fyfp._core.rows import Target
from fyfp.calculus._scaled import Scaled, unscaled
from fyfp.losses import FenchelYoung, Fitzpatrick, Loss
from fyfp.structured import Birkhoff
from fyfp.testing._budgets.arithmetic import Arithmetic, size, total
from fyfp.testing._budgets.batch import Rounded
from fyfp.testing._budgets.budget import OTHERS_ROUNDINGS
from fyfp.testing._budgets.polytopes import PolytopeBudget
from fyfp.testing._budgets.precision import Precision
from fyfp.testing._cases import polytopes
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._subjects.base import NoTruthError
from fyfp.testing._subjects.own import OwnGradient, OwnLink, OwnLoss

# The lengths that are tried besides the usual one. The oracle's time limits the last.
_LENGTHS, _SIDES = (2, 3, 5, 33, 65, 129, 257, 1025, 4097), (2, 3, 5, 9, 17)
_MOST_SCORES, _MOST_OF_MATCHINGS = 4100, 300  # In one case.
_PATTERNS = 3  # Directions in which a kink is looked for.


class OnPolytope(OwnLoss):
    def __init__(self, loss: Loss, with_omega: bool = True) -> None:
        super().__init__(loss, with_omega)
        base, self.temperature = unscaled(self.omega)
        self.has_corners, self.is_matching = True, isinstance(base, Birkhoff)
        self.lengths = {"n": 6, "k": 16 if self.is_matching else max(11, 2 * getattr(base, "k", 0) + 1)}

    # Cases.

    def kind(self, problem: Problem, name: str) -> str:
        return "structures" if name == "target" else super().kind(problem, name)

    def axis_word(self, axis: str) -> str:
        return "entries" if axis == "k" else super().axis_word(axis)

    def scenes(self, precision: Precision, seed: int, targets: Sequence[str]) -> Iterator[Spec]:
        lengths = [side**2 for side in _SIDES] if self.is_matching else _LENGTHS
        fewest = getattr(unscaled(self.omega)[0], "k", 1)  # With so few items, all are picked.
        for regime, target in itertools.product(polytopes.REGIMES, targets):
            yield Spec(regime, target)
            yield Spec(regime, target, lengths={"k": 9 if self.is_matching else fewest + 3})
        for length, target in itertools.product(dict.fromkeys([fewest, *lengths]), targets):
            yield Spec("ordinary", target, lengths={"k": length})

    def lengths_of(self, spec: Spec) -> dict[str, int]:
        """With a length that the polytope has, and no more rows than the oracle has time for."""
        n, k = super().lengths_of(spec).values()
        k = polytopes.fitting_length(self.omega, k)
        return {"n": max(min(n, self._most_scores // max(k, 1)), 1), "k": k}

    @property
    def _most_scores(self) -> int:
        return _MOST_OF_MATCHINGS if self.is_matching else max(_MOST_SCORES, self.lengths["k"])

    def can_pose(self, spec: Spec) -> bool:
        return 0 < self.lengths_of(spec)["k"] <= self._most_scores

    def draw(self, spec: Spec, precision: Precision, rng: Generator) -> Problem:
        n, k = self.lengths_of(spec).values()
        y, theta = polytopes.draw(
            self.omega, spec.regime, (n, k), precision, rng, is_soft=spec.target == "soft"
        )
        problem = Problem(spec.regime, {"input": theta}, {"input": "nk"})
        if "target" in self.arguments:
            if (precision.round(y) != y).any():
                raise NoTruthError(f"{precision.name} cannot hold the ranks")
            problem = problem.having({"target": "nk"}, target=y)
        return problem.having(**spec.options)

    def mended(self, problem: Problem, precision: Precision) -> Problem:
        """A row that is too short stays so, and `check` refuses it."""
        if not (length := polytopes.fitting_length(self.omega, problem.length("k"))):
            return problem
        problem = problem.take("k", np.arange(length))
        if "target" not in problem:
            return problem
        y, theta = problem["target"], problem["input"]
        is_inside = (
            self.omega._domain.contains(Target(y, 0.0))[:, None] & (y >= self.omega._domain.lower).all()
        )
        y = np.where(is_inside, y, polytopes.best_vertices(self.omega, y))
        return problem.having(target=y, input=np.where(np.isneginf(theta) & (y > 0), 0.0, theta))

    def _any_target(self, theta: Floats) -> Floats:
        self.omega._arguments(theta, -1).check_scores()
        self.omega._domain.check_size(theta.shape[1])
        return polytopes.best_vertices(self.omega, theta)

    # Answers.

    def nearest(self, problem: Problem, quantity: str, got: Floats, exact: Floats) -> Floats:
        """The gradient in the target is defined up to what is constant on the polytope."""
        if quantity != "target":
            return exact
        off = np.nan_to_num(got - exact, posinf=0.0, neginf=0.0)
        side = math.isqrt(off.shape[1])
        lines = off.reshape(-1, side, side) if self.is_matching else off[:, None]
        along = lines - lines.mean(axis=2, keepdims=True)
        along -= along.mean(axis=1, keepdims=True) * self.is_matching
        return np.asarray(exact + off - along.reshape(off.shape))

    def _budget(self, of: Arithmetic) -> PolytopeBudget:
        return PolytopeBudget(self.omega, of.compute, OTHERS_ROUNDINGS[of.compute.name])

    def _value_error(self, truth: Rounded, of: Arithmetic, *, is_dense: bool) -> Floats:
        """At the optimum, other code may be off by its whole budget in every entry of y*."""
        error, length = super()._value_error(truth, of, is_dense=is_dense), truth.y.shape[1]
        return np.asarray(error + self.temperature * length * self._budget(of).entry(length) ** 2)

    def _link_cancellation(
        self, theta: Floats, y_star: Floats, of: Arithmetic, moved: object = 0.0
    ) -> Floats:
        """A threshold, a block's mean or a price comes from sums of the scores of the link's support."""
        z = size(theta) / self.temperature
        error = of.r * total(np.where(y_star > 0, z + y_star, 0.0))
        error = np.minimum(error, polytopes.largest_entry(self.omega, theta.shape[1]))
        may_overflow = (z > of.compute.max / 8).any(axis=1, keepdims=True)
        return np.where(may_overflow, np.inf, np.where(theta == -np.inf, 0.0, error))

    def _value_cancellation(self, truth: Rounded, of: Arithmetic, *, is_dense: bool) -> Floats:
        """An error in y* need not lie along its face, so the loss feels it times the scores themselves."""
        y, theta, y_star, t = truth.y, truth.theta, truth.y_star, self.temperature
        error = self._link_cancellation(theta, y_star, of)
        top = polytopes.largest_entry(self.omega, theta.shape[1])
        least = np.where(y_star > 0, theta, np.inf).min(axis=1, keepdims=True)
        may_enter = theta >= least - 2 * t * (top + error)
        terms = (y + y_star) * (size(theta) + t * (y + y_star))
        felt = np.where(may_enter, error * (size(theta) + 2 * t * (y + y_star + error)), 0.0)
        value = of.r * total(terms) + of.summed(terms) + total(felt)
        return np.where(np.isinf(error[:, :1]), np.inf, value)

    def _gradient_cancellation(self, truth: Rounded, of: Arithmetic) -> Floats:
        return self._link_cancellation(truth.theta, truth.y_star, of) + of.r * truth.y

    def _target_error(self, truth: Rounded, of: Arithmetic, value: Floats, gradient: Floats) -> Floats:
        """`nearest` spreads each entry's error over its row, so one mask leaves nothing to judge."""
        error = self._budget(of).grad_target(truth) + self.temperature * gradient
        error = np.where(np.isfinite(truth.theta), error, np.inf)
        return np.asarray(error + 3 * error.max(axis=1, keepdims=True))

    def _second_error(self, problem: Problem, exact: Floats, of: Arithmetic, gradient: Floats) -> Floats:
        """The Hessian is constant on each face. Where roundings could reach another face, anything passes."""
        theta, weight = problem["input"], abs(self.weight(problem))
        error = weight * of.r * total(abs(self.direction(problem))) / self.temperature + of.floor
        reach = (
            4 * self.temperature * np.minimum(gradient, polytopes.largest_entry(self.omega, theta.shape[1]))
        )
        is_near_kink = np.asarray(np.isinf(gradient).any(axis=1, keepdims=True))
        for pattern in np.random.default_rng(0).uniform(-1, 1, (_PATTERNS, theta.shape[1])):
            for step in (reach * pattern, -reach * pattern):
                is_near_kink |= (abs(self._second(problem, theta + step) - exact) > error).any(
                    axis=1, keepdims=True
                )
        return np.where(is_near_kink, np.inf, error + np.zeros(theta.shape))

    def _relatives(self) -> Iterator[Loss]:
        """The other family, the neighbouring orders, and other temperatures."""
        base, order = unscaled(self.omega)[0], getattr(self.loss, "order", 2)
        others: list[Loss] = [FenchelYoung(self.omega)]
        others += [Fitzpatrick(self.omega, order=n) for n in dict.fromkeys([2, 3, max(order - 1, 2)])]
        others += [
            dataclasses.replace(self.loss, omega=x) for x in (base, Scaled(base, 0.5), Scaled(base, 2))
        ]
        return (loss for loss in others if loss != self.loss)


class GradientOnPolytope(OwnGradient, OnPolytope):
    pass


class LinkOnPolytope(OwnLink, OnPolytope):
    pass


ON_POLYTOPES: dict[str, type[OwnLoss]] = {
    "value": OnPolytope,
    "grad": GradientOnPolytope,
    "link": LinkOnPolytope,
}
