"""Defines what the engine can ask the watcher to do. Results come back as records."""

from typing import Literal

from msgspec import Struct

from trainwatch.model.incident import Incident, ThreadStack
from trainwatch.model.kinds import Kind
from trainwatch.model.step_stats import RunSummary
from trainwatch.model.usage import Topic


class TakeStackDump(Struct, frozen=True):
    """Asks for the Python stacks of these processes, and for what their threads wait on."""

    pids: tuple[int, ...]


class TakeNativeStack(Struct, frozen=True):
    """Asks for a thread's native stack. This is the only request that pauses a process."""

    pid: int
    thread: int


class Inspect(Struct, frozen=True):
    """Asks what a growing resource consists of, such as which variables hold the memory."""

    topic: Topic
    subject: int | str  # This is a pid, or a path on a file system.
    within_s: float
    anew: bool = False  # The earlier heap scan is forgotten, and not compared with.


# This trades the accuracy of a profile against py-spy's CPU time. No share has a standard error above 3.2 points.
PROFILE_SAMPLES = 240


class TakeProfile(Struct, frozen=True):
    """Asks where these processes spend their time."""

    pids: tuple[int, ...]
    seconds: int
    samples_of_first: int = PROFILE_SAMPLES  # The other processes always get the full number.


class TakePhaseProfile(Struct, frozen=True):
    """Asks how much of their time these processes spend in each phase."""

    trainers: tuple[int, ...]
    workers: tuple[int, ...]
    seconds: int
    samples_of_first: int = PROFILE_SAMPLES


class ReadCollectives(Struct, frozen=True):
    """Asks the ranks for their last collectives."""

    ranks: dict[int, int]  # The key is the pid.


class Quote(Struct, frozen=True):
    """Asks for the source around a line, provided that the line still reads `text`."""

    file: str
    line: int
    text: str


class FindCheckpoints(Struct, frozen=True):
    """Asks for the checkpoints that the job has written. The times are unix times."""

    since: float  # The job began no later than this.
    good_until: float | None  # However many there are, the answer has the last ones from before this.
    cwd: str
    named: tuple[str, ...]  # These words of the job's command and output may be paths.
    is_last: bool = False  # The job has ended, so the watcher has to wait for the answer.
    is_routine: bool = False  # Only the newest ones are wanted, for the snapshot, and at little cost.


class Remember(Struct, frozen=True):
    """Saves the run's summary, as a baseline for later runs."""

    summary: RunSummary


class Publish(Struct, frozen=True):
    """Writes an incident, and reports it to the user."""

    number: int  # This counts the incidents of one watcher. The store numbers the files by itself.
    incident: Incident
    event: Literal["opened", "changed", "resolved", "repeated"]
    job_note: str = ""  # This says what happens to the job.


class Say(Struct, frozen=True):
    """Prints a message that is not an incident."""

    text: str


class ShowPlaces(Struct, frozen=True):
    """Prints where the job's threads are now."""

    places: list[ThreadStack]


class StopJob(Struct, frozen=True):
    """Stops the job because of an incident."""

    incident: int  # This is the incident's number, or 0 if another watcher has ordered the stop.
    kind: Kind
    job_is_over: bool = False  # The job has ended on this node, but may hang on others.
    may_restart: bool = True


class Failed(Struct, frozen=True):
    """Reports a bug in one part of the engine. The other parts have still received the record."""

    part: str
    error: Exception


Effect = (
    TakeStackDump
    | TakeNativeStack
    | TakeProfile
    | TakePhaseProfile
    | ReadCollectives
    | Inspect
    | FindCheckpoints
    | Remember
    | Publish
    | Say
    | ShowPlaces
    | StopJob
    | Quote
    | Failed
)
