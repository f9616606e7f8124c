"""Measures the CPU and memory of a tool's own processes, and the size of trainwatch's recording."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.tools import JOB, command_for, failure, running, scratch
from trainwatch.store.incidents import incidents_of, read_incident
from trainwatch.store.recording import Recorder, read_recording, recordings_of

STANDIN = Path(__file__).parent.parent / "tests" / "nvml-standin"
RANKS, WORKERS, STEP_S = 8, 8, 0.5
# These durations trade the length of the benchmark against the noise in its figures.
SETTLE_S = 10
PEER_S = 40
LEARNING_S = 290  # In this time trainwatch takes its first stack dumps and its profiles of the healthy job.
STEADY_S = 300  # This includes one routine stack dump.
SCALING_S = 40

# These processes wake and use memory as workers do, but are small enough for there to be hundreds.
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
    """Measures each tool beside a job with several ranks and DataLoader workers."""
    for tool in tools:
        command = command_for(tool, [JOB, tool, str(STEP_S), str(10**9), str(WORKERS)], RANKS)
        with _watchers_of(command, RANKS) as (watchers, folder):
            if tool != "trainwatch":
                yield f"{tool}: {_cost(watchers, PEER_S)}"
                continue
            yield from _costs_of_trainwatch(watchers, folder)


def gpus(_tools: Sequence[str]) -> Iterator[str]:
    """Measures the same with a GPU for each rank, and so with the NVML reader. That includes the stand-in's work."""
    with scratch() as driver:
        subprocess.run([STANDIN / "build", driver], check=True, stdout=subprocess.DEVNULL)
        state = driver / "state"
        state.write_text("".join(f"[gpu {rank}]\n" for rank in range(RANKS)))
        command = command_for("trainwatch", [JOB, "trainwatch", str(STEP_S), str(10**9), str(WORKERS)], RANKS)
        command[:0] = ["env", f"LD_LIBRARY_PATH={driver}", f"NVML_STANDIN_STATE={state}"]

        def use_gpus(pids: Sequence[int]) -> None:
            busy = (f"[gpu {index}]\nutil = 95\nprocess = {pid} 14000 95\n" for index, pid in enumerate(pids))
            (driver / "draft").write_text("".join(busy))
            (driver / "draft").replace(state)

        with _watchers_of(command, RANKS, once_started=use_gpus) as (watchers, folder):
            readers = [watcher for watcher in watchers if "nvml_reader" in " ".join(watcher.cmdline())]
            if not readers:
                raise SystemExit("The figures would not be those of a job on GPUs: there is no NVML reader.")
            yield from _costs_of_trainwatch(watchers, folder)
            yield f"of that, the NVML reader: {_cost(readers, PEER_S)}"


def _costs_of_trainwatch(watchers: list[psutil.Process], folder: Path) -> Iterator[str]:
    yield f"trainwatch, from its start until the job has trained for {SETTLE_S} s: {_cpu_s(watchers):.2f} s of CPU"
    yield f"trainwatch, while it learns the job: {_cost(watchers, LEARNING_S)}"
    yield f"trainwatch: {_cost(watchers, STEADY_S)}"
    yield f"trainwatch records {_recorded_per_day(folder, STEADY_S) / 1e6:.1f} MB a day"


def scaling(_tools: Sequence[str]) -> Iterator[str]:
    """Measures how the cost grows with the number of processes."""
    for count in (72, 720):
        with _watchers_of(command_for("trainwatch", ["-c", MANY, str(count)]), 1) as (watchers, _):
            yield f"{count} small processes: {_cost(watchers, SCALING_S)}"


def hour(_tools: Sequence[str]) -> Iterator[str]:
    """Checks for leaks over an hour under the `quick` preset, which takes as many samples as eight default hours."""
    command = command_for("trainwatch", [JOB, "trainwatch", "0.1", str(10**9), "2"])
    command[2:2] = ["--preset", "quick"]
    with _watchers_of(command, 1, allows_incidents=True) as (watchers, folder):
        began = time.monotonic()
        for minutes in (5, 15, 30, 45, 60):
            time.sleep(began + 60 * minutes - time.monotonic())
            memory = sum(watcher.memory_info().rss for watcher in watchers)
            fds = sum(watcher.num_fds() for watcher in watchers)
            incidents = [read_incident(path)[0] for path in incidents_of(folder / "run")]
            causes = [f"{incident.kind}.{incident.cause}" for incident in incidents]
            yield f"{minutes} min: {memory / 1e6:.1f} MB RSS, {fds} descriptors, incidents: {causes}"


@contextlib.contextmanager
def _watchers_of(
    command: list[str],
    ranks: int,
    allows_incidents: bool = False,
    once_started: Callable[[Sequence[int]], None] = lambda pids: None,
) -> Iterator[tuple[list[psutil.Process], Path]]:
    """Runs the command, and yields its folder and every process that the bare job would not have."""
    with scratch() as folder, running(command, folder) as root:
        while sum(bool(pid_file.read_text()) for pid_file in folder.glob("rank-*.pid")) < ranks:
            if root.poll() is not None:
                raise failure(command, folder)
            time.sleep(0.5)
        trainers = [psutil.Process(int(pid_file.read_text())) for pid_file in folder.glob("rank-*.pid")]
        once_started([trainer.pid for trainer in trainers])
        time.sleep(SETTLE_S)
        workers = [
            child for trainer in trainers for child in trainer.children() if child.cmdline() == trainer.cmdline()
        ]
        job = {*trainers, *workers, *([trainers[0].parent()] if ranks > 1 else [])}
        short_lived = {child for child in root.children(recursive=True) if _is_short_lived(child)}
        yield list({root, *root.children(recursive=True)} - job - short_lived), folder
        if not allows_incidents and (files := list(folder.glob("run/incidents/*.json"))):
            raise SystemExit(f"The figures are not those of a healthy job: {files[0].read_text()[:1500]}")


def _is_short_lived(process: psutil.Process) -> bool:
    """Recognizes py-spy, whose CPU time is counted as its parent's once it has ended."""
    try:
        return process.name() == "py-spy"
    except psutil.NoSuchProcess:
        return True


def _cpu_s(watchers: list[psutil.Process]) -> float:
    """Includes their children that have ended."""
    return sum(sum(watcher.cpu_times()[:4]) for watcher in watchers)


def _cost(watchers: list[psutil.Process], seconds: int) -> str:
    before = _cpu_s(watchers)
    time.sleep(seconds)
    share = (_cpu_s(watchers) - before) / seconds
    memory = sum(watcher.memory_full_info().pss for watcher in watchers)
    return f"{share:.2%} of a core, {memory / 1e6:.1f} MB PSS in {len(watchers)} processes"


def _recorded_per_day(folder: Path, seconds: int) -> float:
    """Extrapolates the bytes per day from the last records, compressed as a full segment would be."""
    records = list(read_recording(recordings_of(folder / "run")[0])[1])
    recorder = Recorder(folder / "packed", "bench", 10**9)
    recorder.write([record for record in records if record.t > records[-1].t - seconds])
    recorder.close()
    return sum(file.stat().st_size for file in recorder.folder.iterdir()) * 86400 / seconds
