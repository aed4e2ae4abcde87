"""Gather single results into a report's rows, keeping the worst of each."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fyfp._report.histogram import Histogram
from fyfp._report.model import Plot, Row, Section, Series, Size

Describe = Callable[[], tuple[str, str]]


@dataclass
class Tally:
    """A section in the making. Each case is one call of `add`, `measured`, `raised` or `skipped`.

    A row is a `function` in a `regime`; for one kernel, the functions are its quantities. ``fyfp compare``
    pairs rows by the section's title, the function and the regime, so none of them should vary between runs.
    `describe` gives a sentence and a reproducer, and is called only for the worst case of a row so far.

    Examples
    --------
    >>> from fyfp._report.model import Report
    >>> from fyfp._report.versions import versions
    >>> tally = Tally("cross_entropy", "The practical budget.")
    >>> describe = lambda: ("what came back", "a program")
    >>> tally.measured("grad", "masked", describe, classes=3, ulps=[0, 1, 6], budgets=[0, 0.1, 0.4])
    >>> tally.raised("value", "masked", describe)
    >>> tally.skipped("value", "wide", "the function takes no weights")
    >>> Report("my kernel", (tally.section(),), versions(), grade="none").verdict
    'FAILED: 1 of 2 checks. 1 of them gave no answer. Skipped: 1 more. Grade: none.'
    """

    title: str
    description: str
    _rows: dict[tuple[str, str], Row] = field(default_factory=dict, init=False)
    _ulps: dict[tuple[str, str], Histogram] = field(
        default_factory=lambda: defaultdict(Histogram), init=False
    )
    _points: dict[str, dict[str, list[tuple[float, float]]]] = field(default_factory=dict, init=False)

    def add(self, function: str, regime: str, share: float, describe: Describe) -> None:
        """Count one error over its budget."""
        share = _largest(share)
        row = self._row(function, regime)
        if not row.cases or share > row.worst:
            detail, reproducer = describe()
            row = dataclasses.replace(row, worst=share, detail=detail, reproducer=reproducer)
        self._update(row, cases=row.cases + 1, failures=row.failures + (share > 1))

    def measured(
        self,
        function: str,
        regime: str,
        describe: Describe,
        *,
        classes: int,
        ulps: ArrayLike,
        budgets: ArrayLike,
    ) -> None:
        """Count one case from its entries' errors, of any shape. It fails if one is NaN or above 1 budget."""
        share, most = _largest(budgets), _largest(ulps)
        self.add(function, regime, share, describe)
        self._ulps[function, regime].add(ulps, most)
        row = self._row(function, regime)
        sizes = {size.classes: size for size in row.sizes}
        before = sizes.get(classes, Size(classes, 0.0, 0.0))
        entries = np.abs(np.ravel(ulps))
        middle = (
            _largest(np.partition(entries, len(entries) // 2)[len(entries) // 2]) if len(entries) else 0.0
        )
        sizes[classes] = Size(
            int(classes), max(before.worst, share), max(before.ulps, most), max(before.median, middle)
        )
        if sizes[classes] != before or len(sizes) > len(row.sizes):
            self._update(row, sizes=tuple(sizes[key] for key in sorted(sizes)))

    def raised(self, function: str, regime: str, describe: Describe) -> None:
        """Count a case that failed with no numbers to judge, such as by an exception."""
        self.add(function, regime, math.inf, describe)
        row = self._row(function, regime)
        self._update(row, raised=row.raised + 1)

    def skipped(self, function: str, regime: str, reason: str) -> None:
        """Count a case that was not tried. It neither passes nor fails."""
        row = self._row(function, regime)
        self._update(row, skipped=row.skipped + 1, skip_reason=row.skip_reason or reason)

    def point(self, plot: str, series: str, x: float, y: float) -> None:
        """Add a point to a plot, unless it has no place on the x axis."""
        if math.isfinite(x):
            self._points.setdefault(plot, {}).setdefault(series, []).append((x, y))

    def absorb(self, other: "Tally") -> None:
        """Append the rows and points of a tally of other functions."""
        assert self._rows.keys().isdisjoint(other._rows)
        self._rows |= other._rows
        self._ulps |= other._ulps
        for plot, drawn in other._points.items():
            for series, points in drawn.items():
                self._points.setdefault(plot, {}).setdefault(series, []).extend(points)

    def section(
        self, x_label: str = "", y_label: str = "", limit: float = 1.0, x_ticks: tuple[float, ...] = ()
    ) -> Section:
        """The finished section; the arguments describe its plots."""
        plots = tuple(
            Plot(title, x_label, y_label, limit, tuple(_series(*entry) for entry in series.items()), x_ticks)
            for title, series in self._points.items()
        )
        rows = (
            dataclasses.replace(row, ulps=self._ulps[key].quantiles()) if key in self._ulps else row
            for key, row in self._rows.items()
        )
        return Section(self.title, self.description, tuple(rows), plots)

    def _row(self, function: str, regime: str) -> Row:
        return self._rows.get((function, regime)) or Row(function, regime, 0, 0, 0.0, "", "")

    def _update(self, row: Row, **changes: Any) -> None:
        self._rows[row.function, row.regime] = dataclasses.replace(row, **changes)


def _largest(errors: ArrayLike) -> float:
    """The largest magnitude, for which NaN is infinite."""
    largest = float(np.abs(np.asarray(errors, dtype=float)).max(initial=0.0))
    return math.inf if math.isnan(largest) else largest


def _series(label: str, points: Sequence[tuple[float, float]]) -> Series:
    return Series(label, tuple(round(x, 3) for x, _ in points), tuple(round(y, 3) for _, y in points))
