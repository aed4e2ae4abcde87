"""Quantiles of millions of errors, in constant memory."""

import numpy as np
from numpy.typing import ArrayLike

from fyfp._report.model import Ulps

# The bits of positive floats are in the floats' own order, so their leading bits number logarithmic bins.
_DROPPED = 18  # of float32's 23 fraction bits, which leaves 32 bins an octave
_INFINITY = int(np.float32(np.inf).view(np.uint32))


class Histogram:
    """Counts of errors, each rounded up to the top of its bin."""

    def __init__(self) -> None:
        self._counts = np.zeros((_INFINITY >> _DROPPED) + 1, dtype=np.int64)
        self._largest = 0.0

    def add(self, errors: ArrayLike, largest: float) -> None:
        """Count `errors`, whose largest magnitude is given. NaN is infinite."""
        with np.errstate(over="ignore"):
            bits = np.abs(np.ravel(errors).astype(np.float32)).view(np.uint32)
        bins = (np.minimum(bits, _INFINITY) + (2**_DROPPED - 1)) >> _DROPPED
        counts = np.bincount(bins)
        self._counts[: len(counts)] += counts
        self._largest = max(self._largest, largest)

    def quantiles(self) -> Ulps:
        below = self._counts.cumsum()
        bins = np.searchsorted(below, np.array([0.5, 0.9, 0.99]) * below[-1])
        tops = (bins << _DROPPED).astype(np.uint32).view(np.float32)
        median, p90, p99 = (min(float(top), self._largest) for top in tops)
        return Ulps(int(below[-1]), median, p90, p99, self._largest)
