"""What an error can mean, and the meanings that the errors of several libraries share."""

from enum import IntEnum, auto
from typing import Literal, NamedTuple

from trainwatch.model.kinds import CrashCause

# root: the process failed by itself.
# cascade: the process failed because another one did.
# kill_reason: the kernel or the scheduler says why it ended the job.
# timeout: a rank gave up waiting for the others.
Role = Literal["root", "cascade", "kill_reason", "timeout"]


class Priority(IntEnum):
    """Decides between signatures that match the same text. The first one here wins.

    An error often quotes a more specific one, as in "NCCL error ... out of memory". So causes come before effects.
    """

    OOM_KILL = auto()
    SCHEDULER_REASON = auto()
    SCHEDULER_CANCEL = auto()  # The line that gives a reason says "cancelled" too.
    COLLECTIVE_TIMEOUT = auto()
    GPU_MEMORY = auto()
    SHARED_MEMORY = auto()  # A full /dev/shm gives the same error as a full disk, plus its path.
    DISK = auto()
    FILE_DESCRIPTORS = auto()
    HOST_MEMORY = auto()
    GPU_ERROR = auto()
    GPU_LIBRARY_ERROR = auto()
    ORDINARY = auto()
    PEER_LOST = auto()
    WORKER_LOST = auto()
    LAUNCHER_SIGNALLED = auto()
    CHILD_FAILED = auto()
    LAST_RESORT = auto()


class Signature(NamedTuple):
    """What a known error means, and what the user should do about it."""

    cause: CrashCause
    advice: str
    priority: Priority = Priority.ORDINARY
    role: Role = "root"
    alone: bool = False  # The text is also recognised in a plain line of output, outside any traceback.
    means: str = ""  # This clause says what a misleading text really means, as in "it reached its time limit".
    sure: bool = True  # If the text only suggests the cause, this is False, and the confidence is medium.
    is_about_peer: bool = False  # It is about another rank or a launcher, and not about this process's own workers.
    is_about_memory: bool = False  # The host ran out of memory, whatever the cause is called.


def ended_by_scheduler(means: str, advice: str, priority: Priority = Priority.SCHEDULER_REASON) -> Signature:
    """Returns the signature of a line in which a scheduler says why it ended the job."""
    return Signature("killed", advice, priority, "kill_reason", alone=True, means=means)


ASK_WHO_SENT_SIGNAL = "Find out who sent it: a user, the scheduler, or the container runtime."

OOM_KILL = Signature("oom_kill", "Ask for more memory, or use less.", Priority.OOM_KILL, "kill_reason", alone=True)
TIME_LIMIT = ended_by_scheduler("it reached its time limit", "Ask for more time, or resume from the last checkpoint.")
GPU_OUT_OF_MEMORY = Signature(
    "gpu_oom",
    "Lower the batch size or the sequence length, or use gradient checkpointing or mixed precision.",
    Priority.GPU_MEMORY,
)
SHM_FULL = Signature(
    "shm_full",
    "Free some space in /dev/shm, or make it larger. For a container, use --shm-size=8g or --ipc=host.",
    Priority.SHARED_MEMORY,
)
DISK_FULL = Signature(
    "disk_full", "Free some space or raise the quota where the job writes, and check TMPDIR too.", Priority.DISK
)
TOO_MANY_FILES = Signature(
    "fd_limit", "Close the files that the job opens, or raise `ulimit -n`.", Priority.FILE_DESCRIPTORS
)
ALLOCATION_FAILED = Signature(
    "exception",
    f"Check the size of the allocation. {OOM_KILL.advice}",
    Priority.HOST_MEMORY,
    is_about_memory=True,
)
PEER_LOST = Signature(
    "exception",
    "The other end closed the connection. If that is a process of the job, look for its error in its own log or on "
    "its node. Otherwise check the server or the network.",
    Priority.PEER_LOST,
    "cascade",
    sure=False,
    is_about_peer=True,
)
WORKER_LOST = Signature("unknown", "Run with no workers to see the error itself.", Priority.WORKER_LOST, "cascade")
CHILD_FAILED = Signature(
    "unknown",
    "Another process failed first. Look for its error in its own log or on its node.",
    Priority.CHILD_FAILED,
    "cascade",
    is_about_peer=True,
)

# This is the advice for a shortage that was measured, and that no error text names.
ADVICE = {signature.cause: signature.advice for signature in (OOM_KILL, SHM_FULL, DISK_FULL, TOO_MANY_FILES)}
