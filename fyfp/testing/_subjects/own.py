"""fyfp's own losses, their gradients and their links. The practical budget adds what cancels."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import mpmath
import numpy as np

from fyfp._core import Array, Floats
from fyfp.calculus._scaled import Scaled, unscaled
from fyfp.losses import FenchelYoung, Fitzpatrick, Loss, get_loss
from fyfp.reference import RoundedLoss
from fyfp.regularizers import _catalog
from fyfp.testing._budgets.arithmetic import Arithmetic, Softmax, size, total
from fyfp.testing._budgets.batch import Rounded, has_reference, omega_terms, truth_of
from fyfp.testing._budgets.budget import OTHERS_ROUNDINGS, Budget
from fyfp.testing._budgets.polytopes import is_on_polytope
from fyfp.testing._budgets.precision import PRECISIONS, Precision
from fyfp.testing._budgets.truth import has_twin, parameters
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._subjects.base import Answers
from fyfp.testing._subjects.links import sparse_error
from fyfp.testing._subjects.rows import OfRows, second_error

_IN_PYTORCH = ("fy_logistic", "fy_binary_logistic", "fy_poisson")  # Up to Ω(y), PyTorch has these.
_MOST_FOR_THE_ORACLE = 1000  # Scores in one case.
_SLOW_LENGTHS = (33, 129)
_MOST_STEPS = 20_000  # For such a row. At order n, the oracle takes about n³ for each class.
_BITS = 100  # Of arithmetic on the oracle's numbers.


def built_in(loss: str | Loss, **parameters: float) -> Loss:
    """The loss that a name and its parameters, or an object, stands for. The oracle must know it.

    It is the float64 one, whatever format the object computes in, since truth and budgets come from it.
    """
    if isinstance(loss, str):
        return get_loss(loss, **parameters)
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a name such as 'fy_sparsemax' or a fyfp loss, not {loss!r}")
    if parameters:
        raise TypeError(f"unexpected argument {next(iter(parameters))!r}: a loss object has its parameters")
    if not (has_twin(unscaled(loss.omega)[0]) or is_on_polytope(loss.omega)):
        raise TypeError(
            f"the oracle has no twin of {loss!r}; use a built-in regulariser or a Scaled one, or give yours "
            "a twin with the same _name and fields"
        )
    return loss if loss.dtype == "float64" else dataclasses.replace(loss, dtype="float64")


class OwnLoss(OfRows):
    forms: tuple[str, ...] = ("second", "last", "single")
    choices: Mapping[str, Sequence[Any]] = {"reduction": ("none", "mean", "sum")}
    has_axis = True
    scales_exactly = False

    def __init__(self, loss: Loss, with_omega: bool = True) -> None:
        self.loss, self.omega, self.with_omega = loss, loss.omega, bool(with_omega)
        self.name = loss.full_name + " without Ω(y)" * (not with_omega and self.noun == "value")
        self.defaults = dict.fromkeys(self.choices, "none")
        self.targets = ("hard", "soft") if loss.omega._domain.has_labels else ("soft",)
        self.has_corners = loss.omega._domain.has_labels or unscaled(loss.omega)[0]._name == "binary_logistic"
        self.is_slow = not has_reference(loss)
        self.unrounded = ("second", "target")
        if self.is_slow:
            self.lengths = {"n": 3, "k": 4}

    def scenes(self, precision: Precision, seed: int, targets: Sequence[str]) -> Iterator[Spec]:
        """The plan's own long rows are beyond the oracle, so a slow loss gets those that it has time for."""
        yield from super().scenes(precision, seed, targets)
        longest = _MOST_STEPS // getattr(self.loss, "order", 2) ** 3 if self.is_slow else 0
        for k in (k for k in _SLOW_LENGTHS if k <= longest):
            yield Spec("ordinary", targets[-1], lengths={"n": 2, "k": k})

    def can_pose(self, spec: Spec) -> bool:
        is_small = math.prod(self.lengths_of(spec).values()) <= _MOST_FOR_THE_ORACLE
        return super().can_pose(spec) and (is_small or not self.is_slow)

    def truth(self, problem: Problem) -> Rounded:
        y, theta = problem["target"], problem["input"]
        dense = (y[:, None] == np.arange(theta.shape[-1])) * 1.0 if problem.has_labels else y
        return truth_of(self.loss, dense, theta)

    def _any_target(self, theta: Floats) -> Floats:
        """A link ignores the target, so any will do that keeps clear of the masks."""
        domain, length = self.omega._domain, theta.shape[1]
        if domain.has_labels:
            return np.asarray((np.arange(length) == theta.argmax(axis=1)[:, None]) * 1.0)
        return np.resize(domain.inner_point(length), theta.shape)

    def _omega_terms(self, truth: Rounded) -> Array:
        return np.array([omega_terms(self.loss, y) for y in truth.y], dtype=object)

    def exact(self, problem: Problem, quantities: Sequence[str], dtype: str = "float64") -> Answers:
        truth, rounded = self.truth(problem), np.asarray if dtype == "float64" else PRECISIONS[dtype].round
        value, grad = rounded(truth.value), rounded(truth.grad)
        if dtype != "float64" and not self.is_slow:
            value, grad = RoundedLoss(self.loss, dtype).value_and_grad(truth._given, truth.theta)
        rows = truth.value
        if not self.with_omega:
            with mpmath.workprec(_BITS):
                rows = (rows - self._omega_terms(truth)[:, 0]).astype(np.float64)
            value = rounded(rows)
        found = {"value": value}
        if self.reduction(problem) != "none":
            whole = rows / self.divisor(problem)
            found["value"] = rounded(math.fsum(whole) if np.isfinite(whole.sum()) else whole.sum())
        if "upstream" in problem:
            weight = self.weight(problem)
            found["input"] = grad if (weight == 1).all() else rounded(weight * truth.grad)
            if "target" in quantities:
                found["target"] = weight * truth.grad_target
            if "second" in quantities:
                found["second"] = self._second(problem, truth.theta)
        return {name: np.asarray(found[name], np.float64) for name in quantities}

    def nearest(self, problem: Problem, quantity: str, got: Floats, exact: Floats) -> Floats:
        if quantity == "target" and self.omega._domain.has_labels:  # It is defined up to a constant.
            return exact + total(np.where(problem["target"] > 0, problem["target"] * got, 0.0))
        if quantity != "input":
            return exact
        return self._subgradient(problem["input"], self.truth(problem).y, self.weight(problem), got, exact)

    def _subgradient(self, theta: Floats, y: Any, weight: Any, got: Floats, exact: Floats) -> Floats:
        """At a tie of the perceptron, y* may be any point of the face that the best classes span."""
        if not self.omega._conditioning.jumps_at_ties:
            return exact
        is_best = theta == theta.max(axis=-1, keepdims=True)
        y_star = np.where(is_best, np.nan_to_num(got / weight + y).clip(0, 1), 0.0)
        is_free = (total(is_best) > 1) & (total(y_star) > 0)
        return np.where(is_free, weight * (y_star / total(y_star) - y), exact)

    def _second(self, problem: Problem, theta: Floats) -> Floats:
        return self.weight(problem) * self.loss.hvp(
            self.truth(problem)._given, theta, self.direction(problem)
        )

    def is_nan_in_pytorch(self, problem: Problem) -> Array:
        if self.loss._stem not in _IN_PYTORCH or problem.has_labels or "target" not in problem:
            return super().is_nan_in_pytorch(problem)
        is_nan = (problem["input"] == -np.inf) & ((problem["target"] == 0) | self.omega._domain.is_entrywise)
        return np.asarray(is_nan.any(axis=1, keepdims=True))

    def _budget(self, of: Arithmetic) -> Budget:
        return Budget(self.omega, of.compute, OTHERS_ROUNDINGS[of.compute.name])

    def _flushed(self, truth: Rounded, of: Arithmetic) -> float:
        """Where subnormals are flushed, each term of a sum over classes can lose the smallest normal."""
        return float(truth.y.shape[-1] * of.floor * max(1, unscaled(self.omega)[1]))

    def _value_error(self, truth: Rounded, of: Arithmetic, *, is_dense: bool) -> Floats:
        """Of each row's loss, as a column."""
        budget = self._budget(of)
        error = truth.once(("value", of.compute), lambda: budget.value(truth))[:, None]
        error = error + self._flushed(truth, of)
        if not self.with_omega:  # The answer is then about as large as Ω(y), and so are its roundings.
            error = error + (budget.u * self._omega_terms(truth)[:, 1:]).astype(np.float64)
        lost = functools.partial(self._value_cancellation, truth, of, is_dense=is_dense)
        return error if of.careful else error + truth.once(("value", of, is_dense), lost)

    def _gradient_error(self, truth: Rounded, of: Arithmetic) -> Floats:
        error = truth.once(("gradient", of.compute), lambda: self._budget(of).grad(truth))
        error = error + np.where(truth.y != 0, self._flushed(truth, of), 0.0)
        return error if of.careful else error + self._gradient_cancellation(truth, of)

    def allowed(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        truth = self.truth(problem)
        value = self._value_error(truth, of, is_dense=not problem.has_labels)
        found = {"value": self.reduced(problem, truth.value[:, None], value, of)}
        if "upstream" in problem:
            weight, gradient = abs(self.weight(problem)), self._gradient_error(truth, of)
            is_lost = (size(truth.grad) * np.maximum(weight, 1) > of.compute.max / 8) | np.isinf(value)
            found["input"] = np.where(is_lost, np.inf, weight * gradient + of.floor)
        if "target" in exact:
            error = weight * self._target_error(truth, of, value, gradient) + of.floor
            found["target"] = np.where(is_lost, np.inf, error)
        if "second" in exact:
            found["second"] = self._second_error(
                problem, exact["second"], of, np.where(is_lost, np.inf, gradient)
            )
        return {quantity: found[quantity] for quantity in exact}

    def _target_error(self, truth: Rounded, of: Arithmetic, value: Floats, gradient: Floats) -> Floats:
        """Of the gradient in the target, given the errors of a row's loss and of its gradient in θ."""
        error = self._budget(of).grad_target(truth)
        error = error + of.r * (1 + size(truth.theta)) + value / np.maximum(total(abs(truth.y)), 1)
        # At the boundary the derivative is one-sided, and a formula may have it either way.
        domain = self.omega._domain
        is_inside = (truth.y > domain.lower) & (truth.y < (np.inf if domain.has_labels else domain.upper))
        return np.where(is_inside, error, np.inf)

    def _second_error(self, problem: Problem, exact: Floats, of: Arithmetic, gradient: Floats) -> Floats:
        """Of the Hessian product, given that of each row's gradient."""
        truth, is_entrywise = self.truth(problem), self.omega._domain.is_entrywise
        weighted = np.where(np.isinf(gradient), np.inf, abs(self.weight(problem)) * gradient + of.floor)
        error = second_error(weighted, exact, of, is_entrywise=is_entrywise)
        # Near a kink, the answer may be that of the other side.
        step = 4 * of.r * (1 + size(truth.theta)) * (truth.y_star == 0) + 0.0
        for theta in (truth.theta + step, truth.theta - step) if not is_entrywise else ():
            error = error + abs(self._second(problem, theta) - exact)
        return error

    def _moved(self, truth: Rounded, of: Arithmetic) -> Floats:
        """⟨y, θ⟩ may be taken from the scores before Ω*, which rounds each of them at its size."""
        return np.asarray(of.r * total(abs(truth.y) * size(truth.theta)) / unscaled(self.omega)[1])

    def _value_cancellation(self, truth: Rounded, of: Arithmetic, *, is_dense: bool) -> Floats:
        """What Ω(y) + Ω*(θ) - ⟨y, θ⟩ loses, when it is computed as it is written."""
        (y, theta), omega, unit = (truth.y, truth.theta), self.omega, unscaled(self.omega)[1]
        mass = abs(y) + abs(truth.y_star)
        terms = mass * (size(theta) + size(truth.grad_target) + unit)
        error: Floats | float = 0.0
        if omega._domain.is_entrywise:
            terms = terms + unit + size(omega(y[..., None])) + size(omega.conjugate(theta[..., None]))
        elif omega._conditioning.alpha > 1:
            error = unit * (of.r + of.summed(mass))
        else:
            error = unit * Softmax(theta / unit, of, self._moved(truth, of)).lse_error
        error = error + of.r * total(terms) + of.summed(terms)
        may_overflow = is_dense & (size(theta) / unit > of.compute.max / 8).any(axis=-1, keepdims=True)
        return np.where(may_overflow, np.inf, error)

    def _gradient_cancellation(self, truth: Rounded, of: Arithmetic) -> Floats:
        """The same for y* - y."""
        error, moved = of.r * (abs(truth.y) + abs(truth.y_star)), self._moved(truth, of)
        if self.omega._domain.is_entrywise or self.omega._conditioning.alpha > 1:
            return np.asarray(error + self._link_cancellation(truth.theta, truth.y_star, of, moved))
        softmax = Softmax(truth.theta / unscaled(self.omega)[1], of, moved)
        error = error + softmax.p_error + softmax.leak
        return np.asarray(error + (truth.y_star + softmax.is_top) * of.summed(truth.y))

    def _link_cancellation(self, theta: Floats, y_star: Floats, of: Arithmetic, moved: Any = 0.0) -> Any:
        if self.omega._domain.is_entrywise:
            return of.r
        if self.omega._conditioning.alpha > 1:
            return sparse_error(self.omega, theta, y_star, of, moved)
        return Softmax(theta / unscaled(self.omega)[1], of, moved).p_error

    def mistakes(self, problem: Problem, quantity: str) -> Iterator[tuple[str, Floats]]:
        yield from super().mistakes(problem, quantity)
        for loss in self._relatives():
            other = type(self)(loss, self.with_omega).fixing(self.fixed)
            answer = other.exact(problem, [quantity])[quantity]
            yield f"matches {loss.full_name}, not {self.loss.full_name}", answer
        if quantity == "value" and self.noun == "value":
            other = type(self)(self.loss, not self.with_omega).fixing(self.fixed)
            exact, slipped = (each.exact(problem, ["value"])["value"] for each in (self, other))
            yield f"differs by Ω(y), which is {'left out' if self.with_omega else 'included'}", slipped
            if self.with_omega:
                yield "differs by Ω(y), which is added twice", 2 * exact - slipped
                yield "differs by Ω(y), which is subtracted", 2 * slipped - exact

    def _relatives(self) -> Iterator[Loss]:
        """Losses that are easily taken for this one: the other family, another Ω, another temperature."""
        base, family = unscaled(self.omega)[0], type(self.loss)
        others = [omega for omega in _catalog.examples() if omega._domain == base._domain]
        others.sort(key=lambda omega: bool(parameters(omega)))  # Sparsemax before entmax at α = 2.
        for omega in (self.omega, *others, Scaled(base, 0.5), Scaled(base, 2.0)):
            for each in (family, Fitzpatrick if family is FenchelYoung else FenchelYoung):
                is_defined = each is FenchelYoung or omega._has_fitzpatrick
                if is_defined and each(omega) != self.loss and has_reference(each(omega)):
                    yield each(omega)


class OwnGradient(OwnLoss):
    """y* - y, from a function that returns it."""

    noun, result_axes, trainable = "gradient", "nk", ()
    choices: Mapping[str, Sequence[Any]] = {}

    def can_pose(self, spec: Spec) -> bool:
        return spec.regime != "infinite" and super().can_pose(spec)  # An infinite loss has no subgradient.

    def exact(self, problem: Problem, quantities: Sequence[str], dtype: str = "float64") -> Answers:
        return {"value": self.truth(problem).rounded_grad(dtype)}

    def nearest(self, problem: Problem, quantity: str, got: Floats, exact: Floats) -> Floats:
        return self._subgradient(problem["input"], self.truth(problem).y, 1.0, got, exact)

    def is_nan_in_pytorch(self, problem: Problem) -> Array:
        return np.zeros((1, 1), bool)

    def allowed(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        may_overflow = size(exact["value"]) > of.compute.max / 8
        return {"value": np.where(may_overflow, np.inf, self._gradient_error(self.truth(problem), of))}

    def mistakes(self, problem: Problem, quantity: str) -> Iterator[tuple[str, Floats]]:
        yield from super().mistakes(problem, quantity)
        if "target" in problem:
            yield "is y*, not y* − y", self.truth(problem).y_star


class OwnLink(OwnGradient):
    noun, arguments = "link", ("input",)
    forms = ("second", "last", "first", "single")

    def __init__(self, loss: Loss, with_omega: bool = True) -> None:
        super().__init__(loss, with_omega)
        self.targets = ("soft",)

    def truth(self, problem: Problem) -> Rounded:
        return truth_of(self.loss, self._any_target(problem["input"]), problem["input"])

    def exact(self, problem: Problem, quantities: Sequence[str], dtype: str = "float64") -> Answers:
        truth = self.truth(problem)
        return {"value": truth.once(("link", dtype), lambda: truth.link(dtype))}

    def nearest(self, problem: Problem, quantity: str, got: Floats, exact: Floats) -> Floats:
        return self._subgradient(problem["input"], 0.0, 1.0, got, exact)

    def allowed(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        theta, link = problem["input"], exact["value"]
        error = self._budget(of).link(theta, link)
        error = error if of.careful else error + self._link_cancellation(theta, link, of)
        return {"value": np.where(size(link) > of.compute.max / 8, np.inf, error)}


# By what the function returns.
QUANTITIES: dict[str, type[OwnLoss]] = {"value": OwnLoss, "grad": OwnGradient, "link": OwnLink}
