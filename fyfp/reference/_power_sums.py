"""The sum of a long row's exponentials to about 225 bits, without working out any one of them.

Each exponent is a point of a grid plus a small rest, -j·h + r·h with |r| ≤ 1/2. So the sum is the series
Σ hⁿ/n!·Sₙ in the power sums Sₙ = Σ exp(-j·h)·rⁿ. A table has exp(-j·h), and each power is one product
away from the last. docs/rounding.md derives the error.
"""

import itertools
import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from flint import arb, fmpq

from fyfp._core import Floats, Integers
from fyfp._numerics.balls.arb import ArbBall, Split, precision
from fyfp._numerics.jit import SCALAR, Driver, inlined, kernel, reads, writes
from fyfp._numerics.lanes import (
    LINE,
    WIDTH,
    Lanes,
    abreast,
    aligned,
    any_lane,
    lane_sum,
    lanes,
    multiply_add,
    read,
    write,
)
from fyfp._numerics.reductions import total

LONG = 2048  # For speed: a shorter row's exponentials are summed sooner one by one.
TEMPERATURES = 2.0**-300, 2.0**300  # Between these no step overflows, here or in the fused passes.

# A number below 1 is a few whole digits of this many bits. A double holds a sum of ten products of two.
_DIGIT, _DIGITS = 25, 10
_BASE, _BITS = 2.0**_DIGIT, _DIGIT * _DIGITS
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to a whole number.
_WORKING_BITS = _BITS + 32
_POWER_ERROR = 16  # In units of a power's last digit.
_REACH = 175  # Below e to the minus this, a term is less than the last digit.
_GRID_BITS = 5  # h is above half of 2⁻⁵, and at most 2⁻⁵.
# How many digits each power needs, given its coefficient hⁿ/n!. The series ends where that is none.
_NEEDED = (_BITS - _GRID_BITS * n - math.log2(math.factorial(n)) for n in itertools.count())
_LENGTHS = np.array([math.ceil(bits / _DIGIT) for bits in itertools.takewhile(lambda x: x > 0, _NEEDED)])
_USUAL = 3  # For speed: so many digits of r are taken in one pass. Nearly every double has no more.
_USUAL_PLACES = tuple(range(_USUAL))  # A loop over a tuple is unrolled.
_BLOCK = 128  # For speed: the digits of this many powers stay in the nearest cache.
_ROWS, _PITCH = 2 * (1 + _DIGITS) + _USUAL, _BLOCK + 8  # Of the scratch. A spare line parts the cache sets.


@inlined
def _nearest(x: Lanes, scale: float) -> Lanes:
    """The whole number nearest to x·scale."""
    return multiply_add(x, scale, _ROUNDER) - _ROUNDER


@kernel
def _split(x: Floats, rests: Floats) -> int:
    """Write the signed digits of each x, which is used up, and return how many any of them needs."""
    needed = _USUAL
    for j in range(_DIGITS):
        for i in range(0, _BLOCK, WIDTH):
            left = read(x, i)
            digit = _nearest(left, _BASE)
            write(rests[j], i, digit)
            write(x, i, left * _BASE - digit)
            needed = max(needed, j + 1) if any_lane(abs(left) > 0.0) else needed
    return needed


@kernel
def _multiply(power: Floats, length: int, rests: Floats, carry: Floats, sums: Integers) -> None:
    """Multiply by r in place, from one column beyond the last. A column needs only earlier digits."""
    carry[:] = 0.0
    for column in range(length, -1, -1):
        row, running = _USUAL + column, lanes(0.0)
        for j in range(_USUAL, min(len(rests), column)):
            for i in range(0, _BLOCK, WIDTH):
                write(carry, i, multiply_add(read(power[row - 1 - j], i), read(rests[j], i), read(carry, i)))
        scale = 1 / _BASE if column else 0.0  # The first digit carries nothing.
        for i in abreast(4, range(0, _BLOCK, WIDTH)):
            x = read(carry, i)
            for j in _USUAL_PLACES:
                x = multiply_add(read(power[row - 1 - j], i), read(rests[j], i), x)
            carried = _nearest(x, scale)
            digit = multiply_add(carried, -_BASE, x)
            write(carry, i, carried)
            write(power[row], i, digit)
            running = running + digit
        sums[column] += int(lane_sum(running))


def _power_sums(
    table: Floats, places: Floats, first: float, lengths: Integers, memory: Floats, sums: Integers
) -> None:
    """Add up each digit of each power. The powers' digits come after `_USUAL` rows of zeros."""
    scratch = aligned(memory)[: _ROWS * _PITCH].reshape(_ROWS, _PITCH)
    carry, rests, power = scratch[0], scratch[1 : 1 + _DIGITS], scratch[1 + _DIGITS :]
    for start in range(0, len(places), _BLOCK):
        block = places[start : start + _BLOCK]
        if len(block) < _BLOCK:
            scratch[:] = 0.0
        for i in range(len(block)):
            point = np.rint(block[i])
            carry[i], digits = block[i] - point, table[int(first - point)]
            for column in range(_DIGITS):
                power[_USUAL + column, i] = digits[column]
        for column in range(_DIGITS):
            sums[0, column] += int(total(power[_USUAL + column, :_BLOCK]))
        needed = _split(carry, rests)
        for n in range(1, len(lengths)):
            _multiply(power, lengths[n], rests[:needed], carry, sums[n])


@cache
def _driver() -> Callable[..., Any]:
    return Driver(_power_sums, reads(2), reads(1), SCALAR, reads(1, "int64"), writes(1), writes(2, "int64"))


@lru_cache(maxsize=4)
def _table(step: float, temperature: float) -> Floats:
    """The digits of exp(-j·h), for h = step/temperature and every j within reach."""
    with precision(_WORKING_BITS):
        h, count = arb(step) / temperature, math.ceil(_REACH * temperature / step) + 3
        wholes = [int(((-j * h).exp() * 2**_BITS).mid().floor().unique_fmpz()) for j in range(count)]
    digits = np.array(wholes, object)[:, None] >> np.arange(_BITS - _DIGIT, -1, -_DIGIT).astype(object)
    digits[:, 1:] &= 2**_DIGIT - 1
    return np.asarray(digits, np.float64)


def exponential_sum(theta: Floats, top: float, temperature: float = 1.0) -> ArbBall:
    """Σ exp((θ - top)/t) of one row, in which some score is finite."""
    best, reach = float(theta.max()), _REACH * temperature
    # Far from 0, the scores within reach are within a factor of 2 of the best, so this difference is exact.
    origin = best if abs(best) > 2 * reach else 0.0
    step = math.ldexp(0.5, math.frexp(temperature)[1] - _GRID_BITS)
    places = theta - origin
    places = places[places >= (best - origin) - reach]
    places /= step
    first = float(np.rint(places.max()))

    sums = np.zeros((len(_LENGTHS), _DIGITS + 1), np.int64)
    _driver()(_table(step, temperature), places, first, _LENGTHS, np.zeros(_ROWS * _PITCH + LINE), sums)

    with precision(_WORKING_BITS):
        h, coefficient = arb(step) / temperature, arb(1)
        series = arb(0, (2 * len(theta), -_BITS))  # The terms out of reach, and the end of the series.
        for n, (digits, length) in enumerate(zip(sums.tolist(), _LENGTHS.tolist(), strict=True)):
            whole = sum(digit << _DIGIT * i for i, digit in enumerate(reversed(digits[:length])))
            series += coefficient * arb(whole, _POWER_ERROR * len(places)) / 2 ** (_DIGIT * length)
            coefficient *= h / (n + 1)
        found = series * (first * h + (arb(origin) - top) / temperature).exp()
    return ArbBall(np.array([[[Split(fmpq(0), found)]]]))
