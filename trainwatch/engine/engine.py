"""The way in."""

from trainwatch.config.settings import Settings
from trainwatch.engine.looks import LookPlan
from trainwatch.engine.notices import Notices
from trainwatch.engine.stall import StallWatch
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect


class Engine:
    def __init__(self, started: records.Started, settings: Settings) -> None:
        self.history = History(started, settings)
        self._notices = Notices(self.history)
        self._stalls = StallWatch(self.history)
        self._looks = LookPlan(self.history)

    def feed(self, record: records.Record) -> list[Effect]:
        self.history.feed(record)
        effects = self._stalls.feed(record)
        survey = self._stalls.survey
        return [*self._notices.feed(record, survey), *effects, *self._looks.feed(record, survey, self._stalls.urgency)]
