"""One profile at a time: one while the job is healthy, since the past cannot be asked for, and one when it is not."""

import math

from trainwatch.diagnosis.speed.comparison import split
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.speed import Phase
from trainwatch.model import records
from trainwatch.model.effects import Effect, TakeProfile

HOLDS_BETWEEN_DOUBTS = 10  # after a profile that opened no incident
SHORTEST_SHARE = 1 / 3  # of the hold
FEWEST_STEPS = 3
GIVEN_UP_AFTER = 2.5  # times its length
AT_WORK_FROM = 0.05  # of a core


class Profiles:
    def __init__(self, history: History) -> None:
        self.latest: records.Profile | None = None
        self._history = history
        self._asked_at = -math.inf
        self._due_at: float | None = None
        self._for_baseline_of: Phase | None = None

    def feed(self, record: records.Record) -> list[Effect]:
        history, phase = self._history, self._history.speed.phase
        if isinstance(record, records.Profile):
            self.latest, self._due_at = record, None
            if phase and self._for_baseline_of is phase:
                phase.spots, phase.worker_spots, _ = split(history, record)
                history.speed.last_spots = phase.spots
        elif self._due_at is not None and record.t > self._due_at:
            self._due_at = None
        if history.speed.closed_at != record.t or not phase or phase.is_frozen or self._due_at is not None:
            return []
        if phase.is_profiled:
            return []
        effects = self.ask(history.now)
        self._for_baseline_of, phase.is_profiled = phase, True
        return effects

    def is_ready(self, since: float) -> bool:
        return self._due_at is None and self._asked_at >= since

    def ask(self, since: float, most_leads: int = 1) -> list[Effect]:
        """Unless one was begun after `since`."""
        history, hold_s = self._history, self._history.settings.speed.hold_s
        if self._due_at is not None or self._asked_at >= since:
            return []
        self._asked_at, self.latest, self._for_baseline_of = history.now, None, None
        leads = [each for each in history.processes.leads() if each.info.python][:most_leads]
        if not leads:
            return []
        seconds = math.ceil(min(max(SHORTEST_SHARE * hold_s, FEWEST_STEPS * (history.step_s or 0.0)), hold_s))
        self._due_at = history.now + GIVEN_UP_AFTER * seconds
        pids = [each.pid for lead in leads for each in [lead, *self._busiest_worker(lead, seconds)]]
        return [TakeProfile(tuple(pids), seconds)]

    def _busiest_worker(self, lead: Process, seconds: float) -> list[Process]:
        since = self._history.now - seconds
        processes = self._history.processes
        below = [each for each in processes.descendants(lead.pid) if each.info.python]
        below = [each for each in below if processes.rank(each) == processes.rank(lead)]
        workers = [each for each in below if each.loader_worker or each.cpu_share(since) > AT_WORK_FROM]
        return sorted(workers, key=lambda each: (not each.loader_worker, -each.cpu_share(since)))[:1]
