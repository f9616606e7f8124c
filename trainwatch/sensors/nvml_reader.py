"""The only code that calls NVML, run as a script in a process of its own: a call can hang for good, or crash.

Each line on stdin is a request, and gets one line of JSON. It makes no CUDA call, so it creates no context.
Its argument is the folder that holds pynvml. The fields are those of model/cards.py.
"""

import contextlib
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

ANSWER_WITHIN_S = 1.0
STUCK_AFTER_S = 3.0
MAX_EVENTS = 32
ANY_INSTANCE = 0xFFFFFFFF
NOT_FOUND, FUNCTION_NOT_FOUND = 6, 13
_LOST = {15, 16, 999}  # lost, needs a reset, unknown error

Fields = dict[str, Any]


class Caller:
    """One thread of calls. While one is stuck, the other cards are still read."""

    def __init__(self, nvml: Any) -> None:
        self.nvml = nvml
        self.error: int | None = None  # of the last call
        self.result: Any = None
        self._call, self._called_at = "", 0.0
        self._idle, self._work = threading.Event(), queue.SimpleQueue[Callable[[], Any]]()
        self._idle.set()
        threading.Thread(target=self._serve, daemon=True).start()

    def __call__(self, names: str, *arguments: Any, **options: Any) -> Any:
        """Tries each name until the driver has one. None on any failure."""
        for name in names.split():
            self._call, self._called_at, self.error = f"nvml{name}", time.monotonic(), None
            try:
                return getattr(self.nvml, self._call)(*arguments, **options)
            except Exception as error:  # not only NVMLError: under WSL a name may fail to decode
                self.error = getattr(error, "value", FUNCTION_NOT_FOUND)
                if self.error != FUNCTION_NOT_FOUND:
                    break
        return None

    @property
    def stuck_in(self) -> str | None:
        return self._call if not self._idle.is_set() and time.monotonic() - self._called_at > STUCK_AFTER_S else None

    def start(self, work: Callable[[], Any]) -> None:
        if self._idle.is_set():
            self._idle.clear()
            self._work.put(work)

    def take(self, deadline: float) -> Any:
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
    def __init__(self, nvml: Any, index: int) -> None:
        self.call = Caller(nvml)
        self.index = index
        self.handle: Any = None
        self.slices: list[tuple[Any, Fields, int | None]] = []  # handle, what never changes, MIG instance
        self._since_us = 0

    def read(self, wanted: Callable[[Fields, list[int]], bool]) -> list[Fields]:
        if not self.slices:
            self._find_slices()
        gpus = [self._read_slice(handle, dict(constants)) for handle, constants, _ in self.slices]
        if any(wanted(gpu, [each[0] for each in gpu.get("processes") or []]) and not gpu.get("lost") for gpu in gpus):
            health = self._read_health()
            for gpu in gpus:
                gpu.update(health)
                self._add_shares(gpu)
        return gpus

    def _find_slices(self) -> None:
        call = self.call
        self.handle = gpu = call("DeviceGetHandleByIndex", self.index)
        if gpu is None:  # otherwise it is counted, but not ours to see
            if call.error in _LOST:
                lost = str(call.nvml.NVMLError(call.error))
                self.slices = [
                    (None, {"index": self.index, "name": "unnamed", "uuid": f"GPU-{self.index}", "lost": lost}, None)
                ]
            return
        limits = [call("DeviceGetTemperatureThreshold", gpu, kind) for kind in (3, 1)]  # operating, slowdown
        constants = {
            "index": self.index,
            "name": _text(call("DeviceGetName", gpu)) or "unnamed",
            "uuid": _text(call("DeviceGetUUID", gpu)) or f"GPU-{self.index}",
            "max_clock_mhz": call("DeviceGetMaxClockInfo", gpu, 1),
            "temperature_limit_c": next(filter(None, limits), None),
            "remapping_failed": bool((call("DeviceGetRemappedRows", gpu) or [0])[-1]),
        }
        count = call("DeviceGetMaxMigDeviceCount", gpu) if (call("DeviceGetMigMode", gpu) or [0])[0] else 0
        handles = [each for n in range(count or 0) if (each := call("DeviceGetMigDeviceHandleByIndex", gpu, n))]
        self.slices = [
            (each, constants | {"uuid": _text(call("DeviceGetUUID", each))}, call("DeviceGetGpuInstanceId", each))
            for each in handles
        ] or [(gpu, constants, None)]

    def _read_slice(self, handle: Any, gpu: Fields) -> Fields:
        call = self.call
        if handle is None:
            return gpu
        memory = call("DeviceGetMemoryInfo", handle)
        errors = {call.error}
        listed = call("DeviceGetComputeRunningProcesses_v3 DeviceGetComputeRunningProcesses_v2", handle)
        if errors | {call.error} <= _LOST:
            return gpu | {"lost": str(call.nvml.NVMLError(call.error))}
        drawing = call("DeviceGetGraphicsRunningProcesses_v3 DeviceGetGraphicsRunningProcesses_v2", handle) or []
        if memory is not None:
            gpu |= {"used_bytes": memory.used, "total_bytes": memory.total}
        if listed is not None:
            gpu["processes"] = [[each.pid, each.usedGpuMemory, None, False] for each in listed]
            gpu["processes"] += [[each.pid, each.usedGpuMemory, None, True] for each in drawing]
        return gpu

    def _read_health(self) -> Fields:
        call, gpu = self.call, self.handle
        busy = call("DeviceGetUtilizationRates", gpu)
        power, limit = call("DeviceGetPowerUsage", gpu), call("DeviceGetEnforcedPowerLimit", gpu)
        temperature = call("DeviceGetTemperatureV", gpu, 0)
        return {
            "busy_percent": None if busy is None else busy.gpu,
            "clock_mhz": call("DeviceGetClockInfo", gpu, 1),
            "reasons": call("DeviceGetCurrentClocksEventReasons DeviceGetCurrentClocksThrottleReasons", gpu),
            "power_w": None if power is None else round(power / 1000, 1),
            "power_limit_w": None if limit is None else round(limit / 1000, 1),
            "temperature_c": call("DeviceGetTemperature", gpu, 0) if temperature is None else temperature,
            "ecc_errors": call("DeviceGetTotalEccErrors", gpu, 1, 0),
        }

    def _add_shares(self, gpu: Fields) -> None:
        if len(gpu.get("processes") or []) < 2:
            return
        samples = self.call("DeviceGetProcessUtilization", self.handle, self._since_us)
        if samples is not None or self.call.error == NOT_FOUND:
            self._since_us = max((each.timeStamp for each in samples or []), default=self._since_us)
            shares = {each.pid: each.smUtil for each in samples or []}
            for process in gpu["processes"]:
                process[2] = shares.get(process[0], 0)


class Machine:
    def __init__(self, nvml: Any) -> None:
        self._call = Caller(nvml)
        self._devices: list[Device] | None = None
        self._driver: str | None = None
        self._events: Any = None
        self._registered: set[int] = set()

    def answer(self, request: Fields) -> Fields:
        deadline = time.monotonic() + ANSWER_WITHIN_S
        if self._devices is None:
            self._call.start(self._initialise)
            if problem := self._call.take(deadline):
                return {"failure": problem[1], "is_absent": problem[0] in (9, 12)}  # no driver, no library
        if self._devices is None:
            return {"stuck_in": self._call.stuck_in, "is_starting": True}
        for device in self._devices:
            device.call.start(lambda device=device: device.read(lambda gpu, pids: _is_wanted(request, gpu, pids)))  # type: ignore[misc]
        read = [(device, device.call.take(deadline)) for device in self._devices]
        self._call.start(self._read_events)
        events = self._call.take(max(deadline, time.monotonic() + 0.2)) or []
        gpus = []
        for device, found in read:
            for position, (_, constants, instance) in enumerate(device.slices):
                gpu = found[position] if found else constants | {"stuck_in": device.call.stuck_in}
                ours = [
                    xid for index, at, xid in events if index == device.index and at in (instance or at, ANY_INSTANCE)
                ]
                gpus.append(gpu | {"xids": ours, "visible": _is_visible(request["visible"], gpu)})
        stuck = [each.call.stuck_in for each in self._devices if not each.slices]
        is_starting = any(found is None and not device.slices for device, found in read)
        stuck_in = self._call.stuck_in or next(filter(None, stuck), None)
        return {"cards": gpus, "driver": self._driver, "stuck_in": stuck_in, "is_starting": is_starting and not gpus}

    def _initialise(self) -> tuple[int, str] | None:
        call = self._call
        call("Init")
        if call.error is not None:
            return call.error, str(call.nvml.NVMLError(call.error))
        self._driver, self._events = _text(call("SystemGetDriverVersion")), call("EventSetCreate")
        self._devices = [Device(call.nvml, index) for index in range(call("DeviceGetCount") or 0)]
        return None

    def _read_events(self) -> list[tuple[int, int, int]]:
        call, found = self._call, []
        devices = [each for each in self._devices or [] if each.handle is not None and self._events is not None]
        for device in devices:
            if device.index not in self._registered:
                self._registered.add(device.index)
                call("DeviceRegisterEvents", device.handle, call.nvml.nvmlEventTypeXidCriticalError, self._events)
        for _ in range(MAX_EVENTS if devices else 0):
            if (event := call("EventSetWait_v2 EventSetWait", self._events, 0)) is None:
                break
            source = [each.index for each in devices if bytes(each.handle) == bytes(event.device)]
            found += [(index, event.gpuInstanceId, event.eventData) for index in source]
        return found


def _is_wanted(request: Fields, gpu: Fields, pids: list[int]) -> bool:
    """Other people's cards get only the cheapest queries."""
    return _is_visible(request["visible"], gpu) or bool(set(pids) & set(request["pids"]))


def _is_visible(variable: str | None, gpu: Fields) -> bool:
    if variable is None:
        return True
    for entry in (each.strip() for each in variable.split(",")):
        if not (entry.isdigit() or entry.startswith(("GPU-", "MIG-"))):
            return False  # the list ends at its first bad entry
        if entry == str(gpu["index"]) or gpu["uuid"].startswith(entry):
            return True
    return False


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def main() -> None:
    sys.path.append(sys.argv[1])
    import pynvml

    machine = Machine(pynvml)
    for line in sys.stdin:
        print(json.dumps(machine.answer(json.loads(line))), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
