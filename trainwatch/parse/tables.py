"""Rewrites the rows of a table in a job's output, in CSV or in aligned columns, as `name: value` pairs."""

import re

from trainwatch.parse.delimited import Header, header_in
from trainwatch.parse.numbers import Notation
from trainwatch.parse.rows import rows_of

MAX_COLUMNS = 60  # More aligned columns than this would not fit a terminal.

_CELL = re.compile(r"[-+]?(?:\.?\d|nan$|inf$)|no log$|$")
_NAME = re.compile(r"[a-z][\w/@().% -]{0,40}")
_RULES = re.compile(r"\s*[|│┃]\s*")
_WIDE_GAPS = re.compile(r"\s{2,}")
_GAPS = re.compile(r"\s+")
_HOLDS_A_VALUE = re.compile(r"[:=]|(?<![\w@/-])\d")


class Table:
    """Remembers the last header in one stream, and applies it to the rows that follow.

    An empty cell is no value here. Only a finished file can show that it stands for NaN.
    """

    def __init__(self) -> None:
        self._header: Header | None = None
        self._notation = Notation()
        self._names: list[str] = []
        self._separator = _GAPS

    def spell_out(self, line: str) -> str:
        """Returns a row as `name: value` pairs, and any other line as it is. Both are in lower case."""
        text = line.lower()
        if self._header and (spelled := self._delimited_row(self._header, line)):
            return spelled
        row = text.strip(" |│┃")
        if "loss" in row or "value" in row:
            self._read_header(line, row)
        if not self._names or not row[:1].isdigit():
            return text
        return self._aligned_row(row) or text

    def _read_header(self, line: str, row: str) -> None:
        may_be_delimited = "," in row or ";" in row or "\t" in row
        header = header_in(line) if may_be_delimited else None
        if header and header.delimiter != "|":
            self._header, self._names = header, []
            self._notation = header.notation()
        elif "loss" in row and not _HOLDS_A_VALUE.search(row):
            self._read_aligned_header(row)

    def _read_aligned_header(self, row: str) -> None:
        for separator in (_RULES, _WIDE_GAPS, _GAPS):
            names = separator.split(row)
            if 2 <= len(names) <= MAX_COLUMNS and all(map(_NAME.fullmatch, names)):
                is_sentence = separator is _GAPS and names[0] not in ("epoch", "step", "iter", "iteration")
                if not is_sentence:
                    self._header, self._names = None, names
                    self._separator = _RULES if separator is _RULES else _GAPS
                return

    def _delimited_row(self, header: Header, line: str) -> str | None:
        if header.delimiter not in line:
            return None
        cells = header.split(line)
        if len(cells) < len(header.columns) or header.is_overfull(cells):
            return None
        rows = rows_of(header.pair(cells), self._notation)
        return rows[0].line() if rows and rows[0].unreadable_loss is None else None

    def _aligned_row(self, row: str) -> str | None:
        cells = self._separator.split(row, len(self._names))
        # pandas prints an index in front of each row, and no name above it.
        if len(cells) > len(self._names) and cells[0].isdigit() and _is_one_value(cells[-1]):
            del cells[0]
        values = cells[: len(self._names)]
        if len(values) < len(self._names) or not all(map(_CELL.match, values)):
            return None
        pairs = [f"{name}: {value}" for name, value in zip(self._names, values, strict=True) if value]
        return " | ".join([*pairs, *cells[len(values) :]])


def _is_one_value(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)", cell))
