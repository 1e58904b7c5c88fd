"""Takes the quotes off delimited text, so that plain splitting finds its rows and cells."""

import re

WHITESPACE = " "
UNSEPARATED = "\x1d"  # the separator of a single column: a control character that text does not use
HIDDEN_BREAK = "\x1e"
HIDDEN_SEPARATOR = "\x1f"


def unquote(text: str, separator: str) -> str:
    """`text` with separators and line breaks inside quotes hidden behind control characters.

    A quote that does not close at the end of a cell is ordinary text. The `csv` module and polars
    would instead swallow the rows after it.
    """

    def hide(match: re.Match[str]) -> str:
        # An empty quoted cell is a gap even where an empty line or a run of spaces would not be.
        cell = match[1].strip() or ("NA" if separator in (WHITESPACE, UNSEPARATED) else "")
        return re.sub(f"[{edge}]", HIDDEN_SEPARATOR, cell).replace('""', '"').replace("\n", HIDDEN_BREAK)

    if '"' not in text:
        return text
    edge, padding = (" \t", "") if separator == WHITESPACE else (separator, " *")
    return re.sub(f'(?<![^{edge}\n]){padding}"((?:[^"]++|"")*+)"{padding}(?![^{edge}\n])', hide, text)


def restore(cell: str, separator: str) -> str:
    return cell.replace(HIDDEN_SEPARATOR, separator).replace(HIDDEN_BREAK, " ")
