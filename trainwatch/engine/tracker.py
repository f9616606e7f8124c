"""The life of every incident: it is muted, opened, revised, rechecked, acted on and resolved here and nowhere else."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from trainwatch.detectors import causality
from trainwatch.detectors.context import timeline_of
from trainwatch.detectors.gpu_fault.fate import went_on_after
from trainwatch.detectors.protocol import Changed, Cleared, Firing
from trainwatch.detectors.warnings import add_warning_that_bears_on
from trainwatch.engine.tracked import Tracked
from trainwatch.history.history import History
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, Publish, Quote, StopJob
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import Cause, IncidentType, Kind
from trainwatch.parse.user_code import is_users

# The job answers Ctrl-C with a traceback, and the open incidents should be shown again below that.
REPEAT_AFTER_S = 1.0
# A job that ends with an error while one of these is open has died of it. A stall counts, since a timeout may end it.
_FATAL = (IncidentType("crash"), IncidentType("stall"))


class IncidentTracker:
    observes = records.TYPES

    def __init__(self, history: History) -> None:
        self.is_stopping = False
        self._history = history
        self._open: dict[tuple[Kind, Hashable], Tracked] = {}
        self._count = 0
        self._count_before_record = 0

    @property
    def open(self) -> list[Tracked]:
        return list(self._open.values())

    def get(self, kind: Kind, key: Hashable = None) -> Tracked | None:
        return self._open.get((kind, key))

    def find(self, *types: IncidentType) -> Tracked | None:
        return next(self._matching(types), None)

    def is_muted(self, kind: Kind, cause: Cause | None = None) -> bool:
        return self._history.settings.mutes(kind, cause)

    def obey_order_to_stop(self) -> None:
        self.is_stopping = True
        for tracked in self._open.values():
            tracked.stops_job = True

    def begin_record(self) -> None:
        self._count_before_record = self._count

    def apply(self, signal: Firing | Changed | Cleared) -> list[Effect]:
        """Carries out what a detector has said."""
        if isinstance(signal, Firing):
            return self._fire(signal)
        tracked = self._open[signal.tracked.incident.kind, signal.tracked.key]
        if isinstance(signal, Cleared):
            # Whatever looks better in a job that is being stopped is no recovery.
            return [] if self.is_stopping else self._resolve(tracked, signal.outcome)
        if signal.act_from is not None:
            tracked.act_from = signal.act_from
        return [_update(tracked, **signal.fields)] if signal.fields else []

    def observe(self, record: records.Record) -> Iterator[Effect]:
        """Adds what has become of the job to the incidents that were open before this record."""
        for tracked in self._open.values():
            if tracked.number <= self._count_before_record:
                yield from self._follow(tracked, record)
        if isinstance(record, records.Ended) and record.status and not self.is_stopping:
            yield from self._act_on_failed_end()

    def _fire(self, firing: Firing) -> list[Effect]:
        if self.is_muted(firing.kind, firing.cause):
            return []
        tracked = self.get(firing.kind, firing.key)
        if tracked is None:
            return self._report(self._add(firing))
        tracked.act_from = firing.act_from
        if firing.revises:
            return self._revise(tracked, self._explain(firing))
        return self._stop_job(tracked) if tracked.awaits_recheck and not self.is_stopping else []

    def _explain(self, firing: Firing) -> Incident:
        incident = firing.explain()
        add_warning_that_bears_on(incident, self._history)
        return incident

    def _add(self, firing: Firing) -> Tracked:
        history, incident = self._history, self._explain(firing)
        tracked = Tracked(
            history, self._count + 1, firing.key, incident, history.now, firing.act_from, firing.job_is_over
        )
        if cause := self._cause_of(incident, firing.possible_causes or causality.possible_causes(incident)):
            tracked.first_cause = cause.first_cause or cause
            incident.caused_by = f"{cause.number:03}-{cause.incident.kind}"
            self._include_first_cause(tracked, incident)
        self._count += 1
        self._open[firing.kind, firing.key] = tracked
        return tracked

    def _cause_of(self, incident: Incident, types: tuple[IncidentType, ...]) -> Tracked | None:
        for earlier in self._matching(types):
            has_gone_on = went_on_after(self._history, earlier.reported_at)
            if not has_gone_on or causality.can_follow_at_a_distance(incident, earlier.incident):
                return earlier
        return None

    def _matching(self, types: tuple[IncidentType, ...]) -> Iterator[Tracked]:
        return (tracked for type_ in types for tracked in self._open.values() if type_.matches(tracked.incident))

    def _revise(self, tracked: Tracked, incident: Incident) -> list[Effect]:
        self._include_first_cause(tracked, incident)
        before = tracked.incident
        tracked.incident = replace(
            incident, opened_at=before.opened_at, outcome=before.outcome, caused_by=before.caused_by
        )
        return self._report(tracked)

    def _include_first_cause(self, tracked: Tracked, incident: Incident) -> None:
        if first := tracked.first_cause:
            causality.include_earlier(incident, first.incident, self._history.now - first.opened_at)

    def _report(self, tracked: Tracked) -> list[Effect]:
        incident, culprit = tracked.incident, tracked.incident.culprit
        tracked.reported_at = self._history.now
        incident.timeline = timeline_of(self._history)
        effects: list[Effect] = [Publish(tracked.number, incident, "opened", tracked.what_happens_next())]
        if culprit and culprit.file and culprit.line and culprit.source and is_users(culprit.file):
            effects.append(Quote(culprit.file, culprit.line, culprit.source))
        return effects

    def _stop_job(self, tracked: Tracked) -> list[Effect]:
        self.is_stopping = tracked.stops_job = True
        noted = _add_outcome(tracked, "A second check showed the same, so trainwatch stopped the job.")
        return [noted, StopJob(tracked.number, tracked.incident.kind)]

    def _resolve(self, tracked: Tracked, outcome: str) -> list[Effect]:
        incident = tracked.incident
        del self._open[incident.kind, tracked.key]
        resolved_at = self._history.date(self._history.now)
        tracked.incident = replace(
            incident, status="resolved", resolved_at=resolved_at, outcome=[*incident.outcome, outcome]
        )
        return [Publish(tracked.number, tracked.incident, "resolved")]

    def _follow(self, tracked: Tracked, record: records.Record) -> Iterator[Effect]:
        match record:
            case records.Quoted():
                yield from _add_excerpt(tracked, record)
            case records.Interrupted():
                tracked.was_interrupted = True
                tracked.repeat_at = tracked.repeat_at or record.t + REPEAT_AFTER_S
            case records.Acted():
                yield _add_outcome(tracked, record.result)
            case records.Ended(detached=True):
                yield _add_outcome(tracked, "trainwatch detached, and the job kept running.")
            case records.Ended() if not tracked.stops_job:
                ending = "ended" if record.status is None else words.ending(record.status)
                yield _add_outcome(tracked, f"The job {ending}.")
        if tracked.repeat_at is not None and (record.t >= tracked.repeat_at or isinstance(record, records.Ended)):
            tracked.repeat_at = None
            yield Publish(tracked.number, tracked.incident, "repeated")

    def _act_on_failed_end(self) -> Iterator[Effect]:
        """Nothing is left to stop on this node, but the job may hang on others, or be due for a restart."""
        gpu_errors = [error for error in self._matching(causality.GPU_ERRORS) if self._has_ended_job(error)]
        for tracked in (*self._matching(_FATAL), *gpu_errors):
            if tracked.action != "none":
                yield StopJob(tracked.number, tracked.incident.kind, job_is_over=True)
                return

    def _has_ended_job(self, gpu_error: Tracked) -> bool:
        """A job is not stopped for a GPU's error while it goes on, so it may die of the error before that."""
        is_named_by_crash = any(crash.first_cause is gpu_error for crash in self._matching((IncidentType("crash"),)))
        came_last = not went_on_after(self._history, gpu_error.reported_at)
        return gpu_error.incident.confidence == "high" and (came_last or is_named_by_crash)


def _update(tracked: Tracked, **fields: object) -> Publish:
    tracked.incident = replace(tracked.incident, **fields)
    return Publish(tracked.number, tracked.incident, "changed")


def _add_outcome(tracked: Tracked, outcome: str) -> Publish:
    return _update(tracked, outcome=[*tracked.incident.outcome, outcome])


def _add_excerpt(tracked: Tracked, quoted: records.Quoted) -> Iterator[Publish]:
    culprit = tracked.incident.culprit
    if culprit and (culprit.file, culprit.line) == (quoted.file, quoted.line) and culprit.excerpt is None:
        function = culprit.function or quoted.function
        yield _update(tracked, culprit=replace(culprit, excerpt=quoted.excerpt, function=function))
