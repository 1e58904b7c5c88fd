"""A problem as `min x max y h(x) + <g(x), y> - l(y)`, or the reason why it is not one that Saddle can certify."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from saddle.analysis.budget import budget
from saddle.analysis.curvature import Weighted, hazards
from saddle.analysis.feasible import Entries, feasible_sets
from saddle.analysis.players import Player, player
from saddle.analysis.reach import used_entries
from saddle.analysis.response import Response, responses
from saddle.analysis.split import MOST_EXPANDED_TERMS, NotLinear, split
from saddle.atoms.arithmetic import neg
from saddle.atoms.elementwise import Elementwise
from saddle.atoms.rearrange import Slice, Take
from saddle.errors import NotCertifiable, SaddleError
from saddle.ir.atom import Hazard
from saddle.ir.bounds import Bounds, Domain
from saddle.ir.expr import Expr, walk
from saddle.ir.interval import NONNEGATIVE
from saddle.ir.leaves import name_of
from saddle.ir.problem import Problem
from saddle.sets.box import Box


@dataclass(frozen=True, eq=False)
class Structure:
    """For `max … min` these describe the negated objective. `edges` are the poles and domain ends within the sets."""

    problem: Problem
    x: Player
    g: tuple[Expr, ...]
    y: Player
    bounds: Bounds
    edges: list[tuple[Expr, Hazard]]

    @cached_property
    def responses(self) -> dict[Expr, Response]:
        return responses(self.y, self.problem.values)

    @property
    def has_closed_form(self) -> bool:
        return all(variable in self.responses and self.responses[variable].exact for variable in self.y.variables)

    @property
    def primal(self) -> Weighted:
        """The smooth part of `f(·, y)`."""
        return *self.x.weighted, *zip(self.g, self.y.variables, strict=True)

    @property
    def smooth_functions(self) -> tuple[Expr, ...]:
        return self.x.smooth, *self.g, self.y.smooth

    @cached_property
    def formulas(self) -> dict[str, str]:
        """h, g and l in the modelling language, without constant terms."""
        describe = self.problem.notation.describe
        found = {"h": describe(self.x.written)}
        if self.g:
            found |= {"g": ", ".join(map(describe, self.g)), "l": describe(self.y.written)}
        return found

    @property
    def inner_names(self) -> str:
        return " and ".join(f"`{name_of(variable)}`" for variable in self.y.variables)


def find_structure(problem: Problem) -> Structure:
    sets = feasible_sets(problem)
    try:
        parts = split(neg(problem.objective) if problem.maximise else problem.objective, problem.inner)
    except NotLinear as error:
        names = sorted(error.node.variables & {name_of(variable) for variable in problem.inner})
        fault = f"has over {MOST_EXPANDED_TERMS} terms, too many to prove it" if error.too_large else "is not"
        raise NotCertifiable(
            f"{problem.notation.quote(error.node)} couples the players, but {fault} linear in `{names[0]}`",
            problem.place(error.node),
            f"a term that involves both players must expand to the form `<g({name_of(problem.outer[0])}), {names[0]}>`",
        ) from None
    x = player(problem.outer, parts.h, sets, problem.values)
    y = player(problem.inner, parts.l, sets, problem.values)
    structure = _with_bounds(problem, x, parts.g, y)
    if structure.edges:
        _refuse_unused_domains(structure)
        structure = _with_bounds(problem, _inside(x, structure), parts.g, _inside(y, structure))
    for node, hazard in structure.edges:
        if hazard.kink:
            raise NotCertifiable(
                f"{problem.notation.quote(node)} has a kink inside the feasible set",
                problem.place(node),
                "only a convex `abs` or `norm1` of a variable, added to the objective, may have one; smooth "
                "stand-ins are `softplus`, `huber`, `logsumexp`, `relu(x)^2` and `sqrt(sumsq(x) + 1e-6)`",
            )
    return structure


def _with_bounds(problem: Problem, x: Player, g: tuple[Expr, ...], y: Player) -> Structure:
    domains = {part.variable: part.set.domain() for part in (*x.parts, *y.parts)}
    for part in (*x.parts, *y.parts):
        if part.entropy:
            domains[part.variable] &= Domain(NONNEGATIVE)
    bounds = Bounds(problem.values, domains)
    with budget(problem, share=0.3):
        return Structure(problem, x, g, y, bounds, hazards((x.smooth, *g, y.smooth), bounds))


def _refuse_unused_domains(structure: Structure) -> None:
    """The solver stays where every entry of a logarithm or root is defined, which is wrong if some are left out."""
    problem = structure.problem
    written = walk([problem.objective], constants=False)
    if not any(isinstance(node.atom, Slice | Take) for node in written):
        return
    for node, hazard in structure.edges:
        if isinstance(node.atom, Elementwise) and node.atom.needs_positive and node in written:
            outside = structure.bounds.entries(hazard.edge).lo < 0
            if np.any(outside & ~used_entries(node, problem.objective, problem.values)):
                raise NotCertifiable(
                    f"some entries of {problem.notation.quote(node)} are not used, and may be undefined",
                    problem.place(node),
                    "pick the entries first, as in `log(X[0])`",
                )


def _inside(player: Player, structure: Structure) -> Player:
    """Narrows boxes to where the objective is defined: `log(x - 1)` implies `x >= 1`."""
    parts = {part.variable: part for part in player.parts}
    for node, hazard in structure.edges:
        entrywise = hazard.one_sided and not hazard.kink and isinstance(node.atom, Elementwise)
        entries = entrywise and Entries.of(neg(hazard.edge), structure.problem.values)
        if entries and entries.variable in parts and isinstance(box := parts[entries.variable].set, Box):
            implied = entries.at_most(0.0)
            limits = box.limits & implied.limits if implied else box.limits
            if np.any(limits.lo > limits.hi):
                message = f"{structure.problem.notation.quote(node)} is not defined anywhere in the feasible set"
                raise SaddleError(message, structure.problem.place(node))
            parts[entries.variable] = replace(parts[entries.variable], set=Box.between(box.shape, limits))
    return replace(player, parts=tuple(parts.values()))
