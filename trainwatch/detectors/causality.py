"""Which incident can cause which, and how the later one includes the earlier."""

import re

from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import IncidentType

_OUT_OF_MEMORY = IncidentType("resource", "memory")
_SHM_FULL = IncidentType("resource", "shm")
_OUT_OF_THREADS = IncidentType("resource", "threads")
_SHARED_MEMORY_GROWS = IncidentType("memory_growth", "shared_memory")
_PROCESS_COUNT_GROWS = IncidentType("memory_growth", "process_count")
_HOST_MEMORY_GROWS = (
    IncidentType("memory_growth", "heap"),
    IncidentType("memory_growth", "copy_on_write"),
    _SHARED_MEMORY_GROWS,
    _PROCESS_COUNT_GROWS,
)
HOST_MEMORY = (_OUT_OF_MEMORY, *_HOST_MEMORY_GROWS)
GPU_ERRORS = (IncidentType("gpu_fault", "lost"), IncidentType("gpu_fault", "xid"), IncidentType("gpu_fault", "ecc"))

# The most direct cause comes first.
_POSSIBLE_CAUSES: dict[IncidentType, tuple[IncidentType, ...]] = {
    IncidentType("crash", "oom_kill"): HOST_MEMORY,
    IncidentType("crash", "gpu_oom"): (IncidentType("memory_growth", "gpu_memory"),),
    IncidentType("crash", "killed"): (_OUT_OF_MEMORY,),
    IncidentType("crash", "shm_full"): (_SHM_FULL, _SHARED_MEMORY_GROWS),
    IncidentType("crash", "disk_full"): (IncidentType("resource", "disk"),),
    IncidentType("crash", "fd_limit"): (IncidentType("resource", "file_descriptors"), _SHARED_MEMORY_GROWS),
    IncidentType("slowdown", "gpu_power"): (IncidentType("gpu_fault", "power"),),
    IncidentType("slowdown", "gpu_thermal"): (IncidentType("gpu_fault", "thermal"),),
    IncidentType("slowdown", "memory_pressure"): HOST_MEMORY,
    # Throttling and the slowdown that it brings are one problem, whichever of them is seen first.
    IncidentType("gpu_fault", "power"): (IncidentType("slowdown", "gpu_power"),),
    IncidentType("gpu_fault", "thermal"): (IncidentType("slowdown", "gpu_thermal"),),
    _OUT_OF_MEMORY: (*_HOST_MEMORY_GROWS, _SHM_FULL, _OUT_OF_THREADS),
    _SHM_FULL: (_SHARED_MEMORY_GROWS,),
    IncidentType("resource", "file_descriptors"): (_SHARED_MEMORY_GROWS, _PROCESS_COUNT_GROWS),
    _OUT_OF_THREADS: (_PROCESS_COUNT_GROWS,),
}
_BEHIND_ERRORS = {
    r"CUDA|CUBLAS|CUDNN|cuDNN|NCCL|\bECC\b|SIGABRT": GPU_ERRORS,
    r"MemoryError|allocate memory|bad_alloc|not enough memory|Unable to allocate": HOST_MEMORY,
    r"start new thread|pthread_create|BlockingIOError": (_OUT_OF_THREADS, _PROCESS_COUNT_GROWS),
}


def possible_causes(incident: Incident) -> tuple[IncidentType, ...]:
    """Returns the types of incident that would explain this one if they were open, the most direct first."""
    listed = _POSSIBLE_CAUSES.get(IncidentType(incident.kind, incident.cause), ())
    if incident.kind != "crash":
        return listed
    text = " ".join([incident.headline, *incident.evidence])
    by_error = next((behind for error, behind in _BEHIND_ERRORS.items() if re.search(error, text)), ())
    return (*(listed or by_error), IncidentType("loss"), IncidentType("stall"))


def include_earlier(later: Incident, first: Incident, seconds_between: float) -> None:
    """Adds the first incident of a chain to a later one, so that the later one can be read alone."""
    is_gpu_error = any(error.matches(first) for error in GPU_ERRORS)
    if first.kind not in ("memory_growth", "resource") and not is_gpu_error:
        return
    earlier = f", reported {words.duration(seconds_between)} earlier" if seconds_between >= 1 else ""
    # The two are tied by their kinds and their order, which does not prove a cause.
    lines = [f"The likely cause is this incident{earlier}: {first.headline}."]
    if first.culprit and first.culprit.file:
        place = f"{first.culprit.file.rpartition('/')[2]}:{first.culprit.line}"
        source = f": `{first.culprit.source}`" if first.culprit.source else ""
        lines.append(f"That incident's line is {place}{source}.")
    later.evidence[:0] = later.marks.from_cause = lines
    later.advice = first.advice
