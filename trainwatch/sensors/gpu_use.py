"""Finds out from /proc alone whether the job uses a GPU, of whatever vendor. It opens no device."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from trainwatch.ecosystem.accelerators import ACCELERATORS, RENDER_NODE
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.model.records import ProcessInfo
from trainwatch.sensors import procfs

# A job usually creates its context early, so later checks of its processes are rare and small, to save CPU.
EAGER_CHECKS = 8
CHECK_EVERY_UPDATES = 8
MAX_PROCESSES_CHECKED = 8  # Each check covers this many of the likeliest processes, and as many others in turn.
MAX_FDS_CHECKED = 1024
# A GPU's runtime opens several files. So a process that has as many as before is listed only after this many updates.
LIST_ANYWAY_AFTER_UPDATES = 64
# This is our choice. A runtime that has only listed the devices holds a few pages, and a model far more than this.
COMPUTES_FROM_BYTES = 32 << 20

# A program reaches an NVIDIA GPU through one of these files: the usual driver's, WSL's, or that of a Jetson.
_JETSON_DEVICE = re.compile(r"/dev/(?:nvgpu/.+|nvhost-.*gpu)")
_NVIDIA_DEVICE = re.compile(rf"/dev/nvidia\d+|/dev/dxg|{_JETSON_DEVICE.pattern}")
# The kernel's Documentation/gpu/drm-usage-stats.rst defines these lines of a render node's fdinfo.
_DRM_MEMORY = re.compile(rb"^drm-(?:memory|total)-(?!cycles)\S+:\s+(\d+)(?: ([KM])iB)?$", re.MULTILINE)
_DRM_UNIT_BYTES = {b"": 1, b"K": 1 << 10, b"M": 1 << 20}


class _Listing(NamedTuple):
    update: int
    descriptors: int | None
    devices: dict[int, str]


class GpuUse:
    """What the job's processes show of their use of GPUs."""

    def __init__(self) -> None:
        self.visible_devices: str | None = os.environ.get(nvidia.VISIBLE_DEVICES_VARIABLE)
        # These two are not forgotten once they have been seen.
        self.has_cuda = False
        self.unreadable_vendor: str | None = None
        self._nvidia_devices: dict[int, set[str]] = {}
        self._listings: dict[int, _Listing] = {}
        self._likeliest: list[ProcessInfo] = []
        self._checked_at: dict[int, int] = {}
        self._updates = 0

    @property
    def nvidia_devices(self) -> set[str]:
        """Returns the files of NVIDIA GPUs that the job has open, be it only to ask whether there is a GPU."""
        return set().union(*self._nvidia_devices.values())

    def update(self, processes: Sequence[ProcessInfo], is_urgent: bool = False) -> None:
        """Checks some of the processes, if that is due. If it is urgent, their open files are listed in any case."""
        is_due = self._updates < EAGER_CHECKS or self._updates % CHECK_EVERY_UPDATES == 0
        self._updates += 1
        if not (is_due or is_urgent):
            return
        unforked = [process for process in processes if not process.forked]
        pythons = [process for process in unforked if process.python]
        described = (pythons or unforked)[-MAX_PROCESSES_CHECKED:]
        likeliest = [process.pid for process in described]
        if is_due and (described != self._likeliest or self._updates <= EAGER_CHECKS):
            self._likeliest = described
            self._read_visible_devices(likeliest)
        self._checked_at = {process.pid: self._checked_at.get(process.pid, 0) for process in processes}
        self._nvidia_devices = {pid: files for pid, files in self._nvidia_devices.items() if pid in self._checked_at}
        self._listings = {pid: listing for pid, listing in self._listings.items() if pid in self._checked_at}
        others = sorted(self._checked_at.keys() - likeliest, key=self._checked_at.__getitem__)
        for pid in (*likeliest, *others[:MAX_PROCESSES_CHECKED]):
            devices = self._devices_of(pid)
            self._checked_at[pid], self._nvidia_devices[pid] = self._updates, _of_nvidia(devices)
            # Reading the memory map delays the process's own mmap calls, so a loader's many workers are spared.
            if is_due and pid in likeliest and not (self.has_cuda or self.unreadable_vendor):
                self.has_cuda = _has_cuda_context(pid, devices.values())
                self.unreadable_vendor = _unreadable_vendor(pid, devices)

    def _devices_of(self, pid: int) -> dict[int, str]:
        last, descriptors = self._listings.get(pid), procfs.count_descriptors(pid)
        if not last or last.descriptors != descriptors or self._updates - last.update >= LIST_ANYWAY_AFTER_UPDATES:
            self._listings[pid] = _Listing(self._updates, descriptors, _open_devices(pid))
        return self._listings[pid].devices

    def _read_visible_devices(self, pids: Iterable[int]) -> None:
        environments = filter(None, map(procfs.environment_of, pids))
        values = [environment.get(nvidia.VISIBLE_DEVICES_VARIABLE) for environment in environments]
        if values:
            self.visible_devices = None if None in values else ",".join(dict.fromkeys(filter(None, values)))


def nvidia_devices_of(pid: int) -> set[str]:
    """Returns the files of NVIDIA GPUs that the process has open."""
    return _of_nvidia(_open_devices(pid))


def _of_nvidia(devices: dict[int, str]) -> set[str]:
    return set(filter(_NVIDIA_DEVICE.fullmatch, devices.values()))


def _open_devices(pid: int) -> dict[int, str]:
    """Returns the process's open files in /dev, by descriptor."""
    return {fd: path for fd, path in procfs.targets_of(pid, MAX_FDS_CHECKED).items() if path.startswith("/dev/")}


def _has_cuda_context(pid: int, devices: Collection[str]) -> bool:
    """Decides by the memory map: asking whether CUDA is available opens this device too, but only a context maps it.

    A Jetson's own driver has no such device. CUDA counts as used there once it has opened the GPU.
    """
    if any(map(_JETSON_DEVICE.fullmatch, devices)):
        return _has_mapped(pid, r"libcuda\.so")
    return nvidia.CONTEXT_DEVICE in devices and _has_mapped(pid, nvidia.CONTEXT_DEVICE)


def _unreadable_vendor(pid: int, devices: dict[int, str]) -> str | None:
    for accelerator in ACCELERATORS:
        is_open = any(re.fullmatch(accelerator.device_file, path) for path in devices.values())
        if not is_open or (accelerator.is_opened_to_probe and _has_only_probed(pid, devices)):
            continue
        if _has_mapped(pid, accelerator.runtime):
            return accelerator.vendor
    return None


def _has_only_probed(pid: int, devices: dict[int, str]) -> bool:
    """Says whether the process is known to have next to no memory on any GPU. An old kernel does not count it."""
    infos = [procfs.read(f"{pid}/fdinfo/{fd}") for fd, path in devices.items() if re.fullmatch(RENDER_NODE, path)]
    sizes = [int(size) * _DRM_UNIT_BYTES[unit] for info in infos for size, unit in _DRM_MEMORY.findall(info)]
    return max(sizes) < COMPUTES_FROM_BYTES if sizes else not infos


def _has_mapped(pid: int, pattern: str) -> bool:
    return bool(re.search(pattern.encode(), procfs.read(f"{pid}/maps", procfs.MAX_MAPS_BYTES)))
