"""What the watchers of one job tell each other. It holds lengths of time, never a time of day: clocks disagree."""

from typing import Literal

from msgspec import Struct

from trainwatch.model.stacks import Frame

FORMAT = 1

# may_wait: in a call that waits for the card, and so for any collective that runs there.
State = Literal["works", "stuck", "waits", "may_wait", "ended"]
# step: every step passes there. branch: some do. outside: not in the training loop.
Part = Literal["step", "branch", "outside"]


class RankState(Struct, frozen=True, omit_defaults=True):
    """Where a rank is while the job makes no step."""

    state: State
    operation: str = ""  # such as "all_reduce"; of one that is stuck, the cause
    place: Frame | None = None
    path: tuple[str, ...] = ()  # "train.py:12 in main", outermost first
    part: Part = "outside"
    guard: str = ""  # an `if` on the way there that lets only one rank through
    guard_depth: int = 0  # in the path
    turn: tuple[str, int, int] | None = None  # the training loop's counter, its value, and the line in that loop
    steps: int | None = None

    @property
    def is_waiting(self) -> bool:
        return self.state in ("waits", "may_wait")


class Calls(Struct, frozen=True, array_like=True):
    """A rank's last collectives in one process group, from torch's flight recorder."""

    group: str
    first: int  # its sequence number
    names: tuple[str, ...]
    order: str  # a letter for each call: "0" is the first of the names

    def spelt_out(self) -> list[str]:
        return [self.names[ord(letter) - ord("0")] for letter in self.order]


class RankTiming(Struct, frozen=True, omit_defaults=True):
    """Of one rank, while the job is slow."""

    rank: int
    wait_s: float | None = None  # for other ranks, in each step. None without a profile
    is_impaired: bool = False  # by its card, its cores or its storage


class Digest(Struct, omit_defaults=True, rename={"rank_states": "stands", "timings": "paces"}):
    """One watcher's part of the job."""

    host: str
    world: int = 0  # 0: it has no ranks
    pids: dict[int, int] = {}  # by rank
    quiet_s: float = 0.0  # since its own processes last got further
    rank_states: list[tuple[RankState, list[int]]] = []
    calls: list[tuple[Calls, list[int]]] = []
    timings: list[RankTiming] = []
    has_ended: bool = False
    is_gone: bool = False  # its watcher has left too, and will not restart it
    is_training: bool = False
    beat: int = 0
    attempt: str = ""  # tells this start of the job from an earlier one with the same id
    format: int = 0


class RankSet(Struct, frozen=True, omit_defaults=True):
    """Some ranks, in words that stay short however many they are."""

    ranks: str  # "0-2, 4-7"
    count: int
    first: int
    hosts: str = ""
    host: str = ""  # of the first
    pid: int | None = None  # of the first

    @property
    def name(self) -> str:
        return f"rank{'s' * (self.count > 1)} {self.ranks}"

    def verb(self, singular: str, plural: str) -> str:
        return f"{self.name} {plural if self.count > 1 else singular}"


class RankGroup(Struct, frozen=True, rename={"rank_set": "party", "rank_state": "stand"}):
    rank_set: RankSet
    rank_state: RankState


class Mismatch(Struct, frozen=True, omit_defaults=True):
    """All ranks wait, and not in the same collective."""

    why: str
    leavers: RankGroup | None = None  # None: nothing shows who left the common order
    advice: str = ""
    is_sure: bool = False


class Silence(Struct, frozen=True, rename={"rank_set": "party"}):
    name: str
    rank_set: RankSet  # all that are silent on its host
    seconds: float
    is_whole_node: bool = True  # no other watcher there is heard

    @property
    def subject(self) -> str:
        return f"Node {self.rank_set.host}" if self.is_whole_node else f"A task on {self.rank_set.host}"


class Straggling(Struct, omit_defaults=True):
    ranks: int  # that have given their pace
    waits_least: int | None = None
    least_wait_s: float = 0.0
    usual_wait_s: float = 0.0  # of the others
    impaired: int | None = None  # where most are not


class Overview(Struct, omit_defaults=True, rename={"rank_groups": "gatherings"}):
    """All digests, merged. Its size does not grow with the job's."""

    world: int = 0
    running: int = 0  # watchers that are heard, and whose job has not ended
    gone: int = 0  # watchers of ranks
    is_training: bool = False  # any of them has seen a step
    liveliest: list[tuple[str, float]] = []  # the two watchers with the least quiet_s
    rank_groups: list[RankGroup] = []  # the largest first
    unseen: RankSet | None = None  # ranks that nobody has said anything about, or not yet
    silent: list[Silence] = []
    mismatch: Mismatch | None = None
    straggling: Straggling | None = None


class ClusterSummary(Struct):
    merger: str
    beat: int
    attempt: str
    interval_s: float
    overview: Overview
    is_last: bool = False  # of this merger
    format: int = FORMAT


class StopOrder(Struct):
    host: str
    kind: str
    serial: str
    restarts: bool = False
