"""Decides whether a job that shows no steps is at work. Whether that work is a stall is for the detector to say."""

from collections.abc import Sequence

from trainwatch.detectors.stall import rule as stall_rule
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model.incident import Incident

# Work of one moment must not come and go from one status to the next.
RECENT_SAMPLES = 4
# A step is due after this many of the usual gaps between two steps.
DUE_AFTER_GAPS = 2
# A library's threads that only poll take a few percent of a core.
BUSY_FROM_CORES = 0.1
# A stack that moves is dumped four times within the time that makes a stall, so this allows for one late dump.
MOTION_LASTS_SHARE_OF_LIMIT = 0.5


def is_working_without_steps(history: History, open_incidents: Sequence[Incident]) -> bool:
    if is_halted(history, open_incidents):
        return False
    progress, now = history.progress, history.now
    recent_s = RECENT_SAMPLES * history.settings.sample_interval_s
    if history.trained_at >= 0 and now - history.trained_at <= max(recent_s, DUE_AFTER_GAPS * progress.long_gap_s):
        return False
    has_counted = progress.stepped_at is not None and now - progress.stepped_at <= recent_s
    motion_s = MOTION_LASTS_SHARE_OF_LIMIT * stall_rule.permanent_limit_s(history)
    has_moved = progress.moved_at > (progress.stepped_at or 0.0) and now - progress.moved_at <= motion_s
    computes = any(_computes(process, since=now - recent_s) for process in history.processes.live.values())
    # What a job writes where it cannot be read may well be its steps.
    prints_unread = history.last_checkpoint.is_job_writing and not history.output.last_lines
    return has_counted or has_moved or prints_unread or computes


def _computes(process: Process, since: float) -> bool:
    """On an overloaded machine a process that is always ready to run may get little of the CPU."""
    states = [usage.state for t, usage in process.recent if t >= since]
    return process.cpu_share(since) >= BUSY_FROM_CORES or (len(states) > 1 and set(states) == {"R"})


def is_halted(history: History, open_incidents: Sequence[Incident]) -> bool:
    """Says whether the job has stalled, crashed, been suspended or ended."""
    has_fault = any(incident.kind in ("stall", "crash") for incident in open_incidents)
    return has_fault or bool(history.processes.paused) or not history.processes.live
