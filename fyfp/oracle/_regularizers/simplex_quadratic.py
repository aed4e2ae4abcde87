"""The sparsemax loss's regulariser."""

from dataclasses import dataclass

from .._domains import SIMPLEX
from .._regularizer import BuiltIn, Definition
from .quadratic import HalfSquare


@dataclass(frozen=True)
class SimplexQuadratic(BuiltIn):
    """Ω(y) = ½‖y‖² on the simplex, whose link is the Euclidean projection.

    Parameters
    ----------
    digits : int
        Correct significant digits in every result.

    Examples
    --------
    >>> [float(p) for p in SimplexQuadratic().link([1, 0.5, -1])]
    [0.75, 0.25, 0.0]
    """

    _name = "sparsemax"

    def _definition(self) -> Definition:
        return Definition(HalfSquare(), SIMPLEX)
