"""Decides whether to obey when another watcher of the same job stops it."""

from collections.abc import Iterator

from trainwatch.detectors.stall import rule as stall_rule
from trainwatch.engine.tracker import IncidentTracker
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, StopJob
from trainwatch.model.peers import StopOrder


class StopOrders:
    observes = (records.Ordered,)

    def __init__(self, history: History, tracker: IncidentTracker) -> None:
        self._history, self._tracker = history, tracker

    def observe(self, record: records.Record) -> Iterator[Effect]:
        if isinstance(record, records.Ordered) and self._concerns_this_task(record.order):
            self._tracker.obey_order_to_stop()
            yield StopJob(0, record.order.kind, may_restart=record.order.restarts)

    def _concerns_this_task(self, order: StopOrder) -> bool:
        """A scheduler's job may be a sweep of separate trainings, and those must go on."""
        history = self._history
        if history.started.is_one_job or history.peers.has_ranks_elsewhere:
            return True
        # A task that shows no ranks belongs with the other one if it stopped making progress at the same time.
        is_stalled_too = stall_rule.quiet_s(history) >= stall_rule.usual_limit_s(history) / 2
        return order.kind == "stall" and is_stalled_too and history.progress.training and not history.peers.world
