"""A thread on the trail, and what is found at the trail's end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from trainwatch.cluster.waiting import RankDiagnosis
from trainwatch.detectors.stall.motion import Motion
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.processes import Process
from trainwatch.history.step_frames import Patience
from trainwatch.history.threads import ThreadHistory
from trainwatch.model.gpus import Gpu
from trainwatch.model.incident import Confidence
from trainwatch.model.kinds import StallCause
from trainwatch.model.peers import State
from trainwatch.model.stacks import Frame, Wait
from trainwatch.parse.user_code import is_standard, library_frames, place_of, where

DEADLOCKED = "has been deadlocked for {for}"
POLLS = "has slept and tried again for {for}"
_NOTHING_CAN_END = ("deadlock", "worker_died", "rank_mismatch", "busy_loop")


@dataclass(eq=False)
class Suspect:
    process: Process
    thread_history: ThreadHistory
    motion: Motion
    name: str
    waiter: "Suspect | None" = None  # who waits for it

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.thread_history.last.frames

    @property
    def place(self) -> Frame | None:
        return place_of(self.frames)

    @property
    def at(self) -> str:
        return f" at {where(self.place)}" if self.place and not is_standard(self.place.file) else ""

    @property
    def wait(self) -> Wait | None:
        """The latest. A wait with a timeout is sometimes caught between two calls."""
        recent = list(self.motion.samples)[:-4:-1]
        return next((each.thread.wait for each in recent if each.thread.wait), None) if not self.runs else None

    @property
    def runs(self) -> bool:
        return self.motion.running_share > 0.5

    @property
    def cpu_share(self) -> float:
        """Of one core, for its whole process since it last got further."""
        return self.process.cpu_share(self.motion.samples[0].t)

    @property
    def is_in_one_sleep(self) -> bool:
        """It has not woken since it was first seen asleep."""
        asleep = [each.thread.wakeups for each in self.motion.samples if each.thread.state == "S"]
        return len(set(asleep)) == 1

    @property
    def serves(self) -> bool:
        """It is a server that waits for its next client."""
        wait = self.wait
        listens = wait is not None and bool(wait.targets) and all("socket on port" in each for each in wait.targets)
        return listens or (wait is not None and wait.call == "accept")

    @property
    def is_monitor(self) -> bool:
        """It sleeps in a loop that was never meant to end, as a heartbeat does."""
        loop = self.motion.loop
        return self.motion.dozing and loop is not None and not loop.retries and not (loop.has_exit and loop.counters)

    @property
    def waiters(self) -> Iterator["Suspect"]:
        each = self.waiter
        while each:
            yield each
            each = each.waiter

    def is_in(self, tags: Tag) -> bool:
        """Decides whether a library call below the user's code has any of the tags."""
        return passes_through(library_frames(self.frames), tags)

    def uses(self, what: str) -> bool:
        """Whether its code does that to some queue or event. The standard library's plumbing does everything."""
        return any(frame.code and what in frame.code.uses for frame in self.frames if not is_standard(frame.file))


class Blame(Enum):
    """In the order in which they win."""

    EXCUSED = auto()  # by something outside the job, or by work that is known to be long: no stall
    GUILTY = auto()
    UNREADABLE = auto()  # it works, and nothing shows whether it gets further: no evidence
    UNCLEAR = auto()  # stuck, but it may be a victim
    IDLE = auto()  # it waits for work from the one that waits for it


@dataclass
class Diagnosis:
    blame: Blame
    suspect: Suspect
    cause: StallCause = "unknown"
    what: str = ""  # follows the subject in the headline; {for} becomes the duration
    why: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    patience: Patience = Patience.USUAL
    confidence: Confidence = "high"
    subject: str | None = None  # where it is not the suspect
    dead: Process | None = None  # the culprit, where the suspect only waits for it
    place: Frame | None = None  # where it is not the suspect's innermost
    gpu: Gpu | None = None  # that it waits for
    awaits_ranks: tuple[State, str] | None = None  # how surely, and in which operation
    rank_diagnosis: RankDiagnosis | None = None  # where it is what all ranks together show
    notice: str | None = None  # said once, although there is no stall
    may_be_stuck: bool = False  # where there is no evidence: not even the stack is seen to change
    ends_by_itself: bool | None = None  # where its cause alone does not say whether it can
    is_in_one_sleep: bool = False

    @property
    def may_end(self) -> bool:
        """Whether time, a person or the outside world may yet end it. If so, the job is not stopped at once."""
        return self.cause not in _NOTHING_CAN_END if self.ends_by_itself is None else self.ends_by_itself

    @property
    def saw_death(self) -> bool:
        """The culprit is known to have ended, and the suspect only waits for it."""
        return self.cause == "worker_died" and bool(self.dead or self.subject)


def held(suspect: Suspect, notice: str | None = None) -> list[Diagnosis]:
    return [Diagnosis(Blame.EXCUSED, suspect, notice=notice)]


def idle(suspect: Suspect) -> list[Diagnosis]:
    return [Diagnosis(Blame.IDLE, suspect)]


def not_idle(diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    return [each for each in diagnoses if each.blame is not Blame.IDLE]
