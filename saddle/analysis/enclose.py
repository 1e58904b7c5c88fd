"""The range of a scalar function over a box, by interval subdivision. Every bound returned is sound."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from saddle.analysis.budget import check_time
from saddle.atoms.arithmetic import Add, Mul, Power
from saddle.atoms.elementwise import Elementwise
from saddle.ir.arrays import Array
from saddle.ir.expr import Expr, walk
from saddle.ir.interval import EVERYTHING, UNIT, Interval
from saddle.ir.leaves import literal_value

_ROUNDS = 24
_MOST_CELLS = 4096
_ACCURACY = 2e-3
# Beyond this, times the size of the function's own numbers, an infinite side is bounded by its orders of growth.
_FAR = 1e3
_DECAY_ORDER = 16.0

Box = tuple[tuple[float, float], ...]


@lru_cache(maxsize=1024)
def enclose(forms: tuple[Expr, ...], slots: tuple[Expr, ...], box: Box) -> Interval:
    """Bounds a function of the scalars `slots`, given in several equal `forms`. The first slot is its argument."""
    check_time()
    function = _Function(forms, slots)
    (lo, hi), rest = box[0], box[1:]
    pieces = []
    sizes = [abs(size) for size in (*function.numbers, *(end for side in box for end in side)) if 0 < abs(size) < 1e50]
    far = _FAR * max((1.0, *sizes, *(size**-1 for size in sizes if size > 1e-50)))
    for sign, end in ((-1, lo), (1, hi)):
        if math.isinf(end):
            pieces.append(function.tail(sign, far, [Interval(*side) for side in rest]))
    if all(math.isfinite(end) for side in rest for end in side) and max(lo, -far * 1e50) <= min(hi, far * 1e50):
        finite = np.array([(-far if math.isinf(lo) else lo, far if math.isinf(hi) else hi), *rest])
        needed = [
            sign for sign in (-1, 1) if not any((piece.lo, piece.hi)[sign > 0] == sign * math.inf for piece in pieces)
        ]
        ends = [sign * (_largest(function, finite, sign) if sign in needed else math.inf) for sign in (-1, 1)]
        return reduce(Interval.__or__, pieces, Interval(*ends))
    return EVERYTHING


def _largest(function: "_Function", box: Array, sign: int) -> float:
    """An upper bound on `sign * function`: cells are split until none can much beat the best value seen."""
    cells, settled, attained = box[None], -math.inf, -math.inf
    splittable = np.flatnonzero(box[:, 0] < box[:, 1])
    for round_ in range(_ROUNDS):
        # The second half of the batch is each cell's middle, whose value the function attains.
        batch = np.concatenate([cells, np.repeat(cells.mean(axis=2, keepdims=True), 2, axis=2)])
        found = function.over([Interval(side[:, 0], side[:, 1]) for side in batch.swapaxes(0, 1)])
        found = found if sign > 0 else -found
        tops = np.broadcast_to(found.hi, len(batch))[: len(cells)]
        attained = max(attained, np.broadcast_to(found.lo, len(batch))[len(cells) :].max())
        open_ = tops > attained + _ACCURACY * abs(attained) if attained > -math.inf else np.ones(len(cells), bool)
        settled = max(settled, tops[~open_].max(initial=-math.inf))
        pieces = min(_MOST_CELLS // max(open_.sum(), 1), 64 if len(splittable) == 1 else 8)
        if not open_.any() or pieces < 2 or not len(splittable):
            break
        cells = _divided(cells[open_], splittable[round_ % len(splittable)], pieces)
    return float(max(settled, tops.max()))


def _divided(cells: Array, side: int, pieces: int) -> Array:
    """Cuts evenly near 0 and geometrically far from it. Neighbours share their ends exactly."""
    lo, hi = cells[:, side, :1], cells[:, side, 1:]
    cuts = np.sinh(np.arcsinh(lo) + (np.arcsinh(hi) - np.arcsinh(lo)) * np.linspace(0, 1, pieces + 1)[1:-1])
    cuts = np.hstack([lo, np.maximum.accumulate(np.clip(cuts, lo, hi), axis=1), hi])
    finer = np.repeat(cells, pieces, axis=0)
    finer[:, side, 0], finer[:, side, 1] = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
    return finer


@dataclass(frozen=True)
class _Growth:
    """A quantity that is `factor * t^order` for every large t, with its factor somewhere in an interval."""

    factor: Interval
    order: float = 0.0

    def at_order(self, order: float, far: float) -> Interval:
        """The factor, had the order been `order`, for t from `far` on."""
        return self.factor * Interval(far, math.inf) ** (self.order - order) if order != self.order else self.factor


class _Function:
    def __init__(self, forms: tuple[Expr, ...], slots: tuple[Expr, ...]) -> None:
        self.forms, self.slots = forms, slots
        nodes = walk(forms, skip=slots)
        self.steps = [(node, node.atom) for node in nodes if isinstance(node.atom, Elementwise)]
        numbers = {node: literal_value(node) for node in nodes}
        self.literals = {node: Interval.point(value) for node, value in numbers.items() if value is not None}
        self.numbers = [point.lo for point in self.literals.values()]

    def over(self, sides: list[Interval]) -> Interval:
        known = self.literals | dict(zip(self.slots, sides, strict=True))
        for node, atom in self.steps:
            known[node] = atom.interval(*(known[arg] for arg in node.args))
        return reduce(Interval.__and__, (known[form] for form in self.forms), EVERYTHING)

    def tail(self, sign: int, far: float, rest: list[Interval]) -> Interval:
        """The range while the argument is `sign * t` with t from `far` on."""
        known = {
            node: _Growth(side) for node, side in (*self.literals.items(), *zip(self.slots[1:], rest, strict=True))
        }
        known[self.slots[0]] = _Growth(Interval.point(float(sign)), 1.0)
        for node, atom in self.steps:
            known[node] = _grown(atom, [known[arg] for arg in node.args], far)
        return reduce(Interval.__and__, (known[form].at_order(0.0, far) for form in self.forms), EVERYTHING)


def _grown(atom: Elementwise, args: list[_Growth], far: float) -> _Growth:
    first = args[0]
    if isinstance(atom, Add):
        order = max(arg.order for arg in args)
        return _Growth(first.at_order(order, far) + args[1].at_order(order, far), order)
    if isinstance(atom, Mul):
        return _Growth(first.factor * args[1].factor, first.order + args[1].order)
    if isinstance(atom, Power):
        return _Growth(first.factor**atom.exponent, first.order * atom.exponent)
    reach = first.at_order(0.0, far)
    if first.order > 0 and reach.mignitude * first.order >= _DECAY_ORDER and np.sign(reach.lo) in atom.decays:
        # From `far` on, exp(-|u|) falls faster than t to this order rises.
        at_far = Interval.point(-reach.mignitude).increasing(np.exp) * Interval.point(far) ** _DECAY_ORDER
        return _Growth(at_far * UNIT, -_DECAY_ORDER)
    if first.order > 0 and reach.lo >= 1 and atom.at_most_linear:
        return _Growth(first.factor * Interval(0.0, 2.0), first.order)
    return _Growth(atom.interval(*(arg.at_order(0.0, far) for arg in args)))
