"""Says what the watcher never saw, so that a run with no incident is not taken for one that was checked."""

from collections.abc import Sequence

from trainwatch.history.history import History
from trainwatch.model.incident import Incident
from trainwatch.model.snapshot import BlindSpot

_WITHOUT = {
    "loss": "NaN and divergence were not checked",
    "step or loss": "slowdowns, NaN and divergence were not checked",
}
_ONLY_NAN = "No loss was printed or logged, so it was checked for NaN but not for divergence."
_PRINT = 'Print lines such as "step 10 loss 0.52"'
_OTHER_FORMAT = "For another format, set output.pattern."


def blind_spot(history: History, open_incidents: Sequence[Incident]) -> BlindSpot | None:
    """Returns None if steps and a loss were seen, or if this watcher could not be expected to see them."""
    losses, peers = history.output.losses, history.peers
    saw_step = bool(history.step_counters.latest_best or history.optimizer_steps.total or losses.count)
    saw_step |= losses.position.step is not None or losses.position.epoch is not None
    # A job may print its epoch, and make its first step, before it prints a loss.
    is_at_start = not history.step_s and history.most_optimizer_steps <= 1
    has_crashed_at_start = is_at_start and any(incident.kind == "crash" for incident in open_incidents)
    # Often only rank 0 prints, and its watcher speaks for the job.
    leaves_it_to_rank_0 = peers.has_ranks_elsewhere and 0 not in peers.pids
    if losses.count or has_crashed_at_start or leaves_it_to_rank_0:
        return None
    missing = "loss" if saw_step else "step or loss"
    trackers = "TensorBoard, W&B or MLflow" if history.started.probe else "TensorBoard"
    return BlindSpot(
        missing=missing.split(" or "),
        text=_ONLY_NAN if history.nans.are_losses_read else f"No {missing} was seen, so {_WITHOUT[missing]}.",
        fix=f"{_PRINT}, or log the loss to {trackers}. {_OTHER_FORMAT}",
    )
