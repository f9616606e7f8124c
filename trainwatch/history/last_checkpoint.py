"""Keeps the newest checkpoint that this job has written. Another job may write its own into the same folder."""

import math
from collections import deque
from typing import NamedTuple

from trainwatch.model.records import Checkpoints, JobUsage, SavedCheckpoint

WRITES_KEPT = 256  # A search comes within this many readings of a write, unless the folder is very large.
# A file's time may be this far from the watcher's clock, as on a file server, and a write counts once it returns.
CLOCKS_DIFFER_BY_S = 2.0
# Every line that the job prints is a write too, so a smaller one is not worth a search.
SMALLEST_CHECKPOINT_BYTES = 1000
OWN_SHARE = 0.5  # A job that wrote less of a file's size while that was written is not its author.
# Each search may list thousands of entries on a file server. So they keep this many samples apart, and get rarer as
# the run goes on, down to one a minute by default.
FEWEST_SAMPLES_APART, MOST_SAMPLES_APART = 5, 30
SHARE_OF_THE_RUN = 0.02


class _Write(NamedTuple):
    """The job wrote this much between two unix times."""

    since: float
    until: float
    size_bytes: int


class LastCheckpoint:
    def __init__(self) -> None:
        self.saved: SavedCheckpoint | None = None
        self.written_at = -math.inf  # The job last wrote enough for a checkpoint at this unix time.
        self.is_job_writing = False  # It wrote something between the last two readings, if only a line.
        self._writes: deque[_Write] = deque(maxlen=WRITES_KEPT)
        self._written: dict[int, int] = {}
        self._first_read_at: float | None = None
        self._read_at: float | None = None

    def note_writes(self, usage: JobUsage, unix_time: float) -> None:
        written = {each.pid: each.written_bytes for each in usage.processes if each.written_bytes is not None}
        if not written:
            return
        size_bytes = sum(max(0, total - self._written.get(pid, 0)) for pid, total in written.items())
        self.is_job_writing = self._read_at is not None and size_bytes > 0
        if self._read_at is None:
            self._first_read_at = unix_time
        elif size_bytes >= SMALLEST_CHECKPOINT_BYTES:
            self._writes.append(_Write(self._read_at, unix_time, size_bytes))
            self.written_at = unix_time
        self._written, self._read_at = written, unix_time

    def is_search_due(self, asked_at: float, unix_time: float, elapsed_s: float, interval_s: float) -> bool:
        """Says whether the job may have written a checkpoint since the last search, and that was long enough ago."""
        apart_s = max(FEWEST_SAMPLES_APART * interval_s, SHARE_OF_THE_RUN * elapsed_s)
        # A file may still have been growing, or have had a temporary name, in the sample of the last search.
        has_written = self.written_at >= asked_at - interval_s
        return has_written and unix_time - asked_at >= min(MOST_SAMPLES_APART * interval_s, apart_s)

    def note_search(self, answer: Checkpoints) -> None:
        own = [each for each in answer.found if self._may_be_own(each, answer.may_be_of_other_jobs)]
        if own and (self.saved is None or own[-1].written_at >= self.saved.written_at):
            self.saved = own[-1]

    def _may_be_own(self, saved: SavedCheckpoint, has_neighbours: bool) -> bool:
        """Where the job's writes were not read, only the place can tell."""
        if self._first_read_at is None or self._read_at is None:
            return not has_neighbours
        if not self._first_read_at <= saved.written_at <= self._read_at:
            is_beside_the_last = self.saved and self.saved.path.rpartition("/")[0] == saved.path.rpartition("/")[0]
            return bool(is_beside_the_last) or not has_neighbours
        since, until = saved.first_written_at - CLOCKS_DIFFER_BY_S, saved.written_at + CLOCKS_DIFFER_BY_S
        written = sum(write.size_bytes for write in self._writes if write.until >= since and write.since <= until)
        return written >= OWN_SHARE * saved.size_bytes
