"""The leaves of an expression: numbers, named constants and variables."""

from dataclasses import dataclass

import numpy as np

from saddle.ir.arrays import Array, Shape
from saddle.ir.atom import Atom
from saddle.ir.expr import Expr
from saddle.ir.text import Text


@dataclass(frozen=True)
class Literal(Atom):
    value: float

    def shape(self, *shapes: Shape) -> Shape:
        return ()

    def evaluate(self, *arrays: Array) -> Array:
        return np.asarray(self.value)

    def emit(self, node: Expr, *args: Text) -> str:
        return Text(repr(self.value).removesuffix(".0"), "product" if self.value < 0 else "atom")

    def describe(self, node: Expr, *args: Text) -> str:
        return Text(f"{self.value:.6g}", "product" if self.value < 0 else "atom")


@dataclass(frozen=True)
class Named(Atom):
    label: str
    dims: Shape

    def shape(self, *shapes: Shape) -> Shape:
        return self.dims

    def describe(self, node: Expr, *args: Text) -> str:
        return self.label


@dataclass(frozen=True)
class Constant(Named):
    """An array whose entries are kept in `Values`. `serial` tells apart those that share a label."""

    serial: int


@dataclass(frozen=True)
class Variable(Named):
    def own_variables(self) -> frozenset[str]:
        return frozenset([self.label])

    def is_linear(self, node: Expr) -> bool:
        return True


def literal(value: float) -> Expr:
    return Expr(Literal(float(value) + 0.0))


def literal_value(node: Expr) -> float | None:
    return node.atom.value if isinstance(node.atom, Literal) else None


def variable(name: str, shape: Shape) -> Expr:
    return Expr(Variable(name, shape))


def name_of(leaf: Expr) -> str:
    assert isinstance(leaf.atom, Named)
    return leaf.atom.label


ZERO, ONE, MINUS_ONE = literal(0), literal(1), literal(-1)
