"""When to look at stacks, and at which processes. A look costs about 15 ms a process, so a healthy job gets few."""

from typing import Literal

from trainwatch.detectors.stall import rule
from trainwatch.detectors.stall.classify import WaitAnalysis
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, TakeStackDump

PROCESSES_IN_A_DUMP = 64  # a larger job is looked at in turns
LATEST_MOVERS = 4
ROUTINE_DUMPS = 8
EAGER_DUMPS = 14

# As shares of the time after which a lack of progress is a stall.
FIRST_DUMP = 1 / 5
WHILE_STILL = 1 / 20
WHILE_MOVING = 1 / 4
WHILE_KNOWN = 1 / 3
WHILE_LEARNING = 1 / 8
WHILE_HEALTHY = 5

Urgency = Literal["now", "usual", "known"]  # known: there is a verdict, or a reason for none


class DumpSchedule:
    def __init__(self, history: History) -> None:
        self._history = history
        self._asked_at: float | None = None
        self._last_turn: dict[int, float] = {}  # by pid
        self._pending = False
        self._rehearsed = False

    def feed(self, record: records.Record, analysis: WaitAnalysis | None, urgency: Urgency) -> list[Effect]:
        history = self._history
        if isinstance(record, records.StackDump) or (
            isinstance(record, records.SensorState) and record.sensor == "stacks"
        ):
            self._pending = False
        if not isinstance(record, records.Tick) or self._pending or history.processes.paused:
            return []
        pids = self._wanted(analysis, urgency)
        if not pids:
            return []
        self._asked_at, self._pending = history.now, True
        return [TakeStackDump(self._in_turn(list(dict.fromkeys(pids)), analysis))]

    def _in_turn(self, pids: list[int], analysis: WaitAnalysis | None) -> tuple[int, ...]:
        """The suspect, its waiters and the latest to move come first, and then those that are longest unseen."""
        if len(pids) <= PROCESSES_IN_A_DUMP:
            return tuple(pids)
        suspect = analysis.root_cause.suspect if analysis and analysis.root_cause else None
        chain = {each.process.pid for each in [suspect, *suspect.waiters]} if suspect else set()
        moved_at = {pid: t for (pid, _), t in analysis.moved_at.items() if t} if analysis else {}
        chain |= set(sorted(moved_at, key=moved_at.__getitem__)[-LATEST_MOVERS:])
        graph = analysis.graph.wanted if analysis else {}
        turns = {pid: self._last_turn.get(pid, -1.0) for pid in pids}
        chosen = sorted(pids, key=lambda pid: (pid not in chain, pid not in graph, turns[pid]))[:PROCESSES_IN_A_DUMP]
        self._last_turn = turns | dict.fromkeys(chosen, self._history.now)
        return tuple(chosen)

    def _wanted(self, analysis: WaitAnalysis | None, urgency: Urgency) -> list[int]:
        history, progress = self._history, self._history.progress
        trainers = history.processes.trainers()
        pids = [each.pid for each in trainers]
        if self._asked_at is None and history.started.mode == "attach":
            self._rehearsed = True
            return [*pids, *history.processes.live]
        if not self._rehearsed and any(each.info.python for each in trainers):
            self._rehearsed = True  # to say at the start, and not at the first stall, if stacks are denied
            return pids
        # Slow steps lengthen the limit, but what cannot end is called at `new_work` already.
        settings = history.settings.stall
        limit_s = min(rule.usual_limit_s(history), max(settings.after_s, settings.new_work_s))
        since_dump = (history.now - (self._asked_at or 0.0) + history.settings.sample_interval_s / 2) / limit_s
        since_step = history.now - max(progress.stepped_at or 0.0, progress.excused_until)
        if since_step < FIRST_DUMP * limit_s:
            fresh = (progress.training or progress.midway) and since_step <= history.settings.sample_interval_s
            gap = WHILE_LEARNING if history.step_frames.dumps < ROUTINE_DUMPS else WHILE_HEALTHY
            return pids[:2] if fresh and since_dump >= gap else []
        if analysis is None or not history.threads.dumps:
            return pids if since_dump >= WHILE_STILL else []
        pids += [pid for pid in analysis.graph.wanted if pid in history.processes.live]
        if rule.quiet_s(history) >= limit_s / 2:
            pids += history.processes.live
        return pids if urgency == "now" or since_dump >= self._gap(analysis, urgency) else []

    def _gap(self, analysis: WaitAnalysis, urgency: Urgency) -> float:
        if urgency == "known":
            return WHILE_KNOWN
        motions = [each.motion for each in analysis.graph.awaited.values()]
        moving = [each for each in motions if len(each.samples) == 1 and each.moved_at is not None]
        if analysis.graph.incomplete or not moving:
            return (
                WHILE_STILL if min((len(each.samples) for each in motions), default=0) < EAGER_DUMPS else WHILE_LEARNING
            )
        undecided = all(each.may_spin for each in moving) and self._history.threads.dumps % 64 < EAGER_DUMPS
        return WHILE_STILL if undecided else WHILE_MOVING
