"""The header and the rows of CSV, TSV and their kin, one line at a time, since other output may lie between them."""

import csv
import re
from typing import NamedTuple

from trainwatch.parse.cells import number_in
from trainwatch.parse.columns import Column, Role, column_named, holds_losses
from trainwatch.parse.rows import Cells

DELIMITERS = "\t;,|"
MAX_COLUMNS = 5000

_MAY_BE_A_HEADER = re.compile(r"(?i)loss|value")
_PRINTS_A_LOSS = re.compile(r"""(?i)loss\w*["']?(?: *[:=] *| +)["']?[-+.]?(?:\d|nan|inf|tensor)""")


class Header(NamedTuple):
    delimiter: str
    columns: list[Column]

    def split(self, line: str) -> list[str]:
        return _split(line, self.delimiter)

    def is_overfull(self, cells: list[str]) -> bool:
        """As when a number's own commas were not quoted. Then no cell can be trusted to be in its column."""
        return any(cell.strip() for cell in cells[len(self.columns) :])

    def pair(self, cells: list[str]) -> Cells:
        """Some writers leave out the empty cells at the end of a row."""
        return list(zip(self.columns, cells + [""] * (len(self.columns) - len(cells)), strict=False))

    def ends_inside_quotes(self, line: str) -> bool:
        """A quoted cell may go on in the next line."""
        if '"' not in line:
            return False
        return len(list(csv.reader([line, ""], delimiter=self.delimiter, skipinitialspace=True))) == 1


def header_in(line: str) -> Header | None:
    """A header has several names, one of which is a loss's, and no numbers."""
    if not _MAY_BE_A_HEADER.search(line) or _PRINTS_A_LOSS.search(line) or " = " in line:
        return None
    delimiter = max(DELIMITERS, key=line.count)
    if delimiter not in line:
        return None
    names = [name.strip() for name in _split(line, delimiter)]
    if not 2 <= sum(map(bool, names)) + (names[:1] == [""]) <= MAX_COLUMNS:
        return None
    if any(map(number_in, names)) or not holds_losses(tuple(names)):
        return None
    columns = [column_named(name) for name in names]
    is_sentence = ", " in line and not any(column.role in (Role.STEP, Role.EPOCH) for column in columns)
    return None if is_sentence else Header(delimiter, columns)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A NUL, or a cell that is over the module's limit.
        return []
