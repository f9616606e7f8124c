"""Exports the latest snapshot as Prometheus metrics. It is imported only on request, since it needs an extra."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import prometheus_client
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from trainwatch.model.kinds import FAULT_KINDS
from trainwatch.model.snapshot import Snapshot
from trainwatch.parse.commands import script
from trainwatch.report.plain import plain

# Labels come from the job's command line, which may be of any length, and every sample repeats them.
MAX_LABEL_CHARS = 200


class _Gauge(NamedTuple):
    name: str
    help: str
    value: float | str | None
    labels: dict[str, str] | None = None


class Metrics(Collector):
    """Serves or writes the metrics of whichever snapshot is in `latest`."""

    def __init__(self) -> None:
        self.latest: Snapshot | None = None
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(self)

    def serve(self, host: str, port: int) -> None:
        prometheus_client.start_http_server(port, host, self._registry)

    def write(self, path: str) -> None:
        """Replaces the file. Raises OSError if that fails, or if the file holds anything but trainwatch's metrics."""
        path = os.path.realpath(path)
        if os.path.exists(path) and not _holds_our_metrics(path):
            raise FileExistsError("it holds something other than trainwatch's metrics, so it was not overwritten")
        prometheus_client.write_to_textfile(path, self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = self.latest
        if now is None:
            return
        job_labels = {"script": script(now.job.command), "job_id": now.job.job_id or ""}
        families: dict[str, GaugeMetricFamily] = {}
        for gauge in _gauges(now):
            if gauge.value is None:
                continue
            name = f"trainwatch_{gauge.name}"
            labels = job_labels | (gauge.labels or {})
            escaped = {label: plain(text)[:MAX_LABEL_CHARS] for label, text in labels.items()}
            family = families.setdefault(name, GaugeMetricFamily(name, gauge.help))
            family.add_sample(name, escaped, float(gauge.value))
        yield from families.values()


def _holds_our_metrics(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return all(line.startswith((b"# HELP trainwatch_", b"# TYPE trainwatch_", b"trainwatch_")) for line in file)


def _gauges(now: Snapshot) -> Iterator[_Gauge]:
    yield _Gauge("running", "1 while the job runs, 0 after it has ended.", now.ending is None)
    yield _Gauge("updated_timestamp_seconds", "Unix time at which these metrics were sampled.", now.unix_time)
    yield _Gauge("restarts", "Number of times that trainwatch has restarted the job.", now.restarts)
    yield _Gauge("step", "Latest training step.", now.step)
    yield _Gauge("planned_steps", "Step at which the run will end.", now.total_steps)
    yield _Gauge("done_ratio", "Share of the run that is done, from 0 to 1.", now.share_done)
    yield _Gauge("remaining_seconds", "Estimated time until the run ends.", now.remaining_s)
    yield _Gauge("learning_rate", "Latest learning rate.", now.learning_rate)
    yield _Gauge("gradient_norm", "Latest gradient norm.", now.gradient_norm)
    for name, value in now.validation.items():
        yield _Gauge("validation", "Latest value of each validation metric.", value, {"metric": name})
    if saved := now.last_checkpoint:
        written_at = now.unix_time - saved.age_s
        yield _Gauge("checkpoint_timestamp_seconds", "Unix time at which the last checkpoint was written.", written_at)
    yield _Gauge("loss", "Latest training loss.", now.loss)
    yield _Gauge("step_duration_seconds", "Recent step time.", now.step_s)
    yield _Gauge("since_progress_seconds", "Time since the job last made progress.", now.quiet_s)
    yield _Gauge("memory_bytes", "Private memory of all the job's processes.", now.memory_bytes)
    yield _Gauge("processes", "Number of processes in the job.", now.process_count)
    open_kinds = [incident.kind for incident in now.open_incidents]
    for kind in FAULT_KINDS:
        yield _Gauge("open_incidents", "Number of open incidents, by kind.", open_kinds.count(kind), {"kind": kind})
    yield _Gauge("failing_sensors", "Number of trainwatch's sensors that are failing.", len(now.failing_sensors))
    for gpu in now.gpus:
        labels = {"gpu": gpu.uuid}
        utilization = None if gpu.busy_percent is None else gpu.busy_percent / 100
        yield _Gauge("gpu_busy_ratio", "GPU utilization, from 0 to 1.", utilization, labels)
        yield _Gauge("gpu_memory_bytes", "GPU memory in use.", gpu.used_bytes, labels)
        yield _Gauge("gpu_temperature_celsius", "GPU temperature.", gpu.temperature_c, labels)
