"""The cases of a function, from the roles of its arguments and the work that its graph takes."""

import contextlib
import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from fyfp._core import Array
from fyfp.reference._graph.node import ancestors
from fyfp.testing._budgets.precision import Precision
from fyfp.testing._cases import kinds
from fyfp.testing._cases.kinds import Role
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._cases.scenes import Draw, Scene, scene_of, scenes_for
from fyfp.testing._subjects.base import NoTruthError, Subject
from fyfp.testing._subjects.graphs.graph import Graph

_OTHER_LENGTHS = (1, 33, 517, 4100)  # Of an axis that has neither rows nor classes.
# The work of a case is the number of entries in its graph. Up to the first, no axis is shortened for it.
_EASY_WORK, _MOST_WORK = 600_000, 12_000_000


class WithCases(Subject):
    packs_scenes = False  # Whether rows are independent, so that each can hold another scene.

    def __init__(self) -> None:
        self._costs: dict[Any, tuple[float, dict[str, int]]] = {}

    @abstractmethod
    def roles(self, options: Mapping[str, Any], target: str) -> dict[str, Role]:
        """Of the arguments, and of the options that are arrays and whose axes `options` gives."""

    @abstractmethod
    def build(self, problem: Problem) -> Graph:
        """It raises NoTruthError if the function does not take the problem."""

    def target_of(self, problem: Problem) -> str:
        return self.targets[0]

    def roles_of(self, problem: Problem) -> dict[str, Role]:
        arrays = {name: problem.axes[name] for name in self.array_options if name in problem.axes}
        scalars = {name: x for name, x in self.options(problem).items() if name not in self.array_options}
        return self.roles(scalars | arrays, self.target_of(problem))

    def kind(self, problem: Problem, name: str) -> str:
        return self.roles_of(problem)[name].kind

    def of_kind(self, problem: Problem, *kinds: str) -> list[str]:
        return [name for name, role in self.roles_of(problem).items() if role.kind in kinds]

    def labels(self, problem: Problem) -> dict[str, str]:
        return {name: role.over for name, role in self.roles_of(problem).items() if role.kind == "indices"}

    def class_axis(self, problem: Problem, name: str) -> int:
        return self.roles_of(problem)[name].class_axis

    def _roles_for(self, spec: Spec) -> dict[str, Role]:
        scalars = {name: x for name, x in self.options().items() if name not in self.array_options}
        return self.roles(scalars | dict(spec.options), spec.target)

    def scenes(self, precision: Precision, seed: int, targets: Sequence[str]) -> Iterator[Spec]:
        for target in targets:
            found = list(scenes_for(self._roles_for(Spec("ordinary", target)), precision))

            def sort(scene: Scene) -> Any:
                """A row of masks or an infinite loss would hide the other rows' faults in its own."""
                return (
                    scene.regime,
                    scene.change if scene.regime == "masked" else "",
                    abs(scene.amount) == math.inf,
                )

            for (regime, *_), group in itertools.groupby(sorted(found, key=sort), sort):
                alike, width = list(group), self.lengths["n"] // 2 if self.packs_scenes else 1
                for start in range(0, len(alike), width):
                    yield Spec(regime, target, variant=alike[start : start + width])
            if "k" in self.lengths:
                yield from (
                    Spec("one_class", target, lengths={"k": 1}),
                    Spec("wide", target, lengths={"k": 300}),
                )
            for axis, length in itertools.product(sorted(self.lengths.keys() - {"n", "k"}), _OTHER_LENGTHS):
                yield Spec("ordinary", target, lengths={axis: length})

    def work(self, lengths: Mapping[str, int]) -> float:
        """From that of an ordinary problem, and the power of each length that it grows with."""
        if not self._costs:
            usual = dict(self.lengths)
            base, grown = self._work_at(usual), usual.keys() - set(self.held_axes)
            ratios = {axis: self._work_at(usual | {axis: 2 * usual[axis]}) / base for axis in grown}
            self._costs[0] = base, {axis: 2 if ratio > 2.2 else 1 for axis, ratio in ratios.items()}
        base, degrees = self._costs[0]
        return base * math.prod((lengths[axis] / self.lengths[axis]) ** n for axis, n in degrees.items())

    def _work_at(self, lengths: Mapping[str, int]) -> float:
        roles = self._roles_for(Spec("ordinary", self.targets[-1]))
        with np.errstate(all="ignore"):
            arrays = Draw(roles, lengths, self.precision, np.random.default_rng(0)).arrays()
        with contextlib.suppress(NoTruthError):
            nodes = ancestors(self.build(self._posed("ordinary", roles, arrays, {})).value)
            is_product = {node: bool(node.operation and node.operation.name == "matmul") for node in nodes}
            return sum(
                x.size * (1 + x.operands[0].columns / 8) if is_product[x] else x.size for x in is_product
            )
        return float(sum(x.size for x in arrays.values()))

    def lengths_of(self, spec: Spec) -> dict[str, int]:
        """The axes that a case is not about are shortened, as far as need be to make it light."""
        lengths = super().lengths_of(spec)
        about = max(spec.lengths.keys() & lengths.keys(), key=lengths.__getitem__, default=None)
        others = [axis for axis in lengths if about and axis != about and axis not in self.held_axes]
        for most in (3, 2, 1):
            for axis in sorted(others, key="n".__eq__):
                is_last_resort = axis in "nk" and most < 3
                if self.work(lengths) > (_MOST_WORK if is_last_resort else _EASY_WORK):
                    lengths[axis] = min(lengths[axis], max(most, 2 * (axis == "k")))
        return {axis: self.fitted(axis, length) for axis, length in lengths.items()}

    def fitted(self, axis: str, length: int) -> int:
        """The nearest length that the function takes."""
        return length

    def can_pose(self, spec: Spec) -> bool:
        roles, free = self._roles_for(spec), self.lengths.keys() - set(self.held_axes)
        has_scores = any(role.kind in ("scores", "log_probabilities") for role in roles.values())
        about = max(spec.lengths, key=lambda axis: spec.lengths[axis], default=None)
        is_about_nothing = (
            about and about not in free and not (about == "k" and has_scores and spec.lengths[about] < 5000)
        )
        if is_about_nothing or (spec.regime == "masked" and not has_scores):
            return False
        return not spec.lengths or self.work(self.lengths_of(spec)) <= _MOST_WORK

    def draw(self, spec: Spec, precision: Precision, rng: Generator) -> Problem:
        roles, lengths = self._roles_for(spec), self.lengths_of(spec)
        options = {name: x for name, x in spec.options.items() if name not in roles}
        if "ignore_index" in options and not any(role.kind == "indices" for role in roles.values()):
            del options["ignore_index"]
        # Under smoothing a mask of -∞ makes the loss infinite, and then it shows little else.
        mask = -min(1e9, precision.max / 4) if options.get("label_smoothing") else -np.inf
        scenes, draws = spec.variant or [scene_of(spec.regime, roles, mask)], []
        ignored = (self.options() | options).get("ignore_index", self.ignored_label())
        pads = "ignore_index" in options or self.knows_of_padding(Problem("", {}, {}), spec.options)
        for scene in scenes:
            draw = Draw(roles, lengths, precision, rng)
            if scene:
                draw.apply(scene)
            arrays = draw.arrays()
            if pads and ignored is not None:
                arrays |= {name: np.where(at, ignored, arrays[name]) for name, at in draw.is_padding.items()}
            draws.append(arrays)
        return self._posed(spec.regime, roles, _interleaved(draws, roles), options)

    def _posed(
        self, regime: str, roles: Mapping[str, Role], arrays: Mapping[str, Array], options: Mapping[str, Any]
    ) -> Problem:
        return Problem(regime, {**arrays, **options}, {name: role.axes for name, role in roles.items()})

    def mended(self, problem: Problem, precision: Precision) -> Problem:
        roles = self.roles_of(problem)
        if problem.regime == "unnormalised":
            return problem
        return problem.having(
            **{name: kinds.mended(role, problem[name], precision) for name, role in roles.items()}
        )


def _interleaved(draws: Sequence[Mapping[str, Array]], roles: Mapping[str, Role]) -> dict[str, Array]:
    """Rows from each draw in turn."""
    arrays = {name: x.copy() for name, x in draws[0].items()}
    for i, draw in enumerate(draws[1:], 1):
        for name in (name for name, role in roles.items() if role.axes.startswith("n")):
            arrays[name][i :: len(draws)] = draw[name][i :: len(draws)]
    return arrays
