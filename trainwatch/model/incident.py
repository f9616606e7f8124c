"""Defines the incident. It holds everything that its report shows, so its file is enough to send to someone."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from trainwatch.model.kinds import StoredCause, StoredKind
from trainwatch.model.nans import Origin
from trainwatch.model.out_of_memory import OutOfMemory
from trainwatch.model.stacks import Frame, Number

FORMAT = 1

Confidence = Literal["high", "medium", "low"]
Role = Literal["main", "rank", "dataloader_worker", "child"]

# A file from a later release may name a role or an origin that this one does not know, and must still open.
if TYPE_CHECKING:
    StoredRole = Role
    StoredOrigin = Origin
else:
    StoredRole = StoredOrigin = str


class Excerpt(Struct):
    """Some consecutive lines of source."""

    first_line: int
    lines: list[str]


class Culprit(Struct):
    """The process, line of code or GPU that is at fault. What is not known is None."""

    host: str | None = None
    pid: int | None = None
    role: StoredRole | None = None
    rank: int | None = None
    file: str | None = None
    function: str | None = None
    line: int | None = None
    package: str | None = None
    thread: str | None = None
    source: str | None = None
    locals: dict[str, Number | str] = {}
    sample_index: int | None = None
    operator: str | None = None
    package_version: str | None = None
    variable: str | None = None
    gpu: str | None = None
    gpu_uuid: str | None = None
    excerpt: Excerpt | None = None  # This is the source around the line.


def place_culprit(culprit: Culprit, place: Frame | None) -> None:
    """Sets the culprit's file, function, line and source from a stack frame."""
    if place:
        culprit.file, culprit.function, culprit.line = place.file, place.name, place.line
        culprit.source = place.text or None


class Forecast(Struct):
    """How fast a resource grows, and when it will reach its limit."""

    unit: str  # This is "bytes", "descriptors", "threads", "processes" or "inodes".
    per_minute: float
    per_step: float | None = None
    limit: str | None = None  # This describes the limit that applies.
    room: float | None = None
    seconds_left: float | None = None  # This is None if the growth will end by itself, or no limit is known.
    full_at: str | None = None


class Gain(Struct):
    """What one change would win."""

    share: float | None = None  # The work that the change is about takes this share of the time.
    speedup: float | None = None  # The job would run this many times as fast. It is None if that cannot be predicted.
    is_lower_bound: bool = False


class ThreadStack(Struct):
    """The stack of one thread, or of several that were all in the same place."""

    who: list[str]
    doing: str
    frames: list[str] = []  # The innermost comes first.


class RankPlace(Struct):
    """The stack of some ranks that were all in the same place."""

    ranks: str  # This reads like "0-2, 4-7".
    hosts: str
    doing: str
    frames: list[str] = []  # The innermost comes first.


class JobFacts(Struct):
    """What was run, where, and with which software."""

    command: list[str] = []
    cwd: str = ""
    host: str = ""
    pid: int | None = None
    mode: str = ""
    trainwatch: str = ""
    system: str = ""
    python: str = ""
    packages: dict[str, str] = {}
    driver: str | None = None
    git_commit: str | None = None
    job_id: str | None = None
    ranks: int | None = None
    ranks_here: str = ""  # This reads like "8-15".
    has_ranks_elsewhere: bool = False  # Other watchers have the rest of the ranks.
    watcher: str = ""
    user: str = ""
    home: str = ""
    # Earlier releases listed well-known packages that were "installed". Later ones list those that the job "imported",
    # or without the probe those whose compiled code it has "mapped".
    packages_seen: str = "installed"


class Moment(Struct, frozen=True, array_like=True):
    """One point of a timeline."""

    t: float  # This is in seconds since `started_at`.
    step_s: float | None = None
    loss: float | str | None = None  # A loss that is not finite is "nan", "inf" or "-inf".
    memory_bytes: int | None = None
    gpu_percent: float | None = None
    gpu_mhz: float | None = None
    step: float | None = None  # It is counted over the whole run.
    learning_rate: float | str | None = None
    gradient_norm: float | str | None = None
    validation_loss: float | str | None = None
    gpu_bytes: int | None = None  # The fullest GPU uses this much.


class Timeline(Struct):
    """The figures that a report plots."""

    started_at: str
    moments: list[Moment] = []


class Marks(Struct, omit_defaults=True):
    """Repeats those lines of an incident that some report shows, or leaves out, for what they are."""

    background: list[str] = []  # This evidence is left out on the terminal, which must be short.
    from_cause: list[str] = []  # This evidence restates the incident in `caused_by`.
    major_unseen: list[str] = []  # These gaps weaken the diagnosis so much that even the terminal shows one.


class Incident(Struct, kw_only=True):
    """One fault of a job: what happened, where, the evidence, and what to do."""

    format: int = FORMAT
    kind: StoredKind
    cause: StoredCause
    confidence: Confidence
    status: Literal["open", "resolved"] = "open"
    caused_by: str | None = None
    is_secondhand: bool = False  # The watcher saw only the effect of a fault in another part of the job.
    headline: str
    culprit: Culprit | None = None
    evidence: list[str] = []
    ruled_out: list[str] = []
    advice: list[str] = []
    unseen: list[str] = []
    began_at: str | None = None
    opened_at: str | None = None
    resolved_at: str | None = None
    warning: str | None = None  # The job printed this, and it bears on the incident.
    first_bad_step: float | None = None
    last_good_step: float | None = None
    origin: StoredOrigin | None = None  # This is where the first value that was not finite came from.
    origin_step: int | None = None  # That was at this optimizer step, counted from 1 in the process.
    last_good_checkpoint: str | None = None  # It was written before the first value that was not finite.
    corrupted_checkpoints: list[str] = []  # These were written when the weights were known not to be finite.
    suspect_checkpoints: list[str] = []  # These may be corrupted.
    forecast: Forecast | None = None
    gain: Gain | None = None
    out_of_memory: OutOfMemory | None = None
    usual_step_s: float | None = None
    step_s: float | None = None
    outcome: list[str] = []  # These say what happened afterwards.
    waits: list[str] = []  # Each one waits for the next, and the last is the culprit.
    ranks: list[RankPlace] = []
    stacks: list[ThreadStack] = []
    output: list[str] = []
    job: JobFacts | None = None
    timeline: Timeline | None = None
    marks: Marks = field(default_factory=Marks)

    def add_background(self, line: str) -> None:
        """Adds a line of evidence that only a full report shows."""
        self.evidence.append(line)
        self.marks.background.append(line)

    def add_major_unseen(self, line: str) -> None:
        """Adds a gap in the evidence that the terminal shows too."""
        self.unseen.append(line)
        self.marks.major_unseen.append(line)
