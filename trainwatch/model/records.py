"""Everything that the engine ever learns. `t` is seconds since the watching began, on a clock that never jumps."""

from typing import Any, Literal

from msgspec import Struct

from trainwatch.model.holdings import Group, Headroom, Held, Holder, Topic
from trainwatch.model.stacks import Frame, ProcessLook

FORMAT = 1


class _Record(Struct, tag_field="type", tag=str.lower, omit_defaults=True, kw_only=True):
    t: float = 0.0


class Started(_Record, omit_defaults=False):
    mode: Literal["run", "attach", "scan"]
    pid: int
    command: list[str]
    settings: dict[str, Any]
    host: str = ""
    cwd: str = ""
    unix_time: float = 0.0
    probe: bool = False
    outputs: list[str] = []  # what the job's stdout and stderr lead to, as /proc names it
    version: str = ""
    format: int = FORMAT
    system: str = ""
    watcher: tuple[str, int, int] | None = None  # its boot and PID namespace, pid and start time


class ProcessInfo(Struct, frozen=True, omit_defaults=True):
    """What rarely changes. A process is its pid and its start time, since pids are reused."""

    pid: int
    start_ticks: int
    parent: int
    group: int
    name: str
    command: tuple[str, ...]
    python: bool = False
    framework: str | None = None
    rank: int | None = None
    forked: bool = False  # with no exec since, so it began with its parent's memory


class Usage(Struct, frozen=True, array_like=True):
    pid: int
    state: str
    cpu_s: float
    rss_bytes: int
    threads: int
    wait_status: int | None = None  # of a zombie


class Sample(_Record):
    """Every process of the job. One that is missing has ended."""

    processes: list[Usage]
    described: list[ProcessInfo] = []
    available_bytes: int | None = None


class Tick(_Record):
    """Time passes, even when every sensor hangs."""

    unix_time: float


class Steps(_Record):
    """Optimizer steps so far, for each process whose count changed. 0 says that the probe is loaded."""

    counts: dict[int, int]


class Output(_Record):
    source: str
    lines: list[str]
    old: bool = False  # written before the watching began
    scalars: bool = False  # from TensorBoard's files: the job did not print it


class Look(_Record):
    processes: list[ProcessLook]


class NativeStack(_Record):
    pid: int
    frames: list[Frame] = []  # outermost first
    failure: str | None = None


class Space(Struct, frozen=True, array_like=True):
    path: str
    free_bytes: int
    total_bytes: int
    free_inodes: int = 0
    total_inodes: int = 0  # 0 where the file system does not count them


class Resources(_Record):
    """As the job sees them."""

    spaces: list[Space] = []
    open_files: int | None = None  # of the process that is nearest to its limit
    open_files_limit: int | None = None
    oom_kills: int | None = None
    oom_kills_are_ours: bool = False  # counted in the job's cgroup, and not for the whole machine
    memory_limit_bytes: int | None = None


class Holdings(_Record):
    """What each process holds, and how much is left."""

    processes: list[Held]
    memory: Headroom | None = None
    tasks: tuple[str, int] | None = None  # the nearest limit on threads and processes, and how many more it allows
    machine_shared_bytes: int | None = None
    unseen: list[str] = []


class Inspection(_Record):
    """The answer to `Inspect`."""

    topic: Topic
    subject: int | str
    holders: list[Holder] = []
    since_s: float | None = None  # the time between the two walks that `holders` compares
    groups: list[Group] = []  # the largest first
    failure: str | None = None


class Context(_Record):
    python: str = ""
    packages: dict[str, str] = {}
    driver: str | None = None
    git_commit: str | None = None


class CrashLine(Struct, frozen=True):
    file: str
    line: int
    text: str
    package: str | None  # that the line lies in, or calls
    version: str | None


class CrashLines(_Record):
    lines: list[CrashLine]


class SensorState(_Record):
    sensor: str
    failure: str | None  # None: it works again


class Interrupted(_Record):
    """Ctrl-C."""


class Acted(_Record):
    incident: int
    result: str


class Ended(_Record):
    status: int | None = None  # negative for a signal; None where it cannot be known
    detached: bool = False  # the watching ended, and the job goes on


Record = (
    Started
    | Sample
    | Tick
    | Steps
    | Output
    | Look
    | NativeStack
    | Resources
    | Holdings
    | Inspection
    | Context
    | CrashLines
    | SensorState
    | Interrupted
    | Acted
    | Ended
)
