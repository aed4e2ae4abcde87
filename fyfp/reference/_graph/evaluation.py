"""Balls for some entries of a node, from those entries of its operands that they need.

A large node is worked out a block at a time and then forgotten, so memory does not grow with the graph, and
a few entries can be worked out again in a slower arithmetic without the rest.
"""

from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fyfp._core import Array
from fyfp._numerics.balls import Ball, DoubleBall, root
from fyfp._numerics.balls.arb import ArbBall, precision
from fyfp._numerics.balls.double.arithmetic import DROP
from fyfp._numerics.balls.symbolic import SymbolicBall
from fyfp.reference._graph.limits import PLAIN, Extended
from fyfp.reference._graph.node import Node
from fyfp.reference._graph.regions import Region, blocks, covering, is_small, matrix_of, region_of
from fyfp.reference._graph.twins import are_twins

_WIDEST_SYMBOLIC = 4096  # For speed: the sum of a longer row is one atom, whose terms are forgotten.
_LARGEST_FACTOR = 2**18  # For memory: a larger factor of a matrix product is worked out in blocks.
_VANISHING = 2.0**-1060
_PLAIN_STEPS = 50  # About so many steps on plain balls cost what a symbolic one does.
# Under this key a sum of exponentials may know a quicker way to its rows at 256 bits, or give None.
FINE_SUM = "fine sum"


class Stage(NamedTuple):
    """An arithmetic, and how many entries it may work out for one question before it has decided any."""

    kind: type[Ball]
    tracks: bool = True
    bits: int = 0
    effort: float = np.inf

    @property
    def key(self) -> tuple[type[Ball], bool, int]:
        """Under which a node keeps what this arithmetic has found."""
        return self.kind, self.tracks, self.bits

    def context(self) -> AbstractContextManager[None]:
        return precision(self.bits) if self.bits else nullcontext()


QUICK, WITH_LIMITS = Stage(DoubleBall, tracks=False), Stage(DoubleBall)


class ExhaustedError(Exception):
    """A stage has spent its effort."""


class Store:
    """Entries that have been worked out. Memory is taken only as they come."""

    def __init__(self, shape: tuple[int, int], stage: Stage) -> None:
        like = stage.kind.unit().fields
        self.stage, self.is_known = stage, np.zeros(shape, bool)
        self.fields = np.empty((len(like), *shape), like.dtype)
        self.limits: dict[str, Array] = {}

    def put(self, region: Region, value: Extended) -> None:
        region.put(self.fields, value.ball.fields)
        region.put(self.is_known, True)
        for name, plain in PLAIN.items():
            part = getattr(value, name)
            if part is not None and name not in self.limits:
                self.limits[name] = np.full(self.is_known.shape, plain)
            if name in self.limits:
                region.put(self.limits[name], plain if part is None else part)

    def get(self, region: Region) -> Extended:
        limits = {name: region.of(part) for name, part in self.limits.items()}
        return Extended(self.stage.kind(region.of(self.fields)), self.stage.tracks, **limits)


# A step asks for a region of another node, and says whether that will be asked for again.
Steps: TypeAlias = Generator[tuple[Node, Region, bool], Extended, Extended]


class Evaluator:
    def __init__(self, stage: Stage, most_effort: float = np.inf) -> None:
        self.stage, self.key = stage, stage.key
        self.effort_left = min(stage.effort, most_effort)
        self._reserve = most_effort - self.effort_left if most_effort < np.inf else np.inf

    def allow(self, entries: float) -> None:
        """Add to the effort, within the most that was set."""
        entries = min(entries, self._reserve)
        self.effort_left, self._reserve = self.effort_left + entries, self._reserve - entries

    def __call__(self, node: Node, region: Region) -> Extended:
        """It may have a length of 1 where the region has more. A stack stands in for deep recursion."""
        stack = [self._fetch(node, region, False)]
        value: Extended | None = None
        while stack:
            try:
                request = next(stack[-1]) if value is None else stack[-1].send(value)
            except StopIteration as done:
                stack.pop()
                value = done.value
            else:
                stack.append(self._fetch(*request))
                value = None
        assert value is not None
        return value

    def _fetch(self, node: Node, region: Region, repeats: bool) -> Steps:
        if node not in region.found:
            is_kept = is_small(node) or self.key in node.known
            if is_small(node) and not self.stage.bits:
                if self.key not in node.known:
                    whole = region if region.is_whole else Region.whole(node)
                    node.known[self.key] = yield from self._compute(node, whole)
                found = node.known[self.key]
                found = found if region.is_whole else found.mapped(region.of, (node.rows, node.columns))
            elif is_kept or (node.array is None and (repeats or _is_dear(node))):
                found = yield from self._stored(node, region)
            else:
                found = yield from self._compute(node, region)
            region.found[node] = found
        return region.found[node]

    def _stored(self, node: Node, region: Region) -> Steps:
        if self.key not in node.known:
            node.known[self.key] = Store((node.rows, node.columns), self.stage)
        store: Store = node.known[self.key]
        is_missing = ~region.of(store.is_known)
        if is_missing.any():
            if region.is_block and (is_missing.all(axis=1) == is_missing.any(axis=1)).all():
                missing = Region(_distinct(region.rows[is_missing[:, 0]]), region.columns)
            else:
                missing = Region.at(node, _distinct(region.places(node)[is_missing]))
            store.put(missing, (yield from self._compute(node, missing)))
        return store.get(region)

    def _compute(self, node: Node, region: Region) -> Steps:
        stage, operation = self.stage, node.operation
        self.effort_left -= region.shape[0] * region.shape[1]
        if self.effort_left < 0:
            raise ExhaustedError
        if node.array is not None:
            numbers = region.of(matrix_of(node, node.array))
            return Extended.of(stage.kind, numbers, stage.tracks, is_constant=not node.sources)
        assert operation
        if operation.expansion:
            return (yield node.expanded, region, False)
        if operation.name == "where":
            return (yield from self._where(node, region))
        if not operation.rule:
            steps: Steps = getattr(self, f"_{operation.name}")(node, region)
            return (yield from steps)
        values = []
        for operand in node.operands:
            values.append((yield operand, region_of(operand, node, region), operand.size < node.size))
        result: Extended = operation.rule(*values, *node.data)
        is_of_twins = operation.name in ("subtract", "gap") and are_twins(node)
        return result.vanished(values[0]) if is_of_twins else result

    def _where(self, node: Node, region: Region) -> Steps:
        condition, *branches = node.operands
        assert condition.array is not None
        is_first = region_of(condition, node, region).of(matrix_of(condition, condition.array))
        values = []
        for operand, is_needed in zip(branches, (is_first.any(), not is_first.all()), strict=True):
            if is_needed:
                values.append((yield operand, region_of(operand, node, region), operand.size < node.size))
        return values[0].where(is_first, values[1]) if len(values) == 2 else values[0]

    def _reshape(self, node: Node, region: Region) -> Steps:
        (operand,) = node.operands
        if operand.columns == node.columns:
            return (yield operand, region, False)
        if region.is_whole:
            value = yield operand, Region.whole(operand), False
            return value.mapped(lambda x: x.reshape(len(x), *region.shape), (operand.rows, operand.columns))
        return (yield from self._at(operand, region.places(node), False))

    def _transpose(self, node: Node, region: Region) -> Steps:
        (operand,), (order,) = node.operands, node.data
        strides = np.cumprod([1, *operand.shape[:0:-1]])[::-1][list(order)]
        # They go in flat, because NumPy 2.4 unravels a column of more than 8,192 places wrongly.
        indices = np.unravel_index(region.places(node).ravel(), node.shape)
        return (yield from self._at(operand, np.dot(strides, indices).reshape(region.shape), True))

    def _at(self, node: Node, places: Any, repeats: bool) -> Steps:
        value = yield node, Region.at(node, places), repeats
        return value.mapped(lambda x: x.reshape(len(x), *places.shape), (places.size, 1))

    def _take(self, node: Node, region: Region) -> Steps:
        places, start = region.of(matrix_of(node, node.data[0])), 0
        if len(node.operands) == 1 and (places >= 0).all():
            return (yield from self._at(node.operands[0], places, 2 * node.size >= node.operands[0].size))
        if (places < 0).all():
            return self._zero()
        out = Store(region.shape, self.stage)
        everywhere = Region(np.arange(region.shape[0]), slice(0, region.shape[1]), is_whole=True)
        out.put(everywhere, self._zero())
        for operand in node.operands:
            if (is_hit := (places >= start) & (places < start + operand.size)).any():
                value = yield (
                    operand,
                    Region.at(operand, places[is_hit] - start),
                    2 * node.size >= operand.size,
                )
                rows, columns = np.divmod(np.flatnonzero(is_hit), is_hit.shape[1])
                out.put(Region(rows, columns), value)
            start += operand.size
        return out.get(everywhere)

    def _zero(self) -> Extended:
        return Extended.of(self.stage.kind, np.zeros((1, 1)), self.stage.tracks)

    def _sum(self, node: Node, region: Region) -> Steps:
        (operand,) = node.operands
        if not operand.columns:
            return self._zero()
        if self.stage.bits and (exact := self._exact_sums(node, region)):
            return exact
        if FINE_SUM in node.known and (ball := self._sum_by_shortcut(node, region)):
            return Extended(ball, True)
        if self.stage.kind is SymbolicBall and operand.columns > _WIDEST_SYMBOLIC:
            return self._as_atoms(node, region)
        if not self.stage.tracks and _are_products_of_rows(operand):
            return (yield from self._inner_products(operand, region.rows))
        if region.is_whole and is_small(operand):
            terms = yield operand, Region.whole(operand), False
            return terms.mapped(np.asarray, (operand.rows, operand.columns)).sum()
        out, first, width, running = Store((len(region.rows), 1), self.stage), 0, 0, None
        for block in blocks(region.rows, operand.columns):
            part = yield from self._sum_of_block(operand, block)
            running = part if running is None else running + part
            width += block.shape[1]
            if width == operand.columns:
                out.put(Region(np.arange(first, first + len(block.rows)), slice(0, 1)), running)
                first, width, running = first + len(block.rows), 0, None
        return out.get(Region(region.rows, slice(0, 1), is_whole=True))

    def _sum_by_shortcut(self, node: Node, region: Region) -> Ball | None:
        """For speed: limits add nothing to such a sum where the quick stage has an inexact ball for it."""
        if self.stage == WITH_LIMITS and isinstance(quick := node.known.get(QUICK.key), Extended):
            ball = quick.mapped(region.of, (node.rows, 1)).ball
            return ball if (ball.radius() > 0).all() else None
        return node.known[FINE_SUM](region.rows) if self.stage.bits == 256 else None

    def _inner_products(self, terms: Node, rows: Array) -> Steps:
        """For speed: the quick stage sums the terms of a matrix product without laying them out."""
        factors: list[Any] = []
        for factor in terms.operands:
            if factor.array is None and self.key not in factor.known:
                for block in covering(factor):
                    yield factor, block, True
            value = yield factor, Region.whole(factor), True
            own_rows = region_of(factor, terms, Region(rows, slice(0, terms.columns))).rows
            ball = value.mapped(np.asarray, (factor.rows, factor.columns)).ball
            factors += [ball, np.broadcast_to(own_rows, rows.shape)]
        return Extended(DoubleBall.inner_products(*factors), False)

    def _sum_of_block(self, terms: Node, block: Region) -> Steps:
        """For speed, terms are left out if most of them are known to be 0.

        The first fine stage also only bounds those that pairs of doubles find vanishing.
        """
        if (is_blank := _blanks(terms, block)) is not None:
            if is_blank.all():
                return self._zero()
            if self.stage.tracks and (columns := _columns_without(is_blank)) is not None:
                return (yield from self._sum_of_columns(terms, block, columns))
        if 0 < self.stage.bits <= 256 and block.shape[1] > 256 and not terms.has_infinities:
            quick = Evaluator(QUICK)(terms, Region(block.rows, block.columns)).mapped(np.asarray, block.shape)
            vanishes = abs(quick.estimate()) + quick.ball.radius() < _VANISHING / 2
            if (columns := _columns_without(vanishes)) is not None and quick.ball.radius()[vanishes].any():
                large = yield from self._sum_of_columns(terms, block, columns)
                return large + large.unit() * (block.shape[1] * _VANISHING)
        return (yield terms, block, False).mapped(np.asarray, block.shape).sum()

    def _sum_of_columns(self, terms: Node, block: Region, columns: Array) -> Steps:
        return (yield from self._at(terms, np.take_along_axis(block.places(terms), columns, 1), False)).sum()

    def _exact_sums(self, node: Node, region: Region) -> Extended | None:
        """Sums that pairs of doubles have found exactly need no second look, nor do their terms."""
        kept = node.known.get(WITH_LIMITS.key)
        if kept is None or (isinstance(kept, Store) and not region.of(kept.is_known).all()):
            return None
        found = kept.get(region) if isinstance(kept, Store) else kept.mapped(region.of, (node.rows, 1))
        high, low, radius = found.ball.fields
        if radius.any() or not np.isfinite(found.ball.fields).all():
            return None
        return found.with_ball((self.stage.kind.of(high) + low) * DROP)

    def _as_atoms(self, node: Node, region: Region) -> Extended:
        budget = _PLAIN_STEPS * self.effort_left
        plain = Evaluator(Stage(ArbBall, True, self.stage.bits, budget))
        try:
            found = plain(node, Region(region.rows, region.columns))
        finally:
            self.effort_left -= (budget - plain.effort_left) / _PLAIN_STEPS
        return found.with_ball(SymbolicBall.naming(found.ball))

    def _root(self, node: Node, region: Region) -> Steps:
        """Newton's method evaluates the equation's own graph. Each entry depends on its own unknown alone."""
        yield from ()
        if not node.data:  # It is the unknown, asked for where Newton's method has not put a value.
            return Extended(self.stage.kind.of(np.nan), self.stage.tracks)
        equation, guess = node.data

        def on_balls(x: Ball) -> tuple[Ball, Ball]:
            given = Node(node.operation, (), node.shape)
            given.known[self.key] = value = Extended(x, self.stage.tracks).mapped(np.asarray, region.shape)
            if self.stage.bits or not is_small(given):
                given.known[self.key] = Store((node.rows, node.columns), self.stage)
                given.known[self.key].put(region, value)
            fresh = Region(region.rows, region.columns, region.is_whole)
            parts = (self(part, fresh) for part in equation(given, *node.operands))
            residual, slope = (part.ball.where(part.orders >= 0, np.nan) for part in parts)
            return residual, slope

        found = root(on_balls, self.stage.kind.of(region.of(matrix_of(node, guess))))
        return Extended(found, self.stage.tracks)


def _distinct(places: Array) -> Array:
    """For speed: unless it is to count them, NumPy finds them by hashing, which is several times slower."""
    return np.unique(places, return_counts=True)[0]


def _blanks(terms: Node, block: Region) -> Array | None:
    """Where a scatter, or a choice between one and 0, has the constant 0 of a place that nothing fell on."""
    parts = [terms]
    if terms.operation and terms.operation.name == "where":
        parts = [x for x in terms.operands[1:] if x.sources or x.array is None or x.size > 1 or x.array.any()]
    if len(parts) != 1 or parts[0].shape != terms.shape:
        return None
    if not (parts[0].operation and parts[0].operation.name == "scatter"):
        return None
    taken = parts[0].expanded
    return np.asarray(block.of(matrix_of(taken, taken.data[0])) < 0)


def _columns_without(is_needless: Array) -> Array | None:
    """The columns of each row's needed entries, padded to one length. None if that would save little."""
    kept = max((~is_needless).sum(axis=1).max(), 1)
    if 2 * kept >= is_needless.shape[1]:
        return None
    return np.argsort(is_needless, axis=1, kind="stable")[:, :kept]


def _are_products_of_rows(terms: Node) -> bool:
    """Whether it multiplies rows of two matrices, which each serve many times and can be held whole."""
    if terms.operation is None or terms.operation.name not in ("multiply", "chain"):
        return False
    return all(
        factor.columns == terms.columns and factor.rows < terms.rows and factor.size <= _LARGEST_FACTOR
        for factor in terms.operands
    )


def _is_dear(node: Node) -> bool:
    return node.operation is not None and node.operation.name in ("sum", "root")
