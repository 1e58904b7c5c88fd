"""Checks of a stored certificate: its constants against the model's, and its inequality in exact arithmetic."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from saddle.analysis.constants import DualCurvature
from saddle.certify import regions
from saddle.certify.certificate import Certificate, Region
from saddle.plan import Plan
from saddle.results.stored import REGION_KEYS, Stored
from saddle.verify import Check

# Another machine's linear algebra may round a bound differently.
_AGREEMENT = 1e-9
_PRECISION = 2**200


def stored_region(stored: Stored) -> Region | None:
    radii = stored.summary["certificate"]["region"]
    x, y = REGION_KEYS
    return radii and Region(stored.arrays[x], radii["x_radius"], stored.arrays[y], radii["y_radius"] or float("inf"))


def check_certificate(plan: Plan, stored: Stored) -> Iterator[Check]:
    claimed, region = stored.summary["certificate"], stored_region(stored)
    level, derived = claimed["level"], plan.certificate
    # A run can lose its regions or its time for analysis, but never gain a level.
    follows = level in (derived.level, "none") or (level == "checked" and derived.level != "none")
    yield Check(
        "level",
        follows,
        f"`{level}`" if follows else f"the result says `{level}`, but the model gets `{derived.level}`",
    )
    if stored.summary["gap"] is not None:
        yield Check("gap", False, "one is stated, but this method computes none")
    if claimed["convex"] or stored.summary["status"] == "optimal":
        yield Check("convexity", derived.convex, "proved" if derived.convex else "claimed, but it cannot be proved")
    if not follows or level not in ("proved", "regional"):
        return
    if claimed["beta"] is None:
        # A run that found no region at all claims nothing.
        idle = level == "regional" and stored.summary["status"] in ("limit", "diverged")
        yield Check("step rule", idle, "the certificate has no steps")
        return
    if level == "regional":
        assert region
        derived = plan.certifier.on(region)
        smooth = regions.is_smooth_on(plan.structure, region)
        yield Check("region", smooth, "holds no pole or domain edge" if smooth else "reaches a pole or a domain edge")
    yield _constants(claimed, derived)
    yield _inequality(claimed, derived, plan.certifier.evidence(region)[1])


def _constants(claimed: dict[str, Any], derived: Certificate) -> Check:
    for name, bound in vars(derived.constants).items():
        stated, sign = claimed["constants"][name], -1 if name == "gamma" else 1
        needed = bound is not None or name in ("L", "G")
        if needed and (stated is None or bound is None or sign * (stated - bound) < -_AGREEMENT * bound):
            return Check("constants", False, f"the result has {name} = {stated}, but the model only gives {bound}")
    if (claimed["exact_dual"], claimed["dual_norm"]) != (derived.exact_dual, derived.dual_norm):
        return Check("constants", False, "the result describes another dual update than the method's")
    for name in ("contraction", "rate", "iteration_bound"):
        stated, bound = claimed[name], getattr(derived, name)
        if stated is not None and (bound is None or stated < bound * (1 - 1e3 * _AGREEMENT)):
            return Check("constants", False, f"the result has {name} = {stated}, but the model only gives {bound}")
    return Check("constants", True, "bounded again from the model and data")


def _inequality(claimed: dict[str, Any], derived: Certificate, groups: list[DualCurvature]) -> Check:
    beta, (L, G, gamma) = (
        Fraction(claimed["beta"]),
        (Fraction(claimed["constants"][n] or 0) for n in ("L", "G", "gamma")),
    )
    r = Fraction(0)
    if not derived.exact_dual:
        rho = Fraction(claimed["rho"])
        ends = [(Fraction(end), Fraction(group.entropic)) for group in groups for end in (group.lower, group.upper)]
        r = max(abs(1 - rho * end) / (1 + rho * entropic) for end, entropic in ends)
        if rho <= 0 or r >= 1:
            return Check("step rule", False, f"ρ = {claimed['rho']:g} does not contract the dual error")
        r = _power_from_above(r, claimed["dual_steps"])
    least = (L + (G and G * G / gamma * (1 + r) / (1 - r))) / 2
    if Fraction(claimed["beta_min"]) < least * (1 - Fraction(_AGREEMENT)):
        return Check("step rule", False, f"β_min is {float(least):.9g}, not {claimed['beta_min']:.9g}")
    verdict = f"β = {float(beta):.9g} {'>' if beta > least else 'is not above'} β_min = {float(least):.9g}"
    return Check("step rule", beta > least, f"{verdict}, in exact arithmetic")


def _power_from_above(base: Fraction, exponent: int) -> Fraction:
    """An exact upper bound on a power, whose digits do not grow with the exponent."""
    if exponent <= 1:
        return base
    half = _power_from_above(base, exponent // 2)
    return Fraction(-(-half * half * base ** (exponent % 2) * _PRECISION // 1), _PRECISION)
