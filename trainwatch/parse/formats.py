"""Reads a finished file as lines. Its content says whether it is a log, a table, JSON lines or a JSON document."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from trainwatch.parse.delimited import Header, header_in
from trainwatch.parse.json_rows import JsonDocument, is_document, records_in_line, skim_records
from trainwatch.parse.lines import LineSplitter, both_ends
from trainwatch.parse.row_lines import Line, RowLines
from trainwatch.parse.rows import Cells
from trainwatch.parse.skim import skim

TITLE_LINES = 30  # How far down a table or the first JSON record may begin.
MAX_ROW_BYTES = 4 << 20  # Of a longer row, only the two ends are kept.
MAX_LINES_IN_A_CELL = 50  # A quote that stays open for longer is taken for a stray one.
NUMERIC_ROW_START_CHARS = 20  # A line with no letter this far in is a row of numbers, and not a log line.
QUOTED_ROW_CHARS = 80

_LINE_END = re.compile(rb"\r\n?|\n")


class Format(Protocol):
    """Reads one kind of file, block by block."""

    def skim(self, block: bytes) -> bytes:
        """Returns the parts of a block from the middle of a large file that can show an incident."""

    def feed(self, block: bytes) -> Iterable[Line]:
        """Returns the lines that this block completes. An empty block ends the file."""

    def doubts(self) -> list[str]:
        """Returns what could not be read for certain. Each text completes the words "Not seen:"."""


def format_of(start: bytes, file_name: str) -> Format:
    """Returns the reader for a file whose first block is `start`."""
    text = start.decode(errors="replace")
    if is_document(text):
        return Document(file_name)
    lines = re.split(r"[\r\n]+", text, maxsplit=TITLE_LINES)[:TITLE_LINES]
    if any(records_in_line(line) for line in lines):
        return RowsAmongText(file_name)
    for line, next_line in itertools.pairwise(lines):
        # A sentence with a comma may pass for a header, but then no cells stand below it.
        if (header := header_in(line)) and len(header.split(next_line)) > 1:
            return RowsAmongText(file_name)
    return Text()


class Text:
    """Reads a plain log."""

    skim = staticmethod(skim)

    def __init__(self) -> None:
        self._splitter = LineSplitter(thins=False)

    def feed(self, block: bytes) -> Iterable[Line]:
        return [Line("", text) for text in self._splitter.feed(block)]

    def doubts(self) -> list[str]:
        return []


class RowsAmongText:
    """Reads a table, or a JSON record on each line. Any other line is text, such as a title or a traceback."""

    skim = staticmethod(skim)

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._rows, self._text = RowLines(file_name), Text()
        self._header: Header | None = None
        self._pending = b""
        self._open_row: list[str] = []
        self._overfull_row: str | None = None

    def feed(self, block: bytes) -> Iterator[Line]:
        *lines, pending = _LINE_END.split(self._pending + (block or b"\n"))
        self._pending = pending if len(pending) <= MAX_ROW_BYTES else both_ends(pending)
        for line in filter(None, lines):
            yield from self._join_quoted(line.decode(errors="replace"))
        if not block:
            yield from self._as_text("\n".join(self._open_row))
            self._rows.check_order()

    def doubts(self) -> list[str]:
        if self._overfull_row is None:
            return self._rows.doubts()
        example = self._overfull_row[:QUOTED_ROW_CHARS]
        overfull = (
            f'the rows of {self._file_name} that have more cells than its header, such as "{example}". '
            "Put quotes around each number that has a comma in it"
        )
        return [overfull, *self._rows.doubts()]

    def _join_quoted(self, line: str) -> Iterable[Line]:
        self._open_row.append(line)
        row = "\n".join(self._open_row)
        is_open = self._header and self._header.ends_inside_quotes(row)
        if is_open and len(self._open_row) < MAX_LINES_IN_A_CELL:
            return []
        self._open_row = []
        return self._read(row)

    def _read(self, line: str) -> Iterable[Line]:
        if records := records_in_line(line):
            return _lines_of(records, self._rows)
        if self._header and self._header.delimiter in line:
            cells = self._header.split(line)
            if not self._header.is_overfull(cells):
                if (lines := self._rows.read(self._header.pair(cells))) is not None:
                    return lines
            elif _begins_with_numbers(line):
                self._overfull_row = self._overfull_row or line
                return []
        if header := header_in(line):
            self._header = header
            self._rows.notation = header.notation()
            return []
        return self._as_text(line) if line.strip(' \t,;|"') else []

    def _as_text(self, line: str) -> Iterable[Line]:
        return [*self._rows.release(), *self._text.feed(line.encode() + b"\n")]


class Document:
    """Reads a file that is one JSON document."""

    skim = staticmethod(skim_records)

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._rows, self._document = RowLines(file_name), JsonDocument()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, block: bytes) -> Iterator[Line]:
        yield from _lines_of(self._document.feed(self._decoder.decode(block), is_last=not block), self._rows)
        if not block:
            yield from self._rows.release()
            self._rows.check_order()

    def doubts(self) -> list[str]:
        if not self._document.faults:
            return self._rows.doubts()
        partly = f"part of {self._file_name}: its JSON is cut off, damaged or very large. Only whole records were read"
        return [partly, *self._rows.doubts()]


def _begins_with_numbers(line: str) -> bool:
    return line.lstrip('"')[:1].isdigit() and not any(map(str.isalpha, line[:NUMERIC_ROW_START_CHARS]))


def _lines_of(records: Iterable[Cells], rows: RowLines) -> Iterator[Line]:
    return itertools.chain.from_iterable(rows.read(record) or [] for record in records)
