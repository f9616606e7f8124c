"""Calls NVML. It runs as a script in a process of its own, because a call can hang for ever or crash.

Each line on stdin is a request, and gets one line of JSON. It makes no CUDA call, so it creates no context.
Its argument is the path of pynvml.py. The fields are those of model/gpus.py.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import json
import os
import queue
import sys
import threading
import time
import types

TYPE_CHECKING = False  # This process stays for the whole run, and the typing module would add 0.5 MB to it.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Fields = dict[str, Any]

ANSWER_WITHIN_S = 1.0  # A GPU that takes longer is left blank in this answer.
STUCK_AFTER_S = 3.0  # A call that takes longer is reported as stuck.
MAX_EVENTS = 32  # This bounds one answer during a flood of Xid errors.
ANY_INSTANCE = 0xFFFFFFFF  # An event has this instance id when it concerns the whole GPU.
# Browsers and editors are listed as computing too. So is a simulator that renders while it trains, which holds more.
DESKTOP_PROGRAM_BELOW_BYTES = 10**9
MAX_PID = 1 << 22  # This is the kernel's PID_MAX_LIMIT.
MIN_EVENTS_WAIT_S = 0.2  # The Xid errors are still read when a stuck GPU has used up the time.

# These have the values of pynvml's constants with the prefix NVML_ERROR_ or NVML_.
NOT_FOUND, DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND, FUNCTION_NOT_FOUND = 6, 9, 12, 13
GPU_IS_LOST, RESET_REQUIRED, UNKNOWN = 15, 16, 999
CLOCK_SM = 1
TEMPERATURE_GPU = 0
TEMPERATURE_THRESHOLD_SLOWDOWN, TEMPERATURE_THRESHOLD_GPU_MAX = 1, 3
MEMORY_ERROR_TYPE_UNCORRECTED, VOLATILE_ECC = 1, 0

_LOST = {GPU_IS_LOST, RESET_REQUIRED, UNKNOWN}


class Slice:
    """A whole GPU, or one MIG instance of it."""

    def __init__(self, handle: Any, constants: Fields, instance: int | None = None, aliases: tuple[str, ...] = ()):
        self.handle, self.constants, self.instance = handle, constants, instance
        self.aliases = aliases  # CUDA_VISIBLE_DEVICES may also name it by one of these.


class Xid:
    """An error event from the driver."""

    def __init__(self, gpu_index: int, instance: int, number: int) -> None:
        self.gpu_index, self.instance, self.number = gpu_index, instance, number


class Caller:
    """Calls NVML on one thread. Each GPU has its own, so that the others are still read while one is stuck.

    It resembles concurrency.SingleFlightWorker, which this script cannot import under `python -I -S`.
    """

    def __init__(self, nvml: Any) -> None:
        self.nvml = nvml
        self.error: int | None = None  # This is the last call's error code.
        self.result: Any = None
        self._call = ""
        self._called_at = 0.0
        self._idle = threading.Event()
        self._work: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self._idle.set()
        threading.Thread(target=self._serve, daemon=True).start()

    def __call__(self, names: str, *arguments: Any, **options: Any) -> Any:
        """Calls the first of these space-separated functions that the driver has. Returns None on any failure."""
        for name in names.split():
            self._called_at = time.monotonic()
            self._call = f"nvml{name}"
            self.error = None
            try:
                return getattr(self.nvml, self._call)(*arguments, **options)
            except Exception as error:  # It is not always an NVMLError: under WSL a name may fail to decode.
                self.error = getattr(error, "value", FUNCTION_NOT_FOUND)
                if self.error != FUNCTION_NOT_FOUND:
                    break
        return None

    @property
    def is_idle(self) -> bool:
        return self._idle.is_set()

    @property
    def stuck_in(self) -> str | None:
        return self._call if not self.is_idle and time.monotonic() - self._called_at > STUCK_AFTER_S else None

    def start(self, work: Callable[[], Any]) -> None:
        if self.is_idle:
            self._idle.clear()
            self._work.put(work)

    def take(self, deadline: float) -> Any:
        """Returns the result of the work that was started, or None if it is not done by the deadline."""
        if not self._idle.wait(max(0.0, deadline - time.monotonic())):
            return None
        result, self.result = self.result, None
        return result

    def _serve(self) -> None:
        while True:
            work = self._work.get()
            with contextlib.suppress(Exception):
                self.result = work()
            self._idle.set()


class Device:
    """One physical GPU."""

    def __init__(self, nvml: Any, index: int) -> None:
        self.call = Caller(nvml)
        self.index = index
        self.handle: Any = None
        self.slices: list[Slice] = []
        self._since_us = 0

    def read(self, request: Fields) -> list[Fields]:
        """Returns the fields of each slice. A GPU that the job does not use gets only the cheapest queries."""
        if not self.slices:
            self._find_slices()
        gpus = [self._read_slice(part.handle, _identity(part, request)) for part in self.slices]
        if any(_is_the_jobs(request, gpu) and not gpu.get("lost") for gpu in gpus):
            health = self._read_status()
            for gpu in gpus:
                gpu.update(health)
                self._add_process_utilization(gpu)
        return gpus

    def describe(self, request: Fields, readings: list[Fields] | None, xids: list[Xid]) -> list[Fields]:
        """Adds each slice's Xid errors to its reading. Without readings, it says which call is stuck."""
        gpus = []
        for position, part in enumerate(self.slices):
            gpu = readings[position] if readings else _identity(part, request) | {"stuck_in": self.call.stuck_in}
            own = [xid for xid in xids if xid.gpu_index == self.index]
            if part.instance is not None:
                own = [xid for xid in own if xid.instance in (part.instance, ANY_INSTANCE)]
            gpus.append(gpu | {"xids": [xid.number for xid in own]})
        return gpus

    def _find_slices(self) -> None:
        call = self.call
        self.handle = gpu = call("DeviceGetHandleByIndex", self.index)
        constants: Fields = {"index": self.index, "name": "unnamed", "uuid": f"GPU-{self.index}"}
        if gpu is None:
            if call.error in _LOST:  # Any other error means that the GPU is counted, but that we may not see it.
                self.slices = [Slice(None, constants | {"lost": str(call.nvml.NVMLError(call.error))})]
            return
        thresholds = (TEMPERATURE_THRESHOLD_GPU_MAX, TEMPERATURE_THRESHOLD_SLOWDOWN)
        limits = [call("DeviceGetTemperatureThreshold", gpu, threshold) for threshold in thresholds]
        _, _, is_remapping_pending, has_remapping_failed = call("DeviceGetRemappedRows", gpu) or (0, 0, 0, 0)
        constants |= {
            "name": _text(call("DeviceGetName", gpu)) or constants["name"],
            "uuid": _text(call("DeviceGetUUID", gpu)) or constants["uuid"],
            "max_clock_mhz": call("DeviceGetMaxClockInfo", gpu, CLOCK_SM),
            "temperature_limit_c": next(filter(None, limits), None),
            "remapping_failed": bool(has_remapping_failed),
            "remapping_pending": bool(is_remapping_pending),
            "minor": call("DeviceGetMinorNumber", gpu),
        }
        self.slices = self._mig_slices(constants) or [Slice(gpu, constants)]

    def _mig_slices(self, constants: Fields) -> list[Slice]:
        call = self.call
        is_enabled = (call("DeviceGetMigMode", self.handle) or [0])[0]
        count = call("DeviceGetMaxMigDeviceCount", self.handle) if is_enabled else 0
        handles = [call("DeviceGetMigDeviceHandleByIndex", self.handle, index) for index in range(count or 0)]
        return [self._mig_slice(handle, constants) for handle in handles if handle]

    def _mig_slice(self, handle: Any, parent: Fields) -> Slice:
        call = self.call
        name, uuid = _text(call("DeviceGetName", handle)), _text(call("DeviceGetUUID", handle))
        instance, compute_instance = call("DeviceGetGpuInstanceId", handle), call("DeviceGetComputeInstanceId", handle)
        # Before driver 470 this was the only name of a slice. CUDA still accepts it, and Slurm may set it.
        old_name = f"MIG-{parent['uuid']}/{instance}/{compute_instance}"
        constants = parent | {"uuid": uuid or old_name}
        if name.startswith(parent["name"]):  # It adds the slice's size, as in "MIG 1g.10gb".
            constants["name"] = name
        return Slice(handle, constants, instance, (parent["uuid"], old_name))

    def _read_slice(self, handle: Any, gpu: Fields) -> Fields:
        call = self.call
        if handle is None:
            return gpu
        memory = call("DeviceGetMemoryInfo", handle)
        errors = {call.error}
        compute = call("DeviceGetComputeRunningProcesses_v3 DeviceGetComputeRunningProcesses_v2", handle)
        errors.add(call.error)
        if errors <= _LOST:
            return gpu | {"lost": str(call.nvml.NVMLError(call.error))}
        graphics = call("DeviceGetGraphicsRunningProcesses_v3 DeviceGetGraphicsRunningProcesses_v2", handle) or []
        if memory is not None:
            gpu |= {"used_bytes": memory.used, "total_bytes": memory.total}
        # The first drivers of the 535 series fill in longer structures, which garbles all but the first process.
        if compute is not None and all(0 < process.pid <= MAX_PID for process in [*compute, *graphics]):
            gpu["processes"] = _rows(compute, graphics)
        return gpu

    def _read_status(self) -> Fields:
        call, gpu = self.call, self.handle
        utilization = call("DeviceGetUtilizationRates", gpu)
        power, limit = call("DeviceGetPowerUsage", gpu), call("DeviceGetEnforcedPowerLimit", gpu)
        temperature = call("DeviceGetTemperatureV", gpu, TEMPERATURE_GPU)
        if temperature is None:
            temperature = call("DeviceGetTemperature", gpu, TEMPERATURE_GPU)
        return {
            "busy_percent": None if utilization is None else utilization.gpu,
            "clock_mhz": call("DeviceGetClockInfo", gpu, CLOCK_SM),
            "reasons": call("DeviceGetCurrentClocksEventReasons DeviceGetCurrentClocksThrottleReasons", gpu),
            "power_w": None if power is None else round(power / 1000, 1),
            "power_limit_w": None if limit is None else round(limit / 1000, 1),
            "temperature_c": temperature,
            "ecc_errors": call("DeviceGetTotalEccErrors", gpu, MEMORY_ERROR_TYPE_UNCORRECTED, VOLATILE_ECC),
        }

    def _add_process_utilization(self, gpu: Fields) -> None:
        """Adds each process's share of the GPU, which is needed only if several use it."""
        if len(gpu.get("processes") or []) < 2:
            return
        samples = self.call("DeviceGetProcessUtilization", self.handle, self._since_us)
        if samples is not None or self.call.error == NOT_FOUND:
            self._since_us = max((sample.timeStamp for sample in samples or []), default=self._since_us)
            percent_by_pid = {sample.pid: sample.smUtil for sample in samples or []}
            for process in gpu["processes"]:
                process[2] = percent_by_pid.get(process[0], 0)


class Machine:
    """All GPUs of the machine, and their error events."""

    def __init__(self, nvml: Any) -> None:
        self._call = Caller(nvml)
        self._devices: list[Device] | None = None
        self._driver: str | None = None
        self._events: Any = None
        self._registered: set[int] = set()

    def answer(self, request: Fields) -> Fields:
        """Returns the fields of one `GpuReadings`, in about ANSWER_WITHIN_S at most, whatever hangs."""
        deadline = time.monotonic() + ANSWER_WITHIN_S
        if self._devices is None:
            self._call.start(self._initialise)
            if failure := self._call.take(deadline):
                code, text = failure
                return {"failure": text, "is_absent": code in (DRIVER_NOT_LOADED, LIBRARY_NOT_FOUND)}
        if self._devices is None:
            return {"stuck_in": self._call.stuck_in, "is_starting": True}
        # Only a GPU's handle makes NVML keep it open, so the others are not asked for theirs.
        wanted = [device for device in self._devices if device.index in (request["indexes"] or [device.index])]
        return self._read_devices(wanted, request, deadline)

    def _read_devices(self, devices: list[Device], request: Fields, deadline: float) -> Fields:
        for device in devices:
            device.call.start(functools.partial(device.read, request))
        readings = {device: device.call.take(deadline) for device in devices}
        self._call.start(self._read_events)
        xids = self._call.take(max(deadline, time.monotonic() + MIN_EVENTS_WAIT_S)) or []
        gpus = [gpu for device in devices for gpu in device.describe(request, readings[device], xids)]
        unidentified = [device for device in devices if not device.slices]
        stuck_calls = [self._call.stuck_in, *(device.call.stuck_in for device in unidentified)]
        return {
            "cards": gpus,  # This is the stored name of `GpuReadings.gpus`.
            "driver": self._driver,
            "stuck_in": next(filter(None, stuck_calls), None),
            "is_starting": not gpus and any(readings[device] is None for device in unidentified),
            "is_complete": None not in readings.values() and self._call.is_idle,
        }

    def _initialise(self) -> tuple[int, str] | None:
        """Starts NVML. Returns the error's code and text if that fails."""
        call = self._call
        call("Init")
        if call.error is not None:
            return call.error, str(call.nvml.NVMLError(call.error))
        self._driver = _text(call("SystemGetDriverVersion"))
        self._events = call("EventSetCreate")
        self._devices = [Device(call.nvml, index) for index in range(call("DeviceGetCount") or 0)]
        return None

    def _read_events(self) -> list[Xid]:
        call = self._call
        xids = []
        devices = [device for device in self._devices or [] if device.handle is not None and self._events is not None]
        for device in devices:
            if device.index not in self._registered:
                self._registered.add(device.index)
                call("DeviceRegisterEvents", device.handle, call.nvml.nvmlEventTypeXidCriticalError, self._events)
        for _ in range(MAX_EVENTS if devices else 0):
            if (event := call("EventSetWait_v2 EventSetWait", self._events, 0)) is None:
                break
            source = [device.index for device in devices if bytes(device.handle) == bytes(event.device)]
            xids += [Xid(index, event.gpuInstanceId, event.eventData) for index in source]
        return xids


def _rows(compute: list[Any], graphics: list[Any]) -> list[list[Any]]:
    """Returns one GpuProcess for each pid: the pid, its memory, its utilization, and whether it mainly draws."""
    rows = {process.pid: [process.pid, process.usedGpuMemory, None, False] for process in compute}
    for process in graphics:
        if process.pid not in rows or (process.usedGpuMemory or 0) < DESKTOP_PROGRAM_BELOW_BYTES:
            rows[process.pid] = [process.pid, process.usedGpuMemory, None, True]
    return list(rows.values())


def _identity(part: Slice, request: Fields) -> Fields:
    return part.constants | {"visible": _is_visible(request["visible"], part)}


def _is_the_jobs(request: Fields, gpu: Fields) -> bool:
    """Says whether the job may use the GPU, or has a process on it."""
    pids = {pid for pid, *_ in gpu.get("processes") or []}
    return gpu["visible"] or not pids.isdisjoint(request["pids"])


def _is_visible(variable: str | None, part: Slice) -> bool:
    """Says whether this value of CUDA_VISIBLE_DEVICES includes the GPU."""
    if variable is None:
        return True
    for entry in map(str.strip, variable.split(",")):
        if not (entry.isdigit() or entry.startswith(("GPU-", "MIG-"))):
            return False  # CUDA ignores the list from its first invalid entry on.
        names = (part.constants["uuid"], *part.aliases)
        if entry == str(part.constants["index"]) or any(name.startswith(entry) for name in names):
            return True
    return False


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def _find_library(name: str) -> str | None:
    """Stands in for the function of ctypes.util, which pynvml imports and never calls. That module takes 1.3 MB."""
    sys.modules.pop("ctypes.util", None)
    return importlib.import_module("ctypes.util").find_library(name)  # type: ignore[no-any-return]


def _load_bindings(path: str) -> types.ModuleType:
    util = sys.modules["ctypes.util"] = types.ModuleType("ctypes.util")
    vars(util)["find_library"] = _find_library
    pynvml = sys.modules["pynvml"] = types.ModuleType("pynvml")
    importlib.machinery.SourceFileLoader("pynvml", path).exec_module(pynvml)
    return pynvml


def main() -> None:
    machine = Machine(_load_bindings(sys.argv[1]))
    for line in sys.stdin:
        print(json.dumps(machine.answer(json.loads(line))), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
