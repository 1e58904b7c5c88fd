"""Calls of runtime functions, such as projections. They exist only in generated code."""

from dataclasses import dataclass

from saddle.ir.arrays import Shape
from saddle.ir.atom import Atom
from saddle.ir.expr import Expr
from saddle.ir.text import Text, call


@dataclass(frozen=True)
class Kernel(Atom):
    """The result has the shape of the first argument."""

    function: str
    keywords: tuple[tuple[str, object], ...]

    def shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def emit(self, node: Expr, *args: Text) -> str:
        return call(self.function, *args, **dict(self.keywords))


def kernel(function: str, *args: Expr, **keywords: object) -> Expr:
    return Kernel(function, tuple(keywords.items()))(*args)
