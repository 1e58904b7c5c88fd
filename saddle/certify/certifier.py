"""Chooses the dual update and the steps, at the strongest level that holds."""

import math
from dataclasses import replace

import numpy as np

from saddle.analysis import constants
from saddle.analysis.constants import DualCurvature
from saddle.analysis.curvature import hazards
from saddle.analysis.start import starting_point
from saddle.analysis.structure import Structure
from saddle.atoms.gradients import gradients
from saddle.certify import rule1
from saddle.certify.certificate import Certificate, Constants, Level, Region, finite
from saddle.certify.refusals import refuse_dual, why_not_global
from saddle.errors import NotCertifiable
from saddle.ir.arrays import Array
from saddle.ir.bounds import Bounds, Domain
from saddle.ir.expr import Expr
from saddle.ir.jacobian import Layout

_SHRINKINGS = 20
# A region is made smaller while that lowers β by more than this factor.
_WORTH_SHRINKING = 32


class Certifier:
    """Certifies one structure for one method. `rho` and `beta` are steps that the user forced."""

    def __init__(self, structure: Structure, method: str, rho: float | None, beta: float | None, seed: int) -> None:
        self.structure, self.forced_rho, self.forced_beta = structure, rho, beta
        self.groups = constants.dual_curvatures(structure, structure.bounds)
        self.dual_is_global = all(group.gamma > 0 for group in self.groups)
        has_entropy = any(part.entropy for part in structure.y.parts)
        forced = rho is not None or beta is not None
        # A gradient step on an entropy has no safe length, so its prox is taken; the longest is the best response.
        descends_ascends = method == "gda" or (method == "auto" and forced)
        self.exact = structure.has_closed_form and (
            not self.groups or (not rho and (has_entropy or not descends_ascends))
        )
        self.method = "gda" if descends_ascends or (method == "auto" and not self.exact) else "gdmax"
        self.accelerated = method == "auto" and not forced
        self.dual_is_global &= self.exact or all(group.upper < math.inf for group in self.groups)
        if not self.dual_is_global and not constants.is_convex_player(structure.y, structure):
            raise refuse_dual(structure, concave=False)
        self.responses = constants.over_best_responses(structure, structure.bounds, _gamma(self.groups))
        self.convex = constants.is_convex_in_x(structure, self.responses)
        self.start = starting_point(structure, self.convex, seed)

    def certify(self, regions: bool = True) -> Certificate:
        """The certificate before the run. Without `regions`, a model that needs them is certified as `checked`."""
        structure = self.structure
        x, y = structure.x.layout.pack(self.start), structure.y.layout.pack(self.start)
        if self.dual_is_global and not structure.edges:
            found = self._from_constants("proved", self.responses, self.groups)
            if found.beta_min is not None or found.level == "none":
                return self._with_published(found)
        near_start = self.groups if self.dual_is_global else self._dual_region(y)[2]
        if not all(group.gamma > 0 for group in near_start):
            raise refuse_dual(structure, concave=True)
        note = why_not_global(structure, self.responses, self.dual_is_global)
        if self.forced_beta or (self.forced_rho and not self.dual_is_global):
            found = self.near(x, y, 0.0) or self.checked(note)
            rho = None if self.exact else self.forced_rho or rule1.best_rho(near_start)
            return self._unchecked(replace(found, rho=rho), f"forced steps cannot follow a changing region: {note}")
        if regions and not self.dual_is_global:
            return Certificate("regional", self.method, self.convex, exact_dual=self.exact, note=note)
        regional = self.near(x, y, 0.0) if regions else None
        return replace(regional, note=note) if regional else self.checked(note)

    @property
    def can_check(self) -> bool:
        """A descent test needs the exact value of Φ, or else γ to bound it."""
        return self.exact or self.dual_is_global

    def checked(self, note: str | None) -> Certificate:
        if not self.can_check:
            raise NotCertifiable(f"no fixed steps hold for this model: {note}", self.structure.problem.span)
        rho = None if self.exact else self.forced_rho or rule1.best_rho(self.groups)
        r = rule1.contraction(self.groups, rho) if rho else 0.0
        known = Constants(gamma=finite(_gamma(self.groups)) or None, L_Y=self._L_Y(self.groups))
        return Certificate(
            "checked", "gdmax", self.convex, rho, contraction=r, exact_dual=self.exact, constants=known, note=note
        )

    def near(self, x: Array, y: Array, slack: float) -> Certificate | None:
        """A regional certificate about (x, y), where `slack` bounds the inner problem's residual at y."""
        structure = self.structure
        y_radius, bounds, groups = (math.inf, structure.bounds, self.groups)
        if not self.dual_is_global:
            y_radius, bounds, groups = self._dual_region(y)
        # Best responses stay inside the dual region for as long as g moves by less than this.
        room = _gamma(groups) * y_radius * 0.9 - slack
        best, radius = None, 2 * max(float(np.linalg.norm(x)), 0.5)
        for _ in range(_SHRINKINGS if room > 0 else 0):
            local = bounds.over(_balls(structure.x.layout, x, radius, bounds))
            found = None
            if not hazards(structure.smooth_functions, local):
                G = constants.coupling_slope(structure, local) if room < math.inf else 0.0
                if G * radius > room and math.inf > G:
                    radius = 0.99 * room / G
                    local = bounds.over(_balls(structure.x.layout, x, radius, bounds))
                found = self._from_constants(
                    "regional", constants.over_best_responses(structure, local, _gamma(groups)), groups
                )
            if best and not (found and found.beta_min and found.beta_min * _WORTH_SHRINKING < (best.beta_min or 0)):
                break
            if found and found.beta_min is not None:
                best = replace(found, region=Region(x, radius, y, y_radius))
                if room < math.inf:
                    break
            radius /= 4
        return best

    def _dual_region(self, y: Array) -> tuple[float, Bounds, list[DualCurvature]]:
        """A radius about y on which l is strongly convex and smooth, chosen to leave g the most room."""
        structure = self.structure
        best, radius = (0.0, structure.bounds, self.groups), max(float(np.linalg.norm(y)), 1e-3)
        for _ in range(2 * _SHRINKINGS):
            bounds = structure.bounds.over(_balls(structure.y.layout, y, radius, structure.bounds))
            groups = constants.dual_curvatures(structure, bounds)
            usable = _gamma(groups) > 0 and all(group.upper < math.inf for group in groups)
            if usable and _gamma(groups) * radius > _gamma(best[2]) * best[0]:
                best = radius, bounds, groups
            elif best[0]:
                break
            radius /= 2
        return best if best[0] else (0.0, structure.bounds, [DualCurvature(0.0, math.inf, 0.0)])

    def _L_Y(self, groups: list[DualCurvature]) -> float | None:
        has_entropy = any(part.entropy for part in self.structure.y.parts)
        return None if has_entropy or not groups else finite(max(group.upper for group in groups))

    def _from_constants(self, level: Level, responses: Bounds, groups: list[DualCurvature]) -> Certificate:
        """Its `beta_min` is None if a constant is infinite."""
        gamma_in_l1 = constants.entropy_on_one_simplex(self.structure) if self.exact else None
        gamma = gamma_in_l1 or _gamma(groups)
        G = constants.coupling_slope(self.structure, responses, entrywise=bool(gamma_in_l1))
        L = constants.primal_curvature(self.structure, responses) if math.inf > G else math.inf
        rho = None if self.exact else self.forced_rho or rule1.best_rho(groups)
        r = rule1.contraction(groups, rho) if rho else 0.0
        steps = rule1.dual_steps(r) if self.method == "gdmax" else 1
        r = r**steps * (1 + 1e-12) if steps > 1 else r
        least = finite(rule1.beta_min(L, G, gamma, r))
        found = Certificate(
            level,
            self.method,
            self.convex,
            rho,
            beta=self.forced_beta or (None if least is None else 2 * least if least > 1e-100 else self._any_beta()),
            beta_min=least,
            contraction=r,
            dual_steps=steps,
            exact_dual=self.exact,
            dual_norm="l1" if gamma_in_l1 else "l2",
            constants=Constants(finite(L), finite(G), finite(gamma), self._L_Y(groups)),
        )
        if self.forced_rho and r >= 1:
            safe = finite(2 * rule1.beta_min(L, G, gamma, rule1.contraction(groups, rule1.best_rho(groups))))
            limit = 2 / max(group.upper for group in groups)
            found = replace(found, beta=self.forced_beta or safe)
            return self._unchecked(found, f"ρ = {self.forced_rho:g} is not below 2/L_Y = {limit:g}")
        if self.forced_beta and least is not None and self.forced_beta <= least:
            return self._unchecked(found, f"β = {self.forced_beta:g} is not above β_min = {least:g}")
        return found

    def _any_beta(self) -> float:
        """Where every β is safe, one whose step is about as long as x, whatever the objective's scale."""
        x, values = self.structure.x, self.structure.problem.values.at(self.start)
        slope = math.hypot(*(np.linalg.norm(values[each]) for each in gradients(self.structure.primal, x.variables)))
        return slope / max(float(np.linalg.norm(x.layout.pack(self.start))), 1.0) or 1.0

    def _unchecked(self, found: Certificate, note: str) -> Certificate:
        beta = self.forced_beta or found.beta
        if beta is None:
            raise NotCertifiable(f"no β can be derived, as {note}", hint="give `--beta` too, or leave `--rho` out")
        return replace(found, level="none", method=self.method, beta=beta, region=None, note=note)

    def _with_published(self, found: Certificate) -> Certificate:
        G, gamma, L_Y = found.constants.G, found.constants.gamma, found.constants.L_Y
        if G is None or not gamma or not L_Y:
            return found
        paper = constants.paper_constants(self.structure, self.responses)
        return replace(found, published=rule1.published(paper, G, gamma, L_Y, self.forced_rho))


def _gamma(groups: list[DualCurvature]) -> float:
    return min((group.gamma for group in groups), default=math.inf)


def _balls(layout: Layout, centre: Array, radius: float, bounds: Bounds) -> dict[Expr, Domain]:
    return {v: bounds.domains[v] & Domain.ball(part, radius) for v, part in layout.unpack(centre).items()}
