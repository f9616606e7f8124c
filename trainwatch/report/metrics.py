"""The latest snapshot as Prometheus metrics. Loaded only when asked for."""

import os
from collections.abc import Iterator

import prometheus_client
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from trainwatch.model.kinds import KINDS
from trainwatch.model.snapshot import Snapshot
from trainwatch.parse.commands import script
from trainwatch.report.plain import plain

_Samples = list[tuple[dict[str, str], float | str | None]]


class Metrics(Collector):
    def __init__(self) -> None:
        self.latest: Snapshot | None = None
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)

    def serve(self, host: str, port: int) -> None:
        prometheus_client.start_http_server(port, host, self._registry)

    def write(self, path: str) -> None:
        """Raises OSError. The file is replaced whole, so it must hold nothing but what trainwatch wrote before."""
        path = os.path.realpath(path)
        if os.path.exists(path) and not _holds_our_metrics(path):
            raise FileExistsError("it holds something other than trainwatch's metrics, and is left as it is")
        prometheus_client.write_to_textfile(path, self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (now := self.latest) is None:
            return
        job = {"script": script(now.job.command), "job_id": now.job.job_id or ""}
        for name, rank_diagnosis, samples in _figures(now):
            family = GaugeMetricFamily(f"trainwatch_{name}", rank_diagnosis)
            for labels, value in samples:
                if value is not None:
                    family.add_sample(family.name, {k: plain(v)[:200] for k, v in (job | labels).items()}, float(value))
            if family.samples:
                yield family


def _holds_our_metrics(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return all(line.startswith((b"# HELP trainwatch_", b"# TYPE trainwatch_", b"trainwatch_")) for line in file)


def _figures(now: Snapshot) -> list[tuple[str, str, _Samples]]:
    gpus = [({"gpu": each.uuid}, each) for each in now.gpus]
    are_open = [each.kind for each in now.open_incidents]
    return [
        ("running", "1 until the job has ended.", [({}, now.ending is None)]),
        ("updated_timestamp_seconds", "When these figures were taken.", [({}, now.unix_time)]),
        ("restarts", "How often trainwatch has started the job again.", [({}, now.restarts)]),
        ("step", "The last training step.", [({}, now.step)]),
        ("loss", "The last training loss.", [({}, now.loss)]),
        ("step_duration_seconds", "How long a step takes of late.", [({}, now.step_s)]),
        ("since_progress_seconds", "How long ago the job last got further.", [({}, now.quiet_s)]),
        ("memory_bytes", "The private memory of all its processes.", [({}, now.memory_bytes)]),
        ("processes", "How many processes it has.", [({}, now.process_count)]),
        ("open_incidents", "Open incidents of each kind.", [({"kind": kind}, are_open.count(kind)) for kind in KINDS]),
        ("failing_sensors", "How many sensors do not work.", [({}, len(now.failing_sensors))]),
        (
            "gpu_busy_ratio",
            "How busy each of its cards is.",
            [(n, c.busy_percent and c.busy_percent / 100) for n, c in gpus],
        ),
        ("gpu_memory_bytes", "The memory in use on each card.", [(labels, gpu.used_bytes) for labels, gpu in gpus]),
        ("gpu_temperature_celsius", "Of each card.", [(labels, gpu.temperature_c) for labels, gpu in gpus]),
    ]
