"""Defines a job that runs on this machine."""

from dataclasses import dataclass, field
from pathlib import Path

from trainwatch.watch.presence import Notice


@dataclass
class FoundWatcher:
    """A watcher's process, and the notice that it holds."""

    pid: int
    notice_fd: int
    notice: Notice


@dataclass
class Job:
    """One training job with all its ranks and workers. Its pids are those that this machine's commands take."""

    pid: int
    roots: list[int]  # All processes of the job, and of its watchers, descend from these.
    cwd: str
    scripts: list[str]  # The one that trains comes first.
    command: list[str]  # As in the scripts and the folder, secrets are hidden.
    watchers: list[FoundWatcher] = field(default_factory=list)
    run: Path | None = None
    # These describe a job that has no notice to go by.
    library: str | None = None
    members: list[int] = field(default_factory=list)
    has_cuda: bool = False
    has_mute_watcher: bool = False  # Its watcher is just starting, or is of a release that posts no notice.

    @property
    def name(self) -> str:
        return self.scripts[0].rpartition("/")[2] if self.scripts else "job"

    @property
    def is_watched(self) -> bool:
        return bool(self.watchers) or self.has_mute_watcher
