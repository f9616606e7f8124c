"""From surveys to incidents: a verdict must hold before it is given, and is resolved when the job recovers."""

from dataclasses import dataclass

from trainwatch.detectors.causality import GPU_ERRORS
from trainwatch.detectors.stall import rule
from trainwatch.detectors.stall.classify import WaitAnalysis, analyze_waits
from trainwatch.detectors.stall.dump_schedule import PROCESSES_IN_A_DUMP, Urgency
from trainwatch.detectors.stall.explain import write_incident
from trainwatch.detectors.stall.suspect import Blame, Diagnosis
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.history import History
from trainwatch.history.step_frames import Patience
from trainwatch.history.threads import ThreadHistory
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, TakeNativeStack
from trainwatch.model.stacks import Frame
from trainwatch.parse.operators import operator_in

SAMPLES_NEEDED = 5
ANALYSES_IN_AGREEMENT = 2
SAMPLES_OF_THE_REST = 2  # the fewest that can show that a thread gets further
MOVES_TO_RECOVER = 2


@dataclass
class _Candidate:
    """A finding that may become the verdict."""

    key: tuple[object, ...]
    place: Frame | None
    quiet_since: float
    seen_at: float
    analyses: int = 0


@dataclass
class _Pause:
    """The one time that the job is paused, to name the operator of a native call."""

    line: tuple[str, int] | None
    asked_at: float
    is_over: bool = False
    operator: str | None = None


class StallWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self.analysis: WaitAnalysis | None = None
        self._history, self._docket = history, docket
        self._candidate: _Candidate | None = None
        self._pause: _Pause | None = None
        self._case: Case | None = None
        self._case_key: tuple[object, ...] = ()
        self._quiet_since = 0.0
        self._helped_at = 0.0
        self._helped: list[ThreadHistory] = []
        self._moves: set[float] = set()

    @property
    def urgency(self) -> Urgency:
        if self._case:
            if self._case.awaits_recheck and self.analysis and self.analysis.root_cause:
                return "now"
            return "usual" if self._moves or self._case.awaits_recheck else "known"
        if diagnosis := self.analysis and self.analysis.root_cause:
            return "now" if self._is_due(diagnosis) and not self._is_muted(diagnosis) else "usual"
        return "known" if self.analysis and self.analysis.diagnoses and not self.analysis.graph.incomplete else "usual"

    def feed(self, record: records.Record) -> list[Effect]:
        effects: list[Effect] = []
        if not self._history.threads.dumps:
            self.analysis = None
            self._forget_candidate()
        if isinstance(record, records.StackDump) and self._history.threads.dumps:
            self._analyze()
        elif isinstance(record, records.NativeStack) and self._pause:
            self._pause.is_over, self._pause.operator = True, operator_in(record.frames)
        if self._case:
            effects += self._follow_up(self._case, record)
        if (
            self._case is None
            and isinstance(record, records.StackDump | records.NativeStack)
            and not self._docket.is_ordered_to_stop
        ):
            effects += self._consider_opening()
        return effects

    def _analyze(self) -> None:
        history, progress = self._history, self._history.progress
        self.analysis = analyze_waits(history)
        progress.credit_motion(self.analysis.moved_at)
        # Where the ranks stood is worth more than that they are now being ended.
        if not (history.terminated or self._docket.is_stopping or not self.analysis.rank_states):
            history.peers.rank_states = self.analysis.rank_states
        if any(each.motion.counts_work for each in self.analysis.graph.awaited.values() if each.waiter is None):
            progress.training = True
        if self.analysis.diagnoses and self.analysis.diagnoses[0].blame is Blame.EXCUSED:
            progress.excused_at = history.now
        self._note_help(self.analysis)
        diagnosis = self.analysis.root_cause
        key = _key_of(diagnosis) if diagnosis else None
        if self._candidate and (self._candidate.key != key or progress.last_at > self._candidate.seen_at):
            self._forget_candidate()
        if diagnosis and key:
            self._candidate = self._candidate or _Candidate(key, None, 0.0, 0.0)
            self._candidate.place = diagnosis.place or diagnosis.suspect.place
            self._candidate.quiet_since, self._candidate.seen_at = progress.last_at, history.now
            self._candidate.analyses += 1

    def _note_help(self, analysis: WaitAnalysis) -> None:
        """Remembers who has long been waiting for something that may be at work."""
        if not analysis.diagnoses or rule.quiet_s(self._history) < self._history.settings.stall.after_s / 2:
            return
        first = analysis.diagnoses[0]
        if first.blame is Blame.UNREADABLE or first.patience >= Patience.NEW_WORK:
            served = [first.suspect] if first.suspect.thread_history in analysis.graph.may_be_served else []
            if waiters := [*served, *first.suspect.waiters]:
                self._helped_at, self._helped = self._history.now, [each.thread_history for each in waiters]

    def _forget_candidate(self) -> None:
        candidate, self._candidate = self._candidate, None
        progress = self._history.progress
        came_back_at = max(progress.stepped_at or 0.0, progress.moved_at)
        if candidate and candidate.place and candidate.analyses >= SAMPLES_NEEDED and came_back_at >= candidate.seen_at:
            self._history.step_frames.came_back_from(candidate.place, candidate.seen_at - candidate.quiet_since)

    def _is_due(self, diagnosis: Diagnosis) -> bool:
        # A helper that has just finished may have left its result, and the waiter not have woken yet.
        just_helped = self._history.now - self._helped_at < self._history.settings.stall.after_s
        just_helped &= diagnosis.suspect.thread_history in self._helped
        is_still_helped = (
            self.analysis is not None and diagnosis.suspect.thread_history in self.analysis.graph.may_be_served
        )
        if just_helped and not is_still_helped and not diagnosis.saw_death:
            return False
        limit_s = rule.limit_s(self._history, diagnosis.patience, diagnosis.place or diagnosis.suspect.place)
        return rule.quiet_s(self._history) >= limit_s

    def _is_muted(self, diagnosis: Diagnosis) -> bool:
        return self._history.settings.mutes("stall", diagnosis.cause)

    def _confirmed(self) -> Diagnosis | None:
        diagnosis = self.analysis.root_cause if self.analysis and not self.analysis.graph.incomplete else None
        if not (diagnosis and self._candidate and self._candidate.analyses >= ANALYSES_IN_AGREEMENT):
            return None
        seen = all(
            len(each.motion.samples) >= SAMPLES_NEEDED for each in [diagnosis.suspect, *diagnosis.suspect.waiters]
        )
        if self.analysis and len(self.analysis.graph.wanted) > PROCESSES_IN_A_DUMP:
            seen &= self._has_seen_all_of_late(self.analysis)
        return diagnosis if seen and self._is_due(diagnosis) and not self._is_muted(diagnosis) else None

    def _has_seen_all_of_late(self, analysis: WaitAnalysis) -> bool:
        """A large job is looked at in turns, and one process that gets further is enough to clear it."""
        since = (self._history.progress.last_at + self._history.now) / 2
        mains = [each for each in analysis.graph.awaited if each.is_main]
        return all(len(each.samples) >= SAMPLES_OF_THE_REST and each.samples[-1].t >= since for each in mains)

    def _consider_opening(self) -> list[Effect]:
        history, candidate, diagnosis = self._history, self._candidate, self._confirmed()
        if not (diagnosis and candidate and self.analysis):
            return []
        if diagnosis.rank_diagnosis and history.peers.awaits_collectives(history.now):
            return []  # the flight recorder's answer may name another rank
        operator = None
        if diagnosis.cause == "native_call" and history.settings.stacks.native:
            line = (candidate.place.file, candidate.place.line) if candidate.place else None
            if self._pause is None:
                self._pause = _Pause(line, history.now)
                return [TakeNativeStack(diagnosis.suspect.process.pid, diagnosis.suspect.thread_history.key)]
            if not self._pause.is_over and history.now - self._pause.asked_at < history.settings.stall.after_s:
                return []
            # One line, such as backward(), runs many operators. An earlier stay there says nothing of this one.
            if self._pause.line == line and self._pause.asked_at >= history.progress.last_at:
                operator = self._pause.operator
        incident = write_incident(history, self.analysis, diagnosis, operator)
        self._case = self._docket.add(incident, caused_by=self._docket.open_of("crash", "resource.memory", *GPU_ERRORS))
        self._quiet_since = history.progress.last_at
        self._case_key, self._moves = candidate.key, set()
        self._set_time_to_act(self._case, diagnosis)
        return self._case.open()

    def _set_time_to_act(self, case: Case, diagnosis: Diagnosis) -> None:
        case.acts_from = self._quiet_since + self._history.settings.stop.after_s if diagnosis.may_end else 0.0

    def _follow_up(self, case: Case, record: records.Record) -> list[Effect]:
        progress, diagnosis = self._history.progress, self._confirmed()
        # A handler for SIGTERM moves the stacks, and may exit with 0 or hang elsewhere. Only a step is recovery then.
        is_ending = case.is_ending or case.was_terminated
        if progress.moved_at > case.opened_at and not is_ending:
            self._moves.add(progress.moved_at)
        elif self._moves:
            self._moves.clear()  # the credit was withdrawn
        stepped = (progress.stepped_at or 0.0) > case.opened_at
        finished = isinstance(record, records.Ended) and record.status == 0 and not is_ending
        stuck_anew = bool(self._moves and diagnosis)
        if not case.is_stopping and (stepped or finished or stuck_anew or len(self._moves) >= MOVES_TO_RECOVER):
            self._case = None
            return case.resolve(f"The job went on after {words.duration(self._history.now - self._quiet_since)}.")
        if isinstance(record, records.StackDump) and diagnosis and self._candidate and self.analysis:
            if self._candidate.key == self._case_key:
                if diagnosis.rank_diagnosis and diagnosis.confidence == "high" != case.incident.confidence:
                    return case.update(confidence="high")
                self._set_time_to_act(case, diagnosis)
                return case.still_holds()
            names_someone = (
                case.incident.culprit is None and diagnosis.rank_diagnosis and diagnosis.rank_diagnosis.culprit
            )
            if (case.incident.cause == "unknown" != diagnosis.cause or names_someone) and not case.was_terminated:
                self._case_key = self._candidate.key
                self._set_time_to_act(case, diagnosis)
                return case.revise(write_incident(self._history, self.analysis, diagnosis, None))
        return case.feed(record)


def _key_of(diagnosis: Diagnosis) -> tuple[object, ...]:
    if diagnosis.rank_diagnosis:
        return diagnosis.cause, diagnosis.rank_diagnosis.subject
    return diagnosis.cause, diagnosis.suspect.process.pid, diagnosis.suspect.thread_history.key
