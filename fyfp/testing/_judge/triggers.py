"""What a fault needs in order to show, as a test on problems and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fyfp.testing._cases.conditions import REGIME_PHRASES, UPSTREAM_KEYS, Condition, conditions
from fyfp.testing._judge.misses import Miss
from fyfp.testing._judge.shrink import Shrinker

_FEW = 4  # Up to this many rows or classes are what any fault may need to show itself.
_SINGULARS = {"classes": "class", "rows": "row", "features": "feature", "entries": "entry"}
# A mask or an extreme number is a condition of its own, so a shrunk input that needs its regime has none.
_WHEN_SHRUNK = dict.fromkeys(("masked", "padding"), "on some numbers of ordinary size")

Held = Mapping[str, Condition]


@dataclass(frozen=True)
class Triggers:
    """Conditions that all hold wherever one fault shows."""

    needs: Held = field(default_factory=dict)
    values: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # Where not every value will do.
    above: Mapping[str, int] = field(default_factory=dict)
    single: tuple[str, ...] = ()  # The axes that must have length 1.
    words: Mapping[str, str] = field(default_factory=dict)  # What is counted along each axis.
    is_shrunk: bool = False

    @classmethod
    def of_shrunk(cls, shrinker: Shrinker, *, in_shape: bool = False) -> Self:
        """What could not be removed, and of each option that is left, the values at which it fails."""
        plan, problem = shrinker.plan, shrinker.problem
        needs = conditions(plan, problem)
        if "hard" in needs and any(map(shrinker.fails, needs["hard"].removed())):
            del needs["hard"]
        elif "hard" in needs and shrinker.miss.errors and len(needs.keys() & {"ignored", "regime"}):
            del needs["hard"]  # Other targets have no ignored rows, and are excused more.
        if any("regime" in condition.implies for condition in needs.values()):
            needs.pop("regime", None)
        values = {key: (each.value,) for key, each in needs.items() if each.value is not None}
        for name in values.keys() & plan.choices.keys():
            values[name] = _failing_values(shrinker, name, values[name][0])
        values = {key: failing for key, failing in values.items() if failing}
        if "reduction" not in values or "uneven" in needs:  # Only an unreduced result has rows.
            needs.pop("reduction", None)
            values.pop("reduction", None)
        free = {axis: n for axis, n in problem.lengths.items() if axis not in plan.subject.held_axes}
        passing = {axis: min(n - 1, shrinker.too_short.get(axis, n)) for axis, n in free.items()}
        above = {axis: n for axis, n in passing.items() if n >= _FEW and not in_shape}
        # Larger problems come first, so a failure that is first seen at a length of 1 needs it.
        first = shrinker.first.problem
        single = tuple(a for a in "kn" if first.lengths.get(a) == 1 and problem.form != "single")
        words = {axis: plan.subject.axis_word(axis) for axis in first.lengths}
        return cls(needs, values, above, single, words, is_shrunk=True)

    @classmethod
    def shared_by(cls, held: Sequence[Held]) -> Self:
        """What some failures have in common, where they cannot be shrunk."""
        needs = {key: each for key, each in held[0].items() if all(key in others for others in held)}
        values = {key: tuple(dict.fromkeys(others[key].value for others in held)) for key in needs}
        is_telling = {key: len(values[key]) == 1 or key not in ("regime", "reduction") for key in needs}
        needs = {key: each for key, each in needs.items() if is_telling[key] and key != "hard"}
        return cls(needs, {key: values[key] for key in needs if needs[key].value is not None})

    def hold_for(self, miss: Miss, held: Held) -> bool:
        return (
            self.needs.keys() <= held.keys()
            and all(held[key].value in values for key, values in self.values.items())
            and all(miss.problem.length(axis) > length for axis, length in self.above.items())
            and all(miss.problem.length(axis) == 1 for axis in self.single)
        )

    @property
    def keys(self) -> set[str]:
        return {*self.needs, *(f"above {axis}" for axis in self.above), *(f"one {a}" for a in self.single)}

    @property
    def are_settings(self) -> bool:
        """Whether the numbers and their sizes play no part."""
        # A second backward pass may be refused only where the first had an upstream gradient to apply.
        besides = {"ignored", *(UPSTREAM_KEYS if "repeated" in self.needs else ())}
        sorts = {each.sort for key, each in self.needs.items() if key not in besides}
        return sorts == {"setting"} and not self.above and not self.single

    def are_like(self, other: "Triggers") -> bool:
        """Whether they need the same things, if perhaps at other values.

        Where hard numbers are needed, a size or an upstream gradient only tips them over the edge.
        """
        needs_numbers = any(each.sort == "numbers" for each in self.needs.values())
        differences = self.needs.keys() ^ other.needs.keys()
        return self.keys == other.keys or (needs_numbers and differences <= UPSTREAM_KEYS)

    def widened(self, other: "Triggers") -> Self:
        """These, loosened so that they hold wherever they or the other do."""
        values = self.values.keys() & other.values.keys()
        return replace(
            self,
            needs={key: each for key, each in self.needs.items() if key in other.needs},
            values={key: tuple(dict.fromkeys(self.values[key] + other.values[key])) for key in values},
            above={axis: min(n, other.above[axis]) for axis, n in self.above.items() if axis in other.above},
            single=tuple(axis for axis in self.single if axis in other.single),
        )

    def down_to(self, lengths: Mapping[str, int]) -> Self:
        """Without the sizes that a smaller failing input has shown not to be needed."""
        return replace(self, above={axis: n for axis, n in self.above.items() if lengths.get(axis, 1) > n})

    @property
    def phrases(self) -> tuple[str, ...]:
        implied = {key for condition in self.needs.values() for key in condition.implies}
        shown = [each for key, each in self.needs.items() if key not in implied and key != "reduction"]
        things = [
            self._words(each) for sort in ("setting", "circumstance") for each in shown if each.sort == sort
        ]
        for axis in self.single:
            things.append(" ".join(_SINGULARS.get(word, word) for word in ("one", *self.words[axis].split())))
        found = [f"with {_listed(things)}"] if things else []
        found += [f"above {n:,} {self.words[axis]}" for axis, n in self.above.items()]
        found += [self._words(each) for each in shown if each.sort == "numbers"]
        if "reduction" in self.needs:
            found.append(f"under {self._words(self.needs['reduction'])}")
        return tuple(found)

    def _words(self, condition: Condition) -> str:
        values = self.values.get(condition.key)
        if condition.key == "regime":
            phrases = REGIME_PHRASES | (_WHEN_SHRUNK if self.is_shrunk else {})
            return " or ".join(dict.fromkeys(phrases.get(regime, regime) for regime in values or ()))
        if condition.key == "layout":
            return f"{' or '.join(values or ())} inputs"
        return f"{condition.key}={' or '.join(map(repr, values))}" if values else condition.phrase


def _failing_values(shrinker: Shrinker, option: str, known: Any) -> tuple[Any, ...]:
    """Nothing, if the value goes without saying. Mostly it only sets how large an error is."""
    subject, is_reduction = shrinker.subject, option == "reduction"
    if subject.word(option) and shrinker.miss.symptom == "is wrong":
        return ()
    tried = [x for x in shrinker.plan.choices[option] if is_reduction or x != subject.options().get(option)]
    problems = shrinker.problem, shrinker.uncut
    failing = [
        x
        for x in tried
        if x == known or any(shrinker.fails(subject.with_option(p, option, x)) for p in problems)
    ]
    others = (subject.with_option(shrinker.problem, option, x) for x in tried if x not in failing)
    is_any = (is_reduction or subject.word(option)) and all(map(shrinker.is_refused, others))
    return () if is_any else tuple(failing) or (known,)


def _listed(things: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), things[-1]]))
