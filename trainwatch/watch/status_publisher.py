"""Keeps the snapshot that `status` reads up to date, and exports it as metrics where that is configured."""

import os
import queue
import time
from collections.abc import Callable
from typing import NamedTuple

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.config import units
from trainwatch.config.settings import Settings
from trainwatch.detectors.stall.stack_groups import group_stacks_in
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.snapshot import Snapshot
from trainwatch.sensors import procfs
from trainwatch.store.snapshots import wants_stacks
from trainwatch.watch.collector import Collector
from trainwatch.watch.presence import Presence
from trainwatch.watch.sinks import Sinks

SNAPSHOT_EVERY_SAMPLES = 15  # `status` asks for a fresh one, so this matters only once the watcher has died.
LAST_METRICS_WITHIN_S = 0.5  # A metrics file that hangs may delay the exit by twice this.


class Answer(NamedTuple):
    request: str = ""
    dump: records.StackDump | None = None


class StatusRequests:
    """Prepares the answers to `trainwatch status` on other threads, and hands them to the watcher's loop."""

    def __init__(self, collector: Collector, wake: Callable[[], None]) -> None:
        self.answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._collector, self._wake = collector, wake

    def receive(self, request: str) -> None:
        """Answers a request. Its stack dump never reaches the engine, so that asking cannot change an incident."""

        def answer(dump: records.StackDump | None) -> None:
            self.answers.put(Answer(request, dump))
            self._wake()

        if wants_stacks(request):
            self._collector.dump_all_stacks(answer)
        else:
            answer(None)


class StatusPublisher:
    """Writes a snapshot at intervals, after each change of an incident, and when `status` asks."""

    def __init__(self, engine: Engine, requests: StatusRequests, sinks: Sinks, presence: Presence) -> None:
        self._engine, self._requests, self._sinks, self._presence = engine, requests, sinks, presence
        self._settings = engine.history.settings
        self._due_at = 0.0
        self._answer = Answer()
        wants_metrics = self._settings.metrics.file or self._settings.metrics.listen
        self._metrics = _MetricsExporter(self._settings, sinks.notice) if wants_metrics else None

    def refresh_soon(self) -> None:
        self._due_at = 0.0

    def turn(self, attempt: str, has_sampled: bool) -> None:
        while not self._requests.answers.empty():
            self._answer = self._requests.answers.get()
            self.refresh_soon()
        if time.monotonic() >= self._due_at:
            self.show(attempt)
        elif self._metrics and has_sampled:
            self._metrics.export(self._engine.snapshot())
        if self._presence.is_asked:
            self._presence.show(self._engine.snapshot())

    def show(
        self, attempt: str, ending: str | None = None, status: int | None = None, is_restarting: bool = False
    ) -> None:
        """Publishes a snapshot now."""
        self._due_at = time.monotonic() + SNAPSHOT_EVERY_SAMPLES * self._settings.sample_interval_s
        snapshot = self._engine.snapshot()
        snapshot.attempt = attempt
        snapshot.ending = ending
        snapshot.exit_status = status
        snapshot.answers = self._answer.request
        # This process ends before a restart, so `status` must check on front, which may still cancel the restart.
        if is_restarting and (front := procfs.stat_of(os.getppid())):
            snapshot.is_restarting = True
            snapshot.watcher = (procfs.this_system(), os.getppid(), front.start_ticks)
        dump = self._answer.dump
        snapshot.stacks = group_stacks_in(self._engine.history.processes, dump) if dump and not ending else []
        self._sinks.show(snapshot)
        self._presence.show(snapshot)
        if self._metrics:
            self._metrics.export(snapshot)


class _MetricsExporter:
    """Serves Prometheus metrics on a port, writes them to a file, or both."""

    def __init__(self, settings: Settings, notice: Callable[[str], None]) -> None:
        from trainwatch.report.metrics import Metrics

        self._metrics = Metrics()
        self._file = settings.metrics.file
        self._notice = notice
        self._worker = SingleFlightWorker("metrics")
        self._has_warned = False
        if address := settings.metrics.listen:
            try:
                self._metrics.serve(*units.parse_address(address))
            except OSError as error:
                notice(f"warning: no metrics on {address}: {error.strerror}. Choose another port")

    def export(self, snapshot: Snapshot) -> None:
        self._metrics.latest = snapshot
        if self._worker.failure and not self._has_warned:
            self._has_warned = True
            self._notice(f"warning: cannot write {self._file} ({self._worker.failure})")
        if self._file:
            wait_s = LAST_METRICS_WITHIN_S if snapshot.ending else 0.0
            self._worker.wait(wait_s)
            self._worker.result_of(lambda: self._metrics.write(self._file), wait_s)
