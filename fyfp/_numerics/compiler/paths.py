"""Where the paths through a kernel part and meet again, and what its variables hold there."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from fyfp._numerics.compiler.values import (
    BOOL,
    BUILDER,
    MismatchError,
    Value,
    as_register,
    common_type,
    convert,
    each_leaf,
    is_natural,
    is_number,
    registers,
    with_registers,
)

Variables: TypeAlias = dict[str, Any]


class Path(NamedTuple):
    """A block that has not been told where to go on, and the variables at its end."""

    block: Any
    variables: Variables


def fork(condition: Any, variables: Variables) -> tuple[list[Path], list[Path]]:
    """The path on which a condition holds, and that on which it fails. A constant leaves only one."""
    builder = BUILDER.get()
    if not isinstance(condition, Value):
        here = [Path(builder.block, variables)]
        return (here, []) if condition else ([], here)
    holds, fails = builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch(convert(condition, BOOL), holds, fails)
    return [Path(holds, dict(variables))], [Path(fails, dict(variables))]


def _are_same(leaves: Sequence[Any]) -> bool:
    first = leaves[0]
    return all(x is first or (not isinstance(x, Value) and repr(x) == repr(first)) for x in leaves)


def _common(*leaves: Any) -> Any:
    """A stand-in whose type can hold any of the leaves."""
    if not is_number(leaves[0]) and _are_same(leaves):
        return leaves[0]
    return Value(ir.Constant(common_type(leaves), ir.Undefined), all(map(is_natural, leaves)))


def _phi(block: Any, sources: list[Any], *leaves: Any) -> Any:
    """What a block receives, if each of its sources hands it one of the leaves."""
    if _are_same(leaves):
        return leaves[0]
    builder, kind = BUILDER.get(), _common(*leaves)
    builder.position_at_end(block)
    received = builder.phi(kind.type)
    for source, leaf in zip(sources, leaves, strict=True):
        builder.position_at_end(source)
        received.add_incoming(convert(leaf, kind.type), source)
    return Value(received, kind.natural)


def join(paths: list[Path]) -> Variables | None:
    """Go on where the paths meet, if there are any, with the variables that have one type on them all."""
    builder = BUILDER.get()
    if not paths:
        return None
    meeting, variables = paths[0]
    if len(paths) > 1:
        meeting, variables = builder.append_basic_block(), {}
        receive = partial(_phi, meeting, [path.block for path in paths])
        for name in paths[0].variables:
            with suppress(KeyError, MismatchError):
                values = [path.variables[name] for path in paths]
                is_shared = all(value is values[0] for value in values)
                variables[name] = values[0] if is_shared else each_leaf(receive, *values)
        for path in paths:
            builder.position_at_end(path.block)
            builder.branch(meeting)
    builder.position_at_end(meeting)
    return variables


def weave(turns: Sequence[Callable[[], None]]) -> None:
    """Write turns of a loop, and then deal out their instructions in rotation, each after its operands."""
    builder = BUILDER.get()
    queues: list[deque[Any]] = []
    block, start = builder.block, len(builder.block.instructions)
    for turn in turns:
        turn()
        if builder.block is not block:
            raise TypeError("a loop whose turns run abreast cannot branch: use `where`, `read` and `write`")
        queues.append(deque(block.instructions[start + sum(map(len, queues)) :]))
    waiting = set(map(id, block.instructions[start:]))
    del block.instructions[start:]
    while waiting:
        for queue in queues:
            if queue and waiting.isdisjoint(map(id, queue[0].operands)):
                waiting.remove(id(queue[0]))
                block.instructions.append(queue.popleft())


def _enter(header: Any, carried: Variables, variables: Variables) -> None:
    """Jump to the start of a loop, and hand over the variables that it carries."""
    builder = BUILDER.get()

    def hand_over(phi: Any, leaf: Any) -> None:
        if isinstance(phi, Value):
            phi.ir.add_incoming(convert(leaf, phi.type), builder.block)

    for name, phis in carried.items():
        each_leaf(hand_over, phis, variables[name])
    builder.branch(header)


def _widened(carried: Variables, after: Variables) -> Variables:
    """Stand-ins for the variables, with types that also hold their values after a turn."""
    wider = {}
    for name, before in carried.items():
        with suppress(KeyError, MismatchError):
            wider[name] = each_leaf(_common, before, after[name])
    return wider


def repeat(turn: Callable[[Variables], Variables | None], variables: Variables, assigned: set[str]) -> None:
    """Write a loop. `turn` writes its body, and returns the variables with which it starts again, if it does.

    The types at the start are first taken to be those before the loop. If a turn widens one, as from 0 to a
    float, the loop is erased and written again.
    """
    builder = BUILDER.get()
    before, blocks = builder.block, builder.function.blocks
    length, count = len(before.instructions), len(blocks)
    kinds = {name: each_leaf(as_register, value) for name, value in variables.items() if name in assigned}
    fixed = {name: value for name, value in variables.items() if name not in assigned}
    while True:
        builder.position_at_end(header := builder.append_basic_block())
        carried = {
            name: with_registers(kind, [builder.phi(x.type) for x in registers(kind)])
            for name, kind in kinds.items()
        }
        builder.position_at_end(before)
        _enter(header, carried, variables)
        builder.position_at_end(header)
        if (after := turn(fixed | carried)) is None:
            return
        kinds = _widened(carried, after)
        if repr(kinds) == repr(carried):
            _enter(header, carried, after)
            return
        del before.instructions[length:], blocks[count:]
        before.terminator = None
