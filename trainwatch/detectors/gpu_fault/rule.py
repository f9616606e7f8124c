"""A card of the job's is faulty, or rests while the job goes on."""

from trainwatch.history.gpus import GpuHistory
from trainwatch.history.history import History
from trainwatch.model.gpus import HW_SLOWDOWN, HW_THERMAL, Gpu
from trainwatch.model.kinds import GpuFaultCause, GpuIdleCause

# They follow from another error or from Ctrl-C, or ask for nothing.
HARMLESS_XIDS = {43, 45, 63, 92}
LASTING_SHARE = 0.8
SOFT_THROTTLE_BELOW = 0.5  # of the card's top clock
IDLE_BELOW_PERCENT = 10
RESTS_BELOW_PERCENT = 40
IN_USE_AGAIN_PERCENT = 50


def fault_of(history: History, gpu: GpuHistory, since: float) -> GpuFaultCause | None:
    """`since` is when its last episode ended."""
    settings = history.settings
    silent_s = history.now - gpu.silent_since if gpu.silent_since is not None else -1.0
    has_xid = any(t > since and xid not in HARMLESS_XIDS for t, xid in gpu.xids)
    if silent_s >= (settings.sample_interval_s * (not has_xid) if gpu.last.lost else settings.stall.after_s):
        return "lost"
    if has_xid:
        return "xid"
    if gpu.ecc_rose_at is not None and gpu.ecc_rose_at > since:
        return "ecc"
    if throttled_for(gpu.last) is None:
        return None
    reasons = [throttled_for(each) for each in gpu.since(history.now - settings.speed.hold_s)]
    reason = reasons[-1] if len(reasons) >= 3 and reasons[0] else None
    if reason is None or sum(each is not None for each in reasons) < LASTING_SHARE * len(reasons):
        return None
    return "thermal" if reason == "heat" else "power"


def throttled_for(gpu: Gpu) -> str | None:
    """Many a card runs at its thermal target by design, with clocks a little lower."""
    if (gpu.reasons or 0) & (HW_SLOWDOWN | HW_THERMAL) or gpu.throttled_for == "power":
        return gpu.throttled_for
    is_far_down = gpu.clock_mhz and gpu.max_clock_mhz and gpu.clock_mhz < SOFT_THROTTLE_BELOW * gpu.max_clock_mhz
    return gpu.throttled_for if is_far_down and (gpu.busy_percent or 0) >= RESTS_BELOW_PERCENT else None


def is_clear(history: History, gpu: GpuHistory) -> bool:
    readings = gpu.since(history.now - history.settings.speed.hold_s)
    return bool(readings) and not any(throttled_for(each) or each.lost or each.stuck_in for each in readings)


def busiest_percent(history: History, seconds: float) -> float | None:
    """The mean of the job's busiest card. None if any cannot say."""
    means = [each.mean_percent(history.now - seconds) for each in history.gpus.ours]
    return None if not means or None in means else max(filter(None, means), default=0.0)


def is_in_use(history: History) -> bool:
    return (busiest_percent(history, history.settings.speed.hold_s) or 0) >= IN_USE_AGAIN_PERCENT


def idleness(history: History) -> GpuIdleCause | None:
    """The cause that a profile may bear out."""
    hold_s, progress, gpus = history.settings.speed.hold_s, history.progress, history.gpus
    if history.now - progress.last_at > hold_s / 2 or not history.is_training:
        return None
    if not gpus.ours:
        return "gpu_unused" if _is_unused(history) else None
    if (gpus.ours[0].mean_percent(history.now - hold_s) or 0) >= RESTS_BELOW_PERCENT:
        return None  # the usual case, with no look at the other cards
    percent = busiest_percent(history, hold_s)
    if percent is None or percent >= RESTS_BELOW_PERCENT:
        return None
    phase = history.step_times.phase
    if history.now - history.trained_at <= max(hold_s / 2, 2 * progress.long_gap_s):
        return "input_pipeline" if phase and phase.baseline else None
    was_in_use = any(each.busy_s >= hold_s / 2 for each in gpus.ours)
    longer = busiest_percent(history, 1.5 * hold_s)
    return "cpu_phase" if was_in_use and longer is not None and max(longer, percent) < IDLE_BELOW_PERCENT else None


def _is_unused(history: History) -> bool:
    gpus, phase = history.gpus, history.step_times.phase
    if not (
        gpus.latest and phase and phase.baseline and any(each.info.framework for each in history.processes.trainers())
    ):
        return False
    visible = [each for each in gpus.all.values() if each.last.visible and not (each.last.lost or each.last.stuck_in)]
    if gpus.latest.job_has_cuda or not visible or any(each.has_changed for each in gpus.all.values()):
        return False
    # Without a reading from before the job, any program on a card could be the job under another pid.
    return gpus.saw_before or not any(each.neighbours() or each.last.processes is None for each in visible)
