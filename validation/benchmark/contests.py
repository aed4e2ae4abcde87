"""fyfp against its peers, on however many cores this process has."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import fyfp
from validation.benchmark import peers
from validation.benchmark.problems import SHAPES, TARGETS, Problem, problem, race

Times = dict[str, float]


@dataclass(frozen=True)
class Line:
    """One line of the table: how many times faster `loss` is than the fastest of `rivals`."""

    loss: str
    targets: str
    rivals: tuple[str, ...]  # Prefixes of the peers' names.
    description: str
    goal: float
    fewest_classes: int = 0  # The goal holds from here.

    def speedup(self, times: Times) -> float:
        return min(time for name, time in times.items() if name.startswith(self.rivals)) / times[self.loss]


LINES = (
    *(Line("fy_logistic", targets, ("torch", "optax"), "fastest peer", 1) for targets in ("hard", "dense")),
    Line("fp_logistic", "hard", ("torch",), "torch cross-entropy", 1),
    Line("fp_logistic", "hard", ("fy_logistic",), "our `fy_logistic`", 0.8, 100),
    Line("fp_logistic", "three labels", ("torch",), "torch cross-entropy", 1, 100),
    Line("fp_logistic", "dense", ("SciPy",), "SciPy bisection", 200),
    *(
        Line(name, targets, ("entmax", "optax"), "fastest peer", goal)
        for name, goal in (("fy_sparsemax", 4), ("fp_sparsemax", 4), ("fy_entmax", 3))
        for targets in TARGETS
    ),
)
_PEERS = {"logistic": peers.cross_entropy, "sparsemax": peers.sparsemax, "entmax": peers.entmax15}


def _confirm(
    name: str, calls: dict[str, peers.Call], data: Problem, omitted: np.ndarray | float = 0.0
) -> None:
    """Nothing is timed until every peer has given fyfp's answer."""
    value, grad = fyfp.get_loss(name).value_and_grad(data.y, data.theta)
    for peer, call in calls.items():
        their_value, their_grad = map(np.asarray, call())
        np.testing.assert_allclose(their_value + omitted, value, rtol=1e-9, atol=1e-11, err_msg=peer)
        np.testing.assert_allclose(their_grad, grad, rtol=0, atol=1e-11, err_msg=peer)


def contest(regularizer: str, data: Problem, seconds: float, bisect: bool = False) -> Times:
    """Time both of a regulariser's losses and their peers. For FP, the peers compute the FY loss."""
    calls = _PEERS[regularizer](data)
    _confirm(f"fy_{regularizer}", calls, data, peers.negentropy(data) if regularizer == "logistic" else 0.0)
    for name in sorted({line.loss for line in LINES if line.loss.endswith(regularizer)}):
        calls[name] = partial(fyfp.get_loss(name).value_and_grad, data.y, data.theta)
        calls[name]()
    times = race(calls, seconds)
    if bisect:
        # It takes the same time for every row, and minutes for all of them, so a share is timed.
        rows = max(len(data.theta) // 16, 1)
        share = Problem(data.y[:rows], data.dense[:rows], data.theta[:rows])
        _confirm("fp_logistic", calls := peers.bisection(share), share)
        times |= {name: time * len(data.theta) / rows for name, time in race(calls, seconds, 2).items()}
    return times


def measure(shrink: int, seconds: float, progress: Callable[[str], None]) -> dict[str, Times]:
    """The times of every contest, keyed by regulariser, targets and classes."""
    results = {}
    for regularizer, targets in dict.fromkeys((line.loss[3:], line.targets) for line in LINES):
        for rows, classes in SHAPES:
            progress(key := f"{regularizer}, {targets}, {classes}")
            data = problem(max(rows // shrink, 1), classes, targets)
            results[key] = contest(
                regularizer, data, seconds, (regularizer, targets) == ("logistic", "dense")
            )
    return results


def table(results: dict[str, Times], with_goals: bool) -> Iterator[list[str]]:
    yield ["Loss", "Targets", "Against", *["Goal"] * with_goals, *(f"{n}×{k}" for n, k in SHAPES)]
    for line in LINES:
        cells = []
        for _, classes in SHAPES:
            times = results[f"{line.loss[3:]}, {line.targets}, {classes}"]
            speedup = line.speedup(times)
            missed = with_goals and classes >= line.fewest_classes and speedup < line.goal
            shown = float(f"{speedup:.3g}")
            cells.append(f"{shown:g}× ({1e3 * times[line.loss]:.1f})" + " **missed**" * missed)
        goal = f"{line.goal}×" + f" from {line.fewest_classes} classes" * bool(line.fewest_classes)
        yield [f"`{line.loss}`", line.targets, line.description, *[goal] * with_goals, *cells]


def one_row(seconds: float) -> Iterator[list[str]]:
    data = problem(1, 10, "hard")
    names = list(dict.fromkeys(line.loss for line in LINES))
    calls = {name: partial(fyfp.get_loss(name).value_and_grad, data.y, data.theta) for name in names}
    calls["torch"] = peers.cross_entropy(data)["torch"]
    times = race(calls, seconds)
    yield ["", *(f"`{name}`" for name in names)]
    yield [
        "Against torch cross-entropy",
        *(f"{times['torch'] / times[n]:.2f}× ({1e6 * times[n]:.0f} µs)" for n in names),
    ]
