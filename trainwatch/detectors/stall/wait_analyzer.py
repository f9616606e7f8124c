"""Follows the job's waits after each stack dump, and credits the motion of its stacks to its progress."""

from trainwatch.detectors.protocol import OpenIncidents, Signals
from trainwatch.detectors.stall.classify import WaitAnalysis, analyze_waits
from trainwatch.detectors.stall.suspect import Blame
from trainwatch.history.feedback import RankStates, StackMotion
from trainwatch.history.history import History
from trainwatch.model import records


class WaitAnalyzer:
    observes = (records.StackDump,)

    def __init__(self, history: History, incidents: OpenIncidents) -> None:
        self._history, self._incidents = history, incidents
        self._latest: WaitAnalysis | None = None

    @property
    def latest(self) -> WaitAnalysis | None:
        """The analysis of the last stack dump, or None if the job has made a step since."""
        return self._latest if self._history.threads.dumps else None

    def observe(self, record: records.Record) -> Signals:
        history = self._history
        self._latest = None
        if not history.threads.dumps:
            return
        analysis = self._latest = analyze_waits(history)
        trainers = [suspect for suspect in analysis.graph.awaited.values() if suspect.waiter is None]
        yield StackMotion(
            analysis.moved_at,
            is_training=any(trainer.motion.is_training for trainer in trainers),
            is_excused=bool(analysis.diagnoses) and analysis.diagnoses[0].blame is Blame.EXCUSED,
        )
        # Where the ranks were stuck is worth more than where they are while they are being ended.
        if analysis.rank_states and not (history.terminated or self._incidents.is_stopping):
            yield RankStates(analysis.rank_states)
