"""The cards, as nvml_reader.py reads them in a process of its own."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence

import msgspec

from trainwatch.model.records import GpuReadings, ProcessInfo
from trainwatch.sensors import procfs

MAX_STARTS = 3
LOOK_FOR_CUDA_EVERY = 16  # reads
PROCESSES_ASKED = 8


class GpuSensor:
    def __init__(self) -> None:
        self.is_over = False  # there is nothing to read, or no way to
        self._reader: subprocess.Popen[bytes] | None = None
        self._starts = self._reads = 0
        self._variable: str | None = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._has_cuda = False

    def read(self, processes: Sequence[ProcessInfo]) -> GpuReadings:
        if self._reads % LOOK_FOR_CUDA_EVERY == 0 or self._reads < 8:
            self._look_at(processes)
        self._reads += 1
        readings_now = self._ask(
            msgspec.json.encode({"visible": self._variable, "pids": [each.pid for each in processes]})
        )
        readings_now.are_chosen, readings_now.job_has_cuda = self._variable is not None, self._has_cuda
        return readings_now

    def close(self) -> None:
        """It is not waited for: KILL does not end a call that hangs in the driver."""
        reader, self._reader = self._reader, None
        if reader:
            reader.kill()

    def _look_at(self, processes: Sequence[ProcessInfo]) -> None:
        unforked = [each for each in processes if not each.forked]
        asked = ([each for each in unforked if each.python] or unforked)[-PROCESSES_ASKED:]
        variables = [found.get("CUDA_VISIBLE_DEVICES") for each in asked if (found := procfs.environment_of(each.pid))]
        if variables:
            self._variable = None if None in variables else ",".join(dict.fromkeys(filter(None, variables)))
        # To ask whether CUDA is available opens the driver's devices too, but only a context maps this one.
        self._has_cuda = self._has_cuda or any(_has_context(each.pid) for each in asked)

    def _ask(self, request: bytes) -> GpuReadings:
        try:
            reader = self._reader = self._reader or self._start()
            assert reader.stdin and reader.stdout
            os.write(reader.stdin.fileno(), request + b"\n")
            readings_now = msgspec.json.decode(reader.stdout.readline(), type=GpuReadings)
        except (OSError, msgspec.DecodeError):
            self.close()
            self.is_over = self._starts >= MAX_STARTS
            return GpuReadings(failure="the process that reads NVML crashed")
        if readings_now.failure or not (readings_now.gpus or readings_now.is_starting or readings_now.stuck_in):
            self.is_over = True
            self.close()
            reader.wait()
        return readings_now

    def _start(self) -> "subprocess.Popen[bytes]":
        self._starts += 1
        pynvml = importlib.util.find_spec("pynvml")
        script = os.path.join(os.path.dirname(__file__), "nvml_reader.py")
        command = [sys.executable, "-I", "-S", script, os.path.dirname((pynvml and pynvml.origin) or "")]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)


def _has_context(pid: int) -> bool:
    has_device = any(procfs.link(f"{pid}/fd/{fd}") == "/dev/nvidia-uvm" for fd in procfs.numbers_in(f"{pid}/fd")[:256])
    return has_device and b"/dev/nvidia-uvm" in procfs.read(f"{pid}/maps", 8 << 20)
