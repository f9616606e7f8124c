"""Finds the job's TensorBoard event files, and reads the scalars that are added to them."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Collection, Iterator

from trainwatch.model.records import Output, ScalarStep
from trainwatch.parse import tfevents
from trainwatch.parse.redact import Redactor
from trainwatch.sensors.scalars import safe_tags, storable

# These limits keep one read, and the recording, small however much the job logs.
EVENTS_PER_READ = 2000
STEPS_PER_READ = 100
# These limits keep the search short in a working folder that also holds a data set.
FOLDERS_SEARCHED = 60
ENTRIES_SEARCHED = 300
DEPTH_SEARCHED = 5
OLD_FOLDER_DEPTH_SEARCHED = 2
NEW_FOLDER_S = 24 * 3600

_VALIDATION_FOLDERS = ("validation", "val", "eval")
_HOLDS_LOGS = re.compile(r"(?i)log|run|out|exp|result|tb|tensorboard|work")


def event_files_of(pids: Collection[int], folder: str) -> Iterator[str]:
    """Yields the event files below `folder` that these processes write.

    Without TensorFlow, the writer reopens its file for each event, so it is not among a process's open files. But the
    file's name holds the writer's pid.
    """
    host = re.escape(os.uname().nodename)
    folders = [(folder, 0)]
    for path, depth in itertools.islice(folders, FOLDERS_SEARCHED):
        with contextlib.suppress(OSError), os.scandir(path) as listing:
            for entry in itertools.islice(listing, ENTRIES_SEARCHED):
                if named := re.match(rf"events\.out\.tfevents\.\d+\.{host}\.(\d+)\.", entry.name):
                    if int(named[1]) in pids:
                        yield entry.path
                elif _may_hold_events(entry, depth):
                    folders.append((entry.path, depth + 1))


def _may_hold_events(entry: os.DirEntry[str], depth: int) -> bool:
    if depth >= DEPTH_SEARCHED or entry.name.startswith(".") or not entry.is_dir(follow_symlinks=False):
        return False
    # In Python 3.10 an entry's own stat() keeps the GIL, so a mount that hangs would freeze every thread.
    is_new = time.time() - os.lstat(entry.path).st_mtime < NEW_FOLDER_S
    return is_new or (depth < OLD_FOLDER_DEPTH_SEARCHED and bool(_HOLDS_LOGS.search(entry.name)))


class EventFile:
    """Reads one event file as it grows."""

    line_is_open = False
    lines_erased = 0

    def __init__(self, name: str, size_at_first: int, redactor: Redactor) -> None:
        self._name = redactor.text(name)
        self._size_at_first = size_at_first
        self._redactor = redactor
        self._position = 0
        # Keras tells validation from training only by the folder.
        self._is_validation = os.path.basename(os.path.dirname(self._name)) in _VALIDATION_FOLDERS

    def read(self, fd: int) -> list[Output]:
        """Returns the scalars of the last steps that were added since the last read."""
        old = self._position < self._size_at_first
        values_by_step: dict[int, dict[str, float]] = {}
        for event in self._new_events(fd):
            for step, tag, value in tfevents.scalars_in(event):
                values_by_step.setdefault(step, {})[tag] = value
        latest = list(values_by_step.items())[-STEPS_PER_READ:]
        safe = safe_tags({tag: value for _, values in latest for tag, value in values.items()}, self._redactor)
        steps = [ScalarStep(step, storable(values, safe), self._is_validation) for step, values in latest]
        return [Output(self._name, [], old, scalars=True, scalar_steps=steps)] if steps else []

    def _new_events(self, fd: int) -> Iterator[bytes]:
        size = os.fstat(fd).st_size
        for _ in range(EVENTS_PER_READ):
            length = tfevents.event_length(os.pread(fd, tfevents.HEADER_BYTES, self._position))
            start = self._position + tfevents.HEADER_BYTES
            end = start + length + tfevents.FOOTER_BYTES
            if end > size:
                return  # The writer has not finished this event yet.
            self._position = end
            if length <= tfevents.MAX_EVENT_BYTES:
                yield os.pread(fd, length, start)
