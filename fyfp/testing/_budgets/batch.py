"""The truth about a batch of rows, in float64: from `fyfp.reference`, or else from the oracle."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from fyfp._core import Array, Floats
from fyfp._core.rows import SUM_TOLERANCE, Target
from fyfp.calculus._scaled import unscaled
from fyfp.losses import FenchelYoung, Loss
from fyfp.reference import RoundedLoss, _links
from fyfp.testing._budgets.polytopes import is_on_polytope, rounded_truth
from fyfp.testing._budgets.precision import PRECISIONS, Exact
from fyfp.testing._budgets.truth import Truth, twin

_NEAR = 2.0**-26  # At this relative distance from the optimum, both ways to a slope keep half their digits.
_SMALL = 2000  # Scores. The truths of such batches serve later checks too, and take under 100 MB in all.


@functools.lru_cache(maxsize=256)
def has_reference(loss: Loss) -> bool:
    """Whether `fyfp.reference` knows the loss. The oracle knows more: any whose Ω has a twin."""
    try:
        RoundedLoss(loss)
    except (TypeError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class Rounded:
    """(n, k) targets and scores, and what is asked about them, in float64.

    `value`, `grad` and `link` are correctly rounded. The rest only give a budget its size, so the fast path
    serves for them.
    """

    loss: Loss
    y: Floats
    theta: Floats
    _kept: dict[Hashable, Floats] = field(default_factory=dict, init=False, repr=False)

    def once(self, key: Hashable, work_out: Callable[[], Floats]) -> Floats:
        """Something that follows from these rows and `key`, which each demand would work out again."""
        if key not in self._kept:
            self._kept[key] = work_out()
        return self._kept[key]

    @functools.cached_property
    def _value_and_grad(self) -> tuple[Floats, Floats]:
        return RoundedLoss(self.loss).value_and_grad(self._given, self.theta)

    @property
    def value(self) -> Floats:
        return self._value_and_grad[0]

    @property
    def grad(self) -> Floats:
        return self._value_and_grad[1]

    def rounded_grad(self, dtype: str) -> Floats:
        if dtype == "float64":
            return self.grad
        return np.asarray(RoundedLoss(self.loss, dtype).grad(self._given, self.theta), np.float64)

    def link(self, dtype: str) -> Floats:
        return np.asarray(_links.link(self.loss.omega, self.theta, dtype=dtype), np.float64)

    @functools.cached_property
    def y_star(self) -> Floats:
        return np.asarray(self.loss.solve(self._given, self.theta).maximizer)

    @functools.cached_property
    def grad_target(self) -> Floats:
        slope = self.loss.grad_target(self._given, self.theta)
        omega, domain, y = self.loss.omega, self.loss.omega._domain, self.y
        if omega._conditioning.jumps_at_ties:
            return slope
        # Near the optimum that difference cancels. There, in both families, it is -∇²Ω(y) times the gradient.
        room = y if domain.has_labels else np.minimum(y - domain.lower, domain.upper - y)
        linear = np.where(room > 0, -omega._hessian_product(y, self.grad), 0.0)
        is_near = ((abs(self.grad) <= _NEAR * room) & np.isfinite(linear)) | (room == 0)
        if domain.has_labels:
            is_near = is_near.all(axis=-1, keepdims=True)
        return np.where(is_near & (room > 0), domain.tangent(y, linear), slope)

    @functools.cached_property
    def _given(self) -> Array:
        """The same targets, in the form that a loss takes best."""
        domain = self.loss.omega._domain
        if domain.has_labels and (np.count_nonzero(self.y, axis=-1) == 1).all():
            return np.asarray(self.y.argmax(axis=-1))
        if not domain.has_labels or domain.contains(Target(self.y, SUM_TOLERANCE / 2)).all():
            return self.y
        import ml_dtypes  # It takes a second.

        # A loss lets a sum be as far from 1 as its dtype explains, so y goes back to the one it came from.
        narrow = (self.y.astype(dtype) for dtype in (ml_dtypes.bfloat16, np.float16, np.float32))
        return next((y for y in narrow if (y == self.y).all()), self.y)


class ByOracle(Rounded):
    """The same from the oracle, a row at a time, for a loss that `fyfp.reference` does not have."""

    def _field(self, name: str, loss: Loss) -> Array:
        rows = zip(self.y.tolist(), self.theta.tolist(), strict=True)
        return np.array([getattr(_truth(loss, tuple(y), tuple(theta)), name) for y, theta in rows], float)

    @functools.cached_property
    def _value_and_grad(self) -> tuple[Floats, Floats]:
        return self._field("value", self.loss), self._field("grad", self.loss)

    @functools.cached_property
    def y_star(self) -> Floats:
        return self._field("y_star", self.loss)

    @functools.cached_property
    def grad_target(self) -> Floats:
        return self._field("grad_target", self.loss)

    def rounded_grad(self, dtype: str) -> Floats:
        return PRECISIONS[dtype].round(self.grad)

    def link(self, dtype: str) -> Floats:
        return PRECISIONS[dtype].round(self._field("y_star", FenchelYoung(self.loss.omega)))


def truth_of(loss: Loss, y: Floats, theta: Floats) -> Rounded:
    """The truth from the quickest source that has it. It is kept, since every budget asks for it again."""
    kept = _kept_if_small if theta.size <= _SMALL else _kept_if_latest
    return kept(loss, theta.shape, *(np.asarray(x, np.float64).tobytes() for x in (y, theta)))


def _from_bytes(loss: Loss, shape: tuple[int, ...], *buffers: bytes) -> Rounded:
    y, theta = (np.frombuffer(buffer).reshape(shape).copy() for buffer in buffers)
    return (Rounded if has_reference(loss) else ByOracle)(loss, y, theta)


_kept_if_small = functools.lru_cache(maxsize=1024)(_from_bytes)
_kept_if_latest = functools.lru_cache(maxsize=1)(_from_bytes)


@functools.lru_cache(maxsize=8192)
def _truth(loss: Loss, y: tuple[float, ...], theta: tuple[float, ...]) -> Truth:
    if is_on_polytope(loss.omega):
        return rounded_truth(loss, y, theta)
    return replace(Truth.of(twin(loss), _exact_target(loss, y), theta), y=y)


def _exact_target(loss: Loss, y: Sequence[float]) -> Sequence[Any]:
    """The target as the oracle should read it: y/Σy on the simplex, whatever format y came in."""
    if not loss.omega._domain.has_labels:
        return y
    total = sum(map(Fraction, y))
    return [Fraction(entry) / total for entry in y]


@functools.lru_cache(maxsize=2**15)
def _omega(loss: Loss, y: tuple[float, ...]) -> Exact:
    if is_on_polytope(loss.omega):
        return mpmath.fdot(y, y) * unscaled(loss.omega)[1] / 2
    return twin(loss.omega)(_exact_target(loss, y))


def omega_terms(loss: Loss, y: Floats) -> tuple[Exact, Exact]:
    """Ω of one row, and the sum of the magnitudes of its terms. They are subtracted, so they need digits."""
    domain = loss.omega._domain
    if domain.is_entrywise:
        entries, counts = (part.tolist() for part in np.unique(y, return_counts=True))
        terms = [count * _omega(loss, (entry,)) for entry, count in zip(entries, counts, strict=True)]
    else:
        # A class with no mass adds nothing to a built-in Ω.
        terms = [_omega(loss, tuple((y[y > 0] if domain.has_labels and has_reference(loss) else y).tolist()))]
    return mpmath.fsum(terms), mpmath.fsum(terms, absolute=True)
