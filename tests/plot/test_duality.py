import numpy as np
import pytest
from scipy.special import expit

from fyfp import duality, plot
from tests.plot.support import artist, curve

Y = np.repeat([1, -1], 8)
NOISE = np.random.default_rng(0).normal(size=(16, 2))


def covers(collection, points):
    return np.any([path.contains_points(points) for path in collection.get_paths()], axis=0)


def in_view(ax, n):
    return np.random.default_rng(1).uniform(*np.transpose([ax.get_xlim(), ax.get_ylim()]), size=(n, 2))


@pytest.mark.parametrize("centre", [[1.5], [-1.5], [1.2, 0.8], [-1.5, 0.0]])
def test_the_shaded_classifiers_and_points_are_the_right_ones(centre):
    d = len(centre)
    X = 0.5 * NOISE[:, :d] + np.outer(Y, centre)
    left, right = plot.version_space(X, Y)
    spots = np.vstack([in_view(right, 100), curve(right, "widest margin").T])
    angle = np.radians(spots[:, 0])
    w = spots[:, :1] if d == 1 else np.column_stack([np.cos(angle), np.sin(angle)])
    separates = (Y * (w @ X.T + spots[:, 1:]) > 0).all(axis=1)
    assert separates[-1]
    assert 5 < separates.sum() < 95
    np.testing.assert_array_equal(covers(artist(right, "version space"), spots), separates)

    space, points = duality.VersionSpace(X, Y), in_view(left, 30)
    np.testing.assert_array_equal(covers(left.collections[-1], points), space.decided(points[:, :d]) == 0)
    np.testing.assert_array_equal(curve(left, "binding").T[:, :d], X[space.binding])


def test_inseparable_examples_show_their_certificate():
    left, right = plot.version_space([[0.0], [1.0], [2.0]], [1, -1, 1])
    assert curve(left, "in the certificate")[0].tolist() == [0, 1, 2]
    assert not right.collections


def holds(patch, points):
    return patch.get_path().contains_points(points)


@pytest.mark.parametrize(
    ("generators", "inequalities"),
    [
        ([[2, 1], [1, 2], [1, 1]], [[-1, 2], [2, -1]]),
        ([[-1, 1e-3], [-1, -1]], [[-1e-3, -1], [-1, 1]]),
        ([[0, 3], [0, 0]], [[1, 0], [-1, 0], [0, 1]]),
        ([[1, 1], [-1, -1]], [[1, -1], [-1, 1]]),
        ([[1, 0], [-1, 0], [1, -1]], [[0, -1]]),
        ([[2, 1], [-1, 1], [0, -1]], [[0, 0]]),
    ],
)
def test_the_cone_and_its_dual_are_shaded_whatever_their_shape(generators, inequalities):
    for given in (generators, duality.Cone.from_inequalities(inequalities)):
        ax = plot.dual_cone(given)
        points = in_view(ax, 300)
        for label, rows in (("the cone", inequalities), ("its dual", generators)):
            inside = (points @ np.transpose(rows) >= 0).all(axis=1)
            np.testing.assert_array_equal(holds(artist(ax, label), points), inside)
            corners = artist(ax, label).get_xy()
            assert (corners @ np.transpose(rows) >= -1e-9).all()
        # Even a cone with no interior is drawn out to each of its generators.
        reached = (artist(ax, "the cone").get_xy() @ np.transpose(generators)).max(axis=0)
        assert (reached >= np.square(generators).sum(axis=1) / 2).all()


@pytest.mark.parametrize(("centre", "separable"), [([3.0], True), ([2.5, 2.0], True), ([0.4, 0.2], False)])
def test_the_soft_version_space_is_where_the_objective_is_low(centre, separable):
    d = len(centre)
    X = NOISE[:, :d] + np.outer(Y, centre)
    Z = Y[:, None] * np.column_stack([X, np.ones((16, 2 - d))])

    def objective(thetas):
        return np.log1p(np.exp(-thetas @ Z.T)).mean(axis=1) + 0.05 * (thetas**2).sum(axis=1)

    right = plot.soft_version_space(X, Y, l2=0.1)[1]
    star, points = curve(right, "optimum").T, in_view(right, 300)
    np.testing.assert_allclose(expit(-star @ Z.T) @ Z / 16, 0.1 * star, atol=1e-6)
    (bands,) = right.collections
    np.testing.assert_array_equal(covers(bands, points), objective(points) <= bands.levels[-1])
    hard = holds(artist(right, "hard version space" + ("" if separable else ": only 0")), points)
    np.testing.assert_array_equal(hard, (points @ Z.T >= 0).all(axis=1))
    assert hard.any() == separable
    walls = [line for line in right.lines if len(line.get_xdata()) == 2]
    np.testing.assert_allclose(
        [wall.get_xydata() @ z for wall, z in zip(walls, Z, strict=True)], 0, atol=1e-12
    )
    assert np.argsort([wall.get_linewidth() for wall in walls]).tolist() == np.argsort(-Z @ star[0]).tolist()


@pytest.mark.parametrize("l2", [0.1, 0.0])
def test_the_forces_lie_head_to_tail_and_close(l2):
    X = NOISE + np.outer(Y, [0.3, 0.2])
    left, right = plot.logistic_forces(X, Y, l2=l2)
    weights = duality.fit_logistic_dual(X, Y, l2, method="newton").weights
    alpha = expit(-Y * (X @ weights))
    *classes, penalty = (np.column_stack([q.X, q.Y, q.U, q.V]) for q in right.collections)
    np.testing.assert_allclose(penalty[0], [*(l2 * weights), *(-l2 * weights)], atol=1e-7)
    for label, arrows, markers in zip((1, -1), classes, left.collections, strict=True):
        forces = (label * alpha[:, None] * X / len(X))[label == Y]
        np.testing.assert_allclose(np.sort(arrows[:, 2:], axis=0), np.sort(forces, axis=0), atol=1e-7)
        np.testing.assert_array_equal(markers.get_sizes().argsort(), alpha[label == Y].argsort())
    arrows = np.vstack([*classes, penalty])
    tails, heads = arrows[:, :2], arrows[:, :2] + arrows[:, 2:]
    np.testing.assert_allclose(np.sort(heads, axis=0), np.sort(tails, axis=0), atol=1e-7)
    np.testing.assert_allclose(weights @ curve(left, "θ·x = 0"), 0, atol=1e-5)


def test_paths_spiral_at_the_known_rates_and_a_runaway_leaves_the_view():
    options = {"rate": 0.5, "max_iter": 60, "snapshots": 100}
    game = duality.Game.xy()
    runs = {"out": duality.descent_ascent(game, **options), "in": duality.extragradient(game, **options)}
    left, right = plot.trajectories(runs)
    for name, factor in (("out", 1 + 0.5**2), ("in", 1 - 0.5**2 + 0.5**4)):
        squares = 2 * factor ** np.arange(61)
        np.testing.assert_allclose((curve(left, name) ** 2).sum(axis=0), squares)
        np.testing.assert_allclose(curve(right, name)[1] ** 2, squares)
    assert max(np.abs(left.get_xlim())) < 6
    # Both runs turn anticlockwise.
    tails, heads = np.transpose([arrow._posA_posB for arrow in left.patches] @ np.array([1, 1j]))
    assert (np.angle(heads / tails) > 0).all()
    assert len({arrow.get_facecolor() for arrow in left.patches}) == 2


@pytest.mark.parametrize(("snapshots", "stride"), [(257, 1), (256, 2), (5, 64)])
def test_snapshots_are_joined_only_if_they_skip_no_step(snapshots, stride):
    run = duality.extragradient(duality.Game.xy(), rate=0.1, max_iter=256, snapshots=snapshots, average=True)
    left, _ = plot.trajectories(run)
    path = artist(left, "run" if stride == 1 else f"run, every {stride} steps")
    exact = (1 + 1j) * (1 - 0.1**2 + 0.1j) ** np.arange(0, 257, stride)
    np.testing.assert_allclose(path.get_xydata() @ [1, 1j], exact)
    for line in (path, artist(left, "run (average)")):
        assert (line.get_linestyle() == "None") == (line.get_marker() != "None") == (stride > 1)
    assert bool(left.patches) == (stride == 1)


def test_a_far_solution_stays_in_view():
    game = duality.Game(lambda x, y: x - 100, lambda x, y: -y, 0.0, 1.0)
    left, _ = plot.trajectories(duality.extragradient(game, rate=0.3, max_iter=30))
    assert left.get_xlim()[1] > 99


def test_entries_choose_the_coordinates():
    run = duality.extragradient(duality.Game.matrix([[2, -1], [-1, 1]]), rate=0.2)
    left, _ = plot.trajectories(run, entries=(1, 0))
    np.testing.assert_allclose(curve(left, "run")[:, -1], [0.6, 0.4], atol=1e-6)
    with pytest.raises(ValueError, match=r"y\[2\], but y has size 2"):
        plot.trajectories(run, entries=(0, 2))


def test_mixing_has_a_path_for_each_copy_and_its_name_stays_text():
    run = duality.mixing(duality.Game.xy(), rate=0.1, copies=3, max_iter=5, rng=0)
    left, _ = plot.trajectories({r"_$\nonsense$": run})
    np.testing.assert_array_equal([line.get_xdata()[-1] for line in left.lines[:3]], run.x)
    left.figure.draw_without_rendering()
    assert left.get_legend().get_texts()[0].get_text().strip() == r"_$\nonsense$"


@pytest.mark.parametrize("conditional", [False, True])
def test_a_gan_in_the_plane(conditional):
    points = NOISE * [1, 10] + [0, 500]
    data, given = (points[:, 1], points[:, 0]) if conditional else (points, None)
    fit = duality.GAN(data, given=given, hidden=[8]).fit(max_iter=3, rng=0)
    left, right = plot.gan(fit, data, given=given, snapshot=1, rng=0)
    real, fake = (np.asarray(artist(left, name).get_offsets()) for name in ("real", "generated"))
    np.testing.assert_array_equal(np.sort(real, axis=0), np.sort(points, axis=0))
    assert fake.shape == real.shape
    assert (fake[:, 1] != real[:, 1]).all()
    assert (abs(fake[:, 1] - 500) < 100).all()
    assert (fake[:, 0] == real[:, 0]).all() == conditional
    contours = right.collections[1]
    z = np.vstack([path.vertices for path in contours.get_paths()])
    levels = np.repeat(contours.levels, [len(path.vertices) for path in contours.get_paths()])
    columns, options = (z[:, 1], {"given": z[:, 0]}) if conditional else (z, {})
    scores = fit.discriminator(columns, snapshot=1, **options)
    np.testing.assert_allclose(scores, levels, atol=np.diff(contours.levels)[0] / 10)


def test_a_gan_on_a_line():
    fit = duality.GAN(NOISE[:, 0], hidden=[8]).fit(max_iter=3, rng=0)
    left, right = plot.gan(fit, NOISE[:, 0], rng=0)
    x, scores = right.lines[0].get_xydata().T
    np.testing.assert_allclose(scores, fit.discriminator(x))
    assert sum(bar.get_width() * bar.get_height() for bar in left.containers[0]) == pytest.approx(1)
    with pytest.raises(ValueError, match="one or two columns"):
        plot.gan(fit, np.ones((16, 3)))
    with pytest.raises(ValueError, match="training data"):
        plot.gan(fit, NOISE)
