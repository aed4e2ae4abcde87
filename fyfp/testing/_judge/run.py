"""Judge each answer as it comes, and in the end give the certificate."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from fyfp._report.model import GRADES, Finding, Report, Row, Section
from fyfp._report.tally import Tally
from fyfp._report.versions import versions
from fyfp.testing._calling.kernel import Outcome
from fyfp.testing._cases.plan import Plan
from fyfp.testing._cases.problem import Problem
from fyfp.testing._cases.regimes import ALL_REGIMES
from fyfp.testing._judge.breaking import breaking_point
from fyfp.testing._judge.comparison import DEMANDS, TRAITS, Comparison, Measurement, Standard, applies
from fyfp.testing._judge.diagnosis import Cause, Diagnoser
from fyfp.testing._judge.guesses import guess
from fyfp.testing._judge.lower import lower_precisions
from fyfp.testing._judge.merging import merged
from fyfp.testing._judge.misses import Miss
from fyfp.testing._judge.result import Certificate, Fault
from fyfp.testing._judge.strength import Strength

_MEANINGS = {
    "practical": "No worse than the textbook stable method.",
    "careful": "Small answers keep their digits, and masks and offsets cost nothing.",
    "exact": "Correctly rounded answers.",
}
_EXCUSED = "the textbook method has no answer here"
_WAYS_OUT = {"soft": 'skip=["soft"]', "hard": 'skip=["hard"]', "layout": 'skip=["layouts"]'}
_WAYS_OUT |= dict.fromkeys(("second", "last", "first", "single"), 'skip=["axes"]')
_MOST_SPELLED = 12  # Numbers of a failing input that a fault's detail repeats.
_MOST_QUOTED = 500  # Scores, in a case that passed and that the report repeats.


class Run:
    """The judge of answers that are already there, as in a file. `Trial` is the one that calls a function."""

    def __init__(self, plan: Plan, standard: Standard, program: Callable[[Miss], str]) -> None:
        self.plan, self.subject, self.standard, self.program = plan, plan.subject, standard, program
        self.tally = Tally(self.subject.name, _MEANINGS[standard.grade])
        self.diagnoser = Diagnoser(plan, None)
        self.misses: list[Miss] = []  # Of the demands that were made.
        self.unseen: list[Miss] = []  # More of them, not counted, but which an "only" must allow for.
        self.obstacles: dict[str, Miss] = {}  # The first miss of each demand, made or not.
        self.shown: set[str] = set()  # The demands that some answer could be held to.
        self.untried: dict[str, None] = {}
        self.remarks: list[str] = []
        self.objections: list[str] = []
        self.strength = Strength(standard)
        self.lower: dict[Cause, str] = {}  # The advice for faults that a lower precision explains.
        self.is_complete = True  # Whether the end of the plan was reached.

    def noun(self, quantity: str) -> str:
        if quantity in ("value", "second"):
            return self.subject.noun if quantity == "value" else "second derivative"
        trainable = self.subject.trainable
        goes_without_saying = quantity in trainable and (quantity == "input" or len(trainable) == 1)
        return "gradient" if goes_without_saying else f"gradient in {quantity}"

    def comparison(self, problem: Problem, outcome: Outcome) -> Comparison:
        return Comparison(self.subject, problem, outcome.answers, self.standard, outcome.formats)

    def miss(self, id: str, comparison: Comparison, quantity: str, demand: str, errors: Measurement) -> Miss:
        got = comparison.answers[quantity]
        return Miss.of(id, comparison.problem, quantity, demand, got, errors, self.standard.compute)

    def add(self, id: str, problem: Problem, outcome: Outcome) -> None:
        if outcome.answers:
            self._judge(id, self.comparison(problem, outcome))
        for miss in unanswered(id, problem, outcome):
            self.misses.append(miss)
            describe = functools.partial(self._describe, functools.partial(dataclasses.replace, miss))
            self.tally.raised(self.noun(miss.quantity), problem.regime, describe)
            for demand in (demand for demand in DEMANDS if applies(demand, problem)):
                self.obstacles.setdefault(demand, miss)

    def leave_out(self, regime: str, reason: str) -> None:
        self.tally.skipped(self.noun("value"), regime, reason)
        self.strength.left_out[reason] += 1

    def _judge(self, id: str, comparison: Comparison) -> None:
        problem, verdict = comparison.problem, comparison.verdict()
        # Hard cases often have answers near 0, so it is the ordinary ones that must tell.
        is_coarser = any(format.bits < self.standard.precision.bits for format in comparison.formats.values())
        self.strength.add(
            comparison.at("practical") if problem.regime == "ordinary" and not is_coarser else {}
        )
        for demand in DEMANDS:
            # A grade that is out of reach needs no more looking at. The traits are each reported.
            lower = [demand] if demand in TRAITS else DEMANDS[: DEMANDS.index(demand) + 1]
            if self.obstacles.keys() & lower:
                continue
            for quantity, errors in comparison.at(demand).items():
                self.shown |= {demand} if errors._is_judged.any() else set()
                if errors.worst > 1 and demand not in self.obstacles:
                    self.obstacles[demand] = self.miss(id, comparison, quantity, demand, errors)
        for quantity, (demand, errors) in verdict.items():
            if not (is_judged := errors._is_judged).any():
                self.tally.skipped(self.noun(quantity), problem.regime, _EXCUSED)
                continue
            miss = functools.cache(functools.partial(self.miss, id, comparison, quantity, demand, errors))
            self.misses += [miss()] if errors.worst > 1 else []
            self.tally.measured(
                self.noun(quantity),
                problem.regime,
                functools.partial(self._describe, miss),
                classes=problem.length("k"),
                ulps=errors.ulps if is_judged.all() else errors.ulps[is_judged],
                budgets=errors.budgets,
            )

    def _describe(self, found: Callable[[], Miss]) -> tuple[str, str]:
        miss = found()
        program = self.program(miss) if miss.problem.size <= _MOST_QUOTED else ""
        return f"{miss.id}, {_size(miss.problem)}: {miss.detail}", program

    def arguments(self, problem: Problem) -> dict[str, Any]:
        return dict(problem.values)

    def slip(self, cause: Cause) -> str | None:
        """What a wrong answer is in the place of the right one, if that can be told."""
        return guess(self.subject, cause.misses) if cause.shown.symptom == "is wrong" else None

    def advice(self, cause: Cause) -> str:
        if cause.shown.errors is not None:
            return self.lower.get(cause, "")
        if cause.shown.quantity != "value" and not cause.triggers.needs:
            return 'If it is not meant to have a gradient, say skip=["gradient"].'
        ways = [_WAYS_OUT[key] for key in cause.triggers.needs if key in _WAYS_OUT]
        ways += ["ranges= or options=" for key in cause.triggers.needs if key in self.plan.choices]
        return f"If it is not meant to take that, say so with {ways[0]}." if ways else ""

    def _when(self, cause: Cause, rivals: Sequence[Miss] | None) -> str:
        """It says "only" if the `rivals` are known, and its triggers hold for all with its symptom."""
        if not cause.is_steady:
            return "at times, so it depends on earlier calls or on chance"
        if not (when := ", ".join(cause.triggers.phrases)):
            return "on ordinary rows"
        alike = (miss for miss in rivals or () if miss.kind == cause.shown.kind)
        is_only = rivals is not None and all(self.diagnoser.explains(cause, miss) for miss in alike)
        return f"only {when}" if is_only else when

    def _diagnosis(self, cause: Cause, rivals: Sequence[Miss] | None) -> str:
        shown, when = cause.shown, self._when(cause, rivals)
        is_call = shown.quantity == "value" and shown.symptom.startswith("raises")
        what = "it" if is_call else f"the {self.noun(shown.quantity)}"
        has_a_time = cause.triggers.phrases or not cause.is_steady
        if slip := self.slip(cause):
            return f"{what} {slip}, {when}" if has_a_time else f"{what} {slip}"
        has_digits = "digits" in self.shown and "digits" not in self.obstacles  # The first line says so.
        symptom = "loses accuracy" if has_digits and shown.symptom == "loses digits" else shown.symptom
        return f"{what} {symptom} {when}"

    def fault(self, cause: Cause, rivals: Sequence[Miss] | None) -> Fault:
        shown, worst = cause.shown, cause.worst
        arguments = self.arguments(shown.problem)
        y, theta = (tuple(np.ravel(arguments.get(name, ())).tolist()) for name in ("target", "input"))
        detail = f"{_size(shown.problem)}: {shown.detail}"
        if worst.excess > 2 * shown.excess:
            detail += f"; at worst {worst.excess:.3g} budgets, in {worst.id}"
        if sum(np.size(shown.problem[name]) for name in shown.problem.axes) <= _MOST_SPELLED:
            detail += (
                f". The call had {', '.join(_spelled(name, arguments[name]) for name in shown.problem.axes)}"
            )
        if echoes := dict.fromkeys(self.noun(miss.quantity) for miss in cause.also):
            others = " and the ".join(echoes) if len(echoes) < 3 else "gradients"
            detail += f". The {others} {'fails' if len(echoes) == 1 else 'fail'} with it"
        retry = self.diagnoser.retry if rivals is not None and cause.is_steady else None
        if limit := breaking_point(self.plan, shown, cause.triggers, retry) if retry else "":
            detail += f". {limit}"
        kind = "unsupported" if shown.is_refusal and cause.triggers.are_settings else "exception"
        return Fault(
            id=worst.id,
            regime=worst.problem.regime,
            diagnosis=self._diagnosis(cause, rivals),
            detail=detail,
            y=y,
            theta=theta,
            excess=worst.excess,
            reproducer=self.program(shown),
            kind=kind if shown.errors is None else "wrong",
            quantity=shown.quantity,
            triggers=cause.triggers.phrases,
            arguments=arguments,
            severity=worst.severity,
            checks=max(len({*cause.misses, *cause.also} - set(self.diagnoser.uncovered)), 1),
            advice=self.advice(cause) if rivals is not None else "",
            breaking_point=limit,
        )

    def _grade(self) -> str:
        """The highest that no answer missed. A part of the plan earns no more than it shows."""
        missed = min(map(DEMANDS.index, self.obstacles), default=len(DEMANDS))
        earned = [grade for grade in GRADES[1:] if DEMANDS.index(grade) < missed and grade in self.shown]
        if self.plan.regimes is not None:
            earned = [grade for grade in earned if grade in self.standard.demands]
            if self.standard.grade == "careful" and not self.shown & TRAITS.keys():
                self.objections.append("None of the regimes tried can tell careful code from practical code.")
                earned = earned[:1]
        is_told = self.is_complete and not any(self.strength.objections(self.noun))
        return earned[-1] if earned and is_told else GRADES[0]

    def _obstacle(self, faults: Sequence[Fault]) -> Fault | None:
        demand = next((demand for demand in DEMANDS if demand in self.obstacles), None)
        if demand is None or demand in self.standard.demands:
            return faults[0] if faults else None
        # What only stands in the way of a higher grade is not worth a compilation for each smaller shape.
        cause = self.diagnoser.traced(self.obstacles[demand], in_shape=self.plan.is_thrifty)
        fault = self.fault(cause, None)
        missed = demand if demand in GRADES else "careful"
        self.remarks.insert(0, f"Not {missed}: {fault.diagnosis}. At {fault.detail}")
        return fault

    def certificate(
        self, name: str, facts: Mapping[str, Any], overwritten: Collection[str] = ()
    ) -> Certificate:
        causes = self.diagnoser.causes(self.misses)
        rivals = self.misses + self.unseen + self.diagnoser.uncovered + [cause.shown for cause in causes]
        unnamed = [cause for cause in causes if cause.shown.symptom == "is wrong" and not self.slip(cause)]
        self.lower = lower_precisions(self.subject, self.standard, unnamed)
        faults = [self.fault(cause, rivals) for cause in causes]
        if self.diagnoser.undiagnosed:
            self.remarks.append(
                f"Diagnosing stopped early. {self.diagnoser.undiagnosed:,} failed checks are grouped by "
                "their symptom alone, and may hold more faults. Mend those above, and run it again."
            )
        self.untried |= dict.fromkeys(self.strength.untried())
        self.objections += self.strength.objections(self.noun)
        grade = self._grade()
        obstacle = self._obstacle(faults) if self.is_complete else next(iter(faults), None)
        if overwritten:
            self.remarks.append(f"It overwrites its {' and its '.join(overwritten)}.")
        traits = {t: t not in self.obstacles for t in TRAITS if t in self.shown or t in self.obstacles}
        section = self._section(dict(zip(causes, faults, strict=True)))
        faults = merged(faults)
        standard, seen = self.standard, {row.regime for row in section.rows}
        asked = {"dtype": standard.precision.name, "grade": standard.grade, "compute": standard.compute.name}
        asked |= {"require": ", ".join(standard.require)} if standard.require else {}
        asked |= {"products": standard.products} if standard.products else {}
        asked |= {"atol": repr(standard.atol)} if standard.atol else {}
        report = Report(
            f"{name} against {self.subject.name}, {standard.precision.name}, {standard.grade}",
            (section,),
            {
                "function": name,
                "loss": self.subject.name,
                **asked,
                "seed": self.plan.seed,
                **facts,
                **versions(),
            },
            {regime: text for regime, text in ALL_REGIMES.items() if regime in seen},
            grade,
            tuple(self.remarks),
            tuple(
                Finding(f.severity, f.diagnosis, f.detail, f.checks, f.reproducer, f.advice) for f in faults
            ),
            tuple(self.untried),
            tuple((trait, has) for trait, has in traits.items() if self.is_complete or not has),
            tuple(self.objections),
        )
        return Certificate(tuple(faults), report, obstacle, tuple(self.untried), tuple(overwritten))

    def _section(self, faults: Mapping[Cause, Fault]) -> Section:
        """A row that failed is told by its worst fault."""
        blamed: dict[tuple[str, str], Fault] = {}
        for cause, fault in faults.items():
            for miss in cause.misses + cause.also:
                blamed.setdefault((self.noun(miss.quantity), miss.problem.regime), fault)

        def told(row: Row) -> Row:
            if fault := blamed.get((row.function, row.regime)):
                return dataclasses.replace(
                    row, detail=f"{fault.diagnosis}: {row.detail}", reproducer=fault.reproducer
                )
            return row

        section = self.tally.section()
        return dataclasses.replace(section, rows=tuple(map(told, section.rows)))


def _spelled(name: str, x: Any) -> str:
    text = np.array2string(np.asarray(x), separator=", ", formatter={"float_kind": "{:.6g}".format})
    return f"{name} = {' '.join(text.split())}"


def _size(problem: Problem) -> str:
    lengths = [f"{length:,}" for length in problem.lengths.values()]
    return f"length {lengths[0]}" if len(lengths) == 1 else " × ".join(lengths) or "one number"


def unanswered(id: str, problem: Problem, outcome: Outcome) -> list[Miss]:
    return [
        Miss(id, problem, quantity, "practical", *words, is_refusal=outcome.is_refusal)
        for quantity, words in outcome.missing.items()
    ]
