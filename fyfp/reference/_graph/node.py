"""An array of real numbers that is not computed yet: an operation, and the arrays that it is applied to."""

import itertools
import math
import operator
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fyfp._core import Array

Real: TypeAlias = Any  # A node, or an array or a number that stands for a constant one.

# What each of NumPy's and SciPy's functions does to nodes. The modules that define them fill this.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
_serial = itertools.count()


class UnsupportedError(NotImplementedError):
    """A formula uses an operation whose meaning in real numbers is not known."""


@dataclass(frozen=True, eq=False)
class Operation:
    """One entry of the table.

    `plain` gives its result in float64, from its operands' and from its data. `pull(node, i, g)` gives the
    cotangent of operand i from the node's. `error(node, result, values, errors, of)` bounds the error of a
    floating-point result, to first order. Its exact value comes from its `rule`, which acts on balls entry
    by entry; or from its `expansion` into other operations; or else the evaluator knows it.
    """

    name: str
    plain: Callable[..., Any]
    pull: Callable[["Node", int, "Node"], Real]
    error: Callable[..., Any]
    rule: Callable[..., Any] | None = None
    expansion: Callable[["Node"], Real] | None = None
    only_moves: bool = False  # Whether each entry of its result is one of an operand's.


def never(*_: Any) -> NoReturn:
    """For the columns of an operation that is only ever worked out on balls."""
    raise AssertionError("this operation has no derivative and no rounding error")


class Node(NDArrayOperatorsMixin):
    """`array` has its numbers if they are given ones, merely moved. `sources` are the arguments behind it."""

    __hash__ = object.__hash__  # The mixin's == would take this away.

    def __init__(
        self,
        operation: Operation | None,
        operands: Sequence["Node"],
        shape: Sequence[int],
        data: Any = (),
        array: Array | None = None,
    ) -> None:
        self.operation, self.operands, self.data, self.array = operation, tuple(operands), data, array
        self.shape: tuple[int, ...] = tuple(shape)
        self.serial, self.size = next(_serial), math.prod(shape)
        # It is evaluated as a matrix.
        self.rows, self.columns = math.prod(self.shape[:-1]), self.shape[-1] if self.shape else 1
        self.sources: frozenset[int] = frozenset()
        self.has_infinities = False  # Whether any is behind it.
        self.needs_limits = False  # For speed: a guess that the quick stage would leave much of it open.
        for operand in operands:
            if not operand.sources <= self.sources:
                self.sources = self.sources | operand.sources if self.sources else operand.sources
            self.has_infinities |= operand.has_infinities
            self.needs_limits |= operand.needs_limits
        self.known: dict[Any, Any] = {}  # What has been worked out about it, by who did.

    @cached_property
    def expanded(self) -> "Node":
        assert self.operation
        assert self.operation.expansion
        return as_node(self.operation.expansion(self))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.operation.name if self.operation else 'leaf'} {self.shape}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `x += y` makes a new node.
        return function_of(ufunc if method == "__call__" else (ufunc, method))(*inputs, **options)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        return function_of(function)(*arguments, **options)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError("a conversion to a plain array")

    def __getitem__(self, index: Any) -> "Node":
        return as_node(function_of("getitem")(self, index))


def function_of(key: Any) -> Callable[..., Any]:
    if key not in FUNCTIONS:
        parts = key if isinstance(key, tuple) else (key,)
        raise UnsupportedError(".".join(getattr(part, "__name__", str(part)) for part in parts))
    return FUNCTIONS[key]


def leaf(array: Any, *, is_argument: bool = False) -> Node:
    array = np.asarray(array)
    if array.dtype.kind == "V" or (array.dtype.kind == "f" and array.itemsize == 1):
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise UnsupportedError(f"an array of {array.dtype}")
    node = Node(None, (), array.shape, array=array)
    if array.dtype.kind == "f":
        node.has_infinities = node.needs_limits = np.count_nonzero(np.isfinite(array)) < array.size
    if is_argument:
        node.sources = frozenset([node.serial])
    return node


def as_node(x: Real) -> Node:
    if isinstance(x, Node):
        return x
    return leaf(float(x) if isinstance(x, int) and abs(x) >= 2**63 else x)


def common_shape(nodes: Sequence[Node]) -> tuple[int, ...]:
    """That to which they broadcast. For speed, NumPy is asked only if two have different axes."""
    shapes = {node.shape for node in nodes if node.shape} or {()}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def ancestors(*nodes: Node, known: Container[Node] = ()) -> Iterator[Node]:
    """The nodes and all that they are made of, operands first. The search stops short of `known` ones."""
    seen, left = set(nodes), list(nodes)
    while left:
        for operand in left.pop().operands:
            if operand not in seen and operand not in known:
                seen.add(operand)
                left.append(operand)
    return iter(sorted(seen, key=operator.attrgetter("serial")))
