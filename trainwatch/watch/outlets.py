"""The disk and the terminal. Either can block for ever, so each has its own thread."""

import contextlib
import os
import queue
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from trainwatch.model.effects import Publish
from trainwatch.model.incident import Incident
from trainwatch.model.records import Record, Started
from trainwatch.report import terminal
from trainwatch.sensors.errand import Errand
from trainwatch.store.incidents import Filed, IncidentFiles
from trainwatch.store.recording import Recorder

RECORDS_HELD = 1000  # while the disk does not answer
FILE_WITHIN_S = 2.0


class _Queue:
    def __init__(self, name: str) -> None:
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def add(self, work: Callable[[], object]) -> None:
        self._work.put(work)

    def finish(self, timeout_s: float) -> None:
        done = threading.Event()
        self.add(done.set)
        done.wait(timeout_s)

    def _serve(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                self._work.get()()


class Outlets:
    def __init__(self, run: Path | None, started: Started, max_bytes: int, is_quiet: bool) -> None:
        self.line_is_open: Callable[[], bool] = bool
        self._run, self._host, self._max_bytes, self._is_quiet = run, started.host, max_bytes, is_quiet
        self._screen, self._incident_queue, self._recording = (
            _Queue("terminal"),
            _Queue("incidents"),
            Errand("recording"),
        )
        self._files = IncidentFiles(run, started.job_id) if run else None
        if self._files and started.job_id:
            self._incident_queue.add(self._files.note_earlier_attempts)
        self._recorder: Recorder | None = None
        self._records: deque[Record] = deque(maxlen=RECORDS_HELD)
        self._unwritten: dict[int, Publish] = {}
        self._has_warned = False

    def say(self, text: str) -> None:
        self._screen.add(lambda: self._print(text))

    def record(self, record: Record) -> None:
        if self._run:
            self._records.append(record)

    def flush(self) -> None:
        if self._records:
            self._recording.start(self._write_records)
        if self._unwritten:
            self._incident_queue.add(lambda: [self._write_incident(each) for each in list(self._unwritten.values())])

    def publish(self, event: Publish) -> None:
        paths: queue.SimpleQueue[Filed | None] = queue.SimpleQueue()

        def announce() -> None:
            try:
                filed = paths.get(timeout=FILE_WITHIN_S)
            except queue.Empty:
                filed = None
            if filed is None or filed.is_ours:
                self._print(terminal.announce(event, filed.path if filed else None))
            elif event.event == "opened" and not self._is_quiet:
                self._print(terminal.told_elsewhere(event.incident, filed.path))

        self._incident_queue.add(lambda: paths.put(self._write_incident(event)))
        self._screen.add(announce)

    def note_silence(self, watchers: set[str]) -> None:
        if self._files:
            self._files.silent_watchers = watchers

    def shared_incidents(self, timeout_s: float) -> list[Incident]:
        """Those of all the job's watchers, if the folder answers in time."""
        found: list[Incident] = []
        if files := self._files:
            self._incident_queue.add(lambda: found.extend(files.of_this_attempt().values()))
            self._incident_queue.finish(timeout_s)
        return found

    def wait_for_incidents(self, timeout_s: float) -> None:
        self._incident_queue.finish(timeout_s)

    def close(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        self.flush()
        self._recording.wait(timeout_s / 4)
        self._recording.result_of(lambda: self._write_records(last=True), timeout_s / 4)
        for each in (self._incident_queue, self._screen):
            each.finish(max(0.1, deadline - time.monotonic()))

    def _write_incident(self, event: Publish) -> Filed | None:
        if self._files is None:
            return None
        if self._recorder:
            self._recorder.protect()
        try:
            self._unwritten.pop(event.number, None)
            return self._files.write(event.number, event.incident)
        except OSError as error:
            self._unwritten[event.number] = event  # there may be room later
            self._warn(error)
            return None

    def _write_records(self, last: bool = False) -> None:
        if self._run is None:
            return
        try:
            self._recorder = self._recorder or Recorder(self._run, self._host, self._max_bytes)
            self._recorder.write([self._records.popleft() for _ in range(len(self._records))])
            if last:
                self._recorder.close()
        except OSError as error:
            self._warn(error)

    def _warn(self, error: OSError) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.say(terminal.notice(cannot_write(self._run, error)))

    def _print(self, text: str) -> None:
        data = memoryview((("\n" if text and self.line_is_open() else "") + text).encode(errors="replace"))
        while data:
            try:
                data = data[os.write(2, data) :]
            except BlockingIOError:
                select.select([], [2], [])
            except OSError:
                return


def cannot_write(run: Path | None, error: OSError) -> str:
    return (
        f"warning: cannot write to {run or 'trainwatch-runs'} ({error.strerror}). "
        "The job is still watched, and verdicts are printed here. Choose another folder with --out DIR"
    )
