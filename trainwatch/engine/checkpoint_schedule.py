"""Asks for a search for the job's last checkpoint, after the job has written enough for one."""

from collections.abc import Iterator

from trainwatch.detectors.protocol import OpenIncidents
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import FindCheckpoints
from trainwatch.model.kinds import IncidentType

# A job that prints much seems to write a checkpoint at every sample, so the searches keep this far apart.
EVERY_SAMPLES = 5
# They get rarer as the run goes on, down to one in this many samples, which is a minute by default.
RAREST_SAMPLES = 30
SHARE_OF_THE_RUN = 0.02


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
        apart_s = min(RAREST_SAMPLES * interval_s, max(EVERY_SAMPLES * interval_s, SHARE_OF_THE_RUN * history.now))
        # A file may still have been growing, or have had a temporary name, in the sample of the last search.
        has_written = history.last_checkpoint.written_at >= self._asked_at - interval_s
        return has_written and history.unix_time - self._asked_at >= apart_s
