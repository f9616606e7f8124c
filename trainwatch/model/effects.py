"""What the engine asks of the world. Results come back as records."""

from typing import Literal

from msgspec import Struct

from trainwatch.model.incident import Incident, ThreadStack
from trainwatch.model.step_stats import RunSummary
from trainwatch.model.usage import Topic


class TakeStackDump(Struct, frozen=True):
    pids: tuple[int, ...]


class TakeNativeStack(Struct, frozen=True):
    """The one request that pauses a process."""

    pid: int
    thread: int


class Inspect(Struct, frozen=True):
    """What lies behind something that grows."""

    topic: Topic
    subject: int | str  # a pid, or a path on the file system
    within_s: float
    anew: bool = False  # forget the earlier walk


class TakeProfile(Struct, frozen=True):
    pids: tuple[int, ...]
    seconds: int


class ReadCollectives(Struct, frozen=True):
    ranks: dict[int, int]  # by pid


class Quote(Struct, frozen=True):
    """The source around a line, if that still reads `text`."""

    file: str
    line: int
    text: str


class Remember(Struct, frozen=True):
    summary: RunSummary


class Publish(Struct, frozen=True):
    number: int  # within this watching; the store numbers the files
    incident: Incident
    event: Literal["opened", "changed", "resolved", "repeated"]
    job_note: str = ""  # what becomes of the job


class Say(Struct, frozen=True):
    text: str


class ShowPlaces(Struct, frozen=True):
    places: list[ThreadStack]


class StopJob(Struct, frozen=True):
    incident: int  # 0: on another watcher's order
    kind: str = ""
    job_is_over: bool = False  # here; it may hang on other nodes
    may_restart: bool = True


class Failed(Struct, frozen=True):
    """A bug in one part of the engine. The other parts have had the record all the same."""

    part: str
    error: Exception


Effect = (
    TakeStackDump
    | TakeNativeStack
    | TakeProfile
    | ReadCollectives
    | Inspect
    | Remember
    | Publish
    | Say
    | ShowPlaces
    | StopJob
    | Quote
    | Failed
)
