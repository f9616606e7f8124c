"""Feeds each record to the history and the detectors, and collects the effects."""

from typing import NamedTuple

from trainwatch.cluster.lost_node import find_lost_node
from trainwatch.config.settings import Settings
from trainwatch.detectors.crash.detector import would_be_secondhand
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.phase_schedule import PhaseSchedule
from trainwatch.detectors.profiles import Profiles
from trainwatch.detectors.protocol import Changed, Cleared, Detector, Firing, Signal
from trainwatch.detectors.registry import detectors_of
from trainwatch.detectors.stall.wait_analyzer import WaitAnalyzer
from trainwatch.engine.checkpoint_schedule import CheckpointSchedule
from trainwatch.engine.notices import Notices
from trainwatch.engine.run_summary import RunSummaries
from trainwatch.engine.snapshot import snapshot_of
from trainwatch.engine.stop_orders import StopOrders
from trainwatch.engine.tracker import IncidentTracker
from trainwatch.history.feedback import Feedback
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, Failed
from trainwatch.model.kinds import KINDS
from trainwatch.model.peers import Digest
from trainwatch.model.snapshot import Snapshot


class _Step(NamedTuple):
    part: Detector
    runs_while_stopping: bool = True


class Engine:
    def __init__(self, started: records.Started, settings: Settings) -> None:
        self.history = history = History(started, settings)
        self._tracker = tracker = IncidentTracker(history)
        inputs = Inputs(history, tracker, WaitAnalyzer(history, tracker), Profiles(history), PhaseSchedule(history))
        steps = [
            # The analysis of the stacks comes first, since it credits their motion to the progress that the rest read.
            _Step(inputs.waits),
            # A notice such as "no stacks" should be read before the incident that it weakens.
            _Step(Notices(history, inputs.waits)),
            _Step(StopOrders(history, tracker)),
            # A profile must be stored before the detectors that have waited for it are called.
            _Step(inputs.profiles),
            _Step(inputs.phase_schedule, runs_while_stopping=False),
            *(
                _Step(detector, spec.is_reported_while_stopping)
                for kind, spec in KINDS.items()
                for detector in detectors_of(kind, inputs)
            ),
            _Step(CheckpointSchedule(history, tracker)),
            # The summary says whether an incident made this run a poor baseline, so it follows the detectors.
            _Step(RunSummaries(history, tracker)),
            # Last, so that an incident that opens as the job ends can still have it restarted.
            _Step(tracker),
        ]
        self._steps_for = {
            record_type: [step for step in steps if record_type in step.part.observes] for record_type in records.TYPES
        }

    def feed(self, record: records.Record) -> list[Effect]:
        effects: list[Effect] = []
        self._tracker.begin_record()
        # A bug in one part becomes an effect. The effects so far are kept, and the other parts still get the record.
        try:
            self.history.feed(record)
        except Exception as error:
            effects.append(Failed(type(self.history).__name__, error))
        for part, runs_while_stopping in self._steps_for[type(record)]:
            if runs_while_stopping or not self._tracker.is_stopping:
                try:
                    for signal in part.observe(record):
                        effects += self._carry_out(signal)
                except Exception as error:
                    effects.append(Failed(type(part).__name__, error))
        return effects

    def snapshot(self) -> Snapshot:
        return snapshot_of(self.history, self._tracker.open)

    def digest(self) -> Digest:
        """Returns what the job's other watchers need to know of this node."""
        history = self.history
        if not history.peers.has_ranks_elsewhere:
            return Digest(history.started.host)
        digest = history.peers.digest(history.now - history.progress.own_at)
        digest.is_training = history.progress.training
        return digest

    def should_wait_for_other_nodes(self, status: int | None) -> bool:
        """Says whether a job that ends with this status was only a victim, so that another node may know the cause."""
        return would_be_secondhand(self.history, self._tracker, status) and find_lost_node(self.history) is None

    def _carry_out(self, signal: Signal) -> list[Effect]:
        if isinstance(signal, Firing | Changed | Cleared):
            return self._tracker.apply(signal)
        if isinstance(signal, Feedback):
            self.history.apply(signal)
            return []
        return [signal]
