"""The emergency when memory is nearly gone, and the warning that another checkpoint would not fit."""

from trainwatch.detectors.growth import rule as growth_rule
from trainwatch.detectors.memory_growth import variables
from trainwatch.detectors.resource import explain as explain_resource
from trainwatch.detectors.resource import explain_memory
from trainwatch.detectors.resource import rule as resource_rule
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.bursts import Burst
from trainwatch.history.history import History
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, Inspect


class EmergencyWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._case: Case | None = None
        self._seen_at = 0.0
        self._room_when_full: float | None = None

    def feed(self, record: records.Record) -> list[Effect]:
        history, case = self._history, self._case
        effects = case.feed(record) if case else []
        if isinstance(record, records.Inspection) and record.topic == "variables" and record.since_s:
            private = history.gauges.get("private")
            if private and (found_growth := growth_rule.longest_observed(history, private)):
                self._room_when_full = variables.room_when_full(found_growth, record)
        if (
            record is not history.gauges.latest
            or self._docket.is_stopping
            or history.settings.mutes("resource", "memory")
        ):
            return effects
        found = resource_rule.memory_emergency(history, self._room_when_full)
        if found is None:
            if case and history.now - self._seen_at > history.settings.growth.hold_s:
                self._case = None
                room = words.size(history.gauges.headrooms[-1][1].room_bytes)
                return case.resolve(f"Memory is no longer about to run out: {room} is left.")
            return effects
        self._seen_at = history.now
        if case and case.incident.confidence == "high" and not case.awaits_recheck:
            return effects
        incident = explain_memory.write_incident(history, found)
        if case is None:
            self._case = self._docket.add(incident)
            return self._case.open()
        if incident.confidence != "high":
            return effects
        return case.still_holds() if case.incident.confidence == "high" else case.revise(incident)


class CheckpointWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._asked: dict[str, Burst] = {}
        self._open: tuple[Case, str, Burst] | None = None

    def feed(self, record: records.Record) -> list[Effect]:
        history = self._history
        if self._open:
            case, path, burst = self._open
            if (gauge := history.gauges.get("disk", path)) and gauge.room >= 2 * burst.size_bytes:
                self._open = None
                return case.resolve("There is room again.")
            return case.feed(record)
        if isinstance(record, records.Inspection) and record.subject in self._asked:
            return self._consider(str(record.subject), record)
        for path in history.gauges.bursts if record is history.gauges.latest else ():
            if (last := resource_rule.will_not_fit(history, path)) and self._asked.get(path) != last:
                self._asked[path] = last
                return [Inspect("folders", path, history.settings.growth.hold_s)]
        return []

    def _consider(self, path: str, inspection: records.Inspection) -> list[Effect]:
        history = self._history
        gauge, burst = history.gauges.get("disk", path), self._asked[path]
        if not gauge or resource_rule.will_not_fit(history, path) != burst:
            return []
        incident = explain_resource.no_room_for(history, gauge, burst, inspection)
        if incident is None or history.settings.mutes(incident.kind, incident.cause):
            return []
        if earlier := self._docket.open_of(f"{incident.kind}.{incident.cause}"):
            return earlier.revise(incident)
        self._open = (self._docket.add(incident), path, burst)
        return self._open[0].open()
