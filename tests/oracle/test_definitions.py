"""Every loss against suprema found by brute force, and every derivative against finite differences."""

from fractions import Fraction

import mpmath
import pytest

from fyfp import oracle


def xlogx(p):
    return p * mpmath.log(p) if p else 0


def tsallis(alpha):
    a = mpmath.mpf(alpha)
    return lambda p: (p**a - p) / (a * (a - 1))


# Name, parameters, φ and, if separable, the interval to search.
SIMPLEX = [
    ("perceptron", {}, lambda p: 0 * p),
    ("sparsemax", {}, lambda p: p * p / 2),
    ("logistic", {}, xlogx),
    *(("entmax", {"alpha": alpha}, tsallis(alpha)) for alpha in (1.0000001, 1.25, 1.5, 1.9, 2, 3, 10)),
]
SEPARABLE = [
    ("squared", {}, lambda p: p * p / 2, (-50, 50)),
    ("binary_logistic", {}, lambda p: xlogx(p) + xlogx(1 - p), (0, 1)),
    ("poisson", {}, lambda p: xlogx(p) - p, (0, 50)),
    ("burg", {}, lambda p: -mpmath.log(p), (0, 50)),
]
EVERY = [(name, parameters) for name, parameters, *_ in SIMPLEX + SEPARABLE]
WITH_FITZPATRICK = [case for case in EVERY if case[1].get("alpha", 1) <= 2]
LOSSES = [("fy", *case) for case in EVERY] + [("fp", *case) for case in WITH_FITZPATRICK]
Y, THETA = [0.5, 0.125, 0.375], [-0.3, -0.35, -1.9]


def golden_section(f, low, high):
    ratio = (mpmath.sqrt(5) - 1) / 2
    a, b = high - ratio * (high - low), low + ratio * (high - low)
    at_a, at_b = f(a), f(b)
    for _ in range(130):
        if at_a < at_b:
            low, a, at_a, b = a, b, at_b, a + ratio * (high - a)
            at_b = f(b)
        else:
            high, b, at_b, a = b, a, at_a, b - ratio * (b - low)
            at_a = f(a)
    return at_a, a


def check_against_brute_force(name, parameters, omega, lift, y, theta, score, interval, agree):
    """`omega` and `score` describe the problem in the one variable that `lift` turns into a point."""
    y, h = mpmath.mpf(y), mpmath.mpf(10) ** -50
    objectives = {"fy": lambda p: (p - y) * score - omega(p) + omega(y)}
    if parameters.get("alpha", 1) <= 2:
        objectives["fp"] = lambda p: (p - y) * (score - (omega(p + h) - omega(p - h)) / (2 * h))
    for family, objective in objectives.items():
        loss = oracle.get_loss(f"{family}_{name}", **parameters)
        value, p = golden_section(objective, *interval)
        solution = loss.solve(lift(y), theta)
        agree(solution.value, value, 22, atol=1e-24)
        agree(solution.maximizer, lift(p), atol=1e-20)
        agree(loss.omega(lift(y)), omega(y))
    inner = mpmath.fdot(lift(y), theta)
    fy = oracle.FenchelYoung(loss.omega)
    agree(loss.omega.conjugate(theta), fy(lift(y), theta) - omega(y) + inner, 45, atol=1e-48)
    agree(loss.omega.link(theta), fy.solve(lift(y), theta).maximizer)


@pytest.mark.parametrize(("y", "theta"), [(1, [0.25, 0.3125]), (0.25, [0.5, 0]), (0.25, [-1, 2])])
@pytest.mark.parametrize(("name", "parameters", "phi"), SIMPLEX)
def test_two_classes_by_brute_force(name, parameters, phi, y, theta, agree):
    omega, lift = lambda p: phi(p) + phi(1 - p), lambda p: [p, 1 - p]
    check_against_brute_force(name, parameters, omega, lift, y, theta, theta[0] - theta[1], (0, 1), agree)


@pytest.mark.parametrize(("y", "theta"), [(1, -0.25), (0.25, -3)])
@pytest.mark.parametrize(("name", "parameters", "phi", "interval"), SEPARABLE)
def test_one_entry_by_brute_force(name, parameters, phi, interval, y, theta, agree):
    check_against_brute_force(name, parameters, phi, lambda p: [p], y, [theta], theta, interval, agree)


def difference(f, x, direction):
    h = Fraction(1, 10**25)
    ahead, behind = (f([Fraction(a) + s * h * d for a, d in zip(x, direction, strict=True)]) for s in (1, -1))
    if isinstance(ahead, list):
        return [(a - b) * 10**25 / 2 for a, b in zip(ahead, behind, strict=True)]
    return (ahead - behind) * 10**25 / 2


@pytest.mark.parametrize("temperature", [None, 0.7])
@pytest.mark.parametrize(("family", "name", "parameters"), LOSSES)
def test_derivatives(family, name, parameters, temperature, mp, agree):
    loss = oracle.get_loss(f"{family}_{name}", digits=70, temperature=temperature, **parameters)
    omega, v, tangent = loss.omega, [1, -2, 5], [2, 1, -3]
    for got, expected in [
        (mp.fdot(loss.grad(Y, THETA), v), difference(lambda t: loss(Y, t), THETA, v)),
        (loss.hvp(Y, THETA, v), difference(lambda t: loss.grad(Y, t), THETA, v)),
        (mp.fdot(loss.grad_target(Y, THETA), tangent), difference(lambda y: loss(y, THETA), Y, tangent)),
        (mp.fdot(omega.link(THETA), v), difference(omega.conjugate, THETA, v)),
        (omega.link_jvp(THETA, v), difference(omega.link, THETA, v)),
    ]:
        agree(got, expected, 35, atol=1e-40)
    other = [0.25, 0.25, 0.5]
    slope = difference(omega, other, [Fraction(a - b) for a, b in zip(Y, other, strict=True)])
    agree(omega.bregman(Y, other), omega(Y) - omega(other) - slope, 35)


@pytest.mark.parametrize("name", ["fy_sparsemax", "fp_sparsemax", "fy_entmax", "fp_entmax", "fp_logistic"])
def test_grad_target_is_one_sided_and_centred(name, mp, agree):
    loss, theta, h = oracle.get_loss(name, digits=90), [1, 0.5, -7], Fraction(1, 10**60)
    moved = loss([(1 - h) / 4, 3 * (1 - h) / 4, h], theta)
    gradient = loss.grad_target([0.25, 0.75, 0], theta)
    agree(gradient[2], (moved - loss([0.25, 0.75, 0], theta)) * 10**60, 25)
    agree(gradient[0], -3 * gradient[1])


@pytest.mark.parametrize("y", [Y, [0.25, 0.75, 1e-300], [0, 1, 0]])
@pytest.mark.parametrize(("name", "parameters"), WITH_FITZPATRICK)
def test_propositions_7_and_8(name, parameters, y, agree, monkeypatch):
    if name == "burg":
        y = [entry + 1 for entry in y]
    loss = oracle.get_loss(f"fp_{name}", temperature=1.5, **parameters)
    expected, bound = loss.solve(y, THETA), loss.lower_bound(y, THETA)
    if name in ("perceptron", "sparsemax") or parameters.get("alpha") == 2:
        assert bound <= expected.value * (1 + mpmath.mpf(10) ** -49)
    else:
        agree(bound, expected.value)
    monkeypatch.setattr(type(loss.omega._definition().phi), "maximizer", None)
    omega_y = oracle.TargetDependent(loss.omega, y)
    found = oracle.FenchelYoung(omega_y).solve(y, THETA)
    agree([found.value, found.multiplier, *found.grad], [expected.value, expected.multiplier, *expected.grad])
    agree(omega_y.link(THETA), expected.maximizer)
    z = [0.25, 0.25, 0.5]
    agree(omega_y(z), loss.omega(z) + loss.omega.bregman(y, z), 45)
    expected_at_z = omega_y(z) + omega_y.conjugate(THETA) - mpmath.fdot(z, THETA)
    agree(oracle.FenchelYoung(omega_y)(z, THETA), expected_at_z, 45)
    agree(oracle.FenchelYoung(omega_y).enclose(z, THETA), [expected_at_z] * 2, 45)


def test_multipliers(mp, agree):
    def solve(name, **parameters):
        return oracle.get_loss(name, **parameters).solve(Y, THETA)

    agree(solve("fy_logistic").multiplier, mp.log(mp.fsum(map(mp.exp, THETA))))
    agree(solve("fy_logistic", temperature=2).multiplier, 2 * mp.log(mp.fsum(mp.exp(t / 2) for t in THETA)))
    fp = solve("fp_logistic")
    poster = [y / mp.lambertw(y * mp.exp(fp.multiplier - t)) for y, t in zip(Y, THETA, strict=True)]
    agree(fp.maximizer, poster, 48)
    assert solve("fp_entmax", alpha=1) == fp
    for alpha in (1.5, 2):
        fy, fp = solve("fy_entmax", alpha=alpha), solve("fp_entmax", alpha=alpha)
        agree(fy.maximizer[0] ** (alpha - 1), (alpha - 1) * (THETA[0] - fy.multiplier), 48)
        p = fp.maximizer[0]
        agree(THETA[0] - fp.multiplier, alpha / (alpha - 1) * p ** (alpha - 1) - Y[0] * p ** (alpha - 2), 48)
    assert solve("fp_sparsemax").multiplier == fp.multiplier
    assert solve("fp_perceptron").multiplier == max(THETA)
    assert solve("fp_binary_logistic").multiplier == solve("fy_poisson").multiplier == 0
