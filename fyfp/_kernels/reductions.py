"""Sums and maxima of one row."""

import numpy as np

from fyfp._jit import inlined
from fyfp._kernels import Floats


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b as rounded, and exactly what the rounding lost (Knuth)."""
    rounded = a + b
    virtual = rounded - a
    return rounded, (a - (rounded - virtual)) + (b - virtual)


@inlined
def total(x: Floats) -> float:
    """Σ xᵢ within 1.5ε·Σ|xᵢ|, at any length. A naive sum loses five digits over a million terms."""
    high = low = 0.0
    for quad in range(len(x) // 4):
        i = 4 * quad
        high, lost = two_sum(high, (x[i] + x[i + 1]) + (x[i + 2] + x[i + 3]))
        low += lost
    rest = 0.0
    for term in x[len(x) & -4 :]:
        rest += term
    return high + (low + rest) if abs(high) < np.inf else high + rest


@inlined
def larger(a: float, b: float) -> float:
    """max(a, b) as one instruction; b if either is NaN."""
    return a if a > b else b


@inlined
def smaller(a: float, b: float) -> float:
    """min(a, b) as one instruction; b if either is NaN."""
    return a if a < b else b


@inlined
def maximum(x: Floats) -> float:
    """max xᵢ, or NaN if any xᵢ is NaN."""
    top, unordered = -np.inf, False
    for quad in range(len(x) // 4):
        a, b, c, d = x[4 * quad], x[4 * quad + 1], x[4 * quad + 2], x[4 * quad + 3]
        top = larger(larger(larger(a, b), larger(c, d)), top)
        unordered |= (a != a) | (b != b) | (c != c) | (d != d)
    for a in x[len(x) & -4 :]:
        top = larger(a, top)
        unordered |= a != a
    return np.nan if unordered else top


@inlined
def weighted_gap(weight: float, top: float, score: float) -> float:
    """weight·(top - score) for a positive weight, finite even where the difference overflows."""
    gap = top - score
    return weight * gap if gap < np.inf else 2.0 * (weight * (0.5 * top - 0.5 * score))
