"""Starting points. The solver projects them on the sets."""

import numpy as np

from saddle.analysis.players import Part
from saddle.analysis.structure import Structure
from saddle.atoms.gradients import gradients
from saddle.errors import SaddleError
from saddle.ir.arrays import Array
from saddle.ir.expr import Expr
from saddle.ir.leaves import ONE
from saddle.ir.values import Values
from saddle.sets.box import Box
from saddle.sets.simplex import Simplex

_OFFSET = 0.01
_NUDGES = (1.0, -1.0, 0.1, -0.1, 10.0, -10.0, 1e-3, 1e3)


def starting_point(structure: Structure, convex: bool, seed: int) -> dict[Expr, Array]:
    problem, parts = structure.problem, (*structure.x.parts, *structure.y.parts)
    point = {part.variable: _clipped(part, problem.starts.get(part.variable), structure) for part in parts}
    free = [part for part in parts if part.variable not in problem.starts]
    if not convex:
        random = np.random.default_rng(seed)
        for part in (part for part in free if part in structure.x.parts and not part.entropy):
            offset = _OFFSET * random.standard_normal(part.variable.shape)
            point[part.variable] = _clipped(part, point[part.variable] + offset, structure)
    for node, _ in structure.edges:
        if not _is_smooth_at(node, point, structure):
            movable = [part for part in free if part.variable.variables <= node.variables]
            moves = ({part.variable: _nudged(part, point[part.variable], size) for part in movable} for size in _NUDGES)
            move = next((move for move in moves if _is_smooth_at(node, point | move, structure)), None)
            if move is None:
                message = f"{problem.notation.quote(node)} has no finite slope at the starting point"
                raise SaddleError(message, problem.place(node), "start inside its domain, as in `var x = 1`")
            point |= move
    return point


def is_feasible(part: Part, start: Values, structure: Structure) -> bool:
    """Whether the start is known to need no projection."""
    at_reference = part.entropy is not None and part.variable not in structure.problem.starts
    return isinstance(part.set, Box) or at_reference or np.array_equal(start[part.variable], part.set.member())


def _clipped(part: Part, start: Array | None, structure: Structure) -> Array:
    if start is not None:
        return np.clip(start, part.set.limits.lo, part.set.limits.hi) if isinstance(part.set, Box) else start
    if not part.entropy:
        return part.set.member()
    reference = np.broadcast_to(np.exp(structure.problem.values[part.entropy.origin]), part.variable.shape)
    if isinstance(part.set, Simplex):
        return part.set.total * reference / reference.sum(axis=part.set.axis, keepdims=True)
    return _clipped(part, reference, structure)


def _nudged(part: Part, start: Array, size: float) -> Array:
    """A move of `size` that stays off the far side of a box."""
    if isinstance(part.set, Box):
        limits = part.set.limits
        if part.set.is_everything and start.ndim == 2 and len(start) == len(start.T):
            return start + size * (np.eye(len(start)) + 0.1)
        return np.clip(start + size, (start + limits.lo) / 2, (start + limits.hi) / 2)
    if part.set.domain().symmetric:
        spectrum = part.set.domain().spectrum
        return np.clip(size, spectrum.lo, spectrum.hi / 2) * np.eye(len(start))
    return start if isinstance(part.set, Simplex) else start + size * 0.1


def _is_smooth_at(node: Expr, point: dict[Expr, Array], structure: Structure) -> bool:
    values = structure.problem.values.at(point)
    return all(np.isfinite(values[each]).all() for each in (node, *gradients([(node, ONE)], point)))
