"""Ω_y = Ω + D_Ω(y, ·): the regulariser of Proposition 7."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fyfp._arrays import Arguments, real_array, refuse
from fyfp._domains import Domain, Simplex, Target, dot, row_sum, times
from fyfp._kernels import Array, Floats
from fyfp._solution import Solution, Wanted
from fyfp.regularizers._base import Regularizer, check_regularizer, quietly


@dataclass(frozen=True, init=False, eq=False)
class TargetDependent(Regularizer):
    """The target-dependent regulariser Ω_y(y′) = Ω(y′) + D_Ω(y, y′).

    By Proposition 7, its Fenchel-Young loss at y is the Fitzpatrick loss of Ω. Its link is that loss's y*.

    Parameters
    ----------
    omega : Regularizer
    y : array_like
        Targets in Ω's domain, as a loss takes them. They are copied, and broadcast against the argument of
        each call, with classes along that call's `axis`.

    Examples
    --------
    >>> omega, y, theta = fyfp.Shannon(), [0.5, 0.5, 0.0], [2.0, 0.0, -1.0]
    >>> print(f"{fyfp.FenchelYoung(fyfp.TargetDependent(omega, y))(y, theta):.12f}")
    0.249753793139
    >>> print(f"{fyfp.Fitzpatrick(omega)(y, theta):.12f}")
    0.249753793139
    """

    omega: Regularizer
    y: Array

    def __init__(self, omega: Regularizer, y: ArrayLike) -> None:
        check_regularizer(omega)
        if not omega._has_fitzpatrick:
            raise ValueError(f"Ω_y is not convex for {omega!r}. For entmax, use an alpha from 1 to 2.")
        array = real_array(y, "y").copy()
        array.flags.writeable = False
        _check_along_some_axis(omega._domain, array)
        object.__setattr__(self, "omega", omega)
        object.__setattr__(self, "y", array)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.omega, self.y)

    def _key(self) -> tuple[object, ...]:
        return self.omega, self.y.shape, self.y.dtype, self.y.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TargetDependent) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    @property
    def _name(self) -> str:
        return f"target_dependent_{self.omega._name}"

    @property
    def _domain(self) -> Domain:
        return self.omega._domain

    @property
    def _score_limit(self) -> float:
        return self.omega._score_limit

    def _along(self, arguments: Arguments) -> Self:
        target = arguments.target(self.y)
        arguments.check_target(self.y, target)
        bound = copy.copy(self)
        object.__setattr__(bound, "omega", self.omega._along(arguments))
        object.__setattr__(bound, "y", self._domain.points(target, arguments.classes))
        return bound

    # From here on `self.y` holds points with their classes last, and z is the argument of Ω_y.

    def _value(self, z: Floats) -> Floats:
        divergence = self.omega._bregman(self.y, z)
        return np.where(divergence == np.inf, np.inf, self.omega._value(z) + divergence)

    def _gradient(self, z: Floats) -> Floats:
        return self.omega._gradient(z) + self.omega._hessian_product(z, z - self.y)

    def _hessian_product(self, z: Floats, v: Floats) -> Floats:
        raise NotImplementedError

    def _bregman(self, z: Floats, z2: Floats) -> Floats:
        # Ω_y(z) = Ω(y) + ⟨z - y, ∇Ω(z)⟩, in which ∇Ω(z) - ∇Ω(z2) is the only difference that is left.
        moved = z != z2
        change = np.where(moved, self.omega._gradient(z) - self.omega._gradient(z2), 0.0)
        terms = times(z - self.y, change) + times(z - z2, self.omega._hessian_product(z2, self.y - z2))
        # An undefined sum is ∞ - ∞ at the boundary, where the positive part grows faster.
        divergence = row_sum(terms)
        finite = np.isfinite(divergence) & (self._value(z) < np.inf) & (self._value(z2) < np.inf)
        return np.where(finite, np.maximum(divergence, 0.0), np.inf)

    def _link(self, theta: Floats) -> Floats:
        return self.omega._fitzpatrick(Target(self.y), theta, ("maximizer",)).maximizer

    def _link_jvp(self, theta: Floats, v: Floats) -> Floats:
        return self.omega._fitzpatrick_hvp(self.y, theta, v)

    def _conjugate(self, theta: Floats) -> Floats:
        # ⟨y*, θ⟩ - Ω_y(y*) is stationary in y*, so the rounding of y* hardly shows.
        offset, y_star = self._domain.offset(theta), self._link(theta)
        unbounded = np.asarray(np.isinf(y_star).any(axis=-1))
        # It must not be rounded onto a boundary at which the divergence from y is infinite.
        on_edge = (theta > -np.inf) & np.isinf(self.omega._gradient(y_star))
        y_star = np.where(on_edge, np.nextafter(y_star, self.y), y_star)
        y_star = np.where(unbounded[..., None], self.y, y_star)
        value = offset[..., 0] + (2 * dot(y_star, 0.5 * theta - 0.5 * offset) - self._value(y_star))
        return np.where(unbounded | np.isnan(value), np.inf, value)

    def _fenchel_young(self, y: Target, theta: Floats, wanted: Wanted) -> Solution:
        # The loss is f(y*) - f(z), where f(z) = ⟨z - y, θ - ∇Ω(z)⟩ is the Fitzpatrick objective.
        z = self._domain.points(y, theta.shape[-1])
        solution = self.omega._fitzpatrick(Target(self.y), theta, (*wanted, "maximizer"))
        scores = theta - self._domain.offset(theta)
        value = solution.value - dot(z - self.y, scores - self.omega._gradient(z))
        if np.isnan(value).any():  # f(y*) and f(z) are both infinite, but their difference need not be.
            direct = self._value(z) + self._conjugate(scores) - dot(z, scores)
            value = np.where(np.isnan(value), np.where(np.isnan(direct), np.inf, direct), value)
        shape = value.shape
        return replace(
            solution,
            value=np.asarray(np.maximum(value, 0.0)),
            grad=solution.grad + (self.y - z) if "grad" in wanted else solution.grad,
            **{
                name: np.broadcast_to(
                    getattr(solution, name), shape + z.shape[-1:] * (name == "maximizer")
                ).copy()
                for name in wanted
                if name != "grad"
            },
        )

    def _fitzpatrick(self, y: Target, theta: Floats, wanted: Wanted, method: str = "auto") -> Solution:
        raise NotImplementedError

    def _fitzpatrick_hvp(self, y: Floats, theta: Floats, v: Floats) -> Floats:
        raise NotImplementedError

    def _fitzpatrick_slope(self, y: Floats, theta: Floats) -> Floats:
        raise NotImplementedError


@quietly
def _check_along_some_axis(domain: Domain, y: Array) -> None:
    """Refuse at once a y that no call could accept. Which axis holds the classes is known only later."""
    if isinstance(domain, Simplex) and y.dtype.kind in "iu":
        refuse(y < 0, y, "y", "neither a class index nor a proportion can be negative.")
        return
    errors = []
    for axis in range(-1, -max(y.ndim, 1) - 1, -1):
        try:
            arguments = Arguments(domain, y, axis, "y")
            arguments.check_target(y, arguments.target(y))
            return
        except ValueError as error:
            errors.append(error)
    raise errors[0]
