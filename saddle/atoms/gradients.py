"""Reverse-mode differentiation of the IR, from each atom's pullback."""

from collections.abc import Iterable, Iterator

from saddle.atoms.arithmetic import add_all, is_zero
from saddle.atoms.rearrange import broadcast, reshape
from saddle.atoms.reductions import Sum
from saddle.ir.expr import Expr, walk
from saddle.ir.leaves import ZERO

Seeds = Iterable[tuple[Expr, Expr]]


def adjoints(seeds: Seeds, wrt: frozenset[str], linear_only: bool = False) -> Iterator[tuple[Expr, Expr]]:
    """Each node that depends on `wrt`, outermost first, with the gradient of `Σ <seed, root>` for that node.

    With `linear_only`, nothing is passed on through a nonlinear atom.
    """
    shares: dict[Expr, list[Expr]] = {}
    for root, seed in seeds:
        shares.setdefault(root, []).append(broadcast(seed, root.shape))
    for node in reversed(walk(shares, constants=False)):
        adjoint = add_all(shares.pop(node, []))
        if is_zero(adjoint) or not node.variables & wrt:
            continue
        yield node, adjoint
        if not linear_only or node.atom.is_linear(node):
            for position, arg in enumerate(node.args):
                if arg.variables & wrt:
                    shares.setdefault(arg, []).append(_summed_to(node.atom.pullback(node, adjoint, position), arg))


def gradients(seeds: Seeds, variables: Iterable[Expr]) -> list[Expr]:
    """The gradient of `Σ <seed, root>` for each variable, with the seeds held fixed."""
    variables = list(variables)
    found = dict(adjoints(seeds, frozenset().union(*(variable.variables for variable in variables))))
    return [found.get(variable) or broadcast(ZERO, variable.shape) for variable in variables]


def _summed_to(share: Expr, arg: Expr) -> Expr:
    """Undoes broadcasting: sums `share` over the axes along which `arg` was repeated."""
    if share.shape == arg.shape or is_zero(share):
        return share if share.shape == arg.shape else broadcast(ZERO, arg.shape)
    padded = (1,) * (share.ndim - arg.ndim) + arg.shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != share.shape[axis] or axis < share.ndim - arg.ndim)
    return reshape(Sum(axes)(share), arg.shape)
