"""Asks the ranks for their last collectives once all of them have waited for a while."""

from trainwatch.detectors.protocol import Signals
from trainwatch.detectors.stall import rule
from trainwatch.history.feedback import CollectivesRequested
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import ReadCollectives

# This is a share of the time after which it is a stall. It leaves time for the answer to reach the other nodes.
ASK_AFTER_SHARE = 0.4


class FlightRecorderReader:
    observes = (records.StackDump,)

    def __init__(self, history: History) -> None:
        self._history = history

    def observe(self, record: records.Record) -> Signals:
        history, peers = self._history, self._history.peers
        if not (history.settings.ranks.flight_recorder and history.started.probe):
            return
        has_asked = peers.collectives_asked_at >= history.progress.own_at
        all_wait = bool(peers.rank_states) and all(state.is_waiting for state in peers.rank_states.values())
        if all_wait and not has_asked and rule.quiet_s(history) >= ASK_AFTER_SHARE * rule.usual_limit_s(history):
            yield CollectivesRequested()
            yield ReadCollectives({pid: rank for rank, pid in peers.pids.items()})
