"""Reading arrays and tensors exactly, a block of rows at a time, with no wide copy of the whole."""

import importlib
import math
import sys
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fyfp._core import Array, Floats
from fyfp._core.arrays import Arguments, real_array, refuse
from fyfp.reference._graph.answers import approximate
from fyfp.reference._graph.decisions import limit_kinds, sign_of_gap
from fyfp.reference._graph.node import Node


def is_traced(x: Any) -> bool:
    """Whether it is an array inside a NumPy formula, which stands in for a node."""
    return isinstance(x, NDArrayOperatorsMixin) and isinstance(getattr(x, "node", None), Node)


def estimated(x: Node) -> Array:
    """Numbers to hold to an input contract: finite where the node's are, and 0 only where its are."""
    if x.array is not None:
        return x.array
    found = approximate(x)
    if (is_infinite := np.isinf(found)).any():
        found = np.where(is_infinite & (limit_kinds(x) == 0), np.sign(found) * sys.float_info.max, found)
    if (is_zero := found == 0).any():
        found[is_zero] = sign_of_gap(x[is_zero], 0) * math.ulp(0.0)
    return found


def read(value: Any, name: str) -> Array:
    """An array in its own dtype. A PyTorch tensor is detached and brought to the CPU."""
    if (
        (torch := sys.modules.get("torch"))
        and isinstance(value, torch.Tensor)
        and value.layout == torch.strided
    ):
        tensor, kind = value.detach().cpu().resolve_neg(), str(value.dtype).removeprefix("torch.")
        # NumPy has no type of its own for some, so the bits go across. ml_dtypes takes a second to import.
        if not hasattr(np, kind) and (dtype := getattr(importlib.import_module("ml_dtypes"), kind, None)):
            bits: Array = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy()
            return np.asarray(bits.view(dtype))
        value = tensor
    return real_array(value, name)


class Unwidened(Arguments):
    """Arguments whose types and shapes are checked, and whose arrays keep their dtypes."""

    def _convert(self, array: Array) -> Floats:
        return array


def block(array: Array, batch: tuple[int, ...], part: slice) -> Array:
    """Some rows of an array that broadcasts to a batch of rows, which are counted as if flattened."""
    whole = np.broadcast_to(array, (*batch, array.shape[-1]))
    if whole.flags.c_contiguous or len(batch) <= 1:
        return whole.reshape(math.prod(batch), array.shape[-1])[part]
    return whole[np.unravel_index(np.arange(part.start, part.stop), batch)]


def widened(rows: Array) -> Floats:
    return np.require(rows, np.float64, ["C", "A"])


def are_doubles(rows: Array) -> Array:
    """Which rows `widened` leaves exact. Long doubles and 64-bit integers may have more digits."""
    if rows.dtype.itemsize < 8 or rows.dtype == np.float64:
        return np.ones(len(rows), bool)
    if rows.dtype.kind == "f":
        return np.asarray((widened(rows) == rows).all(axis=1))
    return np.asarray((abs(widened(rows)) < 2**53).all(axis=1))


def numbers(rows: Array) -> list[Any]:
    """The entries as exact Python or NumPy numbers, for the oracle."""
    return (rows if rows.dtype.itemsize >= 8 else widened(rows)).tolist()  # type: ignore[no-any-return]


def read_upstream(upstream: Any, shape: tuple[int, ...]) -> Array:
    """The gradient in a result of that shape, to which it is broadcast."""
    array = read(upstream, "upstream")
    refuse(~np.isfinite(array), array, "upstream", "a gradient must be finite.")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"upstream has shape {array.shape}, but the result has shape {shape}.") from None
