"""Which incident explains which, and how the later one retells the earlier."""

import re

from trainwatch.model import words
from trainwatch.model.incident import Incident

_MEMORY = (
    "resource.memory",
    "memory_growth.heap",
    "memory_growth.copy_on_write",
    "memory_growth.shared_memory",
    "memory_growth.process_count",
)
# What may lie behind each, the nearest first.
_BEHIND = {
    "crash.oom_kill": _MEMORY,
    "crash.gpu_oom": ("memory_growth.gpu_memory",),
    "slowdown.gpu_power": ("gpu_fault.power",),
    "slowdown.gpu_thermal": ("gpu_fault.thermal",),
    "slowdown.memory_pressure": _MEMORY,
    "gpu_fault.power": ("slowdown.gpu_power",),
    "gpu_fault.thermal": ("slowdown.gpu_thermal",),
    "crash.killed": ("resource.memory",),
    "crash.shm_full": ("resource.shm", "memory_growth.shared_memory"),
    "crash.disk_full": ("resource.disk",),
    "crash.fd_limit": ("resource.file_descriptors", "memory_growth.shared_memory"),
    "resource.memory": (*_MEMORY[1:], "resource.shm", "resource.threads"),
    "resource.shm": ("memory_growth.shared_memory",),
    "resource.file_descriptors": ("memory_growth.shared_memory", "memory_growth.process_count"),
    "resource.threads": ("memory_growth.process_count",),
}
GPU_ERRORS = ("gpu_fault.lost", "gpu_fault.xid", "gpu_fault.ecc")
_BEHIND_ERRORS = {
    r"CUDA|CUBLAS|CUDNN|cuDNN|NCCL|\bECC\b|SIGABRT": GPU_ERRORS,
    r"MemoryError|allocate memory|bad_alloc|not enough memory|Unable to allocate": _MEMORY,
    r"start new thread|pthread_create|BlockingIOError": ("resource.threads", "memory_growth.process_count"),
}


def label(incident: Incident) -> str:
    return f"{incident.kind}.{incident.cause}"


def possible_causes(incident: Incident) -> tuple[str, ...]:
    """Kinds, or kinds with their cause."""
    if incident.kind != "crash":
        return _BEHIND.get(label(incident), ())
    text = " ".join([incident.headline, *incident.evidence])
    by_error = next((behind for error, behind in _BEHIND_ERRORS.items() if re.search(error, text)), ())
    return (*_BEHIND.get(label(incident), by_error), "loss", "stall")


def include_earlier(later: Incident, first: Incident, seconds_between: float) -> None:
    """So that the later one is the whole story, and can be sent alone."""
    if first.kind not in ("memory_growth", "resource") and label(first) not in GPU_ERRORS:
        return
    earlier = f", reported {words.duration(seconds_between)} earlier" if seconds_between >= 1 else ""
    # The two are tied by their kinds and their order, which does not prove a cause.
    later.evidence.insert(0, f"It probably follows from this{earlier}: {first.headline}.")
    if first.culprit and first.culprit.file:
        place = f"{first.culprit.file.rpartition('/')[2]}:{first.culprit.line}"
        source = f": `{first.culprit.source}`" if first.culprit.source else ""
        later.evidence.insert(1, f"The line behind that is {place}{source}.")
    later.advice = first.advice
