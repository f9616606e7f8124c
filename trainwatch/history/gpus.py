"""The GPUs: which of them are the job's, who else uses them, and their recent readings."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from trainwatch.ecosystem.gpu_faults import HARMLESS_XIDS
from trainwatch.model.gpus import IN_USE_PERCENT, Gpu, GpuProcess
from trainwatch.model.records import GpuReadings

# A training job that keeps its GPU fed is far above this.
LOW_UTILIZATION_BELOW_PERCENT = 40
# Utilization jumps from one reading to the next, so fewer than these give no mean.
FEWEST_READINGS_FOR_A_MEAN = 3
# These two only bound the memory.
XIDS_KEPT = 16
READINGS_KEPT = 512
# A program that comes to a GPU once the job has trained for this share of the time kept is taken for someone else's.
JOB_ARRIVES_WITHIN_SHARE = 1 / 8
# Output is read a sample late, and a step is noted one tick after that.
STEPS_ARE_SEEN_WITHIN_SAMPLES = 2.5


@dataclass
class GpuHistory:
    first: Gpu
    last: Gpu
    readings: deque[tuple[float, Gpu]] = field(default_factory=deque)
    is_ours: bool = False
    is_proven: bool = False  # NVML lists a pid of the job's on it, so any other pid is a neighbour.
    own_pids: set[int] = field(default_factory=set)
    has_changed: bool = False  # Some program has begun to use it since the first reading.
    busy_s: float = 0.0
    xids: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=XIDS_KEPT))
    ecc_rose_at: float | None = None
    ecc_errors: int | None = None
    silent_since: float | None = None  # Its queries have failed or hung since then.

    @property
    def has_had_errors(self) -> bool:
        return bool(self.xids) or self.ecc_rose_at is not None or self.silent_since is not None

    def since(self, t: float) -> list[Gpu]:
        """Returns the readings since then, or none if those that are kept do not reach back that far."""
        return [gpu for read_at, gpu in self.readings if read_at >= t] if self.readings[0][0] <= t else []

    def neighbours(self, gpu: Gpu | None = None) -> list[GpuProcess]:
        """Returns the other programs in a reading, by default the last. A desktop that seldom draws is none."""
        others = [process for process in (gpu or self.last).processes or () if process.pid not in self.own_pids]
        return [other for other in others if not other.graphics or (other.busy_percent or 0) >= IN_USE_PERCENT / 2]

    def own_percent(self, gpu: Gpu) -> float | None:
        """Returns the job's share of the utilization where NVML splits it by process, and otherwise all of it."""
        shares = [process.busy_percent for process in gpu.processes or () if process.pid in self.own_pids]
        is_split = bool(shares) and None not in shares and bool(self.neighbours(gpu))
        return sum(filter(None, shares)) if is_split else gpu.busy_percent

    def mean_percent(self, since: float) -> float | None:
        known = [gpu.busy_percent for gpu in self.since(since) if gpu.busy_percent is not None]
        return sum(known) / len(known) if len(known) >= FEWEST_READINGS_FOR_A_MEAN else None

    def add(self, t: float, gpu: Gpu, job_pids: Collection[int], keep_s: float) -> None:
        readings = self.readings
        if readings and self.is_ours and (gpu.busy_percent or 0) >= IN_USE_PERCENT:
            self.busy_s += t - readings[-1][0]
        readings.append((t, gpu))
        self.last = gpu
        while len(readings) > READINGS_KEPT or (len(readings) > 1 and readings[1][0] < t - keep_s):
            readings.popleft()
        self._note_users(gpu, job_pids)
        self._note_errors(t, gpu)

    def _note_users(self, gpu: Gpu, job_pids: Collection[int]) -> None:
        if own := {process.pid for process in gpu.processes or () if process.pid in job_pids}:
            self.is_proven = True
            if own != self.own_pids:
                self.own_pids = own | (self.own_pids & gpu.compute_pids)
        self.has_changed = self.has_changed or gpu.has_new_user(since=self.first)

    def _note_errors(self, t: float, gpu: Gpu) -> None:
        # One error is often followed by a flood of Xid 45, which must not push it out.
        if gpu.xids:
            self.xids.extend((t, xid) for xid in dict.fromkeys(gpu.xids) if xid not in HARMLESS_XIDS)
        if gpu.ecc_errors is not None:
            if self.ecc_errors is not None and gpu.ecc_errors > self.ecc_errors:
                self.ecc_rose_at = t
            self.ecc_errors = gpu.ecc_errors
        self.silent_since = (self.silent_since or t) if gpu.lost or gpu.stuck_in else None


class GpuHistories:
    def __init__(self, keep_s: float, sample_interval_s: float, is_attached: bool) -> None:
        self.all: dict[str, GpuHistory] = {}
        self.ours: list[GpuHistory] = []
        self.latest: GpuReadings | None = None
        self.saw_before = False  # The first reading came before the job could have used a GPU.
        self._keep_s, self._sample_interval_s, self._is_attached = keep_s, sample_interval_s, is_attached
        self._first_read_at = 0.0

    @property
    def unreadable_vendor(self) -> str | None:
        """Returns the vendor, such as "AMD", if the job computes on hardware that NVML does not cover."""
        return self.latest.unreadable_vendor if self.latest else None

    @property
    def unseen(self) -> list[str]:
        """Says why the GPUs cannot be read, if there are any."""
        latest = self.latest
        if self.unreadable_vendor:
            return [f"the GPUs: the job uses {self.unreadable_vendor} hardware, and trainwatch reads only NVIDIA's"]
        if latest is None or (latest.is_absent and not latest.job_has_cuda):
            return []
        problem = latest.failure or (latest.stuck_in and f"{latest.stuck_in} does not return")
        return [f"the GPUs: {problem}"] if problem else []

    def feed(self, record: GpuReadings, job_pids: Collection[int], trained_s: float | None, has_printed: bool) -> None:
        """`trained_s` is how long the job has been training, and None before its first step."""
        is_first = bool(record.gpus) and not self.all
        if is_first:
            self._first_read_at = record.t
            self.saw_before = not (has_printed or self._is_attached)
        if trained_s is not None and self._was_training_at_first_reading(record.t - trained_s):
            self.saw_before = False
        self.latest = record
        for gpu in record.gpus:
            if gpu.uuid not in self.all:
                self.all[gpu.uuid] = GpuHistory(gpu, gpu)
            self.all[gpu.uuid].add(record.t, gpu, job_pids, self._keep_s)

        may_be_arriving = is_first or (trained_s or 0.0) < JOB_ARRIVES_WITHIN_SHARE * self._keep_s
        if any(history.is_proven for history in self.all.values()):
            for history in self.all.values():
                history.is_ours = history.is_proven
        elif may_be_arriving or (record.job_has_cuda and not self.ours):
            self._guess_ours(record)
        self.ours = [history for history in self.all.values() if history.is_ours]

    def _was_training_at_first_reading(self, training_since: float) -> bool:
        return training_since - self._first_read_at <= STEPS_ARE_SEEN_WITHIN_SAMPLES * self._sample_interval_s

    def _guess_ours(self, record: GpuReadings) -> None:
        """In a container NVML lists the host's pids, or none. The job's GPUs are then those that came into use."""
        visible = [history for history in self.all.values() if history.last.visible and not history.last.unopened]
        guessed = [history for history in visible if history.has_changed]
        if not (guessed or self.saw_before):
            in_use = [history for history in visible if history.last.is_in_use]
            is_the_only_one = len(in_use) == 1 and (record.job_has_cuda or len(visible) == 1)
            guessed = in_use if record.are_chosen or is_the_only_one else []
        for history in guessed:
            if not (history.is_ours and history.own_pids):
                earlier_pids = history.first.compute_pids if history.has_changed else set()
                history.is_ours, history.own_pids = True, history.last.compute_pids - earlier_pids
