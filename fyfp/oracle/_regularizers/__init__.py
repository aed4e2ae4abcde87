"""One file for each Ω. `get_loss` knows whatever is exported here."""

from .bernoulli import Bernoulli
from .burg import Burg
from .poisson import Poisson
from .quadratic import Quadratic
from .shannon import Shannon
from .simplex_indicator import SimplexIndicator
from .simplex_quadratic import SimplexQuadratic
from .tsallis import Tsallis

__all__ = [
    "Bernoulli",
    "Burg",
    "Poisson",
    "Quadratic",
    "Shannon",
    "SimplexIndicator",
    "SimplexQuadratic",
    "Tsallis",
]
