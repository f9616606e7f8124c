"""Reports memory that is about to run out, whatever is using it."""

from trainwatch.detectors.growth import rule
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.memory_growth import variables
from trainwatch.detectors.protocol import Cleared, Firing, Signals
from trainwatch.detectors.resource.emergency import find_emergency
from trainwatch.detectors.resource.explain_memory import write_incident
from trainwatch.history.gauges import GaugeName
from trainwatch.model import records, words

_KEY = "memory"


class LowMemoryDetector:
    """Opens one incident while memory is short, and revises it once the danger is certain."""

    observes = (records.JobUsage, records.Inspection)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        self._last_low_at = 0.0
        self._room_when_full: float | None = None

    def observe(self, record: records.Record) -> Signals:
        if isinstance(record, records.Inspection):
            self._note_bounded_cache(record)
        elif self._history.has_new_usage:
            yield from self._check()

    def _note_bounded_cache(self, scan: records.Inspection) -> None:
        """A cache with a size limit may come close to the memory limit, and then stop growing."""
        private = self._history.gauges.get(GaugeName.PRIVATE_MEMORY)
        if scan.topic != "variables" or not scan.since_s or private is None:
            return
        if growth := rule.longest_observed(self._history, private):
            self._room_when_full = variables.room_when_full(growth, scan)

    def _check(self) -> Signals:
        history, tracked = self._history, self._incidents.get("resource", _KEY)
        emergency = find_emergency(history, self._room_when_full)
        if emergency is None:
            if tracked and history.now - self._last_low_at > history.settings.growth.hold_s:
                room = words.size(history.gauges.headrooms[-1][1].room_bytes)
                yield Cleared(tracked, f"Memory is no longer about to run out: {room} is left.")
            return
        self._last_low_at = history.now
        if tracked is None:
            yield Firing("resource", "memory", lambda: write_incident(history, emergency), _KEY)
            return
        was_certain = tracked.incident.confidence == "high"
        if was_certain and not tracked.awaits_recheck:
            return
        incident = write_incident(history, emergency)
        if incident.confidence == "high":
            yield Firing("resource", "memory", lambda: incident, _KEY, revises=not was_certain)
