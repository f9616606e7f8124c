"""The form in which a file describes one library, launcher, GPU vendor or part of the system."""

from collections.abc import Mapping
from enum import IntEnum, auto
from typing import NamedTuple

from trainwatch.ecosystem.signatures import Signature
from trainwatch.ecosystem.tags import ErrorTopic, LineTag, Tag

# These are regular expressions, which are searched for anywhere in a text unless a field says otherwise. They are
# joined with `|`, so a flag must be local, as in `(?i:...)`.
Patterns = tuple[str, ...]

# This matches the name of a host or a user, as a group.
NAME = r"([A-Za-z][\w.-]{0,200}\w)"

# A compiled training step of a small model takes a few MB, and that of a large one up to about this.
MOST_COMPILED_BYTES = 200 * 10**6

# These say where the user should put trainwatch when the job is started through a client. {0} is the client's name.
AFTER_CLIENT = "after it: {0} trainwatch run -- COMMAND"
IN_BATCH_SCRIPT = "in the batch script, in front of the training command"
IN_CONTAINER = "inside the container, in front of the training command"


class Layer(IntEnum):
    """How launchers nest, outermost first. The innermost one names the rank."""

    MPI = auto()
    TRAINING = auto()


class RankVariables(NamedTuple):
    """The environment variables that give a process's rank and the number of ranks."""

    rank: str
    world_size: str
    node: str = ""  # If `rank` counts within a node, this gives the node's number. Only node 0 can then be used.


class Framework(NamedTuple):
    """How to see that a process has loaded a training framework."""

    mapped_path: bytes  # This is part of the path of its shared library in /proc/PID/maps.
    yields_to: tuple[str, ...] = ()  # If one of these is loaded too, the job more likely trains with that one.


class Operator(NamedTuple):
    """How to name the operation that a native stack frame runs."""

    pattern: str
    name: str  # {0} is the group that matched.
    is_backend: bool = False  # Frameworks call it, so it is named only if no framework's operator is in the stack.


class Container(NamedTuple):
    """A store that grows when the user's code calls a library. It is known by `name`, `holder` or `entry_type`.

    In `filled_by`, `title` and `advice`, {path} is the variable, and {owner} is the object whose attribute it is.
    """

    name: str = ""  # This matches the last part of the name under which the heap scan finds it.
    filled_by: str = ""  # This matches the ends of the dotted names of the functions that add to it.
    advice: str = ""
    holder: str = ""  # This matches its full name in the library, such as `package.module.Class.attribute`.
    entry_type: str = ""  # This matches the full name of the class of its entries.
    title: str = ""  # This is what its users call it, in the singular.
    entry: str = ""  # This is what they call one entry, if the entries can only be counted.
    most_entry_bytes: int = 0  # Such an entry may explain this much growth.
    is_total: bool = False  # It counts what other containers hold too, so it is named only if none of those grows.
    may_be_shared: bool = False  # Its entries may lie in shared memory.


class Suspect(NamedTuple):
    """A store that a heap scan may not reach. It is known by a `frame` on the stack, or by a call of a `method`."""

    key: str  # Recordings contain it, so it must never change.
    title: str
    keeps: str  # This sentence says what it keeps.
    advice: str
    frame: str = ""  # This is searched for in "/path/file.py:function".
    method: str = ""
    needs_no_arguments: bool = False
    needs_loop: bool = False
    mapped_path: bytes = b""  # The call counts only in a process that has this in /proc/PID/maps.
    is_likely: bool = True  # It always keeps memory, and not only in some versions.
    may_be_on_gpu: bool = False


class ThreadPool(NamedTuple):
    """Threads that a library starts, and waits for in vain after a fork."""

    name: str
    avoid: str  # This says how a job can do without them, and follows the word "Or".


def openmp(use_one_thread: str) -> ThreadPool:
    return ThreadPool("OpenMP", f"{use_one_thread} before the parent's first computation, as OMP_NUM_THREADS=1 does")


class Software(NamedTuple):
    """What trainwatch knows about one piece of software. Only the name is required."""

    name: str  # For a library, this is the name under which it is imported.

    # Its code.
    packages: tuple[str, ...] = ()  # Incidents list the installed versions of these.
    framework: Framework | None = None
    source_trees: Patterns = ()  # These match its files outside site-packages. The group is the package's name.
    generated_files: Patterns = ()  # These match files that it writes and runs, which are not the user's code.
    frames: Mapping[Tag, Patterns] = {}  # These are searched for in "/path/file.py:function", with no class name.
    lines: Mapping[LineTag, Patterns] = {}  # These are searched for in a line of source.
    training_calls: tuple[str, ...] = ()  # A loop that calls a function with such a name is the training loop.
    point_to_point: tuple[str, ...] = ()  # These operations involve only two ranks, as send and recv do.
    operators: tuple[Operator, ...] = ()
    containers: tuple[Container, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    long_calls: Mapping[
        str, str
    ] = {}  # The key matches a frame whose compiled code may not return. The value is advice.
    thread_pool: ThreadPool | None = None

    # Its processes.
    launchers: tuple[str, ...] = ()  # These scripts or modules start the training processes, and do not train.
    clients: Mapping[str, str] = {}  # These programs run the job out of sight. The value says where trainwatch goes.
    use_spawn: str = ""  # This says how to make it start its workers without a fork.
    sidecars: Patterns = ()  # These match the start of the name of a script that training never waits for.
    compilers: Patterns = ()  # These match the whole name of a process.
    loader_workers: tuple[str, ...] = ()  # These are the names of its data loading processes.
    communication_threads: Patterns = ()  # These match the names of threads that talk to other ranks.

    # Its driver, if it is a GPU's.
    device_files: Patterns = ()  # These match the start of the path of a device.
    kernel_functions: Patterns = ()  # These match the start of the name of a function in which a thread can sleep.

    # Its environment variables.
    layer: Layer = Layer.TRAINING
    ranks: tuple[RankVariables, ...] = ()  # If several are set, the first one counts.
    tasks: RankVariables | None = None  # Its tasks may be the ranks of one job, or separate jobs of a sweep.

    # Its output.
    line_prefixes: Patterns = ()  # It puts these in front of each line. A group is the rank.
    message_starts: tuple[str, ...] = ()  # Its messages start so, and may follow other output on the same line.
    summary_starts: tuple[str, ...] = ()  # Lines that start so, in lower case, only repeat earlier steps and losses.
    host_mentions: Patterns = ()  # These find a host's name, for `--anonymize`. Put `NAME` where it stands.
    user_mentions: Patterns = ()  # These do the same for a user's name.
    websites: tuple[str, ...] = ()  # Its messages link to these domains, which identify nobody.
    errors: Mapping[str, Signature] = {}  # The key is a pattern. Of two with the same priority, the earlier one wins.
    error_topics: Mapping[ErrorTopic, Patterns] = {}
    abort_messages: Patterns = ()  # Compiled code prints these before SIGABRT. A group is the error itself.
    exit_reports: Patterns = ()  # These report a process's end, in the groups `status` or `signal`, and `rank`.
    signal_mentions: Patterns = ()  # These find a signal in an exception. The group is its number, name or description.
    refusals: Patterns = ()  # These match the one line that it prints when it refuses to run. Case is ignored.
