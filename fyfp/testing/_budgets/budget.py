"""How wrong a careful implementation may be. docs/accuracy.md states and explains each budget.

A budget is the change in the exact answer when the answer, each target entry and each score's
distance from the largest move by a few roundings.

Rows come alone or in batches, with classes last. Exact answers may be float64 or mpf, and the same NumPy
expressions serve both. Each takes its factor u first, so in float64 it overflows only if the budget does.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import mpmath
import numpy as np
from mpmath import mpf

from fyfp._core import Array, Floats
from fyfp.calculus._scaled import unscaled
from fyfp.testing._budgets.arithmetic import size, total
from fyfp.testing._budgets.precision import FLOAT64, Exact, Precision
from fyfp.testing._budgets.truth import Truth

ROUNDINGS = 4
# Other code may sum in any order and use a rougher exp. The 16-bit formats have no digits to spare.
OTHERS_ROUNDINGS = {"float64": 16, "float32": 16, "float16": 8, "bfloat16": 8}

# The budgets of Ω and of its divergence call the oracle once for each entry, so they suit short rows.
MOST_CLASSES = 12

# Next to alpha = 1 the factor 1/(alpha - 1) excuses too much, and 1e-12 in float64 is asked instead.
_LARGEST_FACTOR = 1e-12 / (ROUNDINGS * FLOAT64.eps)
_LARGEST_FACTOR_IN_FLOAT32 = 50  # With more, an answer in 16 bits would pass.

# In a 16-bit format the same factor would let any answer pass.
_LARGEST_U = 1 / 16


class Answered(Protocol):
    """Rows and their exact answers: a `Truth`, or a batch."""

    @property
    def y(self) -> Any: ...
    @property
    def theta(self) -> Any: ...
    @property
    def value(self) -> Any: ...
    @property
    def grad(self) -> Any: ...
    @property
    def y_star(self) -> Any: ...
    @property
    def grad_target(self) -> Any: ...


def is_finite(x: Any) -> Array:
    """`np.isfinite`, for mpf too."""
    if (x := np.asarray(x)).dtype != object:
        return np.asarray(np.isfinite(x))
    with np.errstate(invalid="ignore"):
        return np.asarray(abs(x) < np.inf, dtype=bool)


def _size(x: Any) -> Array:
    """`size`, which leaves an mpf all its digits and its range."""
    return size(x) if (x := np.asarray(x)).dtype != object else np.where(is_finite(x), abs(x), 0.0)


def _dot(a: Any, b: Any) -> Array:
    return total(_size(a) * _size(b))


def _column(x: Any) -> Array:
    return np.asarray(x)[..., None]


class Budget:
    """The error budgets of one regulariser and of its losses, in one format."""

    def __init__(self, omega: Any, precision: Precision = FLOAT64, roundings: int = ROUNDINGS) -> None:
        conditioning = omega._conditioning
        self.precision, self.domain, self.temperature = precision, omega._domain, unscaled(omega)[1]
        self.on_simplex: bool = self.domain.has_labels
        self.alpha: float = conditioning.alpha
        self.tolerance: float = conditioning.tolerance
        self.sparse = self.on_simplex and self.alpha > 1
        self.unit = self.temperature if conditioning.has_unit else 0.0
        factor = max(1.0, 1 / (self.alpha - 1)) if self.sparse else 1.0
        self.largest_factor = _LARGEST_FACTOR_IN_FLOAT32 if precision.name == "float32" else _LARGEST_FACTOR
        u = roundings * precision.eps * min(factor, self.largest_factor)
        self.next_to_one = factor > self.largest_factor and u < _LARGEST_U
        self.u = min(u, _LARGEST_U)
        self.floor = precision.tiny

    def value(self, row: Answered) -> Any:
        """For a loss."""
        y, value, moves = np.asarray(row.y), _column(row.value), self._moves(row.theta)
        besides, k = self._besides(value, self.temperature), y.shape[-1]
        first = self.u * value + _dot(row.grad, moves)
        first = first + _dot(np.where(self._at_bound(y), 0.0, y), self.u * _size(row.grad_target))
        if self.next_to_one:
            # A relative error means nothing at the optimum, so there the budget of alpha = 1.25 takes over.
            ratio = 4 / self.largest_factor
            error = np.maximum(self.u * value, ratio * first + self._second_order(ratio * self.u, k))
        elif not self.on_simplex:
            error = first + _dot(self.grad(row), moves)
        else:
            error = first + np.where(self.sparse | ~self._is_hard(y), self._second_order(self.u, k), 0.0)
        return np.where(is_finite(value), error + besides, self.floor)[..., 0][()]

    def lower_bound(self, row: Truth, bound: Exact) -> Exact:
        """For the bound of Proposition 8, which gets no credit for the part of the loss that it omits."""
        if not self.sparse or bound >= row.value * (1 - self.u):
            return self.value(dataclasses.replace(row, value=bound))
        first = self.u * (bound + 2 * self.temperature * _size(row.grad).sum())
        return first + self._second_order(self.u, len(row.y)) + self._besides(bound, self.temperature)

    def link(self, theta: Any, y_star: Any) -> Array:
        """For each component of a link."""
        if self.sparse:
            return np.where(np.asarray(theta) == -np.inf, 0.0, self.u + self.tolerance)
        return np.asarray(_size(y_star) * self._growth(theta, y_star) + self._besides(y_star))

    def maximizer(self, row: Answered) -> Array:
        """For each component of y*: as a link, except where y and θ may differ in sign and cancel in it."""
        may_cancel = not self.on_simplex and not (self.domain.is_entrywise and self.domain.lower >= 0)
        return self.grad(row) if may_cancel else self.link(row.theta, row.y_star)

    def grad(self, row: Answered) -> Array:
        """For each component of the gradient y* - y."""
        y = np.asarray(row.y)
        if self.sparse:
            return np.where(y != 0, self.u + self.tolerance, self.link(row.theta, None))
        link = self.link(row.theta, row.y_star)
        budgets = link + self.u * abs(y)
        if self.on_simplex:
            # y*_j - 1 is minus the sum of the other components, and must not cancel.
            others = total(np.where(y == 0, link - self.floor, 0.0))
            return np.where(self._is_hard(y) & (y != 0), others + self._besides(0.0), budgets)
        # Nor may y* - 1 for a label at the top of a box.
        own = _size(row.grad) * (self.u + self._growth(row.theta, row.y_star)) + self._besides(row.grad)
        return np.where(self._at_bound(y) & (y != 0), own, budgets)

    def grad_target(self, row: Answered) -> Array:
        """For each component of the gradient in y, a difference of two scores that is then centred."""
        own = self.u * _size(row.grad_target) + _size(self._moves(row.theta))
        mean = _dot(row.y, own) if self.on_simplex else 0
        return np.asarray(own + mean + self._besides(row.grad_target, self.temperature))

    def conjugate(self, theta: Any, exact: Any, link: Any) -> Any:
        """For Ω*, whose gradient is the link, and for a multiplier, which moves as Ω* does."""
        exact = _column(exact)
        error = self.u * _size(exact) + _dot(link, self._moves(theta))
        if self.on_simplex:
            error = error + self.u * abs(exact - np.max(theta, axis=-1, keepdims=True))
        return (error + self._besides(exact, self.temperature))[..., 0][()]

    def regularizer(self, exact_omega: Any, y: Sequence[float]) -> Exact:
        """For Ω. On the simplex, dividing y by its sum costs an absolute rounding."""
        absolute = self.u * self.temperature if self.on_simplex else 0
        return self._by_perturbation(exact_omega, y) + absolute

    def bregman(self, exact_omega: Any, y: Sequence[float], y2: Sequence[float]) -> Exact:
        """For the generalised Bregman divergence."""
        rest = self._second_order(self.u, len(y)) if self.on_simplex else 0
        return self._by_perturbation(exact_omega.bregman, y, y2) + rest

    def hessian_product(
        self,
        theta: Sequence[float],
        v: Sequence[float],
        exact: Sequence[Exact],
        maximizer: Callable[[Sequence[Exact]], Sequence[Exact]],
        y_star: Sequence[Exact],
        y: Sequence[float] | None = None,
    ) -> list[Exact]:
        """For each component of the Jacobian of `maximizer` times v.

        Only the Fitzpatrick loss of order 2 passes `y`. A longer chain ties the classes together at each of
        its points, so its Jacobian is measured against the link's, which bounds it.
        """
        besides = self._besides(exact, max(map(abs, v)) / self.temperature).tolist()
        if not self.on_simplex:
            # The curvature is a product of up to two factors, each as accurate as the link.
            entries = zip(exact, self._growth(theta, y_star).tolist(), besides, strict=True)
            return [2 * r * _size(e).item() + b for e, r, b in entries]

        def weight(i: int, p: Exact) -> Exact:
            if p <= 0:
                return mpf(0)
            shrink = 1 if y is None else self.alpha + (2 - self.alpha) * y[i] / p
            return p ** (2 - self.alpha) / (shrink * self.temperature)

        # The Jacobian is diag(h) - h hᵀ/Σh, and each h may be that of any y* within its budget.
        # A class outside the support stays there, unless a rounding of its score would let it in.
        reach = y_star
        if any(p == 0 and score > -math.inf for p, score in zip(y_star, theta, strict=True)):
            rows = zip(theta, y_star, _size(self._moves(theta)).tolist(), strict=True)
            reach = maximizer([t if p else mpmath.fadd(t, s, exact=True) for t, p, s in rows])
        h = [weight(i, p) for i, p in enumerate(y_star)]
        slack = [
            max(abs(weight(i, p + step) - h[i]) for step in (-budget, budget)) if p or reach[i] else mpf(0)
            for i, (p, budget) in enumerate(zip(y_star, self.link(theta, y_star).tolist(), strict=True))
        ]
        # A constant added to v changes nothing, so v counts from its entry at the heaviest class.
        origin = v[h.index(max(h))]
        distance = [abs(mpf(entry) - origin) for entry in v]
        moved = [dh + self.u * weight_ for dh, weight_ in zip(slack, h, strict=True)]
        mean = mpmath.fdot(h, distance) / mpmath.fsum(h)
        own = [dh * (d + mean) for dh, d in zip(moved, distance, strict=True)]
        common = mpmath.fsum(own) / mpmath.fsum(h)
        return [term + weight_ * common + b for term, weight_, b in zip(own, h, besides, strict=True)]

    def _besides(self, exact: Any, unit: float = 1.0) -> Any:
        """What is allowed besides roundings: an underflow, and the tolerance of an iterative solver."""
        return self.floor + self.tolerance * _size(unit) + self.tolerance * _size(exact)

    def _moves(self, theta: Any) -> Floats:
        """u times the size of each score. A common offset earns nothing on the simplex."""
        half = np.asarray(theta, dtype=np.float64) / 2  # The distance between two scores may overflow.
        origin = half.max(axis=-1, keepdims=True) if self.on_simplex else 0
        return np.asarray(self.u * self.unit + 2 * self.u * abs(half - origin))

    def _growth(self, theta: Any, y_star: Any) -> Array:
        """The relative change of each component of a smooth link when the scores move."""
        if not self.unit:
            return np.full(np.shape(theta), self.u)
        moves = self._moves(theta)
        mean = _dot(y_star, moves - self.u * self.unit) / self.unit if self.on_simplex else 0
        # Past this score exp has underflowed, and what is left of a component decays only like a power.
        underflow = -math.log(self.precision.tiny) - math.log(self.precision.eps)
        with np.errstate(over="ignore"):
            return np.asarray(np.minimum(moves / self.unit, self.u * (1 + underflow)) + mean)

    def _second_order(self, u: float, k: int) -> float:
        """The loss between a point of the simplex and its rounding: Σ y log² y is about log² k at most."""
        return self.temperature * u**2 * (1 + math.log(k) ** 2)

    def _by_perturbation(self, function: Callable[..., Exact], *points: Sequence[float]) -> Exact:
        """Round the answer, then move each entry of each argument in turn and add up the changes."""
        exact = function(*points)
        changes = [self.u * exact]
        for n, point in enumerate(points):
            for i, entry in enumerate(point):
                if entry and not self._at_bound(entry):
                    moved = [*point[:i], entry * (1 - mpf(self.u)), *point[i + 1 :]]
                    changes.append(function(*points[:n], moved, *points[n + 1 :]) - exact)
        return _size(changes).sum() + self._besides(exact, self.temperature)

    def _at_bound(self, y: Any) -> Any:
        """A target at an end of its interval is a hard label, which is exact."""
        return self.domain.is_entrywise and (y == self.domain.lower) | (y == self.domain.upper)

    @staticmethod
    def _is_hard(y: Array) -> Array:
        return np.asarray(total(y != 0) == 1)
