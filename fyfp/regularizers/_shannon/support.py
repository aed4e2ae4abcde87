"""From the strips of a block to the vectors that need a Lambert function, and back."""

from typing import NamedTuple

from fyfp._core import Array
from fyfp._numerics.blocks import Block, put_sum, spread
from fyfp._numerics.constants import constants_of
from fyfp._numerics.elementary import log
from fyfp._numerics.jit import inlined, kernel
from fyfp._numerics.lambert import moved, split_exponential
from fyfp._numerics.lanes import any_lane, lanes, load, read, starts, store, where, write
from fyfp._numerics.reductions import add, empty_sum, settled, smaller, weighted_gap
from fyfp._numerics.scratch import Indices, PerRow, PerScore


class Support(NamedTuple):
    """The vectors in which the target has mass, laid end to end. Other lanes of theirs have y = 0."""

    source: Indices  # Where in its strip a vector starts.
    start: Indices  # Strip s owns the entries from start[s] to start[s + 1].
    y: PerScore
    ratio: PerScore  # y/e = ratio·exp(exponent), where the exponent is 0 unless y/e would overflow.
    exponent: PerScore
    w: PerScore
    damping: PerScore  # 1/(1 + w)
    outside: PerRow  # Σe over the classes with y = 0, which collapse into this one number.
    t: PerRow
    step: PerRow  # A last change to λ, so small that a Taylor series applies it.
    loss: PerRow  # The support's share of it.


@inlined
def vectors(support: Support, s: int, step: int = 1) -> range:
    """Where the vectors of strip s start."""
    return range(support.start[s], support.start[s + 1], step * constants_of(support.y).width)


@kernel
def gather(block: Block, is_open: Array, support: Support) -> None:
    """Collect the support of the open rows, and take it out of the exponentials."""
    f, n, support.start[0] = constants_of(block.theta), 0, 0
    for s in range(len(block.theta)):
        targets, exponentials, counts = block.y[s], block.y_star[s], spread(is_open, s, block.across)
        for i in starts(targets):
            y = counts * load(targets, i, 0.0)
            if not any_lane(y > 0.0):
                continue
            e = load(exponentials, i, 0.0)
            # With a negligible yᵢ/eᵢ, so is w, and y*ᵢ = exp(w)·eᵢ/t is as if yᵢ were 0.
            has_mass = y > f.negligible * e
            ratio, exponent = where(has_mass, y / e, 1.0), lanes(0.0, y)
            underflows = has_mass & (e < f.small)
            if any_lane(underflows):
                gap = spread(block.top, s, block.across) - load(block.theta[s], i, 0.0)
                factor, level = split_exponential(smaller(log(y) + gap, f.huge_exponent))
                ratio, exponent = where(underflows, factor, ratio), where(underflows, level, 0.0)
            write(support.y, n, where(has_mass, y, 0.0))
            write(support.ratio, n, ratio)
            write(support.exponent, n, exponent)
            store(exponentials, i, where(has_mass, 0.0, e))
            support.source[n], n = i, n + f.width
        support.start[s + 1] = n


@kernel
def scatter(block: Block, support: Support) -> None:
    """Write y* and the gradient on the support, and its share Σ (y*ᵢ - yᵢ)(1 - wᵢ) of each row's loss."""
    f = constants_of(block.theta)
    for s in range(len(block.theta)):
        step = spread(support.step, s, block.across)
        for n in vectors(support, s):
            write(support.w, n, moved(read(support.w, n), read(support.damping, n), step))
    for s in range(len(block.theta)):
        targets, maximizer, grad, loss = block.y[s], block.y_star[s], block.grad[s], empty_sum(support.y)
        for n in vectors(support, s):
            i, y, w = support.source[n], read(support.y, n), read(support.w, n)
            y_star = y / w
            term = (y_star - y) * (1.0 - w)
            is_remote = read(support.exponent, n) == f.huge_exponent
            if any_lane(is_remote):
                # So far down, w is the gap between the scores.
                top, theta = spread(block.top, s, block.across), load(block.theta[s], i, 0.0)
                y_star = where(is_remote, y / (top - theta), y_star)
                term = where(is_remote, weighted_gap(y, top, theta), term)
            y_star = y_star + load(maximizer, i, 0.0)  # One of the two is 0.
            store(maximizer, i, y_star)
            store(grad, i, y_star - load(targets, i, 0.0))
            loss = add(loss, term)
        put_sum(support.loss, s, block.across, settled(loss))
