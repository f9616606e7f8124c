"""The table in which the probe counts optimizer steps. Its layout is in probe/trainwatch_probe.py."""

import mmap
import os
from collections.abc import Iterable

from trainwatch.model.records import Steps

STEP_TABLE_BYTES = 1 << 16
_A_LATER_OPTIMIZER = 1 << 40


class StepTable:
    def __init__(self, fd: int, measures_containers: bool) -> None:
        if not measures_containers:
            os.pwrite(fd, b"\xff" * 16, STEP_TABLE_BYTES)  # in place of a request: none will ever come
        self._table = memoryview(mmap.mmap(fd, STEP_TABLE_BYTES, access=mmap.ACCESS_READ)).cast("q")
        self.fd = fd
        self._counts: dict[int, int] = {}

    def read(self, pids: Iterable[int]) -> Steps | None:
        slots = {pid: pid * 2 % len(self._table) for pid in pids}
        counts = {pid: self._table[slot + 1] for pid, slot in slots.items() if self._table[slot] == pid}
        changed = {pid: count for pid, count in counts.items() if self._counts.get(pid) != count}
        self._counts = counts
        steps = {pid: count % _A_LATER_OPTIMIZER for pid, count in changed.items()}
        later = {pid: count // _A_LATER_OPTIMIZER for pid, count in changed.items() if count >= _A_LATER_OPTIMIZER}
        return Steps(steps, later) if changed else None
