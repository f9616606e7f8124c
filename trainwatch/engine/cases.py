"""The life of one open incident, and whether to act on it."""

from msgspec.structs import replace

from trainwatch.history.history import History
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, Publish, StopJob
from trainwatch.model.incident import Incident

# The job answers Ctrl-C with a traceback, and the verdict should come after that.
REPEAT_AFTER_S = 1.0


class Case:
    def __init__(self, number: int, incident: Incident, history: History) -> None:
        self.number, self.incident, self.opened_at = number, incident, history.now
        self.is_stopping = False
        self._history = history
        self._quiet_since = history.progress.last_at
        self._interrupted = False
        self._repeat_at: float | None = None

    @property
    def is_ending(self) -> bool:
        """A job that has been told to end moves again, which is no recovery."""
        return self.is_stopping or self._interrupted

    @property
    def awaits_recheck(self) -> bool:
        action = self._history.settings.action_for(self.incident.kind)
        return action == "stop" and self.incident.confidence == "high" and not self.is_ending

    def open(self) -> list[Effect]:
        return [Publish(self.number, self.incident, "opened", self._next())]

    def revise(self, incident: Incident) -> list[Effect]:
        self.incident = replace(incident, opened_at=self.incident.opened_at, outcome=self.incident.outcome)
        return self.open()

    def still_holds(self) -> list[Effect]:
        if not self.awaits_recheck:
            return []
        self.is_stopping = True
        return [*self._note("A fresh look showed the same stall, so trainwatch stopped the job."), StopJob(self.number)]

    def resolve(self) -> list[Effect]:
        history = self._history
        outcome = f"The job went on after {words.duration(history.now - self._quiet_since)}."
        self.incident = replace(self.incident, status="resolved", resolved_at=history.date(history.now))
        self._note(outcome)
        return [Publish(self.number, self.incident, "resolved")]

    def feed(self, record: records.Record) -> list[Effect]:
        effects: list[Effect] = []
        match record:
            case records.Interrupted():
                self._interrupted, self._repeat_at = True, self._repeat_at or record.t + REPEAT_AFTER_S
            case records.Acted():
                effects += self._note(record.result)
            case records.Ended(detached=True):
                effects += self._note("The watching ended, with the job still stalled.")
            case records.Ended() if not self.is_stopping:
                effects += self._note(f"The job {'ended' if record.status is None else words.ending(record.status)}.")
        if self._repeat_at is not None and (record.t >= self._repeat_at or isinstance(record, records.Ended)):
            self._repeat_at = None
            effects.append(Publish(self.number, self.incident, "repeated"))
        return effects

    def _next(self) -> str:
        if self.awaits_recheck:
            return "If a fresh look shows the same, the job is stopped."
        if self._history.settings.action_for(self.incident.kind) == "stop":
            return "The job is still running: trainwatch stops it only on a confident verdict."
        if self.incident.confidence == "high":
            return f"The job is still running; --on {self.incident.kind}=stop would end it."
        return "The job is still running."

    def _note(self, outcome: str) -> list[Effect]:
        self.incident = replace(self.incident, outcome=[*self.incident.outcome, outcome])
        return [Publish(self.number, self.incident, "changed")]
