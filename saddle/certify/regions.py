"""Regions about a point, on which constants that have no global bound are finite."""

import math
from collections.abc import Iterator

import numpy as np

from saddle.analysis import constants
from saddle.analysis.curvature import hazards
from saddle.analysis.players import Player
from saddle.analysis.structure import Structure
from saddle.certify.certificate import Region
from saddle.certify.rule1 import least_gamma
from saddle.ir.arrays import Array
from saddle.ir.bounds import Bounds, Domain

_SHRINKINGS = 20
# Best responses are kept within this share of the dual radius.
_DUAL_FILL = 0.9


def _within(player: Player, centre: Array, radius: float, bounds: Bounds) -> Bounds:
    balls = {each: Domain.ball(part, radius) for each, part in player.layout.unpack(centre).items()}
    return bounds.over({each: bounds.domains[each] & ball for each, ball in balls.items() if radius < math.inf})


def bounds_on(structure: Structure, region: Region) -> Bounds:
    around_y = _within(structure.y, region.y, region.y_radius, structure.bounds)
    return _within(structure.x, region.x, region.x_radius, around_y)


def is_smooth_on(structure: Structure, region: Region) -> bool:
    return not hazards(structure.smooth_functions, bounds_on(structure, region))


def dual_radius(structure: Structure, y: Array, rho: float | None = None) -> tuple[float, float]:
    """A radius about y on which l is strongly convex and smooth, and γ there. Both are 0 if there is none.

    Their product is how far g may move before its best response can leave, so that is what is made largest. A
    forced `rho` must be a safe step there.
    """
    best, radius = (0.0, 0.0), max(float(np.linalg.norm(y)), 1e-3)
    for _ in range(2 * _SHRINKINGS):
        groups = constants.dual_curvatures(structure, _within(structure.y, y, radius, structure.bounds))
        gamma = least_gamma(groups) if all(group.upper < (1.9 / rho if rho else math.inf) for group in groups) else 0.0
        if gamma * radius > math.prod(best):
            best = radius, gamma
        elif best[0]:
            break
        radius /= 2
    return best


def candidates(
    structure: Structure, x: Array, y: Array, radius: float, slack: float | None, rho: float | None
) -> Iterator[Region]:
    """Ever smaller regions, free of poles and domain edges, that hold the best response to each of their x.

    `slack` bounds the inner problem's residual at (x, y). It is None if y needs no region.
    """
    y_radius, gamma = (math.inf, 1.0) if slack is None else dual_radius(structure, y, rho)
    room = _DUAL_FILL * gamma * y_radius - (slack or 0.0)
    radius = radius or max(float(np.linalg.norm(x)), 1.0)
    for _ in range(_SHRINKINGS if room > 0 else 0):
        region = Region(x, radius, y, y_radius)
        G = constants.coupling_slope(structure, bounds_on(structure, region)) if room < math.inf else 0.0
        if math.inf > G and is_smooth_on(structure, region):
            radius = min(radius, room / G) if G else radius
            yield Region(x, radius, y, y_radius, any(not hazard.one_sided for _, hazard in structure.edges))
        radius /= 4
