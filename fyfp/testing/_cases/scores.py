"""Scores and labels for batches of any size, shaped to break code that goes through a row in blocks."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from fyfp._core import Array, Floats

Drawn = tuple[Floats, Array]  # (n, k) scores, and a label for each row

MORE_REGIMES = {
    "edges": "Labels and the largest scores at the start, at the end and at the edges of blocks.",
    "trained": "Rows like a trained model's: a few likely classes, a long tail and an offset.",
    "monotone": "Scores in order, so that a running maximum changes at every step or never.",
    "small": "Numbers near 0, where 1 + x and exp(x) - 1 lose them.",
    "zeros": "Exact zeros and ones: some entries, a row, or all; and masks that are all on or all off.",
    "padding": "Extreme numbers where a mask is off or a label is ignored.",
    "unnormalised": "Probability targets that do not sum to 1.",
}


@functools.lru_cache(64)
def edges_of(k: int) -> Array:
    """For blocks of each power of two: both sides of the end of the first and of the start of the last."""
    blocks = 2 ** np.arange(k.bit_length())
    ends = np.concatenate([blocks, (k - 1) // blocks * blocks])
    return np.unique(np.clip([ends - 1, ends], 0, k - 1))


def labels_of(n: int, k: int, rng: Generator) -> Array:
    """The last class, an edge, the first class and any class, in turn."""
    kinds = [np.full(n, k - 1), rng.choice(edges_of(k), n), np.zeros(n, int), rng.integers(k, size=n)]
    return np.asarray(np.choose(np.arange(n) % 4, kinds))


def ordinary(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    return rng.normal(size=(n, k)) * rng.uniform(1, 3, (n, 1)), labels_of(n, k, rng)


def edges(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    theta, at = rng.normal(size=(n, k)), edges_of(k)
    # Every edge holds a share of the mass, so none can be lost unseen.
    theta[::3, at] += np.log(k) + 2
    # A maximum that misses one of these overflows, in any format.
    theta[1::3, -1] += 800
    theta[4::6] = theta[4::6, rng.permutation(k)]
    theta[2::3, 0] += 2
    # Beside these, a lane that is padded with 0, or a maximum that starts there, takes all the mass.
    theta[2::3] -= 120
    return theta, labels_of(n, k, rng)


def masked(n: int, k: int, rng: Generator, mask: float) -> Drawn:
    """Masks on all but the end, on all but the start, and on all but the ends and a few between."""
    theta, at = rng.normal(size=(n, k)), np.arange(k)
    few = 1 + np.arange(n)[:, None] // 3 * (k // 3) % k
    kinds = [at >= k - few, at < np.maximum(few, k // 2), (at % max(k - 1, 1) == 0) | (at // 64 == k // 200)]
    is_kept = np.choose(np.arange(n)[:, None] % 3, kinds)
    return np.where(is_kept, theta, mask), np.where(is_kept, rng.random((n, k)), -1).argmax(axis=1)


def trained(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    """Zipf's law, with a favourite that leads by up to 12 and is most often the label."""
    ranks = rng.permuted(np.broadcast_to(np.arange(k), (n, k)), axis=1)
    theta = rng.normal(0, 0.5, (n, k)) - rng.uniform(1, 2.5, (n, 1)) * np.log1p(ranks)
    theta += (ranks == 0) * rng.uniform(0, 12, (n, 1)) + rng.choice([-90.0, -30.0, 8.0, 20.0], (n, 1))
    return theta, np.where(np.arange(n) % 3 < 2, ranks.argmin(axis=1), rng.integers(k, size=n))


def monotone(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    theta = np.sort(rng.normal(0, 4, (n, k)))
    theta[1::2] *= -1
    return theta, labels_of(n, k, rng)


def wrong(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    """Losses of about 40, so that a few thousand overflow a float16 total."""
    theta, labels = ordinary(n, k, rng, _mask)
    theta[np.arange(n), labels] -= 40
    return theta, labels


def offset(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    theta, labels = ordinary(n, k, rng, _mask)
    return theta + np.resize([1e8, -1e8, 1e4, -3e3], (n, 1)), labels


def ties(n: int, k: int, rng: Generator, _mask: float) -> Drawn:
    return rng.integers(-1, 2, (n, k)) * (np.arange(n) % 2.0)[:, None], labels_of(n, k, rng)


DRAWS: dict[str, Callable[[int, int, Generator, float], Drawn]] = {
    draw.__name__: draw for draw in (ordinary, edges, masked, trained, monotone, wrong, offset, ties)
}
