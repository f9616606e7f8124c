"""The life of an incident, and whether to act on it."""

from msgspec.structs import replace

from trainwatch.detectors import causality
from trainwatch.detectors.context import timeline_of
from trainwatch.history.history import History
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, Publish, Quote, StopJob
from trainwatch.model.incident import Incident
from trainwatch.parse.user_code import is_users

# The job answers Ctrl-C with a traceback, and the verdict should come after that.
REPEAT_AFTER_S = 1.0


class Case:
    def __init__(self, number: int, incident: Incident, history: History, job_is_over: bool) -> None:
        self.number, self.incident, self.opened_at = number, incident, history.now
        self.is_stopping = False
        self.may_act = True  # false while a limit is far away
        self.acts_from = 0.0  # later for a stall that something may yet end
        self.root = self  # the first incident of its story
        self._history = history
        self._job_is_over = job_is_over
        self._interrupted = False
        self._repeat_at: float | None = None

    @property
    def is_ending(self) -> bool:
        """A job that has been told to end moves again, which is no recovery."""
        return self.is_stopping or self._interrupted or self._job_is_over

    @property
    def was_terminated(self) -> bool:
        """Sent SIGTERM since this opened. Unlike a job that is ending, it may still be stopped."""
        terminated = self._history.terminated
        return terminated is not None and terminated.t >= self.opened_at

    @property
    def awaits_recheck(self) -> bool:
        return self._will_act and self._history.now >= self.acts_from

    @property
    def _will_act(self) -> bool:
        action = self._history.settings.action_for(self.incident.kind)
        return action != "none" and self.incident.confidence == "high" and self.may_act and not self.is_ending

    def open(self) -> list[Effect]:
        self.incident.timeline, culprit = timeline_of(self._history), self.incident.culprit
        effects: list[Effect] = [Publish(self.number, self.incident, "opened", self._next())]
        if culprit and culprit.file and culprit.line and culprit.source and is_users(culprit.file):
            effects.append(Quote(culprit.file, culprit.line, culprit.source))
        return effects

    def revise(self, incident: Incident) -> list[Effect]:
        earlier = self.incident
        if self.root is not self:
            causality.include_earlier(incident, self.root.incident, self._history.now - self.root.opened_at)
        self.incident = replace(
            incident, opened_at=earlier.opened_at, outcome=earlier.outcome, caused_by=earlier.caused_by
        )
        return self.open()

    def update(self, **figures: object) -> list[Effect]:
        """Keeps its figures current. The verdict stays as it was given."""
        self.incident = replace(self.incident, **figures)
        return [Publish(self.number, self.incident, "changed")]

    def still_holds(self) -> list[Effect]:
        if not self.awaits_recheck:
            return []
        self.is_stopping = True
        return [
            *self._note("A fresh look showed the same, so trainwatch stopped the job."),
            StopJob(self.number, self.incident.kind),
        ]

    def resolve(self, outcome: str) -> list[Effect]:
        history = self._history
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
                effects += self._note("The watching ended, and the job went on.")
            case records.Ended() if not self.is_stopping:
                effects += self._note(f"The job {'ended' if record.status is None else words.ending(record.status)}.")
        if self._repeat_at is not None and (record.t >= self._repeat_at or isinstance(record, records.Ended)):
            self._repeat_at = None
            effects.append(Publish(self.number, self.incident, "repeated"))
        return effects

    def _next(self) -> str:
        action = self._history.settings.action_for(self.incident.kind)
        if self._job_is_over:
            return ""
        done, wait_s = "restarted" if action == "restart" else "stopped", self.acts_from - self._history.now
        if self.awaits_recheck:
            return f"If a fresh look shows the same, the job is {done}."
        if self._will_act:
            return f"This may still end by itself. If it has not in {words.duration(wait_s)}, the job is {done}."
        if action != "none" and not self.may_act and self.incident.kind in ("slowdown", "gpu_idle"):
            return f"This may be meant, so the job goes on; --on {self.incident.kind}={action} would act on it."
        if action != "none":
            when = "once the limit is near" if self.incident.confidence == "high" else "on a confident verdict"
            return f"The job is still running: trainwatch {action}s it only {when}."
        if self.incident.confidence == "high" and not self.may_act:
            return "The job is still running; --on resource=stop would end it just before the limit."
        if self.incident.confidence == "high":
            later = f" after another {words.duration(wait_s)}" if wait_s > 0 else ""
            return f"The job is still running; --on {self.incident.kind}=stop would end it{later}."
        return "The job is still running."

    def _note(self, outcome: str) -> list[Effect]:
        self.incident = replace(self.incident, outcome=[*self.incident.outcome, outcome])
        return [Publish(self.number, self.incident, "changed")]


class Docket:
    """Numbers the incidents, and knows which are open."""

    def __init__(self, history: History) -> None:
        self.is_ordered_to_stop = False  # by another watcher of the job
        self._history = history
        self._cases: list[Case] = []
        self._count = 0

    @property
    def is_stopping(self) -> bool:
        return self.is_ordered_to_stop or any(each.is_stopping for each in self._cases)

    @property
    def open_incidents(self) -> list[Incident]:
        return [each.incident for each in self._cases if each.incident.status == "open"]

    def feed(self, record: records.Record) -> list[Effect]:
        if not isinstance(record, records.Quoted):
            return []
        culprits = [(each, each.incident.culprit) for each in self._cases if each.incident.status == "open"]
        return [
            effect
            for case, culprit in culprits
            if culprit and (culprit.file, culprit.line) == (record.file, record.line) and culprit.excerpt is None
            for effect in case.update(culprit=replace(culprit, excerpt=record.excerpt))
        ]

    def obey_order_to_stop(self) -> None:
        self.is_ordered_to_stop = True
        for each in self._cases:
            each.is_stopping = True

    def add(self, incident: Incident, job_is_over: bool = False, caused_by: Case | None = None) -> Case:
        self._count += 1
        caused_by = caused_by or self.open_of(*causality.possible_causes(incident))
        if caused_by:
            causality.include_earlier(incident, caused_by.root.incident, self._history.now - caused_by.root.opened_at)
            incident.caused_by = f"{caused_by.number:03}-{caused_by.incident.kind}"
        self._cases = [each for each in self._cases if each.incident.status == "open"]
        self._cases.append(Case(self._count, incident, self._history, job_is_over))
        self._cases[-1].root = (caused_by or self._cases[-1]).root
        return self._cases[-1]

    def open_of(self, *kinds: str) -> Case | None:
        """A kind may come with its cause, as in "resource.disk". The first that is open wins."""
        cases = [each for each in self._cases if each.incident.status == "open"]
        return next(
            (each for kind in kinds for each in cases if kind in (each.incident.kind, causality.label(each.incident))),
            None,
        )
