"""The errors of the steps that every textbook method is made of. docs/certify.md derives them.

Arrays have classes last, and a number for each row keeps that axis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fyfp._core import Floats
from fyfp.reference._graph.pointwise import size as size
from fyfp.testing._budgets.precision import Precision

STEP = 4  # The epsilons that one step may cost: a few roundings, or an exp or a log that is a few ulps off.
_DEVIATIONS = 4  # Half-ulps for each independent rounding, in quadrature: 7 standard deviations at least.
_SHORT = 16  # Up to here that is no less than the worst case.
_BINS = 64
_BLOCK_MASS = 128  # How many times its largest term a block's sum may be, as far as the budget is concerned.


def total(x: Any) -> Floats:
    return np.asarray(np.add.reduce(x, axis=-1, keepdims=True))


@dataclass(frozen=True)
class Arithmetic:
    """The format that a method computes in, and whether small answers must keep their digits.

    `in_products` is the relative error of each term in a product of matrices, if that is coarser.
    """

    compute: Precision
    careful: bool = False
    in_products: float = 0.0

    @property
    def r(self) -> float:
        """The relative error of one step."""
        return STEP * self.compute.eps

    @property
    def floor(self) -> float:
        """What one step may lose to an underflow."""
        return self.compute.tiny

    def summed(self, terms: Floats) -> Floats:
        """The error of adding up each row in any order. It is infinite where the sum may overflow.

        An addition errs by no more than half an ulp of the sum, nor than the term. Terms that are nearly
        equal err the same way, so their errors add up. The others' add in quadrature.
        """
        return self.summed_with_size(terms)[0]

    def summed_with_size(self, terms: Floats) -> tuple[Floats, Floats]:
        """That error, and the sum of the terms' sizes."""
        whole = total(magnitudes := np.abs(terms))
        if not whole.max(initial=0.0) < np.inf:
            whole = total(magnitudes := size(terms))
        half_ulp = whole * (self.compute.eps / 2)
        shares = magnitudes / np.where(half_ulp > 0, half_ulp, np.inf)
        count = total(np.minimum(shares, 1))
        if count.max(initial=0.0) > _SHORT:
            count = np.minimum(count, _DEVIATIONS * _in_quadrature(shares, count))
        error = half_ulp * (count + np.log2(terms.shape[-1]))
        return np.where(whole > self.compute.max / 2, np.inf, error), whole


def _in_quadrature(shares: Floats, count: Floats) -> Floats:
    """The root of the squared sizes of each row's groups. The terms below two half-ulps are one group."""
    rising = np.sort(shares).reshape(count.size, -1)
    bins = np.floor(rising * _BINS)
    is_start = rising >= 2
    large = total(is_start)
    is_start[:, 1:] &= bins[:, 1:] != bins[:, :-1]
    starts, k = np.flatnonzero(is_start), rising.shape[1]
    rows = starts // k
    ends = np.minimum(np.append(starts[1:], rising.size), (rows + 1) * k)
    squares = np.bincount(rows, (ends - starts) ** 2, count.size).reshape(count.shape)
    return np.asarray(np.sqrt(squares + (count - large.reshape(count.shape)) ** 2))


class Softmax:
    """The softmax of scores that are off by up to `moved`, in float64, and the errors of the textbook's."""

    def __init__(self, theta: Floats, of: Arithmetic, moved: Floats | float = 0.0) -> None:
        self.theta, self.of = theta, of
        top = theta.max(axis=-1, keepdims=True)
        self.is_top = np.arange(theta.shape[-1]) == theta.argmax(axis=-1)[..., None]
        z = theta - top
        e = np.exp(z)
        log_sum = np.log1p(total(np.where(self.is_top, 0.0, e)))
        self.p, self.log_p, self.lse = e * np.exp(-log_sum), z - log_sum, top + log_sum

        # Careful code measures scores from the largest, and keeps the 1 that it contributes out of the sum.
        moves = moved + of.r * size(z) + (of.r * ~self.is_top if of.careful else of.r * (1 + size(theta)))
        self.sum_error = of.summed(np.where(self.is_top, 0.0, self.p) if of.careful else self.p)
        common = total(self.p * moves) + self.sum_error + of.r * log_sum + theta.shape[-1] * of.floor
        self.lse_error = common + of.r * abs(self.lse)
        self.log_p_error = moves + common + of.r * size(self.log_p)

    @cached_property
    def p_error(self) -> Floats:
        error = self.log_p_error
        highest = np.exp(np.minimum(self.log_p + error, 0.0))
        return np.asarray(highest * (self.of.r - np.expm1(-error)) + self.of.floor)

    @cached_property
    def leak(self) -> Floats | float:
        """Differentiating through a maximum sends it 1 - Σp, over the classes that were shifted by it."""
        if self.of.careful:
            return 0.0
        theta, k = self.theta, self.theta.shape[-1]
        from_left = np.maximum.accumulate(theta, axis=-1)
        from_right = np.maximum.accumulate(theta[..., ::-1], axis=-1)[..., ::-1]
        running = (theta >= np.minimum(from_left, from_right)) * (2 * self.sum_error + total(self.p_error))
        return np.asarray(
            running * np.minimum(k * self.p, 1) + self.of.r * np.minimum(_BLOCK_MASS * self.p, 1)
        )
