"""Exchanges digests and stop orders with the job's other watchers, through the shared run folder."""

import os
import time

from msgspec.structs import replace

from trainwatch.cluster.merger import DIGESTS_PER_S, Merger
from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model import peers, records
from trainwatch.model.kinds import Kind
from trainwatch.model.peers import ClusterSummary, Digest, Overview, StopOrder
from trainwatch.store.peers import PeerFiles
from trainwatch.watch.inbox import Deliver

SPEEDUP_AT_END = 5  # Digests are exchanged this many times as often while the exit waits for the other nodes.


class Exchange:
    """Reads and writes the shared files on a thread of its own, because the folder may hang."""

    def __init__(self, files: PeerFiles, name: str, interval_s: float, deliver: Deliver) -> None:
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
        return {watcher.name for watcher in self.overview.silent} if self.overview else set()

    def turn(self, digest: Digest) -> None:
        """Starts one exchange, unless the last is still under way, and schedules the next."""
        pause_s = self.interval_s
        if digest.has_ended:
            watchers = self.overview.running if self.overview else 0
            pause_s = max(self.interval_s / SPEEDUP_AT_END, watchers / DIGESTS_PER_S)
        self.due_at = time.monotonic() + pause_s
        self._worker.start(lambda: self._exchange(digest))

    def exchange_soon(self) -> None:
        self.due_at = 0.0

    def send_order(self, host: str, kind: Kind, restarts: bool, within_s: float) -> None:
        """Writes a stop order. Any thread may call it. If that fails now, the order goes with the next digest."""
        self._unsent = StopOrder(host, kind, os.urandom(8).hex(), restarts)
        self.check_for_stop_order(within_s)

    def check_for_stop_order(self, within_s: float) -> None:
        self._worker.wait(within_s)
        self._worker.result_of(self._pass_orders, within_s)

    def leave(self, digest: Digest, within_s: float) -> None:
        self._worker.wait(within_s / 2)
        self._worker.result_of(lambda: self._exchange(digest, is_last=True), within_s / 2)

    def _exchange(self, digest: Digest, is_last: bool = False) -> None:
        """Writes this node's digest and reads the job's summary. If this node is the merger, it writes the summary."""
        files, merger = self._files, self._merger
        self._beat += 1
        files.write_digest(self._name, replace(digest, beat=self._beat, attempt=merger.attempt, format=peers.FORMAT))
        self._pass_orders()
        cluster_summary = files.cluster_summary()
        if merger.receive(cluster_summary, time.monotonic()) and cluster_summary:
            self._deliver_summary(cluster_summary)
        if merger.should_take_over(time.monotonic()):
            # The watchers take over in the order of their names, so that they do not all do so at once.
            position = sum(name < self._name for name in files.names())
            if merger.should_take_over(time.monotonic(), position):
                merger.take_over(time.monotonic())
        if merger.is_merging:
            cluster_summary = replace(merger.merge(files.digests(), time.monotonic()), is_last=is_last)
            files.write_cluster_summary(cluster_summary)
            self._deliver_summary(cluster_summary)

    def _pass_orders(self) -> None:
        """Delivers a new stop order from another node, and writes this node's own."""
        order = self._files.stop_order()
        if self._known_orders is None:  # An order that was there at the start is for an earlier attempt.
            self._known_orders = {order.serial} if order else set()
        if order and order.serial not in self._known_orders:
            self._known_orders.add(order.serial)
            self._deliver(records.Ordered(order))
        if unsent := self._unsent:
            self._known_orders.add(unsent.serial)
            self._files.write_stop_order(unsent)
            self._unsent = None

    def _deliver_summary(self, cluster_summary: ClusterSummary) -> None:
        self.overview = cluster_summary.overview
        self._deliver(records.Peers(cluster_summary.overview, self._name, cluster_summary.interval_s))
