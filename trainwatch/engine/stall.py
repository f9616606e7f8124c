"""From surveys to incidents: a verdict must hold before it is given, and is resolved when the job recovers."""

from dataclasses import dataclass

from trainwatch.diagnosis.stall.survey import Survey, survey
from trainwatch.diagnosis.stall.suspect import Finding, Standing
from trainwatch.diagnosis.stall.verdict import write_incident
from trainwatch.diagnosis.story import CARD_ERRORS
from trainwatch.engine.cases import Case, Docket
from trainwatch.engine.looks import PROCESSES_IN_A_LOOK, Urgency
from trainwatch.history.history import History
from trainwatch.history.routine import Patience
from trainwatch.history.tracks import Track
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, TakeNativeStack
from trainwatch.model.stacks import Frame
from trainwatch.parse.operators import operator_in
from trainwatch.rules import stall

SIGHTS_NEEDED = 5
SURVEYS_IN_AGREEMENT = 2
SIGHTS_OF_THE_REST = 2  # the fewest that can show that a thread gets further
MOVES_TO_RECOVER = 2


@dataclass
class _Candidate:
    """A finding that may become the verdict."""

    key: tuple[object, ...]
    place: Frame | None
    quiet_since: float
    seen_at: float
    surveys: int = 0


@dataclass
class _Pause:
    """The one time that the job is paused, to name the operator of a native call."""

    line: tuple[str, int] | None
    asked_at: float
    is_over: bool = False
    operator: str | None = None


class StallWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self.survey: Survey | None = None
        self._history, self._docket = history, docket
        self._candidate: _Candidate | None = None
        self._pause: _Pause | None = None
        self._case: Case | None = None
        self._case_key: tuple[object, ...] = ()
        self._quiet_since = 0.0
        self._helped_at = 0.0
        self._helped: list[Track] = []
        self._moves: set[float] = set()

    @property
    def urgency(self) -> Urgency:
        if self._case:
            if self._case.awaits_recheck and self.survey and self.survey.verdict:
                return "now"
            return "usual" if self._moves or self._case.awaits_recheck else "known"
        if finding := self.survey and self.survey.verdict:
            return "now" if self._is_due(finding) and not self._is_muted(finding) else "usual"
        return "known" if self.survey and self.survey.findings and not self.survey.trail.incomplete else "usual"

    def feed(self, record: records.Record) -> list[Effect]:
        effects: list[Effect] = []
        if not self._history.tracks.looks:
            self.survey = None
            self._forget_candidate()
        if isinstance(record, records.Look) and self._history.tracks.looks:
            self._take_survey()
        elif isinstance(record, records.NativeStack) and self._pause:
            self._pause.is_over, self._pause.operator = True, operator_in(record.frames)
        if self._case:
            effects += self._follow_up(self._case, record)
        if (
            self._case is None
            and isinstance(record, records.Look | records.NativeStack)
            and not self._docket.is_ordered_to_stop
        ):
            effects += self._consider_opening()
        return effects

    def _take_survey(self) -> None:
        history, progress = self._history, self._history.progress
        self.survey = survey(history)
        progress.credit_motion(self.survey.moved_at)
        # Where the ranks stood is worth more than that they are now being ended.
        if not (history.terminated or self._docket.is_stopping or not self.survey.stands):
            history.peers.stands = self.survey.stands
        if any(each.motion.counts_work for each in self.survey.trail.awaited.values() if each.waiter is None):
            progress.training = True
        if self.survey.findings and self.survey.findings[0].standing is Standing.HELD:
            progress.held_at = history.now
        self._note_help(self.survey)
        finding = self.survey.verdict
        key = _key_of(finding) if finding else None
        if self._candidate and (self._candidate.key != key or progress.last_at > self._candidate.seen_at):
            self._forget_candidate()
        if finding and key:
            self._candidate = self._candidate or _Candidate(key, None, 0.0, 0.0)
            self._candidate.place = finding.place or finding.suspect.place
            self._candidate.quiet_since, self._candidate.seen_at = progress.last_at, history.now
            self._candidate.surveys += 1

    def _note_help(self, survey: Survey) -> None:
        """Remembers who has long been waiting for something that may be at work."""
        if not survey.findings or stall.quiet_s(self._history) < self._history.settings.stall.after_s / 2:
            return
        first = survey.findings[0]
        if first.standing is Standing.UNREADABLE or first.patience >= Patience.NEW_WORK:
            served = [first.suspect] if first.suspect.track in survey.trail.may_be_served else []
            if waiters := [*served, *first.suspect.waiters]:
                self._helped_at, self._helped = self._history.now, [each.track for each in waiters]

    def _forget_candidate(self) -> None:
        candidate, self._candidate = self._candidate, None
        progress = self._history.progress
        came_back_at = max(progress.stepped_at or 0.0, progress.moved_at)
        if candidate and candidate.place and candidate.surveys >= SIGHTS_NEEDED and came_back_at >= candidate.seen_at:
            self._history.routine.came_back_from(candidate.place, candidate.seen_at - candidate.quiet_since)

    def _is_due(self, finding: Finding) -> bool:
        # A helper that has just finished may have left its result, and the waiter not have woken yet.
        just_helped = self._history.now - self._helped_at < self._history.settings.stall.after_s
        just_helped &= finding.suspect.track in self._helped
        is_still_helped = self.survey is not None and finding.suspect.track in self.survey.trail.may_be_served
        if just_helped and not is_still_helped and not finding.saw_death:
            return False
        limit_s = stall.limit_s(self._history, finding.patience, finding.place or finding.suspect.place)
        return stall.quiet_s(self._history) >= limit_s

    def _is_muted(self, finding: Finding) -> bool:
        return self._history.settings.mutes("stall", finding.cause)

    def _confirmed(self) -> Finding | None:
        finding = self.survey.verdict if self.survey and not self.survey.trail.incomplete else None
        if not (finding and self._candidate and self._candidate.surveys >= SURVEYS_IN_AGREEMENT):
            return None
        seen = all(len(each.motion.sights) >= SIGHTS_NEEDED for each in [finding.suspect, *finding.suspect.waiters])
        if self.survey and len(self.survey.trail.wanted) > PROCESSES_IN_A_LOOK:
            seen &= self._has_seen_all_of_late(self.survey)
        return finding if seen and self._is_due(finding) and not self._is_muted(finding) else None

    def _has_seen_all_of_late(self, survey: Survey) -> bool:
        """A large job is looked at in turns, and one process that gets further is enough to clear it."""
        since = (self._history.progress.last_at + self._history.now) / 2
        mains = [each for each in survey.trail.awaited if each.is_main]
        return all(len(each.sights) >= SIGHTS_OF_THE_REST and each.sights[-1].t >= since for each in mains)

    def _consider_opening(self) -> list[Effect]:
        history, candidate, finding = self._history, self._candidate, self._confirmed()
        if not (finding and candidate and self.survey):
            return []
        if finding.meaning and history.peers.awaits_collectives(history.now):
            return []  # the flight recorder's answer may name another rank
        operator = None
        if finding.cause == "native_call" and history.settings.stacks.native:
            line = (candidate.place.file, candidate.place.line) if candidate.place else None
            if self._pause is None:
                self._pause = _Pause(line, history.now)
                return [TakeNativeStack(finding.suspect.process.pid, finding.suspect.track.key)]
            if not self._pause.is_over and history.now - self._pause.asked_at < history.settings.stall.after_s:
                return []
            # One line, such as backward(), runs many operators. An earlier stay there says nothing of this one.
            if self._pause.line == line and self._pause.asked_at >= history.progress.last_at:
                operator = self._pause.operator
        incident = write_incident(history, self.survey, finding, operator)
        self._case = self._docket.add(
            incident, caused_by=self._docket.open_of("crash", "resource.memory", *CARD_ERRORS)
        )
        self._quiet_since = history.progress.last_at
        self._case_key, self._moves = candidate.key, set()
        self._set_time_to_act(self._case, finding)
        return self._case.open()

    def _set_time_to_act(self, case: Case, finding: Finding) -> None:
        case.acts_from = self._quiet_since + self._history.settings.stop.after_s if finding.may_end else 0.0

    def _follow_up(self, case: Case, record: records.Record) -> list[Effect]:
        progress, finding = self._history.progress, self._confirmed()
        # A handler for SIGTERM moves the stacks, and may exit with 0 or hang elsewhere. Only a step is recovery then.
        is_ending = case.is_ending or case.was_terminated
        if progress.moved_at > case.opened_at and not is_ending:
            self._moves.add(progress.moved_at)
        elif self._moves:
            self._moves.clear()  # the credit was withdrawn
        stepped = (progress.stepped_at or 0.0) > case.opened_at
        finished = isinstance(record, records.Ended) and record.status == 0 and not is_ending
        stuck_anew = bool(self._moves and finding)
        if not case.is_stopping and (stepped or finished or stuck_anew or len(self._moves) >= MOVES_TO_RECOVER):
            self._case = None
            return case.resolve(f"The job went on after {words.duration(self._history.now - self._quiet_since)}.")
        if isinstance(record, records.Look) and finding and self._candidate and self.survey:
            if self._candidate.key == self._case_key:
                if finding.meaning and finding.confidence == "high" != case.incident.confidence:
                    return case.update(confidence="high")
                self._set_time_to_act(case, finding)
                return case.still_holds()
            names_someone = case.incident.culprit is None and finding.meaning and finding.meaning.culprit
            if (case.incident.cause == "unknown" != finding.cause or names_someone) and not case.was_terminated:
                self._case_key = self._candidate.key
                self._set_time_to_act(case, finding)
                return case.revise(write_incident(self._history, self.survey, finding, None))
        return case.feed(record)


def _key_of(finding: Finding) -> tuple[object, ...]:
    if finding.meaning:
        return finding.cause, finding.meaning.subject
    return finding.cause, finding.suspect.process.pid, finding.suspect.track.key
