"""The way in."""

from collections.abc import Callable
from typing import Protocol

from trainwatch.config.settings import Settings
from trainwatch.engine.cases import Docket
from trainwatch.engine.crash import CrashWatch
from trainwatch.engine.gpu import FaultWatch
from trainwatch.engine.growth import GrowthWatch
from trainwatch.engine.looks import LookPlan
from trainwatch.engine.loss import LossWatch
from trainwatch.engine.notices import Notices
from trainwatch.engine.shortage import CheckpointWatch, EmergencyWatch
from trainwatch.engine.speed import SpeedWatch
from trainwatch.engine.stall import StallWatch
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect


class _Watch(Protocol):
    def feed(self, record: records.Record) -> list[Effect]: ...


_WATCHES: tuple[Callable[[History, Docket], _Watch], ...] = (
    LossWatch,
    GrowthWatch,
    EmergencyWatch,
    CheckpointWatch,
    FaultWatch,
)


class Engine:
    def __init__(self, started: records.Started, settings: Settings) -> None:
        self.history = History(started, settings)
        self._notices = Notices(self.history)
        docket = Docket(self.history)
        self._stalls = StallWatch(self.history, docket)
        self._watches = [each(self.history, docket) for each in _WATCHES]
        self._speed = SpeedWatch(self.history, docket)
        self._crashes = CrashWatch(self.history, docket)
        self._looks = LookPlan(self.history)

    def feed(self, record: records.Record) -> list[Effect]:
        self.history.feed(record)
        effects = self._stalls.feed(record)
        survey = self._stalls.survey
        for watch in self._watches:
            effects += watch.feed(record)
        effects += [*self._speed.feed(record, survey), *self._crashes.feed(record, survey)]
        return [*self._notices.feed(record, survey), *effects, *self._looks.feed(record, survey, self._stalls.urgency)]
