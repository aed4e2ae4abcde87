"""Compiled, each part of Python that a kernel may use means what it means to Python."""

import itertools
import math
from typing import NamedTuple

import numba
import numpy as np
import pytest

from fyfp._numerics.jit import INTEGER, Driver, inlined, kernel, reads, writes
from fyfp._numerics.lanes import abreast

TABLE = np.array([[3, -1], [4, -1], [5, -9]], np.int32)
EDGES = np.array([-np.inf, -2.5, -0.0, 0.0, 1e-310, 0.5, 3.0, np.inf, np.nan])

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


class Pair(NamedTuple):
    part: np.ndarray
    count: int


@kernel
def first_above(x, level=1.0):
    for i in range(len(x)):
        if x[i] > level:
            return Pair(x[i:], i)
    return Pair(x[:0], -1)


@inlined
def sign_of(n):
    if n < 0:
        return -1
    return 0.5 if n == 0 else True


def integers(_x, a, b, out):
    out[0], out[1] = (a // b, a % b) if b else (0, 0)
    out[2], out[3], out[4] = abs(a) >> 1, (a & b) ^ (~a | 2), (a < b) + (a == b) + (not a)
    out[5], out[6], out[7] = min(a, b, 1), max((a, b)), a / 4
    out[8], out[9], out[10] = a and b, a or b or 7, -2 < a <= b < 3
    out[11], out[12], out[13] = sign_of(a), TABLE[a % 3, -1], max(a, 0) // 2 + int(0.7 * b)


def floats(_x, a, b, out):
    u, v = EDGES[a], EDGES[b]
    out[0], out[1], out[2], out[3] = min(u, v), max(u, v), u != v, -u
    out[4], out[5], out[6], out[7] = (
        np.sign(u),
        np.isnan(u) + 2 * np.isfinite(v),
        bool(u),
        np.floor(u) + np.ceil(v),
    )
    out[8], out[9] = math.frexp(u) if np.isfinite(u) else (0, 0)
    out[10], out[11], out[12] = math.ldexp(u, b), np.float32(u) * 0.1, np.float32(u) * v
    out[13], out[14] = np.rint(u) + abs(v) ** 2, sum(u * v for u in (u, 2.0)) + u


def slices(x, a, b, out):
    out[0], out[1], out[2] = len(x[a:b]), len(x[a:]), len(x[:b])
    for n, part in enumerate((x[a:b, 1], x[1, a:b], x[:, a:b][2], x[a:, 1:][:b, -1])):
        for entry in part:
            out[3 + n] = 3 * out[3 + n] + entry
    out[7], out[8] = x[a, b], x.flat[a] + x.size
    out[9:12] = x[:3, b]
    out[12:][a:b] = 5


def paths(x, a, b, out):
    total, least, turns = 0, 0, 0  # The first becomes a float in the loop, and the second negative.
    for i in range(a, 2 * b, 1 if a < b else -2):
        if i == 1:
            continue
        for j in range(3):
            if i + j == 5:
                break
            total += x[j, 0] * i
        least = min(least, i)
    while True:
        turns += 1
        if turns > a:
            last = turns * b
            break
    for step in (1, 2, 3):
        if step == a:
            continue
        if step == b:
            break
        turns *= step + 1
    found = first_above(x[0], level=a)
    part, count = first_above(x[b])
    out[0], out[1], out[2], out[3] = total, x[0, least // 3], turns, last
    out[4], out[5], out[6] = found.count, len(found.part), part[0] if count >= 0 else np.nan


def woven(x, a, b, out):
    total, before = 0.0, 1.0
    for i in abreast(3, range(a + 6, b + 9, 1 if a < b + 3 else -2)):
        out[i] = out[i] + x.flat[i] * before
        total = 3 * total + out[i]
        before = total - i  # The next turn needs this at its start.
    out[15] = total


def both(loop, a, b):
    x = np.random.default_rng(0).normal(size=(7, 6))
    compiled, plain = np.zeros((2, 16))
    loop(x, a, b, compiled)
    loop._plain(x, a, b, plain)
    return compiled, plain


def driver(loop):
    return Driver(loop, reads(2), INTEGER, INTEGER, writes(1))


@pytest.mark.parametrize("loop", [integers, floats, slices, paths, woven])
def test_compiled_code_gives_pythons_results(loop):
    compiled = driver(loop)
    for a, b in itertools.product(range(-6, 6), repeat=2):
        np.testing.assert_equal(*(found.tolist() for found in both(compiled, a, b)), f"a = {a}, b = {b}")
    assert compiled.compiled is not None


def unset(_x, a, _b, out):
    if a:
        value = 1.0
    out[0] = value


def two_types(x, a, _b, out):
    out[0] = x if a else a


def foreign(_x, a, _b, out):
    out[0] = sorted((a, 1))[0]


def comprehension(_x, _a, _b, out):
    out[0] = sum([2 * n for n in (1, 2)])


def stepped(x, _a, _b, out):
    out[0] = len(x[::2])


def branching(x, _a, _b, out):
    for i in abreast(2, range(4)):
        if x[i, 0] > 0:
            out[i] = 1.0


def unannounced(_x, a, _b, _out):
    return a


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        (unset, "(?s)value does not have a value .*test_compiler.py:"),
        (two_types, "no common type"),
        (foreign, "not known while compiling"),
        (comprehension, "a kernel cannot hold"),
        (stepped, "cannot have a step"),
        (branching, "abreast cannot branch"),
        (unannounced, "must be annotated"),
        (lambda _x, _a, _b, _out: None, "must be defined with `def`"),
    ],
)
def test_what_cannot_be_compiled_is_refused_with_its_cause(loop, message):
    with pytest.raises((TypeError, NameError, NotImplementedError, OSError), match=message):
        both(driver(loop), 1, 1)
