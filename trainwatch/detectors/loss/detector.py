"""One incident for each time that the loss goes bad. A climb that ends in NaN is one story."""

from trainwatch.detectors.loss import rule
from trainwatch.detectors.loss.explain import describe_recovery, write_incident
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.history import History
from trainwatch.history.losses import Series
from trainwatch.model import records
from trainwatch.model.effects import Effect


class LossWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._open: tuple[Case, Series] | None = None

    def feed(self, record: records.Record) -> list[Effect]:
        at_end = isinstance(record, records.Ended) and not record.detached
        effects = self._open[0].feed(record) if self._open else []
        if not (at_end or isinstance(record, records.Output)):
            return effects
        bad = rule.gone_bad(self._history, at_end)
        if bad and self._history.settings.mutes("loss", bad[0]):
            bad = None
        if self._open is None:
            if bad is None:
                return []
            case = self._docket.add(write_incident(self._history, *bad), job_is_over=at_end)
            self._open = (case, bad[1])
            return case.open()
        case, series = self._open
        if bad and bad[0] == "non_finite" and case.incident.cause != "non_finite":
            self._open = (case, bad[1])
            return [*effects, *case.revise(write_incident(self._history, *bad))]
        if bad and not at_end and bad[2].last.t > case.opened_at:
            return case.still_holds()
        if not bad and rule.has_recovered(series) and not case.is_stopping:
            self._open = None
            return [*effects, *case.resolve(describe_recovery(series))]
        return effects
