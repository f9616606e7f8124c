"""The disk, the terminal and whoever is to be told. Any can block for ever, so each has its own thread."""

import select
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from trainwatch import stderr
from trainwatch.concurrency import SerialQueue, SingleFlightWorker
from trainwatch.config.settings import Settings
from trainwatch.model.effects import Publish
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

RECORDS_HELD = 1000  # while the disk does not answer
FILE_WITHIN_S = 2.0
FILE_BEFORE_NEWS_S = 10.0
NEWS_BEFORE_RESTART_S = 3.0


class Sinks:
    def __init__(self, run: Path | None, started: Started, settings: Settings, is_quiet: bool) -> None:
        self.line_is_open: Callable[[], bool] = bool
        self.on_request: Callable[[str], None] = lambda _: None
        self._run, self._host, self._settings, self._is_quiet = run, started.host, settings, is_quiet
        self._screen, self._incident_queue, self._recording = (
            SerialQueue("terminal"),
            SerialQueue("incidents"),
            SingleFlightWorker("recording"),
        )
        self.notifier = Notifier(settings, run, self.notice)
        self._news = SerialQueue("news") if self.notifier.has_receivers else None
        self._files = IncidentFiles(run, started.job_id) if run else None
        if self._files and started.job_id:
            self._incident_queue.add(self._files.note_earlier_attempts)
        self._recorder: Recorder | None = None
        self._records: deque[Record] = deque(maxlen=RECORDS_HELD)
        self._dropped = self._dropped_and_noted = 0  # one thread writes each
        self._snapshots: deque[Snapshot] = deque(maxlen=1)
        self._request: str | None = None
        self._unwritten: dict[int, Publish] = {}
        self._has_warned = False

    def say(self, text: str) -> None:
        self._screen.add(lambda: self._print(text))

    def notice(self, text: str) -> None:
        self.say(notice(text))

    def record(self, record: Record) -> None:
        if self._run:
            self._dropped += len(self._records) == RECORDS_HELD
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
        if self._news and event.event in ("opened", "resolved"):
            self._news.add(lambda: self.notifier.tell(event, filed_within(FILE_BEFORE_NEWS_S)))

    def tell(
        self,
        event: str,
        what: str,
        body: str,
        job: JobFacts,
        incident: Incident | None = None,
        path: Path | None = None,
    ) -> None:
        if self._news:
            self._news.add(lambda: self.notifier.send(event, what, body, job, incident, path))

    def resolve_earlier(self, names: Sequence[str], outcome: str, at: str | None, is_news: bool) -> None:
        def resolve(files: IncidentFiles) -> None:
            for incident, path in filter(None, (files.resolve(each, outcome, at) for each in names)):
                if is_news and not incident.caused_by:
                    self.say(terminal.announce(Publish(0, incident, "resolved"), path))
                    self.notifier.tell_resolved(incident, path)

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
        if self._news:
            wait_s = NEWS_BEFORE_RESTART_S if is_restarting else self._settings.telling.at_exit_s
            told_by = time.monotonic() + wait_s
            self._news.finish(wait_s)
            self.notifier.close(told_by - time.monotonic(), is_restarting)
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
                    self.on_request(request)
            if last:
                self._recorder.close()
        except OSError as error:
            self._warn(error)

    def _warn(self, error: OSError | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.notice(cannot_write(self._run, error))

    def _print(self, text: str) -> None:
        data = memoryview(b"\n" * bool(text and self.line_is_open()) + for_screen(text, 2))
        while data:
            try:
                data = data[stderr.write(data) :]
            except BlockingIOError:
                select.select([], [2], [])
            except OSError:
                return
