"""No search refutes a certificate, the search has teeth, and the constants are not needlessly loose.

SADDLE_RANDOM_MODELS and SADDLE_FIRST_SEED choose the random models; `python tests/soundness.py` runs them alone.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from constant_search import game_of, search
from random_models import random_model, random_quadratic
from soundness import examine, examine_seeds, false_constants

import saddle
from saddle.analysis import constants
from saddle.analysis.curvature import Hessian
from saddle.certify import rule1
from saddle.errors import NotCertifiable
from saddle.options import Options

DATA = """
param A = randn(20, 4)
param b = randn(20)
param sign = 2 * (b > 0) - 1
param hit = b > 0
param label = randint(3, 20)
param P = A' @ A
"""


def test_no_random_model_has_a_false_certificate():
    count, first = int(os.environ.get("SADDLE_RANDOM_MODELS", 200)), int(os.environ.get("SADDLE_FIRST_SEED", 0))
    levels, reports = examine_seeds(range(first, first + count))
    assert not reports, "\n".join(reports)
    assert levels["proved"] + levels["regional"] >= 0.8 * count


def _scaled(function, factor):
    return lambda *args, **keywords: factor * function(*args, **keywords)


def _dual_scaled(factor, *fields):
    original = constants.dual_curvatures
    return lambda *args: [replace(g, **{f: factor * getattr(g, f) for f in fields}) for g in original(*args)]


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (constants, "primal_curvature", _scaled(constants.primal_curvature, 0.5), "L is claimed"),
        (constants, "coupling_slope", _scaled(constants.coupling_slope, 0.5), "G is claimed"),
        (constants, "dual_curvatures", _dual_scaled(0.5, "lower", "upper"), "L_Y is claimed"),
        (constants, "dual_curvatures", _dual_scaled(2, "lower", "upper", "entropic"), "gamma is claimed"),
        (Hessian, "is_convex", lambda _: True, "convex is claimed"),
        (rule1, "beta_min", _scaled(rule1.beta_min, 0.1), "the potential"),
    ],
)
def test_the_search_refutes_a_broken_bound(owner, name, broken, complaint, monkeypatch):
    monkeypatch.setattr(owner, name, broken)
    caught = (seed for seed in range(25) if any(f.startswith(complaint) for f in examine(random_model(seed), seed)[1]))
    assert len(list(zip(range(3), caught, strict=False))) == 3


@pytest.mark.parametrize("seed", range(40))
def test_constants_of_quadratics_are_within_one_percent(seed):
    plan = saddle.parse(random_quadratic(seed)).plan({}, Options(method="gda", seed=seed))
    game, claimed = game_of(plan), plan.certificate.constants
    x, y = game.x.start, game.y.start
    in_x = np.linalg.eigvalsh(torch.autograd.functional.hessian(lambda x: game.primal(x).report(y)[0], x) * game.sign)
    assert plan.certificate.level == "proved"
    assert plan.certificate.convex == (in_x[0] > -1e-12)
    truth = {"L": max(in_x[-1], 0)}
    if len(y):
        both = torch.autograd.functional.hessian(lambda x, y: game.primal(x).report(y)[0] * game.sign, (x, y))
        in_y = np.linalg.eigvalsh(-both[1][1])
        truth |= {"G": np.linalg.norm(both[0][1], 2), "gamma": in_y[0], "L_Y": in_y[-1]}
    assert {name: getattr(claimed, name) for name in truth} == pytest.approx(truth, rel=0.01, abs=1e-9)


# Each loss of `z = A @ w`, with the largest slope and curvature that it has for any z and either label.
LOSSES = {
    "huber(z - b, 1)": (1, 1, True),
    "sqrt(1 + (z - b)^2)": (1, 1, True),
    "softplus(-sign * z)": (1, 1 / 4, True),
    "log(1 + exp(-sign * z))": (1, 1 / 4, True),
    "(-log(sigmoid(sign * z)))": (1, 1 / 4, True),
    "(-hit * log(sigmoid(z)) - (1 - hit) * log(1 - sigmoid(z)))": (1, 1 / 4, True),
    "(log(1 + exp(z)) - hit * z)": (1, 1 / 4, True),
    "sigmoid(-sign * z)": (1 / 4, 3**0.5 / 18, False),
    "log(1 + (z - b)^2)": (1, 2, False),
    "(1 - exp(-(z - b)^2 / 2))": (np.exp(-0.5), 1, False),
    "((z - b)^2 / (1 + (z - b)^2))": (3 * 3**0.5 / 8, 2, False),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_common_losses_get_their_textbook_constants(loss):
    A, (slope, curvature, convex) = np.random.default_rng(0).normal(size=(20, 4)), LOSSES[loss]
    head, longest = f"{DATA} var w[4] let z = A @ w ", np.linalg.norm(A, axis=1).max()
    plain = saddle.parse(f"{head} min w mean({loss})").check(A=A)
    robust = saddle.parse(f"{head} var p[20] min w max p <{loss}, p> - kl(p, 1/20) s.t. p in simplex").check(A=A)
    assert (plain.level, plain.convex, robust.level, robust.convex) == ("proved", convex) * 2
    found = plain.constants.L, robust.constants.L, robust.constants.G
    expected = curvature * np.linalg.norm(A, 2) ** 2 / 20, curvature * longest**2, slope * longest
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("model", "convex", "looseness"),
    [
        ("var W[4, 3] var c[3] min W, c mean(cross_entropy(A @ W + c, label))", True, 1.5),
        ("var W[4, 3] min W -mean(log(softmax(A @ W, axis=1))[arange(20), label])", True, 1.5),
        ("var w[4] min w log(sum(exp(A @ w)))", True, 4),
        ("var w[4] min w log(1 + sum(exp(A @ w)))", True, 6),
        ("var w[4] min w mean((sigmoid(A @ w) - hit)^2)", False, 2),
        ("var w[4] min w mean(sigmoid(A @ w)^2 * softplus(A @ w))", False, 2),
        ("var w[4] min w norm(w)^3 s.t. norm(w) <= 2", True, 1.02),
        ("var w[4] min w sqrt(sumsq(w) + 1e-2)", True, 1.1),
        ("var U[4, 4] min U sumsq(U) + sum(sqrt(sumsq(grad2d(U), axis=0) + 1e-2))", True, 1.1),
        ("var u[3] var v[3] min u, v sum(sqrt(u^2 + v^2 + 1e-2))", True, 1.1),
        ("var Q[4, 4] min Q -logdet(eye(2) + A[:2] @ Q @ A[:2]') s.t. Q in psd(0, 1)", True, 1.1),
        ("var p[4] min p -logdet(eye(2) + A[:2] @ diag(p) @ A[:2]') s.t. 0 <= p <= 1", True, 1.5),
        ("var U[4, 2] min U sumsq(U @ U' - P) s.t. norm(U) <= 3", False, 3),
        ("var X[4, 4] min X trace(P @ X) - logdet(X) s.t. X in psd(0.1, 5)", True, 1.2),
        ("min x x^2 + exp(-0.1 * x^2) * sin(0.3 * x) * x", True, 1.1),
    ],
)
def test_plausible_models_are_proved_with_tight_constants(model, convex, looseness):
    model = saddle.parse(DATA + model)
    certificate, found = model.check(method="gdmax"), search(model, effort=3)
    assert (certificate.level, certificate.convex) == ("proved", convex)
    assert not list(false_constants(certificate, found))
    assert looseness * found.L >= certificate.constants.L


@pytest.mark.parametrize(
    "model",
    [
        "min x x^-2 + x^2",
        "min x x^2 - log(x^2)",
        "min x x^2 - log((x - 1) * (x + 1))",
        "min x 1 / x + x^2 s.t. -1 <= x <= 1",
        "min x x^2 - sqrt(x^2)",
        "min x, z 1e8 * x^2 - 1e-8 * z^2 s.t. -1 <= z <= 1",
        "var x[2] min x quad(x, [[1, 4], [0, 1]])",
        "var x[2] min x quad(x, [[1, 1], [1, 1 - 1e-9]])",
        "var x[2] min x log(1 + sumsq(x))",
        "var x[2] min x (sumsq(x) - 1)^2",
        "min x x^2 + 1e-3 * exp(-1e4 * (x - 700)^2)",
        "min x max y x^2 * y - (y + 1)^2 s.t. -1 <= x <= 1",
    ],
)
def test_nearly_convex_models_are_not_called_convex(model):
    assert not saddle.parse(model).check().convex


def test_a_large_matrix_variable_is_strongly_concave_through_its_data():
    A = np.random.default_rng(0).normal(size=(400, 100))
    model = saddle.parse("data A[n, d] var X[d, 30] var Y[d, 30] min X max Y <X, Y> - sumsq(A @ Y)")
    found, singular = model.check(A=A).constants, np.linalg.svdvals(A)
    assert (found.gamma, found.L_Y) == pytest.approx(2 * singular[[-1, 0]] ** 2, rel=1e-6)


@pytest.mark.parametrize("term", ["log(x)[0]", "(2 * log(x) + 1)[[0]] / 2", "trace(log(reshape(x, [2, 2]))[:1, :1])"])
def test_entries_that_are_left_out_of_a_logarithm_stay_free(term):
    result = saddle.parse(f"var x[4] min x sumsq(x + 1) / 4 - sum({term})").solve()
    assert result.status == "optimal"
    assert result["x"] == pytest.approx([1, -1, -1, -1], abs=1e-4)


@pytest.mark.parametrize(
    "term", ["sum(log(X), axis=1)[0]", "log(X)'[0, 0]", "(sqrt(X) @ [1, 2])[1]", "softmax(log(X), axis=0)[1, 1]"]
)
def test_unused_entries_do_not_silently_narrow_the_set(term):
    model = f"var X[2, 2] min X sumsq(X + 1) - {term}"
    with pytest.raises(NotCertifiable, match="not used"):
        saddle.parse(model).check()
    assert saddle.parse(f"{model} s.t. X >= 0").check().level != "none"


@pytest.mark.parametrize(
    "term", ["sumsq(diff(log(X)'))", "([1, 2] @ log(X) @ ones(2, 2))[0]", "<eye(2), log(X)> + X[0, 0]"]
)
def test_a_logarithm_that_is_used_whole_implies_its_domain(term):
    plan = saddle.parse(f"var X[2, 2] min X sumsq(X + 1) - ({term})").plan({}, Options())
    assert plan.structure.x.parts[0].set.limits.lo == 0
