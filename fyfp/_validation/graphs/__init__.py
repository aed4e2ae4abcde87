"""fyfp.reference.from_formula against the oracle, bit for bit, on random programs."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fyfp._core.formats import FORMATS
from fyfp._report.tally import Tally
from fyfp._validation.checks import Finding, holds
from fyfp._validation.graphs.programs import NUMBERS, draw
from fyfp._validation.graphs.spelling import source
from fyfp.oracle._graphs import OPERATIONS, Bounds, Program, UnfitError, evaluate

GRAPH_REGIMES = {
    "huge": "Inputs of a formula from 1 up to 1e300.",
    "tiny": "Inputs of a formula from 1 down to the subnormal numbers.",
    "8 bits": "Inputs of a formula with 8 significant bits, whose sums and products are often midpoints.",
}
_BITS = (
    160,
    1400,
    3600,
)  # The oracle's. The last has a tiny difference between two products of huge numbers.


class Case(NamedTuple):
    operation: str
    regime: str
    source: str
    bounds: dict[str, Bounds]


def cases(rng: np.random.Generator, rounds: int) -> Iterator[Case]:
    """A program for every operation in each round. The regimes take turns, and five rounds have them all."""
    regimes = rng.permutation(list(NUMBERS)).tolist()
    for turn, (i, name) in itertools.product(range(rounds), enumerate(OPERATIONS)):
        regime, bounds = regimes[(turn + i) % len(regimes)], None
        while bounds is None:
            program, shape = draw(rng, name, regime)
            bounds = _known(program)
        yield Case(name, regime, source(program, shape), bounds)


def _known(program: Program) -> dict[str, Bounds] | None:
    """None unless the oracle can round every entry. No interval can, on a midpoint that it does not reach."""
    for bits in _BITS:
        with contextlib.suppress(UnfitError):
            bounds = evaluate(program, bits=bits, dtypes=list(FORMATS))
            if all(low == high for arrays in bounds.values() for low, high in itertools.chain(*arrays)):
                return bounds
    return None


def check_graphs(tally: Tally, rng: np.random.Generator, quick: bool) -> None:
    for case in cases(rng, 2 if quick else 20):
        compare(tally, case)


def compare(tally: Tally, case: Case) -> None:
    for dtype in case.bounds:
        calls = (
            f"exact(*arguments, dtype={dtype!r}), *exact.vjp(upstream, *arguments, dtype={dtype!r}).values()"
        )
        program = f"{case.source}\nresults = [{calls}]"
        scope: dict[str, Any] = {}
        try:
            exec(program, scope)
        except Exception as error:
            tally.raised(
                case.operation,
                case.regime,
                partial(_told, f"raised {type(error).__name__}: {error}", program),
            )
        else:
            finding = _same_bits(scope["results"], case.bounds[dtype], dtype)
            tally.add(case.operation, case.regime, finding.share, partial(_told, str(finding), program))


def _told(detail: str, program: str) -> tuple[str, str]:
    return detail, f"{program}\nprint(*(x.tolist() for x in results))"


def _same_bits(results: list[Any], bounds: Bounds, dtype: str) -> Finding:
    names = ["the value", *(f"the gradient in x{i}" for i in range(len(bounds) - 1))]
    if [(x.size, x.dtype) for x in results] != [(len(array), FORMATS[dtype].carrier) for array in bounds]:
        return holds(False, "results of the wrong sizes or types in {}", dtype)
    for name, result, array in zip(names, results, bounds, strict=True):
        for i, (computed, (exact, _)) in enumerate(zip(result.ravel().tolist(), array, strict=True)):
            if computed.hex() != exact.hex():
                return holds(
                    False, "number {} of {} is {}, and must be {} in {}", i, name, computed, exact, dtype
                )
    return holds(True, "every bit agrees in {}", dtype)
