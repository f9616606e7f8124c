"""Keeps the snapshot fresh: now and then, when `status` asks, and at each sample where metrics are wanted."""

import os
import queue
import time
from collections.abc import Callable

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.config import units
from trainwatch.detectors.stall.stack_groups import places_in
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.snapshot import Snapshot
from trainwatch.sensors import procfs
from trainwatch.store.snapshots import wants_stacks
from trainwatch.watch.collector import Collector
from trainwatch.watch.sinks import Sinks

EVERY = 15  # samples
WRITE_WITHIN_S = 0.5


class StatusPublisher:
    def __init__(self, engine: Engine, collector: Collector, sinks: Sinks, wake: Callable[[], None]) -> None:
        self.due_at = 0.0
        self._engine, self._collector, self._sinks, self._wake = engine, collector, sinks, wake
        self._settings = engine.history.settings
        self._requests: queue.SimpleQueue[tuple[str, records.StackDump | None]] = queue.SimpleQueue()
        self._answered: tuple[str, records.StackDump | None] = ("", None)
        self._export = self._exporter() if self._settings.metrics.file or self._settings.metrics.listen else None
        sinks.on_request = self._note_request

    def turn(self, attempt: str, has_sampled: bool) -> None:
        while not self._requests.empty():
            self._answered, self.due_at = self._requests.get(), 0.0
        if time.monotonic() >= self.due_at:
            self.show(attempt)
        elif self._export and has_sampled:
            self._export(self._engine.snapshot())

    def show(
        self, attempt: str, ending: str | None = None, status: int | None = None, is_restarting: bool = False
    ) -> None:
        self.due_at = time.monotonic() + EVERY * self._settings.sample_interval_s
        snapshot, (request, dump) = self._engine.snapshot(), self._answered
        snapshot.attempt, snapshot.ending, snapshot.exit_status, snapshot.answers = attempt, ending, status, request
        if is_restarting and (front := procfs.stat_of(os.getppid())):  # which may yet call it off
            snapshot.is_restarting, snapshot.watcher = True, (procfs.this_system(), os.getppid(), front.start_ticks)
        snapshot.stacks = places_in(self._engine.history.processes, dump) if dump and not ending else []
        self._sinks.show(snapshot)
        if self._export:
            self._export(snapshot)

    def _note_request(self, request: str) -> None:
        """On another thread. The look is no record, so that asking cannot change a verdict."""

        def answer(dump: records.StackDump | None) -> None:
            self._requests.put((request, dump))
            self._wake()

        if wants_stacks(request):
            self._collector.dump_at_all(answer)
        else:
            answer(None)

    def _exporter(self) -> Callable[[Snapshot], None]:
        from trainwatch.report.metrics import Metrics

        metrics, wanted, worker = Metrics(), self._settings.metrics, SingleFlightWorker("metrics")
        if wanted.listen:
            try:
                metrics.serve(*units.parse_address(wanted.listen))
            except OSError as error:
                self._sinks.notice(f"warning: no metrics on {wanted.listen}: {error.strerror}. Choose another port")
        has_warned = False

        def export(snapshot: Snapshot) -> None:
            nonlocal has_warned
            metrics.latest = snapshot
            if worker.failure and not has_warned:
                has_warned = True
                self._sinks.notice(f"warning: cannot write {wanted.file} ({worker.failure})")
            if wanted.file:
                worker.wait(WRITE_WITHIN_S * bool(snapshot.ending))
                worker.result_of(lambda: metrics.write(wanted.file), WRITE_WITHIN_S * bool(snapshot.ending))

        return export
