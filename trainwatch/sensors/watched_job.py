"""The handles on one job that all sensors share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainwatch.config.settings import Settings
from trainwatch.model.records import Steps
from trainwatch.parse.redact import Redactor
from trainwatch.sensors.cgroups import Cgroups
from trainwatch.sensors.folders import JobFolders
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.messages import ProbeMessages
from trainwatch.sensors.output import FaultDumps, Tap
from trainwatch.sensors.packages import InstalledPackages
from trainwatch.sensors.ranks import RankTable
from trainwatch.sensors.stacks import StackDumper
from trainwatch.sensors.steps import StepTable
from trainwatch.sensors.tree import Tree


@dataclass
class WatchedJob:
    """Holds what is needed to observe a job. Under `attach` there are no taps and no probe."""

    settings: Settings
    redactor: Redactor
    tree: Tree
    dumper: StackDumper
    logs: LogFiles
    taps: Sequence[Tap] = ()

    # The probe inside the job writes these.
    steps: StepTable | None = None
    ranks: RankTable | None = None
    faults: FaultDumps | None = None
    messages: ProbeMessages | None = None

    # One sensor keeps each of these up to date, and the others only read it.
    cgroups: Cgroups | None = None  # ResourceSensor sets it.
    folders: JobFolders = field(default_factory=JobFolders)  # ResourceSensor updates it.
    packages: InstalledPackages = field(default_factory=InstalledPackages)  # ContextSensor updates it.
    _has_ended_line: bool = False

    def read_steps(self) -> Steps | None:
        """Returns the optimizer step counts that have changed. It reads shared memory, so it never blocks."""
        return self.steps.read(process.pid for process in self.tree.living) if self.steps else None

    def take_margins(self) -> tuple[bytes, bytes]:
        """Returns the newlines to print before and after a message of ours, so that the job's bar leaves it whole.

        A bar leaves its line open, and one of several lines erases that many above the cursor when it is redrawn.
        """
        sources = [*self.taps[-1:], *self.logs.of_our_stderr()]
        # A bar that our last message ended has most likely been drawn again if more output has come since.
        is_redrawn = self._has_ended_line and any(tap.has_unread for tap in self.taps[-1:])
        self._has_ended_line = was_open = is_redrawn or any(source.line_is_open for source in sources)
        for source in sources:
            source.line_is_open = False
        return b"\n" * was_open, b"\n" * max((source.lines_erased for source in sources), default=0) * was_open
