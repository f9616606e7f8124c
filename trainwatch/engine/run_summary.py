"""Hands over what the next run should know, again and again: the machine may go down at any moment."""

from trainwatch.detectors.slowdown.earlier_runs import MAY_BE_MEANT, summary_of
from trainwatch.detectors.slowdown.rule import slower_than_earlier_runs
from trainwatch.engine.tracker import Docket
from trainwatch.history.history import History
from trainwatch.history.step_times import Phase
from trainwatch.model import records
from trainwatch.model.effects import Effect, Remember

EVERY = 15  # samples


class Summaries:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._first_phase: Phase | None = None
        self._was_impaired = False
        self._last_at = 0.0

    def feed(self, record: records.Record) -> list[Effect]:
        history, phase = self._history, self._history.step_times.phase
        is_due = record.t - self._last_at >= EVERY * history.settings.sample_interval_s
        if not (isinstance(record, records.Ended) or (is_due and isinstance(record, records.Tick))):
            return []
        self._last_at = record.t
        self._first_phase = self._first_phase or (phase if phase and phase.baseline else None)
        case = self._docket.open_of("slowdown", "gpu_fault.power", "gpu_fault.thermal")
        if case and case.incident.cause not in MAY_BE_MEANT:
            is_in_baseline = case.incident.kind == "gpu_fault" and phase is not None and not phase.is_frozen
            self._was_impaired |= is_in_baseline or slower_than_earlier_runs(history) is not None
        return [Remember(summary_of(history, self._first_phase, self._was_impaired))]
