"""The arithmetic of the step rule for a strongly convex l. docs/certificates.md states and proves it."""

import math
from collections.abc import Sequence

from saddle.analysis.constants import DualCurvature, PaperConstants
from saddle.certify.certificate import Published, finite
from saddle.ir.arrays import EPSILON, times

# `gdmax` repeats the dual step until the distance to the best response has shrunk by this factor.
INNER_CONTRACTION = 0.01
# Below this r, a run begins with a dual step, as it does when the best response is exact.
NEARLY_EXACT = 1e-9
_MOST_DUAL_STEPS = 10_000


def least_gamma(groups: Sequence[DualCurvature]) -> float:
    return min((group.gamma for group in groups), default=math.inf)


def best_rho(groups: Sequence[DualCurvature]) -> float:
    return 2 / (least_gamma(groups) + max(max(group.upper for group in groups), 0.0))


def contraction(groups: Sequence[DualCurvature], rho: float) -> float:
    """r for a gradient step on l's smooth part, followed by the prox of the rest."""
    factors = [max(abs(1 - rho * g.lower), abs(1 - rho * g.upper)) / (1 + rho * g.entropic) for g in groups]
    return max(factors) + 4 * EPSILON


def dual_steps(r: float) -> int:
    return min(math.ceil(math.log(INNER_CONTRACTION) / math.log(r)), _MOST_DUAL_STEPS) if 0 < r < 1 else 1


def beta_min(L: float, G: float, gamma: float, r: float) -> float:
    if r >= 1:
        return math.inf
    return (L + times(times(G, G), (1 + r) / (1 - r) / gamma)) / 2 * (1 + 8 * EPSILON)


def rate_constant(beta: float, least: float, G: float, gamma: float, r: float) -> float:
    """C: the least squared gradient mapping in T certified steps is at most C times the fall in potential, over T."""
    drift = times(times(G, G), r / gamma)
    return (beta + drift / (1 - r)) / (beta - least) * (beta + drift / (1 - r)) + 2 * drift / (1 - r * r)


def rate(beta: float, least: float, G: float, gamma: float, r: float, fall: float, error: float) -> float:
    """K in the bound K / √T, for a potential that can fall by `fall` and a first dual error of `error`."""
    return (beta + G * G * r / (gamma * (1 - r))) * math.sqrt(fall / (beta - least)) + G * error / math.sqrt(1 - r * r)


def published(paper: PaperConstants, G: float, gamma: float, L_Y: float, rho: float | None) -> Published:
    """At the given ρ if that rule allows it, and otherwise at half the largest that it does."""
    limit = gamma / L_Y / L_Y
    if not limit > 0:
        return Published()
    rho = rho if rho and rho < limit else limit / 2
    drift = times(6 * paper.sigma_Y + 1, paper.L_X) + paper.L_g2 + 2 * rho * G * G
    coupled = G + (L_Y + G + 1 / rho) * drift / (gamma - rho * L_Y * L_Y)
    return Published(rho, finite(max(coupled, paper.L_X + times(paper.sigma_Y, paper.L_g2))))
