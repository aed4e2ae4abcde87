"""The t = exp λ* at which Σy* = 1, by Halley's variant of Newton's method, or by bisection.

All rows of a block step together. One that has converged keeps its t, and so its bits are its own.
"""

import math
from typing import NamedTuple

import numpy as np

from fyfp._core import Array
from fyfp._numerics.blocks import SHORT, put_sum, spread
from fyfp._numerics.constants import constants_of
from fyfp._numerics.elementary import horner
from fyfp._numerics.jit import inlined, kernel
from fyfp._numerics.lambert import derivatives, lambert_guess, lambert_residual, moved, roughly_moved
from fyfp._numerics.lanes import (
    Lanes,
    abreast,
    any_lane,
    lanes,
    load,
    multiply_add,
    read,
    starts,
    store,
    where,
    write,
)
from fyfp._numerics.reductions import add, empty_sum, larger, smaller
from fyfp._numerics.scratch import PerRow, PerScore
from fyfp.regularizers._shannon.support import Support, vectors

_MAX_STEPS = 64
_FIRST_T = 2.25  # Times Σe. The root is at e times that where the loss is 0, and lower for a larger loss.
_CHUNK = SHORT  # So many vectors are summed plainly. A strip of short rows is one chunk, whatever it skips.
_SERIES = derivatives(-1)  # Of y* = y/w.
_OUTSIDE_SERIES = tuple((-1) ** k / math.factorial(k) for k in range(1, len(_SERIES) + 1))  # Of y* = e/t.


class Taylor(NamedTuple):
    """The coefficients of the support's Σy* as a series in the change of λ. float32 needs only three."""

    first: PerRow
    second: PerRow
    third: PerRow
    fourth: PerRow
    fifth: PerRow
    sixth: PerRow


class Search(NamedTuple):
    """The support's sums at the current t, and what is known of the root."""

    excess: PerRow  # Σ(y* - y), whose terms are smaller than those of Σy* - 1 and so round less.
    taylor: Taylor
    low: PerRow
    high: PerRow
    steps: PerRow
    pade: PerRow  # 2(t - t′)/(t + t′), where t′ is the t for which `support.w` was found.
    residual: PerScore


@inlined
def _add_moments(moments: tuple[Lanes, ...], y_star: Lanes, damping: Lanes) -> tuple[Lanes, ...]:
    """Add a vector's share to Σy*·d, Σy*·d², and so on, to an odd power of the damping d."""
    found: tuple[Lanes, ...] = ()
    power, square = y_star * damping, damping * damping
    for odd, even in zip(moments[::2], moments[1::2], strict=False):
        found, power = (*found, odd + power, multiply_add(power, damping, even)), power * square
    return (*found, moments[-1] + power)


@inlined
def _coefficients(moments: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """The series of Σy*. Its coefficient of order k is Σy*·dᵏ·qₖ(d), which takes 2k - 1 moments."""
    found: tuple[Lanes, ...] = ()
    for k, q in enumerate(_SERIES[: (len(moments) + 1) // 2]):
        total = q[-1] * moments[k]
        for coefficient, moment in zip(q[::-1][1:], moments[k + 1 :], strict=False):
            total = multiply_add(coefficient, moment, total)
        found = (*found, total)
    return found


@kernel
def _guess(strips: int, across: bool, support: Support) -> None:
    """Every w at the first t, roughly."""
    for s in range(strips):
        t = spread(support.t, s, across)
        for n in abreast(3, vectors(support, s)):
            write(support.w, n, lambert_guess(read(support.ratio, n) * t, read(support.exponent, n)))


@kernel
def _estimate(strips: int, across: bool, support: Support, search: Search) -> None:
    """The sums to second order, from the guesses."""
    for s in range(strips):
        excess = lanes(0.0, support.y)
        moments: tuple[Lanes, ...] = excess, excess, excess
        for n in vectors(support, s):
            y, w = read(support.y, n), read(support.w, n)
            inverse = 1.0 / multiply_add(w, w, w)  # For speed, one division gives both 1/w and 1/(1 + w).
            y_star = multiply_add(y, w, y) * inverse
            excess, moments = excess + (y_star - y), _add_moments(moments, y_star, w * inverse)
        sums = excess, *_coefficients(moments)
        for numbers, total in zip((search.excess, *search.taylor), sums, strict=False):
            put_sum(numbers, s, across, total)


@kernel
def _solve_lambert(strips: int, across: bool, steps: Array, support: Support, search: Search) -> None:
    """Each w of the open rows, from that of the t before. Three loops keep the processor busier than one."""
    for s in range(strips):
        is_open = spread(steps, s, across) < 0.0
        if not any_lane(is_open):
            continue
        t, pade = spread(support.t, s, across), spread(search.pade, s, across)
        for n in vectors(support, s):
            write(support.w, n, roughly_moved(read(support.w, n), pade))
        for n in abreast(3, vectors(support, s)):
            x, c = read(support.ratio, n) * t, read(support.exponent, n)
            write(search.residual, n, where(is_open, lambert_residual(read(support.w, n), x, c), 0.0))
        for n in vectors(support, s):
            w = read(support.w, n)
            write(support.w, n, moved(w, 1.0 / (1.0 + w), read(search.residual, n)))


@kernel
def _measure(strips: int, across: bool, steps: Array, support: Support, search: Search) -> None:
    """The sums to full accuracy, in the strips that have an open row."""
    f = constants_of(steps)
    taylor = search.taylor[: f.taylor_order]
    for s in range(strips):
        if not any_lane(spread(steps, s, across) < 0.0):
            continue
        excess, totals = empty_sum(steps), tuple(empty_sum(steps) for _ in taylor)
        for start in vectors(support, s, _CHUNK):
            moments = tuple(lanes(0.0, steps) for _ in (*taylor, *taylor[1:]))
            for n in range(start, min(start + _CHUNK * f.width, support.start[s + 1]), f.width):
                y, w = read(support.y, n), read(support.w, n)
                y_star, damping = y / w, 1.0 / (1.0 + w)
                write(support.damping, n, damping)
                excess, moments = add(excess, y_star - y), _add_moments(moments, y_star, damping)
            totals = tuple(
                add(total, part) for total, part in zip(totals, _coefficients(moments), strict=True)
            )
        for numbers, total in zip((search.excess, *taylor), (excess, *totals), strict=True):
            put_sum(numbers, s, across, total[0] + total[1])


@inlined
def _root(series: tuple[Lanes, ...], step: Lanes) -> Lanes:
    """Newton's step on a polynomial, which is given from its constant term up."""
    slopes = tuple(k * coefficient for k, coefficient in enumerate(series[1:], 1))
    return step - horner(step, series[::-1]) / horner(step, slopes[::-1])


@inlined
def _go_to(new: Lanes, r: int, support: Support, search: Search) -> None:
    """Change t for a vector of rows, and note by how much."""
    t = read(support.t, r)
    write(search.pade, r, 2.0 * (new - t) / (new + t))
    write(support.t, r, new)


@kernel
def _halley(count: int, steps: Array, support: Support, search: Search) -> bool:
    """One step on Σy*(λ) = 1, which is convex and nearly an exponential. Say whether any row is open."""
    f, any_open = constants_of(steps), False
    for r in starts(steps):
        t, taken = read(support.t, r), load(steps, r, 0.0)
        outside = read(support.outside, r) / t
        higher = zip(search.taylor[: f.taylor_order], _OUTSIDE_SERIES, strict=False)
        series = outside + read(search.excess, r), *(multiply_add(outside, c, read(x, r)) for x, c in higher)
        step = series[0] * series[1] / (series[0] * series[2] - series[1] * series[1])
        # A Padé form stands for exp(step). It is cut short so that t stays in its bracket.
        new = smaller(larger(t * (2.0 + step) / (2.0 - step), read(search.low, r)), read(search.high, r))
        if count > 1:  # The first sums were only estimates.
            ends = (taken < 0.0) & (abs(step) < f.taylor_step)
            write(support.step, r, where(ends, _root(series, _root(series, step)), read(support.step, r)))
            taken = where(ends, float(count), taken)
        _go_to(where(taken < 0.0, new, t), r, support, search)
        store(steps, r, taken)
        any_open |= any_lane(taken < 0.0)
    return any_open


@kernel
def _halve(count: int, steps: Array, support: Support, search: Search) -> bool:
    """The paper's step: halve the bracket for λ, until no number is left inside it."""
    any_open = False
    for r in starts(steps):
        t, taken = read(support.t, r), load(steps, r, 0.0)
        low, high = read(search.low, r), read(search.high, r)
        excess = read(support.outside, r) / t + read(search.excess, r)
        taken = where((taken < 0.0) & ((excess == 0.0) | (t <= low) | (t >= high)), float(count), taken)
        low, high = where(excess > 0.0, t, low), where(excess > 0.0, high, t)
        write(search.low, r, low)
        write(search.high, r, high)
        _go_to(where(taken < 0.0, np.sqrt(low * high), t), r, support, search)
        store(steps, r, taken)
        any_open |= any_lane(taken < 0.0)
    return any_open


@kernel
def find_multiplier(
    strips: int, across: bool, bisection: bool, steps: Array, support: Support, search: Search
) -> None:
    """Solve the rows whose `steps` are -1, and count theirs. `support.t` comes in as Σe."""
    for r in starts(steps):
        normalizer, slack = read(support.t, r), 8.0 * constants_of(steps).eps
        write(search.low, r, normalizer * (1.0 - slack))
        write(search.high, r, normalizer * (np.e * (1.0 + slack)))
        write(support.t, r, normalizer * (np.e**0.5 if bisection else _FIRST_T))
        write(support.step, r, 0.0)
        write(search.pade, r, 0.0)
    _guess(strips, across, support)
    for count in range(1, _MAX_STEPS):
        if count == 1 and not bisection:
            _estimate(strips, across, support, search)
        else:
            _solve_lambert(strips, across, steps, support, search)
            _measure(strips, across, steps, support, search)
        if not (
            _halve(count, steps, support, search) if bisection else _halley(count, steps, support, search)
        ):
            break
