"""Whether a lower precision explains a fault."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fyfp.testing._budgets.precision import FLOAT32, FLOAT64, PRODUCTS
from fyfp.testing._judge.comparison import Comparison, Standard
from fyfp.testing._judge.diagnosis import Cause
from fyfp.testing._judge.misses import Miss
from fyfp.testing._subjects.base import Subject

LOWER = "This has the accuracy of"
_WITNESSES = 6
_QUICK = 20_000  # Entries.


def lower_precisions(subject: Subject, standard: Standard, causes: Sequence[Cause]) -> dict[Cause, str]:
    """Advice for the faults whose worst failed checks all pass under one.

    Rounding shows on ordinary numbers too, so one of them at least must.
    """

    def small(cause: Cause) -> list[Miss]:
        return [m for m in cause.misses if m.problem.size <= _QUICK and m.demand == "practical"]

    def is_explained(cause: Cause, lower: Standard) -> bool:
        witnesses = [cause.shown, *sorted(small(cause), key=lambda miss: -miss.excess)[:_WITNESSES]]
        return bool(small(cause)) and all(_passes(subject, miss, lower) for miss in witnesses)

    found: dict[Cause, str] = {}
    for what, argument, lower in _lower_standards(standard):
        left = [cause for cause in causes if cause not in found]
        plain = [cause for cause in left if any(m.problem.regime == "ordinary" for m in small(cause))]
        if explained := [cause for cause in plain if is_explained(cause, lower)]:
            explained += [cause for cause in left if cause not in plain and is_explained(cause, lower)]
            found |= dict.fromkeys(explained, f"{LOWER} {what}. If that is meant, say {argument}.")
    return found


def _lower_standards(standard: Standard) -> Iterator[tuple[str, str, Standard]]:
    """From the finest."""
    if standard.compute is FLOAT64:
        yield "float32 arithmetic", 'compute="float32"', replace(standard, compute=FLOAT32)
    for name in ("tf32", "bfloat16") if standard.precision.bits > 16 else (standard.precision.name,):
        yield f"{PRODUCTS[name][0]} products", f'products="{name}"', replace(standard, products=name)
    if (own := standard.precision).bits < standard.compute.bits:
        yield f"{own.name} arithmetic", f'compute="{own.name}"', replace(standard, compute=own)


def _passes(subject: Subject, miss: Miss, standard: Standard) -> bool:
    comparison = Comparison(subject, miss.problem, {miss.quantity: np.asarray(miss.got)}, standard)
    return comparison.at("practical")[miss.quantity].passed
