"""Safeguarded Newton iteration in ball arithmetic."""

from __future__ import annotations

from collections.abc import Callable

from ._ball import (
    PRECISION,
    Ball,
    Real,
    Undecided,
    ball,
    magnitude,
    midpoint,
    plus_or_minus,
    straddles_zero,
)


def increasing_root(
    f: Callable[[Ball], tuple[Real, Real]], start: Real, low: Real = None, high: Real = None
) -> tuple[Real, int]:
    """The root of an increasing function, as a ball, and the number of evaluations.

    `f` returns its value and derivative. The root lies strictly between `low` and `high`; None is no bound.
    """
    bits = PRECISION.get().bits
    x = midpoint(start)
    last = before_last = None
    for count in range(1, 200 + 2 * bits):
        value, derivative = f(x)
        value = ball(value)
        step = None if straddles_zero(derivative) else value / derivative
        if abs(value.mid) <= 4 * value.rad or (
            step is not None and magnitude(step) < magnitude(x) - bits + 6
        ):
            if step is None:
                raise Undecided
            return x + plus_or_minus(2 * step), count
        low, high = (low, x) if value.mid > 0 else (x, high)
        far = low if value.mid > 0 else high
        # Without a bound, travel at most a fixed multiple of |x|: Newton overshoots wildly on exponentials.
        reach = x - far if far is not None else (abs(x) + 1) * (8 if value.mid > 0 else -8)
        if (
            step is None
            or not _is_shorter(step, reach)
            or (before_last is not None and not _is_shorter(2 * step, before_last))
        ):
            step = reach / 2
        x, last, before_last = midpoint(x - midpoint(step)), step, last
    raise Undecided


def _is_shorter(a: Ball, b: Ball) -> bool:
    return bool((abs(midpoint(a)) - abs(midpoint(b))).mid < 0)
