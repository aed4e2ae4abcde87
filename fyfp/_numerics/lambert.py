"""The Lambert function W, and the Wright omega function ω(x) = W(eˣ).

Both are cases of W(x·eᶜ), the root of w + log(w/x) = c. Keeping x and c apart avoids the overflow of eᶜ
and also the rounding of log x, which would cost |log x| ulp.
"""

import math

import numpy as np
from numpy.polynomial import Polynomial

from fyfp._numerics import libm
from fyfp._numerics.constants import FLOAT64, constants_of
from fyfp._numerics.elementary import exp, horner, log_ratio, rough_log1p
from fyfp._numerics.jit import inlined, kernel
from fyfp._numerics.lanes import Lanes, multiply_add, where
from fyfp._numerics.reductions import larger, smaller

# The double nearest to -1/e lies just outside the domain, by the second figure.
BRANCH_POINT, _BRANCH_POINT_EXCESS = -0.36787944117144233, 1.2428753672788363e-17
# An exponent c up to this is folded into x, where any format has room for it. A larger one is kept apart.
FOLDED = 50.0
_BRANCH_SERIES = tuple((n - 1) / math.factorial(n) for n in range(17, 1, -1))
# The ratio of quadratics in L = log(1 + x) that is nearest to W(x)/L, in relative error. The second is monic.
_GUESS_ABOVE, _GUESS_BELOW = (0.996601, 5.460757, 8.813067), (9.747512, 8.788938)


def derivatives(power: int) -> tuple[tuple[float, ...], ...]:
    """The Taylor series of ω(x + δ)^power/ω(x)^power, as 1 + Σ qₖ(d)·(dδ)ᵏ, where d = 1/(1 + ω).

    It follows from ω′ = ω·d and d′ = -d²·(1 - d). Each polynomial qₖ is given from its highest power down.
    """
    d, series = Polynomial([0.0, 1.0]), [Polynomial([1.0])]
    for k in range(1, FLOAT64.taylor_order + 1):
        series.append((power * d * series[-1] - d * d * (1 - d) * series[-1].deriv()) / k)
    return tuple(tuple(term.coef[k:][::-1].tolist()) for k, term in enumerate(series) if k)


_SERIES = derivatives(1)


@inlined
def lambert_guess(x: Lanes, c: Lanes) -> Lanes:
    """W(x·eᶜ) within 0.42%, for x > 0 and c = 0, or x ≥ 1 and c ≥ FOLDED - 1."""
    level = rough_log1p(x - smaller(c, 1.0)) + c  # In both cases, this is log(1 + x·eᶜ).
    return level * horner(level, _GUESS_ABOVE) / multiply_add(level + _GUESS_BELOW[0], level, _GUESS_BELOW[1])


@inlined
def moved(w: Lanes, damping: Lanes, step: Lanes) -> Lanes:
    """ω(x + step), from w = ω(x) and damping = 1/(1 + w). The step is a residual or a `taylor_step`."""
    first, series = damping * step, _SERIES[1 : constants_of(w).taylor_order][::-1]
    # After the first, each polynomial is a multiple of the damping.
    higher = horner(damping, series[0][:-1])
    for q in series[1:]:
        higher = multiply_add(higher, first, horner(damping, q[:-1]))
    return multiply_add(w, multiply_add(first * (first * damping), higher, first), w)


@inlined
def roughly_moved(w: Lanes, pade: Lanes) -> Lanes:
    """ω(x + step) within 0.45% for a step from -0.82 to 0.6, from w = ω(x) and pade = 2·tanh(step/2).

    The ratio to w is exp(step) for a small w, 1 + step/w for a large one, and right to second order for any.
    """
    p, step = 1.0 + w, multiply_add(pade * pade, pade * (1 / 12), pade)
    return multiply_add(w, multiply_add(w, step, pade) / multiply_add(p, p, -0.5 * pade), w)


@inlined
def lambert_residual(w: Lanes, x: Lanes, c: Lanes) -> Lanes:
    """How far the argument of ω must move, from where ω is w to where it is W(x·eᶜ)."""
    return log_ratio(x, w) + (c - w)


@inlined
def lambert(x: Lanes, c: Lanes) -> Lanes:
    """W(x·eᶜ), without branches, for x ≥ 0 short of overflow and c = 0, or as in `lambert_guess`."""
    huge = constants_of(x).huge_exponent
    floored, capped = larger(x, 1e-20), smaller(c, huge)
    w = lambert_guess(floored, capped)
    w = moved(w, 1.0 / (1.0 + w), lambert_residual(w, floored, capped))
    return where(c > huge, c, where(x < 1e-20, x, w))


@inlined
def split_exponential(x: Lanes) -> tuple[Lanes, Lanes]:
    """eˣ as the two arguments of `lambert`."""
    return exp(where(x > FOLDED, 0.0, x)), where(x > FOLDED, x, 0.0)


@kernel
def wright_omega(x: Lanes) -> Lanes:
    """ω(x) for -inf ≤ x ≤ inf."""
    factor, exponent = split_exponential(x)
    return lambert(factor, exponent)


@kernel
def _lambertw_near_branch(x: float) -> float:
    """Solve 1 + e·x = 1 - (1 - v)eᵛ = v²/2 + v³/3 + … for v = 1 + W, in which nothing cancels."""
    distance = np.e * ((x - BRANCH_POINT) - _BRANCH_POINT_EXCESS)
    if distance <= 0.0:
        return -1.0
    root = np.sqrt(2.0 * distance)
    v: float = root * (1.0 - root * (1 / 3 - root * (11 / 72 - root * 43 / 540)))
    for _ in range(3):  # Newton, from a guess that is within 1%.
        v -= multiply_add(v * v, horner(v, _BRANCH_SERIES), -distance) / (v * libm.exp(v))
    return v - 1.0


@kernel
def lambertw(x: float) -> float:
    """W(x) for BRANCH_POINT ≤ x ≤ inf."""
    if abs(x) < 1e-20:
        return x
    if x > 0.0:
        factor, exponent = (1.0, libm.log(x)) if x > 1e300 else (x, 0.0)
        return np.float64(lambert(factor, exponent))
    if x < -0.3:
        return _lambertw_near_branch(x)
    w = x * (6.0 + 8.0 * x) / (6.0 + x * (14.0 + 5.0 * x))
    for _ in range(2):
        w = moved(w, 1.0 / (1.0 + w), libm.log1p((x - w) / w) - w)
    return w
