"""Memory, descriptors and threads: who holds them, and how many are left."""

from typing import Literal

from msgspec import Struct

from trainwatch.model.stacks import Frame

Topic = Literal["variables", "descriptors", "threads", "folders"]
SHARED_TENSORS = "tensors shared through /dev/shm"  # The name of a `Group` of descriptors. Recordings have it.


class ProcessUsage(Struct, frozen=True, array_like=True, gc=False):
    pid: int
    private_bytes: int  # anonymous, in memory or in swap. Mapped files are no part of it
    shared_bytes: int = 0
    reserved_bytes: int = 0  # private and writable, whether touched yet or not
    threads: int = 1
    files: int | None = None
    files_limit: int | None = None
    written_bytes: int | None = None
    inherited_bytes: int | None = None  # of a fork: what it still shares. An estimate, and None until measured


class Headroom(Struct, frozen=True, array_like=True):
    """Under the limit that leaves the least. The page cache counts as free."""

    cgroup: str | None  # None: the machine's own memory
    limit_bytes: int
    room_bytes: int
    swap_bytes: int | None = None  # free, and allowed
    stalled_s: float | None = None  # so far, with every task waiting for memory
    io_stalled_s: float | None = None  # the same, for storage
    refaulted_bytes: int | None = None  # so far: evicted, and needed again


class GrowingVariable(Struct, frozen=True, omit_defaults=True, rename={"more_gpu_bytes": "more_card_bytes"}):
    """A variable, and what it gained between two walks. Sizes are estimates from its newest entries."""

    path: str
    entries: int
    size_bytes: int
    more_entries: int = 0
    more_bytes: int = 0
    more_gpu_bytes: int = 0
    has_graph: bool = False
    max_entries: int | None = None
    lines: tuple[Frame, ...] = ()  # that may add what it gained. Nothing decides between several


class Group(Struct, frozen=True, omit_defaults=True):
    """Descriptors, threads or files that are alike."""

    name: str
    count: int
    size_bytes: int = 0
    example: str = ""
    place: Frame | None = None
