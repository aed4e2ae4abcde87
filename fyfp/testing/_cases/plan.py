"""The problems that a kernel is given, from the small and plain to the large."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from fyfp.testing._budgets.precision import BFLOAT16, EIGHT_BITS, PRECISIONS, Precision
from fyfp.testing._cases.problem import STATES, Problem, Spec
from fyfp.testing._subjects.base import Subject

MOST_CLASSES, MOST_ROWS = 262_144, 66_000

_AROUND_POWERS = (1, 2, 3, 8, 31, 32, 33, 64, 65, 127, 128, 129, 256, 257, 513, 1000, 1023, 1024, 1025, 2048)
_FIRST_VOCABULARIES = (2049, 4095, 4096, 4097, 8192, 8193, 16_385, 32_000, 32_769)
_VOCABULARIES = (*_FIRST_VOCABULARIES, 50_257, 65_536, 65_537, 128_256, 151_936)
_SMALL_BATCHES = ((1, 11), (2, 11), (8, 8), (33, 5), (128, 5), (257, 5), (1025, 5), (4099, 5))
_BATCHES = (*_SMALL_BATCHES, (67, 1030), (MOST_ROWS, 2))
_CLASSES = (*_AROUND_POWERS, *_VOCABULARIES, MOST_CLASSES)
# Where each new shape costs a compilation.
_FEWER_CLASSES, _FEWER_BATCHES = (1, 4097, 50_257, MOST_CLASSES), ((4099, 5),)
_LONG = 5000  # A longer row or batch is tried with fewer regimes and options.
_BEYOND_FLOAT16 = (128_256, MOST_CLASSES)  # So many ones overflow a float16 total.

_MOST_MIXES = 160
_MOST_VALUES = 8  # With more values than this among the options, a scene meets only one of each option's.
_PATTERN = 1009  # The length of an upstream gradient's pattern: a prime, so that no two rows get the same.


@dataclass(frozen=True)
class Plan:
    """What is to be tried. Every problem that a kernel gets comes from `problem`, or has passed `valid`."""

    subject: Subject
    precision: Precision
    targets: Sequence[str]
    seed: int = 0
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # The values of each option.
    forms: Sequence[str] = ("flat",)  # The first is the usual one.
    layouts: Sequence[str] = ()
    gradients: bool = False
    regimes: Collection[str] | None = None  # None for all.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    max_classes: int = MOST_CLASSES
    max_rows: int = MOST_ROWS
    is_thrifty: bool = False
    ruled_out: Collection[str] = ()  # The regimes that the function was promised not to get.

    def __iter__(self) -> Iterator[tuple[str, Spec]]:
        """Each case with its id. Leaving out regimes or sizes changes neither the others' ids nor numbers."""
        rng, counts = np.random.default_rng(self.seed), Counter[str]()
        parts = self._options(rng), self._memory(rng), self._regimes(), self._batches(rng), self._sizes(rng)
        for spec in itertools.chain(*parts):
            id = f"{spec.regime}-{counts[spec.regime]}"
            counts[spec.regime] += 1
            if self._is_wanted(spec):
                form = self.forms[0] if spec.form == "flat" else spec.form
                yield id, spec._replace(form=form, upstream=spec.upstream if self.gradients else None)

    def _is_wanted(self, spec: Spec) -> bool:
        usual, lengths = self.subject.lengths, self.subject.lengths_of(spec)
        most = {"n": self.most_rows, "k": self.max_classes}
        return (
            (self.regimes is None or spec.regime in self.regimes)
            and all(lengths[axis] <= max(most[axis], usual[axis]) for axis in most.keys() & usual.keys())
            and not (lengths.get("k") == 1 and "one_class" in self.ruled_out)
            and self.subject.can_pose(spec)
        )

    @property
    def most_rows(self) -> int:
        """The limit on classes holds for rows too, once it is past ordinary batches."""
        return min(self.max_rows, max(self.max_classes, _LONG))

    @property
    def plain(self) -> dict[str, Any]:
        """The options under which the result shows most."""
        return {"reduction": "none"} if "none" in self.choices.get("reduction", ()) else {}

    @property
    def _reductions(self) -> list[dict[str, Any]]:
        return [{"reduction": value} for value in self.choices.get("reduction", ())] or [{}]

    def _mix(self, rng: Generator, share: float = 0.5) -> dict[str, Any]:
        """About that share of the options, at random values."""
        if self.is_thrifty:  # Each new value may cost a compilation too.
            return {name: values[0] for name, values in self.choices.items() if share}
        return {n: x[int(rng.integers(len(x)))] for n, x in self.choices.items() if rng.random() < share}

    def _options(self, rng: Generator) -> Iterator[Spec]:
        """No option; each value alone; then each set of options under each reduction, smaller sets first."""
        others = [name for name in self.choices if name != "reduction"]
        for target, options in itertools.product(self.targets, [{}, *filter(None, self._reductions)]):
            for upstream in ("ones", "varied", "zeros", "mask", "scaled", None):
                yield Spec("ordinary", target, options, upstream=upstream)
        for target, name in itertools.product(self.targets, others):
            yield from (Spec("ordinary", target, {**self.plain, name: x}) for x in self.choices[name])
        sets = [s for size in range(1, len(others) + 1) for s in itertools.combinations(others, size)]
        mixes = list(itertools.product(sets, self.targets, self._reductions))
        for names, target, reduction in mixes:
            if self.is_thrifty:
                is_tried = len(names) in (2, len(others)) and reduction.get("reduction", "mean") == "mean"
            else:
                is_tried = len(names) in (1, 2, len(others)) or rng.random() < _MOST_MIXES / len(mixes)
            if is_tried and (target == "hard" or "ignore_index" not in names):
                # The first value of each is one whose effect is large.
                yield Spec("ordinary", target, reduction | {name: self.choices[name][0] for name in names})
        for i, target in itertools.product(range(12 if others and not self.is_thrifty else 0), self.targets):
            upstream = ("varied", "scaled", "zeros", None)[i % 4]
            yield Spec("ordinary", target, self._mix(rng, 0.7), upstream=upstream)
        if "hard" in self.targets and self.subject.ignored_label() is not None:
            for reduction, ignored in itertools.product(self._reductions, ("all", "none")):
                yield Spec("ordinary", "hard", self._mix(rng, 1.0) | reduction, ignored=ignored)

    def _memory(self, rng: Generator) -> Iterator[Spec]:
        """Other layouts and forms, and calls that overlap."""
        shares = (0.0, 1.0) if self.choices.keys() - {"reduction"} else (0.0,)
        for target, share, reduction in itertools.product(self.targets, shares, self._reductions):
            if self.is_thrifty and share and reduction != self._reductions[0]:
                continue
            spec = Spec("ordinary", target, self._mix(rng, share) | reduction)
            yield from (
                spec._replace(state=state) for state in STATES if self.gradients or state != "repeated"
            )
            yield from (spec._replace(layout=layout) for layout in self.layouts)
            yield from (spec._replace(layout=layout, upstream="ones") for layout in self.layouts[-1:])
            for form in self.forms[1:]:
                shaped = spec._replace(form=form, lengths={"n": 1} if form == "single" else {})
                yield shaped
                if self.layouts:
                    yield shaped._replace(layout=self.layouts[int(rng.integers(len(self.layouts)))])

    def _regimes(self) -> Iterator[Spec]:
        """Each scene with no option, with each option alone, and with all of them."""
        usual = self.subject.options() | self.plain
        unusual = {
            name: [x for x in values if name in self.subject.array_options or x != usual.get(name)]
            for name, values in self.choices.items()
        }
        unusual = {
            name: values[:1] if self.is_thrifty else values for name, values in unusual.items() if values
        }
        takes_turns = sum(map(len, unusual.values())) > _MOST_VALUES
        scenes = list(self.subject.scenes(self.precision, self.seed, self.targets))
        scenes = [scene for scene in scenes if not self.is_thrifty or self.subject.is_essential(scene)]
        # All come without an option first, so that a fault is met where it needs least.
        yield from (scene._replace(options=self.plain) for scene in scenes)
        for i, scene in enumerate(scenes):
            turn = {name: values[i % len(values)] for name, values in unusual.items()}
            alone = turn.items() if takes_turns else [(n, x) for n, xs in unusual.items() for x in xs]
            mixes = [{name: x} for name, x in alone]
            if len(turn) > 1:
                mixes.append(turn | self.plain)
            for mix in [] if scene.regime == "ordinary" else mixes:
                if scene.target == "hard" or mix.keys() != {"ignore_index"}:
                    yield scene._replace(options=self.plain | mix)

    def _batches(self, rng: Generator) -> Iterator[Spec]:
        first, last = self.targets[0], self.targets[-1]
        for n, k in _FEWER_BATCHES if self.is_thrifty else _BATCHES:
            lengths, is_large = {"n": n, "k": k}, n * k > 10 * _LONG
            for i, reduction in enumerate([{}] if is_large else self._reductions):
                regime = "wrong" if i % 2 or not reduction else "ordinary"
                yield Spec(regime, first, reduction, lengths, "scaled")
                if n < _LONG and not (self.is_thrifty and i):
                    yield Spec("trained", first, self._mix(rng, 1.0) | reduction, lengths)
                if n * k < 2 * _LONG and first != last:
                    yield Spec("ordinary", last, self._mix(rng) | reduction, lengths)

    def _sizes(self, rng: Generator) -> Iterator[Spec]:
        first, last = self.targets[0], self.targets[-1]
        for i, k in enumerate(_FEWER_CLASSES if self.is_thrifty else _CLASSES):
            is_short = k < _LONG
            is_compiled_already = self.is_thrifty and k == 1  # A scene has that shape, with the usual rows.
            lengths = {"k": k} if is_compiled_already else {"n": 6 if is_short else 3, "k": k}
            spec = Spec("edges", first, self.plain, lengths, ignored="none")
            yield spec
            if is_short or i % 2 or self.is_thrifty:
                yield spec._replace(regime="masked")
            if k in _BEYOND_FLOAT16:
                yield spec._replace(regime="ties")
            if self.is_thrifty and k != 4097:
                continue
            spec = spec._replace(ignored="some")
            if is_short or (k < MOST_CLASSES and not i % 2):
                yield spec._replace(regime="trained", options=self._mix(rng, 1.0), upstream="scaled")
            if is_short or k == 50_257:
                layouts, regime = ("contiguous", *self.layouts), ("monotone", "ordinary", "ties")[i % 3]
                yield spec._replace(regime=regime, target=last, layout=layouts[i % len(layouts)])
                yield spec._replace(target=(first, last)[i % 2], options=self._mix(rng, 0.7))

    def problem(self, spec: Spec, id: str = "") -> Problem:
        rng = np.random.default_rng([self.seed, *id.encode()])
        with np.errstate(all="ignore"):
            problem = self._padded(self.subject.draw(spec, self.precision, rng), spec.ignored, rng)
        if spec.upstream:
            size = math.prod(self.subject.shape(problem, "value")) if spec.upstream == "mask" else 1
            patterns = self._upstream(spec.upstream, size, rng), rng.uniform(-1, 1, _PATTERN)
            # Inputs of 8 bits say nothing of the result's format, in which the upstream gradient is given.
            is_narrow = not EIGHT_BITS.keys().isdisjoint(self.subject.dtypes.values())
            upstream, direction = map((BFLOAT16 if is_narrow else self.precision).normal, patterns)
            problem = problem.having(upstream=upstream, direction=direction)
        return self._in_range(replace(problem, form=spec.form, layout=spec.layout, state=spec.state))

    def valid(self, problem: Problem) -> Problem:
        """A problem whose numbers have been changed or cut, made fit for the kernel again."""
        with np.errstate(all="ignore"):
            return self._in_range(self.subject.mended(problem, self.precision))

    def _in_range(self, problem: Problem) -> Problem:
        """With numbers of the format, within the ranges that the caller has declared."""
        arrays = {}
        for name in (name for name in problem.axes if problem[name].dtype.kind == "f"):
            own = (PRECISIONS | EIGHT_BITS).get(self.subject.dtypes.get(name, ""), self.precision)
            arrays[name] = np.asarray(own.normal(problem[name]))
            if name in self.ranges:
                arrays[name] = np.asarray(np.clip(arrays[name], *own.inwards(*self.ranges[name])))
        return problem.having(**arrays)

    def _padded(self, problem: Problem, which: str, rng: Generator) -> Problem:
        """Padding comes at the start, in the middle, and in a long run at the end."""
        if which == "none" or not self.subject.knows_of_padding(problem, self.choices):
            return problem
        padded = {}
        for name in self.subject.labels(problem):
            labels = problem[name]
            at = np.arange(labels.size).reshape(labels.shape)
            is_ignored = (at == rng.integers(2)) | (at % 7 == 4) | (at >= 0.8 * labels.size)
            is_ignored = (is_ignored & (labels.size > 1)) | (which == "all")
            padded[name] = np.where(is_ignored, self.subject.ignored_label(problem), labels)
        return problem.having(**padded)

    def _upstream(self, kind: str, size: int, rng: Generator) -> Any:
        if kind in ("ones", "mask"):  # A look at the ends of a mask, or at its largest entry, finds ones.
            at = np.arange(size)
            return np.where((kind == "mask") & (at % 3 == 2) & (at < size - 1), 0.0, 1.0)
        # Powers of two, where the function has only its own gradient to scale, add no rounding.
        is_free = self.subject.scales_exactly
        upstream = rng.uniform(0.25, 2, _PATTERN) if is_free else 2.0 ** rng.integers(-2, 2, _PATTERN)
        upstream *= np.where(np.arange(_PATTERN) % 3 == 1, -1, 1) * rng.choice([-1, 1, 1])
        if kind == "zeros":
            upstream[::3] = 0
        return upstream * (self.loss_scale if kind == "scaled" else 1)

    @property
    def loss_scale(self) -> float:
        return 2.0**7 if self.precision.name == "float16" else 2.0**16
