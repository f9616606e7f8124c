"""Reads what earlier runs left, and keeps this one's summary. It has a thread, as the home folder may hang."""

from collections.abc import Callable

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model.records import EarlierRuns, Record, Started
from trainwatch.model.step_stats import RunSummary
from trainwatch.parse.commands import script
from trainwatch.store.runs import RunStore
from trainwatch.watch.lost_watcher import fate_of


class BaselineCache:
    def __init__(self, started: Started, deliver: Callable[[Record], None]) -> None:
        self._store = RunStore(started, f"{script(started.command)} in {started.cwd}")
        self._worker = SingleFlightWorker("earlier runs")
        self._worker.start(lambda: self._recall(deliver))

    def keep(self, summary: RunSummary) -> None:
        self._worker.start(lambda: self._store.keep(summary))

    def close(self, within_s: float) -> None:
        self._worker.wait(within_s)
        self._worker.result_of(self._store.end, within_s)

    def _recall(self, deliver: Callable[[Record], None]) -> None:
        earlier = EarlierRuns(self._store.earlier())
        for path, running in self._store.unfinished():
            fate = fate_of(running.watcher, running.host, running.summary.unix_time)
            if fate != "alive":
                path.unlink(missing_ok=True)
            if fate == "restarted":
                earlier.cut_short.append((running.name, running.summary))
        if earlier.runs or earlier.cut_short:
            deliver(earlier)
