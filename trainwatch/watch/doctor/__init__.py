"""What trainwatch can see on this machine, and whether the machine is fit to train."""

import time
from collections.abc import Callable

from trainwatch.model.checkup import Check
from trainwatch.sensors.errand import Errand
from trainwatch.watch.doctor import cards, machine, sight

WITHIN_S = 6.0

_EXAMINATIONS: dict[str, Callable[[], list[Check]]] = {
    "stacks": sight.stacks,
    "cgroups": sight.cgroups,
    "GPUs": cards.examine,
    "memory": machine.memory,
    "disk": machine.disks,
    "limits": machine.limits,
    "CPU": machine.cpu,
}


def examine() -> list[Check]:
    """All at once, since a driver or a mount may hang."""
    found: dict[str, list[Check]] = {}
    errands = {topic: Errand(topic) for topic in _EXAMINATIONS}

    def start(topic: str) -> None:
        errands[topic].start(lambda: found.update({topic: _EXAMINATIONS[topic]()}))

    for topic in errands:
        start(topic)
    deadline, checks = time.monotonic() + WITHIN_S, []
    for topic, errand in errands.items():
        errand.wait(max(0.0, deadline - time.monotonic()))
        problem = errand.failure or f"no answer in {WITHIN_S:.0f} s"
        checks += found.get(topic, [Check(topic, "problem", problem, "See dmesg for a driver or a mount that hangs")])
    return checks
