"""A thread that waits for the GPU. It spins inside the driver, so from the host it looks like a call that computes."""

from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.ecosystem.frames import line_has_tag
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.ecosystem.tags import LineTag
from trainwatch.history.gpus import IN_USE_PERCENT, GpuHistory
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.step_frames import Patience

BUSY_FROM_PERCENT = 90
FEWEST_READINGS = 2


def synchronises(suspect: Suspect) -> bool:
    return bool(suspect.place and line_has_tag(suspect.place.text, LineTag.GPU_SYNC | LineTag.GPU_READ))


def may_use_gpu(history: History, rank: Process) -> bool:
    """Unless its card is known to rest."""
    gpus, latest = history.gpus.ours, history.gpus.latest
    own = [each for each in gpus if rank.pid in each.own_pids] or gpus
    if not own:
        return bool(history.gpus.unseen or (latest and latest.job_has_cuda))
    return any(each.last.busy_percent is None or each.last.busy_percent >= IN_USE_PERCENT for each in own)


def as_gpu_wait(graph: WaitGraph, diagnosis: Diagnosis) -> Diagnosis:
    """Any call may be the one that waits, once the card's queue is full. What tells is the card."""
    history, suspect = graph.history, diagnosis.suspect
    if diagnosis.cause not in ("native_call", "unknown") or diagnosis.blame not in (Blame.GUILTY, Blame.UNCLEAR):
        return diagnosis
    role, gpus = history.processes.role(suspect.process), history.gpus.ours
    if role == "rank":  # its card is busy too while it waits for the others
        gpus = [each for each in gpus if suspect.process.pid in each.own_pids and each.silent_since is not None]
    elif role != "main":
        return diagnosis
    since = (history.progress.last_at + history.now) / 2
    for each in gpus:
        if why := _holds_up(each, since):
            spins = " The CPU is busy meanwhile, as it is when the driver waits." if suspect.runs else ""
            wait = Diagnosis(
                Blame.GUILTY, suspect, "gpu_wait", f"has waited {{for}} for {each.last.title}", gpu=each.last
            )
            wait.why = [f"It has been in the same call throughout, and {why}.{spins}"]
            wait.advice = [nvidia.HUNG_KERNEL_ADVICE]
            if suspect.frames and not graph.is_in_every_step(suspect):
                wait.patience, wait.confidence = Patience.NEW_WORK, "medium"
            return wait
    return diagnosis


def _holds_up(gpu: GpuHistory, since: float) -> str | None:
    if gpu.silent_since is not None:
        return "the card no longer answers"
    percents = [gpu.own_percent(each) for t, each in gpu.readings if t >= since]
    if len(percents) >= FEWEST_READINGS and all((each or 0) >= BUSY_FROM_PERCENT for each in percents):
        return f"the card has been {percents[-1]:.0f}% busy with work that does not finish"
    return None
