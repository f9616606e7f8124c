"""Whether the cards can be read, are healthy, and are free."""

import time

from trainwatch.detectors.gpu_fault.explain import readings_of
from trainwatch.detectors.gpu_fault.rule import throttled_for
from trainwatch.detectors.gpu_idle.rule import IDLE_BELOW_PERCENT
from trainwatch.ecosystem.gpus.nvidia import HEAT_ADVICE, POWER_ADVICE
from trainwatch.model import words
from trainwatch.model.checkup import Check
from trainwatch.model.gpus import Gpu
from trainwatch.model.records import GpuReadings
from trainwatch.sensors import procfs
from trainwatch.sensors.gpus import NvmlClient

READINGS = 3  # a throttle's bit can flicker
APART_S = 0.2
WITHIN_S = 4.5
_HANGS = "See dmesg for an Xid, and reboot"


def examine() -> list[Check]:
    sensor, deadline = NvmlClient(), time.monotonic() + WITHIN_S
    readings: list[GpuReadings] = []
    while not readings or not (not sensor.is_usable or time.monotonic() > deadline or _are_whole(readings)):
        time.sleep(APART_S * bool(readings))
        readings.append(sensor.read([]))
    sensor.close()
    last = readings[-1]
    if last.is_absent or not (last.gpus or last.failure or last.stuck_in or last.is_starting):
        return [Check("GPUs", "ok", "no NVIDIA card or driver here")]
    if last.failure:
        fix = (
            "Reboot: the driver was upgraded"
            if "mismatch" in last.failure
            else "Check nvidia-smi; restart a container that lost its cards"
        )
        return [Check("GPUs", "problem", f"NVML cannot be used: {last.failure}", fix)]
    if last.stuck_in or last.is_starting:
        return [Check("GPUs", "problem", f"{last.stuck_in or 'NVML'} does not return", _HANGS)]
    checks = [Check("GPUs", "ok", f"driver {last.driver}, {words.count(len(last.gpus), 'card')}")]
    for gpu in last.gpus:
        recent = [each for readings_now in readings[-READINGS:] for each in readings_now.gpus if each.uuid == gpu.uuid]
        checks += (
            _of_gpu(gpu, recent)
            if gpu.visible
            else [Check("GPUs", "note", f"{gpu.title} is hidden by CUDA_VISIBLE_DEVICES")]
        )
    return checks


def _are_whole(readings: list[GpuReadings]) -> bool:
    """A call that is slow leaves a card blank before it counts as stuck."""
    last = readings[-1]
    is_blank = any(
        each.processes is None and each.used_bytes is None and not (each.lost or each.stuck_in) for each in last.gpus
    )
    return bool(last.stuck_in) or (sum(not each.is_starting for each in readings) >= READINGS and not is_blank)


def _of_gpu(gpu: Gpu, recent: list[Gpu]) -> list[Check]:
    if gpu.lost or gpu.stuck_in:
        return [
            Check(
                "GPUs",
                "problem",
                f"{gpu.title} does not answer: {gpu.lost or f'{gpu.stuck_in} does not return'}",
                _HANGS,
            )
        ]
    problems = []
    if all(map(throttled_for, recent)):
        problems.append((f"shows {readings_of(gpu)}", HEAT_ADVICE if gpu.throttled_for == "heat" else POWER_ADVICE))
    if gpu.ecc_errors:
        errors = words.count(gpu.ecc_errors, "uncorrected memory error")
        problems.append(
            (f"has had {errors} since the driver was loaded", f"Reset it: sudo nvidia-smi -r -i {gpu.index}")
        )
    if gpu.remapping_failed:
        problems.append(("has bad memory that it could not remap", "Have it replaced"))
    checks = [Check("GPUs", "problem", f"{gpu.title} {text}", fix) for text, fix in problems]
    checks = checks or [Check("GPUs", "ok", f"{gpu.title}: {readings_of(gpu) or 'it gives no readings'}")]
    is_idle = all(each.busy_percent is not None and each.busy_percent < IDLE_BELOW_PERCENT for each in recent)
    for process in (each for each in gpu.processes or () if not each.graphics):
        stat = procfs.stat_of(process.pid)
        holds = f"holds {words.size(process.memory_bytes)} on" if process.memory_bytes else "is on"
        text = f"{stat.name if stat else 'a program'} (pid {process.pid}) {holds} {gpu.title}"
        if is_idle:
            fix = f"If an earlier job left it, end it. See whose it is on the host: ps -fp {process.pid}"
            checks.append(Check("GPUs", "problem", f"{text}, and does nothing", fix))
        else:
            checks.append(Check("GPUs", "note", text, "Choose a free card with CUDA_VISIBLE_DEVICES"))
    return checks
