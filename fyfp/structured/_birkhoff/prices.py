"""Prices for the rows and columns of a batch of square matrices.

Taking a price from a row or a column changes the score of every matching alike. The projection of z onto the
doubly stochastic matrices is the positive part of z, at the prices for which all its sums are 1. Prices are
found in floats and subtracted exactly, so each round corrects the rounding of the last.
"""

from typing import Any

import numpy as np
import scipy  # It loads `optimize` when that is first used, which takes a third of a second.

from fyfp._core import Floats
from fyfp.structured._exact import Exact

_MOST_ROUNDS = 64  # A round of `reduced` takes about 40 bits from a ratio that has at most 2,100.
_MOST_STEPS = 500
# `balanced` stops when every sum is this near to 1. One round gains about this factor.
BALANCED, _GAIN = 2.0**-90, 2.0**-32
# Newton's matrix is singular. With less than this on its diagonal, rounding would undo that gain.
_DAMPING = 2.0**-18


def sums(x: Any) -> Any:
    """The n row sums, and then the n column sums."""
    return np.concatenate([x.sum(axis=-1), x.sum(axis=-2)], axis=-1)


def spread(prices: Any) -> Any:
    """What each entry pays: the price of its row and that of its column."""
    rows, columns = np.split(prices, 2, axis=-1)
    return rows[..., :, None] + columns[..., None, :]


def coupling(support: Floats) -> Floats:
    """The matrix that takes prices to the sums of what the entries of a support pay."""
    n = support.shape[-1]
    matrix = np.zeros((len(support), 2 * n, 2 * n))
    matrix[:, :n, n:], matrix[:, n:, :n] = support, support.mT
    matrix[:, range(2 * n), range(2 * n)] = sums(support)
    return matrix


def reduced(scores: Exact, tolerance: float) -> Exact:
    """The scores at prices that leave 0 on the best matching and nothing above 0, within a tolerance."""
    x = scores.rounded()
    error, n = abs(x).max(axis=(1, 2)), x.shape[-1]
    for _ in range(_MOST_ROUNDS):
        if not len(unsettled := np.flatnonzero(error > tolerance)):
            break
        # For range: an entry this low is in no matching that comes near the best.
        floor = -8 * n * error[unsettled, None, None]
        prices, match = np.zeros((len(x), 2 * n)), np.zeros((len(unsettled), n), int)
        for i, matrix in enumerate(np.maximum(x[unsettled], floor)):
            match[i], prices[unsettled[i]] = _assignment(matrix)
        scores -= Exact.of(prices).map(spread)
        x = scores.rounded()
        matched = np.take_along_axis(x[unsettled], match[..., None], axis=-1)
        error[unsettled] = np.maximum(x[unsettled].max(axis=(1, 2)), -matched.min(axis=(1, 2)))
    return scores


def _assignment(scores: Floats) -> tuple[Any, Floats]:
    """The column of each row in the best matching, and prices at which no row prefers another."""
    rows, match = scipy.optimize.linear_sum_assignment(scores, maximize=True)
    matched, prices = scores[rows, match], np.zeros(len(scores))
    for _ in rows:  # Bellman and Ford
        prices, last = ((prices[match] - matched)[:, None] + scores).max(axis=0), prices
        if (prices <= last).all():
            break
    return match, np.concatenate([matched - prices[match], prices])


def balanced(cz: Exact, c: float) -> tuple[Exact, Any]:
    """c·z at the prices of its projection, and the Newton steps that each matrix took."""
    cz = reduced(cz, c)
    steps, one = np.zeros(len(cz.digits), np.int64), Exact(1) * c
    for _ in range(_MOST_ROUNDS):
        excess = (cz.map(lambda x: sums(np.maximum(x, 0))) - one).rounded(c)
        if abs(excess).max() <= BALANCED:
            return cz, steps
        prices, taken = _newton(np.maximum(cz.rounded(c), -1e100), excess)
        cz, steps = cz - (Exact.of(prices) * c).map(spread), steps + taken
    raise RuntimeError("an iteration did not converge: this is a fault in fyfp, please report it")


def _newton(z: Floats, excess: Floats) -> tuple[Floats, Any]:
    """Prices that take most of the excess from the sums of z's positive part: damped Newton on the dual.

    Only changes are summed, so that rounding stays small beside the excess, however small that is.
    """
    prices, steps = np.zeros(excess.shape), np.zeros(len(z), np.int64)
    goal, left = np.maximum(_GAIN * abs(excess).max(axis=-1), BALANCED), excess.copy()
    for _ in range(_MOST_STEPS):
        size = abs(left).max(axis=-1)
        if not len(live := np.flatnonzero(size > goal)):
            break
        now, damping = z[live] - spread(prices[live]), np.maximum(np.minimum(size[live], 1) / 8, _DAMPING)
        matrix = coupling(np.asarray(now > 0, float)) + damping[:, None, None] * np.eye(excess.shape[-1])
        prices[live] += _shortened(np.linalg.solve(matrix, left[live, :, None])[..., 0], now, left[live])
        left[live] = excess[live] + sums(_change(z[live], spread(prices[live])))
        steps[live] += 1
    return prices, steps


def _change(z: Floats, paid: Floats) -> Floats:
    """[z - paid]₊ - [z]₊, without cancellation."""
    return np.maximum(np.minimum(z, 0.0) - paid, -np.maximum(z, 0.0))


def _shortened(step: Floats, z: Floats, excess: Floats) -> Floats:
    """The step, halved until the dual objective gains a quarter of what its slope promises."""
    for _ in range(60):
        paid = spread(step)
        bend = 0.5 * _change(z, paid) ** 2 + np.maximum(z, 0.0) * np.maximum(paid - z, 0.0)
        if not (is_long := bend.sum(axis=(1, 2)) > 0.75 * (step * excess).sum(axis=-1)).any():
            break
        step[is_long] /= 2
    return step
