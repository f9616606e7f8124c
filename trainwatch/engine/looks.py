"""When to look at stacks, and at which processes. A look costs about 15 ms a process, so a healthy job gets few."""

from typing import Literal

from trainwatch.diagnosis.stall.survey import Survey
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import Effect, TakeLook
from trainwatch.rules import stall

PROCESSES_IN_A_LOOK = 64  # a larger job is looked at in turns
LATEST_MOVERS = 4
ROUTINE_LOOKS = 8
EAGER_LOOKS = 14

# As shares of the time after which a lack of progress is a stall.
FIRST_LOOK = 1 / 5
WHILE_STILL = 1 / 20
WHILE_MOVING = 1 / 4
WHILE_KNOWN = 1 / 3
WHILE_LEARNING = 1 / 8
WHILE_HEALTHY = 5

Urgency = Literal["now", "usual", "known"]  # known: there is a verdict, or a reason for none


class LookPlan:
    def __init__(self, history: History) -> None:
        self._history = history
        self._asked_at: float | None = None
        self._last_turn: dict[int, float] = {}  # by pid
        self._pending = False
        self._rehearsed = False

    def feed(self, record: records.Record, survey: Survey | None, urgency: Urgency) -> list[Effect]:
        history = self._history
        if isinstance(record, records.Look) or (isinstance(record, records.SensorState) and record.sensor == "stacks"):
            self._pending = False
        if not isinstance(record, records.Tick) or self._pending or history.processes.paused:
            return []
        pids = self._wanted(survey, urgency)
        if not pids:
            return []
        self._asked_at, self._pending = history.now, True
        return [TakeLook(self._in_turn(list(dict.fromkeys(pids)), survey))]

    def _in_turn(self, pids: list[int], survey: Survey | None) -> tuple[int, ...]:
        """The suspect, its waiters and the latest to move come first, and then those that are longest unseen."""
        if len(pids) <= PROCESSES_IN_A_LOOK:
            return tuple(pids)
        suspect = survey.verdict.suspect if survey and survey.verdict else None
        chain = {each.process.pid for each in [suspect, *suspect.waiters]} if suspect else set()
        moved_at = {pid: t for (pid, _), t in survey.moved_at.items() if t} if survey else {}
        chain |= set(sorted(moved_at, key=moved_at.__getitem__)[-LATEST_MOVERS:])
        trail = survey.trail.wanted if survey else {}
        turns = {pid: self._last_turn.get(pid, -1.0) for pid in pids}
        chosen = sorted(pids, key=lambda pid: (pid not in chain, pid not in trail, turns[pid]))[:PROCESSES_IN_A_LOOK]
        self._last_turn = turns | dict.fromkeys(chosen, self._history.now)
        return tuple(chosen)

    def _wanted(self, survey: Survey | None, urgency: Urgency) -> list[int]:
        history, progress = self._history, self._history.progress
        leads = history.processes.leads()
        pids = [each.pid for each in leads]
        if self._asked_at is None and history.started.mode == "attach":
            self._rehearsed = True
            return [*pids, *history.processes.live]
        if not self._rehearsed and any(each.info.python for each in leads):
            self._rehearsed = True  # to say at the start, and not at the first stall, if stacks are denied
            return pids
        # Slow steps lengthen the limit, but what cannot end is called at `new_work` already.
        settings = history.settings.stall
        limit_s = min(stall.usual_limit_s(history), max(settings.after_s, settings.new_work_s))
        since_look = (history.now - (self._asked_at or 0.0) + history.settings.sample_interval_s / 2) / limit_s
        since_step = history.now - max(progress.stepped_at or 0.0, progress.excused_until)
        if since_step < FIRST_LOOK * limit_s:
            fresh = (progress.training or progress.midway) and since_step <= history.settings.sample_interval_s
            gap = WHILE_LEARNING if history.routine.looks < ROUTINE_LOOKS else WHILE_HEALTHY
            return pids[:2] if fresh and since_look >= gap else []
        if survey is None or not history.tracks.looks:
            return pids if since_look >= WHILE_STILL else []
        pids += [pid for pid in survey.trail.wanted if pid in history.processes.live]
        if stall.quiet_s(history) >= limit_s / 2:
            pids += history.processes.live
        return pids if urgency == "now" or since_look >= self._gap(survey, urgency) else []

    def _gap(self, survey: Survey, urgency: Urgency) -> float:
        if urgency == "known":
            return WHILE_KNOWN
        motions = [each.motion for each in survey.trail.awaited.values()]
        moving = [each for each in motions if len(each.sights) == 1 and each.moved_at is not None]
        if survey.trail.incomplete or not moving:
            return (
                WHILE_STILL if min((len(each.sights) for each in motions), default=0) < EAGER_LOOKS else WHILE_LEARNING
            )
        undecided = all(each.may_spin for each in moving) and self._history.tracks.looks % 64 < EAGER_LOOKS
        return WHILE_STILL if undecided else WHILE_MOVING
