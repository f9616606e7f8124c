"""Decides when a diagnosis has held for long enough, and in enough stack dumps, to be reported."""

from dataclasses import dataclass

from trainwatch.detectors.stall import rule
from trainwatch.detectors.stall.classify import WaitAnalysis
from trainwatch.detectors.stall.dump_schedule import PROCESSES_IN_A_DUMP
from trainwatch.detectors.stall.suspect import Blame, Diagnosis
from trainwatch.history.history import History
from trainwatch.history.threads import ThreadHistory
from trainwatch.model.patience import Patience
from trainwatch.model.stacks import Frame

# py-spy reads without pausing the job, so one stack can be wrong. These many make that harmless.
SAMPLES_NEEDED = 5
ANALYSES_IN_AGREEMENT = 2
# This is the fewest that can show that a thread makes progress.
SAMPLES_OF_OTHER_PROCESSES = 2
# It only bounds the memory. A job has a handful of lines at which it stays for long.
LINES_KEPT = 256

DiagnosisKey = tuple[object, ...]


def key_of(diagnosis: Diagnosis) -> DiagnosisKey:
    """Returns what two diagnoses share if they say the same."""
    if diagnosis.rank_diagnosis:
        return diagnosis.cause, diagnosis.rank_diagnosis.subject
    return diagnosis.cause, diagnosis.suspect.process.pid, diagnosis.suspect.thread_history.key


def place_of(diagnosis: Diagnosis) -> Frame | None:
    return diagnosis.place or diagnosis.suspect.place


@dataclass
class _Candidate:
    """A diagnosis that the latest analyses agree on."""

    key: DiagnosisKey
    place: Frame | None
    quiet_since: float
    seen_at: float
    analyses: int


class Confirmation:
    def __init__(self, history: History) -> None:
        self._history = history
        self._candidate: _Candidate | None = None
        self._longest_stay_s: dict[tuple[str, int], float] = {}  # By file and line, where the job went on afterwards.
        self._served_at = 0.0
        self._served: list[ThreadHistory] = []

    def add(self, analysis: WaitAnalysis) -> None:
        history, diagnosis = self._history, analysis.root_cause
        self._note_who_is_served(analysis)
        key = key_of(diagnosis) if diagnosis else None
        if self._candidate and (self._candidate.key != key or history.progress.last_at > self._candidate.seen_at):
            self.forget()
        if diagnosis and key:
            analyses = self._candidate.analyses + 1 if self._candidate else 1
            self._candidate = _Candidate(key, place_of(diagnosis), history.progress.last_at, history.now, analyses)

    def forget(self) -> None:
        """Drops the candidate. If the job went on from there, it gets more time at that line in future."""
        candidate, self._candidate = self._candidate, None
        if candidate is None or candidate.place is None or candidate.analyses < SAMPLES_NEEDED:
            return
        progress, line = self._history.progress, (candidate.place.file, candidate.place.line)
        went_on = max(progress.stepped_at or 0.0, progress.moved_at) >= candidate.seen_at
        if went_on and (len(self._longest_stay_s) < LINES_KEPT or line in self._longest_stay_s):
            stayed_s = candidate.seen_at - candidate.quiet_since
            self._longest_stay_s[line] = max(stayed_s, self._longest_stay_s.get(line, 0.0))

    def confirmed(self, analysis: WaitAnalysis) -> Diagnosis | None:
        """Returns the root cause, if it may be reported now."""
        diagnosis, candidate = analysis.root_cause, self._candidate
        if diagnosis is None or analysis.graph.incomplete:
            return None
        if candidate is None or candidate.analyses < ANALYSES_IN_AGREEMENT:
            return None
        chain = [diagnosis.suspect, *diagnosis.suspect.waiters]
        if any(len(suspect.motion.samples) < SAMPLES_NEEDED for suspect in chain):
            return None
        return diagnosis if self._has_seen_every_process(analysis) and self.is_due(analysis, diagnosis) else None

    def is_due(self, analysis: WaitAnalysis, diagnosis: Diagnosis) -> bool:
        """Says whether the job has made no progress for as long as this diagnosis needs."""
        if self._may_be_about_to_wake(analysis, diagnosis):
            return False
        place = place_of(diagnosis)
        longest_stay_s = self._longest_stay_s.get((place.file, place.line), 0.0) if place else 0.0
        return rule.quiet_s(self._history) >= rule.limit_s(self._history, diagnosis.patience, longest_stay_s)

    def _note_who_is_served(self, analysis: WaitAnalysis) -> None:
        """Remembers the threads that have long been waiting for something that may be working for them."""
        history = self._history
        if not analysis.diagnoses or rule.quiet_s(history) < history.settings.stall.after_s / 2:
            return
        first = analysis.diagnoses[0]
        if first.blame is not Blame.UNREADABLE and first.patience < Patience.NEW_WORK:
            return
        served = [waiter.thread_history for waiter in first.suspect.waiters]
        if first.suspect.thread_history in analysis.graph.may_be_served:
            served.append(first.suspect.thread_history)
        if served:
            self._served_at, self._served = history.now, served

    def _may_be_about_to_wake(self, analysis: WaitAnalysis, diagnosis: Diagnosis) -> bool:
        """A worker that has just finished may have left its result, and the waiting thread not have woken yet."""
        thread = diagnosis.suspect.thread_history
        is_recent = self._history.now - self._served_at < self._history.settings.stall.after_s
        was_just_served = is_recent and thread in self._served and thread not in analysis.graph.may_be_served
        return was_just_served and not diagnosis.saw_death

    def _has_seen_every_process(self, analysis: WaitAnalysis) -> bool:
        """A large job is dumped a part at a time, and one process that makes progress is enough to clear it."""
        if len(analysis.graph.wanted) <= PROCESSES_IN_A_DUMP:
            return True
        since = (self._history.progress.last_at + self._history.now) / 2
        return all(
            len(thread.samples) >= SAMPLES_OF_OTHER_PROCESSES and thread.samples[-1].t >= since
            for thread in analysis.graph.awaited
            if thread.is_main
        )
