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

    def add(self, t: float, used_bytes: float, written_bytes: float) -> None:
        if self._before:
            # The two counts are not read at the same moment.
            taken = min(used_bytes - self._before[-1][0], 2 * (written_bytes - self._before[0][1]))
            if taken >= SMALLEST_BYTES:
                self.size_so_far += taken
            elif self.size_so_far:
                self.ended.append(Burst(t, self.size_so_far))
                self.size_so_far = 0.0
        self._before.append((used_bytes, written_bytes))
