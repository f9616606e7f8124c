"""Reports a rank that is slower than the rest from the start, when there is no faster baseline to compare with.

It stays quiet for evaluation and checkpoints on one rank, for a different slow rank in each step, and for ranks with
different roles. It judges once, when the profiles of `bottleneck.after` are complete.
"""

from collections import defaultdict
from collections.abc import Sequence

from trainwatch.cluster.merge import merge
from trainwatch.detectors.bottleneck.survey import WARM_UP_WINDOWS, Survey
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import Cleared, Firing, Signals, TrackedIncident
from trainwatch.detectors.slowdown import rule
from trainwatch.detectors.slowdown.comparison import is_users_work, trainer_profile
from trainwatch.detectors.slowdown.explain_lag import WorkersWork, extra_work, work_of, write_incident
from trainwatch.detectors.slowdown.rank_shares import Lag, lag_in, shares_of
from trainwatch.history.feedback import EarlyShares
from trainwatch.history.history import History
from trainwatch.history.phase_profiles import Window
from trainwatch.history.step_times import step_time
from trainwatch.model import records
from trainwatch.model.kinds import IncidentType

KEY = "from the start"
# Steps that have been slower than their baseline for this share of `speed.hold` are left to the usual rule.
BECAME_SLOWER_AFTER_SHARE = 1 / 3
# The other nodes began their profiles at about the same time. They get this many times `speed.hold` to end theirs.
SHARED_FOR_HOLDS = 2
# Two stretches are alike if they spend this share of their time in the same way. A new wait of a quarter fails that.
ALIKE_FROM_SHARE = 0.76
_TAKE_ITS_PLACE = (IncidentType("stall"), IncidentType("crash"), IncidentType("slowdown"))


def windows_with_all_ranks(windows: Sequence[Window]) -> list[Window]:
    """Returns the profiles that are of the same ranks as the fullest one."""
    ranks = max((window.ranks.keys() for window in windows), key=len, default=None)
    return [window for window in windows if ranks and window.ranks.keys() == ranks]


def local_lag(history: History, windows: Sequence[Window]) -> Lag | None:
    """Compares only the ranks on this node."""
    digest = history.peers.digest(0.0)
    digest.shares = [shares_of(history, windows, rank) for rank in windows[-1].ranks] if windows else []
    imbalance = merge({"": digest}).imbalance
    return lag_in(history, windows, imbalance) if imbalance else None


def _was_so_from_the_start(history: History) -> bool:
    """Decides whether the first rank spends its time as it did in the earlier profiles, which are of it alone.

    If not, the ranks were compared during something that passes, such as a long evaluation on one of them.
    """
    windows = list(history.phase_profiles.windows)[WARM_UP_WINDOWS:]
    half = len(windows) // 2
    if not half:
        return False
    early, late = (_shares_by_function(Survey(history, part)) for part in (windows[:half], windows[half:]))
    return sum(min(share, late[function]) for function, share in early.items()) >= ALIKE_FROM_SHARE


def _shares_by_function(survey: Survey) -> dict[tuple[str, str], float]:
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for part in survey.slices():
        shares[part.phase, part.place.name if part.place else ""] += part.share
    return shares


class StragglerFromStartDetector:
    observes = (records.Tick, records.PhaseProfile, records.Ended)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        self._profiles, self._schedule = inputs.profiles, inputs.phase_schedule
        self._due_since: float | None = None
        self._is_judged = False
        self._lag: Lag | None = None

    @property
    def _windows(self) -> list[Window]:
        return windows_with_all_ranks(list(self._history.phase_profiles.windows)[WARM_UP_WINDOWS:])

    def observe(self, record: records.Record) -> Signals:
        history, has_ended = self._history, isinstance(record, records.Ended)
        if isinstance(record, records.PhaseProfile) and history.peers.has_ranks_elsewhere:
            windows = self._windows
            yield EarlyShares([shares_of(history, windows, rank) for rank in windows[-1].ranks] if windows else [])
        if not (has_ended or self._schedule.is_over):
            return
        self._due_since = self._due_since or history.now
        if history.peers.shares and history.now - self._due_since > SHARED_FOR_HOLDS * history.settings.speed.hold_s:
            yield EarlyShares([])
        if not self._is_judged:
            yield from self._judge(self._due_since, has_ended)
        elif history.has_new_step_block and (tracked := self._incidents.get("slowdown", KEY)):
            yield from self._follow_up(tracked)

    def _judge(self, due_since: float, has_ended: bool) -> Signals:
        history, windows = self._history, self._windows
        is_explained = self._incidents.find(*_TAKE_ITS_PLACE) or rule.slower(history, BECAME_SLOWER_AFTER_SHARE)
        is_new = not _was_so_from_the_start(history)
        if not windows or is_explained or is_new or self._incidents.is_muted("slowdown", "straggler"):
            self._is_judged = True
            return
        if Survey(history, windows).may_show_a_hang:
            return
        self._lag = lag = self._lag or self._find_lag(windows)
        if lag is None:
            self._is_judged = not history.peers.shares
            return
        extra, worker = extra_work(history, windows, lag), None
        if extra and extra.awaits_batches and windows[-1].ranks[lag.own.rank] is windows[-1].trainer:
            worker = work_of([profile for window in windows for profile in window.workers])
        elif extra and extra.awaits_batches:
            # Only the first rank's worker has been profiled so far.
            if not (has_ended or self._profiles.is_ready(due_since, of_all_ranks=True)):
                yield from self._profiles.request(due_since, of_all_ranks=True)
                return
            worker = self._profiled_worker(lag.own.rank)
        self._is_judged = True
        incident = write_incident(history, windows, lag, worker)
        yield Firing("slowdown", "straggler", lambda: incident, KEY, job_is_over=has_ended)

    def _find_lag(self, windows: Sequence[Window]) -> Lag | None:
        history = self._history
        overview = history.peers.overview(history.now)
        if overview and overview.imbalance:
            return lag_in(history, windows, overview.imbalance)
        return local_lag(history, windows)

    def _profiled_worker(self, rank: int) -> WorkersWork | None:
        process = self._history.processes.ranks().get(rank)
        _, hotspots, pid = trainer_profile(self._history, self._profiles.latest if process else None, process)
        heaviest = max(filter(is_users_work, hotspots), key=lambda hotspot: hotspot.share, default=None)
        return WorkersWork(pid, heaviest.place) if pid and heaviest else None

    def _follow_up(self, tracked: TrackedIncident) -> Signals:
        """The incident is over when the steps have lost half of the wait, for all of `speed.hold`."""
        history, step_s, phase = self._history, tracked.incident.step_s, self._history.step_times.phase
        if not (self._lag and step_s and phase and phase.unit == "step"):
            return
        since = history.now - history.settings.speed.hold_s
        latest = [block for block in phase.blocks if block.ended_at > since]
        if not latest or step_time(latest) > step_s * (1 - self._lag.share / 2):
            yield Firing("slowdown", "straggler", lambda: tracked.incident, KEY)
        elif tracked.opened_at < since:
            yield Cleared(tracked, "The steps have become faster.")
