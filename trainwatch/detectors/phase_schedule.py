"""Has the job profiled by phase from its first step until `bottleneck.after`, and never again.

The profiles follow one another without a gap. They begin short, so that even a short run has some.
"""

import math

from trainwatch.detectors.profile_needs import may_have_straggler, samples_of_first_trainer
from trainwatch.detectors.profiles import GIVEN_UP_AFTER, RANKS_AT_A_TIME, busiest_worker
from trainwatch.detectors.protocol import Signals
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import records
from trainwatch.model.effects import PROFILE_SAMPLES, TakePhaseProfile

SHORTEST_S = 3
# A profile lasts this share of the time that has been profiled so far. So a run that ends loses a third at most.
GROWS_BY = 0.5
LONGEST_SHARE = 1 / 8  # This is of `bottleneck.after`.
# A worker is profiled only where the loop waits for batches for this share of its time.
WORKER_FROM_SHARE = 0.15
# Each rank takes a py-spy process. So the other ranks are left out of the first profiles, which are of the warm-up.
ALL_RANKS_FROM_SHARE = 0.5
FAILURES_TO_GIVE_UP = 3


class PhaseSchedule:
    observes = (records.Tick, records.PhaseProfile)

    def __init__(self, history: History) -> None:
        self._history = history
        self._began_at: float | None = None
        self._due_at: float | None = None  # It is None while no profile is being taken.
        self._failures = 0

    @property
    def is_over(self) -> bool:
        """Says whether the last profile has come, or has been given up."""
        return self._due_at is None and (self._left_s < SHORTEST_S / 2 or self._failures >= FAILURES_TO_GIVE_UP)

    @property
    def _left_s(self) -> float:
        after_s = self._history.settings.bottleneck.after_s
        return after_s if self._began_at is None else self._began_at + after_s - self._history.now

    def observe(self, record: records.Record) -> Signals:
        history = self._history
        if isinstance(record, records.PhaseProfile):
            self._due_at = None
            self._failures = 0 if record.processes else self._failures + 1
            if self._failures:
                return  # It is tried again at the next tick, and not at once.
        elif self._due_at is not None and record.t > self._due_at:
            self._due_at = None
        if self._due_at is not None or self.is_over or not (history.is_training and history.settings.stacks.enabled):
            return
        trainers = [trainer for trainer in history.processes.trainers() if trainer.info.python]
        if not trainers or history.processes.paused:
            return
        if self._began_at is None:
            self._began_at = history.now
        after_s, profiled_s = history.settings.bottleneck.after_s, history.now - self._began_at
        seconds = math.ceil(max(SHORTEST_S, min(GROWS_BY * profiled_s, LONGEST_SHARE * after_s, self._left_s)))
        is_of_all_ranks = profiled_s >= ALL_RANKS_FROM_SHARE * after_s and may_have_straggler(history)
        trainers = trainers[: RANKS_AT_A_TIME if is_of_all_ranks else 1]
        compares_ranks = is_of_all_ranks and (len(trainers) > 1 or history.peers.has_ranks_elsewhere)
        samples = PROFILE_SAMPLES if compares_ranks else samples_of_first_trainer(history)
        self._due_at = history.now + GIVEN_UP_AFTER * seconds
        workers = self._worker_of(trainers[0])
        yield TakePhaseProfile(_pids(trainers), _pids(workers), seconds, samples)

    def _worker_of(self, trainer: Process) -> list[Process]:
        """Returns the busiest worker if the loop has waited for batches."""
        history, windows = self._history, self._history.phase_profiles.windows
        slices = windows[-1].trainer.slices if windows else []
        if sum(part.share for part in slices if part.task in ("awaits_batch", "new_workers")) < WORKER_FROM_SHARE:
            return []
        return busiest_worker(history, trainer, windows[-1].began_at, counts_idle_forks=True)


def _pids(processes: list[Process]) -> tuple[int, ...]:
    return tuple(process.pid for process in processes)
