"""Loads the step times of earlier runs as a baseline, and saves this run's for later ones."""

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model.records import EarlierRuns, Started
from trainwatch.model.step_stats import RunSummary
from trainwatch.parse.commands import script
from trainwatch.store.runs import RunStore
from trainwatch.watch.inbox import Deliver
from trainwatch.watch.lost_watcher import fate_of


class BaselineCache:
    """Uses the run history on a thread of its own, because the home folder may hang."""

    def __init__(self, started: Started, deliver: Deliver) -> None:
        self._store = RunStore(started, f"{script(started.command)} in {started.cwd}")
        self._worker = SingleFlightWorker("earlier runs")
        self._worker.start(lambda: self._recall(deliver))

    def keep(self, summary: RunSummary) -> None:
        """Saves the run's summary so far, unless the last save is still under way."""
        self._worker.start(lambda: self._store.keep(summary))

    def close(self, within_s: float) -> None:
        self._worker.wait(within_s)
        self._worker.result_of(self._store.end, within_s)

    def _recall(self, deliver: Deliver) -> None:
        """Delivers the earlier runs, and removes the entries of runs whose watcher is gone."""
        earlier = EarlierRuns(self._store.earlier())
        for path, running in self._store.unfinished():
            fate = fate_of(running.watcher, running.host, running.summary.unix_time)
            if fate != "alive":
                path.unlink(missing_ok=True)
            if fate == "restarted":
                earlier.cut_short.append((running.name, running.summary))
        if earlier.runs or earlier.cut_short:
            deliver(earlier)
