"""The softmax and its two logarithms.

On balls, they are measured from the best class, whose 1 stays out of the sum, so that nothing cancels in a
confident row.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fyfp._core import Array, Floats
from fyfp._numerics.balls import Ball
from fyfp._numerics.balls.arb import ArbBall
from fyfp.reference._graph import answers, decisions
from fyfp.reference._graph.evaluation import FINE_SUM
from fyfp.reference._graph.limits import Extended
from fyfp.reference._graph.node import Node, Operation, Real, ancestors, leaf, never
from fyfp.reference._graph.ordering import ordered_alike
from fyfp.reference._graph.pointwise import LIBRARY, bounded, chain, size, times
from fyfp.reference._graph.regions import is_small, matrix_of
from fyfp.reference._graph.structural.indexing import take
from fyfp.reference._graph.structural.moving import where
from fyfp.reference._graph.structural.sums import SUM, by_rows, row_sums, total
from fyfp.reference._power_sums import LONG, exponential_sum


def _exp_or_zero(gaps: Extended, scores: Extended) -> Extended:
    """The quick stage knows no infinity. It is told that a masked class has the limit 0."""
    return gaps.exp() if gaps.tracks else gaps.exp().where(scores.estimate() != -np.inf, 0)


_MASKED_EXP = Operation("masked_exp", never, never, never, _exp_or_zero)


def _best_classes(x: Node) -> Array:
    """For speed, large scores that are only scaled or capped are not worked out for this."""
    given = (x if is_small(x) else ordered_alike(x)).array
    estimates = answers.approximate(x, 0.25) if given is None else given
    return np.asarray(estimates.argmax(axis=-1, keepdims=True))


def _long_sums(scores: Array, best: Array, rows: Array) -> Ball | None:
    """For speed: Σ exp(θ - max θ) without the best class, in some rows of given scores, by power sums."""
    sums = []
    for r in rows:
        others = scores[r].astype(np.float64)
        top, others[best[r]] = float(others[best[r]]), -np.inf
        if scores.dtype.kind != "f" or scores.itemsize > 8 or not np.isfinite(others.max()):
            return None
        sums.append(exponential_sum(others, top).fields)
    return ArbBall(np.concatenate(sums, axis=1))


class _Exponentials:
    def __init__(self, x: Node) -> None:
        best = _best_classes(x)
        self.is_best = np.arange(x.columns) == best
        self.top = take([x], np.arange(x.rows).reshape(best.shape) * x.columns + best)
        tops = answers.approximate(self.top, 0.25)
        self.gaps = where(self.is_best & (tops > -np.inf), 0, x - self.top)
        has_masks = x.array is not None and x.has_infinities and np.isfinite(tops).all()
        self.terms = Node(_MASKED_EXP, [self.gaps, x], x.shape) if has_masks else np.exp(self.gaps)
        self.rest = total(where(self.is_best, 0, self.terms))
        if x.array is not None and x.columns >= LONG and np.isfinite(tops).all():
            self.rest.known[FINE_SUM] = partial(_long_sums, matrix_of(x, x.array), best.ravel())

    @classmethod
    def of(cls, x: Node) -> "_Exponentials":
        if cls not in x.known:
            # Each needs the values of those before it. Taken in order, they need no deep recursion.
            before = [node.operands[0] for node in ancestors(x) if node.operation in _FAMILY]
            for scores in (*before, x):
                if cls not in scores.known:
                    scores.known[cls] = cls(scores)
        parts: _Exponentials = x.known[cls]
        return parts


def _is_best(x: Node) -> Array:
    """The class that a gradient measures the others from. Any would be right, so an estimate will do."""
    if (lean := decisions.leaning.get()) and np.isfinite((rough := lean.estimate(x)).max(axis=-1)).all():
        return np.asarray(np.arange(x.columns) == rough.argmax(axis=-1, keepdims=True))
    return np.asarray(_Exponentials.of(x).is_best)


def _gaps(x: Floats) -> Floats:
    """Each score less the best of its row. A row of masks keeps them."""
    top = np.maximum.reduce(x, axis=-1, keepdims=True)
    return np.asarray(x - np.where(top > -np.inf, top, 0))


def _plain_softmax(x: Floats) -> Floats:
    """For speed, this and its logarithm are not SciPy's, whose checks cost more than a small case does."""
    terms = np.exp(_gaps(x))
    return np.asarray(terms / row_sums(terms))


def _plain_log_softmax(x: Floats) -> Floats:
    gaps = _gaps(x)
    return np.asarray(gaps - np.log(row_sums(np.exp(gaps))))


def _moves(gaps: Floats, moved: Any, of: Any) -> Floats:
    """The error of each exponent."""
    return np.asarray(moved + LIBRARY * of.eps * (1 + size(gaps)))


@by_rows
def _error_of_the_log_sum(x: Floats, moved: Floats, of: Any) -> Floats:
    terms = np.exp(gaps := _gaps(x))
    p = terms / np.maximum(row_sums(terms), 1)
    of_the_logarithm = LIBRARY * of.eps * math.log(x.shape[-1]) * row_sums(p * (gaps < 0))
    return np.asarray(row_sums(times(p, _moves(gaps, moved, of))) + of.summed(p) + of_the_logarithm)


def _common_error(node: Node, y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any) -> Floats:
    """That of log Σ exp of the gaps, which all three functions of the same scores have."""
    if (scores := node.operands[0]) not in of.shared:
        of.shared[scores] = _error_of_the_log_sum(node, y, values, errors, of)
    return np.asarray(of.shared[scores])


def _logsumexp_error(
    node: Node, y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any
) -> Floats:
    return np.asarray(_common_error(node, y, values, errors, of) + LIBRARY * of.eps * size(y))


def _log_softmax_error(
    node: Node, y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any
) -> Floats:
    return np.asarray(_moves(_gaps(values[0]), errors[0], of) + _logsumexp_error(node, y, values, errors, of))


def _softmax_error(node: Node, y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any) -> Floats:
    common = _common_error(node, y, values, errors, of) + LIBRARY * of.eps
    return np.asarray(times(y, _moves(_gaps(values[0]), errors[0], of) + common) + of.floor)


def _logsumexp(node: Node) -> Real:
    parts = _Exponentials.of(node.operands[0])
    return parts.top + bounded(np.log1p(parts.rest))


def _log_softmax(node: Node) -> Real:
    parts = _Exponentials.of(node.operands[0])
    return parts.gaps - np.log1p(parts.rest)


def _softmax(node: Node) -> Real:
    parts = _Exponentials.of(node.operands[0])
    return bounded(parts.terms * (1 / (1 + parts.rest)))


def _lacking(node: Node) -> Real:
    """1 - p of the best class. It is the sum of the others' p, which on balls needs no second pass."""
    (others,) = node.operands
    if others.operands and (p := others.operands[-1]).operation is _SOFTMAX:
        parts = _Exponentials.of(p.operands[0])
        if np.array_equal(np.asarray(others.operands[0].array), parts.is_best):
            return bounded(parts.rest * (1 / (1 + parts.rest)))
    return total(others)  # The graph has been rebuilt on other numbers.


_LACKING = replace(SUM, expansion=_lacking)


def _pull_log_softmax(node: Node, _: int, g: Node) -> Node:
    """g - p·Σg. The best class gets what makes the row sum to 0."""
    is_best, p = _is_best(node.operands[0]), softmax(node.operands[0])
    own, others = total(where(is_best, g, 0)), total(where(is_best, 0, g))
    lacking = Node(_LACKING, [where(is_best, 0, p)], own.shape)
    return where(is_best, chain(own + others, lacking) - others, g - chain(own + others, p))


# Its first operand, with the error of a difference of the second: other methods do not centre at all.
_CENTRED = Operation(
    "centred",
    lambda centred, g: centred,
    lambda node, i, g: 0.0 if i else g,
    lambda node, y, values, errors, of: np.maximum(errors[0], 2 * errors[1]),
    expansion=lambda node: node.operands[0],
)


def _pull_softmax(p: Node, _: int, g: Node) -> Node:
    """p·(g - ⟨p, g⟩), with g measured from the best class."""
    is_best = _is_best(p.operands[0])
    centred = Node(_CENTRED, [where(is_best, 0, g - total(where(is_best, g, 0))), g], p.shape)
    return chain(centred - total(chain(centred, p)), p)


_LOGSUMEXP = Operation(
    "logsumexp",
    partial(special.logsumexp, axis=-1, keepdims=True),
    lambda node, i, g: chain(g, softmax(node.operands[0])),
    _logsumexp_error,
    expansion=_logsumexp,
)
_LOG_SOFTMAX = Operation(
    "log_softmax",
    _plain_log_softmax,
    _pull_log_softmax,
    _log_softmax_error,
    expansion=_log_softmax,
)
_SOFTMAX = Operation("softmax", _plain_softmax, _pull_softmax, _softmax_error, expansion=_softmax)
_FAMILY = _LOGSUMEXP, _LOG_SOFTMAX, _SOFTMAX


def _past_masks(operation: Operation, x: Node, shape: Sequence[int]) -> Node:
    """A result that is finite at the masks of given scores."""
    node = Node(operation, [x], shape)
    node.needs_limits &= x.array is None
    return node


def logsumexp(x: Node) -> Node:
    shape = (*x.shape[:-1], 1)
    return _past_masks(_LOGSUMEXP, x, shape) if x.size else leaf(np.full(shape, -np.inf))


def log_softmax(x: Node) -> Node:
    return Node(_LOG_SOFTMAX, [x], x.shape) if x.size else x


def softmax(x: Node) -> Node:
    return _past_masks(_SOFTMAX, x, x.shape) if x.size else x
