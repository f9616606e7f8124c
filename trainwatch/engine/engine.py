"""Feeds each record to the history and to every watch, and collects their effects."""

from collections.abc import Callable
from typing import Protocol

from trainwatch.config.settings import Settings
from trainwatch.detectors.crash.detector import CrashWatch
from trainwatch.detectors.gpu_fault.detector import FaultWatch
from trainwatch.detectors.gpu_idle.detector import IdleWatch
from trainwatch.detectors.growth.detector import GrowthWatch
from trainwatch.detectors.loss.detector import LossWatch
from trainwatch.detectors.profiles import Profiles
from trainwatch.detectors.resource.detector import CheckpointWatch, EmergencyWatch
from trainwatch.detectors.slowdown.detector import SlowdownWatch
from trainwatch.detectors.stall.detector import StallWatch
from trainwatch.detectors.stall.dump_schedule import DumpSchedule
from trainwatch.engine.notices import Notices
from trainwatch.engine.ranks import RankWatch
from trainwatch.engine.run_summary import Summaries
from trainwatch.engine.snapshot import snapshot_of
from trainwatch.engine.tracker import Docket
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, Failed
from trainwatch.model.peers import Digest
from trainwatch.model.snapshot import Snapshot


class _Watch(Protocol):
    def feed(self, record: records.Record) -> list[Effect]: ...


class Engine:
    def __init__(self, started: records.Started, settings: Settings) -> None:
        self.history = History(started, settings)
        self._notices = Notices(self.history)
        docket = self._docket = Docket(self.history)
        self._stalls = StallWatch(self.history, docket)
        profiles = Profiles(self.history)
        idleness = IdleWatch(self.history, docket, profiles)
        # A cause comes before what it leads to, so that the later can point to it.
        self._watches: list[_Watch] = [
            docket,
            RankWatch(self.history, docket),
            LossWatch(self.history, docket),
            GrowthWatch(self.history, docket),
            EmergencyWatch(self.history, docket),
            CheckpointWatch(self.history, docket),
            FaultWatch(self.history, docket),
            profiles,
            idleness,
            SlowdownWatch(self.history, docket, profiles, idleness),
            Summaries(self.history, docket),
        ]
        self._crashes = CrashWatch(self.history, docket)
        self._dumps = DumpSchedule(self.history)

    def snapshot(self) -> Snapshot:
        return snapshot_of(self.history, self._docket.open_incidents)

    def digest(self) -> Digest:
        history = self.history
        if not history.peers.has_ranks_elsewhere:
            return Digest(history.started.host)
        digest = history.peers.digest(history.now - history.progress.own_at)
        digest.is_training = history.progress.training
        return digest

    def needs_word_of_peers(self, status: int | None) -> bool:
        """Whether a job that ends so has only suffered what another node may know the reason for."""
        return self._crashes.is_secondhand(status) and self.history.lost_node() is None

    def feed(self, record: records.Record) -> list[Effect]:
        """An exception costs only its own part's effects: the other parts have changed their state already."""
        effects = _effects_of("History", self.history.feed, record)
        effects += _effects_of("StallWatch", self._stalls.feed, record)
        analysis = self._stalls.analysis
        for watch in self._watches:
            effects += _effects_of(type(watch).__name__, watch.feed, record)
        effects += _effects_of("CrashWatch", self._crashes.feed, record, analysis)
        notices = _effects_of("Notices", self._notices.feed, record, analysis)
        return [*notices, *effects, *_effects_of("LookPlan", self._plan_dumps, record)]

    def _plan_dumps(self, record: records.Record) -> list[Effect]:
        return self._dumps.feed(record, self._stalls.analysis, self._stalls.urgency)


def _effects_of(part: str, feed: Callable[..., list[Effect] | None], *arguments: object) -> list[Effect]:
    try:
        return feed(*arguments) or []
    except Exception as error:
        return [Failed(part, error)]
