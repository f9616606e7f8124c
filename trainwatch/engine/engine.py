"""Feeds each record to the history and to every watch, and collects their effects."""

from collections.abc import Callable
from typing import Protocol

from trainwatch.config.settings import Settings
from trainwatch.diagnosis.snapshot import snapshot_of
from trainwatch.engine.cases import Docket
from trainwatch.engine.crash import CrashWatch
from trainwatch.engine.gpu import FaultWatch
from trainwatch.engine.growth import GrowthWatch
from trainwatch.engine.idle import IdleWatch
from trainwatch.engine.looks import LookPlan
from trainwatch.engine.loss import LossWatch
from trainwatch.engine.notices import Notices
from trainwatch.engine.profiles import Profiles
from trainwatch.engine.ranks import RankWatch
from trainwatch.engine.shortage import CheckpointWatch, EmergencyWatch
from trainwatch.engine.slowdown import SlowdownWatch
from trainwatch.engine.stall import StallWatch
from trainwatch.engine.summaries import Summaries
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
        self._looks = LookPlan(self.history)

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
        survey = self._stalls.survey
        for watch in self._watches:
            effects += _effects_of(type(watch).__name__, watch.feed, record)
        effects += _effects_of("CrashWatch", self._crashes.feed, record, survey)
        notices = _effects_of("Notices", self._notices.feed, record, survey)
        return [*notices, *effects, *_effects_of("LookPlan", self._plan_looks, record)]

    def _plan_looks(self, record: records.Record) -> list[Effect]:
        return self._looks.feed(record, self._stalls.survey, self._stalls.urgency)


def _effects_of(part: str, feed: Callable[..., list[Effect] | None], *arguments: object) -> list[Effect]:
    try:
        return feed(*arguments) or []
    except Exception as error:
        return [Failed(part, error)]
