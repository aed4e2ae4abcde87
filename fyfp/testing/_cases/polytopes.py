"""Targets and scores on which the losses of subsets, rankings and matchings go wrong."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.random import Generator

from fyfp._core import Floats
from fyfp.calculus._scaled import unscaled
from fyfp.structured import Birkhoff, Permutahedron, Subsets
from fyfp.testing._budgets.precision import Precision
from fyfp.testing._cases import scores
from fyfp.testing._cases.draws import Scales

REGIMES = (
    "ordinary",
    "large",
    "offset",
    "confident",
    "wrong",
    "near_optimum",
    "near_margin",
    "ties",
    "masked",
)
_SPREADS = (0.2, 1.0, 2.0)  # From links that are inside the polytope to links that are mostly vertices.
_MIXED = 4  # Vertices in a soft target. A power of two, so that their average is exact.


def largest_entry(omega: Any, length: int) -> float:
    """Of a vertex."""
    return float(min(omega._domain.upper, length))


def fitting_length(omega: Any, length: int) -> int:
    """The longest row that is no longer, of those that the polytope has; or else 0."""
    base = unscaled(omega)[0]
    if isinstance(base, Birkhoff):
        return math.isqrt(length) ** 2
    return 0 if isinstance(base, Subsets) and length < base.k else length


def best_vertices(omega: Any, theta: Floats) -> Floats:
    """For each row, a vertex with the largest ⟨v, θ⟩."""
    base, length = unscaled(omega)[0], theta.shape[1]
    if isinstance(base, Birkhoff):
        side = math.isqrt(length)
        matches = [
            scipy.optimize.linear_sum_assignment(row.reshape(side, side), maximize=True)[1] for row in theta
        ]
        return np.eye(side)[matches].reshape(theta.shape)
    ranks = theta.argsort(axis=1).argsort(axis=1) + 1.0
    if isinstance(base, Subsets):
        return np.asarray(ranks > length - base.k, np.float64)
    return np.asarray(np.maximum(ranks - np.isneginf(theta).sum(axis=1, keepdims=True), 0.0))


def draw(
    omega: Any, regime: str, shape: tuple[int, int], precision: Precision, rng: Generator, *, is_soft: bool
) -> tuple[Floats, Floats]:
    """A batch of y and θ, whose rows take the sizes of the regime in turn.

    A target is exactly in the polytope. With `is_soft`, every other one is an average of vertices.
    """
    (base, t), scales = unscaled(omega), Scales(precision)
    unit = t * max(largest_entry(omega, shape[1]) / 4, 1)

    def in_turn(sizes: Any) -> Floats:
        return np.resize(np.array(sizes, np.float64), (shape[0], 1))

    vertices = [best_vertices(omega, rng.normal(size=shape)) for _ in range(_MIXED if is_soft else 1)]
    mixed = np.mean(vertices, axis=0)
    is_mixed = in_turn({"near_optimum": 1, "near_margin": 0, "confident": 0}.get(regime, [0, 1])) > 0
    y = np.where(is_mixed & (precision.round(mixed) == mixed).all(), mixed, vertices[0])

    noise = rng.normal(size=shape)
    theta = unit * in_turn(_SPREADS) * noise
    match regime:
        case "large":
            theta = in_turn(scales.large) * noise
        case "offset":
            theta += in_turn(scales.offsets)
        case "confident" | "wrong":
            theta = t * (noise / 4 + (1 if regime == "confident" else -1) * in_turn(scales.margins) * y)
        case "near_optimum" | "near_margin":
            theta = t * (y + in_turn(scales.noise) * noise)
        case "ties":
            theta = t * in_turn([1, 2, 0]) * rng.integers(-1, 2, shape)
        case "masked":
            # Only for subsets is -∞ the limit of a low score. Padded ranks are a convention of fyfp's.
            masks = scales.masks if isinstance(base, Subsets) else scales.masks[1:]
            is_free = (y == omega._domain.lower) & ((noise > 0) | isinstance(base, Permutahedron))
            theta = np.where(is_free, in_turn(masks), theta)
        case "edges" | "trained" | "monotone":
            theta = unit * scores.DRAWS[regime](*shape, rng, 0.0)[0]
    return y, theta
