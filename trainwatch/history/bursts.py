"""The large writes of the job that took room on one file system, as checkpoints do."""

from collections import deque
from typing import NamedTuple

SMALLEST_BYTES = 10**6
BURSTS_KEPT = 4


class Burst(NamedTuple):
    ended_at: float
    size_bytes: float


class Bursts:
    def __init__(self) -> None:
        self.ended: deque[Burst] = deque(maxlen=BURSTS_KEPT)
        self.size_so_far = 0.0
        self._before: deque[tuple[float, float]] = deque(maxlen=3)
        self._written_before = 0.0

    def add(self, t: float, used_bytes: float, written_bytes: float) -> None:
        """A write is counted only when it returns, so the two counts are compared once all is quiet."""
        if self._before and (taken := used_bytes - self._before[-1][0]) >= SMALLEST_BYTES:
            self._written_before = self._written_before if self.size_so_far else self._before[0][1]
            self.size_so_far += taken
        elif self.size_so_far and used_bytes - self._before[-2][0] < SMALLEST_BYTES:
            if written_bytes - self._written_before >= self.size_so_far / 2:
                self.ended.append(Burst(t, self.size_so_far))
            self.size_so_far = 0.0
        self._before.append((used_bytes, written_bytes))
