"""Defines the snapshot, from which `status` shows a running job and `report` summarizes a finished one."""

from msgspec import Struct

from trainwatch.model.incident import JobFacts, StoredRole, ThreadStack, Timeline
from trainwatch.model.kinds import StoredCause, StoredKind
from trainwatch.model.phases import FunctionTime, PhaseTime

FORMAT = 1


class GpuNow(Struct):
    """The latest readings of one of the job's GPUs."""

    name: str
    uuid: str
    busy_percent: float | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    recent_peak_bytes: int | None = None  # The last reading of a run may come after the job has freed its memory.


class ProcessNow(Struct):
    """The latest readings of one of the job's processes."""

    pid: int
    role: StoredRole
    rank: int | None
    name: str
    state: str
    cpu_percent: float
    memory_bytes: int  # This is its RSS, as `top` shows it.
    own_bytes: int | None = None  # This is its part of the job's `memory_bytes`.


class OpenIncident(Struct):
    """An incident that is not resolved, in brief."""

    kind: StoredKind
    cause: StoredCause
    headline: str
    age_s: float = 0.0  # The headline was written this long before the snapshot.


class TimeSpent(Struct):
    """A line of code, and its share of the time in the last profile of the healthy job."""

    place: str
    share: float
    doing: str = ""


class BlindSpot(Struct):
    """What the watcher has never seen of the training, and therefore could not check."""

    missing: list[str]  # This has "loss", with "step" before it if that is missing too.
    text: str
    fix: str


class LastCheckpoint(Struct):
    """The newest checkpoint that the job has written."""

    path: str
    age_s: float  # It was last written this long before the snapshot.
    step: int | None = None
    may_be_corrupted: bool = False  # An open `loss` incident says so.


class BarNow(Struct):
    """A progress bar or counter of the job's, as it stands."""

    name: str
    done: float
    total: float
    remaining_s: float | None = None
    is_percent: bool = False  # It shows only a percentage, so `total` is 100.


class Snapshot(Struct, kw_only=True):
    """What a watcher knows about its job at one moment."""

    format: int = FORMAT
    job: JobFacts
    started_at: str | None = None
    unix_time: float = 0.0
    elapsed_s: float = 0.0
    ending: str | None = None  # This says how the job ended. It is None while it runs, or if its watcher died.
    exit_status: int | None = None  # A negative status is a signal.
    restarts: int = 0
    is_restarting: bool = False
    step: float | None = None  # It is counted over the whole run, by the counter that `step_s` is measured with.
    epoch: float | None = None
    loss: float | str | None = None  # A loss that is not finite is "nan", "inf" or "-inf".
    step_s: float | None = None
    step_unit: str = "step"
    start_up_s: float | None = None
    quiet_s: float = 0.0  # The job last made progress this long ago.
    memory_bytes: int | None = None
    peak_memory_bytes: int | None = None
    memory_bytes_per_minute: float | None = None
    free_memory_bytes: int | None = None
    mean_gpu_percent: float | None = None
    gpus: list[GpuNow] = []
    process_count: int = 0
    processes: list[ProcessNow] = []
    open_incidents: list[OpenIncident] = []
    failing_sensors: dict[str, str] = {}
    time_spent: list[TimeSpent] = []
    stacks: list[ThreadStack] = []  # These are filled in only on request.
    timeline: Timeline | None = None
    watcher: tuple[str, int, int] | None = None  # This is the same as in `records.Started`.
    sample_interval_s: float = 0.0
    attempt: str = ""  # All watchers of one start of a job have the same value.
    answers: str = ""  # This names the request that the snapshot answers.
    mean_step_s: float | None = None  # This is over the whole run, with evaluation and every other pause.
    blind_spot: BlindSpot | None = None
    phases: list[PhaseTime] = []  # These add up to `elapsed_s`. There are none until the training has been profiled.
    functions: list[FunctionTime] = []
    profiled_s: float = 0.0  # The phases are estimated from profiles of this much of the training.
    workload: dict[str, str] = {}  # The job last printed these sizes of its work, such as {"batch size": "64"}.
    total_steps: float | None = None  # The run ends when `step` reaches this.
    total_epochs: float | None = None
    is_epoch_from_zero: bool = False  # The last epoch is then numbered one less than `total_epochs`.
    remaining_s: float | None = None  # It is None while the job stalls, and once it has ended.
    epoch_step: float | None = None  # These three are of the current epoch, as the job's own bar or counter shows it.
    epoch_steps: float | None = None
    epoch_remaining_s: float | None = None
    learning_rate: float | None = None
    gradient_norm: float | str | None = None  # As with the loss, one that is not finite is text.
    validation: dict[str, float | str] = {}  # This has the latest value of each metric, by the job's name for it.
    last_checkpoint: LastCheckpoint | None = None
    is_working: bool = False  # No step is seen now, but the job is at work, as in start-up or a long evaluation.
    unseen: list[str] = []  # Each says what the watcher cannot see of this job, and what to do about it.
    share_done: float | None = None  # This is of the whole run, from 0 to 1. It may be known without `total_steps`.
    bar: BarNow | None = None  # The fields above do not cover it: it counts other work, or in another unit.
