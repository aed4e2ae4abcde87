"""The table of operations, first part: those that act on each entry alone.

An entry has NumPy's function, the rule on balls, the slope in each operand, and how many epsilons a
floating-point result may be off by. The slopes are in NumPy's words, which serve nodes and floats alike.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import arb
from scipy import special

from fyfp._core import Floats
from fyfp.reference._graph.decisions import gap, step
from fyfp.reference._graph.limits import Extended
from fyfp.reference._graph.node import FUNCTIONS, Node, Operation, Real, as_node, common_shape, leaf

EXACT, ROUNDED, LIBRARY = 0, 1, 4  # What a step costs: nothing, a rounding, or a few, as exp and log do.


def times(a: Any, b: Any) -> Floats:
    """In float64, with 0·∞ = 0."""
    product = a * b
    return np.where((a == 0) | (b == 0), 0.0, product) if np.count_nonzero(np.isnan(product)) else product


def size(x: Any) -> Floats:
    """|x|, or 0 for an infinity. That comes from a mask, which rounding cannot move."""
    magnitude, is_finite = np.asarray(np.abs(x, dtype=np.float64)), np.isfinite(x)
    return magnitude if np.count_nonzero(is_finite) == is_finite.size else np.where(is_finite, magnitude, 0.0)


def entry(
    plain: Callable[..., Any],
    rule: Callable[..., Extended],
    slopes: Sequence[Callable[..., Real]],
    cost: int,
    name: str | None = None,
    carries: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """A slope gets the result, the operands and any further arguments, which are plain numbers.

    The operands' errors are multiplied by the slopes, unless the entry says how it `carries` them.
    """

    def pull(node: Node, i: int, g: Node) -> Real:
        slope = slopes[i](node, *node.operands, *node.data)
        if isinstance(slope, int):
            return g if slope == 1 else -g if slope else None
        return chain(g, slope)

    def by_slopes(errors: Sequence[Any], *arguments: Any) -> Any:
        pairs = zip(slopes, errors, strict=True)
        return sum(times(abs(slope(*arguments)), error) for slope, error in pairs if np.count_nonzero(error))

    def error(node: Node, y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any) -> Any:
        carried = (carries or by_slopes)(errors, y, *values, *node.data)
        return carried + (cost * of.eps * size(y) + of.floor if cost else 0.0)

    operation = Operation(name or plain.__name__, plain, pull, error, rule)

    def apply(*arguments: Any) -> Any:
        if not any(isinstance(argument, Node) for argument in arguments):
            return plain(*arguments)
        operands = [as_node(argument) for argument in arguments[: len(slopes)]]
        return Node(operation, operands, common_shape(operands), arguments[len(slopes) :])

    if isinstance(plain, np.ufunc):
        FUNCTIONS[plain] = apply
    return apply


# Arithmetic.

entry(np.add, lambda a, b: a + b, [lambda *_: 1, lambda *_: 1], ROUNDED)
entry(np.subtract, lambda a, b: a - b, [lambda *_: 1, lambda *_: -1], ROUNDED)
entry(np.negative, lambda x: -x, [lambda *_: -1], EXACT)


def _through_a_quotient(errors: Sequence[Any], y: Floats, _a: Floats, b: Floats) -> Floats:
    """The slope in a tiny divisor overflows long before the error does."""
    return times(errors[0] + times(abs(y), errors[1]), 1 / abs(b))


_OF_A_QUOTIENT = [lambda y, a, b: 1 / b, lambda y, a, b: -y / b]
entry(np.divide, lambda a, b: a / b, _OF_A_QUOTIENT, 2 * ROUNDED, carries=_through_a_quotient)

_OF_A_PRODUCT = [lambda y, a, b, _: b, lambda y, a, b, _: a]
_multiply = entry(lambda a, b, _: times(a, b), Extended.times, _OF_A_PRODUCT, ROUNDED, "multiply")
_chain = entry(lambda a, b, _: times(a, b), Extended.chain, _OF_A_PRODUCT, ROUNDED, "chain")


def _with_firmness(product: Callable[..., Node], a: Real, b: Real) -> Node:
    """A zero is firm if it comes from other arguments than the other factor, and from no infinity."""
    a, b = as_node(a), as_node(b)
    are_apart = a.sources.isdisjoint(b.sources)
    return product(a, b, (are_apart and not a.has_infinities, are_apart and not b.has_infinities))


def chain(g: Real, slope: Real) -> Node:
    """A cotangent times a slope."""
    return _with_firmness(_chain, g, slope)


FUNCTIONS[np.multiply] = lambda a, b: _with_firmness(_multiply, a, b)

# The derivative passes through neither of these as it does through a copy.
constant = entry(np.asarray, lambda x: x, [lambda y, x: 0 if isinstance(x, Node) else 1], EXACT, "constant")
bounded = entry(np.asarray, Extended.bounded, [lambda *_: 1], EXACT, "bounded")


def _whole_power(x: Extended, n: int) -> Extended:
    if n < 2:
        return x if n == 1 else 1 / _whole_power(x, -n)
    half = _whole_power(x, n // 2)
    return half * half * x if n % 2 else half * half


def _power(x: Extended, exponent: float) -> Extended:
    return _whole_power(x, int(exponent)) if exponent == int(exponent) else x.power(exponent)


def _slope_of_a_power(y: Real, x: Real, exponent: float) -> Real:
    if exponent - 1 + 1 == exponent and math.fsum([exponent, -1, 1 - exponent]) == 0:
        return exponent * x ** (exponent - 1)
    return exponent * y / x  # The lower exponent is no double.


power = entry(lambda x, exponent: x**exponent, _power, [_slope_of_a_power], LIBRARY, "power")


def _maximum(a: Extended, b: Extended, _at_tie: float) -> Extended:
    difference = gap(a, b)
    sign = difference.sign()
    larger = a.where(np.where(sign == 0, a.is_ahead_of(b), sign > 0), b)
    if not np.isnan(sign).any():
        return larger
    # Where the two cannot be told apart, the larger is within their difference of either.
    larger = larger.where(~np.isnan(sign), a + difference * a.unit())
    is_void = a.is_void | b.is_void
    return larger.where(~is_void, (a + b).unmeasured()) if is_void.any() else larger


# Its third argument is the share of the slope that the first gets at a tie.
maximum = entry(
    lambda a, b, _: np.maximum(a, b),
    _maximum,
    [lambda y, a, b, at_tie: step(a, b, at_tie), lambda y, a, b, at_tie: 1 - step(a, b, at_tie)],
    EXACT,
    "maximum",
)

# The exponential and the logarithm.

entry(np.exp, Extended.exp, [lambda y, x: y], LIBRARY)
entry(np.expm1, Extended.expm1, [lambda y, x: np.exp(x)], LIBRARY)
entry(np.log, Extended.log, [lambda y, x: 1 / x], LIBRARY)
entry(np.log1p, Extended.log1p, [lambda y, x: 1 / (1 + x)], LIBRARY)


def _fall(x: Extended) -> tuple[Extended, Any]:
    """About -|x|, and where x is negative. The rules below hold for either sign, and suit this one."""
    is_negative = x.estimate() < 0
    return x.where(is_negative, -x), is_negative


def _sigmoid(x: Extended) -> Extended:
    fall, is_negative = _fall(x)
    odds = fall.exp()
    small = odds / (1 + odds)
    return small.where(is_negative, 1 - small).bounded()


def _logaddexp(a: Extended, b: Extended) -> Extended:
    is_first = a.estimate() >= b.estimate()
    top, low = a.where(is_first, b), b.where(is_first, a)
    return (top + (low - top).exp().log1p().bounded()).where(~low.is_void, np.nan)


def _tanh(x: Extended) -> Extended:
    fall, is_negative = _fall(x)
    is_near = fall.estimate() > -1
    # Near 0 the quotient keeps its digits, and far from 0 what it lacks of 1 does.
    rise = (
        (2 * fall).expm1().where(is_near, 2 * (2 * fall).exp()) if not is_near.all() else (2 * fall).expm1()
    )
    lower = rise / (2 + rise).where(is_near, 1 + 0.5 * rise) - 1.0 * ~is_near
    return lower.where(is_negative, -lower).bounded()


def _arcsinh(x: Extended) -> Extended:
    fall, is_negative = _fall(x)
    upper = (fall * fall / (1 + (1 + fall * fall).power(0.5)) - fall).log1p()
    return upper.where(~is_negative, -upper)


# A copy, with the error of a number near 1.
_FROM_ONE = Operation(
    "from_one",
    np.asarray,
    lambda node, i, g: g,
    lambda node, y, _, errors, of: errors[0] + of.eps,
    lambda x: x,
)


def _from_one(x: Real) -> Real:
    """A slope such as 1 - y, which automatic differentiation forms from the rounded y."""
    return Node(_FROM_ONE, [x], x.shape) if isinstance(x, Node) else x


entry(special.expit, _sigmoid, [lambda y, x: y * _from_one(special.expit(-x))], LIBRARY)
entry(
    np.logaddexp,
    _logaddexp,
    [lambda y, a, b: special.expit(a - b), lambda y, a, b: special.expit(b - a)],
    LIBRARY,
)

# The hyperbolic family.

entry(np.tanh, _tanh, [lambda y, x: _from_one(4 * special.expit(2 * x) * special.expit(-2 * x))], LIBRARY)
entry(np.sinh, lambda x: (x.expm1() - (-x).expm1()) * 0.5, [lambda y, x: np.cosh(x)], LIBRARY)
entry(np.cosh, lambda x: 1 + (x.expm1() + (-x).expm1()) * 0.5, [lambda y, x: np.sinh(x)], LIBRARY)
entry(np.arctanh, lambda x: (x.log1p() - (-x).log1p()) * 0.5, [lambda y, x: 1 / ((1 - x) * (1 + x))], LIBRARY)
entry(np.arcsinh, _arcsinh, [lambda y, x: (1 + x * x) ** -0.5], LIBRARY)
entry(
    np.arccosh,
    lambda x: ((x - 1) + (x - 1).power(0.5) * (x + 1).power(0.5)).log1p(),
    [lambda y, x: ((x - 1) * (x + 1)) ** -0.5],
    LIBRARY,
)

# Functions that Arb has.


def pi(like: Real = None) -> Real:
    """As a node, unless it is to go with floats."""
    return 4 * np.arctan(leaf(1.0)) if like is None or isinstance(like, Node) else math.pi


def _erfc(x: Extended) -> Extended:
    fall, is_negative = _fall(x)
    tail = (-fall).special(arb.erfc)
    if fall.order is not None:
        # At an infinity, it vanishes as this does.
        tail = tail.where(fall.order >= 0, (-(fall * fall)).exp().bounded())
    return (2 - tail).where(is_negative, tail)


def _erf(x: Extended) -> Extended:
    is_near = abs(x.estimate()) < 1
    return x.special(arb.erf) if is_near.all() else x.special(arb.erf).where(is_near, 1 - _erfc(x))


def _off_poles(x: Extended, function: Callable[[Any], Any]) -> tuple[Extended, Extended, Any]:
    """A function of Arb's away from 0, -1, -2, ...; the distance from the nearest; and where that is none."""
    nearest = np.minimum(np.rint(np.nan_to_num(x.estimate(), posinf=0.0, neginf=0.0)), 0.0)
    distance = x - nearest if x.tracks and nearest.any() else x
    return x.special(function), distance, distance.orders > 0


def _log_gamma(x: Any) -> Any:
    return x.lgamma() if x > 0 else abs(x.gamma()).log()


def _lgamma(x: Extended) -> Extended:
    found, distance, is_pole = _off_poles(x, _log_gamma)
    if is_pole.any():
        found = found.where(~is_pole, -distance.log())
    return found if (x.orders >= 0).all() else found.where(x.orders >= 0, x * x.log())


def _hurwitz(s: int, x: Any) -> Any:
    """Σ (x + k)⁻ˢ over k ≥ 0. Arb has it for a positive x, and the negative terms are a difference of two."""
    zeta = arb(s).zeta
    if not x < 0:
        return zeta(x)
    fraction = x - x.mid().floor()
    return zeta(fraction) + (-1) ** s * (zeta(1 - fraction) - zeta(1 - x))


@functools.cache
def _derivative_of_digamma(n: int) -> Callable[[Any], Any]:
    return (lambda x: (-1) ** (n + 1) * math.factorial(n) * _hurwitz(n + 1, x)) if n else arb.digamma


def _polygamma(x: Extended, n: int) -> Extended:
    found, distance, is_pole = _off_poles(x, _derivative_of_digamma(n))
    if is_pole.any():
        found = found.where(~is_pole, float(math.factorial(n)) * _whole_power(-distance, -n - 1))
    if (is_endless := (x.orders < 0) & (x.sign() > 0)).any():
        far = -float(math.factorial(n - 1)) * _whole_power(-x, -n) if n else x.log()
        found = found.where(~is_endless, far)
    return found


def _arctan(x: Extended) -> Extended:
    near = x.special(arb.atan)
    if (x.orders >= 0).all():
        return near
    quarter_turn = x.like(1).special(arb.atan) * 2 * np.nan_to_num(x.sign())
    return near.bounded().where((x.orders >= 0) | x.is_void, quarter_turn - 1 / x)


entry(special.erf, _erf, [lambda y, x: 2 * np.exp(-x * x) / np.sqrt(pi(x))], LIBRARY)
entry(special.erfc, _erfc, [lambda y, x: -2 * np.exp(-x * x) / np.sqrt(pi(x))], LIBRARY)
entry(special.gammaln, _lgamma, [lambda y, x: polygamma(x, 0)], 2 * LIBRARY)
polygamma: Callable[..., Any] = entry(
    lambda x, n: special.polygamma(n, x),
    _polygamma,
    [lambda y, x, n: polygamma(x, n + 1)],
    2 * LIBRARY,
    "polygamma",
)
entry(np.sin, lambda x: x.special(arb.sin).bounded(), [lambda y, x: np.cos(x)], LIBRARY)
entry(np.cos, lambda x: x.special(arb.cos).bounded(), [lambda y, x: -np.sin(x)], LIBRARY)
entry(np.arctan, _arctan, [lambda y, x: 1 / (1 + x * x)], LIBRARY)
