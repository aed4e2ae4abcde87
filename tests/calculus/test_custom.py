"""Regularisers that are not built in, the honesty of the gap, and the refusals."""

import dataclasses
import itertools
import pickle

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax, xlogy

import fyfp
from fyfp import CustomRegularizer
from fyfp._solver import cuts, search
from tests.calculus.test_custom_built_ins import close, rebuild, tsallis


def half_square(y):
    return y @ y / 2


def identity(y):
    return y


def mahalanobis(a, **options):
    return CustomRegularizer(lambda y: y @ a @ y / 2, lambda y: a @ y, concave=True, **options)


def random_metric(rng, classes, condition):
    basis, _ = np.linalg.qr(rng.normal(size=(classes, classes)))
    a = (basis * np.geomspace(condition**-0.5, condition**0.5, classes)) @ basis.T
    return (a + a.T) / 2


def by_enumeration(a, theta, domain):
    """The maximiser of ⟨p, θ⟩ - ½⟨p, Ap⟩, as the best feasible stationary point of any face."""
    classes, simplex = len(theta), domain == "simplex"
    if domain == "real":
        return np.linalg.solve(a, theta)
    lower, upper = (np.broadcast_to(bound, classes) for bound in ((0, np.inf) if simplex else domain))
    feasible = []
    for face in map(np.array, itertools.product(range(2 if simplex else 3), repeat=classes)):
        free, p = face == 1, np.choose(face, [lower, 0.0, upper])
        matrix, right = a[np.ix_(free, free)], (theta - a @ p)[free]
        if simplex:
            if not free.any():
                continue
            matrix, right = np.pad(matrix, (0, 1), constant_values=1), np.append(right, 1)
            matrix[-1, -1] = 0
        p[free] = np.linalg.solve(matrix, right)[: free.sum()]
        if (p >= lower).all() and (p <= upper).all():
            feasible.append(p)
    return max(feasible, key=lambda p: p @ theta - p @ a @ p / 2)


@pytest.mark.parametrize("domain", ["real", "simplex", (-1, 2), ([0, -1, 0.2, -3], [1, 5, 0.3, 3])], ids=str)
@pytest.mark.parametrize("condition", [10, 1e6])
def test_a_mahalanobis_quadratic_agrees_with_its_closed_form(domain, condition):
    rng = np.random.default_rng(0)
    a, y = random_metric(rng, 4, condition), np.array([0.5, 0.0, 0.25, 0.25])
    omega = mahalanobis(a, domain=domain)
    for theta in a @ y + rng.normal(size=(4, 4)) * np.array([[1e-3], [0.1], [1], [30]]):
        link, y_star = by_enumeration(a, theta, domain), by_enumeration(a, (theta + a @ y) / 2, domain)
        conjugate, loss = omega.solve_conjugate(theta), fyfp.Fitzpatrick(omega).solve(y, theta)
        close(conjugate.maximizer, link)
        close(conjugate.value, link @ theta - link @ a @ link / 2)
        close(loss.maximizer, y_star)
        close(loss.value, (y_star - y) @ (theta - a @ y_star))
        assert conjugate.optimal
        assert loss.optimal


def test_a_mahalanobis_quadratics_derivatives():
    rng = np.random.default_rng(1)
    a, (y, theta, v) = random_metric(rng, 3, 100), rng.normal(size=(3, 3))
    loss = fyfp.Fitzpatrick(mahalanobis(a))
    close(loss.omega.link_jvp(theta, v), np.linalg.solve(a, v))
    close(loss.hvp(y, theta, v), np.linalg.solve(a, v) / 2)
    close(loss.grad_target(y, theta), (a @ y - theta) / 2)
    close(loss.lower_bound(y, theta), (a @ y - theta) @ np.linalg.solve(a, a @ y - theta) / 4)


@pytest.mark.parametrize("domain", ["simplex", (0, np.inf)], ids=str)
def test_a_coupled_entropy_recovers_the_points_that_its_scores_were_made_from(domain):
    rng = np.random.default_rng(0)
    a = random_metric(rng, 5, 1e4)
    omega = CustomRegularizer(
        lambda y: xlogy(y, y).sum() + y @ a @ y / 2,
        lambda y: np.log(y) + 1 + a @ y,
        domain=domain,
        concave=True,
    )
    p = softmax(rng.uniform(-1, 1, (3, 5)) * [[1], [5], [30]], axis=1)
    np.testing.assert_allclose(omega.link(np.log(p) + 1 + p @ a), p, rtol=1e-9)
    y = np.eye(5)[p.argmax(axis=1)]
    theta = np.log(p) + 2 - y / p + (2 * p - y) @ a
    np.testing.assert_allclose(fyfp.Fitzpatrick(omega).solve(y, theta).maximizer, p, rtol=1e-8)


def test_functions_that_level_off_or_overflow():
    softplus = CustomRegularizer(lambda y: np.logaddexp(0, y).sum(), expit)
    theta = np.array([0.3, 1e-6, 0.999])
    close(softplus.link(theta), np.log(theta / (1 - theta)))
    close(softplus.conjugate([[0.0, 0.5], [1.0, 0.5], [1.1, 0.5]]), [-np.log(2), -np.log(2), np.inf])
    exponential = CustomRegularizer(lambda y: np.exp(y).sum(), np.exp)
    close(exponential.link([1e6, 1e-6]), np.log([1e6, 1e-6]))
    close(exponential.conjugate([[0.0, 1.0], [-1.0, 1.0]]), [-1, np.inf])
    quartic = CustomRegularizer(lambda y: np.sum(y**4) / 4, lambda y: y**3)
    close(quartic.link([8.0, 0.0, -1e-9]), [2, 0, -1e-3])


def test_a_supremum_may_be_unbounded_along_no_axis():
    omega = CustomRegularizer(logsumexp, softmax)
    close(omega.conjugate([[0.5, 0.5], [0.5, 0.6], [0.2, 0.3]]), [-np.log(2), np.inf, np.inf])
    trough = mahalanobis(np.array([[1.0, -1.0], [-1.0, 1.0]]))
    close(trough.conjugate([[1.0, -1.0], [1.0, 0.0]]), [0.5, np.inf])


def test_many_classes():
    theta = np.random.default_rng(0).uniform(-30, 30, 100)
    for omega in (fyfp.Shannon(), fyfp.SimplexQuadratic()):
        close(fyfp.Fitzpatrick(rebuild(omega, True)).grad(3, theta), fyfp.Fitzpatrick(omega).grad(3, theta))


def test_the_higher_of_two_local_maxima_is_found():
    function, gradient, _, _ = tsallis(8)
    omega = CustomRegularizer(function, gradient, domain="simplex")
    loss, y = fyfp.Fitzpatrick(omega), np.array([1.0, 0.0])
    grid = np.linspace([0, 1], [1, 0], 400_001)
    slopes, peaks = gradient(grid), []
    for score in (-0.024, -0.02, -0.016):
        theta = np.array([score, 0.0])
        objective = ((grid - y) * (theta - slopes)).sum(axis=1)
        peaks.append(np.sum(np.diff(np.sign(np.diff(objective))) < 0))
        assert loss(y, theta) == pytest.approx(objective.max(), abs=1e-10)
    assert peaks == [2, 2, 2]
    y, theta = [1.0, 0.0, 0.0], [score, 0.0, -np.inf]
    assert loss(y, theta) == pytest.approx(objective.max(), abs=1e-10)
    # With a term that ties the classes together, only local searches are left, and they prove nothing.
    coupled = CustomRegularizer(
        lambda y: function(y) + y.sum() ** 2, lambda y: gradient(y) + 2 * y.sum(), domain="simplex"
    )
    solution = fyfp.Fitzpatrick(coupled).solve(y, theta)
    assert solution.value == pytest.approx(objective.max(), abs=1e-10)
    assert not solution.optimal
    assert solution.value + solution.gap == pytest.approx(fyfp.FenchelYoung(fyfp.Tsallis(8))(y, theta))
    with pytest.raises(ValueError, match="concave is True"):
        dataclasses.replace(omega, concave=True).link(theta[:2])


IN_DOUBT = CustomRegularizer(
    lambda y: y.max() + y @ y, lambda y: (y == y.max()) / (y == y.max()).sum() + 2 * y
)


@pytest.mark.parametrize(
    "call",
    [
        fyfp.Fitzpatrick(IN_DOUBT),
        fyfp.Fitzpatrick(IN_DOUBT).grad_target,
        fyfp.Fitzpatrick(IN_DOUBT).lower_bound,
        fyfp.Fitzpatrick(fyfp.Scaled(IN_DOUBT, 3.0)),
        lambda y, theta: fyfp.TargetDependent(IN_DOUBT, y).conjugate(theta),
    ],
)
def test_a_bare_lower_bound_is_refused_with_its_cause(call):
    with pytest.raises(fyfp.OptimalityError, match=r"only a lower bound.*kinks that tie entries"):
        call([1.0, 0.0], [12.0, 0.0])


def test_the_record_of_a_loss_in_doubt_is_still_returned():
    y, theta = [1.0, 0.0], [12.0, 0.0]
    omega_y = fyfp.TargetDependent(IN_DOUBT, y)
    for loss in (fyfp.Fitzpatrick(fyfp.Scaled(IN_DOUBT, 3.0)), fyfp.FenchelYoung(omega_y)):
        solution = loss.solve([0.5, 0.0], theta)
        assert not solution.optimal
        assert 0 < solution.gap < np.inf


@pytest.mark.parametrize("omega", [fyfp.Shannon(), fyfp.Tsallis(1.25)], ids=repr)
def test_the_gap_of_a_search_that_is_cut_short_still_holds_the_truth(omega, monkeypatch):
    monkeypatch.setattr(search, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(cuts, "MAX_ROUNDS", 0)
    custom, y, theta = rebuild(omega), [0.2, 0.3, 0.5], [2.0, 0.0, -1.0]
    for family in (fyfp.FenchelYoung, fyfp.Fitzpatrick):
        solution = family(custom).solve(y, theta)
        assert solution.value < family(omega)(y, theta) < solution.value + solution.gap < np.inf
        assert not solution.optimal
    for call in (custom.link, custom.conjugate, lambda scores: custom.link_jvp(scores, y)):
        with pytest.raises(fyfp.OptimalityError, match="did not converge"):
            call(theta)


def test_it_is_a_frozen_value():
    omega = CustomRegularizer(half_square, identity, domain=(np.zeros(2), 1))
    omega.link([0.5, 0.5])
    assert {pickle.loads(pickle.dumps(omega))} == {
        CustomRegularizer(half_square, identity, domain=[[0, 0], 1])
    }
    with pytest.raises(dataclasses.FrozenInstanceError):
        omega.concave = True


def test_a_function_may_write_to_its_argument():
    def gradient(y):
        y *= 2
        return y

    close(CustomRegularizer(lambda y: y @ y, gradient).link([1.0, 4.0]), [0.5, 2.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient": lambda y: 1.001 * y}, "gradient does not match"),
        ({"gradient": lambda y: y - y[0], "domain": "simplex"}, "not symmetric"),
        ({"hessian": lambda y: 2 * np.eye(2)}, "hessian does not match"),
        ({"hessian": lambda y: np.eye(3)}, r"hessian returned shape \(3, 3\)"),
        ({"function": lambda y: y**2 / 2}, "function returned shape .* not one number"),
        ({"gradient": lambda y: y.sum()}, r"gradient returned shape \(\)"),
        ({"gradient": lambda y: None}, "must return real numbers"),
        ({"gradient": 3}, "must be a function"),
        ({"function": lambda y: y @ np.log(y), "gradient": lambda y: np.log(y) + 1}, "NaN.*check `domain`"),
        (
            {"function": lambda y: y @ np.log(y), "gradient": lambda y: np.log(y) + 1, "domain": "simplex"},
            "xlogy",
        ),
        ({"function": lambda y: -half_square(y), "gradient": np.negative}, "not convex"),
        ({"function": np.prod, "gradient": np.flip, "domain": (0, 1)}, "not convex"),
        (
            {"function": lambda y: np.sum(y**2 - y**4 / 200), "gradient": lambda y: 2 * y - y**3 / 50},
            "not convex",
        ),
        ({"domain": (1, 0)}, "empty"),
        ({"domain": (0, [1, np.nan])}, "empty"),
        ({"domain": "box"}, "or a pair"),
        ({"domain": ([0, 0], [1, 1, 1])}, "bounds of shapes"),
        ({"domain": (0, [1, 1, 1])}, "bounds for 3 classes"),
        ({"domain": (0.5, 2)}, r"y\[1\] is 0.0"),
        ({"concave": "no"}, "True or False"),
    ],
)
def test_refusals(options, message):
    options = {"function": half_square, "gradient": identity} | options
    with pytest.raises((ValueError, TypeError), match=message):
        fyfp.FenchelYoung(CustomRegularizer(**options))([1.0, 0.0], [20.0, 0.0])


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="from 1 to 500"):
        IN_DOUBT.link(np.zeros(501))


@pytest.mark.parametrize("score", [1 + 1e-9, 1.2, -3.0])
def test_a_search_that_stops_short_of_infinity_claims_no_upper_bound(score):
    # The conjugate is +∞ beyond ±1, but cosh overflows at 710 and the search cannot pass that.
    omega = fyfp.CustomRegularizer(lambda y: np.log(np.cosh(y)).sum(), np.tanh)
    for solution in (omega.solve_conjugate([score]), fyfp.FenchelYoung(omega).solve([0.5], [score])):
        assert solution.value + solution.gap == np.inf
        assert solution.optimal == (solution.value == np.inf)
