"""Defines what the commands print with `--format json`. scripts/schema makes the JSON Schemas from these types.

Later releases only add fields. `profile` and `compare` have files of their own.
"""

from typing import Literal

from msgspec import Struct

from trainwatch.model.checkup import Check
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import StoredCause, StoredKind
from trainwatch.model.snapshot import OpenIncident, Snapshot

# A "silent" job may be running, but its watcher did not answer. The watcher of a "dead" one exited before the job did.
WatcherState = Literal["running", "restarting", "ended", "silent", "dead"]
JobState = Literal["watched", "unwatched", "starting", "silent"]
WaitEvent = Literal["finished", "incident", "failed", "unknown", "timeout"]


class JobRow(Struct, kw_only=True):
    """One job that runs on this machine. What is not known is null."""

    pid: int
    script: str
    folder: str
    command: list[str]
    state: JobState
    age_s: float
    run: str | None = None
    attach: str | None = None  # This command begins to watch an unwatched job.
    library: str | None = None  # An unwatched job has loaded this.
    figures_age_s: float | None = None
    step: float | None = None
    total_steps: float | None = None
    epoch: float | None = None
    total_epochs: float | None = None
    remaining_s: float | None = None
    epoch_remaining_s: float | None = None
    step_s: float | None = None
    step_unit: str = "step"
    loss: float | str | None = None
    memory_bytes: int | None = None
    gpus: list[int] | None = None
    open_incidents: list[OpenIncident] = []


class Ps(Struct):
    """The user's training jobs on this machine, oldest first, and the pids of processes that could not be read."""

    jobs: list[JobRow]
    stuck_pids: list[int]


class WatcherStatus(Snapshot, kw_only=True):
    """A watcher's snapshot, its state, and its run's folder."""

    state: WatcherState
    run: str


class Status(Struct):
    """The watchers of the jobs that were asked for, those that have no watcher, and other jobs in their folders."""

    watchers: list[WatcherStatus]
    unwatched: list[JobRow]
    others: list[JobRow]


class IncidentFile(Struct):
    """An incident in brief, and the file that has all of it."""

    number: int
    path: str
    kind: StoredKind
    cause: StoredCause
    status: Literal["open", "resolved"]
    headline: str


class Waited(Struct, kw_only=True):
    """Why `status --wait` has returned. `incidents` has the faults that are news, and `advice` the open advice."""

    event: WaitEvent
    text: str
    run: str
    state: WatcherState
    exit_status: int | None  # This is the job's. A negative status is a signal.
    incidents: list[IncidentFile]
    advice: list[IncidentFile]
    last_incident: int  # Give this to --after, to wait for what comes next.
    watchers: list[WatcherStatus]


class RunRow(Struct):
    """One run, and the kinds of its incidents."""

    run: str
    state: WatcherState
    outcome: str
    exit_status: int | None
    elapsed_s: float | None
    unix_time: float
    incidents: list[str]
    path: str
    command: list[str] = []
    step: float | None = None
    loss: float | str | None = None


class Runs(Struct):
    """The runs, oldest first."""

    runs: list[RunRow]


class RemovedRuns(Struct):
    """The runs that --remove-older-than has removed."""

    removed: list[RunRow]


class Report(Struct, omit_defaults=True):
    """The incidents, and for runs also the last snapshot of each watcher."""

    incidents: list[Incident]
    summaries: list[Snapshot] = []


class LogProgress(Struct):
    """The last training values in a log. One that is not finite is "nan", "inf" or "-inf"."""

    step: float | str | None
    epoch: float | str | None
    loss: float | str | None


class Scan(Struct):
    """What the logs of one job show, and what they cannot show."""

    progress: LogProgress
    incidents: list[Incident]
    unseen: list[str]


class Doctor(Struct):
    """The results of the checks on this machine."""

    checks: list[Check]
