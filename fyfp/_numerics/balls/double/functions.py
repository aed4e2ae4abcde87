"""exp and log of double-doubles, from one table of 2^(j/1024) and a short series."""

import math
from fractions import Fraction

import numpy as np

from fyfp._core import Floats
from fyfp._numerics.balls.constants import LN2
from fyfp._numerics.balls.double.arithmetic import (
    DROP,
    FLOOR,
    LIFT,
    PAD,
    Double,
    add,
    binade,
    choose,
    exact,
    fast_two_sum,
    only_if,
    two_product,
    two_sum,
)
from fyfp._numerics.elementary import exponent_of
from fyfp._numerics.jit import inlined
from fyfp._numerics.lanes import (
    Lanes,
    bits,
    from_bits,
    lanes,
    look_up,
    multiply_add,
    where,
)

EXP_ERROR = 2.0**-85  # Relative, of `exp_of_pair`. Balls take a longer series.
# Below this argument exp is taken as 0, with this radius.
VANISHING, VANISHED = -790.0, 2.0**-939

_ENTRIES = 1024
_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to an integer, and leaves it in the last bits of the sum.


def _table() -> tuple[Floats, Floats]:
    one, step = 1 << 200, 2 << 200
    for _ in range(10):
        step = math.isqrt(step * one)
    powers = [one]
    for _ in range(_ENTRIES - 1):
        powers.append(powers[-1] * step // one)
    return np.array([p / one for p in powers]), np.array([(p - int(float(p))) / one for p in powers])


def _pieces(x: Fraction) -> tuple[float, float, float]:
    """Three floats that sum to x ≈ 2⁻¹⁰. The first two have 32 bits, so their multiples are exact."""
    first = Fraction(round(x * 2**42), 2**42)
    second = Fraction(round((x - first) * 2**74), 2**74)
    return float(first), float(second), float(x - first - second)


def _pair(x: Fraction) -> tuple[float, float]:
    return float(x), float(x - Fraction(float(x)))


_HIGH, _LOW = _table()
_THIRD, _SIXTH = _pair(Fraction(1, 3)), _pair(Fraction(1, 6))
_STEP, _PER_STEP = _pieces(LN2 / _ENTRIES), float(_ENTRIES / LN2)


@inlined
def _power(k: Lanes, shift: float) -> tuple[Lanes, Lanes, Lanes]:
    """2^(k/1024 + shift) as (high + low)·scale, for whole k and shift."""
    whole = multiply_add(k, 1 / _ENTRIES, -0.5 + 0.5 / _ENTRIES) + (_ROUNDER + 1023.0 + shift)
    return look_up(_HIGH, k + _ROUNDER), look_up(_LOW, k + _ROUNDER), from_bits(bits(whole) << 52)


@inlined
def _reduce(x: Lanes, x_low: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """k, and r as a sum of two, where x = k·log 2/1024 + r. So |r| < 2^-11.5. It is within 2^-104.9·|x|."""
    k = multiply_add(x, _PER_STEP, _ROUNDER) - _ROUNDER
    r, r_low = two_sum(multiply_add(k, -_STEP[0], x), k * -_STEP[1])
    return k, r, r_low + multiply_add(k, -_STEP[2], x_low)


@inlined
def _cubic(x: Lanes, scaled: Lanes, second: float, third: tuple[float, float]) -> tuple[Lanes, Lanes]:
    """scaled·(1 + second·x + third·x²), within a relative 2⁻¹⁰³, for |x| < 2⁻¹¹ and a `second` of ±1/2."""
    square, square_low = two_product(x, scaled)
    cube, cube_low = two_product(x, square)
    last, last_low = two_product(cube, lanes(third[0]))
    last_low = multiply_add(multiply_add(x, square_low, cube_low), third[0], last_low) + cube * third[1]
    high, low = fast_two_sum(scaled, second * square)
    high, carry = fast_two_sum(high, last)
    return high, (low + carry) + multiply_add(second, square_low, last_low)


@inlined
def _expm1_series(r: Lanes, r_low: Lanes) -> tuple[Lanes, Lanes]:
    """eʳ - 1 for |r| < 2^-11.5, within 2^-54.5·r⁴ + 2⁻¹⁰¹·|r|. The tail takes seven roundings."""
    r, r_low = two_sum(r, r_low)
    high, low = _cubic(r, r, 0.5, _SIXTH)
    series = multiply_add(multiply_add(multiply_add(r, 1 / 5040, 1 / 720), r, 1 / 120), r, 1 / 24)
    tail = (r * r) * (r * r) * series
    return high, multiply_add(r_low, 1.0 + high, low) + tail


@inlined
def _expand(k: Lanes, rise: Lanes, rise_low: Lanes) -> tuple[Lanes, Lanes]:
    """2^(k/1024)·(1 + rise), lifted."""
    table, table_low, scale = _power(k, 200.0)
    step, step_low = two_product(table, rise)
    high, low = fast_two_sum(table, step)
    low = multiply_add(table, rise_low, (low + step_low) + multiply_add(table_low, rise, table_low))
    high, low = fast_two_sum(high, low)
    return scale * high, scale * low


@inlined
def exp_of_pair(x: Lanes, x_low: Lanes) -> tuple[Lanes, Lanes]:
    """The lifted exp of a pair that is not lifted, within EXP_ERROR for VANISHING ≤ x ≤ 560."""
    k, r, r_low = _reduce(x, x_low)
    square, square_low = two_product(r, r)
    tail = (square * r) * multiply_add(
        multiply_add(r, 1 / 720, 1 / 120), square, multiply_add(r, 1 / 24, 1 / 6)
    )
    high, low = fast_two_sum(r, 0.5 * square)
    low = multiply_add(r_low, 1.0 + (high + tail), multiply_add(0.5, square_low, low)) + tail
    return _expand(k, high, low)


@inlined
def exp(a: Double, _b: Double, less: float) -> Double:
    x, spread = DROP * a[0], DROP * a[2]
    k, r, r_low = _reduce(x, DROP * a[1])
    rise, rise_low = _expm1_series(r, r_low)
    high, low = _expand(k, rise, rise_low)
    # The series and the table lose up to 2^-99.8 between them, and the rest is the reduction's.
    error = multiply_add(abs(x), 2.0**-104, 2.0**-99)
    # For a spread s ≤ 1, eˢ - 1 ≤ s + s².
    radius = where(abs(a[0]) + a[2] == 0.0, 0.0, PAD * high * (error + spread * (1.0 + spread)))
    result = only_if(
        (x >= VANISHING) & (x < 560.0) & (spread < 1.0),
        (high, low, radius + FLOOR * where(radius > 0.0, 1.0, 0.0)),
    )
    result = choose(PAD * spread + x / PAD < VANISHING, (lanes(0.0), lanes(0.0), lanes(VANISHED)), result)
    if less == 0.0:
        return result
    # Next to 0 the series itself is the answer, with a relative error. Nearer still, so is the argument.
    rise, rise_low = fast_two_sum(rise, rise_low)
    rise, rise_low, _ = choose(abs(x) < DROP, a, (LIFT * rise, LIFT * rise_low, spread))
    radius = abs(a[0]) * multiply_add(abs(x) * x * x, 2.0**-54, 2.0**-100) + 1.01 * a[2]
    near = rise, rise_low, radius + where(abs(a[0]) + a[2] > 0.0, FLOOR, 0.0)
    return choose((k == 0.0) & (spread < 2.0**-10), near, add(result, exact(lanes(LIFT)), -1.0))


@inlined
def _log1p_series(d: Double) -> Double:
    """log(1 + d) for |d| < 2^-11.4. The tail takes seven roundings, and so loses up to 2⁻⁵²·d⁴."""
    x = DROP * d[0]
    high, low = _cubic(x, d[0], -0.5, _THIRD)
    series = multiply_add(multiply_add(multiply_add(x, -1 / 8, 1 / 7), x, -1 / 6), x, 1 / 5)
    tail = (x * d[0]) * (x * x) * multiply_add(series, x, -1 / 4)
    high, low = fast_two_sum(high, (low + d[1] / (1.0 + x)) + tail)
    radius = abs(d[0]) * multiply_add(abs(x) * x * x, 2.0**-51, 2.0**-100) + 1.01 * d[2]
    radius = radius + where(abs(d[0]) + d[2] > 0.0, FLOOR, 0.0)
    return only_if((abs(x) < 2.0**-11.4) & (d[2] < 2.0**-10 * LIFT), (high, low, radius))


@inlined
def _nearest_step(x: Lanes) -> Lanes:
    """1024·log₂ x, rounded to a whole number after an error of at most 0.002."""
    fraction = x / binade(x)
    s = (fraction - 2.0**0.5) / (fraction + 2.0**0.5)
    atanh = s * multiply_add(multiply_add(s * s, 1 / 5, 1 / 3), s * s, 1.0)
    return (
        multiply_add(atanh, 2.0 * _PER_STEP, float(_ENTRIES) * (exponent_of(bits(x), 1022) - 0.5)) + _ROUNDER
    ) - _ROUNDER


@inlined
def log(a: Double, _b: Double, more: float) -> Double:
    """log x = k·log 2/1024 + log(1 + d), where 1 + d = x/2^(k/1024)."""
    x = add(a, exact(lanes(LIFT)), 1.0) if more > 0.0 else a
    k = _nearest_step(x[0]) - 200.0 * _ENTRIES
    table, table_low, scale = _power(-k, -200.0)
    fraction, fraction_low = scale * x[0], scale * x[1]
    high, carry = two_product(fraction, table)
    high, low = two_sum(high - 1.0, carry + multiply_add(fraction, table_low, fraction_low * table))
    d = LIFT * high, LIFT * low, (PAD * LIFT) * (x[2] / x[0] * 1.001 + 2.0**-100)
    # Next to 1, d is known exactly, and the result has a relative error.
    d = choose(k == 0.0, a if more > 0.0 else add(a, exact(lanes(LIFT)), -1.0), d)
    high, low = fast_two_sum(k * (LIFT * _STEP[0]), k * (LIFT * _STEP[1]))
    high, low = fast_two_sum(high, multiply_add(k, LIFT * _STEP[2], low))
    result = add((high, low, 2.0**-103 * abs(high)), _log1p_series(d), 1.0)
    return only_if((x[0] > 2.0**-900) & (x[0] < 2.0**1020), result)
