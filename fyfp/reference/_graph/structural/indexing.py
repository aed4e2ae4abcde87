"""Taking entries from given places, and adding them to given places. Each is the other's derivative."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fyfp._core import Array, Floats
from fyfp.reference._graph.node import Node, Operation, Real, as_node
from fyfp.reference._graph.pointwise import size
from fyfp.reference._graph.structural.moving import as_large_as, broadcast_to, moving
from fyfp.reference._graph.structural.sums import total

_GROUP = 32  # Terms that fall on one place are added this many at a time.


def _take(*arguments: Any) -> Array:
    *arrays, places = arguments
    if len(arrays) == 1 and arrays[0].size and (places >= 0).all():
        return np.asarray(arrays[0].take(places))
    return np.asarray(np.concatenate([*(np.ravel(x) for x in arrays), np.zeros(1, arrays[0].dtype)])[places])


def _pull_take(node: Node, i: int, g: Node) -> Node:
    start, operand = sum(operand.size for operand in node.operands[:i]), node.operands[i]
    places = node.data[0] - start
    return scatter(g, np.where((places >= 0) & (places < operand.size), places, -1), operand.shape)


_TAKE = moving("take", _take, _pull_take)


def take(sources: Sequence[Real], places: Any) -> Node:
    """The entries at these places of the sources, laid end to end. The place -1 gives 0."""
    operands, places = list(map(as_node, sources)), np.asarray(places, np.int64)
    arrays = [operand.array for operand in operands if operand.array is not None]
    is_given = len(arrays) == len(operands) and len({x.dtype for x in arrays}) == 1 and (places >= 0).all()
    node = Node(_TAKE, operands, places.shape, (places,), _take(*arrays, places) if is_given else None)
    node.needs_limits &= (
        node.size > operands[0].rows
    )  # One entry of a row is mostly a label's, and not masked.
    return node


def moved(move: Callable[..., Any], *sources: Real) -> Any:
    """Any rearrangement of entries, from what it does to their places. Those count from 1, and 0 is a 0."""
    operands = list(map(as_node, sources))
    starts = np.cumsum([1, *(operand.size for operand in operands)])
    found = move(*(np.arange(a, a + x.size).reshape(x.shape) for a, x in zip(starts, operands, strict=False)))
    if isinstance(found, list | tuple):
        return [take(operands, np.asarray(part) - 1) for part in found]
    return take(operands, np.asarray(found) - 1)


def _scatter(x: Floats, places: Array, shape: tuple[int, ...]) -> Array:
    terms = as_large_as(x, places).ravel()
    return np.bincount(places.ravel() + 1, terms, math.prod(shape) + 1)[1:].reshape(shape)


def _scatter_error(
    node: Node, _y: Floats, values: Sequence[Floats], errors: Sequence[Any], of: Any
) -> Floats:
    """Each term is rounded once for each other one that falls on its place."""
    places = node.data[0] + 1
    others = np.bincount(places.ravel())[places] - 1
    return _scatter(errors[0] + of.eps / 2 * others * size(values[0]), *node.data)


def _scattered(node: Node) -> Node:
    (terms,), (places, shape) = node.operands, node.data
    sources = np.flatnonzero(places >= 0)
    sources = sources[np.argsort(places.ravel()[sources], kind="stable")]
    targets = places.ravel()[sources]
    while (targets[1:] == targets[:-1]).any():
        position = np.arange(len(targets)) - np.searchsorted(targets, targets)  # Among those with its target.
        starts_group = position % _GROUP == 0
        table = np.full((starts_group.sum(), min(position.max() + 1, _GROUP)), -1)
        table[np.cumsum(starts_group) - 1, position % _GROUP] = sources
        terms, targets, sources = total(take([terms], table)), targets[starts_group], np.arange(len(table))
    inverse = np.full(shape, -1)
    inverse.flat[targets] = sources
    return take([terms], inverse)


_SCATTER = Operation(
    "scatter", _scatter, lambda node, i, g: take([g], node.data[0]), _scatter_error, expansion=_scattered
)


def scatter(x: Real, places: Any, shape: Sequence[int]) -> Node:
    """Zeros of that shape, with each entry of x added at its place. The place -1 drops it."""
    places = np.asarray(places, np.int64)
    return Node(_SCATTER, [broadcast_to(x, places.shape)], shape, (places, tuple(shape)))
