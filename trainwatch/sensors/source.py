"""The source of the lines that stacks show."""

import os
import textwrap
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model.effects import Quote
from trainwatch.model.incident import Excerpt
from trainwatch.model.stacks import Code, Frame, Loop
from trainwatch.parse.redact import HIDDEN
from trainwatch.parse.source import MAX_TEXT_CHARS, describe_line, line_of, lines_of
from trainwatch.parse.user_code import is_users
from trainwatch.sensors import procfs

MAX_FILE_BYTES = 2 << 20
LINES_KEPT = 2048
LINES_AROUND = 5
CHARS_COMPARED = 40
READ_WITHIN_S = 2.0

Place = tuple[str, int, str]  # file, line, function
_AN_IMPORT = Code("", (Loop(0, 0, "an import"),))


class Sources:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean
        self._known: dict[Place, Code | None] = {}
        self._worker = SingleFlightWorker("source")  # the files may lie on the very mount that hangs

    def describe(self, pid: int, places: Iterable[Place]) -> dict[Place, Code | None]:
        if len(self._known) > LINES_KEPT:
            self._known = {}
        places = set(places)
        if unknown := places - set(self._known):
            self._worker.result_of(lambda: self._learn(pid, unknown), READ_WITHIN_S)
        return {place: self._known.get(place) for place in places}

    def _learn(self, pid: int, places: set[Place]) -> None:
        for file in {place[0] for place in places}:
            wanted = [place for place in places if place[0] == file]
            if not is_users(file) and all(function == "<module>" for _, _, function in wanted):
                self._known.update(dict.fromkeys(wanted, _AN_IMPORT))
                continue
            lines, edited = read_source(pid, file)
            for place in wanted:
                code = describe_line(lines, place[1], place[2], self._clean)
                self._known[place] = replace(code, edited=True) if code and edited else code


def quoted(place: Frame, lines: list[str], clean: Callable[[str], str]) -> Frame:
    """With the text of its line, and no more."""
    text = line_of(lines, place.line, clean)
    return Frame(place.file, place.function, place.line, Code(text) if text else None)


def excerpt_of(pids: Sequence[int], request: Quote, clean: Callable[[str], str]) -> Excerpt | None:
    """As the first of these processes sees the file. None if it has been edited."""
    lines = read_source(pids[0], request.file)[0] or read_source(pids[-1], request.file)[0]
    first = max(1, request.line - LINES_AROUND)
    shown = [each.expandtabs(4) for each in lines_of(lines, first, request.line + LINES_AROUND, clean)]
    if not _is_same_line("".join(shown[request.line - first :][:1]).strip(), request.text.expandtabs(4)):
        return None
    text = textwrap.dedent("\n".join(shown)).rstrip()
    return Excerpt(first, [each[:MAX_TEXT_CHARS] for each in text.split("\n")])


def _is_same_line(in_file: str, quoted_before: str) -> bool:
    """Up to the first secret: with the lines around it, more of a line may be hidden than in a traceback."""
    length = min([CHARS_COMPARED, *(each.index(HIDDEN) for each in (in_file, quoted_before) if HIDDEN in each)])
    return in_file.startswith(quoted_before[:length])


def read_source(pid: int, file: str) -> tuple[list[str], bool]:
    """The lines, and whether they changed after the process had started."""
    if file == "<string>":
        command = procfs.command_of(pid)
        return (command[command.index("-c") + 1].split("\n") if "-c" in command[:-1] else []), False
    path = f"/proc/{pid}/root{file}"
    if not (file.startswith("/") and procfs.is_regular_file(path)):
        return [], False
    try:
        with open(path, "rb") as source:
            data, changed_at = source.read(MAX_FILE_BYTES), os.fstat(source.fileno()).st_mtime
    except OSError:
        return [], False
    lines = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")
    return lines, changed_at > procfs.latest_start_time(pid)
