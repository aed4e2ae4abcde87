"""Give a function each problem of a plan, and call it again to trace each failure to its cause."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from fyfp.testing._calling.kernel import Kernel, Outcome, UnusableError, staying_here
from fyfp.testing._cases.plan import Plan
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._judge.blame import blame, step_of
from fyfp.testing._judge.comparison import TRAITS, Standard
from fyfp.testing._judge.diagnosis import Cause, Diagnoser
from fyfp.testing._judge.misses import Miss
from fyfp.testing._judge.reproducer import Writer
from fyfp.testing._judge.result import Certificate
from fyfp.testing._judge.run import Run, unanswered
from fyfp.testing._subjects.base import NoTruthError

_MOST_REFUSALS = 24  # That are traced. Any more count as failures.
_TOO_LONG = 10_000  # For a glance.
_SPOILED = (
    "After that error, a call that had worked raises too, as when a device is left unusable. "
    "So nothing more was tried, and the input was not shrunk."
)


class Trial(Run):
    """`insists` says that the caller named the options, so that to refuse one is to fail."""

    def __init__(self, kernel: Kernel, plan: Plan, standard: Standard, *, insists: bool = False) -> None:
        super().__init__(plan, standard, lambda miss: self.writer.program(miss))
        self.kernel, self.writer, self.insists = kernel, Writer(kernel), insists
        self.diagnoser = Diagnoser(plan, self._retry)
        self.refusals: list[Cause] = []
        self.overwritten: dict[str, None] = {}
        self._sentinel: Problem | None = None  # A problem that the function has answered.
        self._answered: set[str] = set()  # The quantities that some case got an answer for.
        self._is_spoiled = False

    def run(
        self, name: str, known: Mapping[str, str] | None = None, *, stop_early: bool = False
    ) -> Certificate:
        framework = self.kernel.framework
        facts = {"framework": framework.name, "device": str(framework.device), **framework.settings()}
        facts |= known or {}
        facts["options"] = ", ".join(self.plan.choices)
        with staying_here():
            self._try_all(name, stop_early)
            if self.is_complete:
                self.objections += [
                    f"The {self.noun(extra)} was asked for, but no call gave one."
                    for extra in self.kernel.extras
                    if extra not in self._answered
                ]
            return self.certificate(name, facts, self.overwritten)

    def _try_all(self, name: str, stop_early: bool) -> None:
        # For speed: once a trait is found lacking, no later answer need be held to the higher grades.
        cases = list(self.plan) if stop_early else sorted(self.plan, key=self._is_later)
        progress = tqdm(cases, name, leave=False, unit="case", delay=1, disable=None)
        for done, (id, spec) in enumerate(progress, 1):
            try:
                self._try(id, self.plan.problem(spec, id))
            except NoTruthError as error:
                self.leave_out(spec.regime, error.reason)
            if self._is_spoiled or (stop_early and self.misses):
                self.is_complete = False
                self.untried[f"the cases after {'the first fault' if stop_early else 'that error'}"] = None
                self._glance(cases[done:])
                return

    def _is_later(self, case: tuple[str, Spec]) -> bool:
        """Whether it is neither one of the plainest cases, nor one that shows a trait with no option."""
        spec = case[1]
        is_plain = spec.options in ({}, self.plan.plain) and not spec.lengths
        is_plain &= (spec.form, spec.layout, spec.state) == (self.plan.forms[0], "contiguous", "fresh")
        return not (is_plain and spec.regime in ("ordinary", *TRAITS["offset"], *TRAITS["digits"]))

    def _try(self, id: str, problem: Problem) -> None:
        """To refuse an option excuses only that. The regime, the size and the other options are tried."""
        self.subject.check(problem)
        outcome = self._call(problem)
        refused = self._excuse(id, problem, outcome) if outcome.is_refusal else ()
        self.add(id, problem, outcome)
        self._answered |= outcome.answers.keys()
        options = [name for name in refused if name in self.plan.choices and name in problem]
        if options:
            self._try(id, self.plan.valid(self.subject.with_option(problem, options[-1])))

    def _call(self, problem: Problem) -> Outcome:
        outcome = self.kernel(problem)
        self.overwritten |= dict.fromkeys(outcome.overwritten)
        if outcome.parts and not self.writer.parts:
            self.writer = Writer(self.kernel, outcome.parts)
        if outcome.error is None:
            self._sentinel = self._sentinel or problem
        elif outcome.error is not UnusableError and self._sentinel and self.kernel(self._sentinel).error:
            self._is_spoiled, self.diagnoser.retry = True, None
            self.remarks.append(_SPOILED)
        return outcome

    def _misses(self, id: str, problem: Problem, outcome: Outcome) -> list[Miss]:
        comparison = self.comparison(problem, outcome)
        verdict = comparison.verdict() if outcome.answers else {}
        wrong = [
            self.miss(id, comparison, name, *found) for name, found in verdict.items() if found[1].worst > 1
        ]
        return wrong + unanswered(id, problem, outcome)

    def _retry(self, problem: Problem, like: Miss) -> Miss | None:
        quantity = like.quantity
        if self._is_spoiled or quantity not in self.kernel.quantities(problem):
            return None
        try:
            self.subject.check(problem)
            outcome = self._call(problem)
            if quantity not in outcome.answers:
                misses = unanswered(like.id, problem, outcome)
                return next((miss for miss in misses if miss.quantity == quantity or miss.is_refusal), None)
            if problem is like.problem and like.came_with(outcome.answers[quantity]):
                return like
            outcome.answers = {quantity: outcome.answers[quantity]}
            comparison = self.comparison(problem, outcome)
            errors = comparison.at(like.demand).get(quantity)
        except (ValueError, ArithmeticError):  # Shrinking has left the reference's domain.
            return None
        if errors is None or errors.worst <= 1:
            return None
        return self.miss(like.id, comparison, quantity, like.demand, errors)

    def _excuse(self, id: str, problem: Problem, outcome: Outcome) -> Collection[str]:
        """Leave out what the function refuses, if that is a setting, and return the keys of its conditions.

        To refuse some numbers is to fail.
        """
        (miss,) = unanswered(id, problem, outcome)
        cause = next((cause for cause in self.refusals if self.diagnoser.explains(cause, miss)), None)
        if cause is None and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(cause := self.diagnoser.traced(miss))
        if cause is None or not cause.triggers.are_settings or miss.quantity in self.kernel.extras:
            return ()
        if self.insists and cause.triggers.needs.keys() & self.plan.choices.keys():
            return ()
        what = "calls" if miss.quantity == "value" else f"the {self.noun(miss.quantity)}"
        reason = f"{what} {', '.join(cause.triggers.phrases)} (it refuses)"
        self.untried[reason] = None
        self.tally.skipped(self.noun(miss.quantity), problem.regime, reason)
        outcome.missing.clear()
        return cause.triggers.needs.keys()

    def _glance(self, cases: Iterable[tuple[str, Spec]]) -> None:
        """Try one small case of each sort that is left, so that no "only" is said too soon."""
        seen: set[Any] = set()
        for id, spec in cases:
            lengths = self.subject.lengths_of(spec)
            sorts: set[Any] = {(spec.regime, spec.target), spec.form, spec.layout, spec.state, spec.upstream}
            sorts |= {(name, repr(x)) for name, x in spec.options.items()}
            sorts |= {(axis, length.bit_length() // 4) for axis, length in lengths.items()}
            if not sorts <= seen and not self._is_spoiled and max(lengths.values(), default=1) < _TOO_LONG:
                seen |= sorts
                with contextlib.suppress(NoTruthError):
                    self.subject.check(problem := self.plan.problem(spec, id))
                    self.unseen += self._misses(id, problem, self._call(problem))

    def arguments(self, problem: Problem) -> dict[str, Any]:
        return self.kernel.arguments(problem) | self.kernel.patterns(problem)

    def advice(self, cause: Cause) -> str:
        shown, needs = cause.shown, cause.triggers.needs
        if shown.errors is None or self._is_spoiled or not cause.is_steady:
            return super().advice(cause)
        is_ever_nonzero = any(np.any(miss.got) for miss in (shown, *cause.misses))
        if self.subject.template and shown.quantity != "value" and not (is_ever_nonzero or needs):
            return (
                f"Look for a detach or a stop_gradient. If {shown.quantity} is meant to have no gradient, "
                "name those that have one with wrt=."
            )
        # PyTorch code is traced on tensors that require a gradient, which may have been ruled out.
        may_trace = self.plan.gradients or self.kernel.framework.name != "torch"
        lower, step = super().advice(cause), blame(self.kernel, shown) if may_trace else ""
        # An emulation of a format by its bits is another function too, but that says less.
        return "\n".join(filter(None, [step if step_of(step) or not lower else "", lower]))

    def slip(self, cause: Cause) -> str | None:
        order, problem = self.kernel.signature.order, cause.misses[0].problem
        is_everywhere = cause.shown.quantity == "value" and cause.triggers.keys <= {"hard"}
        if is_everywhere and cause.shown.demand == "practical" and self._may_swap(problem):
            signature = dataclasses.replace(self.kernel.signature, order=order[::-1])
            swapped = dataclasses.replace(self.kernel, signature=signature)
            if not self._misses("", problem, swapped(problem)):
                right, given = ", ".join(signature.order), ", ".join(order)
                return f"is right if it is called as fn({right}), not as fn({given})"
        return super().slip(cause)

    def _may_swap(self, problem: Problem) -> bool:
        """Whether the function could take each argument for the other, and get nothing that was ruled out."""
        plan, dtypes = self.plan, [problem[name].dtype for name in self.subject.arguments]
        is_free = "soft" in plan.targets and not plan.ranges and "unnormalised" not in plan.ruled_out
        return is_free and not self._is_spoiled and len(dtypes) == 2 and dtypes[0] == dtypes[1]
