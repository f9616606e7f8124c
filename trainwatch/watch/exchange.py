"""Talks to the job's other watchers through the shared folder, on a thread of its own: the folder may hang."""

import os
import time
from collections.abc import Callable

from msgspec.structs import replace

from trainwatch.cluster.merger import DIGESTS_PER_S, Merger
from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model import peers, records
from trainwatch.model.peers import ClusterSummary, Digest, Overview, StopOrder
from trainwatch.store.peers import PeerFiles

HURRY = 5  # times as often, while a verdict waits for the others


class Exchange:
    def __init__(
        self, files: PeerFiles, name: str, interval_s: float, deliver: Callable[[records.Record], None]
    ) -> None:
        self.overview: Overview | None = None
        self.due_at = 0.0
        self._files, self._name, self._deliver = files, name, deliver
        self._merger = Merger(name, interval_s, time.monotonic())
        self._worker = SingleFlightWorker("peers")
        self._beat = 0
        self._known_orders: set[str] | None = None
        self._unsent: StopOrder | None = None

    @property
    def interval_s(self) -> float:
        return self._merger.interval_s

    @property
    def attempt(self) -> str:
        return self._merger.attempt

    @property
    def hears_other_ranks(self) -> bool:
        return self.overview is not None and any(name != self._name for name, _ in self.overview.liveliest)

    @property
    def silent_watchers(self) -> set[str]:
        return {each.name for each in self.overview.silent} if self.overview else set()

    def turn(self, digest: Digest) -> None:
        watchers = self.overview.running if self.overview else 0
        pause_s = max(self.interval_s / HURRY, watchers / DIGESTS_PER_S) if digest.has_ended else self.interval_s
        self.due_at = time.monotonic() + pause_s
        self._worker.start(lambda: self._exchange(digest))

    def exchange_soon(self) -> None:
        self.due_at = 0.0

    def send_order(self, host: str, kind: str, restarts: bool, within_s: float) -> None:
        """From any thread. One that does not go out now goes with the next digest."""
        self._unsent = StopOrder(host, kind, os.urandom(8).hex(), restarts)
        self.check_for_stop_order(within_s)

    def check_for_stop_order(self, within_s: float) -> None:
        self._worker.wait(within_s)
        self._worker.result_of(self._pass_orders, within_s)

    def leave(self, digest: Digest, within_s: float) -> None:
        self._worker.wait(within_s / 2)
        self._worker.result_of(lambda: self._exchange(digest, is_last=True), within_s / 2)

    def _exchange(self, digest: Digest, is_last: bool = False) -> None:
        files, merger = self._files, self._merger
        self._beat += 1
        files.write_digest(self._name, replace(digest, beat=self._beat, attempt=merger.attempt, format=peers.FORMAT))
        self._pass_orders()
        cluster_summary = files.cluster_summary()
        if merger.hears(cluster_summary, time.monotonic()) and cluster_summary:
            self._tell(cluster_summary)
        if merger.misses_merger(time.monotonic()):
            position = sum(name < self._name for name in files.names())
            if merger.misses_merger(time.monotonic(), position):
                merger.take_over(time.monotonic())
        if merger.is_merging:
            cluster_summary = replace(merger.merge(files.digests(), time.monotonic()), is_last=is_last)
            files.write_cluster_summary(cluster_summary)
            self._tell(cluster_summary)

    def _pass_orders(self) -> None:
        order = self._files.stop_order()
        if self._known_orders is None:  # one that was there at the start was for an earlier attempt
            self._known_orders = {order.serial} if order else set()
        if order and order.serial not in self._known_orders:
            self._known_orders.add(order.serial)
            self._deliver(records.Ordered(order))
        if unsent := self._unsent:
            self._known_orders.add(unsent.serial)
            self._files.write_stop_order(unsent)
            self._unsent = None

    def _tell(self, cluster_summary: ClusterSummary) -> None:
        self.overview = cluster_summary.overview
        self._deliver(records.Peers(cluster_summary.overview, self._name, cluster_summary.interval_s))
