"""The best chain of the entropy Σ a·log a from a prediction p to a target y, by Newton's method.

With a₀ = p, aₙ = y and uᵢ = log(aᵢ/aᵢ₋₁), the objective is Σ ⟨y - aᵢ, uᵢ⟩, and it is stationary where

    exp(uᵢ₊₁) - 1 = uᵢ + λᵢ        for 0 < i < n.

On the simplex λᵢ keeps the sum of aᵢ at 1; elsewhere it is 0. A class's mass is max(y, p), and its unknowns
are hᵢ = ½·log(aᵢ/mass). They are small near the optimum, and stay in range when y or p does not.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fyfp._core import Floats
from fyfp._numerics.constants import FLOAT64
from fyfp._numerics.elementary import LN2, exp, exp_and_expm1, log, log1p, rough_log1p
from fyfp._numerics.jit import inlined, kernel
from fyfp._numerics.lanes import (
    LINE,
    WIDTH,
    Lanes,
    aligned,
    any_lane,
    lane_max,
    lanes,
    look_up,
    multiply_add,
    read,
    starts,
    where,
    write,
)
from fyfp._numerics.reductions import add, empty_sum, larger, settled, smaller
from fyfp.regularizers._chains.springs import (
    Springs,
    backwards,
    over_classes,
    points,
    relax,
    relax_on_simplex,
    stiffen,
)

_MAX_STEPS = 100
_NEGLIGIBLE = 1e-17  # As an error in log a.
_FINEST, _COARSEST = 1e-10, 0.03  # The linear solver's relative tolerances.
# The first guess has a table in sign(g)·log(1 + n·|g|), for the gap g = log(y/p). Beyond it nothing changes.
_ENTRIES, _PER_UNIT, _WIDEST = 1024, 25.0, 20.0


class Chain(NamedTuple):
    """The chains of a strip. Arrays have the axes of those in `Springs`."""

    springs: Springs
    half_gap: Floats  # ½·log(y/p), since twice this may overflow. It is -inf where y = 0.
    h: Floats
    rise: Floats  # w - 1 = exp(2h) - 1
    multipliers: Floats


def memory_for(order: int, length: int) -> Floats:
    """Room for a chain whose strip has up to this length."""
    return np.empty((3 + 7 * (order + 1)) * length + 5 * (order + 1) * WIDTH + LINE)


@inlined
def chain_in(memory: Floats, order: int, length: int, across: bool) -> Chain:
    memory, first, second = aligned(memory), 3 * length, (3 + 7 * (order + 1)) * length
    a, b = memory[:first].reshape(3, length), memory[first:second].reshape(7, order + 1, length)
    c = memory[second : second + 5 * (order + 1) * WIDTH].reshape(5, order + 1, WIDTH)
    springs = Springs(across, a[0], a[1], b[0], b[1], b[2], b[3], b[4], c[0], c[1], c[2], c[3])
    return Chain(springs, a[2], b[5], b[6], c[4])


@lru_cache(maxsize=64)
def shares(order: int) -> Floats:
    """The table of the share of a gap that the largest step takes, in a chain with no multipliers."""
    largest = np.sinh(np.linspace(-_WIDEST, _WIDEST, _ENTRIES)) / order
    step, gap = largest, np.zeros(_ENTRIES)
    for _ in range(order):
        step, gap = np.where(step > 0, np.log1p(abs(step)), np.expm1(-abs(step))), gap + step
    places = (np.arange(_ENTRIES) - _ENTRIES // 2) / _PER_UNIT
    return np.interp(places, np.sign(gap) * np.log1p(order * abs(gap)), largest / gap)


@inlined
def _largest_step(half_gap: Lanes, order: int, table: Floats) -> Lanes:
    reach = smaller(rough_log1p(smaller(abs(half_gap), 1e20) * (2.0 * order)), _WIDEST)
    place = multiply_add(where(half_gap > 0.0, reach, -reach), _PER_UNIT, float(_ENTRIES // 2))
    index = (place - 0.5) + FLOAT64.rounder
    below, above = look_up(table, index), look_up(table, index + 1.0)
    return 2.0 * half_gap * multiply_add(place - (index - FLOAT64.rounder), above - below, below)


@kernel
def _guess(chain: Chain, table: Floats) -> None:
    """The chain with no multipliers, to about three digits.

    Its steps rise from the first or fall to the last, and are found from that end, where they are stable.
    """
    h, order = chain.h, len(chain.h) - 1
    rises, falls, running = chain.springs.left, chain.springs.right, chain.springs.running
    for c in starts(running):
        half_gap = read(chain.half_gap, c)
        largest = _largest_step(half_gap, order, table)
        second = log1p(larger(largest, 0.0))
        if any_lane(largest > FLOAT64.large):
            second = where(largest > FLOAT64.large, log(abs(half_gap)) + LN2, second)
        write(rises[2], c, second)
        write(falls[order], c, larger(smaller(largest, 0.0), FLOAT64.least_exponent))
        write(h[0], c, 0.0 - larger(half_gap, 0.0))
        write(h[order], c, smaller(half_gap, 0.0))
    for i in range(2, order):
        for c in starts(running):
            write(rises[i + 1], c, log1p(read(rises[i], c)))
    for i in backwards(chain.springs):
        for c in starts(running):
            write(falls[i], c, exp_and_expm1(read(falls[i + 1], c))[1])
    running[:] = 0.0
    for i in points(chain.springs):
        for c in starts(running):
            write(running, c, multiply_add(0.5, read(falls[i], c), read(running, c)))
            write(h[i], c, read(running, c))
    running[:] = 0.0
    for i in backwards(chain.springs):
        for c in starts(running):
            write(running, c, multiply_add(0.5, read(rises[i + 1], c), read(running, c)))
            write(h[i], c, read(h[i], c) - read(running, c))


@kernel
def _exponentiate(chain: Chain, first: int, stop: int) -> None:
    h, w, rise = (x[first:stop].reshape(x[first:stop].size) for x in (chain.h, chain.springs.w, chain.rise))
    for c in starts(h):
        power, less_one = exp_and_expm1(2.0 * read(h, c))
        write(w, c, power)
        write(rise, c, less_one)


@inlined
def difference(chain: Chain, i: int, j: int, c: int) -> Lanes:
    """wᵢ - wⱼ, which keeps its digits both where the two are near 1 and where they are tiny."""
    w, rise, own = chain.springs.w, chain.rise, read(chain.springs.w[i], c)
    return where(own > 0.5, read(rise[i], c) - read(rise[j], c), own - read(w[j], c))


@inlined
def _half_slope(chain: Chain, i: int, c: int) -> Lanes:
    """(uᵢ + λᵢ)/2."""
    return multiply_add(0.5, read(chain.multipliers[i], 0), read(chain.h[i], c) - read(chain.h[i - 1], c))


@kernel
def _excess(chain: Chain, lost: Lanes) -> None:
    """Σ aᵢ - 1, as Σ (aᵢ - y), in which a class that has nearly all the mass keeps its digits."""
    springs, end = chain.springs, chain.rise[-1]
    for i in points(springs):
        rise, excess = chain.rise[i], empty_sum(end)
        for c in starts(end):
            excess = add(excess, read(springs.mass, c) * (read(rise, c) - read(end, c)))
        write(springs.residual[i], 0, over_classes(springs, excess[0] + excess[1]) - lost)


@kernel
def _normalize(chain: Chain, lost: Lanes) -> None:
    """Scale each point onto the simplex."""
    _excess(chain, lost)
    for i in points(chain.springs):
        h, w, rise, excess = chain.h[i], chain.springs.w[i], chain.rise[i], read(chain.springs.residual[i], 0)
        scale, shift = 1.0 / (1.0 + excess), 0.5 * where(excess < -0.5, log(1.0 + excess), log1p(excess))
        for c in starts(h):
            write(h, c, read(h, c) - shift)
            write(w, c, read(w, c) * scale)
            write(rise, c, (read(rise, c) - excess) * scale)


@kernel
def _forces(chain: Chain) -> None:
    """The gradient of the Lagrangian in log a."""
    for i in points(chain.springs):
        w, force = chain.springs.w[i], chain.springs.force[i]
        for c in starts(w):
            pull, underflows = read(w, c) * _half_slope(chain, i, c), read(w, c) < FLOAT64.tiny
            if i == 1 and any_lane(underflows):  # After a huge first step, their product is in range again.
                root = exp(read(chain.h[1], c))
                pull = where(underflows, root * _half_slope(chain, 1, c) * root, pull)
            write(force, c, multiply_add(-2.0, pull, 0.0 - difference(chain, i, i + 1, c)))


@inlined
def _largest(springs: Springs, x: Lanes) -> Lanes:
    return x if springs.across else lanes(lane_max(x))


@kernel
def _advance(chain: Chain, share: Lanes) -> Lanes:
    """Take this share of the moves, of which none may be longer than 1. Return each row's longest."""
    springs, longest = chain.springs, lanes(0.0)
    for i in points(springs):
        h, moves, multipliers = chain.h[i], springs.moves[i], chain.multipliers[i]
        write(multipliers, 0, multiply_add(share, read(springs.pull[i], 0), read(multipliers, 0)))
        for c in starts(h):
            move = read(moves, c)
            write(h, c, multiply_add(0.5 * share, smaller(1.0, larger(-1.0, move)), read(h, c)))
            longest = larger(abs(move), longest)
    return _largest(springs, longest)


@kernel
def find_chain(chain: Chain, table: Floats, on_simplex: bool, lost: Lanes) -> Lanes:
    """Solve each row from its `mass` and `half_gap`, and return its steps, or -1 if they ran out.

    On the simplex, `lost` is the part of y that lies on masked classes.
    """
    springs, order = chain.springs, len(chain.h) - 1
    chain.multipliers.flat[:], springs.pull.flat[:] = 0.0, 0.0
    _guess(chain, table)
    _exponentiate(chain, 1, order + 1)
    if on_simplex:
        _normalize(chain, lost)
    size, taken, tolerance = lanes(0.0), lanes(-1.0), lanes(0.0)
    for c in starts(chain.half_gap):
        size = larger(smaller(abs(read(chain.half_gap, c)), 1.0), size)
    size = _largest(springs, size)
    for steps in range(1, _MAX_STEPS):
        _forces(chain)
        stiffen(springs)
        if on_simplex:
            # The linear solver may miss by about as much as Newton's method will.
            tolerance = where(taken < 0.0, smaller(larger(size * size, _FINEST), _COARSEST), 1.0)
            _excess(chain, lost)
            relax_on_simplex(springs, tolerance)
        else:
            relax(springs, True, springs.pull, springs.response)
        size = _advance(chain, where(taken < 0.0, 1.0, 0.0))
        _exponentiate(chain, 1, order)
        # A step leaves behind its own square, and what the linear solver was allowed to miss.
        taken = where((taken < 0.0) & (size * (size + tolerance) < _NEGLIGIBLE), float(steps), taken)
        if not any_lane(taken < 0.0):
            break
    return taken


@kernel
def loss_of(chain: Chain) -> Lanes:
    """Each row's loss. As the Lagrangian, it feels an error in the chain only to second order."""
    springs, order, whole = chain.springs, len(chain.h) - 1, empty_sum(chain.h)
    for c in starts(springs.mass):
        half = empty_sum(chain.h)
        for i in points(springs):
            half = add(half, difference(chain, i, order, c) * _half_slope(chain, i, c))
        whole = add(whole, read(springs.mass, c) * settled(half))
    return larger(0.0 - 2.0 * over_classes(springs, settled(whole)), 0.0)
