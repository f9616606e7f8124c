"""Keeps the snapshot fresh: now and then, when `status` asks, and at each sample where metrics are wanted."""

import os
import queue
import time
from collections.abc import Callable

from trainwatch.config import units
from trainwatch.diagnosis.stall.places import places_in
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.snapshot import Snapshot
from trainwatch.sensors import procfs
from trainwatch.sensors.errand import Errand
from trainwatch.store.snapshots import wants_stacks
from trainwatch.watch.outlets import Outlets
from trainwatch.watch.senses import Senses

EVERY = 15  # samples
WRITE_WITHIN_S = 0.5


class Showcase:
    def __init__(self, engine: Engine, senses: Senses, outlets: Outlets, wake: Callable[[], None]) -> None:
        self.due_at = 0.0
        self._engine, self._senses, self._outlets, self._wake = engine, senses, outlets, wake
        self._settings = engine.history.settings
        self._requests: queue.SimpleQueue[tuple[str, records.Look | None]] = queue.SimpleQueue()
        self._answered: tuple[str, records.Look | None] = ("", None)
        self._export = self._exporter() if self._settings.metrics.file or self._settings.metrics.listen else None
        outlets.on_request = self._note_request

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
        snapshot, (request, look) = self._engine.snapshot(), self._answered
        snapshot.attempt, snapshot.ending, snapshot.exit_status, snapshot.answers = attempt, ending, status, request
        if is_restarting and (front := procfs.stat_of(os.getppid())):  # which may yet call it off
            snapshot.is_restarting, snapshot.watcher = True, (procfs.this_system(), os.getppid(), front.start_ticks)
        snapshot.stacks = places_in(self._engine.history.processes, look) if look and not ending else []
        self._outlets.show(snapshot)
        if self._export:
            self._export(snapshot)

    def _note_request(self, request: str) -> None:
        """On another thread. The look is no record, so that asking cannot change a verdict."""

        def answer(look: records.Look | None) -> None:
            self._requests.put((request, look))
            self._wake()

        if wants_stacks(request):
            self._senses.look_at_all(answer)
        else:
            answer(None)

    def _exporter(self) -> Callable[[Snapshot], None]:
        from trainwatch.report.metrics import Metrics

        metrics, wanted, errand = Metrics(), self._settings.metrics, Errand("metrics")
        if wanted.listen:
            try:
                metrics.serve(*units.parse_address(wanted.listen))
            except OSError as error:
                self._outlets.notice(f"warning: no metrics on {wanted.listen}: {error.strerror}. Choose another port")
        has_warned = False

        def export(snapshot: Snapshot) -> None:
            nonlocal has_warned
            metrics.latest = snapshot
            if errand.failure and not has_warned:
                has_warned = True
                self._outlets.notice(f"warning: cannot write {wanted.file} ({errand.failure})")
            if wanted.file:
                errand.wait(WRITE_WITHIN_S * bool(snapshot.ending))
                errand.result_of(lambda: metrics.write(wanted.file), WRITE_WITHIN_S * bool(snapshot.ending))

        return export
