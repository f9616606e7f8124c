"""This watcher's part of a job of many ranks, and the latest news of the rest."""

import math

from trainwatch.history.processes import Processes
from trainwatch.model import records
from trainwatch.model.peers import Calls, Digest, Overview, RankState, RankTiming

FRESH_FOR_INTERVALS = 4
COLLECTIVES_WITHIN_S = 5.0  # longer than the sensor waits for the ranks


class Peers:
    def __init__(self, host: str, processes: Processes) -> None:
        self.news: records.Peers | None = None
        self.rank_states: dict[int, RankState] = {}  # by rank. Kept until the next step, so that they outlast the job
        self.collectives: records.Collectives | None = None
        self.collectives_asked_at = -math.inf
        self.timings: list[RankTiming] = []
        self.world = 0
        self.pids: dict[int, int] = {}  # by rank, also of those that have ended
        self._host, self._processes = host, processes

    @property
    def has_ranks_elsewhere(self) -> bool:
        return len(self.pids) < self.world

    def awaits_collectives(self, now: float) -> bool:
        return self.collectives is None and now - self.collectives_asked_at < COLLECTIVES_WITHIN_S

    def feed_sample(self) -> None:
        ranks = self._processes.ranks()
        if not ranks:
            return
        if any(self.pids.get(rank, each.pid) != each.pid for rank, each in ranks.items()):  # started again
            self.pids, self.rank_states = {}, {}
        self.pids |= {rank: each.pid for rank, each in ranks.items()}
        self.world = max(max(self.pids) + 1, *(each.world or 0 for each in ranks.values()))

    def overview(self, now: float) -> Overview | None:
        """None where all ranks are here, or the news has stopped."""
        news = self.news
        is_fresh = news is not None and now - news.t <= FRESH_FOR_INTERVALS * news.interval_s
        return news.overview if news and is_fresh and self.has_ranks_elsewhere else None

    def others_quiet_s(self) -> float | None:
        news = self.news
        if news is None or not self.has_ranks_elsewhere:
            return None
        return next((quiet_s for name, quiet_s in news.overview.liveliest if name != news.own_name), None)

    def digest(self, quiet_s: float, rank_states: dict[int, RankState] | None = None) -> Digest:
        alike: list[tuple[RankState, list[int]]] = []
        for rank, rank_state in (self.rank_states if rank_states is None else rank_states).items():
            if (ranks := next((ranks for each, ranks in alike if each == rank_state), None)) is None:
                alike.append((rank_state, ranks := []))
            ranks.append(rank)
        calls: dict[Calls, list[int]] = {}
        for rank, pid in self.pids.items():
            for each in self.collectives.calls.get(pid, []) if self.collectives else []:
                calls.setdefault(each, []).append(rank)
        return Digest(self._host, self.world, dict(self.pids), round(quiet_s, 2), alike, [*calls.items()], self.timings)
