"""Ω(y) = ½‖y‖² on the simplex: the sparsemax link and its losses."""

from dataclasses import dataclass

import numpy as np

from fyfp._domains import Target, dot
from fyfp._jit import inlined, kernel
from fyfp._kernels import Floats
from fyfp._kernels.drivers import Block
from fyfp._kernels.projection import simplex_threshold
from fyfp._kernels.reductions import larger, maximum, total
from fyfp.regularizers._families import OnSimplex


@inlined
def _sparsemax(block: Block, r: int, z: Floats, top: float) -> tuple[float, float]:
    """Project z onto the simplex, and return ½‖y* - y‖² + Σ yᵢ·[τ - zᵢ]₊ and τ.

    This is the poster's difference of squared norms, written as non-negative terms.
    """
    y, y_star, grad, terms = block.y[r], block.y_star[r], block.grad[r], block.work[0][: len(z)]
    tau, tau_low, block.iterations[r] = simplex_threshold(z, top, block.work)
    for i in range(len(z)):
        excess = ((z[i] - top) - tau) - tau_low
        # Halves, because the gap between two finite scores may overflow where y times the gap does not.
        shortfall = 2.0 * (y[i] * larger(0.5 * tau - (0.5 * z[i] - 0.5 * top), 0.0)) if y[i] > 0.0 else 0.0
        y_star[i] = larger(excess, 0.0)
        grad[i] = y_star[i] - y[i]
        terms[i] = 0.5 * grad[i] * grad[i] + shortfall
    return total(terms), top + tau


@kernel
def fenchel_young(block: Block) -> None:
    for r in range(len(block.theta)):
        block.value[r], block.multiplier[r] = _sparsemax(block, r, block.theta[r], block.top[r])


@kernel
def fitzpatrick(block: Block) -> None:
    """Twice the Fenchel-Young loss at the midpoint (y + θ)/2."""
    for r in range(len(block.theta)):
        y, theta, top = block.y[r], block.theta[r], block.top[r]
        midpoint = block.work[2][: len(y)]
        for i in range(len(y)):
            # The offset goes first, or it would round y away.
            midpoint[i] = (0.5 * theta[i] - 0.5 * top) + 0.5 * y[i]
        value, tau = _sparsemax(block, r, midpoint, maximum(midpoint))
        block.value[r], block.multiplier[r] = 2.0 * value, top + 2.0 * tau


@dataclass(frozen=True)
class SimplexQuadratic(OnSimplex):
    """Ω(y) = ½‖y‖² on the simplex.

    The link is sparsemax, the Euclidean projection P(θ) = [θ - τ]₊ onto the simplex. The Fenchel-Young loss
    is ½‖y - θ‖² - ½‖P(θ) - θ‖². The Fitzpatrick loss is twice that at (y + θ)/2, with y* = P((y + θ)/2).
    Their names are ``fy_sparsemax`` and ``fp_sparsemax``.

    Examples
    --------
    >>> omega = fyfp.SimplexQuadratic()
    >>> print(fyfp.FenchelYoung(omega)(0, [1.0, 0.5, -1.0]), fyfp.Fitzpatrick(omega)(0, [1.0, 0.5, -1.0]))
    0.0625 0.03125
    """

    _name = "sparsemax"
    _kernels = fenchel_young, fitzpatrick

    def _terms(self, y: Floats) -> Floats:
        return 0.5 * y * y

    def _gradient(self, y: Floats) -> Floats:
        return y

    def _curvature(self, y: Floats) -> Floats:
        return np.ones_like(y)

    def _bregman_terms(self, y: Floats, y2: Floats) -> Floats:
        return self._terms(y - y2)

    def _link_rates(self, theta: Floats) -> Floats:
        return np.sign(self._link(theta))

    def _fitzpatrick_rates(self, y: Floats, theta: Floats) -> Floats:
        return 0.5 * np.sign(self._fitzpatrick_maximizer(y, theta))

    def _lower_bound(self, y: Target, theta: Floats) -> Floats:
        loss = self._fitzpatrick(y, theta, ("grad",))
        # Where the two are equal, summing in another order must not put the bound above the loss.
        return np.asarray(np.minimum(dot(loss.grad, loss.grad), loss.value))
