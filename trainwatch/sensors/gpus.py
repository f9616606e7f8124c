"""The sensor for NVIDIA GPUs. It asks nvml_reader.py, which runs in a process of its own."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence

import msgspec

from trainwatch.ecosystem.gpus import nvidia
from trainwatch.model.records import GpuReadings, ProcessInfo
from trainwatch.sensors import procfs
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob

MAX_STARTS = 3  # A reader that has crashed this often will crash again.
# A job usually creates its CUDA context early, so later checks of its processes are rare and small, to save CPU.
EAGER_CUDA_CHECKS = 8
CHECK_CUDA_EVERY_READS = 16
MAX_PROCESSES_CHECKED = 8
MAX_FDS_CHECKED = 256


class GpuSensor(Sensor):
    """Reads the GPUs, unless `gpu.enabled` is false or the machine has none."""

    name = "GPU"
    schedule = Schedule(every_samples=2, final_reads=1)  # An Xid error may come together with the job's end.

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._nvml = NvmlClient()

    @property
    def is_active(self) -> bool:
        return self._job.settings.gpu.enabled and self._nvml.is_usable

    def read(self, sample_number: int) -> Iterator[GpuReadings]:
        yield self._nvml.read(self._job.tree.living)

    def close(self) -> None:
        self._nvml.close()


class NvmlClient:
    """Starts the process that calls NVML, sends it requests, and starts it again if it crashes."""

    def __init__(self) -> None:
        self.is_usable = True  # It becomes false when there is nothing to read, or no way to read it.
        self._reader: subprocess.Popen[bytes] | None = None
        self._starts = self._reads = 0
        self._visible_devices: str | None = os.environ.get(nvidia.VISIBLE_DEVICES_VARIABLE)
        self._has_cuda = False

    def read(self, processes: Sequence[ProcessInfo]) -> GpuReadings:
        if self._reads < EAGER_CUDA_CHECKS or self._reads % CHECK_CUDA_EVERY_READS == 0:
            self._check_cuda_use(processes)
        self._reads += 1
        request = {"visible": self._visible_devices, "pids": [process.pid for process in processes]}
        readings = self._ask(msgspec.json.encode(request))
        readings.are_chosen = self._visible_devices is not None
        readings.job_has_cuda = self._has_cuda
        return readings

    def close(self) -> None:
        """Kills the reader without waiting for it, because SIGKILL does not end a call that hangs in the driver."""
        reader, self._reader = self._reader, None
        if reader:
            reader.kill()

    def _check_cuda_use(self, processes: Sequence[ProcessInfo]) -> None:
        """Finds out which GPUs the job may use, and whether it has a CUDA context."""
        unforked = [process for process in processes if not process.forked]
        pythons = [process for process in unforked if process.python]
        pids = [process.pid for process in (pythons or unforked)[-MAX_PROCESSES_CHECKED:]]
        environments = filter(None, map(procfs.environment_of, pids))
        values = [environment.get(nvidia.VISIBLE_DEVICES_VARIABLE) for environment in environments]
        if values:
            self._visible_devices = None if None in values else ",".join(dict.fromkeys(filter(None, values)))
        self._has_cuda = self._has_cuda or any(map(_has_cuda_context, pids))

    def _ask(self, request: bytes) -> GpuReadings:
        try:
            reader = self._reader = self._reader or self._start()
            assert reader.stdin and reader.stdout
            os.write(reader.stdin.fileno(), request + b"\n")
            readings = msgspec.json.decode(reader.stdout.readline(), type=GpuReadings)
        except (OSError, msgspec.DecodeError):
            self.close()
            self.is_usable = self._starts < MAX_STARTS
            return GpuReadings(failure="the process that reads NVML crashed")
        may_have_gpus = readings.gpus or readings.is_starting or readings.stuck_in
        if readings.failure or not may_have_gpus:
            self.is_usable = False
            self.close()
            reader.wait()
        return readings

    def _start(self) -> "subprocess.Popen[bytes]":
        self._starts += 1
        pynvml = importlib.util.find_spec("pynvml")
        script = os.path.join(os.path.dirname(__file__), "nvml_reader.py")
        command = [sys.executable, "-I", "-S", script, os.path.dirname((pynvml and pynvml.origin) or "")]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


def _has_cuda_context(pid: int) -> bool:
    """Decides by the memory map: asking whether CUDA is available opens this device too, but only a context maps it."""
    fds = procfs.numbers_in(f"{pid}/fd")[:MAX_FDS_CHECKED]
    has_device = any(procfs.link(f"{pid}/fd/{fd}") == nvidia.CONTEXT_DEVICE for fd in fds)
    return has_device and nvidia.CONTEXT_DEVICE.encode() in procfs.read(f"{pid}/maps", procfs.MAX_MAPS_BYTES)
