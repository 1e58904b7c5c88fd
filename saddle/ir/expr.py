"""The one node type of the IR, and walks over its graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from saddle.ir.arrays import Shape

if TYPE_CHECKING:
    from saddle.ir.atom import Atom

_interned: WeakValueDictionary[tuple[Atom, tuple[Expr, ...]], Expr] = WeakValueDictionary()


class Expr:
    """An atom applied to arguments. Equal expressions are one object, so sharing is free and `is` compares them.

    Nodes hold no arrays: a constant is a name and a shape, so what is derived from a node holds for any data.
    """

    __slots__ = ("__weakref__", "affine", "args", "atom", "depth", "shape", "size", "variables")

    atom: Atom
    args: tuple[Expr, ...]
    shape: Shape
    size: int
    depth: int
    variables: frozenset[str]
    affine: bool

    def __new__(cls, atom: Atom, args: tuple[Expr, ...] = ()) -> Expr:
        node = _interned.get((atom, args))
        if node is None:
            node = super().__new__(cls)
            node.atom, node.args = atom, args
            node.shape = atom.shape(*(arg.shape for arg in args))
            node.size = math.prod(node.shape)
            node.depth = 1 + max((arg.depth for arg in args), default=0)
            node.variables = atom.own_variables().union(*(arg.variables for arg in args))
            node.affine = not node.variables or (atom.is_linear(node) and all(arg.affine for arg in args))
            _interned[atom, args] = node
        return node

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def varying(self) -> list[int]:
        """The positions of the arguments that depend on a variable."""
        return [position for position, arg in enumerate(self.args) if arg.variables]

    def __repr__(self) -> str:
        return f"{self.atom}{list(self.args) or ''}"


def walk(roots: Iterable[Expr], skip: Container[Expr] = (), constants: bool = True) -> list[Expr]:
    """The nodes under `roots`, each after its arguments, without entering `skip`."""
    order: dict[Expr, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order[node] = None
        elif node not in order and node not in skip and (constants or node.variables):
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return list(order)


def rewrite(root: Expr, rule: Callable[[Expr, tuple[Expr, ...]], Expr | None]) -> Expr:
    """Rebuild the varying part of `root` from the leaves up. `rule` gets a node and its new arguments."""
    new: dict[Expr, Expr] = {}
    for node in walk([root], constants=False):
        args = tuple(new.get(arg, arg) for arg in node.args)
        new[node] = rule(node, args) or (node if args == node.args else node.atom(*args))
    return new.get(root, root)


def substitute(root: Expr, replacements: dict[Expr, Expr]) -> Expr:
    return rewrite(root, lambda node, _: replacements.get(node))
