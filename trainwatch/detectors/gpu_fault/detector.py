"""Reports a GPU of the job's that is lost, logs an Xid or an uncorrected ECC error, or stays throttled.

It stays quiet for a power cap, which is normal under load, and for Xids that need no action. While the job goes on, no
GPU is called lost, and the job is not stopped for an error. There is one incident for each GPU, and a later error,
such as the loss of the GPU after an Xid, revises it. The settings are `gpu.lost_after` and `speed.hold`.
"""

from dataclasses import dataclass

from trainwatch.detectors.gpu_fault import fate, rule
from trainwatch.detectors.gpu_fault.explain import write_incident
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import Cleared, Detector, Firing, Signals, TrackedIncident
from trainwatch.history.gpus import GpuHistory
from trainwatch.model import records
from trainwatch.model.kinds import GpuFaultCause

ERRORS: tuple[GpuFaultCause, ...] = ("lost", "xid", "ecc")
# An error often brings the job down minutes later. Its incident stays open that long, so that the crash can name it.
HOLDS_TO_OUTLIVE_AN_ERROR = 10

# These are the cause and the Xids.
_Signs = tuple[GpuFaultCause, set[int]]


def create(inputs: Inputs) -> list[Detector]:
    return [GpuFaultDetector(inputs)]


@dataclass
class _Episode:
    since: float = -1.0
    """When the GPU's previous incident was resolved. Errors from before that do not count again."""
    reported_signs: _Signs | None = None
    reported_at: float = 0.0


class GpuFaultDetector:
    # What becomes of the job shows between readings too, and a stall or a crash must find its cause open.
    observes = (records.GpuReadings, records.Tick, records.Ended)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        self._episodes: dict[str, _Episode] = {}

    def observe(self, record: records.Record) -> Signals:
        for gpu in self._history.gpus.ours:
            if gpu.has_had_errors or (isinstance(record, records.GpuReadings) and self._may_be_throttled(gpu)):
                yield from self._check(gpu, record)

    def _may_be_throttled(self, gpu: GpuHistory) -> bool:
        """Says whether the GPU is throttled now, or has an incident that may be over."""
        return bool(rule.throttled_for(gpu.last) or self._incidents.get("gpu_fault", gpu.last.uuid))

    def _check(self, gpu: GpuHistory, record: records.Record) -> Signals:
        history, uuid = self._history, gpu.last.uuid
        tracked, episode = self._incidents.get("gpu_fault", uuid), self._episodes.setdefault(uuid, _Episode())
        is_end = isinstance(record, records.Ended)
        has_failed = (isinstance(record, records.Ended) and bool(record.status)) or fate.has_printed_its_end(history)
        cause = rule.fault_of(history, gpu, episode.since, has_failed)
        if cause != "lost" and tracked is None and not is_end and rule.may_yet_be_lost(history, gpu):
            return  # The job's next step decides, and one report is better than two.
        xids = rule.xids_of(history, gpu, episode.since, has_failed)
        is_news = False
        if cause and not self._incidents.is_muted("gpu_fault", cause):
            signs = (cause, set(xids))
            is_news = tracked is None or (cause in ERRORS and _adds_to(signs, episode.reported_signs))
            if is_news:
                episode.reported_signs, episode.reported_at = signs, history.now

        if tracked and not is_news and self._was_not_lost(cause, episode, tracked):
            yield Cleared(tracked, "The job went on, so its GPU still works.")
        elif tracked and not is_news and self._has_recovered(gpu, episode, tracked):
            episode.since = history.now
            yield Cleared(tracked, "The GPU works normally again.")
        elif cause and (is_news or isinstance(record, records.GpuReadings)):
            is_error = cause in ERRORS or (tracked is not None and tracked.incident.cause in ERRORS)
            yield Firing(
                "gpu_fault",
                cause,
                lambda: write_incident(history, gpu, cause, xids, episode.since),
                uuid,
                revises=is_news,
                act_from=rule.acts_from(history, gpu, episode.reported_at) if is_error else 0.0,
                job_is_over=isinstance(record, records.Ended) and not record.detached,
            )

    def _was_not_lost(self, cause: GpuFaultCause | None, episode: _Episode, tracked: TrackedIncident) -> bool:
        has_gone_on = fate.went_on_after(self._history, episode.reported_at) and not tracked.is_job_ending
        return tracked.incident.cause == "lost" and cause not in ERRORS and has_gone_on

    def _has_recovered(self, gpu: GpuHistory, episode: _Episode, tracked: TrackedIncident) -> bool:
        history = self._history
        holds = HOLDS_TO_OUTLIVE_AN_ERROR if tracked.incident.cause in ERRORS else 0
        has_trained_on = history.trained_at - episode.reported_at > holds * history.settings.speed.hold_s
        return rule.is_clear(history, gpu) and has_trained_on and not tracked.is_job_ending


def _adds_to(signs: _Signs, reported: _Signs | None) -> bool:
    return reported is None or signs[0] != reported[0] or not signs[1] <= reported[1]
