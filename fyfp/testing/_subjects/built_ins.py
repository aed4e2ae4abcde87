"""The functions that `certify` knows by name. Each is a formula, its arguments and its options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from fyfp import reference
from fyfp._core import Array, Floats
from fyfp.reference._frameworks.built_in import argument, arguments_of
from fyfp.reference._graph import functions
from fyfp.reference._graph.node import Node
from fyfp.testing._budgets.arithmetic import size
from fyfp.testing._budgets.carried import Estimates
from fyfp.testing._budgets.precision import Precision
from fyfp.testing._calling.example import defaults_of
from fyfp.testing._cases.kinds import Role
from fyfp.testing._cases.problem import Problem, Spec
from fyfp.testing._subjects.base import NoTruthError
from fyfp.testing._subjects.graphs import Graph, OfGraph

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """`roles` may depend on the options. `is_nan` says where PyTorch's function is NaN on a mask.

    In the quantities that are `textbook`, no honest method cancels more than the formula does.
    """

    roles: Mapping[str, Role] | Callable[[Options], Mapping[str, Role]]
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    result_axes: str = "n"
    forms: tuple[str, ...] = ("last", "single")
    takes_labels: bool = False
    is_nan: Callable[[Problem, Options], Any] = lambda problem, options: False
    textbook: tuple[str, ...] = ()
    formula: Callable[..., Node] | None = None  # If it is not the reference's function of that name.


def _dense_on_a_mask(problem: Problem, options: Options) -> Array:
    """A class of no weight in a sum over all classes makes 0·∞, and so does a plain loss of no weight."""
    x, y, s = problem["input"], problem["target"], options["label_smoothing"]
    is_kept = y[:, None] != options["ignore_index"] if problem.has_labels else True
    y = y[:, None] == np.arange(x.shape[1]) if problem.has_labels else y
    has_no_weight = ((1 - s) * y + s) * (1 if options["weight"] is None else options["weight"]) == 0
    is_summed = (y > 0) | (s > 0 or not problem.has_labels)
    is_nan = (has_no_weight & is_summed) | (problem.has_labels & (s == 1) & (y > 0))
    is_nan = (is_nan & is_kept & np.isinf(x)) | np.isinf(x).all(axis=1, keepdims=True)
    return np.asarray(is_nan.any(axis=1, keepdims=True) & (not options["softcap"]))


def _zero_on_a_mask(problem: Problem, _: Options) -> Array:
    return np.asarray((np.isinf(problem["input"]) & (problem["target"] == 0)) | np.isinf(problem["target"]))


def _along_classes(function: Callable[..., Node]) -> Callable[..., Node]:
    return lambda input: function(argument("input", input), -1)


SCORES, LOGS = Role("nk", "scores"), Role("nk", "log_probabilities")
PROBABILITIES = Role("nk", "probabilities", has_corners=True, spread=1.0)
COUNTS = Role("nk", "positive", mean=1.0, spread=1.0, has_corners=True)
_REDUCTIONS = ("none", "mean", "sum")
_OF_A_SOFTMAX = {
    "weight": ("k",),
    "ignore_index": (-100, 0, -1, 2, 255),
    "reduction": _REDUCTIONS,
    "label_smoothing": (0.1, 0.3, 1.0, 0.01),
    "softcap": (30.0, 2.0, 50.0),
    "z_loss": (0.05, 1e-4),
}
_OF_TOKENS = {"temperature": (0.7, 2.0), "mask": ("n",), "reduction": _REDUCTIONS}
_ANY_AXIS = ("second", "last", "first", "single")

ENTRIES = {
    "cross_entropy": Entry(
        {"input": SCORES, "target": PROBABILITIES},
        _OF_A_SOFTMAX,
        forms=("second", "last", "single"),
        takes_labels=True,
        is_nan=_dense_on_a_mask,
        textbook=("input",),
    ),
    "linear_cross_entropy": Entry(
        {
            "input": Role("nd", "real", spread=1.0),
            "linear_weight": Role("kd", "real", spread=0.5),
            "target": PROBABILITIES,
        },
        {"linear_bias": ("k",), **_OF_A_SOFTMAX},
        forms=("last",),
        takes_labels=True,
    ),
    "binary_cross_entropy_with_logits": Entry(
        {"input": Role("nk", "logits"), "target": Role("nk", "unit", has_corners=True)},
        {"weight": ("nk", "k", "n1"), "reduction": _REDUCTIONS, "pos_weight": ("k",)},
        "nk",
        is_nan=lambda problem, _: np.isinf(problem["input"]),
    ),
    "kl_div": Entry(
        lambda options: {"input": LOGS, "target": LOGS if options["log_target"] else PROBABILITIES},
        {"reduction": (*_REDUCTIONS, "batchmean"), "log_target": (True, False)},
        "nk",
        is_nan=_zero_on_a_mask,
    ),
    "poisson_nll_loss": Entry(
        lambda options: {"input": Role("nk", "logits") if options["log_input"] else COUNTS, "target": COUNTS},
        {"log_input": (False, True), "full": (True, False), "eps": (1e-3, 0.25), "reduction": _REDUCTIONS},
        "nk",
        is_nan=_zero_on_a_mask,
    ),
    "jsd": Entry(
        {"input": LOGS, "target": LOGS},
        {"beta": (0.1, 0.75, 0.0, 1.0), "reduction": (*_REDUCTIONS, "batchmean")},
        "nk",
        is_nan=lambda problem, _: np.isinf(problem["input"] + problem["target"]),  # It is two of `kl_div`.
    ),
    "entropy": Entry({"input": SCORES}, _OF_TOKENS),
    "forward_kl": Entry({"input": SCORES, "target": SCORES}, _OF_TOKENS),
    "reverse_kl": Entry({"input": SCORES, "target": SCORES}, _OF_TOKENS),
    "generalized_jsd": Entry(
        {"input": SCORES, "target": SCORES}, {"beta": (0.1, 0.75, 0.0, 1.0), **_OF_TOKENS}
    ),
    "softmax": Entry(
        {"input": SCORES},
        {},
        "nk",
        _ANY_AXIS,
        textbook=("value", "input"),
        formula=_along_classes(functions.softmax),
    ),
    "log_softmax": Entry(
        {"input": SCORES}, {}, "nk", _ANY_AXIS, formula=_along_classes(functions.log_softmax)
    ),
    "logsumexp": Entry(
        {"input": SCORES},
        {},
        "n",
        _ANY_AXIS,
        textbook=("input",),
        formula=_along_classes(functions.logsumexp),
    ),
}
_ARRAY_OPTIONS = {"weight": "weights", "pos_weight": "weights", "linear_bias": "real", "mask": "mask"}
_HARD_KINDS = {"probabilities": "one_hot", "unit": "binary"}


class BuiltIn(OfGraph):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.entry = name, ENTRIES[name]
        self.choices, self.result_axes, self.forms = (
            self.entry.choices,
            self.entry.result_axes,
            self.entry.forms,
        )
        self.defaults = {n: x for n, x in defaults_of(getattr(reference, name)).items() if n in self.choices}
        self.array_options = tuple(name for name in self.choices if name in _ARRAY_OPTIONS)
        roles = self.roles(self.options(), "soft")
        self.arguments, self.has_axis = tuple(roles), self.entry.formula is not None
        self.trainable = tuple(name for name in (*roles, "linear_bias") if name != "target")
        self.targets = ("hard", "soft") if self.entry.takes_labels else ("soft",)
        self.has_corners = "target" in roles and roles["target"].kind in _HARD_KINDS
        self.packs_scenes = "linear_weight" not in roles
        self.lengths = {"n": 10, "k": 11} | ({} if self.packs_scenes else {"d": 7})

    def roles(self, options: Options, target: str) -> dict[str, Role]:
        roles = dict(self.entry.roles(options) if callable(self.entry.roles) else self.entry.roles)
        if target == "hard":
            roles["target"] = Role("n", "indices")
        elif target == "corners" and roles["target"].kind in _HARD_KINDS:
            roles["target"] = Role("nk", _HARD_KINDS[roles["target"].kind])
        for name in (name for name in self.array_options if isinstance(options.get(name), str)):
            roles[name] = Role(options[name], _ARRAY_OPTIONS[name], spread=1.0, has_corners=name == "weight")
        return roles

    def target_of(self, problem: Problem) -> str:
        if "target" not in problem or not problem.has_labels:
            return "corners" if self.targets == ("corners",) else "soft"
        return "hard"

    def with_option(self, problem: Problem, option: str, value: Any = None) -> Problem:
        """An option may change what an argument holds: a logarithm, say."""
        other = super().with_option(problem, option, value)
        for name in self.arguments:
            was_log, is_log = (
                self.kind(p, name) in ("logits", "log_probabilities") for p in (problem, other)
            )
            if was_log != is_log:
                with np.errstate(all="ignore"):
                    other = other.having(
                        **{name: np.log(other[name]) if is_log else np.exp(other[name].clip(None, 10))}
                    )
        return other

    def scenes(self, precision: Precision, seed: int, targets: Sequence[str]) -> Iterator[Spec]:
        yield from super().scenes(precision, seed, targets)
        if self.entry.takes_labels and "soft" in targets:  # PyTorch takes probabilities as they are given.
            yield Spec("unnormalised", "soft")

    def draw(self, spec: Spec, precision: Precision, rng: Generator) -> Problem:
        problem = super().draw(spec, precision, rng)
        if spec.regime != "unnormalised":
            return problem
        return problem.having(target=problem["target"] * rng.uniform(0.2, 2, (problem.length("n"), 1)))

    def ordinary(self, problem: Problem) -> list[Spec]:
        """An option may be computed as a correction to the plain function, whose size then counts."""
        (spec,) = super().ordinary(problem)
        if self.reduction(problem) == "batchmean":  # Nothing else depends on how the rows are laid out.
            spec = spec._replace(form=problem.form)
        plain = {name: x for name, x in spec.options.items() if name != "label_smoothing"}
        return [spec, spec._replace(options=plain)][: 1 + (plain != spec.options)]

    def build(self, problem: Problem) -> Graph:
        formula, options = (
            self.entry.formula or getattr(reference, self.name).__wrapped__,
            self.options(problem),
        )
        reduction = options.get("reduction")
        options |= (
            {"reduction": {"rows": "none", "batchmean": "sum"}[reduction]} if reduction in self._own else {}
        )
        try:
            value = formula(*(problem[name] for name in self.arguments), **options)
        except ValueError as error:
            raise NoTruthError("the function has no value", str(error)) from error
        if reduction == "rows" and reduction in self._own:
            value = np.sum(value, -1)
        elif reduction in self._own:  # It divides by the length of the first axis, as the function gets it.
            value = value / (*problem.batch, problem.length("k"))[0]
        return Graph(arguments_of(value), value)

    @property
    def _own(self) -> tuple[str, ...]:
        """The reductions that are not the reference's to do."""
        return ("rows", "batchmean") if self.result_axes == "nk" else ()

    def _other_spellings(self, problem: Problem, quantity: str, answer: Floats, typical: Any) -> Any:
        if quantity in self.entry.textbook and not self.options(problem).get("softcap"):
            return np.minimum(typical, size(answer))
        return super()._other_spellings(problem, quantity, answer, typical)

    def _cancelled(self, problem: Problem, quantity: str) -> Any:
        """A `pos_weight` may be applied to one of two terms that cancel, each as large as the score."""
        found = super()._cancelled(problem, quantity)
        if quantity != "value" or self.options(problem).get("pos_weight") is None:
            return found
        halves = np.full(problem["input"].shape, 0.5)
        plain = problem.without("pos_weight").having(pos_weight=None, target=halves)
        return np.maximum(found, size(Estimates()(self.build(plain).value)))

    def check(self, problem: Problem) -> None:
        if np.isnan(self.value(problem)).any():
            raise NoTruthError("the function has no value")

    def nearest(self, problem: Problem, quantity: str, got: Floats, exact: Floats) -> Floats:
        """The mean of no rows is NaN in some libraries and 0 in others."""
        options = self.options(problem)
        weights = options["mask"] if options.get("mask") is not None else np.ones(1)
        if problem.has_labels:
            labels = problem["target"][problem["target"] != options["ignore_index"]]
            weights = np.ones(len(labels)) if options["weight"] is None else options["weight"][labels]
        is_empty = self.reduction(problem) == "mean" and not np.any(weights)
        return np.where(np.isfinite(got), exact, got) if is_empty else exact

    def is_nan_in_pytorch(self, problem: Problem) -> Array:
        return np.array(self.entry.is_nan(problem, self.options(problem)), ndmin=2)
