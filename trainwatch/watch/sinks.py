"""The watcher's outputs: the run folder, the terminal and notifications. Any can block, so each has its own thread."""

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

MAX_QUEUED_RECORDS = 1000  # This bounds the memory used while the disk does not answer. The oldest records are dropped.
FILE_WITHIN_S = 2.0  # An incident is printed without its file's path if writing the file takes longer.
FILE_BEFORE_NOTIFYING_S = 10.0  # A notification waits longer, because the file shows whether another node has sent it.
NOTIFY_BEFORE_RESTART_S = 3.0  # This is short, because the next watcher sends whatever is left.
# At the exit these get a last chance, even when an earlier output has used up the time.
MIN_INCIDENTS_WAIT_S = 0.1
MIN_TERMINAL_WAIT_S = 0.5


class Sinks:
    """Queues all output, so that the watcher's loop never waits for a disk, a terminal or a server."""

    def __init__(
        self,
        spec: WatcherSpec,
        started: Started,
        take_margins: Callable[[], tuple[bytes, bytes]],
        on_status_request: Callable[[str], None],
    ) -> None:
        self._run, self._host, self._settings, self._is_quiet = spec.run_folder, started.host, spec.settings, spec.quiet
        self._take_margins, self._on_status_request = take_margins, on_status_request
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
        """Prints text on stderr as it is."""
        self._screen.add(lambda: self._print(text))

    def notice(self, text: str) -> None:
        """Prints one message on stderr, marked as trainwatch's."""
        self.say(notice(text))

    def report_bug(self, bug: Failed) -> None:
        """Warns of a bug in trainwatch, once for each part."""
        if bug.part not in self._failed_parts:
            self._failed_parts.add(bug.part)
            self.notice(terminal.bug_warning(bug))

    def record(self, record: Record) -> None:
        """Queues a record for the recording. `flush` writes it."""
        if self._run:
            if len(self._records) == MAX_QUEUED_RECORDS:
                self._dropped += 1
            self._records.append(record)

    def show(self, snapshot: Snapshot) -> None:
        """Queues a snapshot for `status`, in place of any that is not yet written."""
        if self._run:
            self._snapshots.append(snapshot)

    def flush(self, has_sampled: bool) -> None:
        """Starts to write what is queued. Records wait for the next sample, so that the file is opened less often."""
        if self._recording.busy_for_s > HANGS_AFTER_S:
            self._warn(None)
        if has_sampled or self._snapshots:
            self._recording.start(lambda: self._write_records(checks_requests=has_sampled))
        if self._unwritten:
            self._incident_queue.add(self._retry_unwritten)

    def publish(self, event: Publish, follows: str | None = None) -> None:
        """Writes, prints and sends an incident. `follows` names the file of the earlier incident that it repeats."""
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
                self._print(terminal.reported_elsewhere(event.incident, filed.path))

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
        """Sends a notification about the job as a whole."""
        if self._notifications:
            self._notifications.add(lambda: self.notifier.send(event, what, body, job, incident, path))

    def resolve_earlier(self, names: Sequence[str], outcome: str, at: str | None, notifies: bool) -> None:
        """Resolves the incident files that the attempt before a restart left open."""

        def resolve(files: IncidentFiles) -> None:
            for incident, path in filter(None, (files.resolve(name, outcome, at) for name in names)):
                if notifies and not incident.caused_by:
                    self.say(terminal.announce(Publish(0, incident, "resolved"), path))
                    self.notifier.notify_resolved(incident, path)

        if files := self._files:
            self._incident_queue.add(lambda: resolve(files))

    def path_of(self, number: int) -> Path | None:
        """Returns the file of an incident, or None if it has not been written."""
        return self._files.path_of(number) if self._files else None

    def note_silence(self, watchers: set[str]) -> None:
        """Tells the incident store which other watchers have stopped answering."""
        if self._files:
            self._files.silent_watchers = watchers

    def shared_incidents(self, timeout_s: float) -> list[Incident]:
        """Returns the incidents of all the job's watchers, or none if the folder does not answer in time."""
        incidents: list[Incident] = []
        if files := self._files:
            self._incident_queue.add(lambda: incidents.extend(files.of_this_attempt().values()))
            self._incident_queue.finish(timeout_s)
        return incidents

    def wait_for_incidents(self, timeout_s: float) -> None:
        self._incident_queue.finish(timeout_s)

    def close(self, timeout_s: float, is_restarting: bool) -> None:
        """Finishes all output. Notifications have a time limit of their own, on top of `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        self.flush(has_sampled=False)
        # The recording gets at most half of the time, because the incidents matter more.
        self._recording.wait(timeout_s / 4)
        self._recording.result_of(lambda: self._write_records(is_last=True), timeout_s / 4)
        self._incident_queue.finish(max(MIN_INCIDENTS_WAIT_S, deadline - time.monotonic()))
        if self._notifications:
            wait_s = NOTIFY_BEFORE_RESTART_S if is_restarting else self._settings.telling.at_exit_s
            notify_deadline = time.monotonic() + wait_s
            self._notifications.finish(wait_s)
            self.notifier.close(notify_deadline - time.monotonic(), is_restarting)
        self._screen.finish(max(MIN_TERMINAL_WAIT_S, deadline - time.monotonic()))

    def _write_incident(self, event: Publish, follows: str | None = None) -> Filed | None:
        if self._files is None:
            return None
        if self._recorder:
            self._recorder.protect()
        try:
            self._unwritten.pop(event.number, None)
            return self._files.write(event.number, event.incident, follows)
        except OSError as error:
            self._unwritten[event.number] = event  # The disk may have room later.
            self._warn(error)
            return None

    def _retry_unwritten(self) -> None:
        for event in list(self._unwritten.values()):
            self._write_incident(event)

    def _write_records(self, checks_requests: bool = False, is_last: bool = False) -> None:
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
            if checks_requests:
                self._check_status_request(self._run)
            if is_last:
                self._recorder.close()
        except OSError as error:
            self._warn(error)

    def _check_status_request(self, run: Path) -> None:
        """Passes on a new request from `status`. One that was there at the first check is from an earlier run."""
        previous, self._request = self._request, read_request(run)
        if previous is not None and self._request != previous:
            self._on_status_request(self._request)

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
        before, after = self._take_margins() if text else (b"", b"")
        data = memoryview(before + for_screen(text, 2) + after)
        while data:
            try:
                data = data[stderr.write(data) :]
            except BlockingIOError:
                select.select([], [2], [])
            except OSError:
                return
