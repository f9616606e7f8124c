"""Has the job profiled for the detectors, one profile at a time.

One is taken while the job is healthy, since the past cannot be asked for later, and one when a detector needs it. Where
all ranks are wanted, they are profiled in batches, and the results are joined.
"""

import math
from collections.abc import Iterator

from trainwatch.detectors.profile_needs import samples_of_first_trainer
from trainwatch.detectors.protocol import Signals
from trainwatch.detectors.slowdown.comparison import trainer_profile
from trainwatch.history.feedback import BaselineProfile, BaselineProfileRequested
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.step_times import Phase
from trainwatch.model import records
from trainwatch.model.effects import PROFILE_SAMPLES, TakeProfile

# After a profile that opened no incident, a detector waits this many times `speed.hold`. That bounds the cost.
HOLDS_BETWEEN_PROFILES = 10
# A profile lasts at least this share of `speed.hold` and this many steps, so that it sees every part of a step.
SHORTEST_SHARE = 1 / 3
FEWEST_STEPS = 3
# A profile that has not come after this many times its length is given up, and the detector goes on without it.
GIVEN_UP_AFTER = 2.5
# A child that uses less than this share of a core is no worker that the steps could be waiting for.
WORKER_FROM_CPU_SHARE = 0.05
# Each rank takes a py-spy process, and so does its worker.
RANKS_AT_A_TIME = 16


class Profiles:
    observes = records.TYPES

    def __init__(self, history: History) -> None:
        self.latest: records.Profile | None = None
        self._history = history
        self._requested_at = -math.inf
        self._requested_trainers: set[int] = set()
        self._due_at: float | None = None  # It is None while no profile is being taken.
        self._for_baseline_of: Phase | None = None

    def observe(self, record: records.Record) -> Signals:
        history, phase = self._history, self._history.step_times.phase
        if isinstance(record, records.Profile):
            self.latest, self._due_at = _joined(self.latest, record), None
            if phase and self._for_baseline_of is phase:
                hotspots, worker_hotspots, _ = trainer_profile(history, record)
                yield BaselineProfile(phase, hotspots, worker_hotspots)
        elif self._due_at is not None and record.t > self._due_at:
            self._due_at = None

        if history.has_new_step_block and phase and phase.needs_profile and self._due_at is None:
            yield from self.request(history.now, samples=self._samples_for_baseline())
            self._for_baseline_of = phase
            yield BaselineProfileRequested(phase)

    def is_ready(self, since: float, of_all_ranks: bool = False) -> bool:
        """Says whether `latest` is complete, and was begun after `since`."""
        return self._due_at is None and self._requested_at >= since and not self._missing_trainers(of_all_ranks)

    def request(
        self, since: float, of_all_ranks: bool = False, samples: int = PROFILE_SAMPLES
    ) -> Iterator[TakeProfile]:
        """Asks for a profile. If one was begun after `since`, it asks only for the ranks which that one lacks."""
        history, hold_s = self._history, self._history.settings.speed.hold_s
        if self._due_at is not None or self.is_ready(since, of_all_ranks):
            return
        if self._requested_at < since:
            self.latest, self._requested_trainers = None, set()
        self._requested_at, self._for_baseline_of = history.now, None
        trainers = self._missing_trainers(of_all_ranks)[:RANKS_AT_A_TIME]
        if not trainers:
            return
        self._requested_trainers |= {trainer.pid for trainer in trainers}
        wanted_s = max(SHORTEST_SHARE * hold_s, FEWEST_STEPS * (history.step_s or 0.0))
        seconds = math.ceil(min(wanted_s, hold_s))
        self._due_at = history.now + GIVEN_UP_AFTER * seconds
        busy_since = history.now - seconds
        processes = [each for trainer in trainers for each in [trainer, *busiest_worker(history, trainer, busy_since)]]
        yield TakeProfile(tuple(process.pid for process in processes), seconds, samples)

    def _samples_for_baseline(self) -> int:
        """The profiles by phase say how many are needed, as long as they are still being taken."""
        history, windows = self._history, self._history.phase_profiles.windows
        is_recent = windows and history.now - windows[-1].ended_at < SHORTEST_SHARE * history.settings.speed.hold_s
        return samples_of_first_trainer(history) if is_recent else PROFILE_SAMPLES

    def _missing_trainers(self, of_all_ranks: bool) -> list[Process]:
        trainers = [trainer for trainer in self._history.processes.trainers() if trainer.info.python]
        if not of_all_ranks:
            return [] if self._requested_trainers else trainers[:1]
        return [trainer for trainer in trainers if trainer.pid not in self._requested_trainers]


def busiest_worker(history: History, trainer: Process, since: float, counts_idle_forks: bool = False) -> list[Process]:
    """Returns at most one process. A DataLoader's worker comes before any other."""
    processes = history.processes
    workers = [
        child
        for child in processes.descendants(trainer.pid)
        if child.info.python and processes.rank(child) == processes.rank(trainer)
        if child.loader_worker
        or (counts_idle_forks and child.info.forked)
        or child.cpu_share(since) > WORKER_FROM_CPU_SHARE
    ]
    return sorted(workers, key=lambda worker: (not worker.loader_worker, -worker.cpu_share(since)))[:1]


def _joined(earlier: records.Profile | None, later: records.Profile) -> records.Profile:
    if earlier is None:
        return later
    hotspots = earlier.hotspots | later.hotspots
    return records.Profile(hotspots, later.seconds, later.failure or earlier.failure, t=later.t)
