"""Who merges the digests, and who has fallen silent. Times are this watcher's own: another's clock is never read.

Nothing is elected. Whoever sees the bulletin stand still takes over, the lower names sooner, and a merger that sees a
lower one's bulletin gives way. Two mergers at once do no harm.
"""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from trainwatch.cluster.merge import merge
from trainwatch.model.peers import ClusterSummary, Digest

SILENT_AFTER_INTERVALS = 4
TAKE_OVER_AFTER_INTERVALS = 3
DIGESTS_PER_S = 200  # of the whole job. A larger one writes less often


class Merger:
    def __init__(self, name: str, interval_s: float, now: float) -> None:
        self.is_merging = False
        self.interval_s = interval_s
        self.attempt = ""
        self._name, self._least_interval_s = name, interval_s
        self._cluster_summary: ClusterSummary | None = None
        self._cluster_summary_at = now
        self._has_read = False
        self._digests: dict[str, Digest] = {}
        self._heard: dict[str, tuple[float, int]] = {}  # the time and the round
        self._has_changed: set[str] = set()
        self._rounds = 0
        self._merging_since = now

    def hears(self, cluster_summary: ClusterSummary | None, now: float) -> bool:
        """True if it is another's, and new. The one that was there at the start may be of an earlier attempt."""
        before, is_first, self._has_read = self._cluster_summary, not self._has_read, True
        if cluster_summary is None or cluster_summary.merger == self._name:
            return False
        self._cluster_summary = cluster_summary
        if is_first or (before and (before.merger, before.beat) == (cluster_summary.merger, cluster_summary.beat)):
            return False
        self._cluster_summary_at = now
        if self.is_merging and cluster_summary.merger > self._name:
            return False
        self.is_merging, self.attempt = False, cluster_summary.attempt
        self.interval_s = max(self._least_interval_s, cluster_summary.interval_s)
        return True

    def misses_merger(self, now: float, position: int = 0) -> bool:
        """`position` is this watcher's among all names. Each interval doubles the number that would step in."""
        is_vacant = self._cluster_summary is None or self._cluster_summary.is_last
        waits = (0 if is_vacant else TAKE_OVER_AFTER_INTERVALS) + math.log2(position + 1)
        return not self.is_merging and now - self._cluster_summary_at >= waits * self.interval_s

    def take_over(self, now: float) -> None:
        silent = self._cluster_summary.overview.silent if self._cluster_summary and self.attempt else []
        self._heard = {each.name: (self._cluster_summary_at - each.seconds, -SILENT_AFTER_INTERVALS) for each in silent}
        self._digests, self._has_changed, self._rounds, self._merging_since = {}, set(), 0, now
        self.is_merging, self.attempt = True, self.attempt or self._name

    def merge(self, read: Mapping[str, Digest], now: float) -> ClusterSummary:
        """Silence is counted in rounds too, so that a folder that hung for all makes nobody silent."""
        self._rounds += 1
        for name, digest in read.items():
            before = self._digests.get(name)
            if before is None:
                self._heard.setdefault(name, (self._cluster_summary_at if self._rounds == 1 else now, self._rounds))
            elif before.beat != digest.beat:
                self._heard[name] = (now, self._rounds)
                self._has_changed.add(name)
            self._digests[name] = digest
        current, silent_s = {}, {}
        for name, digest in self._digests.items():
            heard_at, heard_in = self._heard[name]
            is_new = heard_in > 1 and digest.has_ended
            if not (digest.attempt == self.attempt or name in self._has_changed or name == self._name or is_new):
                continue
            current[name] = replace(digest, quiet_s=round(digest.quiet_s + now - max(heard_at, self._merging_since), 2))
            rounds = self._rounds - heard_in
            if rounds >= SILENT_AFTER_INTERVALS - 1 and now - heard_at >= SILENT_AFTER_INTERVALS * self.interval_s:
                silent_s[name] = now - heard_at
        self.interval_s = max(self._least_interval_s, len(current) / DIGESTS_PER_S)
        return ClusterSummary(self._name, self._rounds, self.attempt, self.interval_s, merge(current, silent_s))
