"""One incident for each card and episode. What follows in the same episode, such as the loss after an Xid, joins it."""

from dataclasses import dataclass

from trainwatch.diagnosis.gpu_fault import write_incident
from trainwatch.engine.cases import Case, Docket
from trainwatch.history.cards import CardHistory
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect
from trainwatch.rules import gpu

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
        for card in self._history.cards.ours if isinstance(record, records.Gpus) else ():
            effects += self._consider(card, self._episodes.setdefault(card.last.uuid, _Episode()))
        return effects

    def _consider(self, card: CardHistory, episode: _Episode) -> list[Effect]:
        history, case = self._history, episode.case
        cause = gpu.fault_of(history, card, episode.since)
        if cause and history.settings.mutes("gpu_fault", cause):
            cause = None
        signs = (cause, {xid for _, xid in card.xids})
        if cause and (case is None or (signs != episode.signs and cause in ERRORS)):
            episode.signs, episode.changed_at = signs, history.now
            incident = write_incident(history, card, cause, episode.since)
            if case:
                return case.revise(incident)
            episode.case = self._docket.add(incident)
            return episode.case.open()
        if case is None:
            return []
        outlived_s = HOLDS_TO_OUTLIVE_AN_ERROR * history.settings.speed.hold_s if case.incident.cause in ERRORS else 0.0
        if gpu.is_clear(history, card) and history.trained_at - episode.changed_at > outlived_s and not case.is_ending:
            episode.case, episode.since = None, history.now
            return case.resolve("The card has worked normally since.")
        return case.still_holds() if cause else []
