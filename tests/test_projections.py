"""Projections, proxes and closed-form best responses meet their optimality conditions."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from constant_search import Space, game_of
from scipy.special import softmax, wrightomega

import saddle
from saddle.options import Options
from saddle.runtime import entropic, projections
from saddle.runtime.riccati import solve_riccati

RANDOM = np.random.default_rng(0)
POINTS = {
    "random": RANDOM.normal(size=9),
    "long": RANDOM.normal(size=400) / 20,
    "tied": np.array([2.0, 2.0, 2.0, 1.0, 1.0, -5.0]),
    "equal": np.full(5, -3.0),
    "single": np.array([7.0]),
    "inside": np.array([0.25, 0.0, 0.125]),
    "zero": np.zeros(3),
    "offset": 1e16 + np.array([0.0, 2.0, 2.0, -4.0]),
    "huge": np.array([1e300, -1e300, 1e300, 3.0]),
    "tiny": np.array([1e-300, -2e-300, 0.0]),
    "geometric": -(0.5 ** np.arange(60.0)),
}


def tensor(array):
    return torch.tensor(array, dtype=torch.float64)


@pytest.fixture(params=["sorting", "newton"])
def algorithm(request, monkeypatch):
    monkeypatch.setattr(projections, "LONGEST_SORTED", 0 if request.param == "newton" else math.inf)


def exact_simplex(point, weights, total):
    """`relu(point - level * weights)` with the given sum, in rational arithmetic."""
    pairs = [(Fraction(p), Fraction(w)) for p, w in zip(point, weights, strict=True)]
    levels, mass, weight = [], -Fraction(total), 0
    for p, w in sorted(pairs, key=lambda pair: -pair[0] / pair[1]):
        mass, weight = mass + p, weight + w
        levels.append(mass / weight)
    level = max(levels)
    member = [max(p - level * w, 0) for p, w in pairs]
    assert sum(member) == Fraction(total)
    return np.array(member, dtype=float)


@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize("total", [1.0, 3.5, 1e-9])
@pytest.mark.parametrize("name", POINTS)
def test_simplex(name, total):
    point = POINTS[name]
    found = projections.project_simplex(tensor(point), total=total)
    np.testing.assert_allclose(found, exact_simplex(point, np.ones(len(point)), total), atol=1e-13 * total)


@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize("decades", [0.5, 6])
@pytest.mark.parametrize("name", ["random", "long", "tied", "equal", "zero", "geometric"])
def test_weighted_simplex(name, decades):
    point = POINTS[name]
    weights = 10 ** np.random.default_rng(0).uniform(-decades, decades, len(point))
    found = projections.project_simplex(tensor(point), tensor(weights))
    np.testing.assert_allclose(found, exact_simplex(point, weights, 1), atol=1e-12)


@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize("radius", [0.0, 0.5, 100.0])
@pytest.mark.parametrize("name", POINTS)
def test_l1_ball(name, radius):
    point = POINTS[name]
    outside = np.abs(point).sum() > radius
    expected = np.sign(point) * exact_simplex(np.abs(point), np.ones(len(point)), radius) if outside else point
    np.testing.assert_allclose(projections.project_l1_ball(tensor(point), tensor(radius)), expected, atol=1e-13)


@pytest.mark.parametrize("radius", [0.0, 1e-301, 0.5, 100.0])
@pytest.mark.parametrize("name", POINTS)
def test_euclidean_ball(name, radius):
    point, length = POINTS[name], math.hypot(*POINTS[name])
    expected = point / length * radius if length > radius else point
    np.testing.assert_allclose(projections.project_ball(tensor(point), tensor(radius)), expected, rtol=1e-14)


ALONG_LINES = {
    "simplex": lambda point, _, axis: projections.project_simplex(point, total=2.0, axis=axis),
    "weighted simplex": lambda point, weights, axis: projections.project_simplex(point, weights, axis=axis),
    "ball": lambda point, _, axis: projections.project_ball(point, tensor(1.5), axis),
    "l1 ball": lambda point, _, axis: projections.project_l1_ball(point, tensor(1.5), axis),
    "gibbs": lambda point, q, axis: entropic.gibbs_on_simplex(point, tensor(0.3), q.log(), 2.0, axis),
    "entropy": lambda point, q, axis: entropic.prox_entropy_on_simplex(point, 1 + q, q.log(), 2.0, axis),
}


@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("axis", [0, 1, 2, None])
@pytest.mark.parametrize("name", ALONG_LINES)
def test_each_line_is_treated_alone(name, axis, dtype):
    random, apply = np.random.default_rng(0), ALONG_LINES[name]
    point, other = tensor(random.normal(size=(2, 3, 4))), tensor(random.uniform(0.1, 2, (2, 3, 4)))
    found = apply(point.to(dtype), other.to(dtype), axis)
    assert (found.shape, found.dtype) == (point.shape, dtype)
    lines = [a.reshape(1, -1) if axis is None else a.movedim(axis, -1).flatten(0, 1) for a in (found, point, other)]
    for result, *arguments in zip(*lines, strict=True):
        np.testing.assert_allclose(result, apply(*arguments, None), atol=100 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("scale", [1.0, 1e16, 1e300])
@pytest.mark.parametrize("radius", [0.0, 1.0, 5.0])
def test_nuclear_ball(radius, scale):
    left, right = (np.linalg.qr(np.random.default_rng(0).normal(size=(side, 3))).Q for side in (4, 3))
    singular = scale * np.array([2.0, 1.5, 0.0])
    expected = exact_simplex(singular, np.ones(3), radius) if singular.sum() > radius else singular
    found = projections.project_nuclear_ball(tensor(left * singular @ right.T), tensor(radius))
    np.testing.assert_allclose(found, left * expected @ right.T, atol=1e-12)


@pytest.mark.parametrize("scale", [1.0, 1e16, 1e300])
@pytest.mark.parametrize(("lo", "hi"), [(0.0, math.inf), (0.5, 1.5), (1.0, 1.0), (-math.inf, 0.0)])
def test_spectrum(lo, hi, scale):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4))).Q
    eigenvalues, skew = scale * np.array([2.0, 2.0, 1.0, -1.0]), scale * (rotation - rotation.T)
    found = projections.project_spectrum(tensor(rotation * eigenvalues @ rotation.T + skew), lo, hi).numpy()
    expected = rotation * np.clip(eigenvalues, lo, hi) @ rotation.T
    np.testing.assert_allclose(found, expected, atol=1e-12 * np.abs(expected).max())
    assert np.array_equal(found, found.T)


@pytest.mark.parametrize("temperature", [1e-300, 1e-12, 1.0, 1e12])
@pytest.mark.parametrize("offset", [0.0, 1e16, -1e16])
def test_gibbs_keeps_its_reference_at_any_offset(offset, temperature):
    payoff, q = np.array([2.0, 2.0, 0.0, 64.0]), tensor([0.1, 0.3, 0.6, 0.0])
    found = entropic.gibbs_on_simplex(tensor(payoff + offset), tensor(temperature), q.log())
    weights = np.array([0.1, 0.3, 0.6 * math.exp(-2 / temperature), 0.0])
    np.testing.assert_allclose(found, weights / weights.sum(), rtol=1e-13)


@pytest.mark.parametrize("amount", [1e-32, 1e-8, 1.0, 1e8])
@pytest.mark.parametrize("name", ["random", "tied", "zero", "offset", "tiny"])
def test_entropy_prox_is_the_wright_omega_function(name, amount):
    point = POINTS[name]
    expected = amount * wrightomega(point / amount + math.log(0.3) - 1 - math.log(amount))
    found = entropic.prox_entropy(tensor(point), tensor(amount), tensor(0.3).log())
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-300)


def test_entropy_prox_of_huge_entries():
    found = entropic.prox_entropy(tensor([1e300, -1e300, 1e300]), tensor(1e-20), tensor([0.5, 0.5, 0.0]).log())
    assert found.tolist() == [1e300, 0, 0]


@pytest.mark.parametrize("amount", [1e-32, 1e-6, 0.3, 1e6])
@pytest.mark.parametrize("name", [name for name in POINTS if name != "single"])
def test_entropy_prox_on_the_simplex(name, amount):
    point, q = POINTS[name], np.linspace(0, 1, len(POINTS[name]))
    found = entropic.prox_entropy_on_simplex(tensor(point), tensor(amount), tensor(q).log(), 2.0).numpy()
    assert found.sum() == pytest.approx(2, rel=1e-14) and found[0] == 0
    # The slope is one number wherever there is mass, and no lower where the mass has underflowed.
    slope = found[1:] - (point[1:] - point[1:].max()) + amount * np.log(np.maximum(found[1:], 1e-300) / q[1:])
    assert slope[found[1:] > 1e-300].max() - slope.min() < 1e-11 * (1 + amount)


def test_entropy_prox_with_a_huge_step_is_the_best_response():
    payoff, q = POINTS["random"], np.linspace(0.1, 1, 9)
    found = entropic.prox_entropy_on_simplex(tensor(1e14 * payoff), tensor(1e14), tensor(q).log())
    np.testing.assert_allclose(found, softmax(payoff + np.log(q)), rtol=1e-10)


def test_riccati():
    root, factor = np.random.default_rng(0).normal(size=(2, 4, 4))
    found = solve_riccati(tensor(root @ root.T), tensor(factor)).numpy()
    np.testing.assert_allclose(found @ root @ root.T @ found, factor @ factor.T, atol=1e-9)
    assert np.linalg.eigvalsh(found)[0] > 0
    assert solve_riccati(tensor(-root @ root.T), tensor(factor)).isnan().all()


def assert_minimises(cost, point, side):
    """A convex cost is least where no feasible point, near or far, is cheaper."""
    space = Space(side, np.random.default_rng(0))
    np.testing.assert_allclose(space.projected(point.numpy()), point, atol=1e-12)
    for spread in (1.0, 1e-2, 1e-4):
        for _ in range(30):
            other = space.projected(point.numpy() + space.random.normal(0, spread, len(point)))
            assert cost(tensor(other)).nan_to_num(math.inf) >= cost(point) - 1e-12


TERMS_AND_SETS = [
    ("0.7 * norm1(Y)", "-0.2 <= Y <= [1, 0.1]"),
    ("norm1(Y - C) + norm1(2 * C - 2 * Y)", "Y >= 0"),
    ("norm1(Y + 1)", "Y >= -0.5"),
    ("<Q, abs(Y)> + abs(Y[0, 1])", "norm(Y) <= 0.6"),
    ("<Q, abs(Y - C)>", "norm1(Y - C, axis=0) <= 0.6"),
    ("0.3 * norm1(Y)", "Y >= 0\n norm(Y) <= 0.5"),
    ("0.3 * norm1(Y)", "Y in simplex"),
    ("0.4 * kl(Y, Q)", "Y in simplex"),
    ("0.4 * kl(Y, [[0, 1], [1, 2]])", "Y >= 0\n sum(Y, axis=1) == 3"),
    ("0.4 * kl(Y, Q[0])", "Y in simplex(axis=0)"),
    ("0.4 * kl(Y, Q)", "-1 <= Y <= 0.7"),
    ("(-2) * entropy(Y)", "Y >= 0.2"),
    ("0", "nuclear(Y - C) <= 0.5"),
    ("0", "Y in psd(0.1, 0.6)"),
    ("0", "Y in psd\n norm(Y) <= 0.5"),
]
CONSTANTS = "param C = randn(2, 2) param Q = 0.2 + rand(2, 2) param B = randn(4, 4) var X[2, 2] var Y[2, 2]"


def inner_problem(l, constraints):
    """The plan and game of a model with this l, and l itself as it was written."""
    text = f"{CONSTANTS} min X max Y <X, Y> - ({l}) {constraints and 's.t.'} {constraints}"
    plan = saddle.parse(text).plan({}, Options(method="gdmax"))
    game = game_of(plan)
    return plan, game, lambda y: -game.primal(torch.zeros_like(y)).report(y)[0]


@pytest.mark.parametrize(("penalty", "constraints"), TERMS_AND_SETS)
def test_a_step_minimises_its_model_of_the_objective(penalty, constraints):
    plan, game, l = inner_problem(f"sumsq(Y) + {penalty}", constraints)
    point, steps = tensor([1.3, -0.4, 0.2, 0.9]), [tensor(0.7)]
    steps += [tensor([0.1, 2.0, 0.7, 30.0])] * plan.structure.y.parts[0].set.takes_weights
    for step in steps:
        found = game.y.prox(point - step * (game.dual(point).gradient() - 2 * point), step)
        assert_minimises(lambda y, step=step: l(y) - y @ y + ((y - point) ** 2 / (2 * step)).sum(), found, game.y)


@pytest.mark.parametrize(
    ("l", "constraints"),
    [
        *((f"{term} + <C, Y>", where) for term, where in TERMS_AND_SETS if "kl" in term or "entropy" in term),
        *((f"2 * sumsq(Y - C) + {term}", where) for term, where in TERMS_AND_SETS if "norm1" in term or term == "0"),
        ("<Q, (Y - C)^2>", "Y in simplex(axis=1)"),
        ("<Q, Y^2> + norm1(Y)", "-0.1 <= Y <= 2"),
        ("sumsq(Y[0]) + 3 * sumsq(Y[1] - 1)", "Y <= 0.3"),
        ("sumsq(B @ reshape(Y, [4]) - 1)", ""),
        ("quad(reshape(Y, [4]), eye(4) + B - B')", ""),
        ("trace(inv(Y) @ (C @ C' + eye(2))) + 4 * trace(Y)", "Y in psd"),
    ],
)
def test_closed_form_best_responses(l, constraints):
    plan, game, l = inner_problem(l, constraints)
    assert plan.structure.has_closed_form
    for payoff in tensor(np.random.default_rng(1).normal(size=(2, 4))):
        assert_minimises(lambda y, payoff=payoff: l(y) - payoff @ y, game.respond(payoff), game.y)


@pytest.mark.parametrize(
    ("l", "constraints"),
    [
        ("<Q, Y^2>", "norm(Y) <= 0.5"),
        ("sumsq(B @ reshape(Y, [4]))", "Y >= 0"),
        ("sumsq(B @ reshape(Y, [4])) + norm1(Y)", ""),
        ("sumsq(Y) + kl(Y, Q)", "Y in simplex"),
        ("trace(inv(Y)) + 4 * trace(Y)", "Y in psd(0.5, 2)"),
    ],
)
def test_projecting_the_free_response_is_not_taken_for_exact(l, constraints):
    assert not inner_problem(l, constraints)[0].structure.has_closed_form
