"""Parses CSV, TSV and similar tables one line at a time, since other output may lie between their rows."""

import csv
import re
from typing import NamedTuple

from trainwatch.parse.cells import number_in
from trainwatch.parse.columns import Column, Role, column_named, holds_losses
from trainwatch.parse.numbers import Notation
from trainwatch.parse.rows import Cells

DELIMITERS = "\t;,|"
MAX_COLUMNS = 5000  # This bounds the work for each row. A tracker may export a column for each metric and run.

_MAY_BE_A_HEADER = re.compile(r"(?i)loss|value")
_PRINTS_A_LOSS = re.compile(r"""(?i)loss\w*["']?(?: *[:=] *| +)["']?[-+.]?(?:\d|nan|inf|tensor)""")


class Header(NamedTuple):
    """The first row of a delimited table, which says how to read the rows below it."""

    delimiter: str
    columns: list[Column]

    def split(self, line: str) -> list[str]:
        return _split(line, self.delimiter)

    def notation(self) -> Notation:
        """Returns a notation for the rows. Spreadsheets use semicolons where the comma is the decimal mark."""
        return Notation(decimal_comma=True if self.delimiter == ";" else None)

    def is_overfull(self, cells: list[str]) -> bool:
        """Decides whether a row has more cells than the header, as when the commas in a number were not quoted."""
        return any(cell.strip() for cell in cells[len(self.columns) :])

    def pair(self, cells: list[str]) -> Cells:
        """Pairs each cell with its column. Some writers leave out the empty cells at the end of a row."""
        return list(zip(self.columns, cells + [""] * (len(self.columns) - len(cells)), strict=False))

    def ends_inside_quotes(self, line: str) -> bool:
        """Decides whether a quoted cell goes on in the next line."""
        if '"' not in line:
            return False
        return len(list(csv.reader([line, ""], delimiter=self.delimiter, skipinitialspace=True))) == 1


def header_in(line: str) -> Header | None:
    """Returns the header that a line is, if it has several names, one of them that of a loss, and no numbers."""
    if not _MAY_BE_A_HEADER.search(line) or _PRINTS_A_LOSS.search(line) or " = " in line:
        return None
    delimiter = max(DELIMITERS, key=line.count)
    if delimiter not in line:
        return None
    names = [name.strip() for name in _split(line, delimiter)]
    # pandas gives its index, the first column, no name.
    column_count = sum(1 for index, name in enumerate(names) if name or index == 0)
    if not 2 <= column_count <= MAX_COLUMNS:
        return None
    if any(map(number_in, names)) or not holds_losses(tuple(names)):
        return None
    columns = [column_named(name) for name in names]
    is_sentence = ", " in line and not any(column.role in (Role.STEP, Role.EPOCH) for column in columns)
    return None if is_sentence else Header(delimiter, columns)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # The line holds a NUL, or a cell that is over the module's limit.
        return []
