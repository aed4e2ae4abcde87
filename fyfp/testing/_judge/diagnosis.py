"""Sort the failed checks into distinct faults."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fyfp.testing._cases.conditions import UPSTREAM_KEYS, conditions
from fyfp.testing._cases.plan import Plan
from fyfp.testing._cases.problem import Problem
from fyfp.testing._judge.misses import Miss
from fyfp.testing._judge.shrink import Retry, Shrinker
from fyfp.testing._judge.triggers import Held, Triggers

MOST_SHRINKINGS, FEWER_SHRINKINGS = 32, 8  # The second is for a thrifty plan.
_BAD_ENOUGH = 1000.0  # Budgets. An input that is shown need keep no more.
_QUICK = 1000  # Scores, in a problem that costs little to try again or to read.
_APART = 30  # An error so many times larger than a fault's usual one may be another fault.


@dataclass(eq=False)
class Cause:
    """One fault: what it needs, the checks that it failed, and its worst input, made small."""

    triggers: Triggers
    shown: Miss
    misses: list[Miss] = field(default_factory=list)
    is_steady: bool = True  # False if the same call passed when it was made again.
    also: list[Miss] = field(default_factory=list)  # The failures of other quantities that come with it.

    @property
    def worst(self) -> Miss:
        return max(self.misses + self.also, key=lambda miss: miss.badness)


class Diagnoser:
    """With no `retry`, the function cannot be called again: a fault is told by what its failures share."""

    def __init__(self, plan: Plan, retry: Retry | None) -> None:
        self.plan, self.retry = plan, retry
        self.shrinkings_left = FEWER_SHRINKINGS if plan.is_thrifty else MOST_SHRINKINGS
        self.undiagnosed = 0  # How many failed checks were left when shrinking had to stop.
        self.uncovered: list[Miss] = []  # Failures that were found only while looking behind a fault.
        self._held: dict[Miss, Held] = {}

    def held(self, miss: Miss) -> Held:
        if miss not in self._held:
            self._held[miss] = conditions(self.plan, miss.problem)
        return self._held[miss]

    def explains(self, cause: Cause, miss: Miss) -> bool:
        return miss.kind == cause.shown.kind and cause.triggers.hold_for(miss, self.held(miss))

    def traced(self, miss: Miss, least: tuple[int, float] = (0, 1.0), *, in_shape: bool = False) -> Cause:
        """What one failed check needs in order to fail, and to be no less bad than `least`."""
        if not self.retry:
            return Cause(Triggers.shared_by([self.held(miss)]), miss, [miss])
        if not self.retry(miss.problem, miss):
            return Cause(Triggers(), miss, [miss], is_steady=False)
        shrinker = Shrinker(self.plan, miss, self.retry, least)
        shown = shrinker.run(in_shape=in_shape)
        return Cause(Triggers.of_shrunk(shrinker, in_shape=in_shape), shown, [miss])

    def causes(self, misses: Sequence[Miss]) -> list[Cause]:
        """Worst first. Every kind of failure gets its first shrinking before any gets a second."""
        causes, left, turns = list[Cause](), list(misses), dict.fromkeys((miss.kind for miss in misses), 0)
        while left and self.retry and self.shrinkings_left:
            plainest = min(left, key=lambda miss: (turns[miss.kind], miss.quantity != "value"))
            turns[plainest.kind] += 1
            self.shrinkings_left -= 1
            cause = self._joined(self.traced(plainest), causes)
            cause.misses += [miss for miss in left if miss is not plainest and self.explains(cause, miss)]
            left = _without(left, cause.misses) + self._not_owed_to(cause, plainest)
        self.undiagnosed = len(left) if self.retry else 0
        for cause in list(causes):
            for hidden in self._hidden_behind(cause) if cause in causes else ():
                self._joined(hidden, causes)
        for kind in dict.fromkeys(miss.kind for miss in left):
            causes.append(self._shared([miss for miss in left if miss.kind == kind]))
        causes = _without_echoes([cause for cause in causes if not self._is_found_again(cause, causes)])
        for cause in causes:
            self._show_at_its_worst(cause)
        return sorted(causes, key=lambda cause: cause.worst.badness, reverse=True)

    def _not_owed_to(self, cause: Cause, traced: Miss) -> list[Miss]:
        """A batch may hold a fault's hard numbers in one row, and fail for another reason in the next.

        So in a check of each regime, those numbers are removed. If it still fails, the cause loses it.
        """
        needs = cause.triggers.needs
        keys = [key for key in needs if needs[key].sort == "numbers" and key != "regime"]
        small = [m for m in cause.misses if m.problem.size <= _QUICK]
        found = []
        for miss in {miss.problem.regime: miss for miss in reversed(small)}.values():
            eased = (next(iter(self.held(miss)[key].removed())) for key in keys if key in self.held(miss))
            for problem in eased:
                other = self.retry and self.retry(self.plan.valid(problem), miss)
                if other and other.kind == miss.kind and not self.explains(cause, other):
                    if miss is not traced:
                        cause.misses.remove(miss)
                    found.append(other)
                    break
        self.uncovered += found
        return found

    def _is_found_again(self, cause: Cause, causes: Sequence[Cause]) -> bool:
        """Whether it was met only behind an earlier cause, and needs no hard numbers but some of its."""
        if not set(cause.misses) <= set(self.uncovered):
            return False
        numbers = {key for key, need in cause.triggers.needs.items() if need.sort == "numbers"}
        return any(
            other.shown.kind == cause.shown.kind
            and set() < numbers <= other.triggers.keys
            and {miss.id for miss in cause.misses} <= {miss.id for miss in other.misses}
            for other in causes[: causes.index(cause)]
        )

    def _shared(self, misses: list[Miss]) -> Cause:
        rank = max(miss.badness[0] for miss in misses)
        gravest = (miss for miss in misses if miss.badness[0] == rank)
        plainest = min(gravest, key=lambda miss: (miss.problem.size > _QUICK, len(self.held(miss))))
        idle = UPSTREAM_KEYS if plainest.quantity == "value" else ()
        held = [{key: each for key, each in self.held(miss).items() if key not in idle} for miss in misses]
        return Cause(Triggers.shared_by(held), plainest, misses)

    def _joined(self, cause: Cause, causes: list[Cause]) -> Cause:
        """Add a cause. It takes in known ones that need all that it needs, or other values of the same."""
        for known in [known for known in causes if known.shown.kind == cause.shown.kind]:
            is_alike = known.triggers.are_like(cause.triggers)
            if is_alike or all(self.explains(cause, miss) for miss in (*known.misses, known.shown)):
                causes.remove(known)
                cause.misses += known.misses
                if is_alike:
                    cause.triggers = known.triggers.widened(cause.triggers)
                    cause.shown = max(known.shown, cause.shown, key=lambda miss: miss.badness)
        causes.append(cause)
        return cause

    def _hidden_behind(self, cause: Cause) -> list[Cause]:
        """The faults that a milder one has covered up: those of its failures that are far worse."""
        hidden, usual = list[Cause](), min(cause.misses, key=lambda miss: len(self.held(miss)))
        least = usual.badness[0] + 1, _APART * usual.excess
        while cause.is_steady and self.retry and self.shrinkings_left:
            far_worse = [m for m in cause.misses if m.badness[0] >= least[0] and m.excess >= least[1]]
            plain = [miss for miss in far_worse if miss.problem.regime == "ordinary"]
            if not far_worse:
                break
            self.shrinkings_left -= 1
            other = self.traced((plain or far_worse)[0], least)
            needs = other.triggers.needs
            # Hard numbers make any fault worse. Only a setting, a size or a mask points to other code.
            extra = other.triggers.keys - cause.triggers.keys - {"reduction", "uneven", "upstream"}
            if all(key in needs and needs[key].sort == "numbers" and "masks" not in key for key in extra):
                break
            other.misses += [m for m in far_worse if m not in other.misses and self.explains(other, m)]
            cause.misses = _without(cause.misses, other.misses)
            hidden.append(other)
        return hidden

    def _show_at_its_worst(self, cause: Cause) -> None:
        """Shrinking for the triggers may have left a gross fault looking slight."""
        worst = max(cause.misses, key=lambda miss: miss.badness)
        least = worst.badness[0], min(worst.excess, _BAD_ENOUGH) / 2
        if cause.shown.badness[0] < least[0] or cause.shown.excess < least[1]:
            retry = self._keeping(cause.triggers.needs.keys() & self.held(worst).keys())
            cause.shown = Shrinker(self.plan, worst, retry, least).run() if self.retry else worst
            cause.triggers = cause.triggers.down_to(cause.shown.problem.lengths)

    def _keeping(self, keys: set[str]) -> Retry:
        """For which a problem fails only if it still has these conditions, and so shows the same fault."""

        def retry(problem: Problem, like: Miss) -> Miss | None:
            is_alike = keys <= conditions(self.plan, problem).keys()
            return self.retry(problem, like) if self.retry and is_alike else None

        return retry


def _without(misses: Sequence[Miss], others: Sequence[Miss]) -> list[Miss]:
    known = set(others)
    return [miss for miss in misses if miss not in known]


def _without_echoes(causes: list[Cause]) -> list[Cause]:
    """A wrong value mostly brings a wrong gradient, which is then no fault of its own."""
    kept = [cause for cause in causes if cause.shown.quantity == "value"]
    derivatives = [cause for cause in causes if cause not in kept]
    for cause in sorted(derivatives, key=lambda cause: cause.shown.quantity == "second"):
        if source := next((source for source in kept if _is_echo(cause, source)), None):
            source.also += cause.misses
        else:
            kept.append(cause)
    return kept


def _may_follow(quantity: str, source: str) -> bool:
    """The gradient in the target has code of its own, and nothing is worked out from a second derivative."""
    if source == "value":
        return True
    return quantity not in (source, "target") and source not in ("target", "second")


def _is_echo(cause: Cause, source: Cause) -> bool:
    ids = {miss.id for miss in cause.misses}
    shared = ids & {miss.id for miss in source.misses}
    if not shared or not _may_follow(cause.shown.quantity, source.shown.quantity):
        return False
    settings = {key for key, each in cause.triggers.needs.items() if each.sort != "numbers"}
    needs_no_more = settings - source.triggers.keys <= {"uneven", "upstream"}
    if source.triggers.keys != cause.triggers.keys and not (shared == ids and needs_no_more):
        return False
    if source.triggers.keys:
        return True
    # A slight error that is everywhere goes with anything, so it explains only what is about as bad.
    own = next(miss for miss in cause.misses if miss.id in shared)
    other = next(miss for miss in source.misses if miss.id in shared)
    return own.badness[0] <= other.badness[0] or own.excess <= _APART * other.excess
