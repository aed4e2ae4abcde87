"""The built-in regularisers Ω, one to a file. Exporting one here enrols it in every test and report."""

from fyfp.regularizers._base import Regularizer
from fyfp.regularizers._bernoulli import Bernoulli
from fyfp.regularizers._burg import Burg
from fyfp.regularizers._poisson import Poisson
from fyfp.regularizers._quadratic import Quadratic
from fyfp.regularizers._shannon import Shannon
from fyfp.regularizers._simplex_indicator import SimplexIndicator
from fyfp.regularizers._simplex_quadratic import SimplexQuadratic
from fyfp.regularizers._tsallis import Tsallis

__all__ = [
    "Bernoulli",
    "Burg",
    "Poisson",
    "Quadratic",
    "Regularizer",
    "Shannon",
    "SimplexIndicator",
    "SimplexQuadratic",
    "Tsallis",
]
