"""Words for why a model gets no certificate, or a weaker one, pointing at the term to blame."""

import math

from saddle.analysis.compose import compose
from saddle.analysis.curvature import Hessian
from saddle.analysis.structure import Structure
from saddle.errors import NotCertifiable
from saddle.ir.bounds import Bounds
from saddle.ir.leaves import name_of


def refuse_dual(structure: Structure, concave: bool) -> NotCertifiable:
    """For an l that is not known to be convex or, if the objective is `concave`, not strongly so."""
    problem, y = structure.problem, structure.y
    shape, sign = ("convex", "+") if problem.maximise else ("concave", "-")
    if concave:
        weak = [group for group in y.groups() if not any(part.entropy for part in group.parts)] or [y]
        flat = min(weak, key=lambda group: Hessian(group.weighted, group.variables, structure.bounds).lower())
        name = name_of(flat.variables[0])
        return NotCertifiable(
            f"the objective is {shape} in `{name}`, but not known to be strongly {shape}",
            problem.place(flat.terms[0].node) if flat.terms and flat.terms[0].node.args else problem.span,
            f"add a term such as `{sign} 0.01 * sumsq({name})`, or on a simplex `{sign} 0.01 * kl({name}, q)`",
        )
    curved = [term for term in y.terms if term.node.args]
    wrong = (t for t in curved if not Hessian(((t.node, t.weight),), y.variables, structure.bounds).is_convex())
    node = next(wrong, curved[0]).node
    name = min(node.variables)
    return NotCertifiable(
        f"the objective is not known to be {shape} in `{name}`, because of {problem.notation.quote(node)}",
        problem.place(node),
        f"the inner player's own terms must be strongly {shape}, as `{sign}sumsq({name})` is: check this one's sign",
    )


def why_not_global(structure: Structure, responses: Bounds, dual_is_global: bool) -> str:
    notation = structure.problem.notation
    if structure.edges:
        node = structure.edges[0][0]
        bound = (
            "`psd(lo, hi)` with lo > 0" if node.args[0].ndim == 2 and node.atom.name in ("inv", "logdet") else "a box"
        )
        return f"the feasible set reaches the edge of the domain of {notation.quote(node)}; {bound} can keep it away"
    if not dual_is_global:
        return f"the curvature in {structure.inner_names} has no bounds on its whole set; bound it to get `proved`"
    x = structure.x
    steep = [g for g in structure.g if responses.lipschitz(compose(g)) == math.inf]
    curved = [t.node for t in x.terms if Hessian(((t.node, t.weight),), x.variables, responses).upper() == math.inf]
    culprit = next(iter([*steep, *curved, *structure.g]), x.smooth)
    free = [name_of(v) for v in x.variables if v.variables <= culprit.variables and responses.l2(v) == math.inf]
    reason = f"the {'slope' if steep else 'curvature'} of {notation.quote(culprit)} has no bound on the whole set"
    return (
        f"{reason}; a box or ball on {' and '.join(f'`{name}`' for name in free)} would give `proved`"
        if free
        else reason
    )
