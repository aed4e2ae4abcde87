"""The exact answers of a graph, quick estimates of them, and their size on ordinary numbers."""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fyfp._core import Floats
from fyfp.reference._graph import answers, decisions
from fyfp.reference._graph.node import Node, leaf
from fyfp.reference._graph.structural import gradients
from fyfp.testing._budgets.arithmetic import Arithmetic, size
from fyfp.testing._budgets.carried import Carried, Decisions
from fyfp.testing._budgets.precision import FLOAT32, FLOAT64, PRECISIONS
from fyfp.testing._cases.kinds import CONTINUOUS, UNBOUNDED
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._cases.scenes import Draw
from fyfp.testing._subjects.base import Answers, NoTruthError, Subject
from fyfp.testing._subjects.graphs.cases import WithCases
from fyfp.testing._subjects.graphs.graph import Graph

_LITTLE_EFFORT = 3e4  # Entries that the slow arithmetic may work out for all the digits of a truth.
_SYMBOLIC = 100  # So many of its entries cost what a symbolic one does.
_COARSE = 2.0**-72  # Of an answer's ordinary size.
_SHORT = 4  # Along a shorter axis, an answer may vanish for any numbers, or by chance.
_FEW_ENTRIES = 2000  # In a larger problem that is looked into only if the value is `_LUCKY`.
_LUCKY = 1 / 16  # Of the value in the usual shape.
_SHARES = (1.0, 1 / 4, 1 / 16, 1 / 64)
_VANISHING, _NOISE = 1e-3, 1e-12  # Of the size with longer axes; and what float64 leaves of a 0.


class Scale(NamedTuple):
    """The size of a quantity on ordinary numbers. `typical` may have an entry for each of the quantity's.

    It `vanishes` in some shapes, as the gradient of the cosine of two numbers does. It then has the size of
    a problem with longer axes.
    """

    typical: Any
    top: float
    vanishes: bool = False

    def times(self, factor: float) -> "Scale":
        return Scale(self.typical * factor, self.top * factor, self.vanishes)


class WithTruth(WithCases):
    most_effort = 1e6  # For the digits that matter.

    def __init__(self) -> None:
        super().__init__()
        # Only the latest few are kept, since a large one holds many arrays.
        self._graphs: weakref.WeakKeyDictionary[Problem, tuple[Subject, Graph]] = weakref.WeakKeyDictionary()
        self._scales: dict[str, Scale] = {}  # Of ordinary problems.

    def graph(self, problem: Problem) -> Graph:
        owner, graph = self._graphs.get(problem, (None, None))
        if owner is not self or graph is None:
            if len(self._graphs) > 2:
                self._graphs.clear()
            graph = self._watched(problem, Decisions())
            self._graphs[problem] = self, graph
        return graph

    @contextlib.contextmanager
    def _working(self, watcher: Decisions | None, effort: float = 0) -> Iterator[None]:
        token = decisions.leaning.set(watcher)
        try:
            with (
                np.errstate(all="ignore"),
                answers.effort(effort or self.most_effort, (effort or self.most_effort) / _SYMBOLIC),
            ):
                yield
        except answers.UndecidedError as error:
            raise NoTruthError("its exact answer could not be decided") from error
        finally:
            decisions.leaning.reset(token)

    def _watched(self, problem: Problem, watcher: Decisions) -> Graph:
        with self._working(watcher):
            graph = self.build(problem)
        graph.decisions, graph.nodes["value"] = watcher, graph.value
        return graph

    def nodes(self, problem: Problem, quantities: Sequence[str], graph: Graph | None = None) -> list[Node]:
        graph = graph or self.graph(problem)
        first = self.trainable[0] if self.trainable else ""
        wanted = [first if name == "second" else name for name in quantities if name not in graph.nodes]
        with self._working(graph.decisions):
            if wanted and graph.upstream is None:
                graph.upstream = leaf(np.resize(problem["upstream"], graph.value.shape))
                names = [name for name in graph.inputs if name in (*self.trainable, *wanted, "target")]
                found = gradients([graph.value], [graph.upstream], [graph.inputs[name] for name in names])
                graph.nodes |= dict(zip(names, found, strict=True))
            if "second" in quantities and "second" not in graph.nodes:
                direction = np.resize(problem["direction"], graph.inputs[first].shape)
                (graph.nodes["second"],) = gradients([graph.nodes[first]], [direction], [graph.inputs[first]])
        return [graph.nodes[name] for name in quantities]

    def _approximate(self, problem: Problem, quantity: str, node: Node) -> tuple[Floats, float]:
        """With all its digits, if that takes little. Otherwise, with all that are of any ordinary size."""
        try:
            with self._working(None, _LITTLE_EFFORT):
                found = answers.approximate(node, slack := self.precision.tiny / 2**20)
        except NoTruthError:
            slack = _COARSE * self.scale(problem, quantity).top
            with self._working(None):
                found = answers.approximate(node, slack)
        return np.where(abs(found) <= slack, 0.0, found), 2 * slack  # Noise would read as an answer.

    def exact(self, problem: Problem, quantities: Sequence[str], dtype: str = "float64") -> Answers:
        graph, nodes = (
            self.graph(problem),
            dict(zip(quantities, self.nodes(problem, quantities), strict=True)),
        )
        for name in nodes.keys() - graph.truths.keys():
            graph.truths[name] = self._approximate(problem, name, nodes[name])
        return {name: graph.truths[name][0] for name in quantities}

    def estimated(
        self, problem: Problem, quantities: Sequence[str], of: Arithmetic
    ) -> tuple[Answers, Answers] | None:
        """The graph in float64, and its error. Where that of `of` is small, it is that scaled down."""
        if of.compute.bits > 32:
            return None
        nodes = dict(zip(quantities, self.nodes(problem, quantities), strict=True))
        with np.errstate(all="ignore"):
            carried, share = self._carried(problem, of), FLOAT64.eps / of.compute.eps
            doubts = {name: share * carried.error(node) for name, node in nodes.items()}
            values = {name: carried.value(node) for name, node in nodes.items()}
            if not all(np.isfinite(x).all() for x in values.values()):
                return None
            if any(
                doubts[name].max(initial=0.0) > share * size(x).max(initial=0.0) for name, x in values.items()
            ):
                # What underflows or overflows in `of` need not do so in float64.
                carried = self._carried(problem, Arithmetic(FLOAT64))
                doubts = {name: carried.error(node) for name, node in nodes.items()}
        return values, doubts

    def value(self, problem: Problem) -> Floats:
        """Roughly. It tells whether the value is finite, and how large."""
        graph = self.graph(problem)
        if graph.rough_value is None:
            is_narrow = self.precision.bits <= 32
            quick = self.estimated(problem, ["value"], Arithmetic(FLOAT32)) if is_narrow else None
            is_near = quick and (quick[1]["value"] <= 1e-3 * (1 + abs(quick[0]["value"]))).all()
            graph.rough_value = (quick[0] if quick and is_near else self.exact(problem, ["value"]))["value"]
        return graph.rough_value

    def rounded(self, problem: Problem, quantity: str, dtype: str) -> Floats:
        (node,) = self.nodes(problem, [quantity])
        with self._working(None):
            return answers.rounded(node, PRECISIONS[dtype]).astype(np.float64)

    def ordinary(self, problem: Problem) -> list[Spec]:
        """The ordinary problems that say how large this one's answers usually are."""
        options = {name: problem.axes.get(name, problem[name]) for name in self.choices if name in problem}
        options.pop("ignore_index", None)
        return [Spec("ordinary", self.target_of(problem), options, problem.lengths)]

    def scale(self, problem: Problem, quantity: str) -> Scale:
        """For this upstream gradient."""
        specs = self.ordinary(problem)
        own = [self._scale_of(problem, spec, quantity) for spec in specs]
        own_top = max(scale.top for scale in own)
        may_vanish = problem.size <= _FEW_ENTRIES or own_top < _NOISE or self._is_lucky(problem, specs[0])
        lengthened = self._lengthened(problem, specs[0]) if may_vanish else []
        scales = own + [self._scale_of(problem, spec, quantity) for spec in lengthened]
        top = max(scale.top for scale in scales)
        typical = functools.reduce(np.maximum, (scale.typical for scale in scales))
        weight = 1.0 if quantity == "value" else float(abs(self.upstream(problem)).max(initial=0.0))
        return Scale(typical, top, vanishes=own_top <= _VANISHING * top).times(weight)

    def _is_lucky(self, problem: Problem, spec: Spec) -> bool:
        """Whether the value is far below that in the usual shape, as when a few rows all guess right."""
        usual = self._scale_of(problem, spec._replace(lengths=self.lengths), "value")
        return self._scale_of(problem, spec, "value").top < _LUCKY * usual.top

    def _lengthened(self, problem: Problem, spec: Spec) -> list[Spec]:
        short = [axis for axis, n in problem.lengths.items() if n < _SHORT and axis not in self.held_axes]
        if not short:
            return []
        return [spec._replace(lengths=problem.lengths | {axis: self.fitted(axis, _SHORT) for axis in short})]

    def _ordinary_graph(self, spec: Spec) -> tuple[Problem, Graph]:
        """Where a sloppy spelling overflows float64, as on long embeddings, the numbers are made smaller."""
        roles, rng = self._roles_for(spec), np.random.default_rng(0)
        arrays = Draw(roles, spec.lengths, self.precision, rng).arrays()
        scalars = {name: x for name, x in spec.options.items() if name not in roles}
        pattern = rng.choice([-1.0, 1.0], 101) * rng.uniform(0.5, 1, 101)
        for share in _SHARES:
            smaller = {name: share * x for name, x in arrays.items() if roles[name].kind in UNBOUNDED}
            plain = self._posed("ordinary", roles, arrays | smaller, scalars)
            plain = replace(plain.having(upstream=pattern, direction=pattern), form=spec.form)
            graph = self._watched(plain, Decisions())
            with np.errstate(all="ignore"):
                if np.isfinite(graph.decisions.estimate(graph.value)).all():
                    break
        return plain, graph

    def _scale_of(self, problem: Problem, spec: Spec, quantity: str) -> Scale:
        key = repr((spec, self.fixed, quantity, self.graph(problem).parts))
        if key not in self._scales:
            self._scales[key] = self._measured(problem, spec, quantity)
        return self._scales[key]

    def _measured(self, problem: Problem, spec: Spec, quantity: str) -> Scale:
        known, key, parts = self.graph(problem).ordinary, repr(spec), self.graph(problem).parts
        try:
            if key not in known:
                known[key] = self._ordinary_graph(spec)
            plain, graph = known[key]
            with np.errstate(all="ignore"):
                x = size(graph.decisions.estimate(self.nodes(plain, [quantity], graph)[0]))
        except NoTruthError:
            return Scale(0.0, 0.0)
        pieces = np.split(x, np.cumsum(graph.parts)[:-1]) if quantity == "value" and graph.parts else [x]
        typical = [math.sqrt(np.mean(piece**2)) if piece.size else 0.0 for piece in pieces]
        has_same_outputs = len(pieces) == len(parts) > 1
        return Scale(
            np.repeat(typical, parts) if has_same_outputs else max(typical), float(x.max(initial=0.0))
        )

    def _movable(self, problem: Problem, graph: Graph) -> dict[Node, str]:
        """The inputs that rounding may move, with their kinds. A label, a count or a mask is exact."""
        roles = self.roles_of(problem)
        found = {node: roles[name].kind if name in roles else "real" for name, node in graph.inputs.items()}
        return {node: kind for node, kind in found.items() if kind in CONTINUOUS}

    def _carried(self, problem: Problem, of: Arithmetic) -> Carried:
        graph = self.graph(problem)
        practical = Arithmetic(of.compute, in_products=of.in_products)
        if practical not in graph.carried:
            graph.carried[practical] = Carried(
                practical, self._movable(problem, graph), graph.decisions.estimate
            )
        return graph.carried[practical]
