"""Known errors, as data. The first that matches an error's text wins."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from trainwatch.model.kinds import CrashCause

# root: a failure in its own right. cascade: what a process says when another has failed.
# verdict: the kernel or the scheduler says why it ended the job. timeout: a rank gave up waiting for others.
Role = Literal["root", "cascade", "verdict", "timeout"]


@dataclass(frozen=True)
class Signature:
    pattern: str
    cause: CrashCause
    advice: str
    role: Role = "root"
    alone: bool = False  # it counts on a line of its own, outside any traceback
    means: str = ""  # where the text misleads
    sure: bool = True
    is_about_peer: bool = False  # and not about a worker of this process's own
    is_about_memory: bool = False  # the host's, whatever its cause is called


_SMALLER = "Lower the batch size or the sequence length, or use gradient checkpointing or mixed precision."
_SHM = "Free some space in /dev/shm, or give the job more: for a container, --shm-size=8g or --ipc=host."
_DISK = "Free some space or raise the quota where the job writes, and check TMPDIR too."
_FILES = "Close the files that the job opens, or raise `ulimit -n`."
_MEMORY = "Ask for more memory, or keep less in it."
_BLOCKING = "CUDA reports errors late, so the line may be a later one: run again with CUDA_LAUNCH_BLOCKING=1."
_PEER_FAILED = "Another process failed first. Look for its error, in its own log or on its node."
_PEER_LEFT = (
    "The other end closed the connection. If that is a process of the job, look for its error, in its own log or on "
    "its node; otherwise check the server or the network."
)
FAILED_START = r"Fatal Python error: (?:(?:Py_Initialize|init\w+|config_\w+): |Failed to import (?:encodings|the site))"

SIGNATURES = [
    # The scheduler and the kernel
    Signature(
        r"Detected \d+ oom[-_]kill event|task \d+: Out Of Memory|Exceeded (?:job|step) memory limit|OOMKilled"
        r"|[Oo]ut of memory: Kill(?:ed)? process|TERM_MEMLIMIT|job killed: v?mem"
        r"|killed due to (?:the node running low on memory|memory pressure)",
        "oom_kill",
        _MEMORY,
        "verdict",
        True,
    ),
    Signature(
        r"CANCELLED AT \S+ DUE TO TIME LIMIT|job killed: walltime|TERM_RUNLIMIT",
        "killed",
        "Ask for more time, or resume from the last checkpoint.",
        "verdict",
        True,
        "it reached its time limit",
    ),
    Signature(
        r"CANCELLED AT \S+ DUE TO (?:PREEMPTION|JOB REQUEUE)",
        "killed",
        "Resume from the last checkpoint.",
        "verdict",
        True,
        "it was preempted or requeued",
    ),
    Signature(
        r"CANCELLED AT \S+ DUE TO NODE FAILURE",
        "killed",
        "Tell the cluster's administrators, and resume on another node.",
        "verdict",
        True,
        "its node failed",
    ),
    Signature(
        r"\*\*\* JOB \S+ ON \S+ CANCELLED AT",
        "killed",
        "`sacct -j JOB -o state%30` says who cancelled it.",
        "verdict",
        True,
        "it was cancelled",
    ),
    # Ranks that waited
    Signature(
        r"Watchdog caught collective operation timeout|Timed out waiting \d+ms for (?:recv|send) operation"
        r"|failed to pass monitoredBarrier",
        "unknown",
        "Look for a rank that did not arrive: one that skips a collective, runs out of batches sooner, or is stuck"
        " loading or saving. Under `trainwatch run` its stack is taken before the timeout. If all arrived, check the"
        " network.",
        "timeout",
        True,
        is_about_peer=True,
    ),
    # Something ran out
    Signature(
        r"CUDA out of memory|CUDA error: out of memory|HIP out of memory|CUDA_ERROR_OUT_OF_MEMORY"
        r"|cuda runtime error \(2\)|Cuda failure (?:2 )?'out of memory'|cudaErrorMemoryAllocation"
        r"|Out of memory error on GPU",
        "gpu_oom",
        _SMALLER,
    ),
    Signature(
        r"CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED", "gpu_oom", _SMALLER, means="the card had no memory left for a library"
    ),
    Signature(
        r"OOM when allocating tensor(?!.*device:CPU)|RESOURCE_EXHAUSTED: (?:Out of memory|.*allocat)",
        "gpu_oom",
        _SMALLER,
    ),
    Signature(
        r"Unable to find a valid cuDNN algorithm",
        "gpu_oom",
        _SMALLER,
        means="cuDNN most often says this when the card's memory is full",
        sure=False,
    ),
    Signature(
        r"No space left on device.*/dev/shm|(?:/dev/shm|</torch_|shared memory).*No space left on device"
        r"|unable to write to file </torch_|Error while creating shared memory segment",
        "shm_full",
        _SHM,
    ),
    Signature(r"out of shared memory|insufficient shared memory", "shm_full", _SHM, sure=False),
    Signature(
        r"No space left on device|Disk quota exceeded|Not enough (?:free )?disk space|database or disk is full",
        "disk_full",
        _DISK,
    ),
    Signature(
        r"PytorchStreamWriter failed writing|unexpected pos \d+ vs \d+",
        "disk_full",
        _DISK,
        means="torch.save says this when it cannot write, most often on a full disk",
        sure=False,
    ),
    Signature(
        r"OSError: (?:Not enough free space|\d+ requested and \d+ written)",
        "disk_full",
        _DISK,
        means="NumPy says this when a write is cut short, most often on a full disk",
        sure=False,
    ),
    Signature(r"Too many open files", "fd_limit", _FILES),
    Signature(
        r"received 0 items of ancdata",
        "fd_limit",
        "Keep copies of batches, not the batches themselves, or raise `ulimit -n`.",
        means="a descriptor could not be passed between processes, as each tensor from a worker needs one",
    ),
    Signature(
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|^MemoryError"
        r"|Unable to allocate [\d.]+ \w+ for an array"
        r"|Cannot allocate memory|std::bad_alloc",
        "exception",
        f"Check the size that was asked for. {_MEMORY}",
        is_about_memory=True,
    ),
    # CUDA and cuDNN
    Signature(
        r"device-side assert triggered",
        "exception",
        f"Check that labels and indices are in range, and that probabilities are not NaN. {_BLOCKING}",
    ),
    Signature(
        r"illegal memory access|misaligned address|unspecified launch failure",
        "exception",
        f"Suspect a custom kernel or an index out of range. {_BLOCKING}",
    ),
    Signature(
        r"uncorrectable (?:ECC|NVLink) error",
        "exception",
        "The hardware is at fault: use another card, and report this one.",
    ),
    Signature(
        r"no kernel image is available",
        "exception",
        "This build does not support the card: install one for its architecture.",
    ),
    Signature(
        r"driver version is insufficient|NVIDIA driver on your system is too old",
        "exception",
        "Update the driver, or install a build for an older CUDA.",
    ),
    Signature(
        r"invalid device ordinal", "exception", "Start no more ranks than there are cards; check CUDA_VISIBLE_DEVICES."
    ),
    Signature(
        r"No CUDA GPUs are available|Found no NVIDIA driver|Torch not compiled with CUDA",
        "exception",
        "Check that the job was given a card, that nvidia-smi works here, and that this is a CUDA build.",
    ),
    Signature(
        r"Cannot re-initialize CUDA in forked subprocess",
        "exception",
        "Keep CUDA out of the workers, or start them with spawn.",
    ),
    Signature(
        r"CU(?:BLAS|DNN)_STATUS_|Failed to get convolution algorithm|DNN library (?:initialization failed"
        r"|is not found)",
        "exception",
        f"Check that the card has memory free, and that cuDNN fits the framework's build. {_BLOCKING}",
    ),
    Signature(
        r"Expected all tensors to be on the same device", "exception", "Move the inputs and the model to one device."
    ),
    # Distributed set-up
    Signature(
        r"[Aa]ddress already in use|EADDRINUSE",
        "exception",
        "That port is in use: choose another, as with torchrun's --master-port.",
    ),
    Signature(
        r"Duplicate GPU detected", "exception", "Give each rank its own card: torch.cuda.set_device(local_rank)."
    ),
    Signature(
        r"Expected to have finished reduction in the prior iteration",
        "exception",
        "Some parameters get no gradient: use them in the loss, or set find_unused_parameters=True.",
    ),
    Signature(
        FAILED_START,
        "exception",
        "Python itself could not start. Check PYTHONHOME and PYTHONPATH, and that its environment is complete.",
    ),
    # Bystanders
    Signature(
        r"Connection (?:closed|reset) by peer|remote process exited|ncclRemoteError|NCCL communicator was aborted"
        r"|gloo.*(?:Read error|Broken pipe|Socket closed)|[Ff]ailed to recv, got 0 bytes|^BrokenPipeError"
        # An EOFError with a message is about a file that was cut short, or about input().
        r"|^EOFError$",
        "exception",
        _PEER_LEFT,
        "cascade",
        sure=False,
        is_about_peer=True,
    ),
    Signature(
        r"DataLoader worker \(pid.*(?:is killed by signal|exited unexpectedly)|BrokenProcessPool"
        r"|Pin memory thread exited",
        "unknown",
        "Run with no workers to see the error itself.",
        "cascade",
    ),
    Signature(
        r"SignalException",
        "unknown",
        "Its launcher was sent a signal. Ask who sent it: a user, the scheduler, or a container's runtime.",
        "cascade",
        is_about_peer=True,
    ),
    Signature(
        r"ChildFailedError|Process(?:Exited|Raised)Exception|CalledProcessError",
        "unknown",
        _PEER_FAILED,
        "cascade",
        is_about_peer=True,
    ),
    Signature(
        r"NCCL error|nccl(?:System|Internal|UnhandledCuda)Error",
        "exception",
        "Run again with NCCL_DEBUG=INFO; check NCCL_SOCKET_IFNAME and the size of /dev/shm.",
    ),
]

ADVICE = {"shm_full": _SHM, "disk_full": _DISK, "fd_limit": _FILES, "oom_kill": _MEMORY}
_COMPILED = [(re.compile(each.pattern, re.MULTILINE), each) for each in SIGNATURES]
ALONE = re.compile("|".join(each.pattern for each in SIGNATURES if each.alone))


@lru_cache(maxsize=1024)  # The failures of all ranks are weighed again at each tick while the job lingers.
def signature_of(text: str) -> Signature | None:
    return next((signature for pattern, signature in _COMPILED if pattern.search(text)), None)
