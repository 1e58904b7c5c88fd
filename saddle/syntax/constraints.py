"""Syntax trees of constraints to IR."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from lark import Token

from saddle.atoms.rearrange import Slice
from saddle.errors import SaddleError
from saddle.ir.expr import Expr
from saddle.ir.leaves import Variable
from saddle.ir.problem import Comparison, Constraint, Membership
from saddle.syntax.expressions import Expressions
from saddle.syntax.trees import Node, parts, relation_of, span_of

Builder = Callable[[Node], Expr]


def read_constraints(trees: Sequence[Node], expressions: Expressions, build_side: Builder) -> list[Constraint]:
    """One constraint for each relation, so that `0 <= x <= 1` gives two."""
    chains = [list(_read(tree, expressions, build_side)) for tree in trees]
    for (before, first), (after, second) in pairwise(zip(trees, chains, strict=True)):
        if len(first) == len(second) == 1 and before.meta.end_line == after.meta.line:
            _refuse_shared_bounds(before, first[0], after, second[0])
    return [constraint for chain in chains for constraint in chain]


def _read(tree: Node, expressions: Expressions, build_side: Builder) -> Iterator[Constraint]:
    span = expressions.span(tree)
    while tree.data == "bracketed":
        (tree,) = parts(tree)
    if tree.data == "membership":
        member, name, arguments = parts(tree)
        positional, axis = expressions.arguments(arguments)
        args = tuple(expressions.constant(arg, "the argument of a set") for arg in positional)
        yield Membership(build_side(member), name.value, args, axis, span)
    elif tree.data == "comparison":
        for operator, (left, right) in zip(parts(tree)[1::2], pairwise(map(build_side, parts(tree)[::2])), strict=True):
            relation = _closed_relation(operator, expressions)
            expressions.joint_shape(operator, left.shape, right.shape)
            yield Comparison(*((right, left) if relation == ">=" else (left, right)), relation == "==", span)
    else:
        hint = "each constraint needs its own `<=`, `>=`, `==` or `in`, as in `x >= 0, y >= 0`"
        if tree.data == "number":
            hint = "a comma ends a constraint: write numbers as `1000` and `0.5`"
        elif span.text[0] in "+-−":
            hint = "a line break ends a constraint; to continue one, end the line above with the operator"
        raise SaddleError(f"`{span.text}` is not a constraint", span, hint)


def _closed_relation(operator: Token, expressions: Expressions) -> str:
    relation = relation_of(operator)
    if relation not in ("<=", ">=", "=="):
        hint = "feasible sets are closed: use `<=`, `>=` or `==`"
        raise SaddleError(f"a constraint cannot use `{relation}`", expressions.span(operator), hint)
    return relation


def _refuse_shared_bounds(before: Node, first: Constraint, after: Node, second: Constraint) -> None:
    """`0 <= x, y <= 1` reads as bounds on both variables, but would give each only one."""
    if not before.data == after.data == "comparison":
        return
    assert isinstance(first, Comparison) and isinstance(second, Comparison)
    relation = relation_of(parts(before)[1])
    if relation == "==" or relation != relation_of(parts(after)[1]):
        return
    sides = [first.left, first.right, second.left, second.right]
    start, x, y, end = sides if relation == "<=" else [sides[1], sides[0], sides[3], sides[2]]
    overlapping = x is y or x in y.args or y in x.args
    if not start.variables and not end.variables and _is_unknown(x) and _is_unknown(y) and not overlapping:
        one, other = (span_of(first.span.source, tree) for tree in (parts(before)[2], parts(after)[0]))
        raise SaddleError(
            f"this bounds `{one.text}` on one side only, and `{other.text}` on the other",
            first.span.through(second.span),
            "repeat both bounds for each variable, or put one-sided bounds on lines of their own",
        )


def _is_unknown(node: Expr) -> bool:
    """Whether `node` is a variable, or some entries of one."""
    return isinstance((node.args[0] if isinstance(node.atom, Slice) else node).atom, Variable)
