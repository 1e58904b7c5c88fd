"""A model's syntax tree and its inputs to a Problem."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from lark import Token

from saddle.atoms.arithmetic import add
from saddle.atoms.functions import FUNCTIONS, Context
from saddle.atoms.operators import check_broadcast
from saddle.atoms.readouts import Readout
from saddle.atoms.rearrange import reshape
from saddle.data import as_dataset
from saddle.errors import SaddleError, Source, Span, did_you_mean
from saddle.ir.arrays import Array, show_shape
from saddle.ir.expr import Expr, walk
from saddle.ir.leaves import Variable, literal, name_of, variable
from saddle.ir.problem import Comparison, Constraint, Membership, Problem
from saddle.ir.values import Values
from saddle.syntax.arrays import fit_dims, load_data
from saddle.syntax.expressions import RELATIONS, Expressions, LetFunction
from saddle.syntax.parser import Node, parse_text, source_of


def input_names(tree: Node) -> dict[str, str]:
    """The kind, `data` or `param`, of each name that a caller can give a value to."""
    statements: list[Any] = tree.children
    return {str(each.children[0]): str(each.data) for each in statements if each.data in ("data", "param")}


def lower(tree: Node, source: Source, folder: Path, inputs: Mapping[str, object], seed: int) -> Problem:
    """Runs the statements. A `data` input is an array or a path; a `param` input is an array or an expression."""
    known = input_names(tree)
    for name in inputs:
        if name not in known:
            raise SaddleError(f"the model has no `data` or `param` called `{name}`", hint=did_you_mean(name, [*known]))
    statements = _Statements(source, folder, inputs, seed)
    children: list[Any] = tree.children
    for statement in children:
        try:
            getattr(statements, statement.data)(*statement.children)
        except SaddleError as error:
            raise error.at(statements.expressions.span(statement)) from None
    return statements.finish()


class _Statements:
    """Each kind of statement has a method of its name."""

    def __init__(self, source: Source, folder: Path, inputs: Mapping[str, object], seed: int) -> None:
        self.values = Values()
        self.context = Context(self.values, seed)
        self.expressions = Expressions(source, self.context)
        self.folder, self.inputs = folder, inputs
        self.files: list[Path] = []
        self.places: dict[str, Span] = {}
        self.variables: dict[str, Expr] = {}
        self.starts: dict[Expr, Array] = {}
        self.outputs: dict[str, Expr] = {}
        self.conditions: list[Constraint] = []
        self.header: tuple[list[Token], list[Token], bool, Expr, Span] | None = None

    def _define(self, name: Token, meaning: Expr | LetFunction) -> None:
        span = self.expressions.span(name)
        if name in self.places:
            raise SaddleError(f"`{name}` is already defined, on line {self.places[name].line}", span)
        if not name.isidentifier() or name == "None":
            raise SaddleError(f"`{name}` cannot be a name", span)
        self.places[str(name)], self.expressions.scope[str(name)] = span, meaning

    def _constant(self, tree: Node, role: str) -> tuple[Expr, Array]:
        node = self.expressions.build(tree)
        try:
            return node, self.context.constant(node, role)
        except SaddleError as error:
            raise error.at(self.expressions.span(tree)) from None

    def param(self, name: Token, tree: Node) -> None:
        given = self.inputs.get(name)
        if isinstance(given, str):
            own, self.expressions.source = self.expressions.source, source_of(f"the value of {name}", given)
            node, array = self._constant(parse_text(self.expressions.source, "expr"), "a `param`")
            self.expressions.source = own
        elif given is None:
            node, array = self._constant(tree, "a `param`")
        else:
            node, array = literal(0), as_dataset(name, given).values
        leaf = self.values.constant(str(name), array)
        if self.expressions.is_mask(node):
            self.expressions.masks.add(leaf)
        self._define(name, leaf)

    def data(self, name: Token, dims: Node | None, path: Token | None, *selectors: Node) -> None:
        written = self.folder / path[1:-1] if path else None
        array, origin = load_data(name, self.inputs.get(name), written, selectors)
        self.files += [each for each in (written, origin) if isinstance(each, Path)]
        trees: list[Any] = dims.children if dims else []
        array = fit_dims(array, len(trees) if dims else None, origin)
        for axis, (tree, size) in enumerate(zip(trees, array.shape, strict=False)):
            if tree.data == "name" and tree.children[0] not in self.places:
                self._define(tree.children[0], self.values.constant(str(tree.children[0]), float(size)))
            elif (wanted := self.context.integer(self.expressions.build(tree), "a size")) != size:
                span = self.expressions.span(tree)
                counted = ("rows", "columns")[axis] if array.ndim <= 2 else f"entries along axis {axis}"
                set_by = f", as set on line {self.places[span.text].line}" if span.text in self.places else ""
                needed = f"`{span.text}` is {wanted}{set_by}" if tree.data != "number" else f"the model needs {wanted}"
                raise SaddleError(f"{origin} has {size} {counted}, but {needed}", span)
        self._define(name, self.values.constant(str(name), array))

    def var(self, name: Token, dims: Node | None, start: Node | None) -> None:
        sizes: list[Any] = dims.children if dims else []
        node = variable(str(name), self.context.dims(*map(self.expressions.build, sizes)))
        if start:
            _, array = self._constant(start, "a starting point")
            try:
                self.starts[node] = np.broadcast_to(array, node.shape)
            except ValueError:
                shapes = f"`{name}` is {show_shape(node.shape)}, but its starting point is {show_shape(array.shape)}"
                raise SaddleError(shapes, self.expressions.span(start), "give sizes as in `var x[3]`") from None
        self._define(name, node)
        self.variables[str(name)] = node

    def let(self, name: Token, tree: Node) -> None:
        node = self.expressions.build(tree)
        self.expressions.notation.record(node, str(name), name=str(name))
        self._define(name, node)

    def function(self, name: Token, names: Node, body: Node) -> None:
        parameters = tuple(map(str, names.children))
        if len(set(parameters)) < len(parameters):
            raise SaddleError(f"`{name}` names one argument twice", self.expressions.span(names))
        self.expressions.check_names(parameters, body)
        self._define(name, LetFunction(parameters, body))

    def problem(self, sense: Token, first: Node, _: Token | None, second: Node | None, tree: Node) -> None:
        if self.header:
            raise SaddleError(f"a model has one problem, and this one's is on line {self.header[4].line}")
        outer: list[Any] = first.children
        inner: list[Any] = second.children if second else []
        for position, name in enumerate([*outer, *inner]):
            span = self.expressions.span(name)
            if name in [*outer, *inner][:position]:
                raise SaddleError(f"`{name}` is named twice", span, "each variable belongs to one player")
            if name in self.variables:
                continue
            if name in FUNCTIONS or isinstance(self.expressions.scope.get(name), LetFunction):
                hint = f"name the variables before the objective, as in `{sense} x {name}(x)`"
                raise SaddleError(f"`{name}` is a function, where a variable was expected", span, hint)
            if name in self.places:
                raise SaddleError(f"`{name}` is not a variable: see line {self.places[name].line}", span)
            self.var(name, None, None)
        objective = self._differentiable(tree)
        if objective.size != 1:
            hint = "reduce it with `sum`, `mean`, `sumsq` or `<a, b>`"
            message = f"the objective must be a scalar, not {show_shape(objective.shape)}"
            raise SaddleError(message, self.expressions.span(tree), hint)
        self.header = outer, inner, sense == "max", reshape(objective, ()), self.expressions.span(tree)

    def _differentiable(self, tree: Node) -> Expr:
        top = self.expressions.build(tree)
        for node in walk([top], constants=False):
            if isinstance(node.atom, Readout):
                span = self.expressions.notation.spans.get(node, self.expressions.span(tree))
                raise SaddleError(f"`{span.text}` is allowed only on constants and in outputs", span)
        return top

    def constraints(self, *trees: Node) -> None:
        if not self.header:
            raise SaddleError("constraints follow the problem", hint="write `min` or `max` and the objective first")
        for before, after in pairwise(trees):
            self._refuse_shared_bounds(before, after)
        for tree in trees:
            span, children = self.expressions.span(tree), list[Any](tree.children)
            while tree.data == "bracketed":
                tree, children = children[0], children[0].children
            if tree.data == "membership":
                positional, keywords = self.expressions.arguments(children[2])
                if set(keywords) - {"axis"}:
                    raise SaddleError("the only named argument of a set is `axis`", span)
                args = tuple(self._constant(arg, "the argument of a set")[0] for arg in positional)
                member = self._differentiable(children[0])
                self.conditions.append(Membership(member, str(children[1]), args, keywords.get("axis"), span))
            elif tree.data == "comparison":
                sides = pairwise(map(self._differentiable, children[::2]))
                self.conditions += [self._compared(*pair, span) for pair in zip(children[1::2], sides, strict=True)]
            else:
                hint = "each constraint needs its own `<=`, `>=`, `==` or `in`, and a line break ends one"
                raise SaddleError(f"`{span.text}` is not a constraint", span, hint)

    def _compared(self, operator: Token, sides: tuple[Expr, Expr], span: Span) -> Comparison:
        relation = RELATIONS.get(operator, operator)
        if relation not in ("<=", ">=", "=="):
            hint = "feasible sets are closed: use `<=`, `>=` or `==`"
            raise SaddleError(f"a constraint cannot use `{relation}`", self.expressions.span(operator), hint)
        try:
            check_broadcast(*sides)
            add.shape(*(side.shape for side in sides))
        except SaddleError as error:
            raise error.at(span) from None
        return Comparison(*(sides[::-1] if relation == ">=" else sides), relation == "==", span)

    def _refuse_shared_bounds(self, before: Node, after: Node) -> None:
        """`0 <= x, y <= 1` reads as bounds on both variables, but would give each only one."""
        first, second = self.expressions.span(before), self.expressions.span(after)
        if first.line != second.line or not before.data == after.data == "comparison":
            return
        parts: list[Any] = [*before.children, *after.children]
        if len(parts) != 6 or parts[1] != parts[4] or parts[1] == "==":
            return
        lo, x, y, hi = (self.expressions.build(parts[i]) for i in (0, 2, 3, 5))
        if not lo.variables | hi.variables and x is not y and all(isinstance(v.atom, Variable) for v in (x, y)):
            hint = "repeat both bounds for each variable, or put one-sided bounds on lines of their own"
            message = f"this bounds `{name_of(x)}` on one side only, and `{name_of(y)}` on the other"
            raise SaddleError(message, Span(first.source, first.start, second.end), hint)

    def output(self, name: Token, tree: Node) -> None:
        used = set(self.expressions.used)
        self.outputs[str(name)] = self.expressions.build(tree)
        self.expressions.used = used
        self._define(name, self.outputs[name])

    def finish(self) -> Problem:
        if not self.header:
            source = self.expressions.source
            hint = "state it as in `min x max y  x^2 + x*y - y^2`"
            raise SaddleError("the model has no problem to solve", Span(source, 0, 1), hint)
        outer, inner, maximise, objective, span = self.header
        for name in self.variables:
            if name not in [*outer, *inner]:
                raise SaddleError(f"`{name}` belongs to no player", self.places[name], "name it after `min` or `max`")
        for token in [*outer, *inner]:
            if token not in self.expressions.used:
                hint = "the names after `min` and `max` are the variables; the objective comes after them"
                raise SaddleError(f"the variable `{token}` is never used", self.expressions.span(token), hint)
        return Problem(
            objective,
            tuple(self.variables[name] for name in outer),
            tuple(self.variables[name] for name in inner),
            maximise,
            tuple(self.conditions),
            self.starts,
            self.outputs,
            self.values,
            self.expressions.notation,
            span,
            tuple(self.files),
        )
