"""A floating-point format, and the numbers in it."""

import math
from typing import Any, TypeAlias

import mpmath
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fyfp._core.formats import FORMATS, Format, format_of

Exact: TypeAlias = Any  # an mpmath.mpf; mpmath ships no types
_EXPONENT_BITS = 0x7FF << 52  # Of a float64.


class Precision(Format):
    """A format, with what a test needs of it."""

    def round(self, x: ArrayLike) -> NDArray[np.float64]:
        """Round to the nearest number of the format, held in float64. Finite numbers stay finite."""
        x = np.asarray(x, dtype=np.float64)
        finite = np.minimum(np.maximum(x, -self.max), self.max)
        spacing = self.spacing(finite)
        return np.where(np.isinf(x), x, np.rint(finite / spacing) * spacing)

    def spacing(self, x: ArrayLike) -> NDArray[np.float64]:
        """`ulp` for arrays."""
        power_of_two = (np.asarray(x, np.float64).view(np.int64) & _EXPONENT_BITS).view(np.float64)
        largest = math.ldexp(0.5, math.frexp(self.max)[1])
        return np.asarray(self.eps * np.minimum(np.maximum(power_of_two, self.tiny), largest))

    def normal(self, x: ArrayLike) -> NDArray[np.float64]:
        """Round, with 0 for a subnormal: some frameworks read one as 0, and would answer another question."""
        return np.where(np.abs(x) < self.tiny, 0.0, self.round(x))

    def ulp(self, exact: Exact) -> Exact:
        """The spacing of the format's numbers at `exact`; at infinity, that of the largest ones."""
        _, exponent = mpmath.frexp(min(max(abs(exact), self.tiny), self.max))
        return mpmath.ldexp(self.eps, exponent - 1)

    def inwards(self, low: float, high: float) -> tuple[float, float]:
        """The least and the greatest number of the format between two bounds.

        A bound that is rounded is left out, since a kernel that clamps there has a kink at it.
        """
        least, most = self.round([low, high])
        least = least if least == low else self.round(least + self.spacing(least))
        return float(least), float(most if most == high else self.round(most - self.spacing(most)))


PRECISIONS = {name: Precision(*format) for name, format in FORMATS.items()}
FLOAT64, FLOAT32, FLOAT16, BFLOAT16 = (PRECISIONS[n] for n in ("float64", "float32", "float16", "bfloat16"))


class _OfInputs(Precision):
    """A format that only an input may have. Most of these have no infinity."""

    def round(self, x: ArrayLike) -> NDArray[np.float64]:
        return super().round(np.clip(x, -self.max, self.max))


EIGHT_BITS: dict[str, Precision] = {
    name: _OfInputs(name, bits, 2.0**least, largest)
    for name, bits, least, largest in (
        ("float8_e4m3fn", 4, -6, 448.0),
        ("float8_e4m3fnuz", 4, -7, 240.0),
        ("float8_e5m2", 3, -14, 57344.0),
        ("float8_e5m2fnuz", 3, -15, 57344.0),
    )
}
# Those that a product of matrices may use, each with its name in a sentence and the relative error of a term.
# TF32 may cut both factors short. The others round them, and the result.
PRODUCTS = {
    "tf32": ("TF32", 2 * FLOAT16.eps),
    "float16": ("float16", 1.5 * FLOAT16.eps),
    "bfloat16": ("bfloat16", 1.5 * BFLOAT16.eps),
}


def precision_of(dtype: Any) -> Precision:
    """The format that a name, or a NumPy, PyTorch or JAX dtype, stands for."""
    return PRECISIONS[format_of(dtype).name]
