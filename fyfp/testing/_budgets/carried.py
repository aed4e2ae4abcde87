"""What a graph says of floating point: the error that it carries, and the decisions that this could tip."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fyfp._core import Array, Floats
from fyfp.reference._graph.node import Node, ancestors
from fyfp.testing._budgets.arithmetic import STEP, Arithmetic, size

_NEAR = 1e-3  # Of the numbers involved. Rounding tips no decision that is clearer than this.
_MOST_KEPT = 2**15  # Entries. To work a larger node out again is quicker than to fetch fresh memory for it.


def _in_turn(node: Node, *tables: dict[Node, Any]) -> Iterator[Node]:
    """The node and those behind it that the first table lacks. The tables drop large ones after their use."""
    order = list(ancestors(node, known=tables[0]))
    large = {each for each in order if each.size > _MOST_KEPT}
    last_use = {x: each for each in order for x in each.operands if x in large} if large else {}
    for each in order:
        yield each
        for operand in each.operands if large else ():
            for table in tables if last_use.get(operand) is each else ():
                table.pop(operand, None)


class Estimates:
    """Each node's value in float64, worked out when it is asked for."""

    def __init__(self) -> None:
        self.known: dict[Node, Any] = {}

    def __call__(self, node: Node) -> Floats:
        return np.asarray(self._found(node), np.float64)

    def of_operands(self, node: Node) -> list[Any]:
        """All are floats, but for the condition of a choice."""
        is_choice = node.operation is not None and node.operation.name == "where"
        return list(map(self._found if is_choice else self, node.operands))

    def _found(self, node: Node) -> Any:
        if node not in self.known:
            is_next = all(operand in self.known for operand in node.operands)
            for each in (node,) if is_next else _in_turn(node, self.known):
                self.known[each] = self._value_of(each)
        return self.known[node]

    def _value_of(self, node: Node) -> Any:
        if node.operation is None:
            given = np.asarray(node.array)
            return given if given.dtype == bool else given.astype(np.float64, copy=False)
        value = np.asarray(node.operation.plain(*self.of_operands(node), *node.data), np.float64)
        return value if value.shape == node.shape else np.broadcast_to(value, node.shape)


class Carried:
    """To first order, each node's error if it is computed step by step in `of`.

    The `movable` inputs start with the error of one step, and a constant with that of its rounding.
    """

    def __init__(self, of: Arithmetic, movable: Collection[Node], value: Estimates) -> None:
        self.eps, self.floor, self.in_products = of.compute.eps, of.floor, of.in_products
        self.longest = 0.0  # The largest relative error of any sum or product of matrices so far.
        self.shared: dict[Node, Any] = {}  # What the operations on one operand have in common.
        self.value, self._of, self._movable = value, of, set(movable)
        self._errors: dict[Node, Any] = {}

    def summed(self, terms: Floats) -> Floats:
        error, whole = self._of.summed_with_size(terms)
        shares = error / whole
        self.longest = max(self.longest, float(shares.max(where=shares < np.inf, initial=0.0)))
        return error

    def error(self, node: Node) -> Floats:
        """It is infinite where it cannot be told, as where float64 overflows too."""
        if node not in self._errors:
            for each in _in_turn(node, self._errors, self.value.known):
                self._errors[each] = self._error_of(each) if each.operation else self._error_of_given(each)
        return np.broadcast_to(self._errors[node], node.shape)

    def _error_of_given(self, node: Node) -> Any:
        given = np.asarray(node.array)
        if node in self._movable:
            return self._of.r * size(given)
        is_whole = given.dtype.kind != "f" or not np.count_nonzero(given != np.rint(given))
        return 0.0 if is_whole else self.eps * size(given)

    def _error_of(self, node: Node) -> Any:
        assert node.operation
        if node.operation.name == "matmul":
            self.longest = max(self.longest, self.in_products + self.eps * np.sqrt(node.operands[0].columns))
        values, errors = self.value.of_operands(node), [self._errors[x] for x in node.operands]
        error = node.operation.error(node, self.value(node), values, errors, self)
        if node.operation.only_moves or not np.count_nonzero(is_unknown := np.isnan(error)):
            return error
        return np.where(is_unknown, np.inf, error)


def substituted(nodes: Sequence[Node], changes: Mapping[Node, Callable[[Node], Node]]) -> list[Node]:
    """The same graph, with the same decisions, but with some nodes changed by a function of theirs."""
    new: dict[Node, Node] = {}
    for node in ancestors(*nodes):
        if any(operand in new for operand in node.operands):
            new[node] = Node(node.operation, [new.get(x, x) for x in node.operands], node.shape, node.data)
        if node in changes:
            new[node] = changes[node](new.get(node, node))
    return [new.get(node, node) for node in nodes]


class Decisions:
    """Watches a formula's decisions. With a `lean` of ±1, those that rounding could tip go that way.

    A tie between given numbers cannot be tipped, but may be a kink. It leans too if `at_given_ties`.
    """

    def __init__(self, of: Arithmetic | None = None, lean: int = 0, at_given_ties: bool = False) -> None:
        self.estimate = Estimates()
        self._carried = Carried(of, (), self.estimate) if of else None
        self.lean, self.at_given_ties = lean, at_given_ties
        self.count = 0
        self.tipped = self.reordered = False

    def _reach(self, x: Node) -> tuple[Floats, Floats]:
        assert self._carried
        value = self.estimate(x)
        # Another algorithm errs elsewhere, and a sloppy one's error excuses nothing.
        arguments = (self.estimate(node) for node in ancestors(x) if node.sources and not node.operands)
        most = _NEAR * (1 + size(value) + max((size(each).max() for each in arguments), default=0.0))
        return value, STEP * (np.minimum(self._carried.error(x), most) + self._carried.eps * size(value))

    def compared(self, a: Node, b: Node, sign: Floats, is_kink: bool) -> Floats:
        self.count += bool(a.sources or b.sources) and a is not b
        if not self.lean or a is b or not (a.sources or b.sources):
            return sign
        (x, x_reach), (y, y_reach) = self._reach(a), self._reach(b)
        is_near = abs(x - y) <= x_reach + y_reach
        if a.array is not None and b.array is not None and not is_kink:
            is_near &= (sign != 0) | self.at_given_ties
        self.tipped |= bool(is_near.any())
        return np.where(is_near, self.lean, sign)

    def ranked(self, x: Node, ranks: Array, of_top: bool) -> Array:
        self.count += 1
        if not self.lean:
            return ranks
        value, reach = self._reach(x)
        # Each number moves by its reach, up at one end of the row and down at the other.
        nudged = np.nan_to_num(value + (reach + 1e-300) * self.lean * np.linspace(-1, 1, x.columns))
        rising = np.sort(np.nan_to_num(value), axis=-1)
        is_near = np.diff(rising, axis=-1) <= 2 * np.max(reach, axis=-1, keepdims=True, initial=0.0)
        if not (is_near[..., -1:] if of_top else is_near).any():
            return ranks
        self.tipped = self.reordered = True
        return np.asarray(nudged)


def largest(arrays: Iterable[Floats]) -> Floats:
    """Entry by entry, of those that are finite."""
    return np.asarray(functools.reduce(np.maximum, map(size, arrays)))
