"""One incident for a card that rests while the job goes on."""

import math

from trainwatch.detectors.consent import may_be_acted_on
from trainwatch.detectors.gpu_fault import rule
from trainwatch.detectors.gpu_idle.explain import write_incident
from trainwatch.detectors.profiles import HOLDS_BETWEEN_DOUBTS, Profiles
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect
from trainwatch.model.kinds import GpuIdleCause


class IdleWatch:
    def __init__(self, history: History, docket: Docket, profiles: Profiles) -> None:
        self._history, self._docket, self._profiles = history, docket, profiles
        self._case: Case | None = None
        self._suspected: tuple[str, float] | None = None  # the cause, and since when
        self._quiet_until: dict[str, float] = {}

    def feed(self, record: records.Record) -> list[Effect]:
        history, case = self._history, self._case
        effects = case.feed(record) if case else []
        if not isinstance(record, records.GpuReadings | records.Profile) or self._docket.is_stopping:
            return effects
        cause = None if self._docket.open_of("stall") else rule.idleness(history)
        if case is None:
            return self._consider(cause)
        if rule.is_in_use(history) or (case.incident.cause == "gpu_unused" and history.gpus.ours):
            self._case = None
            return case.resolve("The card is in use.")
        return case.still_holds() if cause == case.incident.cause else []

    def absorb_slow_batches(self) -> list[Effect]:
        percent = rule.busiest_percent(self._history, self._history.settings.speed.hold_s / 2)
        return self._open("input_pipeline") if percent is not None and percent < rule.RESTS_BELOW_PERCENT else []

    def _consider(self, cause: GpuIdleCause | None) -> list[Effect]:
        now, settings = self._history.now, self._history.settings
        is_told = cause == "input_pipeline" and self._docket.open_of("slowdown")
        if cause is None or is_told or now < self._quiet_until.get(cause, 0.0) or settings.mutes("gpu_idle", cause):
            self._suspected = None
            return []
        if self._suspected is None or self._suspected[0] != cause:
            self._suspected = (cause, now)
        if cause != "gpu_unused" and not self._profiles.is_ready(self._suspected[1]):
            return self._profiles.ask(self._suspected[1])
        effects = self._open(cause)
        # A phase may come with every epoch, and is told once.
        is_once = bool(effects) and cause != "input_pipeline"
        self._quiet_until[cause] = math.inf if is_once else now + HOLDS_BETWEEN_DOUBTS * settings.speed.hold_s
        return effects

    def _open(self, cause: GpuIdleCause) -> list[Effect]:
        incident = write_incident(self._history, cause, self._profiles.latest)
        if incident is None or self._case or self._history.settings.mutes("gpu_idle", cause):
            return []
        self._case = self._docket.add(incident)
        self._case.may_act = may_be_acted_on(self._history, incident)
        return self._case.open()
