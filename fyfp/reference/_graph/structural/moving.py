"""Operations that choose or move entries."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fyfp._core import Floats
from fyfp.reference._graph.node import Node, Operation, Real, as_node, common_shape, leaf


def moving(name: str, plain: Callable[..., Any], pull: Callable[..., Real], **exact: Any) -> Operation:
    """An operation that only moves entries, and so their errors."""

    def error(node: Node, _y: Floats, values: Sequence[Floats], errors: Sequence[Any], _of: Any) -> Any:
        return plain(*map(as_large_as, errors, values), *node.data)

    return Operation(name, plain, pull, error, only_moves=True, **exact)


def as_large_as(error: Any, value: Floats) -> Floats:
    """An error may be one number for all the entries."""
    return np.asarray(error if np.shape(error) == value.shape else np.broadcast_to(error, value.shape))


_WHERE = Operation(
    "where",
    np.where,
    lambda node, i, g: where(node.operands[0].array, *((g, 0) if i == 1 else (0, g))),
    lambda node, y, values, errors, of: np.where(values[0], *errors[1:]),
    only_moves=True,
)


def where(condition: Any, a: Real, b: Real) -> Node:
    operands = leaf(np.asarray(condition, bool)), as_node(a), as_node(b)
    return Node(_WHERE, operands, common_shape(operands))


_BROADCAST = moving("broadcast", np.broadcast_to, lambda node, i, g: g, rule=lambda x, _: x)


def broadcast_to(x: Real, shape: Sequence[int]) -> Node:
    node, shape = as_node(x), tuple(shape)
    if node.shape == shape:
        return node
    if np.broadcast_shapes(node.shape, shape) != shape:
        raise ValueError(f"cannot broadcast an array of shape {node.shape} to {shape}")
    array = None if node.array is None else np.broadcast_to(node.array, shape)
    return Node(_BROADCAST, [node], shape, (shape,), array)


_RESHAPE = moving("reshape", np.reshape, lambda node, i, g: reshape(g, node.operands[0].shape))


def reshape(x: Real, shape: Any) -> Node:
    x = as_node(x)
    shape = tuple(shape) if np.iterable(shape) else (int(shape),)
    if -1 in shape:
        shape = np.broadcast_to(0, x.shape).reshape(shape).shape
    if math.prod(shape) != x.size:
        raise ValueError(f"cannot reshape an array of shape {x.shape} into {shape}")
    x = x.operands[0] if x.operation is _RESHAPE else x
    array = None if x.array is None else x.array.reshape(shape)
    return x if x.shape == shape else Node(_RESHAPE, [x], shape, (shape,), array)


_TRANSPOSE = moving("transpose", np.transpose, lambda node, i, g: transpose(g, np.argsort(node.data[0])))


def transpose(x: Real, order: Any) -> Node:
    x, order = as_node(x), [int(axis) % len(order) for axis in order]
    if x.operation is _TRANSPOSE:
        x, order = x.operands[0], [x.data[0][axis] for axis in order]
    shape, long_axes = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    if long_axes == sorted(long_axes):
        return reshape(x, shape)
    return Node(
        _TRANSPOSE, [x], shape, (tuple(order),), None if x.array is None else x.array.transpose(order)
    )
