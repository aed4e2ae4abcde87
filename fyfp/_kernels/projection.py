"""The Euclidean projection onto the simplex, without sorting."""

from fyfp._jit import inlined, kernel
from fyfp._kernels import EPSILON, Floats
from fyfp._kernels.reductions import total

# Newton's method on a convex piecewise-linear function divides residual × slope by four at each step
# (Radzik), so float64 leaves room for fewer than log₄(k²/ε) of them.
MAX_STEPS = 100


@inlined
def keep_above(x: Floats, shift: float, floor: float, kept: Floats) -> int:
    """Copy the xᵢ with xᵢ - shift ≥ floor to the front of `kept`, which may be x, and count them."""
    count = 0
    for entry in x:
        kept[count] = entry  # Storing first and counting after avoids a branch that cannot be predicted.
        count += entry - shift >= floor
    return count


@kernel
def simplex_threshold(z: Floats, top: float, work: Floats) -> tuple[float, float, int]:
    """Find τ with Σ [zᵢ - top - τ]₊ = 1 by Michelot's method, where top = max z.

    Return τ as an unevaluated sum of two doubles, and the number of steps (-1 if they ran out). The second
    double matters when a million classes share the last millionth of the mass.
    """
    active, excess = work[0], work[1]
    count = keep_above(z, top, -1.0, active)
    for i in range(count):
        active[i] -= top
    tau, settled = -1.0, False
    for steps in range(1, MAX_STEPS):
        for i in range(count):
            excess[i] = active[i] - tau
        step = (total(excess[:count]) - 1.0) / count
        # A class is dropped for good, so rounding in the step must not be what drops it.
        remaining = keep_above(active[:count], tau, step - 4.0 * EPSILON * abs(step), active)
        if remaining == count and (settled or step == 0.0):
            return tau, step, steps
        tau, settled, count = tau + step, remaining == count, remaining
    return tau, 0.0, -1
