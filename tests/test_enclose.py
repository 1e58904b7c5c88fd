"""The range of a chain of scalar functions, and of its derivatives, is enclosed soundly and closely."""

import math

import numpy as np
import pytest
import torch
from atom_cases import generated, lowered
from random_models import EDGED, ENTIRE

from saddle.analysis.compose import compose
from saddle.analysis.curvature import Hessian, hazards
from saddle.ir.bounds import Bounds, Domain
from saddle.ir.interval import Interval
from saddle.ir.leaves import ONE
from saddle.plan import Clock

SPANS = [(-math.inf, math.inf), (0.0, math.inf), (-math.inf, -0.7), (-0.9, 0.4), (1.0, 30.0), (1e-3, 2e-3)]


@pytest.fixture(autouse=True)
def _as_in_the_compiler():
    with Clock().stage("test"):
        yield


def enclosed(text, lo, hi):
    """The range of the function, its largest slope, the range of its curvature, and whether it is smooth."""
    problem, node = lowered(text, {"x": ()}, {})
    bounds = Bounds(problem.values, {problem.outer[0]: Domain(Interval(lo, hi))})
    entries, hessian = bounds.entries(compose(node)), Hessian(((node, ONE),), problem.outer, bounds)
    slope = bounds.lipschitz(compose(node))
    return (entries.lo, entries.hi), slope, (hessian.lower(), hessian.upper()), not hazards([node], bounds)


def sampled(text, lo, hi):
    """The function and two derivatives on a grid, by autograd."""
    grid = np.clip(np.sinh(np.linspace(np.arcsinh(max(lo, -1e5)), np.arcsinh(min(hi, 1e5)), 2001)), lo, hi)
    problem, node = lowered(text, {"x": grid.shape}, {})
    x = torch.tensor(grid, requires_grad=True)
    found = generated(problem, [node])(x)
    for _ in range(2):
        found += torch.autograd.grad((found[-1] + 0 * x * x).sum(), x, create_graph=True)
    return [each.detach().numpy() for each in found]


def assert_within(values, lo, hi):
    values = values[np.isfinite(values)]
    slack = 1e-7 * (1 + np.abs(values))
    assert np.all((lo <= values + slack) & (values - slack <= hi))


@pytest.mark.parametrize("seed", range(len(ENTIRE + EDGED)))
def test_chains_are_enclosed(seed):
    random = np.random.default_rng(seed)
    inside = random.choice(ENTIRE).format(f"({random.normal():.2f} * x + {random.normal():.2f})")
    for argument in ("x", f"({inside})"):
        text = (ENTIRE + EDGED)[seed].format(argument)
        for lo, hi in SPANS[:: 1 if argument == "x" else 3]:
            (entries, slope, curvature, smooth), samples = enclosed(text, lo, hi), sampled(text, lo, hi)
            assert_within(samples[0], *entries)
            if smooth:
                assert not np.isnan(samples[0]).any()
                assert_within(samples[1], -slope, slope)
                assert_within(samples[2], *curvature)


@pytest.mark.parametrize(
    ("text", "slope", "curvature"),
    [
        ("exp(-x^2)", math.sqrt(2 / math.e), (-2, 4 * math.exp(-1.5))),
        ("log(1 + x^2)", 1, (-1 / 4, 2)),
        ("log(1 + (x / 1000)^2)", 1e-3, (-1e-6 / 4, 2e-6)),
        ("1 / (1 + 1e6 * x^2)", 3e3 * math.sqrt(3) / 8, (-2e6, 1e6 / 2)),
        ("tanh(x)", 1, (-4 / 27**0.5, 4 / 27**0.5)),
        ("sqrt(1 + x^2)", 1, (0, 1)),
        ("huber(x, 2)", 2, (0, 1)),
    ],
)
def test_bounds_on_the_whole_line_are_close(text, slope, curvature):
    _, found_slope, found_curvature, _ = enclosed(text, -math.inf, math.inf)
    assert (found_slope, *found_curvature) == pytest.approx((slope, *curvature), rel=0.01, abs=1e-12)


@pytest.mark.parametrize("centre", [0.123, -37.0, 2e4, 1e9])
def test_a_narrow_spike_is_not_missed(centre):
    (_, highest), *_ = enclosed(f"exp(-1e8 * (x - {centre})^2) + 1 / (2 + x^2)", -math.inf, math.inf)
    assert 1 <= highest < 2


@pytest.mark.parametrize(
    "text", ["x * tanh(x)", "log(1 + x^2) - sin(x)", "x^2 * 1e-30 + cos(x)", "softplus(x) - x / 2"]
)
def test_slow_growth_has_no_bound(text):
    (_, highest), *_ = enclosed(text, -math.inf, math.inf)
    assert highest == math.inf
