"""Reads how much memory this process has on the host, and in torch's allocator for each GPU.

Nothing here waits for a GPU. The figures are counters on the host, which under cudaMallocAsync are the driver's.
`DeviceMemory` in model/tensor_memory.py defines a reading. The syntax is that of Python 3.6.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_FILE_BYTES = 4096


def _read(name):
    # type: (str) -> Any
    """Reads a file in /proc/self. To import `resource` instead would run a module of the job's that has that name."""
    fd = probe.real.open("/proc/self/" + name, 0)
    try:
        return probe.real.read(fd, _FILE_BYTES)
    finally:
        probe.real.close(fd)


def resident_bytes():
    # type: () -> int
    """Returns 0 while the job has used up its descriptors."""
    try:
        return int(_read("statm").split()[1]) * _PAGE_BYTES
    except OSError:
        if probe.is_jobs_exception():
            raise
        return 0


def _host_bytes():
    # type: () -> Any
    """Returns the sizes of the address space, of the private resident memory, and of what `ulimit -d` limits."""
    size, resident, shared, _, _, data, _ = map(int, _read("statm").split())
    return size * _PAGE_BYTES, (resident - shared) * _PAGE_BYTES, data * _PAGE_BYTES


def read_host():
    # type: () -> Any
    _, private_bytes, data_bytes = _host_bytes()
    return {"device": "cpu", "allocated_bytes": private_bytes, "reserved_bytes": data_bytes}


def nearest_ulimit():
    # type: () -> Any
    """Returns the limit on this process's memory that leaves the least room, or None."""
    if not probe.real.access("/proc/self/limits", os.R_OK):  # An older gVisor lacks it.
        return None
    size_bytes, _, data_bytes = _host_bytes()
    table, limits = _read("limits"), []
    for option, row, used_bytes in (("-v", b"Max address space", size_bytes), ("-d", b"Max data size", data_bytes)):
        soft_limit = table.partition(row)[2].split()[0]
        if soft_limit != b"unlimited":
            limit_bytes = int(soft_limit)
            limits.append({"option": option, "limit_bytes": limit_bytes, "room_bytes": limit_bytes - used_bytes})
    return min(limits, key=lambda limit: limit["room_bytes"], default=None)


class GpuAllocators(object):
    """Reads torch's allocators through torch.cuda, which serves AMD's GPUs too."""

    def __init__(self):
        # type: () -> None
        self._identities = {}  # type: Any
        self._has_failed = False

    def read(self, devices):
        # type: (Any) -> Any
        """Returns a reading for each GPU among the devices, which must be those on which the job has tensors."""
        gpus = [device for device in devices if device.startswith("cuda:")]
        # In a fork this is false too. Without it, asking for the properties would initialise CUDA.
        if self._has_failed or not gpus or not sys.modules["torch.cuda"].is_initialized():
            return []
        try:
            return [self._read_one(device) for device in gpus]
        except (RuntimeError, KeyError):  # A pluggable allocator, such as RMM's, keeps no statistics.
            if probe.is_jobs_exception():
                raise
            self._has_failed = True
            return []

    def _read_one(self, device):
        # type: (str) -> Any
        cuda, index = sys.modules["torch.cuda"], int(device.partition(":")[2])
        statistics = cuda.memory_stats_as_nested_dict(index)
        if device not in self._identities:
            properties = cuda.get_device_properties(index)
            uuid = str(getattr(properties, "uuid", ""))  # An older torch does not give it.
            self._identities[device] = {"device": device, "total_bytes": properties.total_memory, "uuid": uuid}
        return dict(
            self._identities[device],
            allocated_bytes=statistics["allocated_bytes"]["all"]["current"],
            peak_bytes=statistics["allocated_bytes"]["all"]["peak"],
            reserved_bytes=statistics["reserved_bytes"]["all"]["current"],
        )
