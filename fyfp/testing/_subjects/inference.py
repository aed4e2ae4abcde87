"""From an example: which axes go together and may grow, and what each argument holds."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fyfp._core import Array, Floats
from fyfp.reference._graph.node import Node, ancestors
from fyfp.testing._cases.kinds import Role, latent

Arrays = Mapping[str, Array]
# One axis of each argument of one shape. Those stay alike, whatever the formula would put up with.
Unit = tuple[tuple[int, ...], int]
Change = Callable[[Array], Array]
Signed = set[tuple[str, int]]  # Inputs, each with 1 if something rises with it, or -1 if it falls.

_SMALL = 7
_MOST_UNITS = 8  # Of one length, that are tried in every combination.
_NEARLY = 0.02  # How far from 1 a sum may be, in a 16-bit format.
MOVES = ("reshape", "transpose", "take", "broadcast", "constant")  # Each entry stays the number that it was.
_SHIFTS = ("add", "subtract", "negative", "tanh", "maximum")
_SQUASHES = ("expit", "logaddexp", "tanh")
_MOST_CHOICES = 1000
_SAME = 1e-5
_LARGEST_SCORE = 1e4  # A lower one in an example is a mask.
SOFTMAXES = ("softmax", "log_softmax", "logsumexp")


class Axis(NamedTuple):
    units: tuple[Unit, ...]
    length: int  # In the example.
    multiple: int = 0  # That its length must be. It is 0 if the length cannot change.
    can_be_short: bool = True
    shortest: int = 1
    longest: int | None = None

    def fitted(self, length: int) -> int:
        """The nearest length, upwards, that the function takes. One too long gives way to a short one."""
        length = max(_SMALL if self.longest and length > self.longest else length, self.shortest)
        return -(-length // (self.multiple or 1)) * (self.multiple or 1)


def resized(arrays: Arrays, lengths: Mapping[Unit, int]) -> dict[str, Array]:
    """The example's numbers, cut or repeated. An index is at most 1, so that it stays in bounds."""
    found = {}
    for name, x in arrays.items():
        places = [np.arange(lengths.get((x.shape, at), n)) % n for at, n in enumerate(x.shape)]
        found[name] = np.asarray(x[np.ix_(*places)] if x.ndim else x)
        found[name] = np.minimum(found[name], 1) if x.dtype.kind in "iu" and x.ndim else found[name]
    return found


def axes_of(arrays: Arrays, takes: Callable[[Arrays], bool] | None) -> list[Axis]:
    """The smallest sets of axes that the function `takes` at other lengths. Without it, none changes."""
    units = dict.fromkeys((x.shape, at) for x in arrays.values() for at, n in enumerate(x.shape) if n > 1)
    by_length = {n: [unit for unit in units if unit[0][unit[1]] == n] for n in {s[at] for s, at in units}}
    settled: dict[Unit, int] = {}  # An axis that can be short is kept so, which makes later trials quick.
    found: list[Axis] = []

    def works(some: Collection[Unit], *lengths: int) -> bool:
        trials = (resized(arrays, settled | dict.fromkeys(some, n)) for n in lengths)
        return takes is not None and all(map(takes, trials))

    for length, left in sorted(by_length.items(), reverse=True):
        is_short = works(left, _SMALL, _SMALL + 1)
        settled |= dict.fromkeys(left, _SMALL) if is_short else {}
        around = (_SMALL - 2, _SMALL + 2) if is_short else (max(length - 1, 2), length + 1)
        sizes = range(1, len(left)) if len(left) <= _MOST_UNITS and takes else ()
        for some in itertools.chain(*(itertools.combinations(left, size) for size in sizes)):
            if set(some) < set(left) and works(some, *around):
                found.append(Axis(some, length, 1, is_short or works(some, _SMALL)))
                left = [unit for unit in left if unit not in some]
        if is_short or works(left, length + 1):
            found.append(Axis(tuple(left), length, 1, is_short))
        elif works(left, 6, 8):
            found.append(Axis(tuple(left), length, 2))
        elif works(left, 2 * length):
            found.append(Axis(tuple(left), length, length, False))
        else:  # Axes that cannot change need not be told apart, unless one argument has two.
            found.append(Axis(tuple(left), length))
    return sorted(found, key=lambda axis: min(map(list(units).index, axis.units)))


def depth_of(result: Collection[Node]) -> int:
    """The most steps from an input to the result."""
    depths: dict[Node, int] = {}
    for node in ancestors(*result):
        depths[node] = 1 + max((depths[x] for x in node.operands), default=0)
    return max(depths.values())


class Uses:
    """What a graph does with its inputs, as far as that tells what they hold.

    `classes` has the length of the rows that each input is the scores of, and `softmaxes` that of every
    softmax, however it is spelled. `running` are the scores of a softmax over each start of their row.
    `squashed` are the inputs that go alone into a sigmoid or the like, and `divisors` those that alone
    make up an unguarded divisor, as the weights of a mean do.
    """

    def __init__(self, inputs: Mapping[str, Node], result: Iterable[Node]) -> None:
        self.classes: dict[str, int] = {}
        self.softmaxes: list[int] = []
        self.running: set[str] = set()
        self.squashed: set[str] = set()
        self.divisors: set[str] = set()
        self._inputs = inputs
        self._acts_as = {node: {(name, 1)} for name, node in inputs.items()}  # Scaled or moved at most.
        self._exponentials: dict[Node, Signed] = {}
        self._totals: dict[Node, tuple[Signed, Node]] = {}  # Of exponentials, with the step that adds them.
        for node in ancestors(*result):
            if node.operation:
                self._read(node, node.operation.name)

    def _read(self, node: Node, step: str) -> None:
        moves = step in (*MOVES, "where")
        terms = {
            (name, sign * _sign_of(node, step, at))
            for at, x in enumerate(node.operands)
            for name, sign in self._acts_as.get(x, ())
        }
        is_scaled = step in ("multiply", "divide") and not all(
            x.sources and x.size > 1 for x in node.operands
        )
        is_a_size = step == "maximum" and _is_made_of(*node.operands[::-1])  # Of x and -x.
        if is_scaled or moves or (step in _SHIFTS and not is_a_size):
            self._acts_as[node] = terms
        if step in _SQUASHES and len(names := {name for name, _ in terms}) == 1:
            self.squashed |= names
        if step == "divide" and not _is_guarded(divisor := node.operands[1]):
            self.divisors |= {name for name, x in self._inputs.items() if x.sources == divisor.sources}

        exponentials = [self._exponentials[x] for x in node.operands if x in self._exponentials]
        if step == "exp":
            self._exponentials[node] = terms
        elif exponentials and (moves or step == "multiply"):
            self._exponentials[node] = Signed().union(*exponentials)

        totals = [self._totals[x] for x in node.operands if x in self._totals]
        if step in ("sum", "cumsum") and exponentials:
            self._totals[node] = exponentials[0], node
        elif totals and (moves or step in ("add", "maximum")):
            self._totals[node] = totals[0]

        # A running logsumexp starts by joining each entry of a row to its neighbour.
        is_a_scan = step == "logaddexp" and _is_made_of(*node.operands)
        if step in SOFTMAXES or is_a_scan:
            self._add_softmax(terms, node)
        elif step in ("log", "divide") and node.operands[-1] in self._totals:
            self._add_softmax(*self._totals[node.operands[-1]])

    def _add_softmax(self, terms: Signed, total: Node) -> None:
        """What is only subtracted, as a distance is, holds no scores: its -∞ would mask nothing."""
        names, length = {name for name, sign in terms if sign > 0}, total.operands[0].columns
        self.classes = dict.fromkeys(names, length) | self.classes
        self.softmaxes.append(length)
        if total.operation and total.operation.name in ("cumsum", "logaddexp"):
            self.running |= names


def _is_made_of(node: Node, other: Node) -> bool:
    return len(node.operands) == 1 and node.operands[0] is other


def unmoved(node: Node) -> Node:
    """The last step behind a node that does more than move entries."""
    while node.operation and node.operation.name in MOVES:
        node = node.operands[0]
    return node


def _is_guarded(node: Node) -> bool:
    """Whether it ends in a sum of two terms or a maximum, as a divisor with an epsilon does."""
    last = unmoved(node).operation
    return bool(last and last.name in ("add", "maximum", "where"))


def _sign_of(node: Node, step: str, at: int) -> int:
    """-1 if a step turns that operand round."""
    factors = [x.array for x in node.operands if step in ("multiply", "divide") and not x.sources]
    is_turned = any(x is not None and np.max(x, initial=0) <= 0 and np.any(x) for x in factors)
    return -1 if is_turned or step == "negative" or (step, at) == ("subtract", 1) else 1


def are_cosines(name: str, x: Array, answer: Callable[[Change], Floats]) -> bool:
    """Whether numbers from -1 to 1 must stay there. `answer` is the formula's, from others in their place."""
    if not (x.ndim and x.min() < 0 < x.max() and abs(x).max() <= 1):
        return False
    if _says(name, "(^|_)(cos(ine|sim|theta)?|sim(ilarit(y|ies))?|corr(elation)?)s?($|_)"):
        return True
    return bool(np.isfinite(answer(np.tanh)).all() and np.isnan(answer(lambda x: x + 2)).any())


def are_rivals(shape: tuple[int, ...], at: int, answer: Callable[[Change], Floats]) -> bool:
    """Whether numbers act as scores along an axis, with or without a softmax, as in a hinge loss.

    Only their differences within a row count. One that is no label counts as it rises, but not far below.
    """
    count, length = math.prod(shape), shape[at]
    rows = (5 * np.arange(count) % 13 / 4).reshape(-1, length)  # Any format holds these, and their shifts.
    last, shifts = np.eye(length)[-1], np.arange(1, len(rows) + 1)[:, None] % 8

    def with_more(more: Any) -> Floats:
        changed = np.moveaxis((rows + more).reshape(*np.delete(shape, at), length), -1, at)
        return answer(lambda _: changed)

    def are_same(a: Any, b: Any) -> bool:
        return bool(np.allclose(with_more(a), with_more(b), rtol=_SAME, atol=_SAME))

    far = _LARGEST_SCORE * last
    return are_same(0, shifts) and are_same(-far, -4 * far) and not are_same(-far, 8 * last)


def are_boxes(name: str, x: Array, takes_only_four: bool) -> bool:
    """Whether the last axis has the corners (x1, y1, x2, y2)."""
    are_corners = x.shape[-1:] == (4,) and bool((x[..., 2:] > x[..., :2]).all())
    return are_corners and ((takes_only_four and x.size > 12) or _says(name, "box"))  # Fewer may be chance.


def must_increase(name: str, arrays: Arrays, answer: Callable[[Change], Floats]) -> bool:
    """Whether numbers are in order of necessity, as the edges of bins are."""
    x = arrays[name]
    is_alone = sum(other.shape == x.shape for other in arrays.values()) == 1  # Else it has a number a row.
    if not (x.ndim == 1 and x.size > 1 and is_alone and (np.diff(x) > 0).all()):
        return False
    if _says(name, "edges|bins|atoms|support|knots|cuts|cutpoints|thresholds"):
        return True
    return bool(np.isfinite(answer(np.sort)).all() and np.isnan(answer(np.flip)).any())


def kind_by_values(name: str, x: Array, axes: str) -> tuple[str, str]:
    """Of an array of floats, with the axis along which it is normalised, if there is one."""
    with np.errstate(all="ignore"):
        for at in (at for at in reversed(range(x.ndim)) if x.shape[at] > 1):
            if (x >= 0).all() and (abs(x.sum(at) - 1) < _NEARLY).all() and not _says(name, "mask"):
                return "one_hot" if np.isin(x, (0, 1)).all() else "probabilities", axes[at]
            if (x <= 0).all() and (abs(special.logsumexp(x, at)) < _NEARLY).all():
                return "log_probabilities", axes[at]
    if not x.ndim:  # A lone number is most often a temperature or a weight.
        return "weights" if x > 0 else "real", ""
    if np.isin(x, (0, 1)).all() and (np.ptp(x) or _says(name, "mask|label|target|weight")):
        return "mask" if _says(name, "mask|weight|keep|valid|^m$|^w$") else "binary", ""
    if np.isin(x, (-1, 0, 1)).all() and x.min() < 0 < x.max():
        return "choices", ""
    if not np.ptp(x) or _says(name, "logit|advantage|reward"):
        return "real", ""
    if x.min() < 0:
        return "negative" if x.max() <= 0 else "real", ""
    if x.max() <= 1:
        return "positive" if _says(name, "^var|_var|std|sigma|scale|rate") else "unit", ""
    return "counts" if (x == np.rint(x)).all() and x.size > 8 else "positive", ""


def is_a_label(name: str) -> bool:
    return _says(name, "label|target|ids?$|ind|idx|class|action|token|^[ty]$")


def is_a_length(name: str) -> bool:
    return _says(name, "len")


def kind_of_integers(
    name: str, x: Array, own: str, lengths: Mapping[str, int], classes: str
) -> tuple[str, str]:
    """`lengths` are the example's, and `classes` the axes that a softmax or a normalisation runs along."""
    if x.dtype == bool:
        return "binary" if _says(name, "label|target|^y$") else "mask", ""
    others = [axis for axis in reversed(list(lengths)) if axis not in own]
    candidates = [
        axis for axis in (*sorted(classes, key=own.__contains__), *others) if x.max() < lengths[axis]
    ]
    is_binary = np.isin(x, (0, 1)).all()
    if is_binary and _says(name, "mask|keep|valid|^m$"):
        return "mask", ""
    if x.ndim and candidates and len(np.unique(x[x < 0])) <= 1 and not _says(name, "len|count"):
        over = candidates[0]
        if not is_binary or (over in classes and (is_a_label(name) or lengths[over] == 2)):
            return "indices", over
    return ("binary" if is_a_label(name) else "mask") if is_binary and x.ndim else "choices", ""


def _says(name: str, words: str) -> bool:
    return bool(re.search(words, name.lower()))


def role_of(x: Array, axes: str, kind: str, over: str, labels: int = 0) -> Role:
    """Its ordinary numbers are spread as the example's are. Choices may be among so many `labels` too."""
    z = latent(kind, x.astype(np.float64))
    if kind == "scores" and (abs(z) < _LARGEST_SCORE).any():
        z = z[abs(z) < _LARGEST_SCORE]
    mean, spread = (float(z.mean()), float(z.std())) if z.size else (0.0, 0.0)
    values = np.union1d(np.unique(x)[:_MOST_CHOICES], np.arange(labels)).tolist() if kind == "choices" else ()
    return Role(axes, kind, over, mean, spread or max(abs(mean) / 4, 1.0), values=tuple(values))
