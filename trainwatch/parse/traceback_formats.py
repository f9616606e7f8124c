"""The tracebacks of IPython and of rich, respelt as Python's own."""

import re

_NOTEBOOK_FRAME = re.compile(
    r"File (\S+):(\d{1,9}), in (?:[\w.<>]+\.)?([\w<>]+)"
    r"|(?:Cell|Input) (In ?\[\d+\]), (?:line |in <cell line: )(\d{1,9})(?:, in (\w+))?"
)
_OLD_NOTEBOOK_FRAME = re.compile(r"(\S+\.py|<ipython-input-[\w-]+>) in ([\w<>]+)(?:\(.*|.*>\(\))?")
_POINTER = re.compile(r"(?:-+>|❱) *(\d{1,9}) ?[│ ]*(.*)")
_BOXED_FRAME = re.compile(r"(\S+):(\d{1,9}) in(?: ([\w<>]+))?")


class TracebackFormats:
    def __init__(self) -> None:
        self._old_frame: tuple[str, str] | None = None  # its line number comes with the arrow
        self._wrapped: str | None = None  # its function's name is on the next line

    def respell(self, line: str, in_traceback: bool) -> list[str]:
        text = line.strip(" │")
        if not in_traceback:
            return [line]
        if self._wrapped:
            frame, self._wrapped = self._wrapped, None
            return [frame + text]
        if match := _NOTEBOOK_FRAME.match(text):
            file = match[1] or f"<ipython-input {match[4]}>"
            return [_frame(file, match[2] or match[5], match[3] or match[6] or "<module>")]
        if line.startswith("│") and (match := _BOXED_FRAME.fullmatch(text)):
            self._wrapped = None if match[3] else _frame(match[1], match[2], "")
            return [_frame(match[1], match[2], match[3])] if match[3] else []
        if match := _OLD_NOTEBOOK_FRAME.fullmatch(text):
            self._old_frame = (match[1], match[2].replace("<cell", "<module>"))
            return []
        if match := _POINTER.match(text):
            frame_of, self._old_frame = self._old_frame, None
            return [*([_frame(frame_of[0], match[1], frame_of[1])] if frame_of else []), f"    {match[2]}"]
        is_context = line.startswith(("│", "╰")) or re.match(r" +\d+(?: |$)| *\(\.\.\.\)", line)
        return [] if is_context else [line]


def _frame(file: str, line: str, function: str) -> str:
    return f'  File "{file}", line {line}, in {function}'
