"""Text to a syntax tree, or to a message that says what is wrong with it."""

import re
import unicodedata
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from saddle.bundled import GRAMMAR
from saddle.errors import SaddleError, Source, Span, did_you_mean
from saddle.syntax.postlex import MOST_BRACKETS, STATEMENTS, PostLexer, TooDeep

MOST_CHARACTERS = 1_000_000

Node = Tree[Token]

_KEYWORDS = ["param", "data", "var", "let", "min", "max", "output"]
_EXPECTED = {
    "NUMBER": "an expression",
    "NAME": "a name",
    "STRING": 'a path or name in double quotes, such as "data.csv"',
    "EQUAL": "`=`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "COMMA": "`,`",
    "GREATER": "`>`",
}
_CHARACTER_HINTS = {
    ";": "statements need no separator; constraints are separated by commas or line breaks",
    "{": "group with round brackets",
    "|": "write `abs(x)` or `norm(x)`",
    "%": "comments start with `#`",
    '"': "a string must close on its own line",
    ".": "there are no attributes: transpose with `'`, and write `s.t.` with both full stops",
    "’": "transpose with the straight apostrophe `'`",
    "×": "multiply with `*`",
    "·": "multiply with `*`",
    "–": "this is a dash; subtract with `-`",
    "&": "separate constraints with commas or line breaks",
}
_SPELLINGS = {
    "minimize": "min",
    "minimise": "min",
    "maximize": "max",
    "maximise": "max",
    "variable": "var",
    "parameter": "param",
    "st": "s.t.",
    "subject": "subject to",
}


@cache
def _parser() -> Lark:
    grammar = GRAMMAR.read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["model", "expr"], propagate_positions=True)


def source_of(name: str, text: str) -> Source:
    if len(text) > MOST_CHARACTERS:
        raise SaddleError(f"{name} has more than {MOST_CHARACTERS:,} characters", hint="put large arrays in data files")
    return Source(name, re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text.removeprefix("\ufeff"))))


def span_of(source: Source, node: Node | Token) -> Span:
    if isinstance(node, Token):
        return Span(source, node.start_pos or 0, node.end_pos or 0)
    return Span(source, node.meta.start_pos, node.meta.end_pos)


def parse_text(source: Source, start: str = "model") -> Node:
    parser, post_lexer, seen = _parser().parse_interactive(start=start), PostLexer(), list[Token]()
    try:
        for token in post_lexer.process(_parser().lex(source.text)):
            parser.feed_token(token)
            seen.append(token)
        return parser.feed_eof()
    except UnexpectedCharacters as error:
        place = Span(source, error.pos_in_stream or 0, (error.pos_in_stream or 0) + 1)
        shown = f"`{error.char}`" if error.char.isprintable() else f"U+{ord(error.char):04X}"
        hint = _CHARACTER_HINTS.get(error.char)
        if re.search(r"=\s*'", place.excerpt()):
            hint = "paths go in double quotes"
        raise SaddleError(f"unexpected character {shown}", place, hint) from None
    except TooDeep as error:
        raise SaddleError(f"brackets nest more than {MOST_BRACKETS} deep", span_of(source, error.token)) from None
    except UnexpectedToken as error:
        raise _explain(source, error.token, parser.accepts(), seen, post_lexer.open_brackets) from None


def _explain(source: Source, token: Token, accepted: set[str], seen: list[Token], unclosed: list[Token]) -> SaddleError:
    at_end = token.type == "$END"
    if unclosed and (at_end or token.type in STATEMENTS) and "NUMBER" not in accepted:
        return SaddleError(f"this `{unclosed[-1]}` is never closed", span_of(source, unclosed[-1]))
    before = seen[-1] if seen else None
    starts_line = before is None or before.line != token.line
    found = "the end of the text" if at_end else "a line break" if token.type == "_BREAK" else f"`{token}`"
    place = span_of(source, before if at_end and before else token)
    if "$END" in accepted:
        return SaddleError(f"unexpected {found}", place, _continuation_hint(token, before, starts_line))
    wanted = [words for kind, words in _EXPECTED.items() if kind in accepted]
    if "NUMBER" in accepted:
        wanted = wanted[:1]
    elif "PLUS" in accepted and unclosed:
        closer = {"LPAR": "`)`", "LSQB": "`]`", "LESS": "`>`" if token.type != "GREATER" else "`,`"}[unclosed[-1].type]
        wanted = ["an operator", closer]
    hint = None
    if token.type in STATEMENTS | {"_IN"} and "NAME" in accepted and not starts_line:
        hint = f"`{token}` is a keyword, so it cannot be a name"
    elif token.type == "QUOTE":
        hint = "paths and names go in double quotes"
    return SaddleError(f"expected {' or '.join(wanted)}, found {found}", place, hint)


def _continuation_hint(token: Token, before: Token | None, starts_line: bool) -> str | None:
    """A hint for a token that follows what could be a whole statement."""
    if token.type == "EQUAL":
        return "a definition starts with `param`, `let` or `var`; an equality constraint is written with `==`"
    if starts_line and token.type == "NAME":
        if token in ("net", "sample"):
            return f"this version of Saddle has no `{token}` statement"
        known = _SPELLINGS.get(token.lower())
        return (
            did_you_mean(known or token, [*_KEYWORDS, "s.t.", "subject to"])
            or f"a statement starts with {', '.join(f'`{word}`' for word in _KEYWORDS)} or `s.t.`"
        )
    if before is not None and token.type in ("NAME", "NUMBER", "LPAR"):
        return "an operator is missing before this; products are written with `*`"
    return "this bracket closes nothing" if token.type in ("RPAR", "RSQB") else None
