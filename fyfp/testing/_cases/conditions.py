"""What sets a problem apart from a plain one: each condition, its words, and how to remove it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fyfp._core import Array, Floats
from fyfp.testing._cases.kinds import CONTINUOUS
from fyfp.testing._cases.plan import Plan
from fyfp.testing._cases.problem import FORMS, STATES, Problem, Spec

TARGET_PHRASES = {"soft": "probability targets", "hard": "class indices", "corners": "one-hot targets"}
REGIME_PHRASES = {
    "large": "on large numbers",
    "offset": "under a common offset",
    "confident": "on confident rows",
    "wrong": "on confidently wrong rows",
    "near_optimum": "near the optimum",
    "near_margin": "near the margin",
    "ties": "on ties",
    "masked": "on masks",
    "infinite": "where the loss is +∞",
    "tiny_target": "on a tiny entry",
    "one_class": "with one class",
    "wide": "with many classes",
    "edges": "where one class holds much of the mass",
    "trained": "on rows like a trained model's",
    "monotone": "on scores in order",
    "small": "on numbers near 0",
    "zeros": "on exact zeros or ones",
    "padding": "on extreme numbers under a mask or an ignored label",
    "unnormalised": "where the target does not sum to 1",
}
_OF_SCORES = ("edges", "trained", "monotone")  # A formula that has none gets ordinary numbers in these.
LARGE = 20.0  # No ordinary number is beyond this.
_MODERATE = 4.0
UPSTREAM_KEYS = frozenset({"upstream", "uneven", "scaled", "negative", "zero"})


class Condition(NamedTuple):
    """A "setting" is what a function may refuse outright. Others are "circumstance" and "numbers"."""

    key: str
    sort: str
    phrase: str
    removed: Callable[[], Iterable[Problem]]  # Problems like this one that lack it.
    value: Any = None  # Where the condition is that of an option or a regime.
    implies: tuple[str, ...] = ()  # The keys of conditions that go without saying beside it.


def conditions(plan: Plan, problem: Problem) -> dict[str, Condition]:
    """Those that hold, in the order in which to try removing them."""
    parts = _of_the_call, _of_the_upstream, _of_the_labels, _of_the_options, _of_the_numbers
    return {condition.key: condition for part in parts for condition in part(plan, problem)}


def _of_the_call(plan: Plan, problem: Problem) -> Iterator[Condition]:
    if problem.state != "fresh":
        sort = "setting" if problem.state == "repeated" else "circumstance"
        yield Condition(problem.state, sort, STATES[problem.state], lambda: [replace(problem, state="fresh")])
    if problem.layout != "contiguous":
        contiguous = replace(problem, layout="contiguous")
        yield Condition("layout", "setting", "inputs", lambda: [contiguous], problem.layout)
    if problem.form != plan.forms[0]:
        usual = replace(problem, form=plan.forms[0])
        yield Condition(problem.form, "setting", FORMS[problem.form].phrase, lambda: [usual])


def _of_the_upstream(plan: Plan, problem: Problem) -> Iterator[Condition]:
    def having(*patterns: Any) -> Callable[[], list[Problem]]:
        return lambda: [problem.having(upstream=np.array(x, float), direction=direction) for x in patterns]

    direction = problem.values.get("direction", np.ones(1))
    if "upstream" not in problem:
        if plan.gradients:
            yield Condition("inference", "circumstance", "no gradient asked for", having([1]))
        return
    u, weighted = plan.subject.upstream(problem), ("upstream",)
    if (u != 1).any():
        yield Condition("upstream", "circumstance", "an upstream gradient other than 1", having([1]))
    if u.size and np.ptp(u):
        constants = having([2], [-1], [0], [plan.loss_scale])
        phrase = f"an upstream gradient that differs by {'row' if u.ndim == 1 else 'entry'}"
        yield Condition("uneven", "circumstance", phrase, constants, None, weighted)
    if abs(u).max(initial=0) > 16:
        yield Condition("scaled", "circumstance", "a loss scale", having(u / plan.loss_scale), None, weighted)
    if (u < 0).any():
        yield Condition(
            "negative", "circumstance", "an upstream gradient below 0", having(abs(u)), None, weighted
        )
    if (u == 0).any():
        nonzero = having(np.where(u == 0, 2, u))
        yield Condition("zero", "circumstance", "an upstream gradient of 0", nonzero, None, weighted)


def _of_the_labels(plan: Plan, problem: Problem) -> Iterator[Condition]:
    subject, ignored = plan.subject, plan.subject.ignored_label(problem)
    labels = {name: problem[name] for name in subject.labels(problem)}
    if ignored is not None and any((x == ignored).any() for x in labels.values()):
        kept = {
            name: np.where(x == ignored, x.max(initial=0, where=x != ignored), x)
            for name, x in labels.items()
        }
        every_row = [problem.having(**kept).without("ignore_index"), problem.having(**kept)]
        yield Condition("ignored", "circumstance", "an ignored row", lambda: every_row)
    if len(plan.targets) > 1 and not problem.has_labels:
        hard = problem.having({"target": "n"}, target=problem["target"].argmax(axis=1))
        yield Condition("soft", "setting", TARGET_PHRASES["soft"], lambda: [hard])
    elif len(plan.targets) > 1:
        one_hot = (problem["target"][:, None] == np.arange(problem.length("k"))) * 1.0
        soft = problem.having({"target": "nk"}, target=one_hot).without("ignore_index")
        yield Condition("hard", "setting", TARGET_PHRASES["hard"], lambda: [soft])


def _of_the_options(plan: Plan, problem: Problem) -> Iterator[Condition]:
    subject, usual = plan.subject, plan.subject.options()

    def removed(name: str) -> Callable[[], list[Problem]]:
        return lambda: [subject.with_option(problem, name)]

    for name in plan.choices:
        if name in problem.axes:
            yield Condition(name, "setting", subject.word(name) or name, removed(name))
        elif name == "reduction":
            yield Condition(name, "setting", name, list, subject.reduction(problem))
        elif name in problem and problem[name] != usual.get(name):
            yield Condition(name, "setting", subject.word(name) or name, removed(name), problem[name])


def _of_the_numbers(plan: Plan, problem: Problem) -> Iterator[Condition]:
    subject = plan.subject
    has_no_scores = subject.template and not subject.of_kind(problem, "scores", "log_probabilities")
    if problem.regime != "ordinary" and not (has_no_scores and problem.regime in _OF_SCORES):
        yield Condition("regime", "numbers", "", lambda: _ordinary(plan, problem), problem.regime)
    for name in subject.arguments:
        if problem[name].size and name not in subject.labels(problem):
            yield from _of_an_array(plan, problem, name)
    if subject.template:
        yield from _of_pairs(problem, subject.of_kind(problem, *CONTINUOUS))


def _of_pairs(problem: Problem, names: Iterable[str]) -> Iterator[Condition]:
    """Two arguments have the same row, or the same entry if they have one axis. Zeros are not counted."""

    def apart(name: str) -> Callable[[], list[Problem]]:
        return lambda: [problem.having(**{name: 0.75 * np.flip(problem[name])})]

    for a, b in itertools.combinations(names, 2):
        if problem.axes[a] == problem.axes[b] and problem[a].size:
            x, y = (problem[name][..., None] if problem[a].ndim < 2 else problem[name] for name in (a, b))
            if ((x == y).all(-1) & x.any(-1)).any():
                yield Condition(f"{a}={b}", "numbers", f"where {a} equals {b}", apart(b), None, ("regime",))


def _of_an_array(plan: Plan, problem: Problem, name: str) -> Iterator[Condition]:
    def condition(key: str, phrase: str, simpler: Callable[[], Floats], *implies: str) -> Condition:
        return Condition(key, "numbers", phrase, lambda: [problem.having(**{name: simpler()})], None, implies)

    x, kind = problem[name], plan.subject.kind(problem, name)
    is_finite, is_plain = np.isfinite(x), plan.subject.arguments[0] == name == "input"
    large, of = f"large {name}", "" if is_plain else f" of {name}"
    if not is_finite.all():
        floor = np.min(x, where=is_finite, initial=0.0) - 1
        yield condition(f"masks {name}", f"on masks{of}", lambda: np.where(is_finite, x, floor), "regime")
    if kind == "scores" and x.ndim:
        yield from _of_offsets(plan, problem, name, of)
    if kind in CONTINUOUS and (largest := np.max(abs(x), where=is_finite, initial=0.0)) > LARGE:
        phrase = "on large scores" if is_plain and kind in ("scores", "logits") else f"on large {name}"
        yield condition(large, phrase, lambda: x * (_MODERATE / largest), "regime")
    if kind == "mask" and not x.all():
        ones = np.ones_like(x)
        yield condition(f"off {name}", f"where {name} is off", lambda: ones)
        if x.ndim and not (has_one := x.any(-1, keepdims=True)).all():
            phrase = f"where {'a whole row' if x.ndim > 1 else 'all'} of {name} is off"
            begun = np.where(has_one | (np.arange(x.shape[-1]) > 0), x, ones)
            yield condition(f"empty {name}", phrase, lambda: begun, f"off {name}", "regime")
    if kind == "cosines" and (abs(x) == 1).any():
        yield condition(
            f"end {name}", f"where an entry of {name} is ±1", lambda: x.clip(-0.75, 0.75), "regime"
        )
    if kind in ("probabilities", "unit", "positive") and "corners" not in plan.targets:
        noun = "a target" if name == "target" else f"an entry of {name}"
        rare = ("regime",) if plan.subject.template else ()  # A formula's ordinary numbers have no corners.
        if (x == 0).any():
            middle = x.max() / 2 or 0.5
            yield condition(f"zero {name}", f"where {noun} is 0", lambda: np.where(x == 0, middle, x), *rare)
        if kind == "unit" and (x == 1).any():
            yield condition(f"one {name}", f"where {noun} is 1", lambda: np.where(x == 1, 0.75, x), *rare)


def _of_offsets(plan: Plan, problem: Problem, name: str, of: str) -> Iterator[Condition]:
    """Rows that lie far from 0 as a whole."""

    def condition(key: str, phrase: str, rows: Array, *simpler: Floats) -> Condition:
        without = [problem.having(**{name: np.where(rows, each, x)}) for each in simpler]
        implied = f"large {name}", "regime"
        return Condition(f"{key} {name}", "numbers", phrase, lambda: without, None, implied)

    x, centred = problem[name], plan.subject.centred(problem, name)
    axis = plan.subject.class_axis(problem, name)
    top = x.max(axis, keepdims=True)
    if (is_low := np.isfinite(top) & (top < -LARGE)).any():
        yield condition("low", f"where every score{of} is far below 0", is_low, centred)
    is_common = ((x > LARGE) | np.isneginf(x)).all(axis, keepdims=True)
    if (is_high := is_common & ((x > LARGE).sum(axis, keepdims=True) > 1)).any():
        # If the largest score is enough to fail, the others' offset is not to blame.
        only_largest = np.where(((x == top).cumsum(axis) == 1) & (x == top), x, 0.0)
        yield condition("offset", f"under a common offset{of}", is_high, centred, only_largest)


def _ordinary(plan: Plan, problem: Problem) -> Iterator[Problem]:
    """With ordinary numbers in the place of the regime's."""
    scalars = {name: problem[name] for name in plan.choices if name in problem and name not in problem.axes}
    target = "hard" if problem.has_labels and "hard" in plan.targets else plan.targets[-1]
    for id in ("a", "b"):
        fresh = plan.problem(Spec("ordinary", target, scalars, problem.lengths, None), id)
        names = [name for name in plan.subject.arguments if name not in plan.subject.labels(problem)]
        if all(fresh[name].shape == problem[name].shape for name in names):
            yield replace(problem.having(**{name: fresh[name] for name in names}), regime="ordinary")
