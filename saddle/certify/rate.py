"""How many certified steps are enough, where Φ has a known lower bound."""

import math

import numpy as np

from saddle.analysis.compose import compose
from saddle.analysis.players import Part
from saddle.analysis.response import gradient_of
from saddle.analysis.structure import Structure
from saddle.atoms.arithmetic import add, add_all, sub
from saddle.atoms.reductions import inner
from saddle.certify import rule1
from saddle.certify.certificate import Certificate, finite
from saddle.ir.arrays import Array
from saddle.ir.bounds import Bounds, Domain
from saddle.ir.expr import Expr
from saddle.ir.interval import Interval
from saddle.ir.values import Values
from saddle.sets.box import Box


def rate(structure: Structure, start: Values, certificate: Certificate) -> float | None:
    """K, such that some iterate among the first T has a gradient mapping of at most K / √T."""
    x, y, known = structure.x, structure.y, certificate.constants
    assert certificate.beta and certificate.beta_min is not None
    point = {each: start[each] for each in (*x.variables, *y.variables)}
    inexact = [part for part in (*x.parts, *y.parts) if not _is_member(part, point[part.variable], structure)]
    if any(part in y.parts for part in inexact):
        return None
    # Φ(x) is at least f(x, y₀), and at the start at most ‖∇f‖² / 2γ more. What depends on y₀ alone cancels.
    cost = add_all([x.smooth, x.penalty, *map(inner, structure.g, y.variables)])
    at_y = structure.bounds.over({each: Domain(Interval.point(point[each])) for each in y.variables})
    floor = _floor(structure, at_y)
    if floor == -math.inf:
        return None
    pulls = [
        _pull(part, g, slope)
        for part, g, slope in zip(y.parts, structure.g, gradient_of(y.smooth, y.variables), strict=True)
    ]
    if inexact:
        # A projection moves no further from a member than its argument is.
        balls = {
            p.variable: Domain.ball(p.set.member(), float(np.linalg.norm(point[p.variable] - p.set.member())))
            for p in inexact
        }
        near = at_y.over(
            {v: balls[v] & at_y.domains[v] if v in balls else Domain(Interval.point(point[v])) for v in x.variables}
        )
        first, pull = near.entries(compose(cost)).hi, math.hypot(*(near.l2(compose(each)) for each in pulls))
    else:
        order = math.inf if certificate.dual_norm == "l1" else 2
        slopes = [np.nan_to_num(start[each].ravel(), nan=0.0, posinf=math.inf) for each in pulls]
        first, pull = float(start[cost]), math.hypot(*(np.linalg.norm(each, order) for each in slopes))
    pull += math.hypot(
        *(structure.bounds.entries(p.l1.weight).largest * math.sqrt(p.variable.size) for p in y.parts if p.l1)
    )
    gamma, r = known.gamma or math.inf, certificate.contraction or 0.0
    # Where a first dual step lands on the best response, the run starts with it.
    error = 0.0 if certificate.exact_dual else pull / gamma * (r if r < rule1.NEARLY_EXACT else 1.0)
    fall = first - floor + pull**2 / (2 * gamma) + (error and gamma * error**2 / (2 * r))
    return finite(rule1.rate(certificate.beta, certificate.beta_min, known.G or 0.0, gamma, r, max(fall, 0.0), error))


def _is_member(part: Part, point: Array, structure: Structure) -> bool:
    by_default = part.entropy is not None and part.variable not in structure.problem.starts
    return isinstance(part.set, Box) or by_default or np.array_equal(point, part.set.member())


def _pull(part: Part, g: Expr, slope: Expr) -> Expr:
    """The gradient of f in one inner variable, without its l1 term."""
    return sub(g, add(slope, gradient_of(part.penalty, (part.variable,))[0]) if part.entropy else slope)


def _floor(structure: Structure, bounds: Bounds) -> float:
    """A lower bound on `h(x) + <g(x), y₀>`."""
    couplings = [inner(compose(g), y) for g, y in zip(structure.g, structure.y.variables, strict=True)]
    return float(bounds.entries(add_all([compose(structure.x.smooth), structure.x.penalty, *couplings])).lo)
