"""Rewrites the tracebacks of IPython and of Rich in Python's own format."""

import re

_NOTEBOOK_FILE_FRAME = re.compile(r"File (\S+):(\d{1,9}), in (?:[\w.<>]+\.)?([\w<>]+)")
_NOTEBOOK_CELL_FRAME = re.compile(r"(?:Cell|Input) (In ?\[\d+\]), (?:line |in <cell line: )(\d{1,9})(?:, in (\w+))?")
_OLD_NOTEBOOK_FRAME = re.compile(r"(\S+\.py|<ipython-input-[\w-]+>) in ([\w<>]+)(?:\(.*|.*>\(\))?")
_RICH_FRAME = re.compile(r"(\S+):(\d{1,9}) in(?: ([\w<>]+))?")
# Both show several lines of source, and put an arrow on the one that ran.
_MARKED_SOURCE = re.compile(r"(?:-+>|❱) *(\d{1,9}) ?[│ ]*(.*)")
_OTHER_SOURCE = re.compile(r"[│╰]| +\d+(?: |$)| *\(\.\.\.\)")


class TracebackFormats:
    """Rewrites the lines of one stream. It has state because these formats spread a frame over several lines."""

    def __init__(self) -> None:
        self._awaits_line_number: tuple[str, str] | None = None  # These are the frame's file and function.
        self._awaits_function: str | None = None  # This is the rewritten frame so far.

    def rewrite(self, line: str, in_traceback: bool) -> list[str]:
        """Returns the lines that Python would have printed in place of this one."""
        if not in_traceback:
            return [line]
        text = line.strip(" │")
        if frame_start := self._awaits_function:
            self._awaits_function = None
            return [frame_start + text]
        if match := _NOTEBOOK_FILE_FRAME.match(text):
            return [_frame(*match.groups())]
        if match := _NOTEBOOK_CELL_FRAME.match(text):
            cell, number, function = match.groups()
            return [_frame(f"<ipython-input {cell}>", number, function or "<module>")]
        if line.startswith("│") and (match := _RICH_FRAME.fullmatch(text)):
            return self._rich_frame(*match.groups())
        if match := _OLD_NOTEBOOK_FRAME.fullmatch(text):
            self._awaits_line_number = (match[1], match[2].replace("<cell", "<module>"))
            return []
        if match := _MARKED_SOURCE.match(text):
            return self._marked_source(*match.groups())
        return [] if _OTHER_SOURCE.match(line) else [line]

    def _rich_frame(self, file: str, number: str, function: str | None) -> list[str]:
        if function:
            return [_frame(file, number, function)]
        # Rich has wrapped the line, so the function's name is on the next one.
        self._awaits_function = _frame(file, number, "")
        return []

    def _marked_source(self, number: str, source: str) -> list[str]:
        lines = [f"    {source}"]
        if self._awaits_line_number:
            file, function = self._awaits_line_number
            self._awaits_line_number = None
            lines.insert(0, _frame(file, number, function))
        return lines


def _frame(file: str, number: str, function: str) -> str:
    return f'  File "{file}", line {number}, in {function}'
