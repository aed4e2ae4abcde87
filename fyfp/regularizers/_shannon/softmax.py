"""The exponentials that both logistic losses start from."""

from typing import NamedTuple

from fyfp._core import Array
from fyfp._numerics.blocks import SOFT, Block, put_sum, spread
from fyfp._numerics.constants import constants_of
from fyfp._numerics.elementary import exp_in_bulk
from fyfp._numerics.jit import kernel
from fyfp._numerics.lanes import abreast, prefetch, read, starts, write
from fyfp._numerics.reductions import lane_totals
from fyfp._numerics.scratch import PerRow


class Softmax(NamedTuple):
    """Σe = own + rest. Taking a label's term from the whole sum would lose a confident row's tail."""

    own: PerRow  # The e of a hard label, or 0.
    rest: PerRow
    gap: PerRow  # max θ less the label's score.
    scale: PerRow  # For the caller to fill: y*ᵢ = scale·eᵢ.


@kernel
def exponentiate(block: Block, sums: Softmax) -> None:
    """Put eᵢ = exp(θᵢ - max θ) in `y_star`, with 0 for a hard label, and fill `own` and `gap`."""
    w = constants_of(block.theta).width
    for s in range(len(block.theta)):
        theta, e, top = block.theta[s], block.y_star[s], spread(block.top, s, block.across)
        last, ahead = len(theta) - w, s * len(theta)
        for start in abreast(5, starts(theta)):
            i = min(start, last)  # The last vector may overlap the one before it.
            write(e, i, exp_in_bulk(read(theta, i) - top))
            # This is the one pass that leaves the memory idle, so it fetches for those to come.
            prefetch(block.next_theta, ahead + start)
            prefetch(block.next_y, ahead + start)
    for r in range(len(block.labels)):
        j = block.labels[r]
        if j > SOFT:
            sums.own[r], sums.gap[r] = block.y_star.flat[j], block.top[r] - block.theta.flat[j]
            block.y_star.flat[j] = 0.0
        else:
            sums.own[r], sums.gap[r] = 0.0, 0.0


@kernel
def add_up(block: Block, totals: Array) -> None:
    """For each row, the sum of the exponentials that are left in `y_star`."""
    for s in range(len(block.theta)):
        put_sum(totals, s, block.across, lane_totals(block.y_star[s]))


@kernel
def normalize(block: Block, scales: Array) -> None:
    """y*ᵢ = scale·eᵢ, which is also the gradient where yᵢ = 0."""
    w = constants_of(block.theta).width
    for s in range(len(block.theta)):
        e, scale = block.y_star[s], spread(scales, s, block.across)
        last = len(e) - w
        tail = scale * read(e, last)  # It may overlap the vector before it, so it is read first.
        for i in range(0, last - w, 2 * w):
            write(e, i, scale * read(e, i))
            write(e, i + w, scale * read(e, i + w))
        if (last + w - 1) & w:
            write(e, (last - 1) & -w, scale * read(e, (last - 1) & -w))
        write(e, last, tail)
    if block.keeps_y_star:
        block.grad[:] = block.y_star
