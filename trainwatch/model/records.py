"""Everything that the engine ever learns. `t` is seconds since the watching began, on a clock that never jumps."""

from typing import Any, Literal

from msgspec import Struct

from trainwatch.model.gpus import Gpu
from trainwatch.model.incident import Excerpt
from trainwatch.model.peers import Calls, Overview, StopOrder
from trainwatch.model.stacks import Frame, ProcessDump
from trainwatch.model.step_stats import Delay, Hotspot, RunSummary
from trainwatch.model.usage import Group, GrowingVariable, Headroom, ProcessUsage, Topic

FORMAT = 1


class _Record(Struct, tag_field="type", tag=str.lower, omit_defaults=True, kw_only=True):
    t: float = 0.0


class Attempt(Struct):
    """How the start of the job before this one ended."""

    number: int
    failure: str
    printed: tuple[float, float] | None  # epoch and step
    optimizer_steps: int
    file: str = ""  # of the incident that ended it
    open_files: list[str] = []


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
    job_id: str | None = None
    is_one_job: bool = False  # the user gave the id. A scheduler's may cover separate trainings
    name: str = ""  # among the job's watchers
    user: str = ""
    home: str = ""
    earlier: Attempt | None = None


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
    world: int | None = None  # the number of ranks


class Usage(Struct, frozen=True, array_like=True, gc=False):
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
    later_optimizers: dict[int, int] = {}  # that made their first step when training was under way


class Ranks(_Record):
    """The rank and the number of ranks of each process that has joined a process group since the last such record."""

    joined: dict[int, tuple[int, int]]


class Collectives(_Record):
    """The answer to `ReadCollectives`, by pid. A rank that gave none is missing."""

    calls: dict[int, list[Calls]] = {}


class Peers(_Record):
    """News of the whole job."""

    overview: Overview
    own_name: str
    interval_s: float


class Ordered(_Record):
    """Another watcher of the job stops it."""

    order: StopOrder


class Terminated(_Record):
    """SIGTERM came for the job from outside."""

    sender: str = ""


class Output(_Record):
    source: str
    lines: list[str]
    old: bool = False  # written before the watching began
    scalars: bool = False  # from TensorBoard's files: the job did not print it
    is_block: bool = False  # the job's buffer had held these lines back, for a time that is not known
    is_fault_dump: bool = False  # the probe wrote it for the watcher, and it is not in the job's own output


class StackDump(_Record, tag="look"):
    processes: list[ProcessDump]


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


class JobUsage(_Record, tag="holdings"):
    """What each process holds, and how much is left."""

    processes: list[ProcessUsage]
    memory: Headroom | None = None
    tasks: tuple[str, int] | None = None  # the nearest limit on threads and processes, and how many more it allows
    machine_shared_bytes: int | None = None
    unseen: list[str] = []


class Inspection(_Record, rename={"variables": "holders"}):
    """The answer to `Inspect`."""

    topic: Topic
    subject: int | str
    variables: list[GrowingVariable] = []
    since_s: float | None = None  # the time between the two walks that `holders` compares
    is_partial: bool = False  # a walk was cut short, or had to leave a function's variables alone
    groups: list[Group] = []  # the largest first
    failure: str | None = None


class GpuReadings(_Record, tag="gpus", rename={"gpus": "cards"}):
    gpus: list[Gpu] = []
    driver: str | None = None
    are_chosen: bool = False  # the job has CUDA_VISIBLE_DEVICES
    job_has_cuda: bool = False  # a context on some card, whatever pid NVML lists
    is_starting: bool = False
    stuck_in: str | None = None  # a call that concerns no one card
    failure: str | None = None
    is_absent: bool = False  # the failure says only that this machine has no NVIDIA driver


class Delays(_Record):
    """Totals so far."""

    processes: list[Delay]
    quota_cores: float | None = None
    throttled_s: float | None = None
    memory_s: float | None = None  # some task waited for memory
    memory_is_ours: bool = False  # counted in the job's cgroup, and not for the whole machine
    refaulted_bytes: int | None = None
    stolen_ticks: int = 0  # by the hypervisor
    busy_ticks: int = 0


class Profile(_Record, rename={"hotspots": "spots"}):
    """The answer to `TakeProfile`."""

    hotspots: dict[int, list[Hotspot]] = {}  # by pid
    seconds: float = 0.0
    failure: str | None = None


class EarlierRuns(_Record):
    """Of this command in this folder on this machine, oldest first."""

    runs: list[RunSummary] = []
    cut_short: list[tuple[str, RunSummary]] = []  # any command's, by the machine going down


class Context(_Record):
    python: str = ""
    packages: dict[str, str] = {}
    driver: str | None = None
    git_commit: str | None = None
    script_digest: str | None = None
    file_digests: dict[str, str] = {}  # by path: the script, its configs, and the user's files that it imports


class CrashLine(Struct, frozen=True):
    file: str
    line: int
    text: str
    package: str | None  # that the line lies in, or calls
    version: str | None


class CrashLines(_Record):
    lines: list[CrashLine]


class Quoted(_Record):
    """The answer to `Quote`."""

    file: str
    line: int
    excerpt: Excerpt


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
    | Ranks
    | Collectives
    | Peers
    | Ordered
    | Terminated
    | Output
    | StackDump
    | NativeStack
    | Resources
    | JobUsage
    | Inspection
    | GpuReadings
    | Delays
    | Profile
    | EarlierRuns
    | Context
    | CrashLines
    | Quoted
    | SensorState
    | Interrupted
    | Acted
    | Ended
)
