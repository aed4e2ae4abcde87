"""How large, or how small, the numbers of a failing problem may be before it fails."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fyfp._core import Floats
from fyfp.testing._cases.plan import Plan
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._judge.misses import Miss
from fyfp.testing._judge.shrink import Retry
from fyfp.testing._judge.triggers import Triggers

WRONG_FIRST = "wrong beyond, and"
_SCALABLE = ("scores", "logits", "real", "negative", "positive", "unit", "log_probabilities", "boxes")
_OF_SCALE = ("large", "small", "confident", "wrong", "offset", "tiny_target", "padding", "trained")
_ORDINARY = 0.5
_SPREAD = 0.25  # Numbers that differ by less than this share of their size have a common offset.
_PRECISION = 2e-4  # Of a breaking point, which is given to three digits.
_LARGEST = 20_000  # Entries of a problem that is tried some twenty times.


class _Way(NamedTuple):
    """From a failing problem, at a share of 0, to an ordinary one at 1. `parts` are what is scaled."""

    plan: Plan
    problem: Problem
    parts: Mapping[str, Floats]
    factor: float
    is_offset: bool = False

    def at(self, share: float) -> Problem:
        scale = self.factor**share
        if self.is_offset:
            changed = {name: self.problem[name] + (scale - 1) * x for name, x in self.parts.items()}
        else:
            changed = {name: scale * x for name, x in self.parts.items()}
        return self.plan.valid(self.problem.having(**changed))


def breaking_point(plan: Plan, miss: Miss, triggers: Triggers, retry: Retry) -> str:
    """A sentence, if the fault goes when some of the arguments are scaled to an ordinary size."""
    keys = [key for key, each in triggers.needs.items() if each.sort == "numbers"]
    if "regime" in keys and miss.problem.regime not in _OF_SCALE:
        keys.remove("regime")
    # An error of a few roundings comes and goes by chance.
    if not keys or miss.errors is None or miss.severity == "slight" or miss.problem.size > _LARGEST:
        return ""
    ways = _ways(plan, miss.problem, keys)
    return next(filter(None, (_along(way, miss, retry) for way in ways)), "")


def _along(way: _Way, miss: Miss, retry: Retry) -> str:
    def is_wrong(share: float) -> bool:
        return retry(way.at(share), miss) is not None

    def is_alike(share: float) -> bool:
        return getattr(retry(way.at(share), miss), "kind", None) == miss.kind

    def fails_by_halves() -> bool:
        """Whether every other entry is enough, so that the offset need not be a common one."""
        for half in (0, 1):
            arrays = {name: way.problem[name] for name in way.parts}
            kept = {name: x * (np.arange(x.size) % 2 == half).reshape(x.shape) for name, x in arrays.items()}
            if retry(way.plan.valid(way.problem.having(**kept)), miss):
                return True
        return False

    if (way.is_offset and fails_by_halves()) or is_alike(1.0) or not _has_an_answer(way.plan, way.at(1.0)):
        return ""
    steps = math.ceil(math.log2(abs(math.log(way.factor)) / _PRECISION))
    is_ever_right = not is_wrong(1.0)
    right = _boundary(is_wrong, 1.0, steps) if is_ever_right else 1.0
    same = right if is_ever_right and miss.symptom == "is wrong" else _boundary(is_alike, right, steps)
    what, at = _measure(way, miss, retry, right if is_ever_right else same)
    limit, further = at(right), at(same)
    symptom = miss.symptom.removeprefix("is ").removesuffix(",")
    inside, outside = ("below", "above") if (way.factor < 1) == (further > 0) else ("above", "below")
    opening = "Moving this input" if way.is_offset else "Scaling this input"
    if not is_ever_right:  # It has another fault on ordinary numbers.
        return f"{opening}, it is {symptom} once {what} is {outside} {_text(further)}"
    is_at_once = f"{limit:.2g}" == f"{further:.2g}"
    beyond = f"{symptom} beyond" if is_at_once else f"{WRONG_FIRST} {symptom} from {_text(further)}"
    return f"{opening}, it is right while {what} is {inside} {_text(limit)}, {beyond}"


def _ways(plan: Plan, problem: Problem, keys: Sequence[str]) -> Iterator[_Way]:
    """The arguments that the triggers name come first, and an offset before all of a number."""
    names = [name for name in plan.subject.of_kind(problem, *_SCALABLE) if name in plan.subject.arguments]
    names = [name for name in names if _sizes(problem[name]).size]
    named = [name for name in names if any(key.partition(" ")[2] == name for key in keys)]
    for group in [named] if named else [*([name] for name in names), names][: len(names) + (len(names) > 1)]:
        sizes = np.concatenate([_sizes(problem[name]) for name in group])
        parts = {name: problem[name] for name in group}
        if sizes.max() > 4 * _ORDINARY:
            entries = np.concatenate([np.ravel(x) for x in parts.values()])
            if np.isfinite(entries).all() and 0 < np.ptp(entries) < _SPREAD * sizes.min():
                offsets = dict.fromkeys(group, np.median(entries))
                yield _Way(plan, problem, offsets, _ORDINARY / sizes.max(), is_offset=True)
            yield _Way(plan, problem, parts, _ORDINARY / sizes.max())
        if sizes.min() < _ORDINARY / 4 and "regime" in keys:
            yield _Way(plan, problem, parts, _ORDINARY / sizes.min())


def _sizes(x: Floats) -> Floats:
    return np.asarray(abs(x[np.isfinite(x) & (x != 0)]))


def _has_an_answer(plan: Plan, problem: Problem) -> bool:
    try:
        plan.subject.check(problem)
    except ValueError:
        return False
    return True


def _boundary(fails: Callable[[float], bool], passing: float, steps: int) -> float:
    """The passing side of a point between 0, which fails, and `passing`."""
    failing = 0.0
    for _ in range(steps):
        middle = (failing + passing) / 2
        failing, passing = (middle, passing) if fails(middle) else (failing, middle)
    return passing


def _measure(way: _Way, miss: Miss, retry: Retry, limit: float) -> tuple[str, Callable[[float], float]]:
    """The quantity that has a threshold at that share of the way, and how to read it at any share."""
    plan, problem, (name, *_) = way.plan, way.problem, way.parts
    x = problem[name]

    def finite(share: float) -> Floats:
        scaled = way.at(share)[name]
        return np.asarray(scaled[np.isfinite(scaled)])

    def fails(other: Floats) -> bool:
        return retry(plan.valid(problem.having(**{name: other})), miss) is not None

    def extreme(share: float) -> float:
        return float(max(finite(share), key=abs) if way.factor < 1 else _sizes(finite(share)).min())

    if way.is_offset:
        return f"the common offset of {' and '.join(way.parts)}", lambda share: float(
            np.median(finite(share))
        )
    if way.factor < 1 and x.ndim and np.ptp(finite(0.0)):
        kind = plan.subject.kind(problem, name)
        is_relative = kind == "scores" or (kind == "real" and not fails(np.full_like(x, extreme(0.0))))
        if is_relative and fails(plan.subject.centred(problem, name)):
            entries = "scores" if kind == "scores" != name else "entries"
            what = f"the gap between the {entries} of {name}"
            return what, lambda share: float(np.ptp(finite(share)))
    # A size that ordinary numbers pass with no harm is no threshold.
    options = {
        option: problem[option] for option in plan.choices if option in problem and option not in problem.axes
    }
    usual = plan.problem(Spec("ordinary", plan.targets[0], options, upstream=None))[name]
    ratios = usual[usual != 0] / extreme(limit)
    if (ratios > 1).any() if way.factor < 1 else (abs(ratios) < 1).any():
        return f"the factor on {' and '.join(way.parts)}", lambda share: float(way.factor**share)
    return (name if way.factor < 1 else f"|{name}|"), extreme


def _text(x: float) -> str:
    rounded = float(f"{x:.3g}")
    return f"{rounded:,g}"
