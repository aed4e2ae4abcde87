"""The rules behind `lanes`: the instructions that work on a whole vector register."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from fyfp._numerics.compiler.arrays import View
from fyfp._numerics.compiler.literals import BYTES, CACHE_LINE, hidden
from fyfp._numerics.compiler.values import (
    BOOL,
    BUILDER,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    Value,
    as_register,
    call,
    common_type,
    convert,
    element_of,
    intrinsic,
    shuffle,
    suffix,
    type_of,
)
from fyfp._numerics.processor import FUSES, VECTOR_BITS

_DOUBLES, _FLOATS = ir.VectorType(DOUBLE, VECTOR_BITS // 64), ir.VectorType(FLOAT, VECTOR_BITS // 32)
_TWINS = {DOUBLE: INT64, INT64: DOUBLE, FLOAT: INT32, INT32: FLOAT}
_ALIGNMENT = 4  # Bytes. A vector may start at any entry.


def _lanes_like(like: Any) -> Any:
    return _FLOATS if getattr(like, "dtype", None) == "float32" else _DOUBLES


def lanes(x: Any, like: Any = None) -> Value:
    return Value(convert(x, _lanes_like(like)))


def _address(array: View, index: Any) -> Any:
    """Where the vector lies that starts at a flat index."""
    if array.strides is not None:
        raise TypeError("lanes can be read and written only in a contiguous array")
    return BUILDER.get().bitcast(array.address(index), _lanes_like(array).as_pointer())


def read(row: View, start: Any) -> Value:
    return Value(BUILDER.get().load(_address(row, start), align=_ALIGNMENT))


def _store_all(vector: Any, address: Any) -> None:
    if isinstance(vector, ir.SelectInstr):
        # If some lanes keep what was read from there, LLVM would use a masked store, which is slow on AMD.
        address = hidden(BUILDER.get(), address, stays=False)
    BUILDER.get().store(vector, address, align=_ALIGNMENT)


def write(row: View, start: Any, x: Any) -> None:
    _store_all(lanes(x, row).ir, _address(row, start))


def _first_lanes(count: Any, width: int) -> Any:
    return (Value(ir.VectorType(INT32, width)(list(range(width)))) < count).ir


def load(row: View, start: Any, fill: Any) -> Value:
    builder, kind, address, left = BUILDER.get(), _lanes_like(row), _address(row, start), row.size - start
    with builder.if_else(convert(left >= kind.count, BOOL), likely=True) as (whole, part):
        with whole:
            all_lanes = builder.load(address, align=_ALIGNMENT), builder.block
        with part:
            operands = address, INT32(_ALIGNMENT), _first_lanes(left, kind.count), convert(fill, kind)
            some_lanes = call(f"llvm.masked.load.{suffix(kind)}.p0", kind, *operands), builder.block
    loaded = builder.phi(kind)
    loaded.add_incoming(*all_lanes)
    loaded.add_incoming(*some_lanes)
    return Value(loaded)


def store(row: View, start: Any, x: Any) -> None:
    builder, vector, address, left = BUILDER.get(), lanes(x, row).ir, _address(row, start), row.size - start
    with builder.if_else(convert(left >= vector.type.count, BOOL), likely=True) as (whole, part):
        with whole:
            _store_all(vector, address)
        with part:
            operands = vector, address, INT32(_ALIGNMENT), _first_lanes(left, vector.type.count)
            call(f"llvm.masked.store.{suffix(vector.type)}.p0", ir.VoidType(), *operands)


def transpose(source: View, start: Any, step: Any, target: View, to: Any, stride: Any) -> None:
    width = _lanes_like(source).count
    rows = [read(source, start + n * step).ir for n in range(width)]
    for d in (1 << bit for bit in range(width.bit_length() - 1)):  # Swap the off-diagonal d×d squares.
        upper = [width + i - d if i & d else i for i in range(width)]
        rows = [shuffle(rows[n & ~d], [i + (n & d) for i in upper], rows[n | d]) for n in range(width)]
    for n, row in enumerate(rows):
        write(target, to + n * stride, Value(row))


def aligned(memory: View) -> Any:
    past = Value(BUILDER.get().ptrtoint(memory.data.ir, INT64))
    return memory[(-past & (CACHE_LINE - 1)) // memory.itemsize :]


def prefetch(row: View, index: Any) -> None:
    address = BUILDER.get().bitcast(row.address(index), BYTES)
    # A read, of data, to be kept close.
    call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


def positions(start: Any) -> Any:
    return Value(_DOUBLES([float(lane) for lane in range(_DOUBLES.count)])) + start


def where(condition: Any, a: Any, b: Any) -> Value:
    mask = as_register(condition)
    if isinstance(mask.type, ir.VectorType):
        kind = _FLOATS if mask.type.count == _FLOATS.count else _DOUBLES
    else:
        kind = common_type([a, b, as_register(0.0)])
    return Value(BUILDER.get().select(mask.ir, convert(a, kind), convert(b, kind)))


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    # llvm.fmuladd would leave the choice to the compiler, and the uncompiled kernels could not follow it.
    return intrinsic("fma", a, b, c) if FUSES else a * b + c


def product_error(a: Any, b: Any, product: Any) -> Value:
    return intrinsic("fma", a, b, -product)  # A processor without the instruction calls the C library.


def reinterpret(x: Any) -> Value:
    """The bits of floats as integers, or the reverse."""
    kind = type_of(x)
    twin = _TWINS[element_of(kind)]
    target = ir.VectorType(twin, kind.count) if isinstance(kind, ir.VectorType) else twin
    return Value(BUILDER.get().bitcast(convert(x, kind), target))


def look_up(table: View, x: Value) -> Value:
    builder, indices, found = BUILDER.get(), reinterpret(x) & (table.size - 1), x.type(None)
    for lane in map(INT32, range(x.type.count)):
        entry = builder.load(table.address(Value(builder.extract_element(indices.ir, lane))))
        found = builder.insert_element(found, entry, lane)
    return Value(found)


def rotate(x: Value) -> Value:
    return Value(shuffle(x.ir, [*range(1, x.type.count), 0]))


def _fold(combine: Callable[[Any, Any], Any], x: Any) -> Value:
    while half := x.type.count // 2:
        x = combine(*(Value(shuffle(x.ir, list(range(at, at + half)))) for at in (0, half)))
    return Value(convert(Value(BUILDER.get().extract_element(x.ir, INT32(0))), DOUBLE))


def lane_sum(x: Value) -> Value:
    return _fold(lambda a, b: a + b, x)


def lane_max(x: Value) -> Value:
    return _fold(lambda a, b: Value(BUILDER.get().select((a > b).ir, a.ir, b.ir)), x)


def lane_bits(mask: Any) -> Value:
    builder = BUILDER.get()
    return Value(builder.zext(builder.bitcast(mask.ir, ir.IntType(mask.type.count)), INT64), natural=True)


def any_lane(mask: Any) -> Any:
    return lane_bits(mask) != 0 if isinstance(type_of(mask), ir.VectorType) else mask


def lowest_bit(n: Any) -> Value:
    return Value(call("llvm.cttz.i64", INT64, convert(n, INT64), BOOL(1)), natural=True)
