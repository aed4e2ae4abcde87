"""The record of each format that kernels compute in. Nothing else in a kernel depends on the format."""

from typing import Any, NamedTuple

import numpy as np

from fyfp._numerics.processor import VECTOR_BITS


class Constants(NamedTuple):
    width: int  # How many numbers fill a vector register.
    eps: float
    tiny: float  # The smallest normal number.
    fraction_bits: int
    bias: int  # Of the exponent.
    rounder: float  # Adding this rounds to an integer, and leaves it in the last bits of the sum.
    rounder_bits: int
    # Multiplying by `lift` makes any subnormal normal, exactly, and `drop` undoes it.
    lift_bits: int
    lift: float
    drop: float
    # Below `small` a number has lost bits to underflow, or may soon. Above `large` a product may overflow.
    small: float
    large: float
    # exp is 0 below the first, and inf above the second.
    least_exponent: float
    greatest_exponent: float
    # Beyond this ω(c) = c - log c + … rounds to c.
    huge_exponent: float
    # A share of a sum that cannot show in it, even if it is repeated for every class.
    negligible: float
    # log 2 in two parts. The first ends in so many zero bits that its product with an exponent is exact.
    ln2_high: float
    ln2_low: float
    # Chebyshev fits by mpmath.chebyfit, highest power first, each well within a rounding:
    exp_series: tuple[float, ...]  # (eˣ - 1 - x)/x² for |x| ≤ 0.35
    atanh_series: tuple[float, ...]  # (2·atanh s - 2s)/s³ as a function of s² ≤ 0.0402
    # `exp_series` with as few terms as keep the relative error of eˣ itself below eps/10.
    short_exp_series: tuple[float, ...]
    newton_step: float  # A last step of Newton's method may be this long: its square is below eps.
    # The Taylor series of ω, or of 1/ω, is within eps/10 if it stops at this order and goes this far.
    taylor_order: int
    taylor_step: float


_EXP_SERIES = (
    2.5101335854788522e-08,
    2.7621324269313687e-07,
    2.7557266442353424e-06,
    2.4801518672268355e-05,
    0.00019841269864364933,
    0.0013888888918918907,
    0.008333333333329796,
    0.04166666666662068,
    0.16666666666666669,
    0.5000000000000001,
)

FLOAT64 = Constants(
    width=VECTOR_BITS // 64,
    eps=2.0**-52,
    tiny=2.0**-1022,
    fraction_bits=52,
    bias=1023,
    rounder=1.5 * 2.0**52,
    rounder_bits=0x4338 << 48,
    lift_bits=200,
    lift=2.0**200,
    drop=2.0**-200,
    small=1e-280,
    large=1e280,
    least_exponent=-746.0,
    greatest_exponent=710.0,
    huge_exponent=1e30,
    negligible=1e-40,
    ln2_high=0.6931471803691238,
    ln2_low=1.9082149292705877e-10,
    exp_series=_EXP_SERIES,
    atanh_series=(
        0.1361404704104133,
        0.13209054081804986,
        0.15388901113689124,
        0.181817367912974,
        0.2222222305900626,
        0.2857142856721186,
        0.40000000000008085,
        0.6666666666666666,
    ),
    short_exp_series=_EXP_SERIES,
    newton_step=3e-9,
    taylor_order=6,
    taylor_step=0.012,
)

FLOAT32 = Constants(
    width=VECTOR_BITS // 32,
    eps=2.0**-23,
    tiny=2.0**-126,
    fraction_bits=23,
    bias=127,
    rounder=1.5 * 2.0**23,
    rounder_bits=0x4B40 << 16,
    lift_bits=40,
    lift=2.0**40,
    drop=2.0**-40,
    small=1e-27,
    large=1e27,
    least_exponent=-104.0,
    greatest_exponent=89.0,
    huge_exponent=1e12,
    negligible=1e-19,
    ln2_high=0.693359375,
    ln2_low=-2.1219444e-4,
    exp_series=(1.989197e-4, 1.3934532e-3, 8.33331e-3, 4.1666457e-2, 0.16666667, 0.5),
    atanh_series=(0.2375534, 0.28532345, 0.40000316, 0.66666666),
    short_exp_series=(1.3821333e-3, 8.368684e-3, 4.1668262e-2, 0.16666521, 0.49999994),
    newton_step=8e-5,
    taylor_order=3,
    taylor_step=0.02,
)


def constants_of(x: Any) -> Constants:
    """The record for a number, for lanes or for an array."""
    return FLOAT32 if getattr(x, "dtype", None) == np.float32 else FLOAT64
