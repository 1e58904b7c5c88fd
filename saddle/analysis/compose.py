"""Chains of elementwise atoms as single scalar functions, which SymPy differentiates and subdivision bounds.

Multiplying each link's worst case would make `sigmoid(x)^2` or `exp(-x^2)` look far steeper than they are.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy

from saddle.analysis.budget import check_time
from saddle.analysis.enclose import enclose
from saddle.atoms.arithmetic import Add, mul
from saddle.atoms.elementwise import Elementwise, to_sympy
from saddle.atoms.rearrange import Concat, broadcast, reshape
from saddle.atoms.reductions import Norm, Sum
from saddle.atoms.symbolic import as_one_fraction, from_sympy
from saddle.ir.arrays import Array, times
from saddle.ir.atom import Curvature
from saddle.ir.bounds import Bounds
from saddle.ir.expr import Expr, walk
from saddle.ir.interval import Interval
from saddle.ir.leaves import literal_value, variable
from saddle.ir.values import Values

# Derivatives grow quickly with a formula, so a longer chain is cut into pieces that the chain rule joins.
_LONGEST_CHAIN = 24


@cache
def _slot(position: int) -> tuple[sympy.Symbol, Expr]:
    return sympy.Symbol(f"s{position}"), variable(f"slot{position}", ())


_ARGUMENT = _slot(0)[0]


@dataclass(frozen=True)
class Composed(Elementwise):
    """`formula` of one varying argument, `s0`, and of constants `s1`, `s2` and so on."""

    formula: sympy.Expr

    def evaluate(self, *arrays: Array) -> Array:
        slots = tuple(_slot(i)[1] for i in range(len(arrays)))
        value = Values(dict(zip(slots, arrays, strict=True)))[_spelt_out(self.formula, slots)]
        return np.broadcast_to(value, np.broadcast_shapes(*(array.shape for array in arrays)))

    def symbolic(self, *args: sympy.Expr) -> sympy.Expr:
        return self.formula.xreplace({_slot(i)[0]: arg for i, arg in enumerate(args)})

    def derivative(self, node: Expr, position: int) -> Expr:
        return _applied(_derivative(self.formula), node.args)

    def entries(self, node: Expr, bounds: Bounds) -> Interval:
        found = bounds.entries(_spelt_out(self.formula, node.args))
        forms = _forms(self.formula, len(node.args))
        if not forms:
            return found
        box = tuple((float(side.lo), float(side.hi)) for side in (bounds.entries(arg).hull() for arg in node.args))
        return found & enclose(forms, tuple(_slot(i)[1] for i in range(len(box))), box)

    def l1(self, node: Expr, bounds: Bounds) -> float:
        return bounds.l1(broadcast(_spelt_out(self.formula, node.args), node.shape))

    def l2(self, node: Expr, bounds: Bounds) -> float:
        return bounds.l2(broadcast(_spelt_out(self.formula, node.args), node.shape))

    def second_derivative(self, node: Expr) -> Expr:
        return _applied(_derivative(_derivative(self.formula)), node.args)

    def curvature(self, node: Expr, adjoint: Expr, bounds: Bounds) -> list[Curvature]:
        weight = mul(adjoint, self.second_derivative(node))
        each = bounds.entries(weight) if weight.variables else Interval.point(bounds.values[weight])
        return [Curvature(broadcast(node.args[0], node.shape), each, bounds.l1(weight))]


class _InnerSquare(Composed):
    """The square inside a Radial function, which answers for its curvature."""

    def curvature(self, node: Expr, adjoint: Expr, bounds: Bounds) -> list[Curvature]:
        return []


class Radial(Composed):
    """A function φ of a sum of squares `s = ‖u‖²`, bounded as a function of u.

    Its curvature is `2φ'` across u and `2φ' + 4sφ''` along it. Bounded apart, those two terms would hide that
    `sqrt(s + 1)` is convex.
    """

    def _parts(self, node: Expr) -> tuple[Sum, Expr, Expr]:
        """The sum, u, and the slope in `‖u‖`."""
        summed = node.args[0]
        assert isinstance(summed.atom, Sum)
        slope = _applied(2 * sympy.sqrt(_ARGUMENT) * _derivative(self.formula), node.args)
        return summed.atom, summed.args[0].args[0], slope

    def slopes(self, node: Expr, bounds: Bounds) -> Any:
        summing, u, slope = self._parts(node)
        through_norm = times(bounds.entries(slope).magnitude, bounds.slopes(Norm(summing.axes)(u)))
        return np.minimum(super().slopes(node, bounds), through_norm)

    def lipschitz(self, node: Expr, bounds: Bounds) -> float:
        _, u, slope = self._parts(node)
        return min(super().lipschitz(node, bounds), times(bounds.entries(slope).largest, bounds.lipschitz(u)))

    def curvature(self, node: Expr, adjoint: Expr, bounds: Bounds) -> list[Curvature]:
        (summing, u, _), first = self._parts(node), _derivative(self.formula)
        across, along = (
            summing.spread(node.args[0], mul(adjoint, _applied(formula, node.args)))
            for formula in (2 * first, 2 * first + 4 * _ARGUMENT * _derivative(first))
        )
        return [Curvature(u, bounds.entries(across) | bounds.entries(along), bounds.l1(across) + bounds.l1(along))]


@lru_cache(maxsize=1024)
def _derivative(formula: sympy.Expr) -> sympy.Expr:
    check_time()
    return formula.diff(_ARGUMENT)


@lru_cache(maxsize=1024)
def _spelt_out(formula: sympy.Expr, args: tuple[Expr, ...]) -> Expr:
    return from_sympy(formula, {_slot(i)[0]: arg for i, arg in enumerate(args)})


@lru_cache(maxsize=1024)
def _applied(formula: sympy.Expr, args: tuple[Expr, ...]) -> Expr:
    """An affine formula is spelt out, which keeps what is known of its argument as a matrix."""
    nonlinear = any(part.has(_ARGUMENT) for part in formula.atoms(sympy.Pow, sympy.Function))
    return Expr(Composed(formula), args) if nonlinear or formula.count(_ARGUMENT) > 1 else _spelt_out(formula, args)


@lru_cache(maxsize=1024)
def _forms(formula: sympy.Expr, count: int) -> tuple[Expr, ...]:
    """Equal forms worth subdividing. None is needed if the argument appears once, as intervals are then exact."""
    if formula.count(_ARGUMENT) < 2:
        return ()
    slots = tuple(_slot(i)[1] for i in range(count))
    return tuple(dict.fromkeys(_spelt_out(form, slots) for form in (formula, as_one_fraction(formula))))


@lru_cache(maxsize=256)
def compose(root: Expr) -> Expr:
    """`root`, with each longest chain of elementwise atoms on one argument as one Composed node."""
    chains: dict[Expr, tuple[Expr, int]] = {}
    new: dict[Expr, Expr] = {}
    for node in walk([root], constants=False):
        chain = _chain(node, chains)
        if chain:
            chains[node] = chain
            function = _as_radial(node, _peeled(*chain)[0], new) or _as_function(node, chain[0], new[chain[0]])
            new[node] = broadcast(function, node.shape)
        else:
            new[node] = Expr(node.atom, tuple(new.get(arg, arg) for arg in node.args))
    return new.get(root, root)


def _chain(node: Expr, chains: dict[Expr, tuple[Expr, int]]) -> tuple[Expr, int] | None:
    """The one expression through which `node` varies, and the length of the chain from there."""
    if not isinstance(node.atom, Elementwise) or node.affine:
        return None
    args = [node.args[position] for position in node.varying]
    links = [chains.get(arg, (arg, 0)) for arg in args]
    if len({source for source, _ in links}) > 1:
        links = [_peeled(*link) for link in links]
    length = 1 + sum(length for _, length in links)
    if len({source for source, _ in links}) == 1 and length <= _LONGEST_CHAIN:
        linear_in_source = node.atom.is_linear(node) and not any(arg in chains for arg in args)
        return None if linear_in_source else (links[0][0], length)
    return (args[0], 1) if len(args) == 1 and not node.atom.is_linear(node) else None


def _peeled(source: Expr, length: int) -> tuple[Expr, int]:
    """Steps back through shifts and scalings, so that `(x - 1)^2` and `3 * x` are seen to share `x`."""
    while isinstance(source.atom, Elementwise) and source.atom.is_linear(source) and len(source.varying) == 1:
        source, length = source.args[source.varying[0]], length + 1
    return source, length


def _as_radial(node: Expr, source: Expr, new: dict[Expr, Expr]) -> Expr | None:
    """`node` as a Radial function, if `source` is a sum of squares."""
    squares = _sum_of_squares(new[source])
    if not squares or source.shape != node.shape:
        return None
    summing, u = squares
    function = _as_function(node, source, Expr(summing, (Expr(_InnerSquare(_ARGUMENT**2), (u,)),)))
    return Expr(Radial(function.atom.formula), function.args) if type(function.atom) is Composed else None


def _is_square(node: Expr) -> bool:
    return node.atom == Composed(_ARGUMENT**2) and node.args[0].shape == node.shape


def _sum_of_squares(node: Expr) -> tuple[Sum, Expr] | None:
    """The sum and the u for which a composed `node` is `sum(u^2)`. In `a^2 + b^2`, u is the stack of a and b."""
    if isinstance(node.atom, Sum):
        return (node.atom, node.args[0].args[0]) if _is_square(node.args[0]) else None
    if not isinstance(node.atom, Add):
        return None
    rows = []
    for arg in node.args:
        inner = _sum_of_squares(arg) if isinstance(arg.atom, Add) else None
        if arg.shape != node.shape or not (inner or _is_square(arg)):
            return None
        rows.append(inner[1] if inner else reshape(arg.args[0], (1, *node.shape)))
    return Sum((0,)), Concat(0)(*rows)


def _as_function(node: Expr, source: Expr, argument: Expr) -> Expr:
    check_time()
    links = walk([node], skip={source}, constants=False)
    constants = [arg for link in links for arg in link.args if not arg.variables and literal_value(arg) is None]
    operands = list(dict.fromkeys([source, *constants]))
    formula = to_sympy(node, {operand: _slot(i)[0] for i, operand in enumerate(operands)})
    return _applied(formula, (argument, *operands[1:]))
