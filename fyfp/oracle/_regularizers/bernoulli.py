"""The binary logistic loss's regulariser."""

from dataclasses import dataclass

from .._ball import ONE
from .._domains import UNIT_CUBE
from .._regularizer import BuiltIn, Definition
from .poisson import Entropy


@dataclass(frozen=True)
class Bernoulli(BuiltIn):
    """Ω(y) = Σ yᵢ log yᵢ + (1 − yᵢ) log(1 − yᵢ) for 0 ≤ y ≤ 1, whose link is the sigmoid.

    Parameters
    ----------
    digits : int
        Correct significant digits in every result.

    Examples
    --------
    >>> [float(p) for p in Bernoulli().link([0, 1])]
    [0.5, 0.7310585786300049]
    """

    _name = "binary_logistic"

    def _definition(self) -> Definition:
        return Definition(Entropy(), UNIT_CUBE, constant=ONE)
