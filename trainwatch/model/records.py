"""Defines the records, which are the engine's only input.

`t` is the seconds since the watching began, on a clock that never jumps. Records are stored in recordings, so their
names on disk never change, and a new field needs a default.
"""

from typing import Any, Literal, get_args

from msgspec import Struct

from trainwatch.model.collectives import RankDump
from trainwatch.model.compilations import Compilation
from trainwatch.model.fingerprints import Fingerprint
from trainwatch.model.gpus import Gpu
from trainwatch.model.incident import Excerpt
from trainwatch.model.learning import LearningFact
from trainwatch.model.nans import NanOrigin
from trainwatch.model.peers import Calls, GroupCounters, Overview, StopOrder
from trainwatch.model.phases import ProcessProfile
from trainwatch.model.setup import Setup
from trainwatch.model.stacks import Frame, ProcessDump
from trainwatch.model.step_stats import Delay, Hotspot, RunSummary
from trainwatch.model.tensor_memory import DeviceMemory, FailureScene, StateBytes
from trainwatch.model.training_state import TrainingState
from trainwatch.model.uncaught import UncaughtDetails
from trainwatch.model.usage import Group, GrowingVariable, Headroom, ProcessUsage, Topic

FORMAT = 1

# JSON has no such numbers, and msgspec would write each of them as null.
NonFinite = Literal["nan", "inf", "-inf"]


class _Record(Struct, tag_field="type", tag=str.lower, omit_defaults=True, kw_only=True):
    t: float = 0.0


class Attempt(Struct):
    """Says how the previous attempt ended, in a job that was restarted."""

    number: int
    failure: str
    printed: tuple[float, float] | None  # The last epoch and step that it printed.
    optimizer_steps: int
    file: str = ""  # The file of the incident that ended it.
    open_files: list[str] = []
    was_advised: bool = False  # It, or an attempt before it, was told of a bottleneck.


class Started(_Record, omit_defaults=False):
    """Describes the job and the settings. It is the first record of every recording."""

    mode: Literal["run", "attach", "scan"]
    pid: int
    command: list[str]
    settings: dict[str, Any]
    host: str = ""
    cwd: str = ""
    unix_time: float = 0.0
    probe: bool = False
    outputs: list[str] = []  # Where the job's stdout and stderr lead, as /proc names it.
    version: str = ""
    format: int = FORMAT
    system: str = ""
    watcher: tuple[str, int, int] | None = None  # The watcher's boot and PID namespace, pid and start time.
    job_id: str | None = None
    is_one_job: bool = False  # The user gave the id. A scheduler's id may cover separate trainings.
    name: str = ""  # This watcher's name among the job's watchers.
    user: str = ""
    home: str = ""
    earlier: Attempt | None = None


class ProcessInfo(Struct, frozen=True, omit_defaults=True):
    """Holds what rarely changes about a process. Its pid and start time identify it, since pids are reused."""

    pid: int
    start_ticks: int
    parent: int
    group: int
    name: str
    command: tuple[str, ...]
    python: bool = False
    framework: str | None = None
    rank: int | None = None
    forked: bool = False  # It has not called exec since the fork, so it began with its parent's memory.
    world: int | None = None  # The number of ranks.


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """Holds what is read of a process at every sample."""

    pid: int
    state: str
    cpu_s: float
    rss_bytes: int
    threads: int
    wait_status: int | None = None  # Only a zombie has one.


class Sample(_Record):
    """Lists every process of the job. One that is missing has ended."""

    processes: list[Usage]
    described: list[ProcessInfo] = []
    available_bytes: int | None = None


class Tick(_Record):
    """Tells the engine that time passes, even when every sensor hangs."""

    unix_time: float


class Steps(_Record):
    """Gives the optimizer steps so far of each process whose count changed. 0 says that the probe is loaded."""

    counts: dict[int, int]
    later_optimizers: dict[int, int] = {}  # How many optimizers made their first step during training.


class Ranks(_Record):
    """Gives the rank and the world size of each process that has joined a process group since the last such record."""

    joined: dict[int, tuple[int, int]]


class Collectives(_Record):
    """Answers `ReadCollectives`, by pid. A rank that did not answer is missing."""

    calls: dict[int, list[Calls]] = {}
    counters: dict[int, list[GroupCounters]] = {}  # These come from NCCL, whose list of calls is not safe to read.


class FlightDumps(_Record):
    """Sums up the dumps of the flight recorder that the job's ranks have written, as torch does at a timeout."""

    pattern: str = ""  # This is how a shell would name the files, if trainwatch found them itself.
    dumps: list[RankDump] = []
    unread: list[str] = []  # Each says why a file could not be read.


class Peers(_Record):
    """Gives the state of the whole job, across its nodes."""

    overview: Overview
    own_name: str
    interval_s: float


class Ordered(_Record):
    """Says that another watcher of the job is stopping it."""

    order: StopOrder


class Terminated(_Record):
    """Says that the job was sent SIGTERM from outside."""

    sender: str = ""


class ScalarStep(Struct, frozen=True, omit_defaults=True):
    """Holds the scalars that the job logged at one step, to TensorBoard or to a library such as W&B."""

    step: int
    values: dict[str, float | NonFinite]  # By tag.
    is_validation: bool = False

    def numbers(self) -> dict[str, float]:
        return {tag: float(value) for tag, value in self.values.items()}


# The source of what a kernel's cells print begins with this word.
NOTEBOOK_SOURCE = "notebook"


class Output(_Record):
    """Holds what is new in one of the job's streams, logs or TensorBoard event files."""

    source: str
    lines: list[str]
    old: bool = False  # It was written before the watching began.
    scalars: bool = False  # It was logged, and not printed. Earlier releases recorded such scalars as `lines`.
    is_block: bool = False  # The job's buffer had held these lines back, for a time that is not known.
    is_fault_dump: bool = False  # The probe wrote it for the watcher, and it is not in the job's own output.
    scalar_steps: list[ScalarStep] = []
    is_from_probe: bool = False  # The probe took the scalars from a library, whose step may count only its calls.
    state: TrainingState | None = None  # The probe read this from the optimizer or the framework.


class StackDump(_Record, tag="look"):
    """Holds the Python stacks of the job's processes at one time."""

    processes: list[ProcessDump]


class NativeStack(_Record):
    """Holds the stack of one process, with its frames in compiled code."""

    pid: int
    frames: list[Frame] = []  # The outermost comes first.
    failure: str | None = None


class Space(Struct, frozen=True, array_like=True):
    """Says how full one file system is."""

    path: str
    free_bytes: int
    total_bytes: int
    free_inodes: int = 0
    total_inodes: int = 0  # It is 0 where the file system does not count them.


class Resources(_Record):
    """Gives the disk space, open files and OOM kills, with the limits that apply to the job."""

    spaces: list[Space] = []
    open_files: int | None = None  # This is for the process that is nearest to its limit.
    open_files_limit: int | None = None
    oom_kills: int | None = None
    oom_kills_are_ours: bool = False  # The count is for the job's cgroup, and not for the whole machine.
    memory_limit_bytes: int | None = None


class JobUsage(_Record, tag="holdings"):
    """Says what each process uses, and how much is left."""

    processes: list[ProcessUsage]
    memory: Headroom | None = None
    tasks: tuple[str, int] | None = None  # The nearest limit on threads and processes, and how many more it allows.
    machine_shared_bytes: int | None = None
    unseen: list[str] = []


class Inspection(_Record, rename={"variables": "holders"}):
    """Answers `Inspect`."""

    topic: Topic
    subject: int | str
    variables: list[GrowingVariable] = []
    since_s: float | None = None  # The time between the two heap scans that `variables` compares.
    is_partial: bool = False  # A heap scan was cut short, or had to skip a function's variables.
    groups: list[Group] = []  # The largest comes first.
    failure: str | None = None


class GpuReadings(_Record, tag="gpus", rename={"gpus": "cards"}):
    """Holds one reading of every GPU, or the reason why there is none."""

    gpus: list[Gpu] = []
    driver: str | None = None
    are_chosen: bool = False  # The job sets CUDA_VISIBLE_DEVICES.
    job_has_cuda: bool = False  # The job has a context on some GPU, whatever pid NVML lists.
    is_starting: bool = False
    stuck_in: str | None = None  # The call that hangs, if it is not about one GPU.
    failure: str | None = None
    is_absent: bool = False  # The failure says only that this machine has no NVIDIA driver.
    unreadable_vendor: str | None = None  # The job holds a GPU of this vendor, such as "AMD", which NVML cannot read.


class Delays(_Record):
    """Says how long the job has waited for the CPU, memory and storage, as totals so far."""

    processes: list[Delay]
    quota_cores: float | None = None
    throttled_s: float | None = None
    memory_s: float | None = None  # The time in which some task waited for memory.
    memory_is_ours: bool = False  # The count is for the job's cgroup, and not for the whole machine.
    refaulted_bytes: int | None = None
    stolen_ticks: int = 0  # The hypervisor gave these to other machines.
    busy_ticks: int = 0


class Profile(_Record, rename={"hotspots": "spots"}):
    """Answers `TakeProfile`."""

    hotspots: dict[int, list[Hotspot]] = {}  # By pid.
    seconds: float = 0.0
    failure: str | None = None


class PhaseProfile(_Record):
    """Answers `TakePhaseProfile`. A process of which py-spy took no samples is missing."""

    processes: list[ProcessProfile] = []
    trainers: tuple[int, ...] = ()  # The other processes are workers.
    seconds: float = 0.0
    failure: str | None = None


class Compilations(_Record):
    """Lists what one process has compiled since the last such record."""

    pid: int
    compilations: list[Compilation]


class Switched(_Record):
    """Says that a switch for debugging is on or off in a process, or which line sets it."""

    pid: int
    key: str  # ecosystem/debug_switches.py has these.
    is_on: bool | None = None  # It is None if the record only gives the line.
    place: Frame | None = None
    is_place_searched: bool = False  # The place is the one line of the source that could set it.
    variable: str = ""  # This environment variable was set when the process started.


class FirstNan(_Record):
    """Says where the probe saw values stop being finite in a process. A later one for the same step knows more."""

    pid: int
    origin: NanOrigin


class BadLosses(_Record):
    """Says how many of the losses that the probe has read in a process were not finite, in a row up to the last."""

    pid: int
    bad_in_a_row: int  # It is 0 at the first loss, and once the loss has recovered.
    step: int = 0


class LearningFacts(_Record):
    """Lists what the probe has established, since the last such record, about why the job cannot learn."""

    facts: list[LearningFact]


class Fingerprints(_Record):
    """Lists what the probe has sent, since the last such record, to be compared across ranks or workers."""

    fingerprints: list[Fingerprint]


class SavedCheckpoint(Struct, frozen=True, array_like=True):
    """Gives the unix times at which the first and the last of a checkpoint's files were last written."""

    path: str
    first_written_at: float
    written_at: float
    size_bytes: int = 0  # This is the size of its largest file.


class Checkpoints(_Record):
    """Answers `FindCheckpoints`. The oldest comes first."""

    found: list[SavedCheckpoint] = []
    is_partial: bool = False  # The search, or this list, was cut short.
    may_be_of_other_jobs: bool = False  # They lie in folders side by side, as those of the runs of a sweep do.


class EarlierRuns(_Record):
    """Lists the earlier runs of this command, in this folder and on this machine, oldest first."""

    runs: list[RunSummary] = []
    cut_short: list[tuple[str, RunSummary]] = []  # Runs of any command that ended when the machine went down.


class Context(_Record):
    """Gives the versions of the job's software and code."""

    python: str = ""
    packages: dict[str, str] = {}
    driver: str | None = None
    git_commit: str | None = None
    script_digest: str | None = None
    file_digests: dict[str, str] = {}  # By path: the script, its configs, and the user's files that it imports.
    setup: Setup | None = None


class LoadedPackages(_Record):
    """Gives the versions of all the packages that the job has been seen to load, by the names that pip uses."""

    versions: dict[str, str] = {}
    has_imports: bool = False  # Without the probe's list of imports, only packages with compiled code are seen.


class CrashLine(Struct, frozen=True):
    """Holds a line of source that a traceback names."""

    file: str
    line: int
    text: str
    package: str | None  # The package that the line is in, or that it calls.
    version: str | None


class CrashLines(_Record):
    """Holds the lines of source that the latest output names."""

    lines: list[CrashLine]


class Uncaught(_Record):
    """Holds what the probe saw of an exception that ended a process, beyond its traceback."""

    pid: int
    details: UncaughtDetails


class TensorMemory(_Record):
    """Gives a process's memory at the end of an optimizer step. The probe sends one only if that has changed."""

    pid: int
    step: int
    devices: list[DeviceMemory]
    state: dict[str, StateBytes] = {}  # By device. It is measured far less often.


class FailedAllocation(_Record):
    """Holds what the probe saw in a process that had no memory for an allocation. The job may survive that."""

    pid: int
    scene: FailureScene


class Quoted(_Record):
    """Answers `Quote`."""

    file: str
    line: int
    excerpt: Excerpt
    function: str | None = None  # The line is in this function.


class SensorState(_Record):
    """Says that a sensor has failed, or that it works again."""

    sensor: str
    failure: str | None  # It is None if the sensor works again.


class Interrupted(_Record):
    """Says that the user pressed Ctrl-C."""


class Acted(_Record):
    """Gives the result of an action that was taken for an incident."""

    incident: int
    result: str


class Ended(_Record):
    """Says that the job, or the watching, has ended."""

    status: int | None = None  # It is negative for a signal, and None where it cannot be known.
    detached: bool = False  # The watching ended, and the job goes on.


Record = (
    Started
    | Sample
    | Tick
    | Steps
    | Ranks
    | Collectives
    | FlightDumps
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
    | PhaseProfile
    | Compilations
    | Switched
    | FirstNan
    | BadLosses
    | LearningFacts
    | Fingerprints
    | Checkpoints
    | EarlierRuns
    | Context
    | LoadedPackages
    | CrashLines
    | Uncaught
    | TensorMemory
    | FailedAllocation
    | Quoted
    | SensorState
    | Interrupted
    | Acted
    | Ended
)
TYPES: tuple[type[Record], ...] = get_args(Record)
