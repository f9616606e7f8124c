"""One incident for each card and episode. What follows in the same episode, such as the loss after an Xid, joins it."""

from dataclasses import dataclass

from trainwatch.detectors.gpu_fault import rule
from trainwatch.detectors.gpu_fault.explain import write_incident
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.gpus import GpuHistory
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect

ERRORS = ("lost", "xid", "ecc")
HOLDS_TO_OUTLIVE_AN_ERROR = 10


@dataclass
class _Episode:
    since: float = -1.0
    case: Case | None = None
    signs: object = None
    changed_at: float = 0.0


class FaultWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._episodes: dict[str, _Episode] = {}

    def feed(self, record: records.Record) -> list[Effect]:
        effects = [effect for each in self._episodes.values() if each.case for effect in each.case.feed(record)]
        for gpu in self._history.gpus.ours if isinstance(record, records.GpuReadings) else ():
            effects += self._consider(gpu, self._episodes.setdefault(gpu.last.uuid, _Episode()))
        return effects

    def _consider(self, gpu: GpuHistory, episode: _Episode) -> list[Effect]:
        history, case = self._history, episode.case
        cause = rule.fault_of(history, gpu, episode.since)
        if cause and history.settings.mutes("gpu_fault", cause):
            cause = None
        signs = (cause, {xid for _, xid in gpu.xids})
        if cause and (case is None or (signs != episode.signs and cause in ERRORS)):
            episode.signs, episode.changed_at = signs, history.now
            incident = write_incident(history, gpu, cause, episode.since)
            if case:
                return case.revise(incident)
            episode.case = self._docket.add(incident)
            return episode.case.open()
        if case is None:
            return []
        outlived_s = HOLDS_TO_OUTLIVE_AN_ERROR * history.settings.speed.hold_s if case.incident.cause in ERRORS else 0.0
        if rule.is_clear(history, gpu) and history.trained_at - episode.changed_at > outlived_s and not case.is_ending:
            episode.case, episode.since = None, history.now
            return case.resolve("The card has worked normally since.")
        return case.still_holds() if cause else []
