"""What a formula decides from real numbers: comparisons, the side of a kink, and an order.

Each is decided exactly, and at once, so that indices and masks are always plain arrays.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from fyfp._core import Array, Floats
from fyfp.reference._graph import answers, ordering
from fyfp.reference._graph.limits import Extended
from fyfp.reference._graph.node import Node, Operation, Real, as_node, common_shape, never

_WITHIN_ROUNDING = 2.0**-70  # So near a kink, either side's slope will do.


class Leaning(Protocol):
    """Makes the decisions that rounding could tip go one way, to learn what else would be a right answer."""

    def estimate(self, node: Node) -> Floats: ...

    def compared(self, a: Node, b: Node, sign: Floats, is_kink: bool) -> Floats: ...

    def ranked(self, x: Node, ranks: Array, of_top: bool) -> Array: ...


leaning: ContextVar[Leaning | None] = ContextVar("leaning", default=None)


def gap(a: Extended, b: Extended) -> Extended:
    """a - b, as far as its sign goes. Two infinities of one sign are equal."""
    difference = a - b
    if (a.orders >= 0).all() and (b.orders >= 0).all():
        return difference
    are_infinite = (a.orders < 0) & (b.orders < 0)
    difference = difference.where(~are_infinite, np.nan_to_num(a.sign() - b.sign()))
    return difference.where(~(a.is_void | b.is_void), np.nan)


_GAP = Operation("gap", never, never, never, gap)


def _are_comparable(x: Array, y: Array) -> bool:
    """NumPy compares an integer with a float by rounding it."""
    whole = [each for each in (x, y) if each.dtype.kind in "iu"]
    return len(whole) != 1 or bool((abs(whole[0].astype(np.float64)) < 2.0**53).all())


def _exact_sign_of_gap(a: Node, b: Node, *, is_kink: bool = False) -> Floats:
    if a.array is not None and b.array is not None and _are_comparable(a.array, b.array):
        # A Python float is a double, whatever the format of the array beside it.
        x, y = (each.astype(np.float64) if each.itemsize < 8 else each for each in (a.array, b.array))
        return np.where(x > y, 1.0, np.where(x < y, -1.0, np.where(x == y, 0.0, np.nan)))
    difference = Node(_GAP, (a, b), common_shape((a, b)))
    if not is_kink:
        return answers.signs(difference)
    size = np.nan_to_num(abs(answers.approximate(a, 1e-300)), posinf=0.0)
    return answers.signs(difference, _WITHIN_ROUNDING * size)


def sign_of_gap(a: Real, b: Real, *, is_kink: bool = False) -> Floats:
    """The sign of a - b, and NaN where either has no value."""
    a, b = as_node(a), as_node(b)
    sign = _exact_sign_of_gap(a, b, is_kink=is_kink)
    return lean.compared(a, b, sign, is_kink) if (lean := leaning.get()) else sign


def comparison(test: np.ufunc) -> Callable[[Real, Real], Any]:
    return lambda a, b: test(sign_of_gap(a, b), 0)[()]


def step(a: Real, b: Real, at_tie: float) -> Floats:
    """The slope of max(a, b) in a."""
    sign = sign_of_gap(a, b, is_kink=True) if isinstance(a, Node) else np.sign(a - b)
    return np.where(sign == 0, at_tie, (sign > 0) * 1.0)


def ranks(x: Node, *, of_top: bool = False) -> Array:
    found = ordering.ranks(x, _exact_sign_of_gap, of_top=of_top)
    return lean.ranked(x, found, of_top) if (lean := leaning.get()) else found


def limit_kinds(x: Node) -> Floats:
    """±1 for an infinity, NaN for no value, and 0 for a number, however large."""
    if x.array is not None:
        return np.where(np.isfinite(x.array), 0.0, np.sign(x.array))

    def question(value: Extended, _: Any) -> Floats:
        is_number = ~np.isnan(value.ball.estimate()) & (value.tracks | np.isfinite(value.ball.estimate()))
        return np.where(value.orders >= 0, np.where(is_number, 0.0, np.nan), value.sign())

    return answers.answer(x, question)


def floor(x: Node) -> Floats:
    nearest = np.rint(answers.approximate(x, 0.25))
    return np.asarray(nearest - (sign_of_gap(x, nearest) < 0))
