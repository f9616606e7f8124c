"""Reports a GPU that is idle while the job makes progress: it waits for data, or the work runs on the CPU.

It stays quiet for a short evaluation or a checkpoint, and while a stall is open. The setting is `speed.hold`.
"""

import math
from typing import NamedTuple

from trainwatch.detectors.gpu_idle import rule
from trainwatch.detectors.gpu_idle.explain import write_incident
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.profiles import HOLDS_BETWEEN_PROFILES
from trainwatch.detectors.protocol import Cleared, Detector, Firing, Signals
from trainwatch.model import records
from trainwatch.model.kinds import GpuIdleCause, IncidentType


def create(inputs: Inputs) -> list[Detector]:
    return [GpuIdleDetector(inputs)]


def firing_for(inputs: Inputs, cause: GpuIdleCause) -> Firing | None:
    """Returns the signal that opens the incident, if the latest profile confirms that cause."""
    incident = write_incident(inputs.history, cause, inputs.profiles.latest)
    return Firing("gpu_idle", cause, lambda: incident) if incident else None


class _Suspicion(NamedTuple):
    cause: GpuIdleCause
    since: float


class GpuIdleDetector:
    observes = (records.GpuReadings, records.Profile)

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._history, self._incidents = inputs.history, inputs.incidents
        self._suspicion: _Suspicion | None = None
        self._quiet_until: dict[GpuIdleCause, float] = {}

    def observe(self, record: records.Record) -> Signals:
        history, tracked = self._history, self._incidents.get("gpu_idle")
        cause = None if self._incidents.get("stall") else rule.suspected_cause(history)
        if tracked is None:
            yield from self._investigate(cause)
        elif rule.is_in_use(history) or (tracked.incident.cause == "gpu_unused" and history.gpus.ours):
            yield Cleared(tracked, "The job uses the GPU now.")
        elif cause and cause == tracked.incident.cause:
            yield Firing("gpu_idle", cause, lambda: tracked.incident)

    def _investigate(self, cause: GpuIdleCause | None) -> Signals:
        now, profiles = self._history.now, self._inputs.profiles
        if cause is None or self._can_be_ignored(cause):
            self._suspicion = None
            return
        if self._suspicion is None or self._suspicion.cause != cause:
            self._suspicion = _Suspicion(cause, now)
        if cause != "gpu_unused" and not profiles.is_ready(self._suspicion.since):
            yield from profiles.request(self._suspicion.since)
            return
        self._quiet_until[cause] = now + HOLDS_BETWEEN_PROFILES * self._history.settings.speed.hold_s
        if firing := firing_for(self._inputs, cause):
            if cause != "input_pipeline":
                self._quiet_until[cause] = math.inf  # A phase may come with every epoch, and is reported once.
            yield firing

    def _can_be_ignored(self, cause: GpuIdleCause) -> bool:
        if cause == "input_pipeline" and self._incidents.find(IncidentType("slowdown")):
            return True  # It has been reported as a slowdown.
        return self._history.now < self._quiet_until.get(cause, 0.0) or self._incidents.is_muted("gpu_idle", cause)
