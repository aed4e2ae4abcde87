"""What any spelling of a formula has in common: the sums and the products of its arguments."""

from collections.abc import Collection, Iterator

from fyfp.reference._graph.node import Node, ancestors
from fyfp.testing._subjects.inference import MOVES, SOFTMAXES

_MOVES = (*MOVES, "where", "negative")  # These keep the sizes of entries.
_SUMS, _PRODUCTS = ("add", "subtract"), ("multiply", "matmul")


def _name(node: Node) -> str:
    return node.operation.name if node.operation else ""


def affine(value: Node, inputs: Collection[Node]) -> dict[Node, frozenset[Node]]:
    """The nodes that only move, scale and add up these inputs, each with those that it is made of."""
    found = {node: frozenset([node]) for node in inputs}
    sources = frozenset[int]().union(*(node.sources for node in inputs))
    for node in ancestors(value):
        varying = [x for x in node.operands if not sources.isdisjoint(x.sources)]
        if not varying or not all(x in found for x in varying):
            continue
        is_scaled = _name(node) == "multiply" or (_name(node) == "divide" and varying[0] is node.operands[0])
        if _name(node) in (*_MOVES, *_SUMS) or (is_scaled and len(varying) == 1):
            found[node] = frozenset[Node]().union(*(found[x] for x in varying))
    return found


def sums_of_inputs(value: Node, inputs: Collection[Node]) -> Iterator[Node]:
    """Such as the difference of two embeddings."""
    linear = affine(value, inputs)
    for node in linear:
        if _name(node) in _SUMS and all(x in linear for x in node.operands):
            yield node


def factors_of(argument: Node, value: Node, inputs: Collection[Node]) -> set[Node]:
    """The inputs that multiply a function of this argument, as a layer's weights do its input."""
    linear, found = affine(value, inputs), set[Node]()
    for node in (node for node in ancestors(value) if _name(node) in _PRODUCTS):
        for own, other in (node.operands, node.operands[::-1]):
            if argument.sources <= own.sources and argument.sources.isdisjoint(other.sources):
                found |= linear.get(other, frozenset())
    return found


def scores_in(value: Node) -> Iterator[Node]:
    """The nodes whose exponentials are added up, as they were before any maximum was subtracted."""
    nodes = list(ancestors(value))
    terms = [_unmoved(node.operands[0]) for node in nodes if _name(node) in ("sum", "cumsum")]
    for node in [x for x in nodes if _name(x) in SOFTMAXES] + [x for x in terms if _name(x) == "exp"]:
        scores = _unmoved(node.operands[0]) if _name(node) == "exp" else node.operands[0]
        yield scores.operands[0] if _name(scores) == "subtract" else node.operands[0]


def _unmoved(node: Node) -> Node:
    while _name(node) in _MOVES:
        node = max(node.operands, key=lambda operand: len(operand.sources))
    return node
