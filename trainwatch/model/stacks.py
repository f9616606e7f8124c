"""What one look at a process shows: its threads, their stacks, and what the kernel says they wait for."""

from typing import Literal

from msgspec import Struct

Number = int | float
Call = Literal[
    "read", "write", "poll", "accept", "connect", "open", "file", "sleep", "futex", "child", "flock", "frozen", "other"
]


class Loop(Struct, frozen=True, omit_defaults=True):
    """A loop in the source, and what its text says about how it ends."""

    first: int
    last: int
    header: str
    open_ended: bool = False  # `while`, `for` over count() and the like, and a counted retry
    counters: tuple[str, ...] = ()  # a `for`'s targets; what an open-ended loop both changes and tests to leave
    assigned: tuple[str, ...] = ()  # by this loop, and by no loop inside it
    changes: tuple[str, ...] = ()  # all that an open-ended loop assigns, or may change in place
    taken: tuple[str, ...] = ()  # assigned from a queue, an iterator or a stream
    ordered: bool = False  # over range() or enumerate(), so that a fall means that it began again
    bounded: bool = False  # open-ended, but every turn brings its end nearer: a count, a shrinking list, the clock
    has_exit: bool = True
    retries: bool = False  # it leaves once something works or has become true
    trains: bool = False  # it calls backward()
    watches: bool = False  # it asks whether a process, thread or task is done


class Code(Struct, frozen=True, omit_defaults=True):
    """What the source says about one line."""

    text: str
    loops: tuple[Loop, ...] = ()  # outermost first
    conditional: bool = False  # not reached on every turn of the innermost loop
    guard: str = ""  # an `if` around it that lets only one rank through
    holds: tuple[str, ...] = ()  # `with` blocks and acquire() calls that are in force
    wants: str | None = None  # what this line enters or acquires
    uses: tuple[str, ...] = ()  # what the function does to queues and events: "put", "get", "set"
    daemon: bool = False  # the file starts this function as a daemon
    edited: bool = False  # the file changed after the process had started


class Frame(Struct, frozen=True, omit_defaults=True):
    """Of locals, only numbers keep their value. The rest get a serial number, which shows only that they moved."""

    file: str
    function: str
    line: int
    code: Code | None = None
    numbers: dict[str, Number] = {}
    texts: dict[str, int] = {}
    objects: dict[str, int] = {}
    subject: int | None = None  # the address of `self`: it ties a join() to its thread
    native: bool = False

    @property
    def name(self) -> str:
        """The function without its class, which only some Pythons give."""
        return self.function.rpartition(".")[2]

    @property
    def loops(self) -> tuple[Loop, ...]:
        return self.code.loops if self.code else ()

    @property
    def text(self) -> str:
        return self.code.text if self.code else ""


class Wait(Struct, frozen=True, omit_defaults=True):
    """The system call that a thread sleeps in."""

    call: Call
    wchan: str = ""
    fds: tuple[int, ...] = ()
    targets: tuple[str, ...] = ()  # "pipe:[81]", "/dev/pts/3", "socket to 10.0.0.7:443", a path
    timed: bool | None = None
    timeout_s: float | None = None
    pid: int | None = None  # the child that it waits for, or the owner of the file lock
    shared: bool | None = None  # a futex that other processes can release


class Thread(Struct, frozen=True, omit_defaults=True):
    key: int  # stable from look to look: the thread id, or Python's where that is unknown
    name: str | None = None
    state: str | None = None
    wait: Wait | None = None
    cpu_s: float | None = None
    wakeups: int | None = None
    io_bytes: int | None = None
    frames: tuple[Frame, ...] | None = None  # outermost first; None without a dump
    has_gil: bool = False


class OpenFile(Struct, frozen=True, omit_defaults=True):
    fd: int
    target: str
    writes: bool = False
    position: int | None = None  # regular files only


class ProcessDump(Struct, frozen=True, omit_defaults=True):
    pid: int
    threads: tuple[Thread, ...] = ()
    files: tuple[OpenFile, ...] = ()
    no_stacks: str | None = None  # why the dump failed
    fix: str | None = None  # set where it will go on failing until the user acts
    threads_left_out: int = 0  # each has the same stack as some that are here
