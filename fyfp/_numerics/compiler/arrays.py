"""Arrays and ranges whose extents are known only when the kernel runs."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fyfp._core import Array
from fyfp._numerics.compiler import literals
from fyfp._numerics.compiler.values import (
    BOOL,
    BUILDER,
    DOUBLE,
    FLOAT,
    INT64,
    Composite,
    Value,
    common_type,
    convert,
    is_natural,
    select,
)


@dataclass(frozen=True)
class Range(Composite):
    start: Any
    stop: Any
    step: Any

    def item(self, i: Any) -> Any:
        """The counter inside the loop. If it falls to a stop of -1 or more, it is not negative there."""
        falls = isinstance(self.step, int) and self.step < 0
        return natural(i) if falls and is_natural(self.stop + 1) else i

    def goes_on(self, i: Any) -> Any:
        return i < self.stop if is_natural(self.step) else select(self.step > 0, i < self.stop, i > self.stop)


class Abreast(NamedTuple):
    """A range whose loop takes several turns at once: see `lanes.abreast`."""

    together: int
    indices: Range


def natural(n: Any) -> Any:
    """An integer, with the promise that it is not negative."""
    return Value(convert(n, INT64), natural=True) if isinstance(n, Value) else n


def _stored_as(dtype: Any) -> Any:
    return {"float32": FLOAT, "float64": DOUBLE}.get(dtype.name) or ir.IntType(8 * dtype.itemsize)


def _position(i: Any, length: Any) -> Any:
    """An index, counted from the start."""
    if common_type([i, 0]) != INT64:
        raise TypeError(f"the index {i!r} is not an integer")
    return i if is_natural(i) else natural(select(i < 0, i + length, i))


def _bound(i: Any, length: Any) -> Any:
    """An end of a slice, cut back to the array."""
    if not is_natural(i):
        i = select(i < 0, select(i + length < 0, 0, i + length), i)
    return natural(select(i < length, i, length))


def _times(a: Any, b: Any) -> Any:
    return a if isinstance(b, int) and b == 1 else a * b


@dataclass(frozen=True)
class View(Composite):
    """An array. Its strides count entries, and are None if it is contiguous."""

    data: Value
    dtype: Any
    shape: tuple[Any, ...]
    strides: tuple[Any, ...] | None = None

    __iter__ = None  # Or else Python would index it without end.

    @classmethod
    def of_constant(cls, array: Array) -> "View":
        """A copy of an array, which becomes part of the code."""
        address = literals.stored(BUILDER.get().module, array.tobytes())
        return cls(Value(address), np.dtype("u1"), array.shape)._as(array.dtype)

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    @property
    def size(self) -> Any:
        return math.prod(self.shape[1:], start=self.shape[0])

    @property
    def flat(self) -> "View":
        return self.reshape(self.size)

    def reshape(self, *shape: Any) -> "View":
        if self.strides is not None:
            raise TypeError("this array is not contiguous")
        return View(self.data, self.dtype, tuple(map(natural, shape)))

    def view(self, dtype: Any) -> "View":
        if np.dtype(dtype).itemsize != self.itemsize:
            raise TypeError(f"{self.dtype} and {np.dtype(dtype)} differ in size")
        return self._as(np.dtype(dtype))

    def _as(self, dtype: Any) -> "View":
        data = BUILDER.get().bitcast(self.data.ir, _stored_as(dtype).as_pointer())
        return View(Value(data), dtype, self.shape, self.strides)

    def address(self, offset: Any) -> Any:
        return BUILDER.get().gep(self.data.ir, [convert(offset, INT64)])

    def _stride(self, axis: int) -> Any:
        if self.strides is not None:
            return self.strides[axis]
        return _times(self.shape[axis + 1], self._stride(axis + 1)) if axis + 1 < len(self.shape) else 1

    def part(self, index: Any) -> "View":
        """What an index selects. One entry has no axes."""
        indices = index if isinstance(index, tuple) else (index,)
        lengths: dict[int, Any] = {}  # Of the axes that remain.
        offsets, is_contiguous = [], self.strides is None
        for axis, i in enumerate(indices):
            length, is_contiguous = self.shape[axis], is_contiguous and not lengths
            if not isinstance(i, slice):
                offsets.append(_times(_position(i, length), self._stride(axis)))
                continue
            if i.step is not None:
                raise TypeError("a kernel's slice of an array cannot have a step")
            lengths[axis] = length if i.stop is None else _bound(i.stop, length)
            if i.start is not None:
                start = _bound(i.start if is_natural(i.start) else _bound(i.start, length), lengths[axis])
                lengths[axis] = natural(lengths[axis] - start)
                offsets.append(_times(start, self._stride(axis)))
        lengths |= {axis: self.shape[axis] for axis in range(len(indices), len(self.shape))}
        data = Value(self.address(sum(offsets[1:], offsets[0]))) if offsets else self.data
        strides = None if is_contiguous else tuple(map(self._stride, lengths))
        return View(data, self.dtype, tuple(lengths.values()), strides)

    def __getitem__(self, index: Any) -> Any:
        if (part := self.part(index)).shape:
            return part
        entry = Value(BUILDER.get().load(part.data.ir))
        if self.dtype.kind == "u":
            return Value(BUILDER.get().zext(entry.ir, INT64), natural=True)
        return Value(convert(entry, {"b": BOOL, "i": INT64, "f": entry.type}[self.dtype.kind]))

    def put(self, x: Any) -> None:
        """Store a number in a part that is one entry."""
        entry = Value(convert(x, BOOL)) if self.dtype.kind == "b" else x
        BUILDER.get().store(convert(entry, _stored_as(self.dtype)), self.data.ir)
