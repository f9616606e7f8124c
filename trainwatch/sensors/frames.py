"""py-spy's frames as they are recorded: with their source, and with no text from any variable."""

import posixpath
import re
from collections.abc import Sequence

from trainwatch.model.stacks import Code, Frame, Number
from trainwatch.parse.redact import Redactor, is_secret_name
from trainwatch.parse.user_code import is_standard
from trainwatch.sensors import procfs
from trainwatch.sensors.pyspy import DumpedFrame, DumpedThread
from trainwatch.sensors.source import Place, Sources

OUTER_FRAMES = 40
INNER_FRAMES = 80
MAX_LOCALS = 60
FRAMES_KEPT = 1024

_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,30})?(e[+-]?\d{1,2})?")


class FrameReader:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._sources = Sources(redactor.text)
        # Most frames are the same from look to look, and in every worker. Sharing them keeps the watcher small.
        self._shared: dict[Place, Frame] = {}

    def read(self, pid: int, threads: Sequence[DumpedThread]) -> list[tuple[Frame, ...]]:
        cwd = procfs.link(f"{pid}/cwd")
        stacks = [[(_place(each, cwd), each) for each in _shortened(thread.frames[::-1])] for thread in threads]
        code = self._sources.describe(pid, (place for stack in stacks for place, _ in stack))
        if len(self._shared) > FRAMES_KEPT:
            self._shared.clear()
        return [tuple(self._frame(place, each, code[place]) for place, each in stack) for stack in stacks]

    def _frame(self, place: Place, dumped: DumpedFrame, code: Code | None) -> Frame:
        numbers: dict[str, Number] = {}
        texts, objects, subject = {}, {}, None
        for local in (dumped.locals or [])[:MAX_LOCALS]:
            shown = local.repr or ""
            if local.name == "self" and place[0].endswith("/threading.py"):
                subject = local.addr
            if is_standard(place[0]):
                continue
            # Under a secret's name a number is hashed like any text, so that `for key in keys` is seen to move.
            number = None if is_secret_name(local.name) else _NUMBER.fullmatch(shown)
            if number and self._redactor.text(shown) == shown:
                numbers[local.name] = float(shown) if number[1] or number[2] else int(shown)
            elif shown.startswith('"'):
                texts[local.name] = _serial(shown)
            else:
                objects[local.name] = _serial(shown)
        frame = Frame(place[0], dumped.name, place[1], code, numbers, texts, objects, subject)
        if self._shared.get(place) != frame:
            self._shared[place] = frame
        return self._shared[place]


def native_frames(thread: DumpedThread) -> list[Frame]:
    frames = _shortened(thread.frames[::-1])
    return [
        Frame(each.module or each.filename, each.name[:300], each.line, native=bool(each.module)) for each in frames
    ]


def _place(frame: DumpedFrame, cwd: str) -> Place:
    # Before Python 3.9 the script's own path is relative.
    file = frame.filename if frame.filename.startswith("<") else posixpath.normpath(posixpath.join(cwd, frame.filename))
    return file, frame.line, frame.name.rpartition(".")[2]


def _shortened(frames: list[DumpedFrame]) -> list[DumpedFrame]:
    return frames if len(frames) <= OUTER_FRAMES + INNER_FRAMES else frames[:OUTER_FRAMES] + frames[-INNER_FRAMES:]


def _serial(text: str) -> int:
    """Python salts hash() anew in every process, so this cannot be matched to a guess."""
    return hash(text) & 0xFFFFFF
