"""Decides whether a node that has stopped responding is the reason why the job stopped."""

from trainwatch.history.history import History
from trainwatch.model.peers import Silence

# The intervals are those between two digests. A node's last digest may be one interval older than its failure, and may
# be read two intervals after it. Both limits have some room for a late write.
INTERVALS_BEFORE_STOP = 1.5
INTERVALS_AFTER_STOP = 3
STEPS_BEFORE_STOP = 2  # The other ranks may finish the work that they have begun before they block.
CRASH_WINDOW_SHARE = 0.25  # A node that fails slowly may stop training a while before it stops writing.


def find_lost_node(history: History) -> Silence | None:
    """Returns a watcher that stopped responding at the time when the job stopped making progress.

    If the job made progress after that, only the watcher has died, and its node is not lost.
    """
    news, progress, settings = history.peers.news, history.progress, history.settings
    if news is None or history.peers.overview(history.now) is None:
        return None
    step_s = progress.usual_step_s or 0.0
    before_s = INTERVALS_BEFORE_STOP * news.interval_s + settings.sample_interval_s + STEPS_BEFORE_STOP * step_s
    after_s = (
        INTERVALS_AFTER_STOP * news.interval_s + progress.long_gap_s + CRASH_WINDOW_SHARE * settings.crash.window_s
    )
    job_stopped_at = max(progress.stepped_at or 0.0, progress.moved_at)
    for silence in news.overview.silent:
        last_heard_at = news.t - silence.seconds
        if -before_s <= last_heard_at - job_stopped_at <= after_s:
            return silence
    return None
