"""Operations that add entries up: sums and matrix products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fyfp._core import Floats
from fyfp.reference._graph.node import Node, Operation, Real, as_node
from fyfp.reference._graph.pointwise import LIBRARY, chain, size
from fyfp.reference._graph.structural.moving import as_large_as, broadcast_to, reshape, transpose

_BLOCK = 2**16  # Entries. The temporaries of so many stay in the processor's cache.
_LARGEST = np.finfo(np.float64).max  # It stands for an infinite error, so that a factor of 0 keeps it out.


def row_sums(x: Floats) -> Floats:
    return np.asarray(np.add.reduce(x, axis=-1, keepdims=True))


def by_rows(error_of: Callable[[Floats, Floats, Any], Floats]) -> Callable[..., Floats]:
    """An error for each row, from an operand's values and errors, worked out a few rows at a time."""

    def error(node: Node, _y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any) -> Floats:
        x, moved = values[0], as_large_as(errors[0], values[0])
        if x.size <= _BLOCK:
            return error_of(x, moved, of)
        x, moved = (each.reshape(-1, x.shape[-1]) for each in (x, moved))
        step = max(_BLOCK // x.shape[-1], 1)
        blocks = (slice(start, start + step) for start in range(0, len(x), step))
        found = np.concatenate([error_of(x[rows], moved[rows], of) for rows in blocks])
        return found.reshape(*node.shape[:-1], 1)

    return error


SUM = Operation(
    "sum",
    row_sums,
    lambda node, i, g: broadcast_to(g, node.operands[0].shape),
    by_rows(lambda x, moved, of: row_sums(moved) + of.summed(x)),
)


def total(x: Node) -> Node:
    """The sum along the last axis, which stays with a length of 1."""
    return x if x.columns == 1 else Node(SUM, [x], (*x.shape[:-1], 1))


def sum_over(x: Node, axes: Sequence[int]) -> Node:
    """The axes stay, with a length of 1. Rows are summed first, as most code does."""
    for axis in sorted(axes, reverse=True):
        order = [*(other for other in range(x.ndim) if other != axis), axis]
        x = total(x) if axis == x.ndim - 1 else transpose(total(transpose(x, order)), np.argsort(order))
    return x


def _turned(x: Node) -> Node:
    return transpose(x, [*range(x.ndim - 2), -1, -2])


def _products(node: Node) -> Node:
    (a, b), (multiply,) = node.operands, node.data
    rows, columns = reshape(a, (*a.shape[:-1], 1, a.shape[-1])), _turned(b)
    terms = multiply(rows, reshape(columns, (*b.shape[:-2], 1, *columns.shape[-2:])))
    return reshape(total(terms), node.shape)


def _product_error(
    node: Node, _y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any
) -> Floats:
    (a, b), length = map(size, values), values[0].shape[-1]
    a_error, b_error = (np.minimum(e, _LARGEST) for e in map(as_large_as, errors, values))
    own = of.in_products + of.eps * (LIBRARY + 2 * math.sqrt(length))
    return np.asarray((a_error + own * a) @ b + a @ b_error + length * of.floor)


def _pull_product(node: Node, i: int, g: Node) -> Node:
    a, b = node.operands
    return matmul(g, _turned(b), chain) if i == 0 else matmul(_turned(a), g, chain)


_MATMUL = Operation("matmul", lambda a, b, _: a @ b, _pull_product, _product_error, expansion=_products)


def matmul(a: Real, b: Real, multiply: Callable[..., Real] = np.multiply) -> Node:
    """Of matrices, or of stacks of them that broadcast."""
    a, b = as_node(a), as_node(b)
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return Node(_MATMUL, [a, b], shape, (multiply,))
