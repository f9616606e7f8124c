"""The cards: which are the job's, who else is on them, and their recent readings."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from trainwatch.model.gpus import Gpu, GpuProcess
from trainwatch.model.records import GpuReadings

CONTEXT_BYTES = 100 * 10**6  # the least that a program takes on a card
IN_USE_PERCENT = 30
# A training job that keeps its GPU fed is far above this.
LOW_UTILIZATION_BELOW_PERCENT = 40
XIDS_KEPT = 16
READINGS_KEPT = 512


@dataclass
class GpuHistory:
    first: Gpu
    readings: deque[tuple[float, Gpu]] = field(default_factory=deque)
    is_ours: bool = False
    is_proven: bool = False  # a pid of the job's is listed on it, so any other pid is a neighbour
    own_pids: set[int] = field(default_factory=set)
    has_changed: bool = False  # some program has come to it
    busy_s: float = 0.0
    xids: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=XIDS_KEPT))
    ecc_rose_at: float | None = None
    ecc_errors: int | None = None
    silent_since: float | None = None

    @property
    def last(self) -> Gpu:
        return self.readings[-1][1]

    def since(self, t: float) -> list[Gpu]:
        """Empty unless the readings reach back that far."""
        return [gpu for at, gpu in self.readings if at >= t] if self.readings[0][0] <= t else []

    def neighbours(self, gpu: Gpu | None = None) -> list[GpuProcess]:
        """A desktop that only draws now and then is none."""
        others = [each for each in (gpu or self.last).processes or () if each.pid not in self.own_pids]
        return [each for each in others if not each.graphics or (each.busy_percent or 0) >= IN_USE_PERCENT / 2]

    def own_percent(self, gpu: Gpu) -> float | None:
        shares = [each.busy_percent for each in gpu.processes or () if each.pid in self.own_pids]
        is_split = bool(shares) and None not in shares and bool(self.neighbours(gpu))
        return sum(filter(None, shares)) if is_split else gpu.busy_percent

    def mean_percent(self, since: float) -> float | None:
        known = [each.busy_percent for each in self.since(since) if each.busy_percent is not None]
        return sum(known) / len(known) if len(known) >= 3 else None


class GpuHistories:
    def __init__(self, keep_s: float, is_attached: bool) -> None:
        self.all: dict[str, GpuHistory] = {}
        self.latest: GpuReadings | None = None
        self.saw_before = False  # the first reading came before the job could have used a card
        self._keep_s, self._is_attached = keep_s, is_attached

    @property
    def ours(self) -> list[GpuHistory]:
        return [each for each in self.all.values() if each.is_ours]

    @property
    def unseen(self) -> list[str]:
        latest = self.latest
        if latest is None or latest.is_absent:
            return []
        problem = latest.failure or (latest.stuck_in and f"{latest.stuck_in} does not return")
        return [f"the GPUs: {problem}"] if problem else []

    def feed(
        self, readings_now: GpuReadings, pids: Collection[int], trained_s: float | None, has_printed: bool
    ) -> None:
        """`trained_s` is None before the first step."""
        is_first = bool(readings_now.gpus) and not self.all
        if is_first:
            self.saw_before = trained_s is None and not (has_printed or self._is_attached)
        self.latest = readings_now
        for gpu in readings_now.gpus:
            if gpu.uuid not in self.all:
                self.all[gpu.uuid] = GpuHistory(gpu)
            self._add(self.all[gpu.uuid], readings_now.t, gpu, pids)
        if any(each.is_proven for each in self.all.values()):
            for each in self.all.values():
                each.is_ours = each.is_proven
        # Whoever comes to a card long after the job began to train is someone else. NVML itself may be slow to start.
        elif is_first or (trained_s or 0.0) < self._keep_s / 8 or (readings_now.job_has_cuda and not self.ours):
            self._guess(readings_now)

    def _add(self, history: GpuHistory, t: float, gpu: Gpu, pids: Collection[int]) -> None:
        readings = history.readings
        if readings and history.is_ours and (gpu.busy_percent or 0) >= IN_USE_PERCENT:
            history.busy_s += t - readings[-1][0]
        readings.append((t, gpu))
        while len(readings) > READINGS_KEPT or (len(readings) > 1 and readings[1][0] < t - self._keep_s):
            readings.popleft()
        if own := {each.pid for each in gpu.processes or () if each.pid in pids}:
            history.is_proven, history.own_pids = True, own | (history.own_pids & _computing(gpu))
        gained = (gpu.used_bytes or 0) - (history.first.used_bytes or 0)
        if not history.has_changed:
            history.has_changed = bool(_computing(gpu) - _computing(history.first)) or gained >= CONTEXT_BYTES
        history.xids.extend((t, each) for each in gpu.xids)
        if gpu.ecc_errors is not None:
            if history.ecc_errors is not None and gpu.ecc_errors > history.ecc_errors:
                history.ecc_rose_at = t
            history.ecc_errors = gpu.ecc_errors
        history.silent_since = (history.silent_since or t) if gpu.lost or gpu.stuck_in else None

    def _guess(self, readings_now: GpuReadings) -> None:
        """In a container NVML lists the host's pids, or none."""
        visible = [each for each in self.all.values() if each.last.visible]
        found = [each for each in visible if each.has_changed]
        if not (found or self.saw_before):
            used = [
                each for each in visible if _computing(each.last) or (each.last.busy_percent or 0) >= IN_USE_PERCENT
            ]
            is_the_only = len(used) == 1 and (readings_now.job_has_cuda or len(visible) == 1)
            found = used if readings_now.are_chosen or is_the_only else []
        for each in (each for each in found if not (each.is_ours and each.own_pids)):
            each.is_ours = True
            each.own_pids = _computing(each.last) - (_computing(each.first) if each.has_changed else set())


def _computing(gpu: Gpu) -> set[int]:
    return {each.pid for each in gpu.processes or () if not each.graphics}
