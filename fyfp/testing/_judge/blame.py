"""The line and the operation at which a kernel loses its digits, and the usual mend."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fyfp.reference._graph.node import Node, ancestors
from fyfp.reference._tracing.steps import Step
from fyfp.testing._budgets.precision import PRECISIONS
from fyfp.testing._calling.kernel import Kernel
from fyfp.testing._judge.misses import Miss
from fyfp.testing._judge.replay import Replay
from fyfp.testing._subjects.inference import unmoved

_CANCELLED = 1 / 8  # A difference that is smaller than this share of its terms.
_LARGEST_EPSILON = 1e-3
_DEPTH = 4  # Of the spellings that are matched.
_SIGMOID = r"(expit\(|divide\(1,add\((1,exp|exp\(.*,1\)))"
# The first that fits the guilty step, or else one of the steps that use it, is the mend.
_MENDS = {
    rf"log\({_SIGMOID}": "Use logsigmoid(x), or -softplus(-x), for log(sigmoid(x)).",
    rf"(log\(subtract\(1,|log1p\(negative\(){_SIGMOID}": "Use logsigmoid(-x) for log(1 - sigmoid(x)).",
    r"log\((softmax|divide\(exp\(.*,sum)": "Use log_softmax(x), or x - logsumexp(x), for log(softmax(x)).",
    r"log\(subtract\(1,exp|log1p\(negative\(exp": (
        "For log(1 - exp(x)), use log(-expm1(x)) above -log 2, and log1p(-exp(x)) below it."
    ),
    r"log\(add\((1,exp|exp\(.*,1\)\)$)|log1p\(exp": "Use softplus(x) for log(1 + exp(x)).",
    r"log\(sum\(exp|log\(add\(exp\(.*,exp": "Use logsumexp or logaddexp for log(sum(exp(x))).",
    r"log\(cumsum\(exp": "Use logcumsumexp(x) for log(cumsum(exp(x))).",
    r"log\(cosh": "Use logaddexp(x, -x) - log 2 for log(cosh(x)).",
    r"(log\(subtract\(1,|log1p\(negative\()(power|multiply)\(tanh": (
        "Use 2 (log 2 - x - softplus(-2x)) for log(1 - tanh(x)²)."
    ),
    r"divide\(exp\(.*,sum": "Subtract the largest score of each row before exp, as softmax does.",
    rf"power\(subtract\(1,({_SIGMOID}|add\(multiply)": "Write (1 - p)^γ as exp(γ logsigmoid(-x)).",
    rf"subtract\(1,{_SIGMOID}": "Use sigmoid(-x) for 1 - sigmoid(x).",
    r"log\(add\(1,": "Use log1p(x) for log(1 + x).",
    r"subtract\(exp\(.*,1\)$|subtract\(1,exp": "Use expm1(x) for exp(x) - 1.",
}
_ONE_PASS = (
    "Subtract first and multiply afterwards, as in mean((x - mean(x))²), or (a - b)² for a² - 2ab + b²."
)
_IN_LOGARITHMS = "Stay in logarithms: add the exponents of a product, and use logsumexp for a sum."
# Those that say how to rewrite a line, whichever of its steps is to blame.
OWN_MENDS = (*_MENDS.values(), _ONE_PASS, _IN_LOGARITHMS)
_EMPTY = (
    "If the divisor can be 0, as the count of an empty row is, replace it first, with where(d == 0, 1, d)."
)
_MASK_FIRST = (
    "A mask that multiplies comes too late. Replace the masked inputs first, with where(mask, x, 0)."
)
_ZERO_TIMES_INFINITY = "Replace the infinite factor first, as in p * where(p > 0, log_p, 0)."
_IN_FLOAT32 = "Convert to float32 before this step, and round only the result."
_SUM_IN_FLOAT32 = "Keep the sum in float32, and round only the result."
_IN_FLOAT16 = (
    "Every value is finite, but the backward pass works in float16, where a slope overflows above 65,504. "
    "Convert to float32 first, and round only the result."
)
_GUARD = (
    "Keep the input of that step away from there with where. Masking its result is too late for the gradient."
)
_OTHER_FUNCTION = (
    "No rounding is to blame: in exact arithmetic too, the kernel gives another answer than the formula."
)


def blame(kernel: Kernel, miss: Miss) -> str:
    """Nothing, if the kernel cannot be traced, or if the fault lies inside one of its operations."""
    if miss.errors is None or miss.quantity == "second" or miss.demand == "exact":
        return ""
    try:
        with np.errstate(all="ignore"):
            return _explained(Replay(kernel, miss), miss)
    except Exception:  # The verdict stands without it.
        return ""


def step_of(advice: str) -> str:
    """The line and the operation that some advice names, if it does."""
    found = re.search(r"(?m)^At .*\n`[^`]*`", advice)
    return found[0] if found else ""


def _explained(replay: Replay, miss: Miss) -> str:
    steps = replay.steps
    is_wrong_anyway = replay.fails(len(steps))
    is_lost = not np.isfinite(np.asarray(miss.got)[miss.place])
    if is_wrong_anyway and miss.quantity == "value":
        values = replay.values(0)
        empty = next((step for step in steps if is_lost and _divides_zeros(step.node, values)), None)
        return f"{_at(empty)} divides 0 by 0. {_EMPTY}" if empty else _OTHER_FUNCTION + _epsilon(replay)
    if is_wrong_anyway or not replay.fails(0):
        return _of_the_backward_pass(replay) if is_lost and miss.quantity != "value" else ""
    # The last step whose rounding is enough to spoil the answer.
    first = next(first for first in reversed(range(len(steps))) if replay.fails(first))
    guilty, values = steps[first], replay.values(first)
    if difference := _of_squares(replay, guilty):
        what = f"takes the difference of two nearly equal products, each rounded to {guilty.dtype}"
        return f"{_at(difference)} {what}. {_ONE_PASS}"
    origin, what = _what_happens(replay, guilty, values)
    return f"{_at(origin)} {what}. {_mend(replay, origin, guilty, values)}".strip()


def _divides_zeros(node: Node, values: Mapping[Node, Any]) -> bool:
    node = unmoved(node)
    return _name(node) == "divide" and bool(
        ((values[node.operands[0]] == 0) & (values[node.operands[1]] == 0)).any()
    )


def _epsilon(replay: Replay) -> str:
    """A line on the first small constant that is added to a number, or put in its place, and shows."""
    values = replay.values(len(replay.steps))
    for step in replay.steps:
        for node in (node for node in _within(step.node, 2) if _name(node) in ("add", "maximum")):
            x, constant = sorted(unmoved(node).operands, key=lambda operand: not operand.sources)
            size = 0.0 if constant.sources else float(np.max(abs(values[constant])))
            reach = size if _name(node) == "maximum" else size / _LARGEST_EPSILON
            if 0 < size <= _LARGEST_EPSILON and (abs(values[x]) < reach).any():
                return f"\n{_at(step)} has an epsilon of {size:.3g}, which changes its result on this input."
    return ""


def _of_squares(replay: Replay, guilty: Step) -> Step | None:
    """The step after this one at which squares cancel, as in a variance that is worked out in one pass."""
    values, rounded = replay.values(len(replay.steps)), replay.values(0)
    for step in replay.steps:
        node = step.node
        if _name(node) not in ("add", "subtract") or node is not unmoved(node):
            continue
        sides = [list(_products_in(x, _DEPTH + 2)) for x in node.operands]
        factors = [set(map(unmoved, x.operands)) for side in sides for x in side]
        # A covariance has a product of two means in its place.
        has_a_square = any(len(xs) == 1 or set(map(_name, xs)) <= {"sum", "divide"} for xs in factors)
        if all(sides) and has_a_square and guilty.node in set(ancestors(node)):
            is_small = abs(values[node]) < _CANCELLED * abs(values[node.operands[0]])
            if is_small.any() and all(np.isfinite(rounded[x]).all() for x in node.operands):
                return step
    return None


def _products_in(node: Node, depth: int) -> Iterator[Node]:
    """The squares, and the products of two variables, of which a node is a sum."""
    node, name = unmoved(node), _name(node)
    varying = [x for x in node.operands if x.sources]
    if (name == "power" and node.data[0] == 2) or (name in ("multiply", "matmul") and len(varying) == 2):
        yield node
    elif depth and name in ("sum", "cumsum", "add", "subtract", "negative", "multiply", "divide"):
        for x in varying:
            yield from _products_in(x, depth - 1)


def _at(step: Step) -> str:
    return f"At {step.line}\n`{step.name}`" if step.line else f"`{step.name}`"


def _what_happens(replay: Replay, guilty: Step, values: Mapping[Node, Any]) -> tuple[Step, str]:
    """A number that has left the format is traced back to the step at which it first does."""
    behind, x, rounded = set(ancestors(guilty.node)), values[guilty.node], replay.values(0)
    is_finite = np.isfinite(x).all()
    is_gone = not is_finite or replay.lost(guilty, x)[1].any()
    then = f", and `{guilty.name}` then gives {'NaN' if np.isnan(x).any() else 'an infinity'}"
    for step in (step for step in replay.steps if is_gone and step.node in behind):
        overflows, vanishes = replay.lost(step, rounded[step.node])
        is_harmless = not is_finite and _name(guilty.node) == "multiply"  # A factor of 0 makes no infinity.
        if overflows.any() or (vanishes.any() and not is_harmless):
            what = f"overflows {step.dtype}" if overflows.any() else f"rounds to 0 in {step.dtype}"
            is_passed_on = not (is_finite or step is guilty or (overflows.any() and np.isinf(x).any()))
            return step, what + then * is_passed_on
    if _divides_zeros(guilty.node, values):
        return guilty, "divides 0 by 0"
    if np.isnan(x).any():
        return guilty, "multiplies 0 by an infinity" if _name(guilty.node) == "multiply" else "gives NaN"
    if ((x == 1) & (replay.exact[guilty.node] != 1)).any():
        return guilty, f"rounds to 1 in {guilty.dtype}"
    return guilty, f"rounds to {guilty.dtype}, and loses digits that the later steps need"


def _of_the_backward_pass(replay: Replay) -> str:
    """The values are right. A slope that is infinite meets a 0."""
    values = replay.values(0)
    for step in replay.steps:
        x, node = values[step.node], step.node
        is_new = not np.isfinite(x).all() and all(np.isfinite(values[each]).all() for each in node.operands)
        is_a_root = _name(node) == "power" and unmoved(node).data[0] < 1
        # The slope of a logarithm overflows before its argument has vanished.
        is_steep = _name(node) == "log" and (x < -np.log(PRECISIONS[step.dtype].max)).any()
        if (is_new and node.operands) or is_steep or (is_a_root and (x == 0).any()):
            mend = _by_spelling(replay, step) or (_GUARD if is_new or not is_steep else _wider(step))
            return f"{_at(step)} has an infinite value or slope here, which spoils the backward pass. {mend}"
    return _IN_FLOAT16 if any(step.dtype == "float16" for step in replay.steps) else ""


def _wider(step: Step) -> str:
    return _IN_FLOAT32 if "16" in step.dtype else _IN_LOGARITHMS


def _mend(replay: Replay, origin: Step, guilty: Step, values: Mapping[Node, Any]) -> str:
    users = [
        step
        for step in replay.steps
        if guilty.node in set(ancestors(step.node)) and _name(step.node) == "multiply"
    ]
    for step in (step for step in users if np.isnan(values[step.node]).any()):
        if any(x.array is not None and np.isin(x.array, (0, 1)).all() for x in step.node.operands):
            mend = _by_spelling(replay, origin)
            return f"{mend} {_MASK_FIRST}" if "for log(" in mend and origin is not step else _MASK_FIRST
        if origin is guilty is step:
            return _by_spelling(replay, origin, backwards=True) or _ZERO_TIMES_INFINITY
    if mend := _by_spelling(replay, origin):
        return mend
    if origin is guilty and _divides_zeros(guilty.node, values):
        return _EMPTY
    logarithms = [step.node for step in replay.steps if _name(step.node) == "log"]
    is_out_of_range = not all(np.isfinite(values[node]).all() for node in logarithms)
    if _name(origin.node) == "exp" and is_out_of_range and origin.node in set(ancestors(*logarithms)):
        return _IN_LOGARITHMS
    if "16" in origin.dtype:
        adds_up = all(x.sources for x in unmoved(origin.node).operands) and _name(origin.node) == "add"
        return (
            _SUM_IN_FLOAT32 if adds_up or _name(origin.node) in ("sum", "cumsum", "matmul") else _IN_FLOAT32
        )
    return ""


def _by_spelling(replay: Replay, origin: Step, *, backwards: bool = False) -> str:
    """From the nearest step that uses this one, or `backwards`, that this one uses."""
    near = _within(origin.node, _DEPTH)
    spellings = [
        _spelling(step.node, _DEPTH + 1)
        for step in replay.steps
        if (step.node in near if backwards else origin.node in _within(step.node, _DEPTH))
    ]
    return next((mend for form, mend in _MENDS.items() if any(re.match(form, x) for x in spellings)), "")


def _name(node: Node) -> str:
    operation = unmoved(node).operation
    return operation.name if operation else ""


def _within(node: Node, depth: int) -> set[Node]:
    inner = unmoved(node)
    return {node, inner}.union(*(_within(x, depth - 1) for x in inner.operands if depth > 1))


def _spelling(node: Node, depth: int) -> str:
    """Such as ``log(subtract(1,exp(x)))``."""
    node = unmoved(node)
    if node.operation is None or not depth:
        return "1" if not node.sources and np.all(node.array == 1) else "x"
    return f"{node.operation.name}({','.join(_spelling(x, depth - 1) for x in node.operands)})"
