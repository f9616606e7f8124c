"""Slowdowns and idle cards. A stall absorbs both, and an idle card absorbs the slowdown that comes with it."""

from trainwatch.diagnosis.speed import idle, runs, slowdown
from trainwatch.diagnosis.stall.survey import Survey
from trainwatch.engine.cases import Case, Docket
from trainwatch.engine.profiles import Profiles
from trainwatch.history.history import History
from trainwatch.history.speed import Phase, step_time
from trainwatch.history.symptoms import Slowdown
from trainwatch.model import records
from trainwatch.model.effects import Effect, Remember
from trainwatch.rules import gpu
from trainwatch.rules import slowdown as rule

PROFILE_AT = 2 / 3  # of the hold, so that it is ready in time
WORSE_FROM = 1.5
HOLDS_BETWEEN_DOUBTS = 10
REMEMBER_EVERY = 15  # samples


class SpeedWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._profiles = Profiles(history)
        self._slow: tuple[Case, Slowdown] | None = None
        self._idle: Case | None = None
        self._idle_since: tuple[str, float] | None = None
        self._quiet_until = {"slowdown": 0.0, "input_pipeline": 0.0, "cpu_phase": 0.0, "gpu_unused": 0.0}
        self._first_phase: Phase | None = None
        self._was_impaired = False
        self._remembered_at = 0.0

    def feed(self, record: records.Record, survey: Survey | None) -> list[Effect]:
        history = self._history
        effects = self._profiles.feed(record)
        for case in filter(None, [self._slow and self._slow[0], self._idle]):
            effects += case.feed(record)
        has_news = isinstance(record, records.Profile) or history.speed.closed_at == record.t
        if not (self._docket.is_stopping or self._docket.open_of("stall")):
            if isinstance(record, records.Gpus | records.Profile) and not (survey and survey.verdict):
                effects += self._consider_idleness()
            if has_news and isinstance(record, records.Tick | records.Profile):
                effects += self._consider_slowdown()
        return [*effects, *self._remember(record)]

    def _consider_slowdown(self) -> list[Effect]:
        history, hold_s = self._history, self._history.settings.speed.hold_s
        found = rule.slower(history) or rule.slower_than_earlier_runs(history)
        if self._slow:
            case, earlier = self._slow
            if rule.has_recovered(history, earlier) or (
                history.speed.phase is not earlier.phase and history.speed.phase and history.speed.phase.baseline
            ):
                self._slow = None
                is_same_work = history.speed.phase is earlier.phase
                return case.resolve("The pace is back to normal." if is_same_work else "The job went on to other work.")
            if found is None or step_time(found.window) < WORSE_FROM * step_time(earlier.window):
                return case.still_holds() if found else []
        if self._idle and self._idle.incident.cause == "input_pipeline":
            return []
        early = found or rule.slower(history, PROFILE_AT)
        if early is None or history.now < self._quiet_until["slowdown"] or history.settings.mutes("slowdown", "any"):
            return []
        since = max(early.window[0].began_at, history.now - 2 * hold_s - early.window[-1].seconds)
        if found is None or not self._profiles.is_ready(since):
            return self._profiles.ask(since)
        return self._open_slowdown(found)

    def _open_slowdown(self, found: Slowdown) -> list[Effect]:
        history, hold_s = self._history, self._history.settings.speed.hold_s
        incident = slowdown.write_incident(history, found, self._profiles.latest)
        self._was_impaired |= found.earlier is not None and incident.cause not in runs.MAY_BE_MEANT
        if history.settings.mutes(incident.kind, incident.cause):
            self._quiet_until["slowdown"] = history.now + HOLDS_BETWEEN_DOUBTS * hold_s
            return []
        if self._slow:  # it has got worse. That is news only if the cause is another
            case, self._slow = self._slow[0], (self._slow[0], found)
            return (
                case.revise(incident)
                if incident.cause not in (case.incident.cause, "unknown")
                else case.update(step_s=incident.step_s)
            )
        percent = gpu.busiest_percent(history, hold_s / 2)
        if (
            incident.cause == "input_pipeline"
            and percent is not None
            and percent < gpu.RESTS_BELOW_PERCENT
            and (effects := self._open_idleness("input_pipeline"))
        ):
            return effects
        self._slow = (self._docket.add(incident), found)
        return self._slow[0].open()

    def _consider_idleness(self) -> list[Effect]:
        history, hold_s = self._history, self._history.settings.speed.hold_s
        cause = gpu.idleness(history)
        if self._idle:
            if (gpu.busiest_percent(history, hold_s) or 0) >= 1.25 * gpu.RESTS_BELOW_PERCENT or (
                history.cards.ours and self._idle.incident.cause == "gpu_unused"
            ):
                case, self._idle = self._idle, None
                return case.resolve("The card is in use.")
            return self._idle.still_holds() if cause == self._idle.incident.cause else []
        is_told = cause == "input_pipeline" and self._slow is not None
        if (
            cause is None
            or is_told
            or history.now < self._quiet_until[cause]
            or history.settings.mutes("gpu_idle", cause)
        ):
            self._idle_since = None
            return []
        if self._idle_since is None or self._idle_since[0] != cause:
            self._idle_since = (cause, history.now)
        if cause != "gpu_unused" and not self._profiles.is_ready(self._idle_since[1]):
            return self._profiles.ask(self._idle_since[1])
        # A phase that comes with every epoch is told once, and a profile that explained nothing is not soon repeated.
        effects = self._open_idleness(cause)
        is_once = bool(effects) and cause != "input_pipeline"
        self._quiet_until[cause] = history.now + (1000 if is_once else HOLDS_BETWEEN_DOUBTS) * hold_s
        return effects

    def _open_idleness(self, cause: str) -> list[Effect]:
        incident = idle.write_incident(self._history, cause, self._profiles.latest)
        if incident is None or self._idle or self._history.settings.mutes("gpu_idle", cause):
            return []
        self._idle = self._docket.add(incident)
        return self._idle.open()

    def _remember(self, record: records.Record) -> list[Effect]:
        history, phase = self._history, self._history.speed.phase
        is_due = record.t - self._remembered_at >= REMEMBER_EVERY * history.settings.sample_interval_s
        if not (isinstance(record, records.Ended) or (is_due and isinstance(record, records.Tick))):
            return []
        self._remembered_at = record.t
        self._first_phase = self._first_phase or (phase if phase and phase.baseline else None)
        if self._first_phase and not self._first_phase.is_frozen and not self._slow:
            self._was_impaired |= self._docket.open_of("gpu_fault") is not None
        return [Remember(runs.summary_of(history, self._first_phase, self._was_impaired))]
