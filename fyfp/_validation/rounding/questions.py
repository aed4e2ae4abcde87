"""What is asked of fyfp.reference, with the oracle's answer to the same question."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Any

from fyfp import oracle
from fyfp._validation.expression import FAST, ML_DTYPES, NUMPY, Expression
from fyfp.oracle import _rounded

Exact = Callable[[Sequence[str]], dict[str, list[float]]]

_LINKS = {
    "logistic": ("softmax", "log_softmax", "logsumexp"),
    "sparsemax": ("sparsemax",),
    "entmax": ("entmax",),
}


@dataclass(frozen=True)
class Row:
    """One row for the Ω called `name`, whose numbers are held in the format `stored`."""

    name: str
    options: Mapping[str, float]
    regime: str
    y: tuple[float, ...]
    theta: tuple[float, ...]
    stored: str = "float64"
    families: tuple[str, ...] = ("fy", "fp", "link")

    def twin(self, family: str, digits: int = 50) -> Any:
        return oracle.get_loss(f"{family}_{self.name}", digits=digits, **self.options)

    @property
    def on_simplex(self) -> bool:
        return bool(self.twin("fy").omega._definition().domain.has_multiplier)

    @property
    def exact_y(self) -> list[Fraction]:
        """On the simplex it is divided by its sum, which a narrow format may leave far from 1."""
        y = list(map(Fraction, self.y))
        mass = sum(y) if self.on_simplex else 1
        return [entry / mass for entry in y]


@dataclass(frozen=True)
class Question:
    """A call for a format, and the numbers that it must return in each of several, from one solve."""

    function: str
    regime: str
    call: Callable[[str], Expression]
    exact: Exact


def about_row(row: Row) -> Iterator[Question]:
    """Each loss with its gradient, a hard label both one-hot and as an index, and then the links."""
    theta, targets = _array(row.theta, row.stored), [_array(row.y, row.stored)]
    if row.on_simplex and sum(map(bool, row.y)) == 1:
        targets.append(row.y.index(max(row.y)))
    for family in ("fy", "fp") if row.options.get("alpha", 1) <= 2 else ("fy",):
        if family in row.families:
            name, exact = f"{family}_{row.name}", _once(partial(_exact_loss, row, family))
            for y in targets:
                yield Question(name, row.regime, partial(_loss, name, row.options, y, theta), exact)
    if "link" in row.families and row.options.get("temperature", 1) == 1:
        options = {key: value for key, value in row.options.items() if key != "temperature"}
        for name in _LINKS.get(row.name, ()):
            yield Question(
                name, row.regime, partial(_function, name, options, theta), partial(_link, row, name)
            )


def about_special(name: str, regime: str, x: Sequence[float]) -> Question:
    def exact(dtypes: Sequence[str]) -> dict[str, list[float]]:
        found = [_rounded.special(name, entry, dtypes) for entry in x]
        return {dtype: [entry[n] for entry in found] for n, dtype in enumerate(dtypes)}

    return Question(name, regime, partial(_function, name, {}, x), exact)


def _once(exact: Exact) -> Exact:
    """Both ways to write a label have one answer."""
    kept = cache(exact)
    return lambda dtypes: kept(tuple(dtypes))


def _array(x: Sequence[float], stored: str) -> Any:
    if stored == "float64":
        return x
    return NUMPY.array(x, ML_DTYPES.bfloat16 if stored == "bfloat16" else stored)


def _loss(name: str, options: Mapping[str, float], y: Any, theta: Any, dtype: str) -> Expression:
    return FAST.reference.get_loss(name, dtype=dtype, **options).value_and_grad(y, theta)


def _function(name: str, options: Mapping[str, float], x: Any, dtype: str) -> Expression:
    function: Expression = getattr(FAST.reference, name)
    return function(x, dtype=dtype, **options)


def _exact_loss(row: Row, family: str, dtypes: Sequence[str]) -> dict[str, list[float]]:
    return _rounded.value_and_grad(row.twin(family), row.exact_y, row.theta, dtypes)


def _link(row: Row, name: str, dtypes: Sequence[str]) -> dict[str, list[float]]:
    if name == "logsumexp":
        return {dtype: [_rounded.logsumexp(row.theta, dtype)] for dtype in dtypes}
    if name == "log_softmax":
        return {dtype: _rounded.log_softmax(row.theta, dtype) for dtype in dtypes}
    return {dtype: _rounded.link(row.twin("fy").omega, row.theta, dtype) for dtype in dtypes}
