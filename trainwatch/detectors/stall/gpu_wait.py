"""Recognizes a thread that waits for the GPU. It spins inside the driver, so it looks like a call that computes."""

from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.ecosystem.frames import line_has_tag
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.ecosystem.tags import LineTag
from trainwatch.history.gpus import IN_USE_PERCENT, GpuHistory
from trainwatch.history.history import History
from trainwatch.history.processes import Process

# Utilization is the share of time in which any kernel runs, so one that never ends keeps it near 100%.
HUNG_KERNEL_PERCENT = 90
# One reading could be a short burst of work.
READINGS_NEEDED = 2


def synchronizes(suspect: Suspect) -> bool:
    """Decides whether the thread's line waits for the GPU, or reads a tensor that may be on one."""
    return bool(suspect.place and line_has_tag(suspect.place.text, LineTag.GPU_SYNC | LineTag.GPU_READ))


def may_use_gpu(history: History, rank: Process) -> bool:
    """Returns True unless the rank is known to have no GPU, or its GPU is known to be idle."""
    gpus, latest = history.gpus.ours, history.gpus.latest
    own_gpus = [gpu for gpu in gpus if rank.pid in gpu.own_pids] or gpus
    if not own_gpus:
        return bool(history.gpus.unseen or (latest and latest.job_has_cuda))
    return any(gpu.last.busy_percent is None or gpu.last.busy_percent >= IN_USE_PERCENT for gpu in own_gpus)


def as_gpu_wait(graph: WaitGraph, diagnosis: Diagnosis) -> Diagnosis:
    """Restates the diagnosis if the GPU explains it. Once the GPU's queue is full, any call may block."""
    if diagnosis.cause not in ("native_call", "unknown") or not diagnosis.is_stuck:
        return diagnosis
    history, suspect = graph.history, diagnosis.suspect
    second_half = (history.progress.last_at + history.now) / 2
    for gpu in _gpus_that_may_be_blamed(history, suspect.process):
        if symptom := _symptom(gpu, since=second_half):
            return _waits_for(graph, suspect, gpu, symptom)
    return diagnosis


def _gpus_that_may_be_blamed(history: History, process: Process) -> list[GpuHistory]:
    role, gpus = history.processes.role(process), history.gpus.ours
    if role == "rank":
        # A rank's GPU is also fully utilized while it waits for other ranks, so only a lost GPU counts.
        return [gpu for gpu in gpus if process.pid in gpu.own_pids and gpu.silent_since is not None]
    return gpus if role == "main" else []


def _symptom(gpu: GpuHistory, since: float) -> str | None:
    if gpu.silent_since is not None:
        return "the GPU no longer responds"
    percents = [gpu.own_percent(reading) or 0 for t, reading in gpu.readings if t >= since]
    if len(percents) >= READINGS_NEEDED and min(percents) >= HUNG_KERNEL_PERCENT:
        return f"the GPU is at {percents[-1]:.0f}% utilization with work that does not finish"
    return None


def _waits_for(graph: WaitGraph, suspect: Suspect, gpu: GpuHistory, symptom: str) -> Diagnosis:
    evidence = f"It has been in the same call the whole time, and {symptom}."
    if suspect.is_running:
        evidence += " The CPU is busy too, which is normal while the driver waits."
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "gpu_wait", evidence=[evidence], gpu=gpu.last)
    diagnosis.headline = "{who} has waited {for} for " + gpu.last.title
    diagnosis.advice = [nvidia.HUNG_KERNEL_ADVICE]
    if suspect.frames and not graph.is_in_every_step(suspect):
        diagnosis.allow_for_long_work()
    return diagnosis
