"""The second derivative of a built-in link, which double backward through a network needs.

Alone, a class would move with its score at the rate h = 1/Ω″(p), where p is the link. The link's Jacobian J
is made from h, so its derivative needs only h′(p) besides.
"""

from collections.abc import Callable

import numpy as np

from fyfp._domains import times
from fyfp._kernels import Floats
from fyfp.calculus import Scaled
from fyfp.regularizers import (
    Bernoulli,
    Burg,
    Poisson,
    Quadratic,
    Shannon,
    SimplexIndicator,
    SimplexQuadratic,
    Tsallis,
)
from fyfp.regularizers._base import Regularizer

_PIECEWISE_LINEAR = (Quadratic, SimplexIndicator, SimplexQuadratic)
_RATE_SLOPES: dict[type, Callable[[Floats], Floats]] = {
    Bernoulli: lambda p: 1 - 2 * p,
    Poisson: np.ones_like,
    Burg: lambda p: 2 * p,
}


def _unscaled(omega: Regularizer) -> tuple[Regularizer, float]:
    temperature = 1.0
    while isinstance(omega, Scaled):
        omega, temperature = omega.omega, temperature * omega.temperature
    return omega, temperature


def is_known(omega: Regularizer) -> bool:
    """Whether `product` can take this regulariser."""
    return type(_unscaled(omega)[0]) in (*_PIECEWISE_LINEAR, *_RATE_SLOPES, Shannon, Tsallis)


def product(omega: Regularizer, theta: Floats, v: Floats, w: Floats) -> Floats:
    """∇³Ω*(θ)[v, w]: the derivative of J·v along w."""
    base, temperature = _unscaled(omega)
    if isinstance(base, _PIECEWISE_LINEAR):
        return np.zeros(theta.shape)
    p, moved = omega.link(theta), omega.link_jvp(theta, v)
    if type(base) in _RATE_SLOPES:
        return times(times(_RATE_SLOPES[type(base)](p), moved), w) / temperature
    # On the simplex it is J·(h′·(Jv/h)·(Jw/h)), with h = p^(2-α) on the support.
    alpha = base.alpha if isinstance(base, Tsallis) else 1.0
    rate = p ** (2 - alpha)
    bend = (2 - alpha) * p ** (1 - alpha) * (moved / rate) * (omega.link_jvp(theta, w) / rate)
    return temperature * omega._link_jvp(np.asarray(theta, np.float64), np.where(p > 0, bend, 0.0))
