"""The cross-entropy of scores, or of a linear layer's, with PyTorch's layouts and options."""

import operator
from typing import Any

import numpy as np

from fyfp._core import Array
from fyfp._core.arrays import refuse
from fyfp.reference._frameworks import arguments
from fyfp.reference._frameworks.built_in import argument, built_in, check_reduction, mean
from fyfp.reference._graph.functions import log_softmax, logsumexp
from fyfp.reference._graph.node import Node, Real, leaf
from fyfp.reference._graph.structural import where


def _of_rows(
    theta: Real,
    target: Array,
    weight: Any,
    ignore_index: int | None,
    reduction: str,
    label_smoothing: float,
    softcap: float | None,
    z_loss: float,
    axis: int = -1,
) -> Real:
    """-Σ wₖqₖ·log pₖ + z·lse(θ)², where q = (1 - s)·y + s/C and p = softmax θ."""
    check_reduction(reduction)
    s, z = arguments.number(label_smoothing, "label_smoothing", 0, 1), arguments.number(z_loss, "z_loss", 0)
    w, has_labels = _weights(weight, theta.shape, axis), target.shape != theta.shape
    is_kept = _kept(target, theta.shape, axis, ignore_index)
    theta = np.moveaxis(_capped(theta, softcap, axis, is_kept), axis, -1)

    weighted = log_softmax(theta, -1) if weight is None else w * log_softmax(theta, -1)
    if has_labels:
        labels = np.where(is_kept, target.reshape(is_kept.shape), 0).astype(np.int64)
        loss, mass = -np.take_along_axis(weighted, labels[..., None], -1)[..., 0], w[labels] * is_kept
    else:
        y: Real = argument("target", arguments.finite(target, "target", 0))
        loss, mass = -np.sum(np.moveaxis(y, axis, -1) * weighted, -1), is_kept
    if s:
        loss = (1 - leaf(s)) * loss - s * np.mean(weighted, -1)
    terms = [(loss, mass), *([(z * logsumexp(theta, -1) ** 2, is_kept)] if z else [])]
    first, *others = (_reduced(where(is_kept, term, 0), counts, reduction) for term, counts in terms)
    return sum(others, first)


def _reduced(terms: Node, weights: Array, reduction: str) -> Real:
    if reduction == "mean":
        return mean(terms, weights)
    return np.sum(terms) if reduction == "sum" else terms


def _weights(weight: Any, scores: tuple[int, ...], axis: int) -> Array:
    if not (classes := scores[axis]):
        raise ValueError(f"the scores have shape {scores}: they need at least one class.")
    w = np.broadcast_to(1.0, classes) if weight is None else arguments.finite(weight, "weight", 0)
    if w.shape != (classes,):
        raise ValueError(f"weight has shape {w.shape}: it needs one entry for each of {classes} classes.")
    return w


def _kept(target: Array, scores: tuple[int, ...], axis: int, ignore_index: int | None) -> Array:
    """Which rows count."""
    classes, rows = scores[axis], tuple(np.delete(scores, axis).tolist())
    if target.shape == scores:
        return np.ones(rows, bool)
    dtype = np.dtype(float) if isinstance(target, Node) else target.dtype
    if target.shape not in (rows, rows or (1,)) or (dtype.kind not in "iu" and target.size):
        raise ValueError(
            f"target has shape {target.shape} and dtype {dtype}. It must hold class indices of "
            f"an integer dtype and shape {rows}, or probabilities of shape {scores}."
        )
    ignored = -100 if ignore_index is None else operator.index(ignore_index)
    reason = f"a class index must be from 0 to {classes - 1}, or ignore_index, which is {ignored}."
    refuse((target != ignored) & ((target < 0) | (target >= classes)), target, "target", reason)
    return np.asarray(target != ignored).reshape(rows)


def _capped(theta: Real, softcap: float | None, axis: int, is_kept: Array) -> Real:
    if softcap is not None:
        if not (cap := arguments.number(softcap, "softcap", 0)):
            raise ValueError("softcap is 0: it must be positive, or None for no cap.")
        return cap * np.tanh(theta / cap)
    arguments.refuse_dead_rows(theta, "input", axis, is_kept)
    return theta


@built_in
def cross_entropy(
    input: Any,
    target: Any,
    *,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    z_loss: float = 0.0,
    dtype: Any = "float64",
) -> Real:
    """PyTorch's cross-entropy, correctly rounded: -Σ wₖqₖ·log pₖ for each row, with p the softmax.

    ``cross_entropy.vjp(upstream, input, target, ...)`` returns the gradients of Σ upstream·result, as
    ``{"input": array}``, with ``"target"`` too for probabilities. Its ``wrt=["input"]`` chooses among them.

    Parameters
    ----------
    input : array_like or tensor
        Scores of shape (C,), (N, C) or (N, C, d₁, …). -inf masks a class.
    target : array_like or tensor
        Class indices, which lack the axis C, or probabilities of the scores' shape. Those are taken as given.
    weight : array_like, optional
        One for each class.
    ignore_index : int
        A row with this class index has no loss and no gradient.
    reduction : {"mean", "sum", "none"}
        With class indices, the mean divides by the weights of the labels that are kept. That of none is 0.
    label_smoothing : float
        s in q = (1 - s)·y + s/C.
    softcap : float, optional
        c, to replace the scores θ by c·tanh(θ/c) first.
    z_loss : float
        z, to add z·logsumexp(θ)² to each row. It is unweighted, and its mean divides by the rows kept.
    dtype : str or dtype
        The format of the result, as for `get_loss`.

    Examples
    --------
    >>> print(fyfp.reference.cross_entropy(np.zeros((2, 2)), [0, -100], label_smoothing=0.2))
    0.6931471805599453
    >>> fyfp.reference.cross_entropy.vjp([1, 2], np.zeros((2, 2)), [0, 0], reduction="none")["input"]
    array([[-0.5,  0.5],
           [-1. ,  1. ]])
    """
    theta = argument("input", arguments.scores(input, "input"))
    if theta.ndim == 0:
        raise ValueError("input is a single number, but it needs an entry for each class.")
    options = weight, ignore_index, reduction, label_smoothing, softcap, z_loss
    return _of_rows(theta, arguments.given(target, "target"), *options, axis=min(theta.ndim - 1, 1))


@built_in
def linear_cross_entropy(
    input: Any,
    linear_weight: Any,
    target: Any,
    *,
    linear_bias: Any = None,
    weight: Any = None,
    ignore_index: int | None = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    z_loss: float = 0.0,
    dtype: Any = "float64",
) -> Real:
    """The `cross_entropy` of the exact scores ``input @ linear_weight.T + linear_bias``, correctly rounded.

    Its ``vjp`` has ``"linear_weight"`` too, and ``"linear_bias"`` if there is one. Each product of the
    matrices costs a few nanoseconds, so this suits the sizes of a test and not those of a training step.

    Parameters
    ----------
    input : array_like or tensor
        Features of shape (…, H).
    linear_weight : array_like or tensor
        Of shape (C, H).
    target : array_like or tensor
        Class indices of shape (…), or probabilities of shape (…, C).
    linear_bias : array_like or tensor, optional
        Of shape (C,).
    weight, ignore_index, reduction, label_smoothing, softcap, z_loss, dtype
        As for `cross_entropy`.

    Examples
    --------
    >>> fyfp.reference.linear_cross_entropy.vjp(1.0, [[2.0]], [[0.0], [0.0]], [0])["linear_weight"]
    array([[-1.],
           [ 1.]])
    """
    x = argument("input", arguments.finite(input, "input"))
    layer = argument("linear_weight", arguments.finite(linear_weight, "linear_weight"))
    if layer.ndim != 2 or x.shape[-1:] != layer.shape[1:] or not layer.shape[1]:
        raise ValueError(
            f"input has shape {x.shape} and linear_weight has shape {layer.shape}: they must be (…, H) and "
            "(C, H), with at least one feature."
        )
    rows: Real = np.reshape(x, (-1, x.shape[-1])) @ np.transpose(layer)
    theta = np.reshape(rows, (*x.shape[:-1], len(layer)))
    if linear_bias is not None:
        bias = argument("linear_bias", arguments.finite(linear_bias, "linear_bias"))
        if bias.shape != layer.shape[:1]:
            raise ValueError(
                f"linear_bias has shape {bias.shape}: it needs one entry for each of {len(layer)} classes."
            )
        theta = theta + bias
    options = weight, ignore_index, reduction, label_smoothing, softcap, z_loss
    return _of_rows(theta, arguments.given(target, "target"), *options)
