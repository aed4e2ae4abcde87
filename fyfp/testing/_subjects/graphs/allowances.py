"""What each entry of an answer may be off by. docs/certify.md explains it."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special

from fyfp._core import Floats
from fyfp.reference._graph import answers
from fyfp.reference._graph.node import Node, leaf
from fyfp.testing._budgets.arithmetic import STEP, Arithmetic, size
from fyfp.testing._budgets.carried import Decisions, Estimates, largest, substituted
from fyfp.testing._budgets.precision import FLOAT64
from fyfp.testing._cases.kinds import aligned
from fyfp.testing._cases.problem import Problem
from fyfp.testing._subjects.base import Answers, NoTruthError
from fyfp.testing._subjects.graphs import structure
from fyfp.testing._subjects.graphs.truth import WithTruth

# In epsilons of the format that is computed in.
CAP, FLOOR = 64, 32
_BLOCK_MASS = 128  # How many times its largest term a block's sum may be, as far as the budget is concerned.
# Random moves of the inputs, from which the sensitivity of an answer is read. In the first, each entry goes
# its own way. In the others whole rows are scaled, since a long sum averages the first kind out.
_PROBES_OF_ENTRIES, _PROBES_OF_ROWS = 3, 2
_ORDINARY_TOP = 4  # The top score of an ordinary row.
_SMALL = 2000  # Entries. The moves of such a problem cost little.
_SPREADS = 3  # Ordinary numbers lie within so many of their mean.
_ASTRAY = 2.0**-20  # Of a carried error. Float64 is further than that from the truth only if it broke down.
_SPANS: dict[str, Callable[[Node], Node]] = {
    "unit": lambda t: t * 0.5 + 0.25,
    "positive": lambda t: t * 4,
    "counts": lambda t: t * 4,
}
_PER_PROBABILITY = 2.0**12  # A term up to this many times a probability is taken to have it as a factor.
_HEADROOM = 2.0**-23  # Of the largest number.


def _largest_safe(most: float, terms: int) -> float:
    """A larger answer may have a sum that overflows. A narrow format has room only for the sum itself."""
    return max(_HEADROOM * most, min(math.sqrt(most), most / terms))


def _probabilities(scores: Floats, axis: int) -> Floats:
    """A row of masks has none."""
    return np.asarray(np.fmax(special.softmax(scores, axis), 0.0))


class OfGraph(WithTruth):
    recurs = False  # Whether the formula adds up its scores over many steps, as a CRF does.

    def allowed(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        return self._limited(problem, exact, of, self._allowed(problem, exact, of, dict.fromkeys(exact, 0.0)))

    def _limited(self, problem: Problem, exact: Answers, of: Arithmetic, allowances: Answers) -> Answers:
        """Within any limit that holds however sensitive the answer is."""
        return allowances

    def _allowed(self, problem: Problem, exact: Answers, of: Arithmetic, moves: Mapping[str, Any]) -> Answers:
        """The error that the graph carries, between a floor and a cap that do not depend on its spelling."""
        errors, truths, found = self._errors(problem, exact, of), self.graph(problem).truths, {}
        eps = of.compute.eps
        step = eps + self._carried(problem, of).longest / 16  # A long sum may be off by more than one step.
        largest_safe = _largest_safe(of.compute.max, problem.size)
        is_huge = (size(self.value(problem)) > largest_safe).any()
        for name, answer in exact.items():
            growths, error = self._growths(problem, name), errors[name]
            typical, top, vanishes = self.scale(problem, name).times(math.prod(growths))
            if growths:  # Another method's terms cancel only after the product, and so in any entry.
                error = np.maximum(error, np.median(error))
            besides = truths.get(name, (0.0, 0.0))[1] + of.floor * (1 + top + problem.size)
            conditioning = CAP * step * (moves[name] / eps + size(answer))
            # What vanishes for all numbers has no conditioning. Only the graph knows the terms that cancel.
            cancelled = size(error) if vanishes else 0.0
            if of.careful:
                found[name] = conditioning + cancelled + besides
            else:
                cap = conditioning + CAP * step * top + cancelled
                if name != "value":  # A probability taken as exp(θ - logsumexp θ) is off by ε·|θ| of itself.
                    slip = of.r * self._inner_height(problem, of)
                    cap = cap + slip * (size(answer) + top)
                    if self.recurs:  # The textbook forms p - 1. Past 1, its errors multiply at each step.
                        besides = besides + (slip * top if slip < 1 else np.inf)
                typical = self._other_spellings(problem, name, answer, typical)
                floor = FLOOR * (eps * typical + step * top * self._peaks(problem, name))
                # The carried error is of the first order, and so misses what a move finds at a peak.
                found[name] = np.maximum(np.minimum(error, cap), 2 * moves[name]) + floor + besides
            may_overflow = (size(answer) > largest_safe) | (is_huge and name != "value")
            found[name] = np.where(may_overflow | self._is_left_open(answer), np.inf, found[name])
        return found

    def _inner_height(self, problem: Problem, of: Arithmetic) -> float:
        """The largest top score of a row that the formula makes itself. `_cancelled` has the given ones."""
        if running := [name for name, role in self.roles_of(problem).items() if role.is_running]:
            return max(float(size(problem[name]).max()) for name in running)  # Any score tops some start.
        if self.of_kind(problem, "scores") and not self.recurs:
            return 0.0
        rows = map(self._carried(problem, of).value, structure.scores_in(self.graph(problem).value))
        return max((float(size(np.atleast_1d(x).max(axis=-1)).max()) for x in rows), default=0.0)

    def _other_spellings(self, problem: Problem, quantity: str, answer: Floats, typical: Any) -> Any:
        """The size of the terms that another spelling may cancel. A tiny probability scales its own terms."""
        for name in self.of_kind(problem, "probabilities"):
            if problem[name].shape == answer.shape:
                terms = _PER_PROBABILITY * problem[name]
                typical = np.where((terms > 0) & (abs(answer) <= terms), np.minimum(terms, typical), typical)
        return typical

    def _errors(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        """Those that the graph carries. They are unknown, and so infinite, where it fails in float64 too."""
        carried, truths, found = self._carried(problem, of), self.graph(problem).truths, {}
        for name, node in zip(exact, self.nodes(problem, list(exact)), strict=True):
            value, error = carried.value(node), carried.error(node)
            if value is exact[name]:
                found[name] = error
                continue
            room = max(_ASTRAY, FLOAT64.eps / of.compute.eps) * error + truths.get(name, (0.0, 0.0))[1]
            is_sound = (value == exact[name]) | (abs(value - exact[name]) <= room + FLOAT64.spacing(value))
            found[name] = np.where(is_sound, error, np.inf)
        return found

    def _growths(self, problem: Problem, quantity: str) -> list[float]:
        """For a gradient, how many times its ordinary size each plain real is that multiplies it.

        A slope such as p - 1 or 1 - tanh² is off by ε, which the other factors of a product multiply.
        """
        graph, roles, found = self.graph(problem), self.roles_of(problem), list[float]()
        reals = {graph.inputs[name]: name for name in self.of_kind(problem, "real") if name in graph.inputs}
        if quantity not in graph.inputs or not reals:
            return found
        for factor in structure.factors_of(graph.inputs[quantity], graph.value, reals):
            role, x = roles[reals[factor]], size(problem[reals[factor]])
            of_the_largest = x.max() / (abs(role.mean) + _SPREADS * role.spread)
            of_the_mean = x.mean() / (abs(role.mean) + role.spread)
            found.append(float(max(of_the_largest, of_the_mean, 1.0)))
        return found

    def _is_left_open(self, answer: Floats) -> Any:
        return np.isnan(answer)

    def _peaks(self, problem: Problem, quantity: str) -> Any:
        """From 0 to 1: how much of a row's whole error may land on each score of a gradient.

        Differentiating through a maximum sends it 1 - Σp, and p - 1 is formed at a label.
        """
        name = self.trainable[0] if quantity == "second" else quantity
        role = self.roles_of(problem).get(name)
        if role is None or role.kind != "scores" or role.over not in role.axes:
            return 0.0
        x, axis = problem[name], role.class_axis
        from_left = np.maximum.accumulate(x, axis)
        from_right = np.flip(np.maximum.accumulate(np.flip(x, axis), axis), axis)
        peaks = _probabilities(x, axis) * _BLOCK_MASS
        peaks[x >= np.minimum(from_left, from_right)] *= max(x.shape[axis] / _BLOCK_MASS, 1)
        for other, over in self.labels(problem).items():
            is_label = problem[other][..., None] == np.arange(problem.length(over))
            if (found := aligned(is_label, problem.axes[other] + over, role.axes)) is not None:
                peaks = peaks + found
        return np.minimum(peaks, 1.0)

    def widened(self, problem: Problem, exact: Answers, of: Arithmetic, allowed: Answers) -> Answers:
        errors = self._errors(problem, exact, of)
        spans = dict.fromkeys(exact, 0.0) if of.careful else self._spans(problem, exact, of)
        if (
            of.careful
            or problem.size <= _SMALL
            or any((errors[name] > allowed[name]).any() for name in exact)
        ):
            moves = self._moves(problem, exact, of)
            allowed = self._allowed(problem, exact, of, {name: moves[name] + spans[name] for name in exact})
        allowed = {name: allowed[name] + 2 * STEP * spans[name] for name in allowed}
        jumps = self.jumps(problem, exact, of)
        return {
            name: x + jumps.get(name, 0.0) for name, x in self._limited(problem, exact, of, allowed).items()
        }

    def _spans(self, problem: Problem, exact: Answers, of: Arithmetic) -> dict[str, Any]:
        """ε times how far the answers move when a share goes to ½, or a positive number is quadrupled.

        Honest methods form 1 - t, or add up terms such as t log t, and so work at that size.
        """
        graph, nodes, roles = self.graph(problem), self.nodes(problem, list(exact)), self.roles_of(problem)
        found = {name: of.compute.eps * self._cancelled(problem, name) for name in exact}
        for argument in (name for name in graph.inputs if name in roles and roles[name].kind in _SPANS):
            moved = substituted(nodes, {graph.inputs[argument]: _SPANS[roles[argument].kind]})
            values = map(Estimates(), moved)
            for name, value in zip(exact, values, strict=True):
                found[name] = np.maximum(found[name], of.compute.eps * size(value - exact[name]))
        return found

    def _cancelled(self, problem: Problem, quantity: str) -> Any:
        """The size of the terms that cancel in textbook methods on scores.

        Those of logsumexp θ - ⟨p, θ⟩ grow as the top score does, and those of g - p·Σg as the value does too.
        """
        roles, usual, value = self.roles_of(problem), self.scale(problem, "value"), self.value(problem)
        found: Any = 0.0
        for name in self.of_kind(problem, "scores"):
            scores, axis = problem[name], roles[name].class_axis
            if roles[name].over not in roles[name].axes or quantity not in ("value", name):
                continue
            height = size(scores.max(axis, keepdims=True)) / _ORDINARY_TOP
            is_by_row = self.shape(problem, "value") == height.squeeze(axis).shape
            if quantity == name:
                growth = size(value) / (usual.top or 1.0)
                growth = (
                    np.expand_dims(growth, axis) if is_by_row and growth.ndim else growth.max(initial=0.0)
                )
                return (
                    self.scale(problem, name).top * np.maximum(growth, height) * _probabilities(scores, axis)
                )
            if self.shape(problem, "value") != scores.shape:
                found = np.maximum(
                    found, usual.typical * (height.squeeze(axis) if is_by_row else height.max())
                )
        return found

    def _reaches(self, problem: Problem, of: Arithmetic) -> dict[Node, tuple[Floats, bool]]:
        """How far a rounding moves each input, with its sign, and whether it can only move towards 0."""
        graph, found = self.graph(problem), {}
        names, kinds = {node: name for name, node in graph.inputs.items()}, self._movable(problem, graph)
        kinds |= {graph.upstream: "real"} if graph.upstream is not None else {}
        for node, kind in kinds.items():
            x = np.asarray(node.array, np.float64)
            if kind == "scores" and of.careful and node.shape == problem[names[node]].shape:
                gaps = self.centred(problem, names[node])  # An offset earns nothing, nor does the top score.
                x = size(gaps) + (gaps != 0)
            ends_at_1 = kind in ("unit", "cosines")
            is_fixed = ~np.isfinite(x) | (ends_at_1 & (abs(x) == 1))
            found[node] = of.compute.eps * np.where(is_fixed, 0.0, x), ends_at_1
        # The smaller term of a sum is rounded at the size of the larger, however the formula goes on.
        terms = [node for node, kind in kinds.items() if kind in ("real", "negative")]
        for node in structure.sums_of_inputs(graph.value, terms):
            x = self._carried(problem, of).value(node)
            found[node] = of.compute.eps * np.where(np.isfinite(x), x, 0.0), False
        return found

    def _moves(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        """How far the exact answers move when the inputs move by a rounding."""
        nodes, found = (
            self.nodes(problem, list(exact)),
            {name: np.zeros(x.shape) for name, x in exact.items()},
        )
        usual = {name: 0.0 if of.careful else self.scale(problem, name).top for name in exact}
        slacks = {name: of.compute.eps * (size(x) + usual[name]) + of.floor for name, x in exact.items()}
        estimates, doubts = self.estimated(problem, list(exact), of) or ({}, {})
        is_open = {name: np.asarray(doubts.get(name, np.inf) > slacks[name] / 2) for name in exact}
        for changes in self._probes(problem, of):
            estimate = Estimates()
            for name, node, moved in zip(exact, nodes, substituted(nodes, changes), strict=True):
                # Float64 tells most of them, and balls the others.
                at, slack = is_open[name], np.asarray(slacks[name])
                with contextlib.suppress(NoTruthError), self._working(None):
                    if at.all():
                        move = answers.approximate(moved - node, slack)
                    else:
                        move = np.asarray(estimate(moved) - estimates[name])
                        move[at] = answers.approximate((moved - node)[at], slack[at]) if at.any() else 0.0
                    found[name] = largest([found[name], move])
        return found

    def _probes(self, problem: Problem, of: Arithmetic) -> Iterator[dict[Node, Callable[[Node], Node]]]:
        rng, reaches = np.random.default_rng(0), self._reaches(problem, of)
        for by_rows in [False] * _PROBES_OF_ENTRIES + [True] * _PROBES_OF_ROWS:
            changes: dict[Node, Callable[[Node], Node]] = {}
            for node, (reach, only_down) in reaches.items():
                shape = (*node.shape[:-1], 1)[: node.ndim] if by_rows else node.shape
                signs = -1.0 if only_down else rng.choice([-1.0, 1.0], shape)
                changes[node] = functools.partial(np.add, leaf(reach * signs * rng.uniform(0.25, 2, shape)))
            yield changes

    def jumps(self, problem: Problem, exact: Answers, of: Arithmetic) -> Answers:
        """How far the answers are from those on the other side of a kink or a tie that is within rounding."""
        if not self.graph(problem).decisions.count:
            return {}
        truth, found = self.exact(problem, ["value", *exact]), list[Answers]()
        room = self.allowed(problem, {"value": truth["value"]}, of)["value"]
        for at_given_ties, lean in itertools.product((True, False), (1, -1)):
            watcher = Decisions(of, lean, at_given_ties)
            with contextlib.suppress(NoTruthError):
                jumps = self._leaning(problem, truth, watcher)
                if not watcher.tipped:
                    break
                # A tie between given numbers is a kink only if the value does not jump there.
                if jumps and (not at_given_ties or (jumps["value"] <= room).all()):
                    found.append(jumps)
        return {name: largest(jumps[name] for jumps in found) for name in exact} if found else {}

    def _leaning(self, problem: Problem, truth: Answers, watcher: Decisions) -> Answers:
        """How far from the truth the answers are with its decisions. It is empty if none is tipped."""
        nodes, found = self.nodes(problem, list(truth), self._watched(problem, watcher)), {}
        if not watcher.tipped or nodes[0].shape != truth["value"].shape:
            return {}
        for name, node in zip(truth, nodes, strict=True):
            other = self._approximate(problem, name, node)[0]
            # An infinite slope on the other side excuses any number, but no NaN.
            jump = np.where(
                np.isinf(other) & (name != "value"), self.precision.max, size(other - truth[name])
            )
            is_shared = watcher.reordered and name != "value"  # Any of the tied entries may take the slope.
            found[name] = np.full_like(jump, jump.max()) if is_shared else jump
        return found
