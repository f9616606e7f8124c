"""Decides which watcher merges the digests, and which watchers have stopped responding.

There is no election. A watcher takes over when it sees that the cluster summary no longer changes, and those with lower
names do so sooner. A merger steps down when it sees a summary from a lower name. Two mergers at once do no harm.

All times are on this watcher's own clock, because the clocks of nodes disagree.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.cluster.merge import merge
from trainwatch.model.peers import ClusterSummary, Digest

# Lower values would notice a dead watcher sooner, but would take a few slow writes to a shared disk for one.
SILENT_AFTER_INTERVALS = 4
TAKE_OVER_AFTER_INTERVALS = 3
DIGESTS_PER_S = 200  # This bounds the whole job's load on the shared disk. A larger job writes less often.


class _LastChange(NamedTuple):
    """When a watcher's digest last changed."""

    at: float
    round: int


class Merger:
    """One watcher's part in merging. It only reads the cluster summary until it takes over."""

    def __init__(self, name: str, interval_s: float, now: float) -> None:
        self.is_merging = False
        self.interval_s = interval_s
        self.attempt = ""
        self._name = name
        self._shortest_interval_s = interval_s
        self._summary: ClusterSummary | None = None
        self._summary_changed_at = now
        self._has_read_summary = False
        self._digests: dict[str, Digest] = {}
        self._last_changes: dict[str, _LastChange] = {}
        self._seen_to_change: set[str] = set()
        self._round = 0
        self._merging_since = now

    def receive(self, summary: ClusterSummary | None, now: float) -> bool:
        """Takes in the summary that was just read. Returns whether it is a new one from the merger to follow."""
        previous = self._summary
        is_first_read = not self._has_read_summary
        self._has_read_summary = True
        if summary is None or summary.merger == self._name:
            return False
        self._summary = summary
        if is_first_read:
            return False  # An earlier attempt of the job may have left it.
        if previous and (previous.merger, previous.beat) == (summary.merger, summary.beat):
            return False
        self._summary_changed_at = now
        if self.is_merging and summary.merger > self._name:
            return False
        self.is_merging = False
        self.attempt = summary.attempt
        self.interval_s = max(self._shortest_interval_s, summary.interval_s)
        return True

    def should_take_over(self, now: float, position: int = 0) -> bool:
        """Decides whether this watcher should begin to merge. `position` is its place among the sorted names.

        Each interval without a summary doubles the number of watchers that would take over.
        """
        is_vacant = self._summary is None or self._summary.is_last
        intervals = (0 if is_vacant else TAKE_OVER_AFTER_INTERVALS) + math.log2(position + 1)
        return not self.is_merging and now - self._summary_changed_at >= intervals * self.interval_s

    def take_over(self, now: float) -> None:
        """Makes this watcher the merger. Watchers that were silent for the last merger stay so."""
        silences = self._summary.overview.silent if self._summary and self.attempt else []
        self._last_changes = {
            silence.name: _LastChange(self._summary_changed_at - silence.seconds, -SILENT_AFTER_INTERVALS)
            for silence in silences
        }
        self._digests = {}
        self._seen_to_change = set()
        self._round = 0
        self._merging_since = now
        self.is_merging = True
        self.attempt = self.attempt or self._name

    def merge(self, digests: Mapping[str, Digest], now: float) -> ClusterSummary:
        """Merges the digests that were just read, and returns the summary to write. Each call is one round."""
        self._round += 1
        for name, digest in digests.items():
            self._note_digest(name, digest, now)
        current: dict[str, Digest] = {}
        silent_s: dict[str, float] = {}
        for name, digest in self._digests.items():
            if not self._is_of_this_attempt(name, digest):
                continue
            last_change = self._last_changes[name]
            quiet_s = digest.quiet_s + now - max(last_change.at, self._merging_since)
            current[name] = replace(digest, quiet_s=round(quiet_s, 2))
            if self._is_silent(last_change, now):
                silent_s[name] = now - last_change.at
        self.interval_s = max(self._shortest_interval_s, len(current) / DIGESTS_PER_S)
        return ClusterSummary(self._name, self._round, self.attempt, self.interval_s, merge(current, silent_s))

    def _note_digest(self, name: str, digest: Digest, now: float) -> None:
        previous = self._digests.get(name)
        if previous is None:
            # A digest that is there in the first round may be as old as the previous merger's last summary.
            changed_at = self._summary_changed_at if self._round == 1 else now
            self._last_changes.setdefault(name, _LastChange(changed_at, self._round))
        elif previous.beat != digest.beat:
            self._last_changes[name] = _LastChange(now, self._round)
            self._seen_to_change.add(name)
        self._digests[name] = digest

    def _is_of_this_attempt(self, name: str, digest: Digest) -> bool:
        """Tells the job's watchers from the files that an earlier attempt with the same job id has left."""
        if name == self._name or digest.attempt == self.attempt or name in self._seen_to_change:
            return True
        # A job that failed at once leaves one digest, which never changes, but which was not there at first.
        return digest.has_ended and self._last_changes[name].round > 1

    def _is_silent(self, last_change: _LastChange, now: float) -> bool:
        # Rounds count as well as time, so that a shared disk that hung for everyone makes no watcher silent.
        has_missed_rounds = self._round - last_change.round >= SILENT_AFTER_INTERVALS - 1
        return has_missed_rounds and now - last_change.at >= SILENT_AFTER_INTERVALS * self.interval_s
