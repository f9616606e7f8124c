"""Keeps this watcher's part of a distributed job, and the latest overview of the whole job."""

import math

from trainwatch.history import feedback
from trainwatch.history.processes import Process, Processes
from trainwatch.model import records
from trainwatch.model.peers import Calls, Digest, GroupCounters, Overview, RankShares, RankState, RankTiming

FRESH_FOR_INTERVALS = 4  # An older overview means that the merger or the shared folder has failed.
COLLECTIVES_WITHIN_S = 5.0  # This must be longer than the sensor waits for the ranks to answer.


class Peers:
    """Knows the ranks on this node, and what the other watchers have reported about theirs."""

    def __init__(self, host: str, processes: Processes) -> None:
        self.news: records.Peers | None = None
        # The key is the rank. The states are kept until the next step, so they are still there after the job has ended.
        self.rank_states: dict[int, RankState] = {}
        self.collectives: records.Collectives | None = None
        self.collectives_asked_at = -math.inf
        self.dumps: records.FlightDumps | None = None
        self.timings: list[RankTiming] = []
        self.shares: list[RankShares] = []
        self.world = 0
        self.pids: dict[int, int] = {}  # The key is the rank. Ranks that have ended are included.
        self._host = host
        self._processes = processes
        self._ranks: dict[int, Process] = {}

    @property
    def has_ranks_elsewhere(self) -> bool:
        return len(self.pids) < self.world

    def awaits_collectives(self, now: float) -> bool:
        """Decides whether the ranks were asked for their collectives, and may still answer."""
        return self.collectives is None and now - self.collectives_asked_at < COLLECTIVES_WITHIN_S

    def unfinished_of(self, pid: int) -> tuple[GroupCounters, ...] | None:
        """Returns a rank's `RankState.unfinished`, which is None if it has given no counters since the last step."""
        groups = self.collectives.counters.get(pid) if self.collectives else None
        if not groups:
            return None
        return tuple(group for group in groups if group.enqueued != group.completed)

    def feed_sample(self) -> None:
        """Updates the ranks from the processes, which must have had the sample already."""
        ranks = self._processes.ranks()
        if not ranks or ranks is self._ranks:  # It is the same dictionary until a process changes.
            return
        self._ranks = ranks
        pids = {rank: process.pid for rank, process in ranks.items()}
        was_restarted = any(self.pids.get(rank, pid) != pid for rank, pid in pids.items())
        if was_restarted:
            self.pids = {}
            self.rank_states = {}
        self.pids |= pids
        self.world = max(max(self.pids) + 1, *(process.world or 0 for process in ranks.values()))

    def apply(self, learned: feedback.RankStates | feedback.RankTimings | feedback.EarlyShares) -> None:
        """Takes in what a detector has worked out about the ranks here, for the next digest."""
        match learned:
            case feedback.RankStates():
                self.rank_states = learned.by_rank
            case feedback.RankTimings():
                self.timings = learned.timings
            case feedback.EarlyShares():
                self.shares = learned.shares

    def overview(self, now: float) -> Overview | None:
        """Returns the overview of all nodes, or None if all ranks are on this node or the overview is out of date."""
        news = self.news
        if news is None or not self.has_ranks_elsewhere:
            return None
        return news.overview if now - news.t <= FRESH_FOR_INTERVALS * news.interval_s else None

    def others_quiet_s(self) -> float | None:
        """Returns how long ago the ranks of any other watcher last made progress, as of the latest overview."""
        news = self.news
        if news is None or not self.has_ranks_elsewhere:
            return None
        return next((quiet_s for name, quiet_s in news.overview.liveliest if name != news.own_name), None)

    def digest(self, quiet_s: float, rank_states: dict[int, RankState] | None = None) -> Digest:
        """Returns what this watcher reports to the others. `rank_states` replaces the stored ones."""
        return Digest(
            host=self._host,
            world=self.world,
            pids=dict(self.pids),
            quiet_s=round(quiet_s, 2),
            rank_states=_ranks_by_state(self.rank_states if rank_states is None else rank_states),
            calls=self._ranks_by_calls(),
            timings=self.timings,
            shares=self.shares,
        )

    def _ranks_by_calls(self) -> list[tuple[Calls, list[int]]]:
        if self.collectives is None:
            return []
        ranks_by_calls: dict[Calls, list[int]] = {}
        for rank, pid in self.pids.items():
            for calls in self.collectives.calls.get(pid, []):
                ranks_by_calls.setdefault(calls, []).append(rank)
        return list(ranks_by_calls.items())


def _ranks_by_state(rank_states: dict[int, RankState]) -> list[tuple[RankState, list[int]]]:
    # A state cannot be the key of a dict, because its frame holds a dict.
    groups: list[tuple[RankState, list[int]]] = []
    for rank, rank_state in rank_states.items():
        for group_state, ranks in groups:
            if group_state == rank_state:
                ranks.append(rank)
                break
        else:
            groups.append((rank_state, [rank]))
    return groups
