"""The state of one walk along the waits."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from trainwatch.detectors.stall.motion import Motion, motion_of
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect, idle, not_idle
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.step_frames import Patience
from trainwatch.history.threads import ThreadHistory
from trainwatch.parse import roles
from trainwatch.parse.user_code import is_standard

MAX_DEPTH = 40  # each wait that is followed takes about ten of Python's thousand frames


class WaitGraph:
    def __init__(self, history: History, examine: Callable[["WaitGraph", Suspect], list[Diagnosis]]) -> None:
        self.history = history
        self.awaited: dict[ThreadHistory, Suspect] = {}
        self.wanted: dict[int, None] = {}  # pids to look at next, in order
        self.incomplete = False  # a process on the trail has not been looked at yet
        self._examine = examine
        self._motions: dict[ThreadHistory, Motion] = {}
        self.may_be_served: dict[ThreadHistory, Suspect] = {}
        self.workers_at_work: dict[tuple[int, tuple[str, ...]], list[Process]] = {}  # by parent and command
        self._findings: dict[ThreadHistory, list[Diagnosis]] = {}

    def follow(self, suspects: Iterable[Suspect]) -> list[Diagnosis]:
        diagnoses = []
        for suspect in suspects:
            if suspect.thread_history not in self._findings and len(list(suspect.waiters)) >= MAX_DEPTH:
                why = [f"The waits were followed through {MAX_DEPTH} threads, to {suspect.name}, and no further."]
                what = "has made no progress for {for}"
                cut_short = Diagnosis(Blame.UNCLEAR, suspect, what=what, why=why, confidence="low", subject="the job")
                self._findings[suspect.thread_history] = [cut_short]
            elif suspect.thread_history not in self._findings:
                self.awaited[suspect.thread_history], self._findings[suspect.thread_history] = suspect, []
                self.wanted[suspect.process.pid] = None
                found = self._examine(self, suspect)
                self._findings[suspect.thread_history] = [
                    self._in_doubt(each) if each.suspect is suspect else each for each in found
                ]
            diagnoses += self._findings.get(suspect.thread_history) or idle(suspect)
        return diagnoses

    def follow_likeliest(self, suspects: list[Suspect]) -> list[Diagnosis]:
        """Any of them may be the one that is awaited. A monitor is taken for it only if no other could be."""
        if others := [each for each in suspects if not each.is_monitor]:
            return not_idle(self.follow(others))
        return [replace(each, confidence="medium") for each in not_idle(self.follow(suspects))]

    def credit(self, bystanders: Iterable[Suspect]) -> None:
        """They may be working for their waiter. They are never blamed.

        Plain headway counts as the job's. That of one that mostly sleeps, as a monitor does too, only buys time.
        """
        for each in bystanders:
            is_new = each.thread_history.is_main and self._may_follow_last_step(each.process)
            if _moves(each) and (is_new or not each.motion.dozing):
                self.awaited.setdefault(each.thread_history, each)
            if each.waiter and may_be_at_work(each):
                self.may_be_served[each.waiter.thread_history] = each

    def _may_follow_last_step(self, process: Process) -> bool:
        """Of a birth and a step that show in the same sample, either may have come first."""
        history = self.history
        if history.started.mode == "attach" and not process.born_while_watched:
            return False
        return process.first_seen >= (history.progress.stepped_at or 0.0) - 1.5 * history.settings.sample_interval_s

    def _in_doubt(self, diagnosis: Diagnosis) -> Diagnosis:
        helper = self.may_be_served.get(diagnosis.suspect.thread_history)
        if helper is None or diagnosis.blame is not Blame.GUILTY or diagnosis.saw_death:
            return diagnosis
        why = [*diagnosis.why, f"It may be waiting for {helper.name}, which is still at work{helper.at}."]
        return replace(diagnosis, why=why, confidence="medium", patience=max(diagnosis.patience, Patience.NEW_WORK))

    def suspect(self, process: Process, thread_history: ThreadHistory, waiter: Suspect | None) -> Suspect:
        if thread_history not in self._motions:
            self._motions[thread_history] = motion_of(thread_history, self.history.progress.shows_steps_in_time)
        name = self.history.processes.name(process)
        if not thread_history.is_main:
            name = f"thread {thread_history.last.thread.name or thread_history.key} of {name}"
        return Suspect(process, thread_history, self._motions[thread_history], name, waiter)

    def mains(self, processes: Iterable[Process], waiter: Suspect | None) -> list[Suspect]:
        suspects = []
        for process in processes:
            self.wanted[process.pid] = None
            if thread_history := self.history.threads.main_of(process.pid):
                suspects.append(self.suspect(process, thread_history, waiter))
            else:
                self.incomplete = True
        return suspects

    def threads(self, process: Process, waiter: Suspect) -> list[Suspect]:
        """Its Python threads, but for the waiter."""
        threads = [
            each
            for each in self.history.threads.of(process.pid)
            if each.last.frames and each is not waiter.thread_history
        ]
        return [self.suspect(process, each, waiter) for each in threads]

    def own_threads(self, waiter: Suspect) -> list[Suspect]:
        """The other threads of its process, without those that libraries keep for themselves."""
        threads = self.threads(waiter.process, waiter)
        return [
            each
            for each in threads
            if each.thread_history.is_main or not passes_through(each.frames[:6], Tag.HOUSEKEEPING)
        ]

    def children(self, process: Process) -> list[Process]:
        """Those that do its work. A fork server stands between it and some of them."""
        found = []
        for child in self.history.processes.children(process.pid):
            if roles.is_fork_server(child.info.command) and not roles.is_fork_server(process.info.command):
                found += self.history.processes.children(child.pid)
            elif not (roles.is_sidecar(child.info.command) or self._is_fellow_rank(child, process)):
                found.append(child)
        return found

    def _is_fellow_rank(self, child: Process, parent: Process) -> bool:
        return all(self.history.processes.role(each) == "rank" for each in (child, parent))

    def is_in_every_step(self, suspect: Suspect) -> bool:
        """Whether every step passes where it is, or waits for it there."""
        return any(self.history.step_frames.includes(each.frames) for each in [suspect, *suspect.waiters])

    def helpers(self, process: Process) -> list[Process]:
        return [each for each in self.children(process) if not each.loader_worker]


def in_cycle(suspect: Suspect, other: Suspect) -> Suspect | None:
    """The same thread as `other`, where that is already waiting for the suspect."""
    return next((each for each in [suspect, *suspect.waiters] if each.thread_history is other.thread_history), None)


def may_be_at_work(suspect: Suspect) -> bool:
    return _moves(suspect) or _sleeps_once(suspect)


def _moves(suspect: Suspect) -> bool:
    return suspect.motion.moved_at is not None and not _only_ticks(suspect)


def _sleeps_once(suspect: Suspect) -> bool:
    """As a timer does."""
    return suspect.motion.dozing and bool(suspect.frames) and not _is_in_open_loop(suspect)


def _only_ticks(suspect: Suspect) -> bool:
    """A heartbeat or a server's loop moves for ever."""
    motion = suspect.motion
    return motion.doubtful and _is_in_open_loop(suspect) and not (suspect.runs or motion.counts_work)


def _is_in_open_loop(suspect: Suspect) -> bool:
    """A pool's own loop around the task says nothing about the task."""
    return any(loop.open_ended for frame in suspect.frames if not is_standard(frame.file) for loop in frame.loops)
