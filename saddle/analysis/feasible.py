"""Recognises each variable's constraints as one set with a cheap projection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from saddle.atoms.arithmetic import Add, Mul, Power, neg, sub
from saddle.atoms.functions import checked_axis
from saddle.atoms.gradients import gradients
from saddle.atoms.piecewise import Abs
from saddle.atoms.rearrange import Broadcast, broadcast, transpose
from saddle.atoms.reductions import AlongAxes, Largest, Norm, Sum
from saddle.atoms.spectral import Nuclear
from saddle.errors import Infeasible, NotCertifiable, SaddleError, Span, did_you_mean
from saddle.ir.arrays import Array, show_shape
from saddle.ir.expr import Expr
from saddle.ir.interval import EVERYTHING, NONNEGATIVE, Interval
from saddle.ir.jacobian import Linearisation
from saddle.ir.leaves import ONE, Variable, name_of
from saddle.ir.problem import Comparison, Constraint, Membership, Problem
from saddle.ir.values import Values
from saddle.sets.balls import Ball, ConeInBall, L1Ball, NuclearBall
from saddle.sets.base import ConvexSet
from saddle.sets.box import Box
from saddle.sets.simplex import Simplex
from saddle.sets.symmetric import Symmetric

_ACCEPTED = (
    "a variable can lie in a box (`0 <= x <= 1`), `simplex`, `symmetric`, `psd`, `psd(lo, hi)`, or one ball of "
    "`norm`, `sumsq`, `norm1`, `norminf` or `nuclear`"
)
_SET_NAMES = ["simplex", "symmetric", "psd", "supersymmetric"]


@dataclass(frozen=True, eq=False)
class _Total(ConvexSet):
    """A prescribed sum: half of a simplex."""

    total: float
    axis: int | None


@dataclass(frozen=True)
class Entries:
    """An expression whose entry i is `scale[i] * variable.flat[index[i]] + offset[i]`."""

    variable: Expr
    index: Array
    scale: Array
    offset: Array

    @property
    def zeros(self) -> Array:
        """The value of the variable at which each entry is 0."""
        return -self.offset / self.scale + 0.0

    @staticmethod
    def of(node: Expr, values: Values) -> "Entries | None":
        jacobian = Linearisation(values)[node] if node.affine else None
        block = jacobian and jacobian.selection
        if not block:
            return None
        offset = values.at({block.variable: np.zeros(block.variable.shape)})[node].ravel()
        return Entries(block.variable, block.picks(node.size), np.broadcast_to(block.scale, node.size), offset)

    def at_most(self, limit: Array | float) -> Box | None:
        """The box where no entry exceeds its limit, or None if a constant entry does."""
        room = limit - self.offset
        if np.any((self.scale == 0) & (room < 0)):
            return None
        ends = np.full((2, self.variable.size), [[-math.inf], [math.inf]])
        np.maximum.at(ends[0], self.index, np.where(self.scale < 0, room / self.scale + 0.0, -math.inf))
        np.minimum.at(ends[1], self.index, np.where(self.scale > 0, room / self.scale + 0.0, math.inf))
        return Box.between(self.variable.shape, Interval(*ends.reshape(2, *self.variable.shape)))


def feasible_sets(problem: Problem) -> dict[Expr, ConvexSet]:
    found: dict[Expr, list[tuple[ConvexSet, Span]]] = {each: [] for each in (*problem.outer, *problem.inner)}
    inner = {name_of(variable) for variable in problem.inner}
    for constraint in problem.constraints:
        sides = [constraint.member] if isinstance(constraint, Membership) else [constraint.left, constraint.right]
        names = frozenset().union(*(side.variables for side in sides))
        try:
            if names & inner and names - inner:
                players = f"`{min(names - inner)}` and `{min(names & inner)}`"
                raise SaddleError(f"{players} belong to different players, so no constraint can mention both")
            for variable, piece in _pieces(constraint, problem.values):
                found[variable].append((piece, constraint.span))
        except SaddleError as error:
            raise error.at(constraint.span) from None
    return {variable: _intersection(variable, pieces) for variable, pieces in found.items()}


_Pieces = Iterator[tuple[Expr, ConvexSet]]


def _pieces(constraint: Constraint, values: Values) -> _Pieces:
    return _named(constraint, values) if isinstance(constraint, Membership) else _compared(constraint, values)


def _named(constraint: Membership, values: Values) -> _Pieces:
    variable, name, args = constraint.member, constraint.name, [values[arg] for arg in constraint.args]
    if name not in _SET_NAMES:
        raise SaddleError(f"there is no set `{name}`", hint=did_you_mean(name, _SET_NAMES) or _ACCEPTED)
    if name == "supersymmetric" or not isinstance(variable.atom, Variable):
        raise _no_projection()
    counts = (0, 2) if name == "psd" else (0,)
    if len(args) not in counts or any(arg.ndim for arg in args) or (constraint.axis is not None and name != "simplex"):
        raise SaddleError("write `simplex`, `simplex(axis=k)`, `symmetric`, `psd` or `psd(lo, hi)` with two numbers")
    if name == "simplex":
        axis = None if constraint.axis is None else checked_axis(constraint.axis, variable.ndim)
        yield variable, Box(variable.shape, NONNEGATIVE)
        yield variable, _Total(variable.shape, 1.0, axis if variable.ndim > 1 else None)
    elif variable.ndim != 2 or variable.shape[0] != variable.shape[1]:
        raise SaddleError(f"`{name}` holds square matrices, but `{name_of(variable)}` is {show_shape(variable.shape)}")
    else:
        bounded = Interval(*map(float, args)) if args else NONNEGATIVE
        yield variable, Symmetric(variable.shape, EVERYTHING if name == "symmetric" else bounded)


def _compared(constraint: Comparison, values: Values) -> _Pieces:
    left, right = constraint.left, constraint.right
    excess = sub(left, right)
    if constraint.equality and left.ndim == 2 and transpose(left) is right:
        yield from _named(
            Membership(min(left, right, key=lambda side: side.depth), "symmetric", (), None, constraint.span), values
        )
    elif not constraint.equality:
        yield from _at_most(excess, np.zeros(()), values)
    elif not excess.variables or Entries.of(excess, values):
        yield from _at_most(excess, np.zeros(()), values)
        yield from _at_most(neg(excess), np.zeros(()), values)
    else:
        yield _total(excess, values)


def _peeled(node: Expr, limit: Array, values: Values) -> tuple[Expr, Array, Array]:
    """`node - limit` as `factor * (core - level)`."""
    factor = np.ones(())
    while isinstance(node.atom, Add | Mul | Broadcast) and len(node.varying) == 1:
        constant = next((values[arg] for arg in node.args if not arg.variables), None)
        if isinstance(node.atom, Add):
            limit = limit - constant
        elif constant is not None:
            limit, factor = limit / constant, factor * constant
        node = node.args[node.varying[0]]
    return node, factor, limit


def _at_most(node: Expr, limit: Array, values: Values) -> _Pieces:
    node = broadcast(node, np.broadcast_shapes(node.shape, limit.shape))
    if not node.variables:
        if np.any(values[node] > limit):
            raise Infeasible("this constraint is false")
        return
    if entries := Entries.of(node, values):
        box = entries.at_most(np.broadcast_to(limit, node.shape).ravel())
        if box is None:
            raise Infeasible("no point meets this constraint")
        yield entries.variable, box
        return
    core, factor, level = _peeled(node, limit, values)
    if np.any(factor <= 0):
        raise _no_projection()
    squared = core.atom == Power(2)
    if isinstance(core.atom, Largest) and level.shape in ((), core.shape):
        yield from _at_most(core.args[0], np.expand_dims(level, core.atom.axes) if level.ndim else level, values)
    elif squared or isinstance(core.atom, Abs):
        reach = np.sign(level) * np.sqrt(np.abs(level)) if squared else level
        yield from _at_most(core.args[0], reach, values)
        yield from _at_most(neg(core.args[0]), reach, values)
    else:
        yield _ball(core, level, values)


def _ball(core: Expr, level: Array, values: Values) -> tuple[Expr, ConvexSet]:
    summand = core.args[0] if isinstance(core.atom, Sum) else None
    if summand and (summand.atom == Power(2) or isinstance(summand.atom, Abs)):
        kind, inside = Ball if isinstance(summand.atom, Power) else L1Ball, summand.args[0]
    elif isinstance(core.atom, Norm | Nuclear):
        kind, inside = Ball if isinstance(core.atom, Norm) else NuclearBall, core.args[0]
    else:
        raise _no_projection()
    entries = Entries.of(inside, values)
    whole = entries and entries.variable.shape == inside.shape and np.array_equal(entries.index, np.arange(inside.size))
    if not entries or not whole or np.ptp(entries.scale) or not entries.scale[0] or np.ptp(level):
        raise _no_projection()
    if level.min() < 0:
        raise Infeasible("a norm cannot be negative")
    radius = float(np.sqrt(level.min()) if summand and kind is Ball else level.min()) / abs(float(entries.scale[0]))
    return entries.variable, kind(inside.shape, entries.zeros.reshape(inside.shape), radius, _axis(core))


def _axis(reduction: Expr) -> int | None:
    return reduction.atom.axes[0] if reduction.shape and isinstance(reduction.atom, AlongAxes) else None


def _total(excess: Expr, values: Values) -> tuple[Expr, ConvexSet]:
    core, factor, level = _peeled(excess, np.zeros(()), values)
    if isinstance(core.atom, Sum) and isinstance(core.args[0].atom, Variable) and factor.all() and not np.ptp(level):
        return core.args[0], _Total(core.args[0].shape, float(level.min()), _axis(core))
    jacobian = Linearisation(values)[excess] if excess.affine and excess.size == 1 else None
    if jacobian and len(jacobian.variables) == 1:
        (variable,) = jacobian.variables
        weights = values[gradients([(excess, ONE)], [variable])[0]]
        if weights.all() and not np.ptp(weights):
            offset = values.at({variable: np.zeros(variable.shape)})[excess]
            return variable, _Total(variable.shape, -offset.item() / float(weights.flat[0]), None)
    raise _no_projection()


def _no_projection() -> NotCertifiable:
    return NotCertifiable("this constraint has no cheap projection", hint=_ACCEPTED)


def _intersection(variable: Expr, pieces: list[tuple[ConvexSet, Span]]) -> ConvexSet:
    if not pieces:
        return Box(variable.shape)
    lines = sorted({span.line for _, span in pieces})
    subject = f"the constraints on `{name_of(variable)}` (line{'s' * bool(lines[1:])} {', '.join(map(str, lines))})"
    limits, eigenvalues, others = EVERYTHING, None, list[ConvexSet]()
    for piece, _ in pieces:
        if isinstance(piece, Box):
            limits &= piece.limits
        elif isinstance(piece, Symmetric):
            eigenvalues = piece.eigenvalues & (eigenvalues or EVERYTHING)
        elif not any(isinstance(piece, _Total) and vars(piece) == vars(other) for other in others):
            others.append(piece)
    if any(np.any(ends.lo > ends.hi) for ends in (limits, eigenvalues or EVERYTHING)):
        raise Infeasible(f"no point meets {subject}", pieces[-1][1])
    if len(others) == 1 and isinstance(others[0], _Total) and np.all(limits.lo == 0):
        if others[0].total < 0:
            raise Infeasible(f"no point meets {subject}", pieces[-1][1])
        total, axis = others[0].total, others[0].axis
        others = [Simplex(variable.shape, total, axis) if total else Box(variable.shape, Interval(0.0, 0.0))]
    others += [Symmetric(variable.shape, eigenvalues)] if eigenvalues else []
    box = Box.between(variable.shape, limits)
    if not any(isinstance(other, _Total) for other in others):
        needed = others if any(_contains(box, other) for other in others) else [*others, box]
        if len(needed) == 1:
            return needed[0]
        ball = needed[0]
        if (
            len(needed) == 2
            and type(ball) is Ball
            and ball.axis is None
            and not ball.centre.any()
            and needed[1].is_cone
        ):
            return ConeInBall(variable.shape, needed[1], ball)
    raise NotCertifiable(f"{subject} have no cheap joint projection", pieces[-1][1], _ACCEPTED)


def _contains(box: Box, other: ConvexSet) -> bool:
    entries = other.domain().entries
    return bool(np.all(box.limits.lo <= entries.lo) and np.all(entries.hi <= box.limits.hi))
