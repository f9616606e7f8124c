"""Says how much GPU memory the job holds and how much is left, by the driver's figures and by torch's."""

import re
from typing import NamedTuple

from trainwatch.history.gpus import GpuHistory
from trainwatch.history.processes import Processes
from trainwatch.history.tensor_memory import DeviceHistory, TensorMemories
from trainwatch.model import words
from trainwatch.model.tensor_memory import HOST

# By default Linux has the memory of these as a NUMA node of its own, and so counts it in MemAvailable.
_COHERENT_MODELS = re.compile(r"\b(?:GH200|GB200|GB300)\b")


class Sources(NamedTuple):
    processes: Processes
    gpus: list[GpuHistory]  # These are the job's.
    tensor_memories: TensorMemories
    available_bytes: int | None  # The machine has this much free.


class GpuMemoryReading(NamedTuple):
    """The job's memory on one GPU."""

    used_bytes: int
    by_pid: dict[int, int]
    room_bytes: int
    limit: str
    uuid: str | None
    reserved_bytes: int = 0  # torch's allocators have reserved this much, as far as is known.
    is_of_tensors: bool = False


def by_driver(sources: Sources) -> GpuMemoryReading | None:
    """Returns the reading for the GPU that has the least free.

    If the driver gives no figure for the job, the GPU's total is used, but only while no other program uses it.
    """
    rooms = [(free_bytes, gpu) for gpu in sources.gpus if (free_bytes := _free_bytes(sources, gpu)) is not None]
    if not rooms:
        return None
    free_bytes, fullest = min(rooms, key=lambda pair: pair[0])
    by_pid = _own_bytes(fullest)
    if not by_pid and fullest.neighbours():
        return None
    own_bytes = sum(by_pid.values())
    if not fullest.is_proven:
        # The driver's pids are not those of the job, as in a container, so the first trainer stands for them.
        by_pid = {trainer.pid: own_bytes for trainer in sources.processes.trainers()[:1]}
    pools = [(device.last.reserved_bytes, _find(sources, pid, device)) for pid, device in _allocators(sources)]
    here = [size_bytes for size_bytes, gpu in pools if gpu is fullest]
    reserved_bytes = sum(here) or max((size_bytes for size_bytes, gpu in pools if gpu is None), default=0)
    used_bytes = own_bytes or fullest.last.used_bytes or 0
    return GpuMemoryReading(used_bytes, by_pid, free_bytes, _limit_of(fullest), fullest.last.uuid, reserved_bytes)


def in_tensors(sources: Sources) -> GpuMemoryReading | None:
    """Returns the reading for the allocator that has the least room. torch frees its cache before it gives up."""
    readings = []
    allocators = _allocators(sources)
    by_pid: dict[int, int] = {}
    for pid, device in allocators:
        by_pid[pid] = max(by_pid.get(pid, 0), device.last.allocated_bytes)
    for pid, device in allocators:
        last, gpu = device.last, _find(sources, pid, device)
        if gpu and (free_bytes := _free_bytes(sources, gpu)) is not None:
            limit = _limit_of(gpu)
        else:
            free_bytes = last.total_bytes - last.reserved_bytes
            limit = f"the {words.size(last.total_bytes)} of {last.device}"
        room_bytes = max(0, free_bytes + last.reserved_bytes - last.allocated_bytes - device.working_bytes)
        uuid = gpu.last.uuid if gpu else None
        readings.append(GpuMemoryReading(last.allocated_bytes, by_pid, room_bytes, limit, uuid, is_of_tensors=True))
    return min(readings, key=lambda reading: reading.room_bytes, default=None)


def taken_from_host(gpus: list[GpuHistory]) -> int:
    """Returns the job's memory on GPUs whose memory is a part of the machine's."""
    unified = [gpu for gpu in gpus if _is_integrated(gpu) or _COHERENT_MODELS.search(gpu.last.name)]
    return sum(sum(_own_bytes(gpu).values()) for gpu in unified)


def _is_integrated(gpu: GpuHistory) -> bool:
    """On a DGX Spark, NVML gives each process's memory, and says that the GPU's own is not supported."""
    return gpu.last.total_bytes is None and bool(_own_bytes(gpu))


def _free_bytes(sources: Sources, history: GpuHistory) -> int | None:
    gpu = history.last
    if gpu.used_bytes is not None and gpu.total_bytes:
        return gpu.total_bytes - gpu.used_bytes
    return sources.available_bytes if _is_integrated(history) else None


def _limit_of(history: GpuHistory) -> str:
    """Returns the limit in words, for a GPU whose free memory is known."""
    gpu = history.last
    if gpu.total_bytes:
        return f"the {words.size(gpu.total_bytes)} of {gpu.title}"
    return f"the end of the memory that {gpu.title} shares with the machine"


def _own_bytes(history: GpuHistory) -> dict[int, int]:
    processes = history.last.processes or ()
    return {
        process.pid: process.memory_bytes
        for process in processes
        if process.pid in history.own_pids and process.memory_bytes
    }


def _allocators(sources: Sources) -> list[tuple[int, DeviceHistory]]:
    return [
        (pid, device)
        for pid, process in sources.tensor_memories.by_pid.items()
        if pid in sources.processes.live
        for name, device in process.devices.items()
        if name != HOST
    ]


def _find(sources: Sources, pid: int, device: DeviceHistory) -> GpuHistory | None:
    """Returns the GPU that torch means. Its numbers are not NVML's, and an older torch gives no UUID."""
    uuid = device.last.uuid
    by_uuid = [gpu for gpu in sources.gpus if uuid and gpu.last.uuid.endswith(uuid)]
    candidates = by_uuid or [gpu for gpu in sources.gpus if pid in gpu.own_pids] or sources.gpus
    return candidates[0] if len(candidates) == 1 else None
