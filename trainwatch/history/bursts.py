"""Finds the job's large writes that took space on one file system, as checkpoints do.

Only a rise in the used space is seen. A file that is overwritten in place, or uploaded, is not.
"""

from collections import deque
from typing import NamedTuple

SMALLEST_BYTES = 10**6  # Less than this between two samples is taken for logging.
BURSTS_KEPT = 4  # Checkpoints may change in size, so only the latest ones predict the next.
SMALLEST_OWN_SHARE = 0.5  # If the job wrote less of the space that was taken, another program took it.


class Burst(NamedTuple):
    ended_at: float
    size_bytes: float


class _Totals(NamedTuple):
    used_bytes: float  # On the file system, by anyone.
    written_bytes: float  # By the job, to any file system.


class Bursts:
    """Keeps the last bursts of writing, and the size of the one that is under way."""

    def __init__(self) -> None:
        self.ended: deque[Burst] = deque(maxlen=BURSTS_KEPT)
        self.size_so_far = 0.0
        self._earlier: deque[_Totals] = deque(maxlen=3)
        self._written_at_start = 0.0

    def add(self, t: float, used_bytes: float, written_bytes: float) -> None:
        """Adds a sample. A write is counted only when it returns, so a burst is judged after two quiet samples."""
        taken_bytes = used_bytes - self._earlier[-1].used_bytes if self._earlier else 0.0
        if taken_bytes >= SMALLEST_BYTES:
            if not self.size_so_far:
                self._written_at_start = self._earlier[0].written_bytes
            self.size_so_far += taken_bytes
        elif self.size_so_far and used_bytes - self._earlier[-2].used_bytes < SMALLEST_BYTES:
            if written_bytes - self._written_at_start >= SMALLEST_OWN_SHARE * self.size_so_far:
                self.ended.append(Burst(t, self.size_so_far))
            self.size_so_far = 0.0
        self._earlier.append(_Totals(used_bytes, written_bytes))
