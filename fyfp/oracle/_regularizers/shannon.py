"""The logistic loss's regulariser."""

from dataclasses import dataclass

from .._ball import ONE
from .._domains import SIMPLEX
from .._regularizer import BuiltIn, Definition
from .poisson import Entropy


@dataclass(frozen=True)
class Shannon(BuiltIn):
    """Ω(y) = ⟨y, log y⟩ on the simplex, whose link is the softmax.

    Parameters
    ----------
    digits : int
        Correct significant digits in every result.

    Examples
    --------
    >>> [float(p) for p in Shannon().link([1, 0])]
    [0.7310585786300049, 0.2689414213699951]
    """

    _name = "logistic"

    def _definition(self) -> Definition:
        return Definition(Entropy(), SIMPLEX, constant=ONE)
