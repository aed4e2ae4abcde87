"""The one comparison of answers with the truth, and the demands that set its budgets."""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fyfp._core import Array, Floats
from fyfp._report.model import GRADES
from fyfp.testing._arguments import one_of, some_of
from fyfp.testing._budgets.arithmetic import Arithmetic, size
from fyfp.testing._budgets.precision import FLOAT32, PRODUCTS, Precision, precision_of
from fyfp.testing._cases.problem import Problem
from fyfp.testing._subjects.base import Answers, NoTruthError, Subject

# The regimes that show each trait.
TRAITS = {
    "masks": ("masked", "infinite"),
    "offset": ("offset",),
    "digits": ("confident", "near_optimum", "near_margin", "small"),
}
# What may be asked of an answer, from the least. A grade asks for itself and for all before it.
DEMANDS = ("practical", *TRAITS, "careful", "exact")
_NEGLIGIBLE = 2.0**-12  # Of an allowance.
_RIGHT_ANYWAY = 64  # Ulps. An entry that is excused but as near as this still counts as judged.


@dataclass(frozen=True, repr=False)
class Measurement:
    """The errors of a result. Each array has its shape. It is true if every entry is within its budget.

    Attributes
    ----------
    ulps : ndarray
        The distance from the exact answer, in gaps between the format's numbers there. NaN is infinitely far.
    budgets : ndarray
        The same distance over what the grade allows, so that up to 1 passes.
    exact, allowed : ndarray
        The exact answer in float64, and the distance allowed. That is infinite where any answer is excused.
    """

    ulps: Floats
    budgets: Floats
    exact: Floats
    allowed: Floats

    @property
    def worst(self) -> float:
        """The largest error in budgets."""
        return float(self.budgets.max(initial=0.0))

    @property
    def passed(self) -> bool:
        """Whether every entry is within its budget, and not all of them are excused."""
        return self.worst <= 1 and bool(self._is_judged.any())

    @property
    def _is_judged(self) -> Array:
        return np.asarray(np.isfinite(self.allowed) | (self.ulps <= _RIGHT_ANYWAY))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return (
            f"<Measurement: {np.count_nonzero(self.budgets > 1):,} of {self.budgets.size:,} out of budget; "
            f"at most {self.ulps.max():.3g} ulps and {self.worst:.3g} budgets>"
        )


def compare(got: Any, exact: Any, allowed: Any, precision: Precision) -> Measurement:
    """Exact answers and allowances may be float64 or mpf. NaN is infinitely wrong, and overflow is right."""
    with np.errstate(all="ignore"):
        got, exact, allowed = np.broadcast_arrays(got, exact, allowed)
        error, nearest = np.asarray(abs(got - exact)), np.asarray(exact, np.float64)
        ulps = error / precision.spacing(nearest)
        if not (error < np.inf).all():
            overflows = np.isinf(got) & (np.sign(got) * exact + allowed >= precision.max)
            error = np.where((got == exact) | overflows, 0.0, np.where(error < np.inf, error, np.inf))
            is_merely_excused = overflows & (allowed == np.inf) & (got != exact)
            ulps = np.where(is_merely_excused, np.inf, error / precision.spacing(nearest))
        is_limited = (allowed > 0) & (allowed < np.inf)
        if is_limited.all():
            budgets = error / allowed
        else:
            is_free = (error == 0) | (allowed == np.inf)
            budgets = np.where(
                is_free, 0.0, np.where(is_limited, error / np.where(is_limited, allowed, 1), np.inf)
            )
        return Measurement(*(np.asarray(x, np.float64) for x in (ulps, budgets, nearest, allowed)))


@dataclass(frozen=True)
class Standard:
    """What is asked of the numbers."""

    precision: Precision
    compute: Precision
    grade: str = "practical"
    require: tuple[str, ...] = ()
    atol: float = 0.0
    products: str | None = None

    @classmethod
    def of(
        cls,
        dtype: Any,
        compute: Any = None,
        grade: str = "practical",
        require: Collection[str] = (),
        atol: Any = 0.0,
        products: Any = None,
    ) -> Self:
        """From the caller's arguments, which it checks."""
        one_of("grade", grade, GRADES[1:])
        if not (isinstance(atol, int | float | np.floating) and 0 <= atol < math.inf):
            raise ValueError(f"atol must be a finite number of 0 or more, not {atol!r}")
        if products is not None:
            one_of("products", products := str(products).lower().removeprefix("torch."), PRODUCTS)
        precision = precision_of(dtype)
        usual = precision if precision.bits > 16 else FLOAT32
        working = usual if compute is None else precision_of(compute)
        return cls(precision, working, grade, some_of("require", require, TRAITS), float(atol), products)

    @property
    def in_products(self) -> float:
        return PRODUCTS[self.products][1] if self.products else 0.0

    @property
    def demands(self) -> list[str]:
        return [d for i, d in enumerate(DEMANDS) if i <= DEMANDS.index(self.grade) or d in self.require]


@dataclass(frozen=True)
class Comparison:
    """Answers to one problem. The truth is worked out once, and each budget when it is asked for."""

    subject: Subject
    problem: Problem
    answers: Answers
    standard: Standard
    formats: Mapping[str, Precision] = field(default_factory=dict)  # Of answers in another than the usual.
    is_thorough: bool = False  # Whether the whole budget is wanted, even where a part is enough to pass.
    _passes: dict[bool, dict[str, Measurement]] = field(default_factory=dict, init=False)

    def verdict(self) -> dict[str, tuple[str, Measurement]]:
        """For each quantity, the least of the demands made that it misses, or else the last that applies."""
        found: dict[str, tuple[str, Measurement]] = {}
        for demand in self.standard.demands:
            for quantity, errors in self.at(demand).items():
                if quantity not in found or found[quantity][1].worst <= 1:
                    found[quantity] = demand, errors
        return found

    def at(self, demand: str) -> dict[str, Measurement]:
        """The errors of the quantities to which a demand applies."""
        if not applies(demand, self.problem):
            return {}
        names = [name for name in self.answers if demand == "practical" or name not in self.subject.unrounded]
        with np.errstate(all="ignore"):
            if demand == "exact":
                return {name: self._against_rounded(name) for name in names}
            if demand != "offset" and (quick := self._clearly_right(demand in ("digits", "careful"))):
                return {name: quick[name] for name in names}
            allowed = self._allowed(demand)
            return {
                name: self._against(name, self._exact[name], allowed[name])
                for name in names
                if name in allowed
            }

    def _clearly_right(self, careful: bool) -> dict[str, Measurement]:
        """Most answers pass by so much that an estimate shows it. No failure rests on one."""
        if careful not in self._passes:
            self._passes[careful], of = {}, self._arithmetic(careful)
            if not self.is_thorough and (
                quick := self.subject.estimated(self.problem, list(self.answers), of)
            ):
                (estimates, doubts), allowed = quick, self.subject.allowed(self.problem, quick[0], of)
                found = {name: self._against(name, x, allowed[name]) for name, x in estimates.items()}
                is_sure = all((doubts[name] <= _NEGLIGIBLE * found[name].allowed).all() for name in found)
                if (
                    is_sure
                    and not self._is_tight(estimates, allowed)
                    and all(x.worst <= 1 for x in found.values())
                ):
                    self._passes[careful] = found
        return self._passes[careful]

    def _arithmetic(self, careful: bool) -> Arithmetic:
        return Arithmetic(self.standard.compute, careful, self.standard.in_products)

    def _is_tight(self, exact: Answers, allowed: Answers) -> bool:
        excesses = {name: size(self.answers[name] - x) - allowed[name] / 4 for name, x in exact.items()}
        return self.is_thorough or any(
            (excess > 0).any() and (excess > self._format(name).spacing(exact[name])).any()
            for name, excess in excesses.items()
        )

    def _allowed(self, demand: str) -> Answers:
        if demand == "offset":
            return self._without_offset
        if demand in ("digits", "careful"):
            return self._careful
        if demand == "masks" or not has_masks(self.problem):
            return self._practical
        # A NaN is excused where PyTorch has one too. It spreads to the sums that it is a term of.
        is_nan, excused = self.subject.is_nan_in_pytorch(self.problem), {}
        for name, allowed in self._practical.items():
            axes = self.subject.axes(self.problem, name)
            spread = is_nan if axes == "nk" else is_nan.any(axis=1) if axes == "n" else is_nan.any()
            excused[name] = np.where(spread & np.isnan(self.answers[name]), np.inf, allowed)
        return excused

    @functools.cached_property
    def _practical(self) -> Answers:
        return self._budget(self.problem, self._exact)

    @functools.cached_property
    def _careful(self) -> Answers:
        return self._budget(self.problem, self._exact, careful=True)

    def _budget(self, problem: Problem, exact: Answers, *, careful: bool = False) -> Answers:
        allowed = self.subject.allowed(problem, exact, of := self._arithmetic(careful))
        return (
            self.subject.widened(problem, exact, of, allowed) if self._is_tight(exact, allowed) else allowed
        )

    @functools.cached_property
    def _without_offset(self) -> Answers:
        """The budget of the same scores less their offset, for the quantities that do not depend on it."""
        problem, names = self.problem, self.subject.of_kind(self.problem, "scores")
        centred = problem.having(**{name: self.subject.centred(problem, name) for name in names})
        try:
            exact = self.subject.exact(centred, list(self.answers))
        except NoTruthError:
            return {}
        if not names or any(exact[name].shape != self._truth[name].shape for name in exact):
            return {}
        allowed = self._budget(centred, exact)
        is_same = {name: abs(exact[name] - self._truth[name]) <= allowed[name] / 16 for name in exact}
        return {name: allowed[name] for name in exact if is_same[name].all()}

    @functools.cached_property
    def _truth(self) -> Answers:
        return self.subject.exact(self.problem, list(self.answers))

    @functools.cached_property
    def _exact(self) -> Answers:
        nearest = functools.partial(self.subject.nearest, self.problem)
        return {name: nearest(name, self.answers[name], exact) for name, exact in self._truth.items()}

    def _format(self, name: str) -> Precision:
        return self.formats.get(name, self.standard.precision)

    def _against(self, name: str, exact: Floats, method: Floats) -> Measurement:
        """The method's error is allowed, and one ulp for the last rounding."""
        precision = self._format(name)
        allowed = method + (precision.spacing(exact) + self.standard.atol)
        allowed = np.where(np.isnan(allowed) | np.isnan(exact), np.inf, allowed)
        return compare(self.answers[name], exact, allowed, precision)

    def _against_rounded(self, name: str) -> Measurement:
        """Only the correctly rounded answer will do, in the answer's format or in float64."""
        precision, got, exact = self._format(name), self.answers[name], self._exact[name]
        rounded = self.subject.rounded(self.problem, name, precision.name)
        is_right = (got == self.subject.nearest(self.problem, name, got, rounded)) | (got == exact)
        is_right |= np.isnan(exact) | (abs(got - exact) <= self.standard.atol)
        if not is_right.all():
            jump = self.subject.jumps(self.problem, self._exact, self._arithmetic(True)).get(name, 0.0)
            is_right |= (jump > precision.spacing(exact)) & (
                abs(got - exact) <= jump + precision.spacing(got)
            )
        found = compare(got, exact, precision.spacing(exact) / 2, precision)
        budgets = np.where(
            is_right, np.minimum(found.budgets, 1), np.maximum(found.budgets, math.nextafter(1, 2))
        )
        return Measurement(found.ulps, budgets, found.exact, found.allowed)


def has_masks(problem: Problem) -> bool:
    return any(np.isneginf(problem[name]).any() for name in problem.axes)


def applies(demand: str, problem: Problem) -> bool:
    """Whether a problem can show that a demand is met."""
    if demand == "masks":
        return has_masks(problem)
    return demand not in TRAITS or problem.regime in TRAITS[demand]
