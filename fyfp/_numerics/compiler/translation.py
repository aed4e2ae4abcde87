"""Run a kernel's syntax tree on symbolic values, and so write it in LLVM's instructions."""

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from fyfp._numerics import sources
from fyfp._numerics.compiler import literals
from fyfp._numerics.compiler.arrays import Abreast, Range, View
from fyfp._numerics.compiler.literals import BYTES
from fyfp._numerics.compiler.paths import Path, Variables, fork, join, repeat, weave
from fyfp._numerics.compiler.rules import RULES, slot
from fyfp._numerics.compiler.values import (
    BOOL,
    BUILDER,
    Value,
    as_register,
    convert,
    each_leaf,
    registers,
    with_registers,
)

_RESULT = "the result"  # A variable that no kernel can name.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: lambda x: ~Value(convert(x, BOOL)) if isinstance(x, Value) else not x,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}


def inline(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Write the body of a function here, and return its result."""
    code = function.__code__
    variables = dict(zip(code.co_varnames, arguments, strict=False))
    if keywords or len(arguments) != code.co_argcount:
        bound = inspect.signature(function).bind(*arguments, **keywords)
        bound.apply_defaults()
        variables = dict(bound.arguments)
    return _Frame(function, variables).run()


def outline(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Write a call of a function, whose body is written once for each combination of types and of flags."""
    caller = BUILDER.get()
    given = each_leaf(
        lambda x: x if isinstance(x, bool) else as_register(x), (arguments, tuple(keywords.items()))
    )
    written = vars(caller.module).setdefault("kernels", {})
    if (key := (function, repr(given))) not in written:
        written[key] = _define(function, given)
    callee, result = written[key]
    is_outermost = not caller.function.name.startswith("fyfp.")
    table = literals.table(caller) if is_outermost else caller.function.args[0]
    room = slot(_packed(result))
    caller.call(callee, [table, caller.bitcast(room, BYTES), *(x.ir for x in registers(given))])
    returned = caller.load(room)
    return with_registers(result, [caller.extract_value(returned, n) for n in range(len(registers(result)))])


def _packed(value: Any) -> Any:
    return ir.LiteralStructType([x.type for x in registers(value)], packed=True)


def _define(function: Any, given: Any) -> tuple[Any, Any]:
    """An LLVM function, and a stand-in for its result. That has no type yet, so it goes through memory."""
    module = BUILDER.get().module
    shape = ir.FunctionType(ir.VoidType(), [BYTES, BYTES, *(x.type for x in registers(given))])
    callee = ir.Function(module, shape, module.get_unique_name(f"fyfp.{function.__name__}"))
    callee.linkage = "internal"
    if any(isinstance(x.type, ir.PointerType) for x in registers(given)):
        callee.attributes.add("noinline")  # Passes over arrays compile twice as fast if they stay apart.
    builder, body = ir.IRBuilder(callee.append_basic_block()), callee.append_basic_block()
    builder.branch(body)  # The first block is kept for slots.
    builder.position_at_end(body)
    token = BUILDER.set(builder)
    try:
        arguments, keywords = with_registers(given, callee.args[2:])
        result = inline(function, *arguments, **dict(keywords))
    finally:
        BUILDER.reset(token)
    packed = _packed(result)(ir.Undefined)
    for n, x in enumerate(registers(result)):
        packed = builder.insert_value(packed, x.ir, n)
    builder.store(packed, builder.bitcast(callee.args[1], packed.type.as_pointer()))
    builder.ret_void()
    return callee, result


@cache
def _assigned_in(node: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}


def _fill(part: Any, x: Any) -> None:
    """The kernel that assigns a number, or an array of as many axes, to a part of an array."""
    for i in range(len(part)):
        part[i] = x[i] if isinstance(x, View) else x


def _constant(x: Any) -> Any:
    return View.of_constant(x) if isinstance(x, np.ndarray) else x


class _Frame:
    """One call. A method takes the node of its name: an expression's gives its value."""

    def __init__(self, function: Any, variables: Variables) -> None:
        self.function, self.variables, self.is_reached = function, variables, True
        self.returns: list[Path] = []
        self.breaks: list[Path] = []
        self.continues: list[Path] = []

    def run(self) -> Any:
        self.block(sources.body(self.function))
        self.returns += self.leave({_RESULT: None})
        return self.result_of(self.returns)

    def visit(self, node: Any) -> Any:
        if (method := getattr(self, type(node).__name__, None)) is None:
            raise NotImplementedError(f"a kernel cannot hold {ast.unparse(node)!r}")
        return method(node)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            try:
                if self.is_reached:
                    self.visit(statement)
            except Exception as error:
                error.add_note(f"while compiling {self.function.__code__.co_filename}:{statement.lineno}")
                raise

    # Paths

    def leave(self, variables: Variables | None = None) -> list[Path]:
        """End the current path, if there is one, so that it can be joined to others."""
        was_reached, self.is_reached = self.is_reached, False
        return [Path(BUILDER.get().block, variables or self.variables)] * was_reached

    def follow(self, paths: list[Path]) -> bool:
        """Go on where paths meet. Say whether there are any."""
        self.variables, self.is_reached = join(paths) or {}, bool(paths)
        return self.is_reached

    def result_of(self, paths: list[Path]) -> Any:
        if _RESULT not in (joined := join(paths) or {}):
            raise TypeError(f"{[path.variables[_RESULT] for path in paths]} have no common type")
        return joined[_RESULT]

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """The value of one of two expressions, of which the other is not evaluated."""
        variables, ends = self.variables, []
        for paths, evaluate in zip(fork(condition, variables), (if_true, if_false), strict=True):
            if self.follow(paths):
                ends += self.leave({_RESULT: evaluate()})
        self.variables, self.is_reached = variables, True
        return self.result_of(ends)

    # Statements

    def Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def AnnAssign(self, node: ast.AnnAssign) -> None:
        self.assign(node.target, self.visit(node.value))

    def AugAssign(self, node: ast.AugAssign) -> None:
        self.assign(node.target, _OPERATORS[type(node.op)](self.visit(node.target), self.visit(node.value)))

    def assign(self, target: Any, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Subscript):
            part = self.visit(target.value).part(self.visit(target.slice))
            inline(_fill, part, value) if part.shape else part.put(value)
        else:
            for member, part in zip(target.elts, value, strict=True):
                self.assign(member, part)

    def Return(self, node: ast.Return) -> None:
        result = node.value and self.visit(node.value)
        self.returns += self.leave({_RESULT: result})

    def Break(self, _node: ast.Break) -> None:
        self.breaks += self.leave()

    def Continue(self, _node: ast.Continue) -> None:
        self.continues += self.leave()

    def If(self, node: ast.If) -> None:
        ends = []
        branches = fork(self.visit(node.test), self.variables)
        for paths, statements in zip(branches, (node.body, node.orelse), strict=True):
            self.follow(paths)
            self.block(statements)
            ends += self.leave()
        self.follow(ends)

    def While(self, node: ast.While) -> None:
        self.loop(node, lambda: self.visit(node.test), lambda: self.body(node))

    def For(self, node: ast.For) -> None:
        items = self.visit(node.iter)
        together, items = items if isinstance(items, Abreast) else (1, items)
        if not isinstance(items, Range | View):
            return self.unroll(node, items)
        indices = items if isinstance(items, Range) else Range(0, items.shape[0], 1)
        counter = f"the counter at {node.lineno}"

        def turn() -> None:
            i = self.variables[counter]
            self.variables[counter] = i + indices.step
            self.assign(node.target, items[i] if isinstance(items, View) else items.item(i))
            self.body(node)

        def has_room() -> Any:
            return indices.goes_on(self.variables[counter] + (together - 1) * indices.step)

        self.variables[counter] = indices.start
        if together > 1:
            self.loop(node, has_room, lambda: weave([turn] * together), counter)
        self.loop(node, lambda: indices.goes_on(self.variables[counter]), turn, counter)
        self.variables.pop(counter, None)

    def body(self, node: ast.For | ast.While) -> None:
        """One turn of a loop, up to where the next would start."""
        if node.orelse:
            raise NotImplementedError("a kernel's loop cannot have an else")
        outer, self.continues = self.continues, []
        self.block(node.body)
        self.follow(self.continues + self.leave())
        self.continues = outer

    def unroll(self, node: ast.For, items: Any) -> None:
        outer, self.breaks = self.breaks, []
        for item in items:
            if self.is_reached:
                self.assign(node.target, item)
                self.body(node)
        self.follow(self.breaks + self.leave())
        self.breaks = outer

    def loop(
        self, node: ast.For | ast.While, test: Callable[[], Any], work: Callable[[], None], *counter: str
    ) -> None:
        outer, returns = self.breaks, self.returns

        def turn(variables: Variables) -> Variables | None:
            # An earlier attempt may have been erased, and its paths with it.
            self.variables, self.is_reached, self.returns = variables, True, list(returns)
            goes_on, self.breaks = fork(test(), variables)
            if self.follow(goes_on):
                work()
            return self.variables if self.is_reached else None

        repeat(turn, self.variables, _assigned_in(node).union(counter))
        self.follow(self.breaks)
        self.breaks = outer

    # Expressions

    def Constant(self, node: ast.Constant) -> Any:
        return node.value

    def Name(self, node: ast.Name) -> Any:
        name, code = node.id, self.function.__code__
        if name in self.variables:
            return self.variables[name]
        if name in code.co_varnames + code.co_cellvars:
            raise NameError(f"{name} does not have a value of one type on every path that leads here")
        if name in code.co_freevars:
            return _constant(self.function.__closure__[code.co_freevars.index(name)].cell_contents)
        known = self.function.__globals__
        return _constant(known[name]) if name in known else getattr(builtins, name)

    def Attribute(self, node: ast.Attribute) -> Any:
        return _constant(getattr(self.visit(node.value), node.attr))

    def each(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        parts = (self.visit(x.value) if isinstance(x, ast.Starred) else [self.visit(x)] for x in nodes)
        return tuple(value for part in parts for value in part)

    def Tuple(self, node: ast.Tuple) -> Any:
        return self.each(node.elts)

    def GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        (clause,), outer, items = node.generators, self.variables, []
        if clause.ifs:
            raise NotImplementedError(f"a kernel cannot hold {ast.unparse(node)!r}")
        for item in self.visit(clause.iter):
            self.variables = dict(outer)
            self.assign(clause.target, item)
            items.append(self.visit(node.elt))
        self.variables = outer
        return iter(items)

    def Slice(self, node: ast.Slice) -> Any:
        return slice(*(x and self.visit(x) for x in (node.lower, node.upper, node.step)))

    def Subscript(self, node: ast.Subscript) -> Any:
        return self.visit(node.value)[self.visit(node.slice)]

    def UnaryOp(self, node: ast.UnaryOp) -> Any:
        return _OPERATORS[type(node.op)](self.visit(node.operand))

    def BinOp(self, node: ast.BinOp) -> Any:
        return _OPERATORS[type(node.op)](self.visit(node.left), self.visit(node.right))

    def IfExp(self, node: ast.IfExp) -> Any:
        return self.choose(
            self.visit(node.test), lambda: self.visit(node.body), lambda: self.visit(node.orelse)
        )

    def BoolOp(self, node: ast.BoolOp, n: int = 0) -> Any:
        first = self.visit(node.values[n])
        if n + 1 == len(node.values):
            return first
        if isinstance(node.op, ast.And):
            return self.choose(first, lambda: self.BoolOp(node, n + 1), lambda: first)
        return self.choose(first, lambda: first, lambda: self.BoolOp(node, n + 1))

    def Compare(self, node: ast.Compare) -> Any:
        def from_link(n: int, left: Any) -> Any:
            right = self.visit(node.comparators[n])
            holds = _OPERATORS[type(node.ops[n])](left, right)
            if n + 1 == len(node.ops):
                return holds
            return self.choose(holds, lambda: from_link(n + 1, right), lambda: False)

        return from_link(0, self.visit(node.left))

    def Call(self, node: ast.Call) -> Any:
        function, arguments = self.visit(node.func), self.each(node.args)
        keywords = {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}
        return RULES.get(function, function)(*arguments, **keywords)
