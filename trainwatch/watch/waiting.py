"""Waits until a run has an incident or its job ends, for `status --wait`. It only reads the run's folder."""

import math
import time
from pathlib import Path
from typing import NamedTuple

from trainwatch.model import records, words
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.outputs import IncidentFile, Waited, WaitEvent
from trainwatch.report.status import Watched, outcome
from trainwatch.store.incidents import incidents_of, read_incident
from trainwatch.store.segments import Damage, records_in
from trainwatch.store.snapshots import snapshots_by_recording
from trainwatch.watch import status_client
from trainwatch.watch.lost_watcher import SILENT_FOR_S

POLL_EVERY_S = 0.25
READING_SHARE = 0.05  # With many nodes, reading their files takes no more than this share of the time.
# A crash is filed a moment before the last snapshot, and another incident may be filed a moment after it. Either is
# held back this long for the other, so that the same end always gives the same answer.
SETTLES_WITHIN_S = 10.0
SILENT_AFTER_SAMPLES = 45  # A watcher writes a snapshot every 15.


class _Filed(NamedTuple):
    brief: IncidentFile
    watcher: str


class Wait:
    """One wait. With None for `after`, the news are the faults that are open now, and all that open later."""

    def __init__(self, run: Path, watcher: str | None, after: int | None) -> None:
        self._run, self._watcher, self._after = run, watcher, after
        self._filed: dict[Path, _Filed] = {}
        self._watchers: set[str] = set()
        self._old: set[int] | None = None
        self._held_since = math.inf
        self._last_write = (0.0, time.monotonic())

    def until(self, deadline: float) -> Waited:
        """Returns at the first event, or at that monotonic time."""
        while True:
            began = time.monotonic()
            nodes = self._nodes()
            news = self._news()
            event = self._event(nodes, news, is_last_look=began >= deadline)
            if event or began >= deadline:
                return self._result(event or "timeout", nodes, news)
            pause_s = max(POLL_EVERY_S, (time.monotonic() - began) / READING_SHARE)
            time.sleep(max(0.0, min(pause_s, deadline - time.monotonic())))

    def _nodes(self) -> list[Watched]:
        nodes = status_client.as_last_seen(self._run, self._watcher)
        # Until the watchers of a requeued job have found each other, those of its last start are listed with them.
        new = [node for node in nodes if node.now.job.job_id and not node.now.attempt]
        nodes = new if any(node.state == "running" for node in new) else nodes
        self._watchers.update(node.now.job.watcher for node in nodes)
        return nodes

    def _news(self) -> list[IncidentFile]:
        self._read([path for path in self._files() if path not in self._filed])
        faults = [filed for filed in self._filed.values() if filed.brief.kind not in ADVICE_KINDS]
        if self._after is not None:
            return [filed.brief for filed in faults if filed.brief.number > self._after]
        if self._old is None:
            self._old = {filed.brief.number for filed in faults if filed.brief.status == "resolved"}
        # A folder that is used again has the incidents of other jobs.
        return [brief for brief, watcher in faults if brief.number not in self._old and watcher in self._watchers]

    def _files(self) -> list[Path]:
        try:
            return incidents_of(self._run)
        except TrainwatchError:  # The folder has been removed, which the snapshots show too.
            return []

    def _read(self, paths: list[Path]) -> None:
        for path in paths:
            try:
                incident, _ = read_incident(path)
            except TrainwatchError:  # `report` tells of a damaged file.
                continue
            digits = path.name.partition("-")[0]
            number = int(digits) if digits.isdecimal() else 0
            brief = IncidentFile(number, str(path), incident.kind, incident.cause, incident.status, incident.headline)
            self._filed[path] = _Filed(brief, incident.job.watcher if incident.job else "")

    def _event(self, nodes: list[Watched], news: list[IncidentFile], is_last_look: bool) -> WaitEvent | None:
        is_over = all(node.state in ("ended", "dead") for node in nodes) or self._is_silent(nodes)
        if not (is_over or news):
            return None
        self._held_since = min(self._held_since, time.monotonic())
        may_hold = not is_last_look and time.monotonic() - self._held_since < SETTLES_WITHIN_S
        if may_hold and self._is_unsettled(nodes, news, is_over):
            return None
        if is_over and self._has_failed(nodes):
            return "failed"
        if news:
            return "incident"
        return "finished" if nodes and all(node.now.exit_status == 0 for node in nodes) else "unknown"

    def _is_unsettled(self, nodes: list[Watched], news: list[IncidentFile], is_over: bool) -> bool:
        if not is_over:
            is_restarting = any(node.state == "restarting" for node in nodes)
            return not is_restarting and all(incident.kind == "crash" for incident in news)
        # A watcher may leave its incident to another node's file, of another kind. So only the count can be compared.
        expected = max((len(node.now.open_incidents) for node in nodes if node.state == "ended"), default=0)
        return sum(filed.watcher in self._watchers for filed in self._filed.values()) < expected

    def _is_silent(self, nodes: list[Watched]) -> bool:
        """Says whether the watchers are frozen, or cannot write. It goes by this machine's clock alone."""
        written_at = max(node.now.unix_time for node in nodes)
        if written_at != self._last_write[0] or any(node.state == "restarting" for node in nodes):
            self._last_write = (written_at, time.monotonic())
        limit_s = max(SILENT_FOR_S, SILENT_AFTER_SAMPLES * nodes[0].now.sample_interval_s)
        return time.monotonic() - self._last_write[1] > limit_s

    def _has_failed(self, nodes: list[Watched]) -> bool:
        ended = [node.now for node in nodes if node.state == "ended"]
        if any(now.exit_status for now in ended):
            return True
        # Under `attach` there may be no exit status, and a job that is stopped may save its work and exit with 0.
        if any(now.exit_status is None and each.kind == "crash" for now in ended for each in now.open_incidents):
            return True
        names = {now.job.watcher for now in ended}
        recordings = [folder for folder, now in snapshots_by_recording(self._run).items() if now.job.watcher in names]
        journals = (records_in(recording / "journal.jsonl", Damage()) for recording in recordings)
        return any(isinstance(record, records.Acted) for journal in journals for record in journal)

    def _result(self, event: WaitEvent, nodes: list[Watched], news: list[IncidentFile]) -> Waited:
        self._read([Path(incident.path) for incident in news])  # They may have been revised or resolved meanwhile.
        briefs = {filed.brief.path: filed.brief for filed in self._filed.values()}
        own = [filed.brief for filed in self._filed.values() if filed.watcher in self._watchers]
        if event == "unknown":
            nodes = [node._replace(state="silent") if node.state == "running" else node for node in nodes]
        node = max(nodes, key=_speaks_for_the_job, default=None)
        return Waited(
            event=event,
            text=_in_words(event, node),
            run=str(self._run),
            state=node.state if node else "dead",
            exit_status=node.now.exit_status if node else None,
            incidents=[briefs[incident.path] for incident in news],
            advice=[brief for brief in own if brief.kind in ADVICE_KINDS and brief.status == "open"],
            last_incident=max([self._after or 0, *(brief.number for brief in briefs.values())]),
            watchers=[status_client.as_output(node, self._run) for node in nodes],
        )


def _speaks_for_the_job(node: Watched) -> tuple[bool, bool, bool]:
    """Prefers a node that goes on, then one that has failed, and then one whose end is not known."""
    return node.state in ("running", "restarting"), bool(node.now.exit_status), node.now.exit_status is None


def _in_words(event: WaitEvent, node: Watched | None) -> str:
    if node is None:
        return "The run's folder is gone, so the job's end is not known."
    state = f"The job {outcome(node)}"
    if node.state == "ended":
        state += f" after {words.duration(node.now.elapsed_s)}"
    if event == "unknown" and node.state == "ended":
        return f"{state}. Its exit status is not known."
    return f"{state}, and nothing has happened within the timeout." if event == "timeout" else f"{state}."
