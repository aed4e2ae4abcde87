"""One failed check: what went wrong, and how badly."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fyfp._core import Floats
from fyfp._report.model import SEVERITIES
from fyfp.testing._budgets.precision import Precision
from fyfp.testing._cases.problem import Problem
from fyfp.testing._judge.comparison import Measurement

_FEW_BUDGETS = 4  # Up to here an error is slight.
_NO_RIGHT_DIGIT = 0.1  # A relative error.
_WORDS = {"digits": "loses digits", "careful": "loses digits", "offset": "loses digits"}
_WORDS |= {"exact": "is not correctly rounded"}


@dataclass(frozen=True, eq=False)
class Miss:
    """`symptom` finishes a sentence that starts with the quantity. With no `errors`, nothing came back."""

    id: str
    problem: Problem
    quantity: str
    demand: str
    symptom: str
    detail: str
    severity: str = "gross"
    excess: float = math.inf
    got: Floats | None = None
    errors: Measurement | None = None
    place: tuple[int, ...] = ()  # Of the worst entry.
    is_refusal: bool = False

    @classmethod
    def of(
        cls,
        id: str,
        problem: Problem,
        quantity: str,
        demand: str,
        got: Floats,
        errors: Measurement,
        compute: Precision,
    ) -> Self:
        """From the worst entry. That of a check which passed has an `excess` of at most 1."""
        with np.errstate(all="ignore"):
            error = np.nan_to_num(abs(got - errors.exact), nan=np.inf, posinf=np.inf)
        # An error below ε² matters to nothing of ordinary size, unless small answers are the very point.
        matters = (errors.budgets > _FEW_BUDGETS) & ((error > compute.eps**2) | (demand in _WORDS))
        rank = matters * (1 + (error >= _NO_RIGHT_DIGIT * abs(errors.exact)))
        at = np.unravel_index(np.where(rank == rank.max(), errors.budgets, -1).argmax(), rank.shape)
        place, entry, exact = tuple(map(int, at)), got[at], errors.exact[at] + 0.0
        if np.isfinite(entry):
            symptom = _WORDS.get(demand, "is wrong") if np.isfinite(exact) else "is finite, not infinite,"
        else:
            symptom = "is NaN" if np.isnan(entry) else "is infinite"
        where = f"entry {list(place)}: " if got.size > 1 else ""
        ulps, budgets = errors.ulps[at], errors.budgets[at]
        off = f" ({ulps:.3g} ulps off, {budgets:.3g} budgets)" if math.isfinite(ulps) else ""
        detail = f"{where}got {entry:.9g}, exact {exact:.9g}, allowed ±{errors.allowed[at]:.2g}{off}"
        severity = SEVERITIES[int(rank[at])]
        return cls(id, problem, quantity, demand, symptom, detail, severity, errors.worst, got, errors, place)

    def came_with(self, answer: Floats) -> bool:
        return self.got is not None and np.array_equal(answer, self.got, equal_nan=True)

    @property
    def badness(self) -> tuple[int, float]:
        return SEVERITIES.index(self.severity), self.excess

    @property
    def kind(self) -> tuple[str, str]:
        """Misses of different kinds are never one fault."""
        return self.quantity, self.symptom
