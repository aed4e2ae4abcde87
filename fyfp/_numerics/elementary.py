"""Branch-free exp and log, for lanes of either format or one float64.

The errors quoted are the bounds that ``tests/numerics/test_elementary.py`` holds against mpmath.
"""

from typing import Any

import numpy as np

from fyfp._numerics.constants import constants_of
from fyfp._numerics.jit import inlined
from fyfp._numerics.lanes import Lanes, bits, from_bits, lanes, multiply_add, where
from fyfp._numerics.processor import FUSES

LN2 = 0.6931471805599453
# The cubic nearest to log(1 + x)/x from 0 to 1, in relative error.
_ROUGH_LOG = -0.07418524, 0.25369746, -0.48623186, 0.99958556


@inlined
def _polynomial(x: Lanes, c: tuple[float, ...]) -> Lanes:
    """An even number of coefficients. Odd and even powers form two chains that run side by side."""
    square = x * x
    odd, even = multiply_add(c[0], square, c[2]), multiply_add(c[1], square, c[3])
    for next_odd, next_even in zip(c[4::2], c[5::2], strict=True):
        odd, even = multiply_add(odd, square, next_odd), multiply_add(even, square, next_even)
    return multiply_add(odd, x, even)


@inlined
def exp_tail(x: Lanes) -> Lanes:
    """eˣ - 1 - x for |x| ≤ 0.35, without cancellation."""
    return x * x * _polynomial(x, constants_of(x).exp_series)


@inlined
def _reduce(x: Lanes, shift: Lanes) -> tuple[Lanes, Lanes]:
    """r and 2^(n + shift), where eˣ = 2ⁿ·eʳ. By itself 2ⁿ may be out of range."""
    f = constants_of(x)
    rounder = (f.rounder + f.bias) + shift
    rounded = multiply_add(x, 1 / LN2, rounder)
    n, power = rounded - rounder, from_bits(bits(rounded) << f.fraction_bits)
    return multiply_add(n, -f.ln2_low, multiply_add(n, -f.ln2_high, x)), power


@inlined
def _rise(r: Lanes) -> Lanes:
    """eʳ - 1 for |r| ≤ 0.35."""
    return multiply_add(r * r, _polynomial(r, constants_of(r).exp_series), r)


@inlined
def _exp(x: Lanes, shift: Lanes, scale: Lanes) -> Lanes:
    """eˣ, for scale = 2^-shift."""
    r, power = _reduce(x, shift)
    return multiply_add(_rise(r), scale, scale) * power


@inlined
def exp_and_expm1(x: Lanes) -> tuple[Lanes, Lanes]:
    """eˣ within about 1 ulp and eˣ - 1 within 2, for -inf ≤ x ≤ 60."""
    f = constants_of(x)
    r, lifted = _reduce(where(x > f.least_exponent, x, f.least_exponent), float(f.lift_bits))
    rise, power = _rise(r), lifted * f.drop
    return multiply_add(power, rise, power), multiply_add(power, rise, power - 1.0)


@inlined
def exp_of_negative(x: Lanes) -> Lanes:
    """eˣ for -inf ≤ x ≤ 0, within about 1 ulp, subnormal results included."""
    f = constants_of(x)
    return where(x < f.least_exponent, 0.0, _exp(x, float(f.lift_bits), f.drop))


@inlined
def exp(x: Lanes) -> Lanes:
    """The same for -inf ≤ x ≤ inf."""
    f, shift = constants_of(x), float(constants_of(x).lift_bits)
    x = where(x < f.least_exponent, f.least_exponent, where(x > f.greatest_exponent, f.greatest_exponent, x))
    return _exp(x, where(x > 0.0, -shift, shift), where(x > 0.0, f.lift, f.drop))


@inlined
def exp_in_bulk(x: Lanes) -> Lanes:
    """`exp_of_negative` for a loop that runs `abreast`. It has fewer instructions, but in a longer chain."""
    if not FUSES:  # The chain would then round too often.
        return exp_of_negative(x)
    f = constants_of(x)
    floor = -(f.bias + f.lift_bits) * LN2  # Here the power has no bits, so a mask gives 0 with no underflow.
    r, lifted = _reduce(where(x < floor, floor, x), float(f.lift_bits))
    return horner(r, tuple(c * f.drop for c in (*f.short_exp_series, 1.0, 1.0))) * lifted


@inlined
def atanh_tail(s: Lanes) -> Lanes:
    """2·atanh s - 2s for |s| ≤ 0.2, without cancellation."""
    return s * (s * s) * _polynomial(s * s, constants_of(s).atanh_series)


@inlined
def exponent_of(n: Any, bias: int) -> Lanes:
    """(n >> fraction_bits) - bias as a float, for the bits n of a float, or a difference of such."""
    f = constants_of(from_bits(n))
    sign = 2 * (f.bias + 1)
    # With the mask, this is a shift that brings in zeros. AVX2 has no other for 64 bits.
    unsigned = (n >> f.fraction_bits) & (2 * sign - 1)
    return from_bits(unsigned ^ (f.rounder_bits + sign)) - (f.rounder + sign + bias)


@inlined
def split_ratio(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return n, b·2ⁿ, s and t such that log(a/b) = n·log 2 + 2s + t, with |s| ≤ 0.2 and t = O(s³).

    The quotient a/b is never rounded: b·2ⁿ is so close to a that their difference is exact.
    Needs a normal, positive b, and an a that is so with two binades to spare.
    """
    m = constants_of(a).fraction_bits
    shift = (bits(a) - bits(b) + (1 << (m - 1))) & -(1 << m)
    near = from_bits(bits(b) + shift)
    s = (a - near) / (a + near)
    return exponent_of(shift, 0), near, s, atanh_tail(s)


@inlined
def log_ratio(a: Lanes, b: Lanes) -> Lanes:
    """log(a/b) within 3 ulp even where a ≈ b, on the range of `split_ratio`."""
    f, (n, _, s, tail) = constants_of(a), split_ratio(a, b)
    return multiply_add(n, f.ln2_high, multiply_add(2.0, s, multiply_add(n, f.ln2_low, tail)))


@inlined
def log(x: Lanes) -> Lanes:
    """log x within 3 ulp, for 0 ≤ x ≤ inf."""
    scale = where(x < 1.0, constants_of(x).lift, constants_of(x).drop)
    return where(x == 0.0, -np.inf, where(x == np.inf, x, log_ratio(x * scale, scale)))


@inlined
def log1p(x: Lanes) -> Lanes:
    """log(1 + x) for lanes, within 3 ulp, from -0.5 to the format's `large`."""
    rounded = 1.0 + x
    return log_ratio(rounded, lanes(1.0, x)) + (x - (rounded - 1.0)) / rounded


@inlined
def horner(x: Lanes, coefficients: tuple[Lanes, ...]) -> Lanes:
    """A polynomial, from its highest power down."""
    found = coefficients[0]
    for coefficient in coefficients[1:]:
        found = multiply_add(found, x, coefficient)
    return found


@inlined
def rough_log1p(x: Lanes) -> Lanes:
    """log(1 + x) within 0.05%, from 0 to a quarter of the largest number: enough for a first guess."""
    f, whole = constants_of(x), bits(1.0 + x)
    inverse = from_bits((2 * f.bias << f.fraction_bits) - (whole & -(1 << f.fraction_bits)))  # 2⁻ⁿ
    fraction = multiply_add(x, inverse, inverse - 1.0)  # 1 + x = 2ⁿ·(1 + fraction)
    return multiply_add(fraction, horner(fraction, _ROUGH_LOG), exponent_of(whole, f.bias) * LN2)
