"""A watcher's dealings with the other watchers of its job. For a job that has none, it does nothing."""

import math
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from trainwatch.cluster.dedupe import explains_an_end
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.peers import Digest
from trainwatch.store.peers import PeerFiles
from trainwatch.watch.exchange import Exchange
from trainwatch.watch.sinks import Sinks

FOLDER_WITHIN_S = 0.5
WORD_WITHIN_INTERVALS = 12
LONGEST_WAIT_FOR_WORD_S = 45.0


class ClusterMember:
    def __init__(
        self, run: Path | None, engine: Engine, sinks: Sinks, deliver: Callable[[records.Record], None]
    ) -> None:
        self.has_heard_others = False
        self._has_ended = False
        self._run, self._engine, self._sinks, self._deliver = run, engine, sinks, deliver
        self._started = engine.history.started
        self._exchange: Exchange | None = None
        self._looked_at = -math.inf

    @property
    def attempt(self) -> str:
        return self._exchange.attempt if self._exchange else ""

    @property
    def reason_within_s(self) -> float:
        return (
            min(WORD_WITHIN_INTERVALS * self._exchange.interval_s, LONGEST_WAIT_FOR_WORD_S) if self._exchange else 0.0
        )

    def turn(self) -> float:
        """Returns when it is next due. With no job id, the digest is only for a later `report` on all folders."""
        started, history = self._started, self._engine.history
        if self._exchange is None:
            if not (self._run and (started.job_id or (history.peers.has_ranks_elsewhere and history.is_training))):
                return math.inf
            files = PeerFiles.of_job(self._run, started.job_id or started.name)
            self._exchange = Exchange(files, started.name, history.settings.ranks.interval_s, self._deliver)
        if time.monotonic() >= self._exchange.due_at:
            self._exchange.turn(self._digest())
            self.has_heard_others |= self._exchange.hears_other_ranks
            self._sinks.note_silence(self._exchange.silent_watchers)
        return self._exchange.due_at

    def note_job_ended(self) -> None:
        self._has_ended = True

    def order_stop(self, kind: str, restarts: bool) -> None:
        if self._exchange:
            self._exchange.send_order(self._started.host, kind, restarts, FOLDER_WITHIN_S)

    def check_for_stop_order(self) -> None:
        if self._exchange:
            self._exchange.check_for_stop_order(FOLDER_WITHIN_S)
            self._exchange.exchange_soon()

    def needs_peers_reason(self, status: int) -> bool:
        """A broken connection says nothing of the cause. The node that broke it may, or its silence."""
        exchange = self._exchange
        if not (exchange and exchange.hears_other_ranks and self._engine.needs_word_of_peers(status)):
            return False
        if "restart" in self._engine.history.settings.on.values():  # then only an order, or the others' end, will do
            return True
        if self._looked_at == exchange.due_at:  # once for each digest is enough
            return True
        self._looked_at = exchange.due_at
        return not any(map(explains_an_end, self._sinks.shared_incidents(FOLDER_WITHIN_S)))

    def leave(self, for_good: bool) -> None:
        if self._exchange:
            self._sinks.wait_for_incidents(FOLDER_WITHIN_S)  # so that whoever hears of the end finds its reason
            self._exchange.leave(replace(self._digest(), is_gone=for_good), 2 * FOLDER_WITHIN_S)

    def _digest(self) -> Digest:
        return replace(self._engine.digest(), has_ended=self._has_ended)
