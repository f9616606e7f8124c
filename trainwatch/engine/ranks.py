"""Asks for the flight recorder when all ranks here have long waited, and obeys another watcher's order to stop."""

from trainwatch.detectors.stall import rule as stall_rule
from trainwatch.engine.tracker import Docket
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, ReadCollectives, StopJob

ASK_AT = 0.4  # of the time after which it is a stall


class RankWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket

    def feed(self, record: records.Record) -> list[Effect]:
        history = self._history
        if isinstance(record, records.Ordered):
            return self._obey(record)
        if not (
            isinstance(record, records.StackDump) and history.settings.ranks.flight_recorder and history.started.probe
        ):
            return []
        peers = history.peers
        if peers.collectives_asked_at >= history.progress.own_at:
            return []
        peers.collectives = None
        all_wait = peers.rank_states and all(each.is_waiting for each in peers.rank_states.values())
        if not all_wait or stall_rule.quiet_s(history) < ASK_AT * stall_rule.usual_limit_s(history):
            return []
        peers.collectives_asked_at = history.now
        return [ReadCollectives({pid: rank for rank, pid in peers.pids.items()})]

    def _obey(self, ordered: records.Ordered) -> list[Effect]:
        """One of a sweep's separate trainings is left to go on. A task that stopped with the other is not."""
        history, limit_s = self._history, stall_rule.usual_limit_s(self._history)
        stands_too = (
            ordered.order.kind == "stall" and not history.peers.world and stall_rule.quiet_s(history) >= limit_s / 2
        )
        if not (
            history.started.is_one_job
            or history.peers.has_ranks_elsewhere
            or (stands_too and history.progress.training)
        ):
            return []
        self._docket.obey_order_to_stop()
        return [StopJob(0, ordered.order.kind, may_restart=ordered.order.restarts)]
