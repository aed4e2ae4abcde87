"""Make a failing problem as small and plain as it can be, while it fails as badly as is asked."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fyfp._core import Array
from fyfp.testing._cases.conditions import conditions
from fyfp.testing._cases.kinds import UNBOUNDED
from fyfp.testing._cases.plan import Plan
from fyfp.testing._cases.problem import Problem
from fyfp.testing._judge.misses import Miss

# Give the function another problem, and return its miss of the same quantity and demand, if it has one.
Retry = Callable[[Problem, Miss], Miss | None]

_WORK = 10_000_000  # Scores, over all the trials of one shrinking.
_MOST_SHAPES = 16  # Where each costs a compilation.
_ONE_BY_ONE = 12  # Up to this many rows are tried singly.
_LARGE = 1000  # Scores. Such a problem loses rows first, which makes each later trial cheap.
_READABLE = 64  # Entries of an array.


class Shrinker:
    """`least` is the badness that a smaller problem must keep."""

    def __init__(self, plan: Plan, miss: Miss, retry: Retry, least: tuple[int, float] = (0, 1.0)) -> None:
        self._least, self.uncut = least, miss.problem
        self.plan, self.subject, self.first, self.miss, self._retry = plan, plan.subject, miss, miss, retry
        self._work, self._shapes = _WORK, set[tuple[int, ...]]()
        # The longest that passed, on each axis whose search was cut short.
        self.too_short: dict[str, int] = {}

    @property
    def problem(self) -> Problem:
        return self.miss.problem

    @property
    def _is_spent(self) -> bool:
        """Whether no more lengths are to be tried."""
        return self._work < 0 or (self.plan.is_thrifty and len(self._shapes) > _MOST_SHAPES)

    def run(self, *, in_shape: bool = False) -> Miss:
        """With `in_shape`, the problem gets plainer but no smaller."""
        held = self.problem.lengths if in_shape else self.subject.held_axes
        axes = [axis for axis in self.problem.lengths if axis not in held]
        if "n" in axes and self.problem.size > _LARGE:
            self._cut("n")
        self._simplify()
        self.uncut = self.problem
        rows_first = sorted(axes, key=lambda axis: axis != "n")
        for axis in (*rows_first, *axes[:1]):
            self._cut(axis)
        self._simplify()
        self._round()
        return self.miss

    def fails(self, problem: Problem) -> Miss | None:
        """The miss of the same kind that a changed problem has, however slight."""
        problem = self.plan.valid(problem)
        self._shapes.add(tuple(problem.lengths.values()))
        self._work -= problem.size
        found = self._retry(problem, self.first) if self._work >= 0 else None
        return found if found and found.kind == self.first.kind else None

    def is_refused(self, problem: Problem) -> bool:
        """Whether the function declines a changed problem, which then says nothing about the fault."""
        found = None if self.first.is_refusal else self._retry(self.plan.valid(problem), self.first)
        return bool(found and found.is_refusal)

    def _try(self, problems: Iterable[Problem]) -> bool:
        rank, excess = self._least
        for problem in problems:
            found = self.fails(problem)
            if found and found.badness[0] >= rank and found.excess >= excess:
                self.miss = found
                return True
        return False

    def _simplify(self) -> None:
        """Try once to remove each condition, and those that removing others brings."""
        tried = {"hard"}  # Class indices are the plainer kind of target.
        while untried := [
            each for key, each in conditions(self.plan, self.problem).items() if key not in tried
        ]:
            tried.add(untried[0].key)
            self._try(untried[0].removed())

    def _cut(self, axis: str) -> None:
        if axis != "n":
            self._bisect(axis, least=2 if axis == "k" else 1)  # Two classes tell more than one.
        elif len(self.problem.batch) > 1:
            self._bisect(axis, least=4)  # The fewest rows that keep two axes are two by two.
        else:
            self._bisect(axis, least=1, enough=_ONE_BY_ONE)
            self._drop_rows()

    def _bisect(self, axis: str, least: int, enough: int = 0) -> None:
        """Find the shortest length that fails. It starts with the least, which mostly does."""
        passing, first = least - 1, self.problem.length(axis)
        while (failing := self.problem.length(axis)) > max(passing + 1, enough):
            count = (
                passing + 1 if passing < max(least, 2) else _at_a_block(passing, failing, failing == first)
            )
            if self._is_spent or (not count and self.plan.is_thrifty and failing > _ONE_BY_ONE):
                self.too_short[axis] = passing
                return
            count = count or (passing + failing) // 2
            if not self._try(self._taken(axis, kept) for kept in self._selections(axis, count)):
                passing = count if not self._is_spent else passing

    def _drop_rows(self) -> None:
        """Of a few rows, keep one that fails alone, or else drop each that is not needed."""
        n = self.problem.length("n")
        if not 1 < n <= _ONE_BY_ONE or self._try(self._taken("n", np.array([row])) for row in range(n)):
            return
        for row in reversed(range(n)):
            if (left := self.problem.length("n")) > 2:
                self._try([self._taken("n", np.delete(np.arange(left), row))])

    def _selections(self, axis: str, count: int) -> Iterator[Array]:
        """The first places or the last. The labels, the best scores and the worst entry always stay."""
        problem, length = self.problem, self.problem.length(axis)
        at, axes = np.arange(length), self.subject.axes(problem, self.miss.quantity)
        worst = [place for letter, place in zip(axes, self.miss.place, strict=False) if letter == axis]
        for order in (np.where((at == length - 1) & (axis == "k"), -1, at), -at):
            rank = order.astype(float)
            rank[worst] = -1.5 * length
            for name in self.subject.of_kind(problem, "scores", "log_probabilities"):
                if axis == "k" and problem.axes[name].endswith("k"):
                    rank[problem[name].reshape(-1, length)[:8].argmax(axis=1)] = -2 * length
            for name in (name for name, over in self.subject.labels(problem).items() if over == axis):
                rank[problem[name][self._is_kept(name)][:8]] = -3 * length
            yield np.sort(np.argsort(rank, kind="stable")[:count])
        if worst:
            yield np.sort((worst[0] + at[:count]) % length)

    def _is_kept(self, name: str) -> Array:
        return np.asarray(self.problem[name] != self.subject.ignored_label(self.problem))

    def _taken(self, axis: str, kept: Array) -> Problem:
        """Only these places along an axis, with each label on the nearest class that is left."""
        problem = self.problem.take(axis, kept)
        for name in (name for name, over in self.subject.labels(problem).items() if over == axis):
            labels, is_ignored = problem[name], problem[name] == self.subject.ignored_label(problem)
            moved = np.minimum(np.searchsorted(kept, labels), len(kept) - 1)
            problem = problem.having(**{name: np.where(is_ignored, labels, moved)})
        return problem

    def _round(self) -> None:
        """Round numbers are easier to read, and a long array of few values is short to write."""
        for name in self.problem.axes:
            self._try_as_plain(name, self._rounder(name))
        if "upstream" in self.problem and np.size(self.problem["upstream"]) > 2:
            self._try_as_plain("upstream", [np.array([1.0, second]) for second in (1, 2, -1, 0)])

    def _try_as_plain(self, name: str, arrays: Iterable[Array]) -> None:
        """Only those that bring no new condition, which would be taken for a trigger."""
        held = conditions(self.plan, self.problem).keys()
        problems = [self.problem.having(**{name: array}) for array in arrays]
        self._try(problem for problem in problems if conditions(self.plan, problem).keys() <= held)

    def _rounder(self, name: str) -> Iterator[Array]:
        """Arrays to put in the place of one, the simplest first."""
        x, kind = self.problem[name], self.subject.kind(self.problem, name)
        is_long = x.size > _READABLE
        is_free = x.dtype.kind == "f" and kind in (*UNBOUNDED, "negative") and x.ndim > 0
        if is_free and x.any():
            yield np.zeros_like(x)
        if is_free and is_long:
            stands_out = ~np.isfinite(x) | (x == x.max(axis=-1, keepdims=True))
            level = np.median(x[np.isfinite(x)]) if np.isfinite(x).any() else 0.0
            yield np.rint(np.where(stands_out, x, level))
        if name in self.subject.array_options:
            yield np.ones_like(x)
        if is_long and kind == "indices":
            yield np.full_like(x, x.flat[0])
        if is_long:
            yield np.broadcast_to(x[:1], x.shape)
        if is_free:
            yield np.rint(x)


def _at_a_block(low: int, high: int, is_first: bool) -> int:
    """A length to try between two, or 0. Block sizes are powers of two, so it is one of those or one more."""
    past = [2**i + 1 for i in range(high.bit_length()) if low < 2**i + 1 < high]
    if (is_first or not past) and (high - 1).bit_count() == 1:
        return high - 1
    return past[len(past) // 2] if past else 0
