"""What an argument holds, and how any real numbers are turned into such an argument."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fyfp._core import Array, Floats
from fyfp.testing._budgets.precision import Precision

KINDS = {
    "scores": "scores",
    "logits": "scores, one by one",
    "probabilities": "probabilities",
    "log_probabilities": "log-probabilities",
    "one_hot": "one-hot rows",
    "negative": "log-probabilities, one by one",
    "positive": "positive numbers",
    "counts": "counts",
    "unit": "numbers in the unit interval",
    "cosines": "numbers from -1 to 1",
    "boxes": "the corners of boxes",
    "real": "plain reals",
    "weights": "weights",
    "increasing": "numbers in increasing order",
    "binary": "zeros and ones",
    "mask": "a mask",
    "indices": "class indices",
    "choices": "the example's own values",
}
OVER_CLASSES = ("scores", "probabilities", "log_probabilities", "one_hot")
UNBOUNDED = ("scores", "logits", "real")
_BOUNDED = ("probabilities", "log_probabilities", "negative", "positive", "unit", "cosines", "boxes")
CONTINUOUS = (*UNBOUNDED, *_BOUNDED)
_RANGES = {"unit": (0, 1), "cosines": (-1, 1), "positive": (0, np.inf), "negative": (-np.inf, 0)}
_LARGEST_LOGARITHM = 14.0  # Positive numbers range from a millionth to a million.


@dataclass(frozen=True)
class Role:
    """`over` is the axis along which classes lie, or that indices point into.

    Ordinary numbers come from a normal distribution of that `mean` and `spread`, by way of `valued`.
    """

    axes: str
    kind: str
    over: str = "k"
    mean: float = 0.0
    spread: float = 2.0
    has_corners: bool = False  # Whether ordinary numbers are often at an end of their range.
    is_a_divisor: bool = False  # Whether a divisor is made of it alone.
    is_running: bool = False  # Whether scores go into a softmax over each start of their row.
    values: tuple[Any, ...] = (0, 1)  # For "choices".

    @property
    def class_axis(self) -> int:
        return self.axes.rindex(self.over) if self.over and self.over in self.axes else -1


def valued(role: Role, z: Floats, precision: Precision) -> Floats:
    """Equal z give arguments that go together: probabilities that are the softmax of scores, say."""
    if role.kind in UNBOUNDED:
        return z
    if role.kind == "one_hot":
        rows = as_rows(role, z)
        return from_rows(role, np.arange(rows.shape[1]) == rows.argmax(axis=1)[:, None], z.shape) * 1.0
    if role.kind in OVER_CLASSES:
        log_p = special.log_softmax(z, role.class_axis)
        return log_p if role.kind == "log_probabilities" else normalised(role, np.exp(log_p), precision)
    if role.kind == "boxes":
        return _boxes(z, precision)
    if role.kind in ("positive", "counts"):
        x = np.where(z == -np.inf, 0.0, np.exp(z.clip(-_LARGEST_LOGARITHM, _LARGEST_LOGARITHM)))
        return np.rint(x) if role.kind == "counts" else x
    if role.kind == "cosines":
        return np.tanh(z)
    return special.expit(z) if role.kind == "unit" else -abs(z)


def _boxes(z: Floats, precision: Precision) -> Floats:
    """From the logarithms of the low corner and of the sides. Only -∞ gives a side of 0."""
    most = min(_LARGEST_LOGARITHM, np.log(precision.max / 4))
    low, sides = np.split(np.where(z == -np.inf, 0.0, np.exp(z.clip(-most / 2, most))), 2, axis=-1)
    return np.concatenate([low, low + np.maximum(sides, (sides > 0) * 4 * precision.eps * low)], axis=-1)


def latent(kind: str, x: Floats) -> Floats:
    """The z of an example's numbers, where it is finite."""
    with np.errstate(all="ignore"):
        if kind in ("probabilities", "positive", "counts", "weights", "boxes"):
            x = np.log(x)
        z = np.asarray(special.logit(x) if kind == "unit" else np.arctanh(x) if kind == "cosines" else x)
    return np.asarray(z[np.isfinite(z)])


def on_simplex(y: Floats, precision: Precision) -> Floats:
    """Rows whose sums are exactly 1, so that a function may divide by them or not."""
    step = precision.eps / 2
    ticks = np.diff(np.rint(np.cumsum(y, axis=1) / y.sum(axis=1, keepdims=True) / step), axis=1, prepend=0)
    ticks[np.arange(len(y)), ticks.argmax(axis=1)] += 1 / step - ticks.sum(axis=1)
    return np.asarray(ticks * step)


def as_rows(role: Role, x: Array) -> Array:
    return np.moveaxis(x, role.class_axis, -1).reshape(-1, x.shape[role.class_axis])


def from_rows(role: Role, rows: Array, shape: tuple[int, ...]) -> Array:
    others = np.delete(shape, role.class_axis)
    return np.moveaxis(rows.reshape(*others, -1), -1, role.class_axis)


def normalised(role: Role, y: Floats, precision: Precision) -> Floats:
    """A row that already sums to 1 keeps its tiny entries, and an empty one gets its first class."""
    rows = as_rows(role, y)
    mass = rows.sum(axis=1, keepdims=True)
    filled = np.where(mass > 0, rows, np.arange(rows.shape[1]) == 0)
    is_whole = (precision.round(rows).sum(axis=1, keepdims=True) == 1) & (rows == precision.round(rows)).all()
    return from_rows(role, np.where(is_whole, rows, on_simplex(filled, precision)), y.shape)


def mended(role: Role, x: Array, precision: Precision) -> Array:
    """Numbers that have been changed or cut, made into that kind again."""
    if role.kind in ("probabilities", "one_hot"):
        return normalised(role, abs(x), precision)
    if role.kind == "log_probabilities":
        is_whole = abs(special.logsumexp(x, role.class_axis, keepdims=True)) < 4 * precision.eps
        return np.where(is_whole, x, special.log_softmax(x, role.class_axis))
    if role.kind in ("counts", "binary", "mask") and x.dtype.kind == "f":
        return np.rint(x)
    return x.clip(*_RANGES[role.kind]) if role.kind in _RANGES else x


def aligned(x: Array, axes: str, onto: str) -> Array | None:
    """x with its axes where `onto` has them, so that it broadcasts; None if it has one that those lack."""
    own = axes.replace("1", "")
    if axes == onto:
        return x
    if len(set(own)) < len(own) or not set(own) <= set(onto):
        return None
    x = x.reshape([n for n, axis in zip(x.shape, axes, strict=True) if axis != "1"])
    places = [onto.index(axis) for axis in own]
    shape = [x.shape[places.index(at)] if at in places else 1 for at in range(len(onto))]
    return x.transpose(np.argsort(places)).reshape(shape)
