"""One profile at a time: one while the job is healthy, since the past cannot be asked for, and one when it is not.

Where all ranks are wanted, they are profiled in turn, and their profiles are joined.
"""

import math

from trainwatch.detectors.slowdown.comparison import split
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.step_times import Phase
from trainwatch.model import records
from trainwatch.model.effects import Effect, TakeProfile

HOLDS_BETWEEN_DOUBTS = 10  # after a profile that opened no incident
SHORTEST_SHARE = 1 / 3  # of the hold
FEWEST_STEPS = 3
GIVEN_UP_AFTER = 2.5  # times its length
AT_WORK_FROM = 0.05  # of a core
RANKS_AT_A_TIME = 16  # Each takes a py-spy process, and so does its worker.


class Profiles:
    def __init__(self, history: History) -> None:
        self.latest: records.Profile | None = None
        self._history = history
        self._asked_at = -math.inf
        self._asked_for: set[int] = set()  # the pids of the leads that `latest` is meant to have
        self._due_at: float | None = None
        self._for_baseline_of: Phase | None = None

    def feed(self, record: records.Record) -> list[Effect]:
        history, phase = self._history, self._history.step_times.phase
        if isinstance(record, records.Profile):
            self.latest, self._due_at = _joined(self.latest, record), None
            if phase and self._for_baseline_of is phase:
                phase.hotspots, phase.worker_hotspots, _ = split(history, record)
                history.step_times.last_hotspots = phase.hotspots
        elif self._due_at is not None and record.t > self._due_at:
            self._due_at = None
        if history.step_times.closed_at != record.t or not phase or phase.is_frozen or self._due_at is not None:
            return []
        if phase.is_profiled:
            return []
        effects = self.ask(history.now)
        self._for_baseline_of, phase.is_profiled = phase, True
        return effects

    def is_ready(self, since: float, of_all_ranks: bool = False) -> bool:
        return self._due_at is None and self._asked_at >= since and not self._left_to_ask(of_all_ranks)

    def ask(self, since: float, of_all_ranks: bool = False) -> list[Effect]:
        """Unless one was begun after `since`. Then only the ranks that it lacks are asked for."""
        history, hold_s = self._history, self._history.settings.speed.hold_s
        if self._due_at is not None or self.is_ready(since, of_all_ranks):
            return []
        if self._asked_at < since:
            self.latest, self._asked_for = None, set()
        self._asked_at, self._for_baseline_of = history.now, None
        trainers = self._left_to_ask(of_all_ranks)[:RANKS_AT_A_TIME]
        self._asked_for |= {each.pid for each in trainers}
        if not trainers:
            return []
        seconds = math.ceil(min(max(SHORTEST_SHARE * hold_s, FEWEST_STEPS * (history.step_s or 0.0)), hold_s))
        self._due_at = history.now + GIVEN_UP_AFTER * seconds
        pids = [each.pid for trainer in trainers for each in [trainer, *self._busiest_worker(trainer, seconds)]]
        return [TakeProfile(tuple(pids), seconds)]

    def _left_to_ask(self, of_all_ranks: bool) -> list[Process]:
        trainers = [each for each in self._history.processes.trainers() if each.info.python]
        if not of_all_ranks:
            return [] if self._asked_for else trainers[:1]
        return [each for each in trainers if each.pid not in self._asked_for]

    def _busiest_worker(self, trainer: Process, seconds: float) -> list[Process]:
        since = self._history.now - seconds
        processes = self._history.processes
        below = [each for each in processes.descendants(trainer.pid) if each.info.python]
        below = [each for each in below if processes.rank(each) == processes.rank(trainer)]
        workers = [each for each in below if each.loader_worker or each.cpu_share(since) > AT_WORK_FROM]
        return sorted(workers, key=lambda each: (not each.loader_worker, -each.cpu_share(since)))[:1]


def _joined(earlier: records.Profile | None, later: records.Profile) -> records.Profile:
    if earlier is None:
        return later
    return records.Profile(
        earlier.hotspots | later.hotspots, later.seconds, later.failure or earlier.failure, t=later.t
    )
