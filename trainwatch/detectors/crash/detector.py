"""One incident for the first failure: when the job ends, or sooner if it lingers."""

from trainwatch.detectors.crash import oom_victim
from trainwatch.detectors.crash.explain import write_incident
from trainwatch.detectors.crash.first_failure import Crash, find_crash, is_secondhand
from trainwatch.detectors.crash.stream_tails import StreamTails
from trainwatch.detectors.stall import rule as stall_rule
from trainwatch.detectors.stall.calls import EXITING
from trainwatch.detectors.stall.classify import WaitAnalysis
from trainwatch.detectors.stall.suspect import passes_through
from trainwatch.engine.tracker import Case, Docket
from trainwatch.history.history import History
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, StopJob
from trainwatch.model.incident import Incident

# A traceback, and the launcher's word on it, take a moment to come out.
SETTLE_SHARE = 0.5
VICTIM_AFTER_SAMPLES = 5


class CrashWatch:
    def __init__(self, history: History, docket: Docket) -> None:
        self._history, self._docket = history, docket
        self._case: Case | None = None
        self._was_stopped = False
        self._restart_seen_at: float | None = None
        self._comebacks, self._last_headline = 0, ""
        self._told_kill_at: float | None = None
        self._last_words = StreamTails()

    def feed(self, record: records.Record, analysis: WaitAnalysis | None) -> list[Effect]:
        if isinstance(record, records.Output):
            self._last_words.feed(record)
        effects = self._judge(record, analysis)
        return [*effects, *self._act_on_end(record)] if isinstance(record, records.Ended) else effects

    def _judge(self, record: records.Record, analysis: WaitAnalysis | None) -> list[Effect]:
        history, case = self._history, self._case
        stepped_at = history.progress.stepped_at or 0.0
        self._was_stopped |= isinstance(record, records.Acted)  # in a replay, by other settings than these
        if case and stepped_at > case.opened_at and not case.is_stopping:
            self._case, self._comebacks, self._last_headline = None, self._comebacks + 1, case.incident.headline
            history.output.failures.unresolved.clear()
            return case.resolve("The job went on, or was started again.")
        if case:
            return case.still_holds() if isinstance(record, records.Tick) and case.awaits_recheck else case.feed(record)
        if isinstance(record, records.Ended) and not record.detached:
            crash = find_crash(history, record.status)
            return self._open(crash, job_is_over=True) if crash else self._open_for_victim(job_is_over=True)
        if isinstance(record, records.Tick):
            if crash := self._was_restarted_after():
                return self._open(crash, job_is_over=True)  # its launcher has dealt with it
            return self._open_for_victim(job_is_over=False) or self._open(
                self._lingers_after(analysis), job_is_over=False
            )
        return []

    def is_secondhand(self, status: int | None) -> bool:
        crash = None if self._case or self._docket.is_stopping else find_crash(self._history, status)
        return crash is not None and is_secondhand(crash) and not self._follows_ctrl_c(crash)

    def _lingers_after(self, analysis: WaitAnalysis | None) -> Crash | None:
        history, failures = self._history, self._history.output.failures
        settle_s, slack_s = SETTLE_SHARE * history.settings.stall.after_s, 2 * history.settings.sample_interval_s
        if history.now - (history.progress.stepped_at or 0.0) < settle_s:
            return None
        diagnosis = analysis.root_cause if analysis else None
        if (
            diagnosis
            and diagnosis.cause == "worker_died"
            and diagnosis.place
            and stall_rule.quiet_s(history) >= settle_s
        ):
            return Crash(None, failures.last_process_death if diagnosis.dead else failures.last_thread_death)
        crash = find_crash(history, None) if failures.unresolved else None
        if not (crash and crash.first and crash.certain and history.now - crash.first.t >= settle_s):
            return None
        if is_secondhand(crash) and history.peers.overview(history.now):
            return None  # the node where it began tells of it, and the job's end settles the rest
        # The training process is on its way out, or has gone and left a shell or a launcher behind.
        mains = filter(None, (history.threads.main_of(each.pid) for each in history.processes.trainers()))
        exiting = any(passes_through(each.last.frames, EXITING) for each in mains) and crash.first.failure.ends_program
        died = any(
            each.was_trainer and (each.died_at or 0.0) >= crash.first.t - slack_s for each in history.processes.dead
        )
        return crash if exiting or died else None

    def _was_restarted_after(self) -> Crash | None:
        """An elastic launcher may have new ranks at work before a failure has settled."""
        history = self._history
        unresolved, restarted_at = history.output.failures.unresolved, history.restarted_at
        if not (unresolved and restarted_at) or restarted_at == self._restart_seen_at:
            return None
        if not any(each.was_trainer and each.own_rank is not None for each in history.processes.dead):
            return None
        if history.now - restarted_at < history.settings.sample_interval_s:
            return None
        self._restart_seen_at = restarted_at
        crash = find_crash(history, None)
        return crash if crash and crash.first and crash.certain and not is_secondhand(crash) else None

    def _open(self, crash: Crash | None, job_is_over: bool) -> list[Effect]:
        history = self._history
        if crash is None or self._docket.is_stopping or self._was_stopped or self._follows_ctrl_c(crash):
            return []
        crash.last_words = self._last_words.latest(within_s=2 * history.settings.sample_interval_s)
        return self._add(write_incident(history, crash), job_is_over)

    def _act_on_end(self, ended: records.Ended) -> list[Effect]:
        """A stall counts too: one that a timeout has ended is as dead as a crash."""
        settings, cases = self._history.settings, [self._docket.open_of(kind) for kind in ("crash", "stall")]
        case = next((each for each in cases if each and settings.action_for(each.incident.kind) != "none"), None)
        if case is None or not ended.status or self._docket.is_stopping:
            return []
        return [StopJob(case.number, case.incident.kind, job_is_over=True)]

    def _open_for_victim(self, job_is_over: bool) -> list[Effect]:
        """A job that dies of the kill, or prints an error about it, is explained by that."""
        history, killed_at = self._history, self._history.oom_killed_at
        if killed_at is None or killed_at == self._told_kill_at or self._docket.is_stopping:
            return []
        if not job_is_over and history.now - killed_at < VICTIM_AFTER_SAMPLES * history.settings.sample_interval_s:
            return []
        self._told_kill_at, killed = killed_at, history.oom_victim
        if killed is None or history.output.failures.unresolved:
            return []
        return self._add(oom_victim.write_incident(history, killed), job_is_over)

    def _add(self, incident: Incident, job_is_over: bool) -> list[Effect]:
        history = self._history
        if history.settings.mutes(incident.kind, incident.cause) or self._docket.open_of(incident.kind):
            return []
        if self._comebacks:
            alike = self._last_headline == incident.headline
            before = "The last was the same." if alike else f"The last was: {self._last_headline}."
            incident.evidence.append(
                f"The job had come back from {words.count(self._comebacks, 'failure')} before. {before}"
            )
        self._case = self._docket.add(incident, job_is_over)
        return self._case.open()

    def _follows_ctrl_c(self, crash: Crash) -> bool:
        """Unless the job took it as a request and trained on."""
        history, at = self._history, self._history.interrupted_at
        if at is None or (crash.first and crash.first.t < at - history.settings.sample_interval_s):
            return False
        return (history.progress.stepped_at or 0.0) - at < history.settings.stall.after_s
