"""The exponentials that both logistic losses start from."""

from fyfp._jit import inlined, kernel
from fyfp._kernels import Floats
from fyfp._kernels.drivers import Block
from fyfp._kernels.elementary import exp
from fyfp._kernels.reductions import total


@kernel
def exponentiate(block: Block) -> None:
    """Put eᵢ = exp(θᵢ - max θ) in `y_star`, in one pass over the whole block."""
    for r in range(len(block.theta)):
        theta, top, shifted = block.theta[r], block.top[r], block.y_star[r]
        for i in range(len(theta)):
            shifted[i] = theta[i] - top
    flat = block.y_star.reshape(block.y_star.size)
    for i in range(len(flat)):
        flat[i] = exp(flat[i])


@inlined
def total_without(e: Floats, label: int) -> float:
    """Σ eᵢ over the other classes. Subtracting from the whole sum would lose a confident row's tail."""
    own, e[label] = e[label], 0.0
    rest = total(e)
    e[label] = own
    return rest


@inlined
def scale_others(y_star: Floats, grad: Floats, scale: float, label: int, own: float, share: float) -> None:
    """Finish a hard label's row: y*ᵢ = scale·eᵢ for the other classes, which together hold `share`."""
    for i in range(len(y_star)):
        grad[i] = y_star[i] = y_star[i] * scale
    y_star[label], grad[label] = own, 0.0 - share
