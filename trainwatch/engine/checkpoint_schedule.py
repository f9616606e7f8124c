"""Asks for a search for the job's last checkpoint, after the job has written enough for one."""

from collections.abc import Iterator

from trainwatch.detectors.protocol import OpenIncidents
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import FindCheckpoints
from trainwatch.model.kinds import IncidentType


class CheckpointSchedule:
    observes = (records.Tick, records.Ended)

    def __init__(self, history: History, incidents: OpenIncidents) -> None:
        self._history, self._incidents = history, incidents
        self._asked_at: float | None = None

    def observe(self, record: records.Record) -> Iterator[FindCheckpoints]:
        history = self._history
        is_last = isinstance(record, records.Ended)
        has_trained = history.is_training or history.step_counters.latest_best is not None
        if history.started.mode == "scan" or not (has_trained or history.started.mode == "attach"):
            return
        # While the loss is not finite, that incident has its own searches made, and their answers serve here too.
        if (is_last or self._is_due()) and not self._incidents.find(IncidentType("loss", "non_finite")):
            self._asked_at = history.unix_time
            started = history.started
            named = history.output.named_paths.beside(started.command)
            yield FindCheckpoints(started.unix_time, None, started.cwd, named, is_last, is_routine=True)

    def _is_due(self) -> bool:
        history = self._history
        if self._asked_at is None:
            return True
        interval_s = history.settings.sample_interval_s
        return history.last_checkpoint.is_search_due(self._asked_at, history.unix_time, history.now, interval_s)
