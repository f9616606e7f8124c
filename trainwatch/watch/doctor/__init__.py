"""What trainwatch can see on this machine, and whether the machine is fit to train."""

import time
from collections.abc import Callable

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model.checkup import Check
from trainwatch.watch.doctor import gpus, machine, permissions

WITHIN_S = 6.0

_EXAMINATIONS: dict[str, Callable[[], list[Check]]] = {
    "stacks": permissions.stacks,
    "cgroups": permissions.cgroups,
    "GPUs": gpus.examine,
    "memory": machine.memory,
    "disk": machine.disks,
    "limits": machine.limits,
    "CPU": machine.cpu,
}


def examine() -> list[Check]:
    """All at once, since a driver or a mount may hang."""
    found: dict[str, list[Check]] = {}
    workers = {topic: SingleFlightWorker(topic) for topic in _EXAMINATIONS}

    def start(topic: str) -> None:
        workers[topic].start(lambda: found.update({topic: _EXAMINATIONS[topic]()}))

    for topic in workers:
        start(topic)
    deadline, checks = time.monotonic() + WITHIN_S, []
    for topic, worker in workers.items():
        worker.wait(max(0.0, deadline - time.monotonic()))
        problem = worker.failure or f"no answer in {WITHIN_S:.0f} s"
        checks += found.get(topic, [Check(topic, "problem", problem, "See dmesg for a driver or a mount that hangs")])
    return checks
