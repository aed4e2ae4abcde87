"""Kinds that only the formula tells: each is read, finds its own faults, and raises no false alarm."""

import math

import pytest

from fyfp.testing import certify
from fyfp.testing._doors.formulas import formula_of

torch = pytest.importorskip("torch")
F = torch.nn.functional

DRAWS = torch.Generator().manual_seed(0)
X, U = torch.randn(4, 7, generator=DRAWS), torch.rand(4, 7, generator=DRAWS)
LABELS = torch.tensor([0, 6, 2, 3])
BOXES = torch.cat([50 * U[:, :2], 50 * U[:, :2] + 5 + 40 * U[:, 2:4]], 1)
SMALL = {"max_classes": 11, "max_rows": 10}


def reading(function, *example):
    return formula_of(function, None, example).reading


def hot(x, labels):
    return F.one_hot(labels, x.shape[1])


def crammer_singer(x, labels):
    return (x + 1 - hot(x, labels)).amax(1) - x.gather(1, labels[:, None])[:, 0]


def arcface(x, labels):
    return F.cross_entropy(8 * torch.where(hot(x, labels) > 0, (x.acos() + 0.5).cos(), x), labels)


def overlap(a, b):
    both = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).relu().prod(1)
    return both, (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - both


@pytest.mark.parametrize(
    ("function", "example", "kind"),
    [
        (lambda x: x.logcumsumexp(1) - x, (X,), "scores"),
        (lambda x: x.flip(0).exp().cumsum(0).log() - x, (X[0],), "scores"),
        (crammer_singer, (X, LABELS), "scores"),
        (F.multi_margin_loss, (X, LABELS), "scores"),
        (lambda x, y: (x + 1 - y).amax(1) - (x * y).sum(1), (X, 1.0 * hot(X, LABELS)), "scores"),
        # Labels point into these too, but -∞ would be no mask in them.
        (lambda q, actions: q.gather(1, actions[:, None]) ** 2, (X, LABELS), "real"),
        (lambda x, labels: F.softplus(x * (1 - 2 * hot(x, labels))), (X, LABELS), "real"),
        (lambda centres, labels: centres[labels].norm(dim=1), (X.T, LABELS), "real"),
        (lambda x, labels: torch.cdist(x, x).square() * (labels[:, None] == labels), (X, LABELS), "real"),
        (lambda distances: (-distances).softmax(1), (X.exp(),), "positive"),
        (lambda distances: (-0.5 * distances).logsumexp(1), (X.exp(),), "positive"),
        (lambda residuals: (-residuals.abs()).logsumexp(1), (X,), "real"),
        (arcface, (X.tanh(), LABELS), "cosines"),
        (lambda cosine, y: F.cross_entropy(cosine - 0.35 * hot(cosine, y), y), (X.tanh(), LABELS), "cosines"),
        (lambda action: action.atanh(), (X.tanh(),), "cosines"),
        (lambda x, labels: F.cross_entropy(x, labels), (X.tanh(), LABELS), "scores"),
        (lambda x: x**2, (X.tanh(),), "real"),
        (lambda c: c.sigmoid().diff().log(), (X[0].sort().values,), "increasing"),
        (lambda c: c.sigmoid().log(), (X[0].sort().values,), "real"),
        (lambda a, b: (a - b).log(), (torch.linspace(-1, 3, 5), torch.linspace(-2, 2, 5)), "real"),
        (lambda cost: cost.exp(), (X.tanh(),), "real"),
        (overlap, (BOXES, BOXES.flip(0)), "boxes"),
        (lambda x: x**2, (BOXES,), "positive"),
    ],
)
def test_the_first_argument_is_read_from_its_use(function, example, kind):
    assert next(iter(reading(function, *example).roles.values())).kind == kind


def test_a_hinge_loss_gets_masks():
    def by_a_product(x, labels):
        return (x + 1 - hot(x, labels)).amax(1) - (x * hot(x, labels)).sum(1)

    how = {"example": (X, LABELS), "regimes": ["masked"], **SMALL}
    assert certify(crammer_singer, by_a_product, **how).traits["masks"]
    assert certify(by_a_product, **how).diagnoses == ("the value is NaN only on masks of x",)


def test_a_running_softmax_gets_an_offset_but_no_masks():
    def cox(risk, event):
        return ((risk.logcumsumexp(0) - risk) * event).sum()

    how = {"regimes": ["masked", "offset"], "skip": ["gradient"], **SMALL}
    result = certify(cox, example=(X[0], U[0].round()), **how)
    assert result.passed
    assert (result.traits["masks"], result.traits["offset"]) == (None, False)


def test_cosines_reach_their_ends_and_go_no_further():
    def of_the_label(x, labels):
        c = x.gather(1, labels[:, None])
        turned = c * math.cos(0.5) - ((1 - c) * (1 + c)).sqrt() * math.sin(0.5)
        return F.cross_entropy(8 * x.scatter(1, labels[:, None], turned), labels)

    how = {"example": (X.tanh(), LABELS), **SMALL}
    assert certify(of_the_label, arcface, regimes=["large"], skip=["gradient"], **how).passed
    assert certify(of_the_label, arcface, regimes=["zeros"], **how).passed
    (diagnosis,) = certify(arcface, regimes=["zeros"], **how).diagnoses
    assert diagnosis == "the gradient is NaN only where an entry of x is ±1"


def test_boxes_are_never_inside_out_nor_both_empty():
    def iou(a, b):
        assert (a[:, 2:] >= a[:, :2]).all()
        return torch.div(*overlap(a, b))

    how = {"regimes": ["large", "zeros", "wrong"], "skip": ["gradient"], **SMALL}
    assert certify(iou, lambda a, b: torch.div(*overlap(a, b)), example=(BOXES, BOXES.flip(0)), **how).passed


def test_boxes_keep_four_corners_even_if_the_formula_takes_more():
    assert reading(lambda boxes: boxes**2, BOXES).lines(()) == ["boxes (n, 4): the corners of boxes"]


def test_a_weighted_mean_of_zeros_keeps_some_weight():
    def weighted(x, weight):
        return (weight * x**2).sum() / weight.sum()

    assert certify(weighted, example=(X[0], U[0]), regimes=["zeros"], **SMALL).passed


def test_a_projection_keeps_something_to_project_on():
    def projection(x, onto):
        return (x * onto).sum(1, keepdim=True) / (onto**2).sum(1, keepdim=True) * onto

    assert certify(projection, example=(X, X.flip(0)), regimes=["zeros"], skip=["gradient"], **SMALL).passed


def test_class_weights_keep_step_with_the_classes():
    def weighted(x, labels, weight):
        return -(weight[labels] * x.log_softmax(1).gather(1, labels[:, None])[:, 0]).sum()

    assert [role.axes for role in reading(weighted, X, LABELS, U[0]).roles.values()] == ["nk", "n", "k"]


def test_rows_and_features_of_one_length_stay_apart():
    found = reading(lambda x, weight, y: F.cross_entropy(x @ weight.T, y), X[:, :4], X.T, LABELS)
    assert len(set(found.roles["x"].axes)) == 2


def test_labels_keep_step_with_their_rows_where_jax_would_take_any_number():
    jnp = pytest.importorskip("jax.numpy")
    found = reading(
        lambda x, y: x[jnp.arange(len(y)), y], jnp.asarray(X.numpy()), jnp.asarray(LABELS.numpy())
    )
    assert [role.axes for role in found.roles.values()] == ["nk", "n"]


def test_a_tiny_scale_may_be_squared_but_shows_an_epsilon():
    how = {"example": (X[0].exp(),), "regimes": ["tiny_target"], **SMALL}
    assert certify(lambda s: (s**2).log() / 2, lambda s: s.log(), **how).passed
    assert not certify(lambda s: s.clamp(min=1e-12).log(), lambda s: s.log(), stop_early=True, **how).passed


def test_an_axis_is_called_by_its_place():
    found = reading(lambda x: x.softmax(1).sum((2, 3)), torch.randn(2, 3, 4, 5, generator=DRAWS))
    assert [found.word(axis) for axis in found.roles["x"].axes] == [
        "rows",
        "classes",
        "entries along axis 2 of x",
        "entries along axis 3 of x",
    ]
