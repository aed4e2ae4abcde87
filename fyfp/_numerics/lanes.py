"""As many numbers at a time as the processor's vector registers hold.

Uncompiled, `Lanes` is a short NumPy array of float64 or float32. Compiled, it is a register. Both give the
same bits. LLVM vectorises long elementwise loops unaided, but not a compensated sum or a maximum, and it
would widen float32 at every Python literal. Beside lanes, a literal takes their format.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from fyfp._core import Array, Floats
from fyfp._numerics.compiler import vectors
from fyfp._numerics.compiler.arrays import Abreast
from fyfp._numerics.compiler.rules import compiles_to
from fyfp._numerics.constants import FLOAT32, FLOAT64, constants_of
from fyfp._numerics.jit import inlined
from fyfp._numerics.processor import FUSES

# Arithmetic, comparisons, abs and np.sqrt work lane by lane. Most functions take one float64 too.
Lanes: TypeAlias = Any
LINE = 16  # So many entries of either format fill whole cache lines.
WIDTH = FLOAT64.width  # For code that knows no other format.


@inlined
def starts(row: Array) -> range:
    """Where each vector of a row starts."""
    return range(0, len(row), constants_of(row).width)


@compiles_to(Abreast)
def abreast(together: int, indices: range) -> range:
    """For speed, a range over which a loop takes so many turns at once. The results are the same.

    A processor looks only some dozens of instructions ahead, so it idles in a long chain of them, such as a
    polynomial, unless those of other turns lie in between. Too many turns run out of registers. The loop must
    not branch, as `load` and `store` do, and no turn may read or change what another writes to an array.
    """
    return indices


@compiles_to(vectors.lanes)
def lanes(x: float, like: Any = None) -> Lanes:
    """The number x in every lane: as a float64, or in the format of the lanes or the array `like`."""
    return np.full(constants_of(like).width, x, getattr(like, "dtype", np.float64))


@compiles_to(vectors.load)
def load(row: Array, start: int, fill: Lanes) -> Lanes:
    """The entries of a contiguous row from `start`, with `fill` past its end."""
    x = lanes(fill, row)
    entries = row[start : start + len(x)]
    x[: len(entries)] = entries
    return x


@compiles_to(vectors.store)
def store(row: Array, start: int, x: Lanes) -> None:
    """Write as many of the lanes as fit, from `start`."""
    entries = row[start : start + constants_of(row).width]
    entries[:] = lanes(x, row)[: len(entries)]


@compiles_to(vectors.read)
def read(row: Array, start: int) -> Lanes:
    """`load` without its test for the end of the row, where all the lanes are known to lie inside."""
    return row[start : start + constants_of(row).width].reshape(constants_of(row).width).copy()


@compiles_to(vectors.write)
def write(row: Array, start: int, x: Lanes) -> None:
    """The same for `store`."""
    row[start : start + constants_of(row).width] = lanes(x, row)


@compiles_to(vectors.transpose)
def transpose(source: Array, start: int, step: int, target: Array, to: int, stride: int) -> None:
    """Read a square of vectors that lie `step` apart, and write its transpose. The indices are flat."""
    n = np.arange(constants_of(source).width)
    target.flat[to + stride * n[:, None] + n] = source.flat[start + step * n + n[:, None]]


@compiles_to(vectors.aligned)
def aligned(memory: Array) -> Array:
    """For speed, memory from where a cache line starts. Fewer than `LINE` entries are given up."""
    return memory


@compiles_to(vectors.prefetch)
def prefetch(row: Array, index: int) -> None:
    """Start bringing row[index] into the cache. This is only a hint, so the index may lie past the end."""


@compiles_to(vectors.positions)
def positions(start: int) -> Lanes:
    """The indices of the entries that `load` reads from `start`, as float64."""
    return start + np.arange(float(WIDTH))


@compiles_to(vectors.where)
def where(condition: Any, a: Lanes, b: Lanes) -> Lanes:
    """a where the condition holds and b elsewhere, without a branch."""
    dtype = np.float32 if np.size(condition) == FLOAT32.width else np.float64
    return np.asarray(np.where(condition, a, b), dtype)[()]


def _fused(a: float, b: float, c: float) -> float:
    """a·b + c with one rounding, as the division of two integers has."""
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (i, m), (j, n), (k, q) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    numerator = i * j * q + k * m * n
    try:
        return numerator / (m * n * q)
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf


def _fused_float32(a: Array, b: Array, c: Array) -> Array:
    """The product is exact in float64. Its sum is rounded to odd there, so that it can be rounded again."""
    product = a.astype(np.float64) * b
    rounded = product + c
    lost = (product - (rounded - (rounded - product))) + (c - (rounded - product))
    moves = (abs(lost) > 0) & (rounded.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(rounded, np.copysign(np.inf, lost)), rounded).astype(np.float32)


@compiles_to(vectors.multiply_add)
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a·b + c, with one rounding where the processor has the instruction."""
    plain = a * b + c
    if not FUSES:
        return plain
    if np.ndim(plain) == 0:
        return np.float64(_fused(float(a), float(b), float(c)))
    operands = (lanes(x, plain) for x in (a, b, c))
    if plain.dtype == np.float32:
        return _fused_float32(*operands)
    return np.array(list(map(_fused, *(x.tolist() for x in operands))))


@compiles_to(vectors.product_error)
def product_error(a: Lanes, b: Lanes, product: Lanes) -> Lanes:
    """Exactly what the float64 `product` lacks of a·b, barring underflow. Uncompiled, by Dekker's halves."""
    a_high, b_high = (x * (2.0**27 + 1) - (x * (2.0**27 + 1) - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@compiles_to(vectors.reinterpret)
def bits(x: Lanes) -> Any:
    """The bits of each number as a signed integer, which has +, -, &, << and >>."""
    return np.asarray(x).view(f"i{np.asarray(x).itemsize}")[()]


@compiles_to(vectors.reinterpret)
def from_bits(n: Any) -> Lanes:
    return n.view(f"f{n.itemsize}")


@compiles_to(vectors.look_up)
def look_up(table: Floats, x: Lanes) -> Lanes:
    """The entries that the last bits of x index, in a table whose length is a power of two."""
    return table[x.view(np.int64) & (len(table) - 1)]


@compiles_to(vectors.rotate)
def rotate(x: Lanes) -> Lanes:
    """Each lane takes the number of the next."""
    return np.roll(x, -1)


@compiles_to(vectors.lane_sum)
def lane_sum(x: Lanes) -> float:
    """The sum of the lanes, by halves, in their format. The result is then widened."""
    while half := len(x) // 2:
        x = x[:half] + x[half:]
    return np.float64(x[0])


@compiles_to(vectors.lane_max)
def lane_max(x: Lanes) -> float:
    while half := len(x) // 2:
        x = np.where(x[:half] > x[half:], x[:half], x[half:])
    return np.float64(x[0])


@compiles_to(vectors.any_lane)
def any_lane(condition: Any) -> bool:
    return bool(np.any(condition))


@compiles_to(vectors.lane_bits)
def lane_bits(condition: Any) -> int:
    """An integer whose bit i says whether the condition holds in lane i."""
    return sum(1 << i for i in np.flatnonzero(condition).tolist())


@compiles_to(vectors.lowest_bit)
def lowest_bit(n: int) -> int:
    """The place of the lowest bit that is set in an integer other than 0."""
    return (n & -n).bit_length() - 1
