"""One profile at a time: one while the job is healthy, since the past cannot be asked for, and one when it is not."""

import math

from trainwatch.diagnosis.speed.comparison import split
from trainwatch.history.history import History
from trainwatch.history.speed import Phase
from trainwatch.model import records
from trainwatch.model.effects import Effect, TakeProfile

OF_A_HOLD = 1 / 3
LONGEST_S = 600
GIVEN_UP_AFTER = 2.5  # times its length


class Profiles:
    def __init__(self, history: History) -> None:
        self._history = history
        self._latest: records.Profile | None = None
        self._asked_at = -math.inf
        self._due_at: float | None = None
        self._for_baseline_of: Phase | None = None
        self._profiled: Phase | None = None

    def feed(self, record: records.Record) -> list[Effect]:
        history, phase = self._history, self._history.speed.phase
        if isinstance(record, records.Profile):
            self._latest, self._due_at = record, None
            if phase and self._for_baseline_of is phase:
                phase.spots, phase.worker_spots, _ = split(history, record)
        elif self._due_at is not None and record.t > self._due_at:
            self._due_at = None
        if history.speed.closed_at != record.t or not phase or self._due_at is not None:
            return []
        # Again if the baseline was begun anew after a warm-up.
        is_outdated = (
            bool(phase.baseline) and self._for_baseline_of is phase and self._ended_at < phase.baseline[0].began_at
        )
        if phase.is_frozen or (phase is self._profiled and not is_outdated) or (phase.spots and not is_outdated):
            return []
        effects = self.ask(history.now)
        self._for_baseline_of = self._profiled = phase
        return effects

    def ask(self, since: float) -> list[Effect]:
        """Unless one was begun after `since`."""
        history = self._history
        if self._due_at is not None or self._asked_at >= since:
            return []
        leads = [each for each in history.processes.leads() if each.info.python][:1]
        below = [each for lead in leads for each in history.processes.descendants(lead.pid) if each.info.python]
        workers = [each for each in below if each.loader_worker] or [
            each for each in below if each.cpu_share(history.now - 10) > 0.05
        ]
        workers = sorted(workers, key=lambda each: -each.cpu_share(history.now - 10))[:1]
        seconds = min(
            LONGEST_S,
            math.ceil(
                max(
                    OF_A_HOLD * history.settings.speed.hold_s,
                    3 * min(history.progress.usual_step_s or 0, history.settings.speed.hold_s / 3),
                )
            ),
        )
        self._asked_at, self._latest, self._for_baseline_of = history.now, None, None
        if not leads:
            return []
        self._due_at = history.now + GIVEN_UP_AFTER * seconds
        return [TakeProfile(tuple(each.pid for each in [*leads, *workers]), seconds)]

    def is_ready(self, since: float) -> bool:
        return self._due_at is None and self._asked_at >= since

    @property
    def latest(self) -> records.Profile | None:
        return self._latest

    @property
    def _ended_at(self) -> float:
        return self._latest.t if self._latest else math.inf
