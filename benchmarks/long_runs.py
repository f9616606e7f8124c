"""Feeds days of generated records through the watcher's own engine, recorder and snapshots."""

import itertools
import random
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import psutil

from benchmarks.tools import environment_in, scratch
from trainwatch.config.settings import Settings
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.gpus import Gpu, GpuProcess
from trainwatch.model.step_stats import Delay
from trainwatch.model.usage import Headroom, ProcessUsage
from trainwatch.sensors.gpus import GpuSensor
from trainwatch.sensors.memory import READ_DELAYS, MemorySensor
from trainwatch.store.folder import create_run
from trainwatch.store.recording import Recorder
from trainwatch.store.snapshots import write_snapshot
from trainwatch.watch.replay import published
from trainwatch.watch.status_publisher import SNAPSHOT_EVERY_SAMPLES

GB = 10**9
DAY_S = 86400
FIRST_PID = 1000
SETTINGS = Settings()
SAMPLES_IN_A_DAY = int(DAY_S / SETTINGS.sample_interval_s)
SAMPLES_IN_AN_EPOCH = 900


def replay(_tools: Sequence[str]) -> Iterator[str]:
    """Measures the time and memory of `trainwatch replay`."""
    for ranks, workers, days in [(1, 4, 1), (8, 8, 0.1), (8, 8, 1)]:
        with scratch() as folder:
            run = create_run(folder / "run", [])
            recorder = Recorder(run, "bench", SETTINGS.recording.max_size_bytes)
            for batch in itertools.islice(healthy_job(ranks, workers), int(days * SAMPLES_IN_A_DAY)):
                recorder.write(batch)
            yield f"{days} days of {ranks * (1 + workers)} processes: {_timed(folder, 'replay', 'run')}"


def month(_tools: Sequence[str]) -> Iterator[str]:
    """Measures how memory and the recording grow over 30 days, and then the time of `trainwatch report`."""
    with scratch() as folder:
        run = create_run(folder / "run", [])
        job = healthy_job(1, 4)
        this_process = psutil.Process()
        recorder = Recorder(run, "bench", SETTINGS.recording.max_size_bytes)
        (started,) = next(job)
        engine = Engine(started, SETTINGS)
        incidents = 0
        recorder.write([started])
        for day in range(1, 31):
            for _ in range(SAMPLES_IN_A_DAY // SNAPSHOT_EVERY_SAMPLES):
                batch = [record for sample in itertools.islice(job, SNAPSHOT_EVERY_SAMPLES) for record in sample]
                incidents += sum(1 for record in batch for _ in published(engine.feed(record)))
                recorder.write(batch)
            write_snapshot(recorder.folder, engine.snapshot())
            if day in (1, 3, 10, 30):
                size = sum(file.stat().st_size for file in recorder.folder.iterdir())
                usage = f"{this_process.memory_info().rss / 1e6:.1f} MB RSS, {this_process.num_fds()} descriptors"
                yield f"day {day}: {usage}, {size / 1e6:.0f} MB recorded, {incidents} incidents"
        for form in ("text", "html"):
            yield f"report as {form}: {_timed(folder, 'report', '--format', form, 'run')}"


def _timed(folder: Path, *arguments: str) -> str:
    command = ["/usr/bin/time", "--format", "%e s, %M kB", "trainwatch", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment_in(folder), capture_output=True, text=True, check=True)
    return done.stderr.strip()


def healthy_job(ranks: int, workers: int) -> Iterator[list[records.Record]]:
    """Yields the first record, and then each sample's records. Each rank has a GPU, and each epoch new workers."""
    rng = random.Random(1)
    trainers = list(range(FIRST_PID, FIRST_PID + ranks))
    yield [records.Started("run", FIRST_PID, ["python", "train.py"], msgspec.to_builtins(SETTINGS), probe=True)]
    new_pids = itertools.count(FIRST_PID + ranks)
    steps = 0
    cpu_s = dict.fromkeys(trainers, 0.0)
    for number in itertools.count():
        t = (number + 1) * SETTINGS.sample_interval_s
        described = []
        if number % SAMPLES_IN_AN_EPOCH == 0:
            described = [_process(next(new_pids), trainer, ranks) for trainer in trainers for _ in range(workers)]
            cpu_s = {pid: cpu_s[pid] for pid in trainers} | {process.pid: 0.0 for process in described}
            described += [_process(trainer, trainer, ranks) for trainer in trainers if number == 0]
        cpu_s = {pid: round(total + rng.uniform(0.5, 0.6), 2) for pid, total in cpu_s.items()}
        rss = {pid: GB + 4096 * rng.randrange(200) for pid in cpu_s}
        usages = [records.Usage(pid, rng.choice("RS"), cpu_s[pid], rss[pid], 4) for pid in cpu_s]
        lines = [f"step {steps + offset} loss {rng.uniform(1, 2):.4f} lr 0.01" for offset in range(1, 5)]
        steps += len(lines)
        batch: list[records.Record] = [
            records.Sample(usages, described, 400 * GB),
            records.Steps(dict.fromkeys(trainers, steps)),
            records.Output("stdout", lines),
            records.Resources([records.Space("/job", 900 * GB, 2000 * GB)], 60, 1024, 0),
        ]
        if number % MemorySensor.schedule.every_samples == 0:
            usage = [ProcessUsage(pid, rss[pid], 0, 2 * GB, 4, 30, None, steps) for pid in cpu_s]
            batch.append(records.JobUsage(usage, Headroom(None, 500 * GB, 400 * GB)))
        if number % READ_DELAYS.every_samples == 0:
            batch.append(records.Delays([Delay(pid, round(t / 1000, 3), 0, 0) for pid in list(cpu_s)[:16]]))
        if number % GpuSensor.schedule.every_samples == 0:
            batch.append(records.GpuReadings([_gpu(rng, trainer) for trainer in trainers], "570.133"))
        batch.append(records.Tick(t))
        for order, record in enumerate(batch):
            record.t = round(t + order / 1000, 3)
        yield batch


def _process(pid: int, trainer: int, ranks: int) -> records.ProcessInfo:
    rank, world = (trainer - FIRST_PID, ranks) if ranks > 1 else (None, None)
    parent, name = (1, "python") if pid == trainer else (trainer, "pt_data_worker")
    command = ("python", "train.py")
    return records.ProcessInfo(pid, pid, parent, FIRST_PID, name, command, True, "torch", rank, pid != trainer, world)


def _gpu(rng: random.Random, trainer: int) -> Gpu:
    readings = {"busy_percent": rng.randint(90, 100), "power_w": rng.randint(600, 690), "temperature_c": 70}
    memory = {"used_bytes": 60 * GB, "total_bytes": 80 * GB, "processes": (GpuProcess(trainer, 59 * GB),)}
    return Gpu(f"GPU-{trainer:032x}", "NVIDIA H100", trainer - FIRST_PID, clock_mhz=1980, **readings, **memory)
