"""When the job last got further, and how long that usually takes.

Steps, from the probe or from a counter in the output, are the firm signs. Stacks that move on are the other:
they are judged afresh after every look, so a loop that only seemed to get further loses its credit.
"""

from collections import deque
from dataclasses import dataclass, field
from statistics import median

from trainwatch.parse.metrics import Reading

GAPS_KEPT = 50
COUNTERS_KEPT = 1024  # the probe has one for each rank
VALUES_KEPT = 16


@dataclass
class _Counter:
    step: float
    at: float
    earlier: tuple[float, float] | None = None  # time and step
    seen: deque[tuple[object, ...]] = field(default_factory=lambda: deque(maxlen=VALUES_KEPT))


class Progress:
    def __init__(self) -> None:
        self.stepped_at: float | None = None
        self.last_step: str | None = None
        self.last_line: str | None = None
        self.training = False  # start-up is over
        self.midway = False  # in a progress bar, which may be training by another name
        self.probe_counts = False
        self.excused_until = 0.0  # the job, or the watcher, stood still
        self.excused_at = 0.0  # something that is no fault kept the job waiting
        self.trains_elsewhere = False  # only one rank may print
        self.elsewhere_at = 0.0  # ranks on other nodes got further
        self.block_gap_s = 0.0  # how long the last steps were held back, where they came in a block of output
        self._motion: dict[tuple[int, int], float] = {}
        self._settled_at = 0.0
        self._has_real_steps = False
        self._counters: dict[str, _Counter] = {}
        self._gaps: deque[float] = deque(maxlen=GAPS_KEPT)
        self._step_times: dict[float, float] = {}

    @property
    def moved_at(self) -> float:
        return max([self._settled_at, *self._motion.values()])

    @property
    def own_at(self) -> float:
        return max(self.stepped_at or 0.0, self.moved_at, self.excused_until, self.excused_at)

    @property
    def last_at(self) -> float:
        return max(self.own_at, self.elsewhere_at)

    @property
    def shows_steps_in_time(self) -> bool:
        """Whether a step would have been seen by now, if the job had made one."""
        return self.stepped_at is not None and not self.block_gap_s

    @property
    def usual_step_s(self) -> float | None:
        return median(self._step_times.values()) if self._step_times else None

    @property
    def long_gap_s(self) -> float:
        """Between two steps that could be seen: a job may print only every thousandth. Nine in ten are shorter."""
        return sorted(self._gaps)[(len(self._gaps) - 1) * 9 // 10] if self._gaps else 0.0

    def count_optimizer_steps(self, t: float, pid: int, steps: int) -> None:
        if steps:
            if not self.probe_counts:
                self._step_times.clear()
            self.probe_counts = True
            self._advance(t, f"probe {pid}", (steps,), steps, times_steps=True)
            self._step(t, training=True)
            self.last_step = f"optimizer step {steps}"

    def read(self, t: float, reading: Reading, line: str, old: bool) -> bool:
        """True if a counter that was known has advanced."""
        name, with_loss = reading.counter, reading.loss is not None
        known, step = name in self._counters, reading.epoch if reading.step is None else reading.step
        paced = reading.training or (reading.midway and not self.training)
        if reading.training and not self.training:
            self._step_times.clear()
        # Once real steps are seen, a bare count is not trusted: a monitor thread prints one for ever.
        self._has_real_steps |= with_loss
        if (self._has_real_steps or self.probe_counts) and not (with_loss or reading.other_work or "of " in name):
            return False
        # With no counter, a loss that changes is one.
        values = (reading.step, reading.epoch) if reading.step is not None else (reading.epoch, repr(reading.loss))
        if not self._advance(t, name, values, step or 0.0, paced and not (self.probe_counts or old)):
            return False
        if known or with_loss:
            self.last_line = line
        if old:
            self._counters[name].at = -1.0
        elif known or with_loss:
            self.midway = reading.midway
            self._step(t, reading.training and (with_loss or bool(step)))
        return known

    def credit_motion(self, moved_at: dict[tuple[int, int], float | None]) -> None:
        """For each thread that the job now waits for. None keeps the thread's earlier credit."""
        for thread in set(self._motion) - set(moved_at):
            self._settled_at = max(self._settled_at, self._motion[thread])
        self._motion = {thread: self._motion.get(thread, 0.0) if t is None else t for thread, t in moved_at.items()}

    def begin_again(self, t: float) -> None:
        """Another program of the job has started, and has its own start-up and its own pace."""
        self.training = self.midway = self.probe_counts = self._has_real_steps = False
        self.excused_until = t
        for kept in (self._gaps, self._step_times, self._counters):
            kept.clear()

    def _advance(self, t: float, name: str, values: tuple[object, ...], step: float, times_steps: bool) -> bool:
        counter = self._counters.pop(name, None) or _Counter(step, t)
        self._counters[name] = counter
        if len(self._counters) > COUNTERS_KEPT:
            del self._counters[next(iter(self._counters))]
        if values in counter.seen:
            return False
        counter.seen.append(values)
        if t > counter.at:
            counter.earlier, counter.at = (counter.at, counter.step), t
        counter.step = step
        # Several lines can arrive at once, and the last of them tells the pace.
        if times_steps and counter.earlier and step - counter.earlier[1] >= 1:
            if counter.earlier[0] >= self.excused_until:
                self._step_times[t] = (t - counter.earlier[0]) / (step - counter.earlier[1])
            if len(self._step_times) > GAPS_KEPT:
                del self._step_times[next(iter(self._step_times))]
        return True

    def _step(self, t: float, training: bool) -> None:
        # The probe and the output report one step a moment apart, which is no gap.
        if (
            self.training
            and self.stepped_at is not None
            and max(self.excused_until, self.excused_at) <= self.stepped_at < t - 0.1
        ):
            self._gaps.append(t - self.stepped_at)
        self.stepped_at = t
        self.training |= training
