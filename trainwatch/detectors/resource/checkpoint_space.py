"""Reports a disk that has no room for another checkpoint like the last one."""

from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import NOT_YET, Cleared, Firing, Signals, TrackedIncident
from trainwatch.detectors.resource import disks, explain_disk
from trainwatch.history.bursts import Burst
from trainwatch.history.gauges import GaugeName
from trainwatch.model import records
from trainwatch.model.effects import Inspect
from trainwatch.model.kinds import IncidentType

_KEY = "checkpoint"
# With room for only one more, the incident would open again after the very next checkpoint.
CHECKPOINTS_TO_RECOVER = 2


class CheckpointSpaceDetector:
    """Lists the new files after a large write that would not fit again, and reports it if more will follow."""

    observes = (records.JobUsage, records.Inspection)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        self._inspected: dict[str, Burst] = {}  # By path, the last write that would not fit again.
        self._reported_path = ""

    def observe(self, record: records.Record) -> Signals:
        if tracked := self._incidents.get("resource", _KEY):
            yield from self._follow_up(tracked)
        elif isinstance(record, records.Inspection):
            if record.subject in self._inspected:
                yield from self._report(str(record.subject), record)
        elif self._history.has_new_usage:
            yield from self._inspect_a_full_disk()

    def _follow_up(self, tracked: TrackedIncident) -> Signals:
        gauge = self._history.gauges.get(GaugeName.DISK_SPACE, self._reported_path)
        if gauge and gauge.room >= CHECKPOINTS_TO_RECOVER * self._inspected[self._reported_path].size_bytes:
            yield Cleared(tracked, "The file system has room for more checkpoints again.")

    def _inspect_a_full_disk(self) -> Signals:
        for path in self._history.gauges.bursts:
            burst = disks.write_that_will_not_fit(self._history, path)
            if burst and self._inspected.get(path) != burst:
                self._inspected[path] = burst
                yield Inspect("folders", path, self._history.settings.growth.hold_s)
                return

    def _report(self, path: str, inspection: records.Inspection) -> Signals:
        history = self._history
        gauge, burst = history.gauges.get(GaugeName.DISK_SPACE, path), self._inspected[path]
        if gauge is None or disks.write_that_will_not_fit(history, path) != burst:
            return
        folder = disks.folder_of_series(history, path, burst, inspection.groups)
        if folder is None:
            return
        incident = explain_disk.write_checkpoint_incident(history, gauge, burst, folder)
        if earlier := self._incidents.find(IncidentType("resource", incident.cause)):
            yield Firing(
                "resource", incident.cause, lambda: incident, earlier.key, revises=True, act_from=earlier.act_from
            )
        else:
            self._reported_path = path
            # The job is not stopped for this: it could not save its work either, and the user may yet make room.
            yield Firing("resource", incident.cause, lambda: incident, _KEY, act_from=NOT_YET)
