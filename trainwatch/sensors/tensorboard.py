"""Follows a TensorBoard event file, and spells its scalars as lines for the reader of metrics."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Collection, Iterator

from trainwatch.model.records import Output
from trainwatch.parse import tfevents
from trainwatch.parse.redact import Redactor

EVENTS_PER_READ = 2000
STEPS_KEPT = 100
FOLDERS_SEARCHED = 60
ENTRIES_SEARCHED = 300
NEW_FOLDER_S = 86400

_HOLDS_LOGS = re.compile(r"(?i)log|run|out|exp|result|tb|tensorboard|work")


def event_files_of(pids: Collection[int], folder: str) -> Iterator[str]:
    """Without TensorFlow, the writer opens its file anew for each event. But the file's name holds its pid."""
    host = re.escape(os.uname().nodename)
    folders = [(folder, 0)]
    for path, depth in itertools.islice(folders, FOLDERS_SEARCHED):
        with contextlib.suppress(OSError), os.scandir(path) as listing:
            for entry in itertools.islice(listing, ENTRIES_SEARCHED):
                if named := re.match(rf"events\.out\.tfevents\.\d+\.{host}\.(\d+)\.", entry.name):
                    if int(named[1]) in pids:
                        yield entry.path
                elif depth < 5 and entry.is_dir(follow_symlinks=False) and _may_hold_events(entry, depth):
                    folders.append((entry.path, depth + 1))


def _may_hold_events(folder: os.DirEntry[str], depth: int) -> bool:
    # In Python 3.10 an entry's own stat() keeps the GIL, so a mount that hangs would freeze every thread.
    is_new = time.time() - os.lstat(folder.path).st_mtime < NEW_FOLDER_S
    return not folder.name.startswith(".") and (is_new or (depth < 2 and bool(_HOLDS_LOGS.search(folder.name))))


class EventFile:
    line_is_open = False

    def __init__(self, name: str, size_at_first: int, redactor: Redactor) -> None:
        self._name, self._size_at_first, self._redactor = redactor.text(name), size_at_first, redactor
        self._position = 0

    def read(self, fd: int) -> list[Output]:
        size, old = os.fstat(fd).st_size, self._position < self._size_at_first
        steps: dict[int, dict[str, float]] = {}
        for _ in range(EVENTS_PER_READ):
            length = tfevents.event_length(os.pread(fd, tfevents.HEADER_BYTES, self._position))
            start = self._position + tfevents.HEADER_BYTES
            if start + length + tfevents.FOOTER_BYTES > size:
                break
            self._position = start + length + tfevents.FOOTER_BYTES
            if length <= tfevents.MAX_EVENT_BYTES:
                for step, tag, value in tfevents.scalars_in(os.pread(fd, length, start)):
                    steps.setdefault(step, {})[tag] = value
        # Keras tells validation from training only by the folder.
        phase = "validation " if os.path.basename(os.path.dirname(self._name)) in ("validation", "val", "eval") else ""
        lines = [
            self._redactor.text(
                " | ".join([f"{phase}step {step}", *(f"{tag}: {x:.6g}" for tag, x in scalars.items())])[:2000]
            )
            for step, scalars in list(steps.items())[-STEPS_KEPT:]
        ]
        return [Output(self._name, lines, old, scalars=True)] if lines else []
