"""What is made of an example: a letter and a usual length for each axis, and a role for each array."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from fyfp._core import Floats
from fyfp.reference._graph import answers
from fyfp.reference._tracing.traces import Trace
from fyfp.testing._arguments import one_of
from fyfp.testing._calling.example import Example, own_name
from fyfp.testing._cases.kinds import KINDS, OVER_CLASSES
from fyfp.testing._subjects import inference
from fyfp.testing._subjects.inference import Arrays, Axis, Change

_LETTERS, _OTHER_LENGTHS = "abcefghijlmopqrstuvwxyz", (5, 3, 7, 4, 6, 2)
_SPELLINGS = {
    "class_indices": "indices",
    "labels": "indices",
    "unit_interval": "unit",
    "logits": "scores",
    "plain_real": "real",
    "probs": "probabilities",
    "log_probs": "log_probabilities",
}
_OF_ANY_DTYPE = ("binary", "mask", "choices", "counts")
# The exact answer of a recursion is worked out step by step. These are the most steps, and the most states if
# an argument has an entry for each pair of them.
_MOST_STEPS, _MOST_STATES = 517, 129
_FEW_STEPS = 5, 9
_ROUGHLY = 1e-6
_MOST_PROBED = 20_000  # Entries of the arguments on which the formula is worked out to tell their kinds.


def _spelled_out(kind: str) -> str:
    kind = str(kind).replace("-", "_").replace(" ", "_")
    return _SPELLINGS.get(kind, kind)


class Reading:
    """With `grows`, the function is traced at other lengths, to learn which axes can change, and together."""

    def __init__(
        self, example: Example, trace: Callable[[Arrays], Trace], told: Mapping[str, str], *, grows: bool
    ) -> None:
        self._example, self._trace = example, trace
        axes = inference.axes_of(example.arrays, self._takes if grows else None)
        if len(axes) > len(_LETTERS):
            raise ValueError(
                f"the example has {len(axes)} different axes, and at most {len(_LETTERS)} can be told"
            )
        self.axes = dict(zip(_LETTERS, axes, strict=False))
        self._spelled = self._spelling()
        self._labels: dict[str, int] = {}  # For labels of classes that only a parameter has an axis for.
        kinds, classes, uses = self._guessed()
        if self._join_axes({name: over for name, (kind, over) in kinds.items() if kind == "indices"}):
            self._spelled = self._spelling()
            kinds, classes, uses = self._guessed()
        for name, kind in told.items():
            one_of("a name in kinds", name := own_name(name), example.arrays)
            if name in self._labels and _spelled_out(kind) == "indices":
                continue
            kinds[name] = self._told(name, kind, kinds[name][1], classes or "".join(self.axes)[-1:])

        for corners in (self._spelled[name][-1] for name, (kind, _) in kinds.items() if kind == "boxes"):
            self.axes[corners] = self.axes[corners]._replace(multiple=0)

        table = self._renamed([over for _, over in kinds.values() if over])
        self.axes = {letter.translate(table): axis for letter, axis in self.axes.items()}
        self.roles = {
            name: inference.role_of(
                example.arrays[name],
                self._spelled[name].translate(table),
                kind,
                over.translate(table),
                self._labels.get(name, 0),
            )
            for name, (kind, over) in kinds.items()
        }
        self.roles |= {
            name: dataclasses.replace(
                role, is_a_divisor=name in uses.divisors, is_running=name in uses.running
            )
            for name, role in self.roles.items()
        }
        self.recursions = [letter for letter in self.axes if self._recurs(letter)]
        self.axes |= {letter: self._bounded(letter) for letter in self.axes if self.recursions}
        others = zip((axis for axis in self.axes if axis not in "nk"), itertools.cycle(_OTHER_LENGTHS))
        usual = {"n": 10 if len(self.axes) <= 2 else 4, "k": 11} | dict(others)
        self.lengths = {
            letter: axis.fitted(usual[letter]) if axis.multiple and axis.can_be_short else axis.length
            for letter, axis in self.axes.items()
        }
        for name in self.roles:
            self._keep_lengths_inside(name)

    def _spelling(self) -> dict[str, str]:
        letters = {unit: letter for letter, axis in self.axes.items() for unit in axis.units}
        return {
            name: "".join(letters.get((x.shape, at), "1") for at in range(x.ndim))
            for name, x in self._example.arrays.items()
        }

    def _join_axes(self, labels: Mapping[str, str]) -> bool:
        """Join those that are as long in the example and go together by way of labels, if any do."""
        count = len(self.axes)
        for kept, joined in list(self._partners(labels)):
            are_apart = not any(kept in own and joined in own for own in self._spelled.values())
            if are_apart and kept in self.axes and joined in self.axes:
                axis, other = self.axes[kept], self.axes[joined]
                if other.length == axis.length and other.multiple == 1 and other.can_be_short:
                    self.axes[kept] = axis._replace(units=axis.units + self.axes.pop(joined).units)
        return len(self.axes) < count

    def _partners(self, labels: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Indexing takes these at other lengths too: rows and their labels, and classes and their weights."""
        spelled = self._spelled
        for name, over in labels.items():
            with_classes = "".join(own for own in spelled.values() if over in own)
            rows = [axis for axis in with_classes if axis != over and axis not in spelled[name]]
            for axis in (axis for axis in self.axes if axis not in with_classes + "".join(labels.values())):
                yield from ((row, axis) for row in rows) if axis in spelled[name] else [(over, axis)]

    def _recurs(self, letter: str) -> bool:
        """Whether the formula has a step for each place along an axis, on the result of the step before."""
        free = {name: axis for name, axis in self.axes.items() if axis.multiple == 1 and axis.can_be_short}
        if letter not in free:
            return False
        fewer, more = _FEW_STEPS
        short = {unit: fewer for axis in free.values() for unit in axis.units}
        trials = short, short | dict.fromkeys(free[letter].units, more)
        try:
            traces = [self._trace(inference.resized(self._example.arrays, lengths)) for lengths in trials]
        except Exception:
            return False
        shallow, deep = (inference.depth_of(trace.outputs) for trace in traces)
        return deep - shallow >= 2 * (more - fewer)  # A loop that only adds up rows gets 1 deeper for each.

    def _bounded(self, letter: str) -> Axis:
        axis, repeats = self.axes[letter], max(role.axes.count(letter) for role in self.roles.values())
        if letter in self.recursions:
            return axis._replace(longest=max(round(_MOST_STEPS ** (1 / repeats)), axis.length))
        return axis._replace(longest=max(_MOST_STATES, axis.length)) if repeats > 1 else axis

    def _keep_lengths_inside(self, name: str) -> None:
        """The lengths of padded sequences run up to the usual one of their axis, which gets no shorter."""
        role, x = self.roles[name], self._example.arrays[name]
        if role.kind != "choices" or not inference.is_a_length(name):
            return
        for letter in self.recursions:
            if letter not in role.axes and x.max() <= self.axes[letter].length:
                self.axes[letter] = self.axes[letter]._replace(shortest=self.lengths[letter])
                values = range(min(int(x.min()), 1), self.lengths[letter] + 1)
                self.roles[name] = dataclasses.replace(role, values=tuple(values))

    def _takes(self, arrays: Arrays) -> bool:
        try:
            return bool(self._trace(arrays).outputs)
        except Exception:
            return False

    def _probe(self, arrays: Arrays, name: str) -> Callable[[Change], Floats]:
        """The formula's answer with one array changed. It is NaN if there is none to be had quickly."""

        def answer(change: Change) -> Floats:
            if sum(x.size for x in arrays.values()) <= _MOST_PROBED:
                with contextlib.suppress(Exception):
                    traced = self._trace({**arrays, name: change(arrays[name]).astype(arrays[name].dtype)})
                    return np.concatenate(
                        [np.ravel(answers.approximate(x, _ROUGHLY)) for x in traced.outputs]
                    )
            return np.array(np.nan)

        return answer

    def _guessed(self) -> tuple[dict[str, tuple[str, str]], str, inference.Uses]:
        """Each array's kind with the axis of its classes, all the axes that have classes, and the uses."""
        arrays = self._example.arrays
        lengths = {letter: axis.length for letter, axis in self.axes.items()}
        # The graph is read at lengths that differ, so that each tells its axis.
        free = [letter for letter, axis in self.axes.items() if axis.multiple in (1, 2) and axis.can_be_short]
        probed = lengths | {letter: 2 * (3 + i) for i, letter in enumerate(free)}
        small = inference.resized(
            arrays, {unit: probed[a] for a, axis in self.axes.items() for unit in axis.units}
        )
        if not (free and self._takes(small)):
            small, probed = dict(arrays), lengths
        traced = self._trace(small)
        uses = inference.Uses(traced.inputs, traced.outputs)

        def axis_of(length: int, among: Collection[str]) -> str:
            return next((letter for letter in reversed(list(among)) if probed.get(letter) == length), "")

        kinds = {}
        for name in self._example.floats:
            kind, over = inference.kind_by_values(name, arrays[name], self._spelled[name])
            ends_in_a_held_axis = bool(free) and self._spelled[name][-1:] not in free
            classes = axis_of(uses.classes.get(name, 0), self._spelled[name])
            if not over and inference.are_cosines(name, arrays[name], self._probe(small, name)):
                kind = "cosines"
            elif not over and inference.must_increase(name, arrays, self._probe(arrays, name)):
                kind = "increasing"
            elif classes and not over and kind not in ("mask", "binary"):
                kind, over = "scores", classes
            elif not over and inference.are_boxes(name, arrays[name], ends_in_a_held_axis):
                kind = "boxes"
            elif name in uses.squashed and kind in ("unit", "positive") and not inference.is_a_label(name):
                kind = "real"
            kinds[name] = kind, over
        overs = [*(over for _, over in kinds.values()), *(axis_of(n, probed) for n in uses.softmaxes)]
        classes = "".join(dict.fromkeys(overs))
        unseen = [n for n in uses.softmaxes if not axis_of(n, probed)]
        for name, x in arrays.items():
            if name not in kinds:
                kinds[name] = inference.kind_of_integers(name, x, self._spelled[name], lengths, classes)
                is_a_label = kinds[name][0] == "indices" or inference.is_a_label(name)
                if unseen and not classes and is_a_label and x.dtype != bool and x.max() < unseen[0]:
                    kinds[name], self._labels[name] = ("choices", ""), unseen[0]
        kinds |= self._scores_without_a_softmax(small, kinds)
        return {name: kinds[name] for name in arrays}, classes, uses

    def _scores_without_a_softmax(
        self, small: Arrays, kinds: Mapping[str, tuple[str, str]]
    ) -> dict[str, tuple[str, str]]:
        """Among the plain reals that targets point into."""
        targets = {name: over for name, (kind, over) in kinds.items() if kind in ("indices", "one_hot")}
        firsts = dict(small)  # With the first class as every target.
        for name, over in targets.items():
            firsts[name] = np.zeros_like(small[name])
            if kinds[name][0] == "one_hot":
                np.moveaxis(firsts[name], self._spelled[name].rindex(over), 0)[0] = 1
        return {
            name: ("scores", over)
            for name, own in self._spelled.items()
            for over in set(targets.values())
            if kinds[name][0] == "real" and own.count(over) == 1
            if inference.are_rivals(small[name].shape, own.index(over), self._probe(firsts, name))
        }

    def _told(self, name: str, kind: str, guessed: str, classes: str) -> tuple[str, str]:
        one_of(f"the kind of {name}", kind := _spelled_out(kind), KINDS)
        x, own = self._example.arrays[name], self._spelled[name]
        last = own.replace("1", "")[-1:]
        if kind not in _OF_ANY_DTYPE and (x.dtype.kind == "f") == (kind == "indices"):
            raise ValueError(
                f"{name} is an array of {self._example.dtypes[name]}, so it cannot hold {KINDS[kind]}"
            )
        if kind == "boxes" and x.shape[-1:] != (4,):
            raise ValueError(f"{name} holds no boxes, whose last axis is (x1, y1, x2, y2)")
        if kind == "indices":
            return kind, guessed or classes[0]
        if kind == "log_probabilities" and inference.kind_by_values(name, x, own)[0] != kind:
            return "negative", ""  # They are those of some outcomes, and do not make up a distribution.
        if kind in OVER_CLASSES and not last:
            return {"probabilities": "unit", "one_hot": "binary"}.get(kind, "logits"), ""
        over = guessed or next((axis for axis in reversed(own) if axis in classes), last)
        return kind, over if kind in OVER_CLASSES else ""

    def _renamed(self, overs: list[str]) -> dict[int, int]:
        """k gets longest: the axis of the classes, or else the last. n is the first other one."""
        widest = max((own.replace("1", "") for own in self._spelled.values()), key=len)
        overs = [over for over in overs if over != widest[0] or len(widest) == 1]
        k = overs[0] if overs else widest[-1:] if len(set(widest)) > 1 else ""
        n = next((letter for letter in (*widest, *self.axes) if letter != k), "")
        return {ord(old): ord(new) for old, new in ((k, "k"), (n, "n")) if old}

    def word(self, axis: str) -> str:
        """What is counted along an axis."""
        if axis == "k" and any(role.over == axis for role in self.roles.values()):
            return "classes"
        name, own = next((name, role.axes) for name, role in self.roles.items() if axis in role.axes)
        if axis == "n":
            return "rows"
        return f"entries of {name}" if len(own) == 1 else f"entries along axis {own.index(axis)} of {name}"

    def lines(self, trainable: Collection[str]) -> list[str]:
        def length(letter: str) -> str:
            axis: Axis | None = self.axes.get(letter)
            return "1" if axis is None else letter if axis.multiple else str(axis.length)

        lines = []
        for name, role in self.roles.items():
            along = (
                f" {'into' if role.kind == 'indices' else 'along'} {length(role.over)}" if role.over else ""
            )
            gradient = ", with a gradient" if name in trainable else ""
            kind = (
                f"class indices into {self._labels[name]}"
                if name in self._labels and role.values
                else KINDS[role.kind]
            )
            lines.append(f"{name} ({', '.join(map(length, role.axes))}): {kind}{along}{gradient}")
        bounded = ((letter, axis.longest) for letter, axis in self.axes.items() if axis.longest)
        return lines + [
            f"{letter}: up to {most}, since the formula is a recursion" for letter, most in bounded
        ]
