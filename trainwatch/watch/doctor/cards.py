"""Whether the cards can be read, are healthy, and are free."""

import time

from trainwatch.diagnosis.gpu_fault import HEAT_ADVICE, POWER_ADVICE, readings_of
from trainwatch.model import words
from trainwatch.model.cards import Card
from trainwatch.model.checkup import Check
from trainwatch.model.records import Gpus
from trainwatch.rules.gpu import IDLE_BELOW_PERCENT, throttled_for
from trainwatch.sensors import procfs
from trainwatch.sensors.gpus import GpuSensor

READINGS = 3  # a throttle's bit can flicker
APART_S = 0.2
WITHIN_S = 4.5
_HANGS = "See dmesg for an Xid, and reboot"


def examine() -> list[Check]:
    sensor, deadline = GpuSensor(), time.monotonic() + WITHIN_S
    readings: list[Gpus] = []
    while not readings or not (sensor.is_over or time.monotonic() > deadline or _are_whole(readings)):
        time.sleep(APART_S * bool(readings))
        readings.append(sensor.read([]))
    sensor.close()
    last = readings[-1]
    if last.is_absent or not (last.cards or last.failure or last.stuck_in or last.is_starting):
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
    checks = [Check("GPUs", "ok", f"driver {last.driver}, {words.count(len(last.cards), 'card')}")]
    for card in last.cards:
        recent = [each for gpus in readings[-READINGS:] for each in gpus.cards if each.uuid == card.uuid]
        checks += (
            _of_card(card, recent)
            if card.visible
            else [Check("GPUs", "note", f"{card.title} is hidden by CUDA_VISIBLE_DEVICES")]
        )
    return checks


def _are_whole(readings: list[Gpus]) -> bool:
    """A call that is slow leaves a card blank before it counts as stuck."""
    last = readings[-1]
    is_blank = any(
        each.processes is None and each.used_bytes is None and not (each.lost or each.stuck_in) for each in last.cards
    )
    return bool(last.stuck_in) or (sum(not each.is_starting for each in readings) >= READINGS and not is_blank)


def _of_card(card: Card, recent: list[Card]) -> list[Check]:
    if card.lost or card.stuck_in:
        return [
            Check(
                "GPUs",
                "problem",
                f"{card.title} does not answer: {card.lost or f'{card.stuck_in} does not return'}",
                _HANGS,
            )
        ]
    problems = []
    if all(map(throttled_for, recent)):
        problems.append((f"shows {readings_of(card)}", HEAT_ADVICE if card.throttled_for == "heat" else POWER_ADVICE))
    if card.ecc_errors:
        errors = words.count(card.ecc_errors, "uncorrected memory error")
        problems.append(
            (f"has had {errors} since the driver was loaded", f"Reset it: sudo nvidia-smi -r -i {card.index}")
        )
    if card.remapping_failed:
        problems.append(("has bad memory that it could not remap", "Have it replaced"))
    checks = [Check("GPUs", "problem", f"{card.title} {text}", fix) for text, fix in problems]
    checks = checks or [Check("GPUs", "ok", f"{card.title}: {readings_of(card) or 'it gives no readings'}")]
    is_idle = all(each.busy_percent is not None and each.busy_percent < IDLE_BELOW_PERCENT for each in recent)
    for process in (each for each in card.processes or () if not each.graphics):
        stat = procfs.stat_of(process.pid)
        holds = f"holds {words.size(process.memory_bytes)} on" if process.memory_bytes else "is on"
        text = f"{stat.name if stat else 'a program'} (pid {process.pid}) {holds} {card.title}"
        if is_idle:
            fix = f"If an earlier job left it, end it. See whose it is on the host: ps -fp {process.pid}"
            checks.append(Check("GPUs", "problem", f"{text}, and does nothing", fix))
        else:
            checks.append(Check("GPUs", "note", text, "Choose a free card with CUDA_VISIBLE_DEVICES"))
    return checks
