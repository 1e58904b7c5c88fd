"""Fragments of source code that know when they need brackets."""

PRECEDENCE = {"comparison": 0, "sum": 1, "product": 2, "power": 3, "atom": 4}


class Text(str):
    """Code of some precedence. `f"{text:product}"` brackets it if it binds less tightly than a product."""

    level: str

    def __new__(cls, code: str, level: str = "atom") -> "Text":
        text = super().__new__(cls, code)
        text.level = code.level if isinstance(code, Text) else level
        return text

    def __format__(self, needed: str) -> str:
        return f"({self!s})" if needed and PRECEDENCE[self.level] < PRECEDENCE[needed] else str(self)


def call(function: str, *arguments: object, **keywords: object) -> Text:
    listed = [*map(str, arguments), *(f"{key}={value}" for key, value in keywords.items() if value is not None)]
    return Text(f"{function}({', '.join(listed)})")
