"""Constant lanes, kept in one table whose address every compiled function is given.

In code that may be loaded anywhere, LLVM spends an instruction and a register on the address of each
constant, and a polynomial runs out of registers. An entry of this table is an operand of the instruction that
uses it.
"""

from typing import Any

from llvmlite import ir

from fyfp._core import Array

BYTES = ir.IntType(8).as_pointer()
CACHE_LINE = 64  # Bytes


def stored(module: Any, content: bytes) -> Any:
    """The address of some bytes, which become part of the code."""
    kind = ir.ArrayType(ir.IntType(8), len(content))
    copy = ir.GlobalVariable(module, kind, module.get_unique_name("fyfp.constant"))
    copy.initializer, copy.global_constant = kind(bytearray(content)), True
    copy.linkage, copy.unnamed_addr, copy.align = "internal", True, CACHE_LINE
    return copy.bitcast(BYTES)


def _offsets(module: Any) -> dict[bytes, int]:
    offsets: dict[bytes, int] = vars(module).setdefault("literals", {})
    return offsets


def hidden(builder: Any, address: Any, stays: bool) -> Any:
    """An address that has passed through empty assembly, so that LLVM cannot see through it.

    If it `stays`, that is also not moved out of a loop.
    """
    return builder.asm(
        ir.FunctionType(address.type, [address.type]), "", "=r,0", [address], side_effect=stays
    )


def _table_here(builder: Any) -> Any:
    """The table's address, hidden anew in each block.

    Otherwise LLVM reads a loop's constants before it, runs out of registers, and copies them to the stack.
    """
    found = vars(builder.block).get("table")
    if not any(x is found for x in builder.block.instructions):  # It may have been erased with a loop.
        found = builder.block.table = hidden(builder, builder.function.args[0], stays=True)
    return found


def load(builder: Any, entries: Array, kind: Any) -> Any:
    """A vector from the table, which is the first argument of the function that is being written."""
    offsets = _offsets(builder.module)
    offset = offsets.setdefault(entries.tobytes(), len(offsets) * entries.nbytes)
    address = builder.gep(_table_here(builder), [ir.IntType(64)(offset)])
    vector = builder.load(builder.bitcast(address, kind.as_pointer()), align=entries.nbytes)
    vector.set_metadata("invariant.load", builder.module.add_metadata([]))
    return vector


def table(builder: Any) -> Any:
    """The address of the finished table."""
    return hidden(builder, stored(builder.module, b"".join(_offsets(builder.module))), stays=False)
