"""Finds the job's TensorBoard event files, and reads the scalars that are added to them."""

import contextlib
import itertools
import math
import os
import re
import time
from collections.abc import Collection, Iterator
from typing import cast

from trainwatch.model.records import NonFinite, Output, ScalarStep
from trainwatch.parse import tfevents
from trainwatch.parse.redact import Redactor

# These limits keep one read, and the recording, small however much the job logs.
EVENTS_PER_READ = 2000
STEPS_PER_READ = 100
CHARS_PER_STEP = 2000
CHARS_PER_NUMBER = 20
MAX_TAG_CHARS = 200
# These limits keep the search short in a working folder that also holds a data set.
FOLDERS_SEARCHED = 60
ENTRIES_SEARCHED = 300
DEPTH_SEARCHED = 5
OLD_FOLDER_DEPTH_SEARCHED = 2
NEW_FOLDER_S = 24 * 3600

_VALIDATION_FOLDERS = ("validation", "val", "eval")
_IS_NEEDED = re.compile(r"(?i)loss|step|epoch")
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
        safe_tags = self._safe_tags({tag: value for _, values in latest for tag, value in values.items()})
        steps = [ScalarStep(step, _storable(values, safe_tags), self._is_validation) for step, values in latest]
        return [Output(self._name, [], old, scalars=True, scalar_steps=steps)] if steps else []

    def _safe_tags(self, values: dict[str, float]) -> dict[str, str]:
        """Returns each tag without any secret in it. A tag that names its value as a secret is left out."""
        safe_tags = {}
        for tag, value in values.items():
            number = f": {value:.6g}"
            if self._redactor.text(tag + number).endswith(number):
                safe_tags[tag] = self._redactor.text(tag)[:MAX_TAG_CHARS]
        return safe_tags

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


def _storable(values: dict[str, float], safe_tags: dict[str, str]) -> dict[str, float | NonFinite]:
    """Returns as many scalars as fit in one step's share of the recording. A job may log hundreds for its layers."""
    tags = [tag for tag in values if tag in safe_tags]
    most_needed_first = sorted(tags, key=lambda tag: not _IS_NEEDED.search(tag))
    chars = itertools.accumulate(len(safe_tags[tag]) + CHARS_PER_NUMBER for tag in most_needed_first)
    kept = {tag for tag, used in zip(most_needed_first, chars, strict=True) if used <= CHARS_PER_STEP}
    return {safe_tags[tag]: _json_number(values[tag]) for tag in tags if tag in kept}


def _json_number(value: float) -> float | NonFinite:
    return value if math.isfinite(value) else cast(NonFinite, str(value))
