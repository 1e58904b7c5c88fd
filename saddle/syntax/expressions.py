"""Syntax trees of expressions to IR."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from lark import Token

from saddle.atoms.arithmetic import Add, Mul, add, add_all, mul, neg
from saddle.atoms.functions import FUNCTIONS, Context, check_size, stack
from saddle.atoms.matmul import matmul
from saddle.atoms.operators import check_broadcast, divide, raise_to, subscript
from saddle.atoms.readouts import Compare
from saddle.atoms.rearrange import transpose
from saddle.atoms.reductions import inner
from saddle.errors import SaddleError, Source, Span, did_you_mean
from saddle.ir.arrays import show_shape
from saddle.ir.expr import Expr
from saddle.ir.leaves import MINUS_ONE, ONE, literal
from saddle.ir.problem import Notation
from saddle.syntax.parser import Node, span_of

MOST_DEPTH = 250
MOST_OPERATIONS = 200_000

RELATIONS = {"≤": "<=", "≥": ">=", "⟨": "<", "⟩": ">"}
_PRODUCTS: dict[str, Callable[[Expr, Expr], Expr]] = {"*": mul, "/": divide, "@": matmul}
_OTHER_NAMES = {
    "ln": "log(x)",
    "tr": "trace(X)",
    "dot": "<a, b>",
    "square": "x^2",
    "pow": "x^p",
    "sum_squares": "sumsq(x)",
}


@dataclass(frozen=True)
class LetFunction:
    parameters: tuple[str, ...]
    body: Node
    calls: dict[tuple[Expr, ...], Expr] = field(default_factory=dict)


class Expressions:
    """Builds expressions in one scope. Each kind of tree has a method of its name."""

    def __init__(self, source: Source, context: Context) -> None:
        self.source, self.context = source, context
        self.notation = Notation()
        self.scope: dict[str, Expr | LetFunction] = {}
        self.used: set[str] = set()
        self.masks: set[Expr] = set()
        self._arguments: dict[str, Expr] = {}
        self._nesting = self._operations = 0

    def span(self, tree: Node | Token) -> Span:
        return span_of(self.source, tree)

    def build(self, tree: Node) -> Expr:
        self._nesting += 1
        self._operations += 1
        try:
            if self._operations > MOST_OPERATIONS:
                raise SaddleError(f"the model expands to more than {MOST_OPERATIONS:,} operations")
            node = None if self._nesting > 2 * MOST_DEPTH else getattr(self, f"_{tree.data}")(*tree.children)
            if node is None or node.depth > MOST_DEPTH:
                raise SaddleError(f"operations nest more than {MOST_DEPTH} deep")
            if node.args:
                self._check_entries(node, tree)
            self.notation.spans.setdefault(node, self.span(tree))
            return node
        except SaddleError as error:
            raise error.at(self.span(tree)) from None
        finally:
            self._nesting -= 1

    def _check_entries(self, node: Expr, tree: Node) -> None:
        check_size(node.shape)
        computed = (part for part in (node, *node.args) if part.args and not part.variables and not part.atom.is_view)
        if not all(np.isfinite(self.context.values[part]).all() for part in computed):
            hint = "look for a division by zero, an overflow, a singular matrix, or a negative root or logarithm"
            raise SaddleError(f"`{self.span(tree).text}` is not finite", hint=hint)

    def _number(self, token: Token) -> Expr:
        value = float(token.replace("−", "-"))
        if math.isinf(value):
            raise SaddleError(f"{token} is too large for floating point")
        return literal(value)

    def _name(self, name: Token) -> Expr:
        if name in self._arguments:
            return self._arguments[name]
        found = self.scope.get(name)
        if isinstance(found, Expr):
            self.used.add(name)
            return found
        if found is None and name == "pi":
            return literal(math.pi)
        if found or name in FUNCTIONS:
            raise SaddleError(f"`{name}` is a function", hint=f"call it, as in `{name}(x)`")
        raise self.undefined(name)

    def undefined(self, name: Token) -> SaddleError:
        hint = did_you_mean(name, [*self._arguments, *self.scope]) if name.isidentifier() else "write powers with `^`"
        hint = hint or "define it first, with `var`, `param`, `data` or `let`"
        return SaddleError(f"`{name}` is not defined", self.span(name), hint)

    def _bracketed(self, tree: Node) -> Expr:
        return self.build(tree)

    def _signed(self, sign: Token, tree: Node) -> Expr:
        return self.build(tree) if sign == "+" else neg(self.build(tree))

    def _sum(self, *children: Any) -> Expr:
        terms = [self.build(children[0])]
        widest = terms[0]
        for sign, tree in zip(children[1::2], children[2::2], strict=True):
            term = self.build(tree)
            widest = self._applied(sign, self._wider, widest, term)
            terms.append(term if sign == "+" else neg(term))
        return add_all(terms)

    def _wider(self, a: Expr, b: Expr) -> Expr:
        check_broadcast(a, b)
        return next((x for x in (a, b) if x.shape == add.shape(a.shape, b.shape)), None) or add(a, b)

    def _applied(self, operator: Token, build: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
        try:
            if operator != "@":
                check_broadcast(a, b)
            return build(a, b)
        except SaddleError as error:
            if operator == "*" and not error.hint and max(a.ndim, b.ndim) > 1:
                error.hint = "`*` is elementwise; the matrix product is `@`"
            raise error.at(self.span(operator)) from None

    def _product(self, *children: Any) -> Expr:
        operators = [*children[1::2], None]
        factors = [self._factor(tree, after == "@") for tree, after in zip(children[::2], operators, strict=True)]
        result = factors[0]
        for operator, factor in zip(children[1::2], factors[1:], strict=True):
            result = self._applied(operator, _PRODUCTS[operator], result, factor)
        return result

    def _factor(self, tree: Node, before_matmul: bool) -> Expr:
        """Directly before `@`, a vector may carry a `'`, which changes nothing."""
        children: list[Any] = tree.children
        if before_matmul and tree.data == "signed":
            return (neg if children[0] != "+" else lambda x: x)(self._factor(children[1], before_matmul))
        if before_matmul and tree.data == "transposed":
            operand = self.build(children[0])
            return operand if operand.ndim < 2 else transpose(operand)
        return self.build(tree)

    def _transposed(self, tree: Node) -> Expr:
        operand = self.build(tree)
        if operand.ndim < 2:
            hint = "on a vector `'` is allowed only directly before `@`; the outer product is `outer(a, b)`"
            raise SaddleError(f"{show_shape(operand.shape)} has no transpose", hint=hint)
        return transpose(operand)

    def _power(self, base: Node, exponent: Node) -> Expr:
        operands = self.build(base), self.build(exponent)
        check_broadcast(*operands)
        return raise_to(*operands, self.context.values)

    def _inner(self, _: Token, left: Node, right: Node, __: Token) -> Expr:
        a, b = self.build(left), self.build(right)
        if a.shape != b.shape:
            raise SaddleError(f"`<a, b>` needs one shape, not {show_shape(a.shape)} and {show_shape(b.shape)}")
        return inner(a, b)

    def _comparison(self, *children: Any) -> Expr:
        result = literal(1)
        for operator, sides in zip(children[1::2], pairwise(map(self.build, children[::2])), strict=True):
            result = mul(result, self._applied(operator, Compare(RELATIONS.get(operator, str(operator))), *sides))
        return result

    def _array(self, *trees: Node) -> Expr:
        items = [self.build(tree) for tree in trees]
        if any(item.variables for item in items) or len({item.shape for item in items}) > 1:
            return stack(self.context, items)
        check_size((len(items), *items[0].shape))
        node = self.context.values.constant("array", np.stack([self.context.values[item] for item in items]))
        self.notation.forms[node] = _listing(min(len(items), 4), "[", ", …]" if items[4:] else "]"), tuple(items[:4])
        return node

    def _subscript(self, tree: Node, *indices: Node) -> Expr:
        return subscript(self.build(tree), tuple(map(self._index, indices)), self.context.values)

    def _index(self, tree: Node) -> Any:
        if tree.data == "name" and tree.children[0] == "None":
            return None
        if tree.data == "slice":
            ends: list[Any] = tree.children
            return slice(*(end and self.context.integer(self.build(end), "an index") for end in ends))
        index = self.build(tree)
        positions = self.context.whole(index, "an index")
        if self.is_mask(index):
            return positions.astype(bool)
        return positions if positions.ndim else int(positions)

    def is_mask(self, node: Expr) -> bool:
        """Whether `node` is a comparison, or made of them by `*` for "and" and `1 -` for "not"."""
        if isinstance(node.atom, Mul):
            return all(map(self.is_mask, node.args))
        if isinstance(node.atom, Add):
            return node.args[0] is ONE and node.args[1].args[:1] == (MINUS_ONE,) and self.is_mask(node.args[1].args[1])
        return isinstance(node.atom, Compare) or node in self.masks

    def _call(self, name: Token, arguments: Node) -> Expr:
        positional, keywords = self.arguments(arguments)
        defined = self.scope.get(name)
        if isinstance(defined, LetFunction):
            if keywords or len(positional) != len(defined.parameters):
                raise SaddleError(f"the call does not match `{name}({', '.join(defined.parameters)})`")
            return self._expand(name, defined, tuple(map(self.build, positional)))
        if name not in FUNCTIONS:
            raise self.unknown_function(name)
        function = FUNCTIONS[name]
        try:
            function.signature.bind(*positional, **keywords)
        except TypeError:
            hint = f"to compare two arrays, use `{name}imum(a, b)`" if name in ("min", "max") else None
            raise SaddleError(f"the call does not match `{function.usage}`", hint=hint) from None
        if "items" not in function.signature.parameters:
            args = tuple(map(self.build, positional))
            node = function.build(self.context, *args, **keywords)
            closing = "".join(f", {key}={value}" for key, value in keywords.items()) + ")"
            self.notation.record(node, _listing(len(args), f"{name}(", closing), args)
            return node
        if positional[0].data != "array":
            raise SaddleError(f"the call does not match `{function.usage}`", hint="list the arrays in square brackets")
        return function.build(self.context, list(map(self.build, positional[0].children)), **keywords)  # type: ignore[arg-type]

    def unknown_function(self, name: Token) -> SaddleError:
        if name in self.scope or name in self._arguments:
            return SaddleError(f"`{name}` is not a function", self.span(name), "index with `[ ]`; multiply with `*`")
        lets = [known for known, meaning in self.scope.items() if isinstance(meaning, LetFunction)]
        hint = f"write `{_OTHER_NAMES[name]}`" if name in _OTHER_NAMES else did_you_mean(name, [*lets, *FUNCTIONS])
        return SaddleError(f"there is no function `{name}`", self.span(name), hint)

    def arguments(self, arguments: Node | None) -> tuple[list[Node], dict[str, int]]:
        """The positional arguments, unbuilt, and the values of the named ones, which are all axes."""
        trees: list[Any] = arguments.children if arguments else []
        named = [tree.children for tree in trees if tree.data == "keyword"]
        keywords = {str(key): self.context.integer(self.build(value), f"`{key}`") for key, value in named}
        if len(keywords) < len(named):
            raise SaddleError("an argument is named twice")
        return [tree for tree in trees if tree.data != "keyword"], keywords

    def _expand(self, name: str, function: LetFunction, args: tuple[Expr, ...]) -> Expr:
        if args not in function.calls:
            outer, self._arguments = self._arguments, dict(zip(function.parameters, args, strict=True))
            node = function.calls[args] = self.build(function.body)
            self._arguments = outer
            self.notation.record(node, _listing(len(args), f"{name}(", ")"), args, str(name))
        return function.calls[args]

    def check_names(self, parameters: tuple[str, ...], body: Node) -> None:
        """Refuses a function body that uses what is not defined yet, which rules out recursion."""
        for tree in body.iter_subtrees():
            name: Any = tree.children[0] if tree.children else None
            if tree.data == "name" and name not in (*parameters, "pi", "None") and name not in self.scope:
                raise self.undefined(name)
            if tree.data == "call" and name not in FUNCTIONS and not isinstance(self.scope.get(name), LetFunction):
                raise self.unknown_function(name)


def _listing(count: int, opening: str, closing: str) -> str:
    return opening + ", ".join(["{}"] * count) + closing
