"""What a tool's own processes take while they watch, and what trainwatch records."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.tools import JOB, command_for, failure, running, scratch
from trainwatch.store.incidents import incidents_of, read_incident
from trainwatch.store.recording import Recorder, read_recording, recordings_of

RANKS, WORKERS, STEP_S = 8, 8, 0.5
SETTLE_S = 10
PEER_S = 40
LEARNING_S = 150  # trainwatch takes its looks and its profile of the healthy job
STEADY_S = 300  # one routine look falls in this
SCALING_S = 40

# Processes that wake and use memory as workers do, but are small enough for there to be hundreds.
MANY = """
import itertools, os, random, sys, time
for _ in range(int(sys.argv[1]) - 1):
    if os.fork() == 0:
        while True:
            kept = b"x" * random.randint(1, 10**6)
            time.sleep(1 + random.random())
open("rank-0.pid", "w").write(str(os.getpid()))
for step in itertools.count():
    print("step", step, "loss", random.random())
    time.sleep(0.5)
"""


def watching(tools: Sequence[str]) -> Iterator[str]:
    for tool in tools:
        command = command_for(tool, [JOB, tool, str(STEP_S), str(10**9), str(WORKERS)], RANKS)
        with _watchers_of(command, RANKS) as (watchers, folder):
            if tool != "trainwatch":
                yield f"{tool}: {_cost(watchers, PEER_S)}"
                continue
            yield f"{tool}, while it learns the job: {_cost(watchers, LEARNING_S)}"
            yield f"{tool}: {_cost(watchers, STEADY_S)}"
            yield f"{tool} records {_recorded_per_day(folder, STEADY_S) / 1e6:.1f} MB a day"


def scaling(_tools: Sequence[str]) -> Iterator[str]:
    for count in (72, 720):
        with _watchers_of(command_for("trainwatch", ["-c", MANY, str(count)]), 1) as (watchers, _):
            yield f"{count} small processes: {_cost(watchers, SCALING_S)}"


def hour(_tools: Sequence[str]) -> Iterator[str]:
    """Under `quick` it takes as many samples as eight hours do by default."""
    command = command_for("trainwatch", [JOB, "trainwatch", "0.1", str(10**9), "2"])
    command[2:2] = ["--preset", "quick"]
    with _watchers_of(command, 1, may_alarm=True) as (watchers, folder):
        began = time.monotonic()
        for minutes in (5, 15, 30, 45, 60):
            time.sleep(began + 60 * minutes - time.monotonic())
            memory, fds = sum(each.memory_info().rss for each in watchers), sum(each.num_fds() for each in watchers)
            incidents = [read_incident(each)[0] for each in incidents_of(folder / "run")]
            alarms = [f"{each.kind}.{each.cause}" for each in incidents]
            yield f"{minutes} min: {memory / 1e6:.1f} MB RSS, {fds} descriptors, alarms: {alarms}"


@contextlib.contextmanager
def _watchers_of(
    command: list[str], ranks: int, may_alarm: bool = False
) -> Iterator[tuple[list[psutil.Process], Path]]:
    """Every process that the bare job would not have."""
    with scratch() as folder, running(command, folder) as root:
        while len(list(folder.glob("rank-*.pid"))) < ranks:
            if root.poll() is not None:
                raise failure(command, folder)
            time.sleep(0.5)
        time.sleep(SETTLE_S)
        trainers = [psutil.Process(int(each.read_text())) for each in folder.glob("rank-*.pid")]
        workers = [each for trainer in trainers for each in trainer.children() if each.cmdline() == trainer.cmdline()]
        job = {*trainers, *workers, *([trainers[0].parent()] if ranks > 1 else [])}
        passing = {each for each in root.children(recursive=True) if _is_passing(each)}
        yield list({root, *root.children(recursive=True)} - job - passing), folder
        if not may_alarm and (alarms := list(folder.glob("run/incidents/*.json"))):
            raise SystemExit(f"The figures are not those of a healthy job: {alarms[0].read_text()[:1500]}")


def _is_passing(process: psutil.Process) -> bool:
    """py-spy's time is counted as its parent's, once it has ended."""
    try:
        return process.name() == "py-spy"
    except psutil.NoSuchProcess:
        return True


def _cost(watchers: list[psutil.Process], seconds: int) -> str:
    def cpu_s() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in watchers)

    before = cpu_s()
    time.sleep(seconds)
    share, memory = (cpu_s() - before) / seconds, sum(each.memory_full_info().pss for each in watchers)
    return f"{share:.2%} of a core, {memory / 1e6:.0f} MB PSS in {len(watchers)} processes"


def _recorded_per_day(folder: Path, seconds: int) -> float:
    """The last records, packed as a full segment would be."""
    records = list(read_recording(recordings_of(folder / "run")[0])[1])
    recorder = Recorder(folder / "packed", "bench", 10**9)
    recorder.write([each for each in records if each.t > records[-1].t - seconds])
    recorder.close()
    return sum(each.stat().st_size for each in recorder.folder.iterdir()) * 86400 / seconds
