"""Atoms for constants and outputs. They have no derivative, so an objective cannot apply them to a variable."""

import operator
from dataclasses import dataclass

import numpy as np

from saddle.atoms.elementwise import Elementwise
from saddle.errors import SaddleError
from saddle.ir.arrays import Array, Shape, show_shape
from saddle.ir.atom import Atom
from saddle.ir.expr import Expr
from saddle.ir.text import Text, call
from saddle.runtime.rank_one import rank1

_RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


class Readout(Atom):
    def emit(self, node: Expr, *args: Text) -> str:
        return call(self.name, *args)


@dataclass(frozen=True)
class Compare(Readout, Elementwise):
    relation: str
    takes_numbers = True

    def evaluate(self, *arrays: Array) -> Array:
        return getattr(operator, _RELATIONS[self.relation])(*arrays) * 1.0

    def emit(self, node: Expr, *args: Text) -> str:
        return f"({self.describe(node, *args)}).to(dtype)"

    def describe(self, node: Expr, *args: Text) -> str:
        return Text(f"{args[0]:sum} {self.relation} {args[1]:sum}", "comparison")


class Quotient(Readout, Elementwise):
    """Exact division. Multiplying by a reciprocal instead could make `49 / 49` miss 1."""

    name = "divide"

    def emit(self, node: Expr, *args: Text) -> str:
        return Text(f"{args[0]:product} / {args[1]:power}", "product")

    describe = emit


class Raised(Readout, Elementwise):
    """A power whose exponent is an array."""

    name = "power"

    def emit(self, node: Expr, *args: Text) -> str:
        return call("torch.pow", *args)

    def describe(self, node: Expr, *args: Text) -> str:
        return Text(f"{args[0]:atom}^{args[1]:atom}", "power")


class Standardize(Readout):
    name = "standardize"

    def shape(self, *shapes: Shape) -> Shape:
        if len(shapes[0]) not in (1, 2) or shapes[0][0] < 2:
            raise SaddleError(f"`standardize` needs a table with at least two rows, not {show_shape(shapes[0])}")
        return shapes[0]

    def evaluate(self, *arrays: Array) -> Array:
        # Subtracting the first row first makes a constant column exactly zero.
        centred = arrays[0] - arrays[0][0]
        centred -= centred.mean(axis=0)
        deviation = np.sqrt(np.einsum("i...,i...->...", centred, centred) / (len(centred) - 1))
        centred /= np.where(deviation > 0, deviation, 1)
        return centred


class RankOne(Readout):
    name = "rank1"

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0][:1]

    def evaluate(self, *arrays: Array) -> Array:
        return rank1(arrays[0])
