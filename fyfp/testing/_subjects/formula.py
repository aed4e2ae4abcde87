"""A user's formula as the specification, with an example that shows what its arguments are."""

import sys
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MethodType
from typing import Any

import numpy as np
from numpy.random import Generator

from fyfp._core import Array, Floats
from fyfp.reference._graph.answers import UndecidedError
from fyfp.reference._graph.node import Node, UnsupportedError, ancestors
from fyfp.reference._graph.structural import take
from fyfp.reference._tracing.traces import Trace
from fyfp.testing._budgets.precision import EIGHT_BITS, FLOAT32, Precision
from fyfp.testing._calling.example import Example, defaults_of, own_name
from fyfp.testing._calling.trees import paths_of
from fyfp.testing._cases.kinds import CONTINUOUS, Role
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._subjects.base import NoTruthError
from fyfp.testing._subjects.graphs import Graph, OfGraph
from fyfp.testing._subjects.reading import Reading

_EXAMPLE = ("the example",)
# For speed, only a light formula gets these. Each has a neighbour that crosses the same block's edge.
_SPARE_LENGTHS, _LIGHT = (1023, 2048, 4095, 8192, 16_385, 32_000, 65_536, 128_256, 151_936), 1e5
_LARGEST_EXAMPLE = 3e7  # The work of one that is itself tried.


class Formula(OfGraph):
    """`fixed` are the keywords of every call, and `choices` the values to try for some of them.

    A function that is no module itself may use the parameters of a `module`.
    """

    forms = ()
    unrounded = ()
    most_effort = 2e5  # A sloppy spelling can need the slow arithmetic for every entry of a long row.

    def __init__(
        self,
        formula: Callable[..., Any],
        name: str,
        example: Example,
        fixed: Mapping[str, Any],
        choices: Mapping[str, Sequence[Any]],
        kinds: Mapping[str, str],
        *,
        grows: bool = True,
        module: Any = None,
    ) -> None:
        super().__init__()
        self.name, self.example = name, example
        # A method has the parameters of its module, wherever it gets them from.
        self.formula = (
            formula if module is None else MethodType(lambda _, /, *x, **y: formula(*x, **y), module)
        )
        self.fixed, self.choices = fixed, choices
        self.arguments, self.template, self.dtypes = tuple(example.arrays), example.template, example.dtypes
        self.precision = example.precision
        self.framework, first = self._first_trace()
        self.reading = Reading(example, self.trace, kinds, grows=grows)
        self.lengths, roles = self.reading.lengths, self.reading.roles
        self.recurs = bool(self.reading.recursions) or any(role.is_running for role in roles.values())
        self.held_axes = [letter for letter, axis in self.reading.axes.items() if not axis.multiple]
        # A mask, a label or a count has no derivative to speak of, even in an array of floats.
        floats = [name for name in example.floats if roles[name].kind in (*CONTINUOUS, "weights")]
        self.trainable = tuple(
            name for name in example.marked or floats if self.dtypes[name] not in EIGHT_BITS
        )
        self.is_told_what_to_train = bool(example.marked)
        used = set(ancestors(*first.outputs))
        self.other_inputs: dict[str, Any] = {
            name: node.array for name, node in first.inputs.items() if name not in roles and node in used
        }
        labels = [x for name, x in example.arrays.items() if roles[name].kind == "indices"]
        self.targets = ("hard",) if labels else ("soft",)
        ignored = [int(x.min()) for x in labels if x.min() < 0]
        keywords = {**defaults_of(formula), **example.template[1]}
        self._ignored = keywords.get("ignore_index", ignored[0] if ignored else None)
        self._shapes: weakref.WeakKeyDictionary[Problem, tuple[int, ...]] = weakref.WeakKeyDictionary()

    def train(self, arguments: Collection[str] | None, parameters: Collection[str]) -> None:
        """Have gradients in these arguments, and in these of a module's parameters."""
        self.is_told_what_to_train |= arguments is not None
        self.parameters = {own_name(name): name for name in parameters}
        self.trainable = (*(self.trainable if arguments is None else arguments), *self.parameters)

    # Calling the formula.

    def trace(self, values: Mapping[str, Any], framework: str = "") -> Trace:
        options = {**self.fixed, **{name: values[name] for name in self.choices if name in values}}
        return self.example.trace(self.formula, values, options, framework or self.framework)

    def _first_trace(self) -> tuple[str, Trace]:
        """A formula may be in another framework than the example."""
        loaded, errors = [name for name in ("torch", "jax") if name in sys.modules], []
        for framework in dict.fromkeys((self.example.framework, "numpy", *loaded)):
            try:
                found = self.trace(self.example.arrays, framework)
            except Exception as error:
                errors.append(error)
            else:
                if not found.outputs:
                    raise ValueError(f"{self.name} returns no array of floats")
                return framework, found
        raise errors[0]

    def build(self, problem: Problem) -> Graph:
        try:
            return graph_of(self.trace(problem.values), self.arguments)
        except (UnsupportedError, UndecidedError):
            raise
        except Exception as error:
            raise NoTruthError(f"the formula raises {type(error).__name__}") from error

    # The subject's side.

    def roles(self, options: Mapping[str, Any], target: str) -> dict[str, Role]:
        return self.reading.roles

    def fitted(self, axis: str, length: int) -> int:
        return self.reading.axes[axis].fitted(length)

    def word(self, option: str) -> str | None:
        return None

    def axis_word(self, axis: str) -> str:
        return self.reading.word(axis)

    def ignored_label(self, problem: Problem | None = None) -> int | None:
        return self.options(problem).get("ignore_index", self._ignored)

    def knows_of_padding(self, problem: Problem, varied: Collection[str]) -> bool:
        return self.ignored_label(problem) is not None

    def axes(self, problem: Problem, quantity: str) -> str:
        return problem.axes.get(self.trainable[0] if quantity == "second" else quantity, "")

    def shape(self, problem: Problem, quantity: str) -> tuple[int, ...]:
        name = self.trainable[0] if quantity == "second" else quantity
        if name != "value":
            array = self.other_inputs[self.parameters[name]] if name in self.parameters else problem[name]
            return tuple(array.shape)
        if problem not in self._shapes:
            try:
                self._shapes[problem] = self.graph(problem).value.shape
            except NoTruthError:  # No function gets such a problem, so any shape will do.
                return ()
        return self._shapes[problem]

    def outputs(self, problem: Problem) -> int:
        return len(self.graph(problem).parts) or 1

    def as_given(self) -> Problem:
        return self._posed("ordinary", self.reading.roles, self.example.arrays, {})

    def scenes(self, precision: Precision, seed: int, targets: Sequence[str]) -> Iterator[Spec]:
        if self.work({letter: axis.length for letter, axis in self.reading.axes.items()}) <= _LARGEST_EXAMPLE:
            yield Spec("ordinary", targets[0], variant=_EXAMPLE, ignored="none")
        for spec in super().scenes(precision, seed, targets):
            is_of_a_whole_row = bool(spec.variant) and spec.variant[0].change == "mask_a_row"
            yield spec._replace(ignored="none") if is_of_a_whole_row else spec

    def can_pose(self, spec: Spec) -> bool:
        is_spare = spec.lengths.get("k") in _SPARE_LENGTHS
        return super().can_pose(spec) and not (is_spare and self.work(self.lengths_of(spec)) > _LIGHT)

    def draw(self, spec: Spec, precision: Precision, rng: Generator) -> Problem:
        if spec.variant is _EXAMPLE:
            return self.as_given().having(**spec.options)
        return super().draw(spec, precision, rng)

    def _posed(
        self, regime: str, roles: Mapping[str, Role], arrays: Mapping[str, Array], options: Mapping[str, Any]
    ) -> Problem:
        typed = {name: x.astype(self.example.arrays[name].dtype) for name, x in arrays.items()}
        return super()._posed(regime, roles, typed, options)

    def check(self, problem: Problem) -> None:
        if self._is_left_open(self.value(problem)):
            raise NoTruthError("the formula has no finite value")

    def _is_left_open(self, answer: Floats) -> Any:
        """Sums may mix an entry that is not finite into the others."""
        return not (abs(answer) <= max(self.precision.max, FLOAT32.max)).all()


def graph_of(traced: Trace, arguments: Collection[str]) -> Graph:
    """Several outputs are joined in one row."""
    inputs = {name if name in arguments else own_name(name): node for name, node in traced.inputs.items()}
    outputs = [x for _, x in paths_of(traced.result) if isinstance(x, Node)]
    if len(outputs) == 1:
        return Graph(inputs, outputs[0])
    parts = tuple(output.size for output in outputs)
    return Graph(inputs, take(outputs, np.arange(sum(parts))), parts)
