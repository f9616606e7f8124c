"""Reports a GPU of the job's that is lost, logs an Xid or an uncorrected ECC error, or stays throttled.

It stays quiet for a power cap, which is normal under load, and for Xids that need no action. There is one incident for
each GPU, and a later error, such as the loss of the GPU after an Xid, revises it. The settings are `gpu.lost_after`
and `speed.hold`.
"""

from dataclasses import dataclass

from trainwatch.detectors.gpu_fault import rule
from trainwatch.detectors.gpu_fault.explain import write_incident
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import Cleared, Detector, Firing, Signals, TrackedIncident
from trainwatch.history.gpus import GpuHistory
from trainwatch.model import records
from trainwatch.model.kinds import GpuFaultCause

ERRORS: tuple[GpuFaultCause, ...] = ("lost", "xid", "ecc")
# An error often brings the job down minutes later. Its incident stays open that long, so that the crash can name it.
HOLDS_TO_OUTLIVE_AN_ERROR = 10


def create(inputs: Inputs) -> list[Detector]:
    return [GpuFaultDetector(inputs)]


@dataclass
class _Episode:
    since: float = -1.0
    """When the GPU's previous incident was resolved. Errors from before that do not count again."""
    reported_signs: tuple[GpuFaultCause, set[int]] | None = None
    reported_at: float = 0.0


class GpuFaultDetector:
    observes = (records.GpuReadings,)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        self._episodes: dict[str, _Episode] = {}

    def observe(self, record: records.Record) -> Signals:
        for gpu in self._history.gpus.ours:
            yield from self._check(gpu, self._episodes.setdefault(gpu.last.uuid, _Episode()))

    def _check(self, gpu: GpuHistory, episode: _Episode) -> Signals:
        history, uuid = self._history, gpu.last.uuid
        tracked = self._incidents.get("gpu_fault", uuid)
        cause = rule.fault_of(history, gpu, episode.since)
        is_news = False
        if cause and not self._incidents.is_muted("gpu_fault", cause):
            signs = (cause, {xid for _, xid in gpu.xids})
            is_news = tracked is None or (cause in ERRORS and signs != episode.reported_signs)
            if is_news:
                episode.reported_signs, episode.reported_at = signs, history.now

        if tracked and not is_news and self._has_recovered(gpu, episode, tracked):
            episode.since = history.now
            yield Cleared(tracked, "The GPU works normally again.")
        elif cause:
            yield Firing(
                "gpu_fault", cause, lambda: write_incident(history, gpu, cause, episode.since), uuid, revises=is_news
            )

    def _has_recovered(self, gpu: GpuHistory, episode: _Episode, tracked: TrackedIncident) -> bool:
        history = self._history
        holds = HOLDS_TO_OUTLIVE_AN_ERROR if tracked.incident.cause in ERRORS else 0
        has_trained_on = history.trained_at - episode.reported_at > holds * history.settings.speed.hold_s
        return rule.is_clear(history, gpu) and has_trained_on and not tracked.is_job_ending
