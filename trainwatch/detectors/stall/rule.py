"""A stall is a lack of progress that has lasted too long."""

from trainwatch.history.history import History
from trainwatch.history.step_frames import Patience
from trainwatch.model.stacks import Frame

# Of a pause that the job has come back from before.
MARGIN = 2.0


def quiet_s(history: History) -> float:
    return history.now - history.progress.last_at


def usual_limit_s(history: History) -> float:
    settings, progress = history.settings.stall, history.progress
    steps_s = settings.usual_steps * (progress.usual_step_s or 0.0)
    return max(settings.after_s, steps_s, min(MARGIN * progress.long_gap_s, settings.new_work_s))


def limit_s(history: History, patience: Patience, place: Frame | None = None) -> float:
    settings, progress = history.settings.stall, history.progress
    usual_s = usual_limit_s(history)
    if patience is Patience.NONE:
        # The only counter may be the epoch, and ten of those are too long to wait for what cannot end.
        return min(usual_s, max(settings.after_s, settings.new_work_s))
    limits = [
        usual_s,
        MARGIN * progress.block_gap_s,
        MARGIN * history.step_frames.longest_stay_s(place) if place else 0.0,
    ]
    attached = history.started.mode == "attach"
    # Whoever attaches has done the waiting already, unless the job has been seen to work since.
    stuck_already = attached and progress.last_at < settings.after_s / 4 and progress.stepped_at is None
    if patience is Patience.NEW_WORK and not stuck_already:
        limits.append(settings.new_work_s)
    is_under_way = progress.training or progress.trains_elsewhere or progress.midway or attached
    if (patience is Patience.START_UP and not stuck_already) or not is_under_way:
        limits.append(settings.at_start_s)
    return max(limits)
