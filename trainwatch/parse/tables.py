"""Rows under a header, in CSV or in columns, rewritten as `name: value`."""

import re

MAX_COLUMNS = 60
_CELL = re.compile(r"[-+]?(?:\.?\d|nan$|inf$)|no log$|$")
_NAME = re.compile(r"[a-z][\w/@().% -]{0,40}")
_SEPARATORS = [re.compile(each) for each in (r"\s*[|│┃]\s*", r"\s*;\s*", r"\s*,\s*", r"\s*\t\s*", r"\s{2,}", r"\s+")]


class Table:
    def __init__(self) -> None:
        self._names: list[str] = []
        self._separator = _SEPARATORS[-1]

    def spell_out(self, text: str) -> str:
        """Any other line comes back as it is."""
        row = text.strip(" |│┃")
        if "loss" in row and not re.search(r"[:=]|(?<![\w@/-])\d", row):
            self._read_header(row)
        if not self._names or not (row[:1].isdigit() or row[:1] == ","):
            return text
        cells = self._separator.split(row.replace('"', ""), len(self._names))
        values = cells[: len(self._names)]
        if len(values) < len(self._names) or not all(map(_CELL.match, values)):
            return text
        pairs = [f"{name}: {value}" for name, value in zip(self._names, values, strict=True) if value]
        return " | ".join([*pairs, *cells[len(values) :]])

    def _read_header(self, row: str) -> None:
        for separator in _SEPARATORS:
            names = separator.split(row.replace('"', ""))
            if 2 <= len(names) <= MAX_COLUMNS and all(map(_NAME.fullmatch, names)):
                if separator is _SEPARATORS[-1] and names[0] not in ("epoch", "step", "iter", "iteration"):
                    return  # a sentence
                spaced = separator is _SEPARATORS[-2]
                self._names, self._separator = names, _SEPARATORS[-1] if spaced else separator
                return
