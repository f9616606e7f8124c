"""What a watcher knows of its job at one moment. `status` shows the latest, and `report` sums up a run by the last."""

from msgspec import Struct

from trainwatch.model.incident import JobFacts, ThreadStack, Timeline
from trainwatch.model.kinds import StoredCause, StoredKind

FORMAT = 1


class GpuNow(Struct):
    name: str
    uuid: str
    busy_percent: float | None = None
    used_bytes: int | None = None
    total_bytes: int | None = None
    temperature_c: float | None = None
    power_w: float | None = None


class ProcessNow(Struct):
    pid: int
    role: str
    rank: int | None
    name: str
    state: str
    cpu_percent: float
    memory_bytes: int


class OpenIncident(Struct):
    kind: StoredKind
    cause: StoredCause
    headline: str


class TimeSpent(Struct):
    place: str
    share: float
    doing: str = ""


class Snapshot(Struct, kw_only=True):
    format: int = FORMAT
    job: JobFacts
    started_at: str | None = None
    unix_time: float = 0.0
    elapsed_s: float = 0.0
    ending: str | None = None  # in words. None while it runs, or if its watcher died
    exit_status: int | None = None  # negative for a signal
    restarts: int = 0
    is_restarting: bool = False
    step: float | None = None
    epoch: float | None = None
    loss: float | str | None = None  # "nan", "inf" or "-inf" where it is not finite
    step_s: float | None = None
    step_unit: str = "step"
    start_up_s: float | None = None
    quiet_s: float = 0.0  # since it last got further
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
    stacks: list[ThreadStack] = []  # only on request
    timeline: Timeline | None = None
    watcher: tuple[str, int, int] | None = None  # as in Started
    sample_interval_s: float = 0.0
    attempt: str = ""  # the same for the watchers of one start of a job
    answers: str = ""  # the request
