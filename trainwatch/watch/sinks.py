"""The disk, the terminal and whoever is to be told. Any can block for ever, so each has its own thread."""

import select
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from trainwatch import stderr
from trainwatch.concurrency import SerialQueue, SingleFlightWorker
from trainwatch.model.effects import Failed, Publish
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.model.records import Record, Started
from trainwatch.model.snapshot import Snapshot
from trainwatch.report import terminal
from trainwatch.report.plain import notice
from trainwatch.report.screen import for_screen
from trainwatch.store.folder import HANGS_AFTER_S, cannot_write
from trainwatch.store.incidents import Filed, IncidentFiles
from trainwatch.store.recording import Recorder
from trainwatch.store.snapshots import read_request, write_snapshot
from trainwatch.watch.notifier import Notifier
from trainwatch.watch.watcher_spec import WatcherSpec

MAX_QUEUED_RECORDS = 1000  # while the disk does not answer
FILE_WITHIN_S = 2.0
FILE_BEFORE_NOTIFYING_S = 10.0
NOTIFY_BEFORE_RESTART_S = 3.0


class Sinks:
    def __init__(
        self,
        spec: WatcherSpec,
        started: Started,
        take_open_line: Callable[[], bool],
        on_status_request: Callable[[str], None],
    ) -> None:
        self._run, self._host, self._settings, self._is_quiet = spec.run_folder, started.host, spec.settings, spec.quiet
        self._take_open_line, self._on_status_request = take_open_line, on_status_request
        self._recorder: Recorder | None = None
        self._records: deque[Record] = deque(maxlen=MAX_QUEUED_RECORDS)
        # Only one thread writes each of the two counters, so they need no lock.
        self._dropped = self._dropped_and_noted = 0
        self._snapshots: deque[Snapshot] = deque(maxlen=1)
        self._request: str | None = None
        self._unwritten: dict[int, Publish] = {}
        self._has_warned = False
        self._failed_parts: set[str] = set()

        self._screen = SerialQueue("terminal", self._report_thread_bug)
        self._incident_queue = SerialQueue("incidents", self._report_folder_failure)
        self._recording = SingleFlightWorker("recording")
        self.notifier = Notifier(spec.settings, self._run, spec.pending, self.notice, self._report_thread_bug)
        self._notifications = (
            SerialQueue("notifications", self._report_thread_bug) if self.notifier.has_receivers else None
        )
        self._files = IncidentFiles(self._run, started.job_id) if self._run else None
        if self._files and started.job_id:
            self._incident_queue.add(self._files.note_earlier_attempts)

    def say(self, text: str) -> None:
        self._screen.add(lambda: self._print(text))

    def notice(self, text: str) -> None:
        self.say(notice(text))

    def report_bug(self, bug: Failed) -> None:
        """Warns of a bug in trainwatch, once for each part."""
        if bug.part not in self._failed_parts:
            self._failed_parts.add(bug.part)
            self.notice(terminal.bug_warning(bug))

    def record(self, record: Record) -> None:
        if self._run:
            if len(self._records) == MAX_QUEUED_RECORDS:
                self._dropped += 1
            self._records.append(record)

    def show(self, snapshot: Snapshot) -> None:
        if self._run:
            self._snapshots.append(snapshot)

    def flush(self, has_sampled: bool) -> None:
        """What comes between two samples waits for the next, which saves opening the file for it."""
        if self._recording.busy_for_s > HANGS_AFTER_S:
            self._warn(None)
        if has_sampled or self._snapshots:
            self._recording.start(lambda: self._write_records(listens=has_sampled))
        if self._unwritten:
            self._incident_queue.add(lambda: [self._write_incident(each) for each in list(self._unwritten.values())])

    def publish(self, event: Publish, follows: str | None = None) -> None:
        written: list[Filed | None] = []
        is_written = threading.Event()

        def write() -> None:
            written.append(self._write_incident(event, follows))
            is_written.set()

        def filed_within(timeout_s: float) -> Filed | None:
            return written[0] if is_written.wait(timeout_s) else None

        def announce() -> None:
            filed = filed_within(FILE_WITHIN_S)
            if filed is None or filed.is_ours:
                self._print(terminal.announce(event, filed.path if filed else None))
            elif event.event == "opened" and not self._is_quiet:
                self._print(terminal.told_elsewhere(event.incident, filed.path))

        self._incident_queue.add(write)
        self._screen.add(announce)
        if self._notifications and event.event in ("opened", "resolved"):
            self._notifications.add(lambda: self.notifier.notify(event, filed_within(FILE_BEFORE_NOTIFYING_S)))

    def notify(
        self,
        event: str,
        what: str,
        body: str,
        job: JobFacts,
        incident: Incident | None = None,
        path: Path | None = None,
    ) -> None:
        if self._notifications:
            self._notifications.add(lambda: self.notifier.send(event, what, body, job, incident, path))

    def resolve_earlier(self, names: Sequence[str], outcome: str, at: str | None, notifies: bool) -> None:
        def resolve(files: IncidentFiles) -> None:
            for incident, path in filter(None, (files.resolve(each, outcome, at) for each in names)):
                if notifies and not incident.caused_by:
                    self.say(terminal.announce(Publish(0, incident, "resolved"), path))
                    self.notifier.notify_resolved(incident, path)

        if files := self._files:
            self._incident_queue.add(lambda: resolve(files))

    def path_of(self, number: int) -> Path | None:
        return self._files.path_of(number) if self._files else None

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

    def close(self, timeout_s: float, is_restarting: bool) -> None:
        deadline = time.monotonic() + timeout_s
        self.flush(has_sampled=False)
        self._recording.wait(timeout_s / 4)
        self._recording.result_of(lambda: self._write_records(last=True), timeout_s / 4)
        self._incident_queue.finish(max(0.1, deadline - time.monotonic()))
        if self._notifications:
            wait_s = NOTIFY_BEFORE_RESTART_S if is_restarting else self._settings.telling.at_exit_s
            notify_deadline = time.monotonic() + wait_s
            self._notifications.finish(wait_s)
            self.notifier.close(notify_deadline - time.monotonic(), is_restarting)
        self._screen.finish(max(0.5, deadline - time.monotonic()))

    def _write_incident(self, event: Publish, follows: str | None = None) -> Filed | None:
        if self._files is None:
            return None
        if self._recorder:
            self._recorder.protect()
        try:
            self._unwritten.pop(event.number, None)
            return self._files.write(event.number, event.incident, follows)
        except OSError as error:
            self._unwritten[event.number] = event  # there may be room later
            self._warn(error)
            return None

    def _write_records(self, listens: bool = False, last: bool = False) -> None:
        if self._run is None:
            return
        try:
            self._recorder = self._recorder or Recorder(self._run, self._host, self._settings.recording.max_size_bytes)
            dropped = self._dropped
            self._recorder.note_lost(dropped - self._dropped_and_noted)
            self._dropped_and_noted = dropped
            self._recorder.write([self._records.popleft() for _ in range(len(self._records))])
            while self._snapshots:
                write_snapshot(self._recorder.folder, self._snapshots.pop())
            if listens and (request := read_request(self._run)) != self._request:
                earlier, self._request = self._request, request
                if earlier is not None:
                    self._on_status_request(request)
            if last:
                self._recorder.close()
        except OSError as error:
            self._warn(error)

    def _report_thread_bug(self, thread: str, error: Exception) -> None:
        self.report_bug(Failed(f"{thread} thread", error))

    def _report_folder_failure(self, thread: str, error: Exception) -> None:
        if isinstance(error, OSError):
            self._warn(error)
        else:
            self._report_thread_bug(thread, error)

    def _warn(self, error: OSError | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.notice(cannot_write(self._run, error))

    def _print(self, text: str) -> None:
        newline = b"\n" if text and self._take_open_line() else b""
        data = memoryview(newline + for_screen(text, 2))
        while data:
            try:
                data = data[stderr.write(data) :]
            except BlockingIOError:
                select.select([], [2], [])
            except OSError:
                return
