"""Reads a table of delimited text."""

from functools import cache
from pathlib import Path

import polars as pl

from saddle.data.cells import Cells, read_cells
from saddle.data.column import BadCell, has_decimal_comma, read_column
from saddle.data.dataset import Dataset, Selection
from saddle.data.layout import find_layout
from saddle.data.spelling import MISSING
from saddle.errors import SaddleError


def read_table(path: Path, selection: Selection) -> Dataset:
    if selection.key is not None:
        raise SaddleError(f"{path} is a table, which has no keys", hint=f'did you mean `columns "{selection.key}"`?')
    layout = find_layout(path, selection.names)
    header, cells = layout.header, read_cells(path, layout)
    if layout.undecided and _starts_with_header(path, cells, selection):
        header = tuple(column[0] for column in cells.columns)
        cells = Cells([column[1:] for column in cells.columns], cells.lines[1:])
    _refuse_totals(path, cells)
    positions = _positions(path, header, cells, selection)

    decimal_commas = cache(lambda: any(map(has_decimal_comma, cells.columns)))
    columns, labels = {}, {}
    for index, position in enumerate(positions):
        try:
            columns[str(index)], names = read_column(cells.columns[position], decimal_commas)
        except BadCell as bad:
            column = f"`{header[position]}`" if header and header[position] else position + 1
            message = f"{path}, line {cells.lines[bad.row]}, column {column}: {bad.cause}"
            raise SaddleError(message, hint=bad.hint) from None
        if names:
            labels[index] = names
    values = pl.DataFrame(columns).to_numpy(order="c", writable=True)
    return Dataset(values, tuple(header[position] for position in positions) if header else None, labels)


def _positions(path: Path, header: tuple[str, ...] | None, cells: Cells, selection: Selection) -> list[int]:
    if header is None:
        if selection.names:
            message = f"{path} has no column `{selection.names[0]}`: it has no header"
            raise SaddleError(message, hint="add a row of names, or index the table in the model, as in `A[:, 0]`")
        return list(range(len(cells.columns)))
    positions = selection.positions(str(path), header)
    return [
        at for at in positions if header[at] or selection.columns or not _is_filler(cells.columns[at], at)
    ] or positions


def _is_filler(column: pl.Series, position: int) -> bool:
    """Whether a column with no name is empty, or the row numbers that pandas and R write first."""
    if column.dtype == pl.String and (column == "").all():
        return True
    offsets = column.cast(pl.Float64, strict=False) - pl.int_range(len(column), eager=True)
    return position == 0 and offsets.unique().to_list() in ([0], [1])


def _starts_with_header(path: Path, cells: Cells, selection: Selection) -> bool:
    """In a table of text alone, a header is told apart by being the one row that never recurs."""
    if any(column[0] in MISSING or (column == column[0]).sum() > 1 for column in cells.columns):
        return False
    if len(cells.lines) == 1:
        raise SaddleError(f"{path} has no rows of data below its header on line {cells.lines[0]}")
    if selection.names or any(column[1:].is_duplicated().all() for column in cells.columns):
        return True
    first = cells.columns[0][0]
    raise SaddleError(
        f"{path}, line {cells.lines[0]}: `{first}` is ambiguous: a column's name, or its first label",
        hint=f'if it is a name, add `columns "{first}"`; otherwise add a header and name that',
    )


def _refuse_totals(path: Path, cells: Cells) -> None:
    """A spreadsheet's totals would pass for one more observation whenever their label's column is not read."""
    first = cells.columns[0]
    label = first[-1]
    is_total = str(label).lower().rstrip(":") in ("total", "totals", "grand total", "sum")
    if is_total and len(cells.columns) > 1 and len(first) > 1 and (first == label).sum() == 1:
        message = f"{path}, line {cells.lines[-1]}: the last row, `{label}`, looks like totals and not like data"
        raise SaddleError(message, hint="remove the row, or rename it if it is data")
