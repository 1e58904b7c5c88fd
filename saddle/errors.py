"""The errors that users see, and the places in a model that they point at."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Source:
    """A model's text, with Unix line endings, and the name that messages call it by."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Span:
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        """The spanned text on one line, shortened to fit in a message."""
        words = " ".join(self.source.text[self.start : self.end].split())
        return words if len(words) <= 60 else words[:57] + "..."

    def excerpt(self) -> str:
        """The first spanned line, with carets under the span."""
        line = self.source.text.split("\n")[self.line - 1].replace("\t", " ")
        skipped = max(0, self.column - 80)
        shown, indent = line[skipped : skipped + 120], self.column - 1 - skipped
        carets = "^" * max(1, min(self.end - self.start, len(shown) - indent))
        number = str(self.line)
        return f" {number} | {shown}\n {' ' * len(number)} | {' ' * indent}{carets}"


class SaddleError(Exception):
    """A mistake in the call, the model or the data."""

    exit_status = 2

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint

    def at(self, span: Span | None) -> "SaddleError":
        """This error, placed at `span` unless it already has a place."""
        self.span = self.span or span
        return self

    def __str__(self) -> str:
        lines = [self.message]
        if self.span:
            place = f"{self.span.source.name}:{self.span.line}:{self.span.column}"
            lines = [f"{place}: {self.message}", self.span.excerpt()]
        return "\n".join([*lines, f"hint: {self.hint}"] if self.hint else lines)


class NotCertifiable(SaddleError):
    """A well-formed model that no rule covers."""

    exit_status = 3


class Infeasible(SaddleError):
    """Constraints that no point satisfies."""

    exit_status = 1


def did_you_mean(name: str, known: list[str]) -> str | None:
    """A hint that names the entries of `known` nearest to `name`."""
    from difflib import get_close_matches

    close = [other for other in known if other.lower() == name.lower()] or get_close_matches(name, known, n=2)
    return "did you mean " + " or ".join(f"`{other}`" for other in close) + "?" if close else None
