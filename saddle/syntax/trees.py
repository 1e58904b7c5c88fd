"""Syntax trees, and where they lie in the text."""

from typing import Any

from lark import Token, Tree

from saddle.errors import Source, Span

Node = Tree[Token]

SELECTORS = ["columns", "except", "key"]
_RELATIONS = {"≤": "<=", "≥": ">=", "≠": "!=", "⟨": "<", "⟩": ">"}


def parts(tree: Node | None) -> list[Any]:
    """The children of a tree, whose types the grammar settles. An optional tree that is absent has none."""
    return tree.children if tree else []


def span_of(source: Source, node: Node | Token) -> Span:
    if isinstance(node, Token):
        return Span(source, node.start_pos or 0, node.end_pos or 0)
    return Span(source, node.meta.start_pos, node.meta.end_pos)


def bare_name(tree: Node) -> Token | None:
    """The name that makes up the whole of `tree`, if one does."""
    return parts(tree)[0] if tree.data == "name" else None


def relation_of(operator: Token) -> str:
    return _RELATIONS.get(operator, str(operator))
