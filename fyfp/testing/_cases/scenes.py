"""Hard cases for any function, from nothing but the kinds of its arguments and their axes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fyfp._core import Array, Floats
from fyfp.testing._budgets.precision import FLOAT32, Precision
from fyfp.testing._cases import scores
from fyfp.testing._cases.draws import Scales
from fyfp.testing._cases.kinds import (
    CONTINUOUS,
    OVER_CLASSES,
    UNBOUNDED,
    Role,
    aligned,
    as_rows,
    from_rows,
    valued,
)

# Up to a million, even a fourth power fits in float32. The first few straddle where exp leaves a format.
_SPREADS = (8.0, 30.0, 120.0, 3e3, 1e6)
_SHIFTS = (20.0, 100.0, 1500.0, 1e6)
_OFFSETS = (1e3, -1e4, 1e8, -1e8)
_PAST_EXP = 110.0  # In float32, its exponential overflows, and that of its negative is 0.
_SMALL = (1e-3, 1e-6)
# For speed: its exponential overflows float32, but not the quick arithmetic of the truth.
_LONG_ROW, _HIGHEST_IN_A_LONG_ROW = 16, 150.0
_SQUARABLE = 0.4  # This power of the smallest normal number has a square that is well within the format.
_UNDER_PADDING = (-1e10, -200.0, 200.0, 1e10)


class Scene(NamedTuple):
    """A method of `Draw`, the arguments that it changes, and by how much."""

    regime: str
    change: str
    names: tuple[str, ...] = ()
    amount: float = 0.0


def scenes_for(roles: Mapping[str, Role], precision: Precision) -> Iterator[Scene]:
    def of_kind(*kinds: str) -> tuple[str, ...]:
        return tuple(name for name, role in roles.items() if role.kind in kinds)

    def groups(names: tuple[str, ...]) -> list[tuple[str, ...]]:
        """All of them at once, and each alone."""
        return [names] * bool(names) + [(name,) for name in names if len(names) > 1]

    def each(
        regime: str, change: str, groups: Sequence[tuple[str, ...]], amounts: tuple[float, ...]
    ) -> list[Scene]:
        return [Scene(regime, change, *pair) for pair in itertools.product(groups, amounts)]

    scales, free, classed = Scales(precision), of_kind(*CONTINUOUS), of_kind(*OVER_CLASSES)
    logits, unbounded = of_kind("scores", "log_probabilities"), of_kind(*UNBOUNDED, "negative")
    yield from each("large", "spread", groups(free)[:1], _SPREADS)
    yield from each("large", "spread", groups(free)[1:], _SPREADS[1::2])
    for name in (name for name in free if name not in classed):
        yield from each("confident", "shift", [(name,)], (_SHIFTS[0], -_SHIFTS[0]))
        yield from each("large", "shift", [(name,)], (*_SHIFTS[1:], *(-shift for shift in _SHIFTS[1:])))
    yield from each("large", "spike", [(name,) for name in unbounded], (-1500.0, -_PAST_EXP, _PAST_EXP))
    # Where a sign decides whether an extreme number counts, as an advantage's does, each sign comes alone.
    beside_reals = [(name,) for name in unbounded if name not in classed and set(of_kind("real")) - {name}]
    for change in ("spike_among_gains", "spike_among_losses"):
        yield from each("large", change, beside_reals, (-_PAST_EXP, _PAST_EXP))
    # Numbers that are not scores have no row whose offset means nothing, so theirs is less.
    yield from each("offset", "shift", groups(of_kind("scores")), _OFFSETS)
    yield from each("offset", "shift", groups(unbounded)[:1] * (unbounded != of_kind("scores")), _OFFSETS[:2])
    yield from each("small", "scale", groups(unbounded), _SMALL)
    yield from each("tiny_target", "tiny", groups(of_kind("probabilities", "unit", "positive")), scales.tiny)
    if logits or (unbounded and of_kind("binary", "unit")):
        yield from each("confident", "lead", [logits or unbounded[:1]], scales.margins)
        yield from each(
            "wrong", "lead", [logits or unbounded[:1]], tuple(-m for m in (*scales.margins, _PAST_EXP))
        )
    if len({roles[name].axes for name in free}) < len(free):
        yield from each("near_optimum", "agree", [free], scales.noise)
        yield from each("large", "agree_far", [free], _SPREADS[1:4])
        yield Scene("wrong", "oppose", free, _SPREADS[1])
        pairs = [(a, b) for a, b in itertools.permutations(free, 2) if roles[a].axes == roles[b].axes]
        yield from each("near_optimum", "copy", list(pairs[:12]), (0.0,))
    yield from each("ties", "integers", groups(free)[:1], (0.0, 1.0))
    # Some entries, one row, and all of them.
    # A mean of zeros with no weight, or the overlap of two empty boxes, is 0/0 even where it has a limit.
    names = [name for name in free if name not in logits]
    alone = [(name,) for name in names if roles[name].is_a_divisor or roles[name].kind == "boxes"]
    together = tuple(name for name in names if (name,) not in alone)
    yield from each("zeros", "zero", groups(together) + alone, (0.3, 0.0, 1.0))
    if counts := of_kind("counts"):
        yield from each("large", "spread", [counts, (*counts, *free)], _SPREADS[:1])
        yield from each(
            "zeros", "zero", [counts, (*counts, *(n for n in free if n not in logits))], (0.3, 1.0)
        )
    yield from each("zeros", "one", groups(of_kind("unit")), (0.3, 1.0))
    yield from each("zeros", "ends", groups(of_kind("cosines"))[:1], (0.3,))
    if of_kind("binary"):
        yield from each("zeros", "meet_the_labels", groups(of_kind("unit")), (0.5,))
    yield from each("zeros", "switch", [(name,) for name in of_kind("mask", "binary")], (0.0, 0.1, 0.9, 1.0))
    if _take_masks(roles):
        yield from each("masked", "mask", groups(classed), scales.masks[:1])
        yield from each("masked", "mask", groups(classed)[:1], scales.masks[1:])
        yield from each("masked", "mask_columns", groups(classed)[:1], scales.masks[:1])
        yield from each("masked", "mask_a_row", groups(logits)[:1], scales.masks[:1])
        yield Scene("infinite", "mask_the_label", logits[:1], -math.inf)
    if logits:
        yield from (Scene(regime, "like_a_model", logits) for regime in ("edges", "trained", "monotone"))
    if of_kind("logits"):
        yield from each("masked", "mask_entries", [of_kind("logits")], scales.masks)
        yield Scene("infinite", "mask_entries", of_kind("logits"), -math.inf)
    if of_kind("mask", "indices"):
        yield from each("padding", "pad", groups(unbounded), _UNDER_PADDING)


def _take_masks(roles: Mapping[str, Role]) -> bool:
    """Not in a running softmax, where one mask at the start of a row leaves no class."""
    logits = [role for role in roles.values() if role.kind in ("scores", "log_probabilities")]
    return bool(logits) and not any(role.is_running for role in logits)


class Draw:
    """Ordinary arguments, which a scene then changes. `z` has those that `valued` is still to turn."""

    def __init__(
        self, roles: Mapping[str, Role], lengths: Mapping[str, int], precision: Precision, rng: Generator
    ) -> None:
        self.roles, self.lengths, self.precision, self.rng = roles, lengths, precision, rng
        self.z: dict[str, Floats] = {}
        self.done: dict[str, Array] = {}
        self.is_padding: dict[str, Array] = {}  # For each array of indices, those that are to be ignored.
        for name, role in roles.items():
            shape = self.shape(name)
            if role.kind in (*CONTINUOUS, "one_hot", "counts"):
                self.z[name] = np.asarray(rng.normal(role.mean, role.spread, shape))
            elif role.kind == "indices":
                self.done[name] = scores.labels_of(math.prod(shape), lengths[role.over], rng).reshape(shape)
            elif role.kind == "weights":
                self.done[name] = np.asarray(math.exp(role.mean) * 4 ** rng.uniform(-1, 1, shape))
            elif role.kind == "increasing":
                steps = np.cumsum(rng.uniform(0.5, 1, shape), axis=-1)
                evenly = (steps - steps.mean()) / (steps.std() or 1.0)
                self.done[name] = role.mean + role.spread * evenly
            elif role.kind == "choices":
                self.done[name] = np.asarray(rng.choice(role.values, shape))
            else:
                self._switched(name, 0.75 if role.kind == "mask" else 0.5)
            if role.has_corners:
                self._put_corners(name)

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.lengths.get(axis, 1) for axis in self.roles[name].axes)

    def arrays(self) -> dict[str, Array]:
        turned = {name: valued(self.roles[name], z, self.precision) * 1.0 for name, z in self.z.items()}
        return {name: np.asarray((turned | self.done)[name]) for name in self.roles}

    def apply(self, scene: Scene) -> None:
        # A number that the format lacks would become its largest, at which any sum overflows.
        is_mask = scene.regime in ("masked", "infinite")
        most = math.inf if is_mask else self.precision.max / 8
        names = [name for name in scene.names if name in self.roles]
        getattr(self, scene.change)(names, float(np.clip(scene.amount, -most, most)), scene.regime)

    def _some(self, name: str, share: float) -> Array:
        """That share of the entries, at the same places in arrays of one shape; for 0, the first row."""
        shape = self.shape(name)
        if share:
            return np.random.default_rng(math.prod(shape)).random(shape) < share
        return np.arange(math.prod(shape)).reshape(shape) < (shape[-1] if len(shape) > 1 else 1)

    def _switched(self, name: str, share: float) -> None:
        """Ones with that chance. Unless it is 0, each row has one at least."""
        is_on = np.asarray(self.rng.random(self.shape(name)) < share)
        if share and is_on.ndim and self.roles[name].kind == "mask":
            is_on[..., 0] |= ~is_on.any(axis=-1)
        self.done[name] = is_on * 1.0

    def _put_corners(self, name: str) -> None:
        kind, is_corner = self.roles[name].kind, self.rng.random(self.shape(name)) < 0.3
        if kind == "weights":
            self.done[name].flat[0] *= self.done[name].size <= 4 or self.rng.random() < 0.5
        elif kind == "probabilities":  # Every other row has mass on a few classes.
            z = as_rows(self.roles[name], self.z[name])
            is_low = z < np.sort(z, axis=1)[:, -min(3, z.shape[1]), None]
            z = np.where(is_low & (np.arange(len(z)) % 2 == 1)[:, None], -np.inf, z)
            self.z[name] = from_rows(self.roles[name], z, is_corner.shape)
        else:
            counts = self.rng.integers(3, size=is_corner.shape)
            corners = np.inf * np.sign(self.z[name]) if kind == "unit" else np.log(counts)
            self.z[name] = np.where(is_corner, corners, self.z[name])

    def _labelled(self, name: str) -> Array | None:
        """The entries that class indices point to, if any do."""
        role = self.roles[name]
        for other, its in self.roles.items():
            if its.kind == "indices" and role.over in (its.over, ""):
                one_hot = self.done[other][..., None] == np.arange(self.lengths[its.over])
                if (found := aligned(one_hot, its.axes + its.over, role.axes)) is not None:
                    return found
        return None

    def _favoured(self, name: str) -> Floats:
        """1 where the targets say that this argument should be large. Elsewhere 0, or -1 for one entry."""
        role = self.roles[name]
        if role.kind in OVER_CLASSES and (labels := self._labelled(name)) is not None:
            return labels * 1.0
        for other, its in self.roles.items():
            if its.kind in ("binary", "unit") and role.kind not in OVER_CLASSES:
                is_one = self.done[other] if its.kind == "binary" else self.z[other] > 0
                if (found := aligned(is_one, its.axes, role.axes)) is not None:
                    return 2.0 * found - 1
        shape, at = self.shape(name), role.class_axis
        if role.kind not in OVER_CLASSES:
            return np.ones(shape)
        best = np.random.default_rng(shape).random(shape)  # The same class in each array of this shape.
        return np.where(best == best.max(at, keepdims=True), 1.0, 0.0)

    # The changes. Each gets the names of the arguments, an amount, and the regime.

    def spread(self, names: list[str], amount: float, _: str) -> None:
        self.z |= {name: self.rng.normal(0, amount, self.shape(name)) for name in names}

    def scale(self, names: list[str], amount: float, _: str) -> None:
        self.z |= {name: self.z[name] * amount / self.roles[name].spread for name in names}

    def shift(self, names: list[str], amount: float, _: str) -> None:
        self.z |= {name: self.z[name] + amount for name in names}

    def spike(self, names: list[str], amount: float, _: str) -> None:
        self.z |= {name: self.z[name] + amount * self._some(name, 0.2) for name in names}

    def spike_among_gains(self, names: list[str], amount: float, regime: str, sign: int = 1) -> None:
        """All the other plain reals are positive."""
        reals = [name for name, role in self.roles.items() if role.kind == "real" and name not in names]
        self.z |= {name: sign * abs(self.z[name]) for name in reals}
        self.spike(names, amount, regime)

    def spike_among_losses(self, names: list[str], amount: float, regime: str) -> None:
        self.spike_among_gains(names, amount, regime, -1)

    def tiny(self, names: list[str], amount: float, _: str) -> None:
        for name in names:
            x = valued(self.roles[name], np.where(self._some(name, 0.3), -1e4, self.z[name]), self.precision)
            # A scale is often squared, which no kernel is asked to survive at the very end of the format.
            is_a_scale = self.roles[name].kind == "positive"
            least = min(self.precision.tiny, FLOAT32.tiny) ** _SQUARABLE if is_a_scale else 0.0
            self.done[name] = np.where(self._some(name, 0.3) & (x < 1e-3), max(amount, least), x)

    def lead(self, names: list[str], amount: float, _: str) -> None:
        """The scores favour the labels by a margin. Soft targets become hard ones."""
        for name in names:
            favoured = self._favoured(name)
            self.z[name] = self.z[name] / self.roles[name].spread + amount * favoured
            for other, its in self.roles.items():
                if its.axes == self.roles[name].axes and its.kind in ("probabilities", "one_hot", "unit"):
                    self.z[other] = np.where(np.broadcast_to(favoured, self.shape(other)) > 0, 1e4, -1e4)

    def agree(self, names: list[str], amount: float, _: str) -> None:
        first: dict[str, Floats] = {}
        for name in names:
            z = first.setdefault(self.roles[name].axes, self.z[name])
            self.z[name] = z + self.rng.normal(0, amount, z.shape)

    def agree_far(self, names: list[str], amount: float, regime: str) -> None:
        self.spread(names, amount, regime)
        self.agree(names, 0.1, regime)

    def oppose(self, names: list[str], amount: float, regime: str) -> None:
        self.agree_far(names, amount, regime)
        self.z |= {name: -self.z[name] for name in names[1::2]}

    def copy(self, names: list[str], _amount: float, _: str) -> None:
        """The second gets the very numbers of the first, if it can hold them."""
        source, target = names
        if self.roles[target].kind in (*UNBOUNDED, self.roles[source].kind):
            self.done[target] = valued(self.roles[source], self.z[source], self.precision)

    def integers(self, names: list[str], amount: float, _: str) -> None:
        """Many are equal; for an amount of 0, all are."""
        self.z |= {name: 1 + amount * self.rng.integers(-2, 1, self.shape(name)) for name in names}

    def zero(self, names: list[str], amount: float, _: str) -> None:
        for name in names:
            zero = 0.0 if self.roles[name].kind in (*UNBOUNDED, "negative", "cosines") else -np.inf
            z = np.where(self._some(name, amount), zero, self.z[name])
            self.z[name] = self._with_a_class_left(name, z)

    def one(self, names: list[str], amount: float, _: str) -> None:
        self.z |= {name: np.where(self._some(name, amount), np.inf, self.z[name]) for name in names}

    def ends(self, names: list[str], amount: float, _: str) -> None:
        """Cosines of ±1, but not at a label, where an angle's slope would make the whole case infinite."""
        for name in names:
            labels = self._labelled(name)
            is_end = self._some(name, amount) & (True if labels is None else ~labels)
            self.z[name] = np.where(is_end, np.copysign(np.inf, self.z[name]), self.z[name])

    def meet_the_labels(self, names: list[str], amount: float, _: str) -> None:
        """Shares are exactly their binary labels. At the other end of the range, a loss is often infinite."""
        binary = [other for other, its in self.roles.items() if its.kind == "binary"]
        for name, other in itertools.product(names, binary):
            labels = aligned(self.done[other], self.roles[other].axes, self.roles[name].axes)
            if labels is not None:
                ends = np.where(labels, np.inf, -np.inf)
                self.z[name] = np.where(self._some(name, amount), ends, self.z[name])

    def switch(self, names: list[str], amount: float, _: str) -> None:
        for name in names:
            is_on = self._some(name, amount) if amount else np.zeros(self.shape(name), bool)
            if 0 < amount < 1:  # The first row goes the other way altogether.
                is_on = np.where(self._some(name, 0), amount < 0.5, is_on)
            self.done[name] = is_on * 1.0

    def _with_a_class_left(self, name: str, z: Floats) -> Floats:
        if self.roles[name].kind not in OVER_CLASSES:
            return z
        is_empty = (z == -np.inf).all(self.roles[name].class_axis, keepdims=True)
        return np.where(is_empty & (self._favoured(name) > 0), 0.0, z)

    def _masked(self, name: str, is_masked: Array, mask: float) -> None:
        value = mask if self.roles[name].kind in ("scores", "log_probabilities") else -np.inf
        self.z[name] = self._with_a_class_left(name, np.where(is_masked, value, self.z[name]))
        # Targets that are no distribution, such as relevances, are 0 on a masked class too.
        for other in (other for other, its in self.roles.items() if its.axes == self.roles[name].axes):
            if self.roles[other].kind == "binary":
                self.done[other] = np.where(is_masked, 0.0, self.done[other])
            elif self.roles[other].kind in ("unit", "positive", "counts"):
                self.z[other] = np.where(is_masked, -np.inf, self.z[other])

    def mask(self, names: list[str], amount: float, _: str) -> None:
        """All but the end of a row, all but its start, or all but a few; and never a label."""
        for name in names:
            role, shape = self.roles[name], self.shape(name)
            rows = as_rows(role, self.z[name])
            theta, labels = scores.masked(len(rows), rows.shape[1], self.rng, -np.inf)
            if name == names[0]:
                self._relabel(name, labels)
            is_label = (
                self._favoured(name) > 0 if any(r.kind == "indices" for r in self.roles.values()) else False
            )
            self._masked(name, from_rows(role, theta == -np.inf, shape) & ~np.asarray(is_label), amount)

    def mask_columns(self, names: list[str], amount: float, _: str) -> None:
        """The same classes in every row, as in a padded vocabulary."""
        over = self.roles[names[0]].over
        kept = max(2 * self.lengths[over] // 3, 1)
        for name in (name for name in names if self.roles[name].over == over):
            is_masked = aligned(np.arange(self.lengths[over]) >= kept, over, self.roles[name].axes)
            self._masked(name, np.asarray(is_masked if is_masked is not None else False), amount)
        for name in (
            name for name, role in self.roles.items() if role.kind == "indices" and role.over == over
        ):
            self.done[name] = self.done[name] % kept

    def mask_entries(self, names: list[str], amount: float, regime: str) -> None:
        """Where the targets are 0, unless the loss is to be infinite."""
        for name in names:
            self.z[name] = np.where(self._some(name, 0.3), amount, self.z[name])
            for other, its in self.roles.items() if regime == "masked" else ():
                if its.axes == self.roles[name].axes and its.kind in ("unit", "positive", "counts"):
                    self.z[other] = np.where(self._some(name, 0.3), -np.inf, self.z[other])
                elif its.axes == self.roles[name].axes and its.kind == "binary":
                    self.done[other] = self.done[other] * ~self._some(name, 0.3)

    def mask_a_row(self, names: list[str], amount: float, _: str) -> None:
        """Of a row that counts. Few functions have an answer there."""
        for name in names:
            rows = as_rows(self.roles[name], self.z[name]).copy()
            rows[0] = amount
            self.done[name] = from_rows(self.roles[name], rows, self.shape(name))
        for name in (name for name, role in self.roles.items() if role.kind == "mask"):
            self.done[name] = np.ones(self.shape(name))

    def mask_the_label(self, names: list[str], amount: float, _: str) -> None:
        if self.lengths[self.roles[names[0]].over] > 1:
            self.z[names[0]] = np.where(self._favoured(names[0]) > 0, amount, self.z[names[0]])

    def _relabel(self, name: str, labels: Array) -> None:
        """Give each array of indices that goes with these rows of scores these labels."""
        role = self.roles[name]
        rows = "".join(np.delete(list(role.axes), role.class_axis))
        for other, its in self.roles.items():
            if (
                its.kind == "indices"
                and its.over == role.over
                and its.axes.replace("1", "") == rows.replace("1", "")
            ):
                self.done[other] = labels.reshape(self.shape(other))

    def like_a_model(self, names: list[str], _amount: float, regime: str) -> None:
        for name in names:
            n, k = as_rows(self.roles[name], self.z[name]).shape
            theta, labels = scores.DRAWS[regime](n, k, self.rng, 0.0)
            if self.precision.bits <= 32 and k > _LONG_ROW:
                theta = np.minimum(theta, _HIGHEST_IN_A_LONG_ROW)
            self.z[name] = from_rows(self.roles[name], theta, self.shape(name))
            if name == names[0]:
                self._relabel(name, labels)

    def pad(self, names: list[str], amount: float, _: str) -> None:
        """Extreme numbers where a mask is off or a label is to be ignored, as padding leaves them."""
        for other, its in self.roles.items():
            if its.kind == "indices":
                self.is_padding[other] = self._some(other, 0.3)
            is_off = self.done[other] == 0 if its.kind == "mask" else self.is_padding.get(other)
            for name in names if is_off is not None else ():
                if (found := aligned(is_off, its.axes, self.roles[name].axes)) is not None:  # type: ignore[arg-type]
                    garbage = amount * self.rng.uniform(0.5, 1, self.shape(name))
                    self.z[name] = np.where(found, garbage, self.z[name])


def scene_of(regime: str, roles: Mapping[str, Role], mask: float) -> Scene | None:
    """For a long row or a large batch, which has only its regime's name."""
    logits = tuple(name for name, role in roles.items() if role.kind in ("scores", "log_probabilities"))
    free = tuple(name for name, role in roles.items() if role.kind in CONTINUOUS)
    if regime == "masked":
        classed = tuple(name for name, role in roles.items() if role.kind in OVER_CLASSES)
        return Scene(regime, "mask", classed, mask) if _take_masks(roles) else None
    if regime in scores.DRAWS and regime != "ordinary" and logits:
        return Scene(regime, "like_a_model", logits)
    # Without scores, what long rows add is large totals.
    return {"ties": Scene(regime, "integers", free, 1.0), "wrong": Scene(regime, "spread", free, 4.0)}.get(
        regime
    )
