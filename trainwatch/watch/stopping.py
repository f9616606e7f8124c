"""Ends the job when a verdict asks for it, and has it started again where that is wanted."""

import threading
from collections.abc import Callable
from pathlib import Path

from trainwatch.actions.stop import KILL_TAKES_S, stop_job
from trainwatch.engine import restarts
from trainwatch.engine.restarts import Decision
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import StopJob
from trainwatch.model.incident import Incident
from trainwatch.sensors.tree import Tree
from trainwatch.watch.cluster_member import ClusterMember
from trainwatch.watch.parent import Parent
from trainwatch.watch.sinks import Sinks

FILES_WITHIN_S = 4.0
_ASKED_TO_END = [status for number in (1, 2, 3, 15) for status in (-number, 128 + number)]  # HUP, INT, QUIT, TERM


class Stopping:
    def __init__(
        self,
        history: History,
        tree: Tree,
        sinks: Sinks,
        member: ClusterMember,
        parent: Parent,
        deliver: Callable[[records.Record], None],
    ) -> None:
        self.has_stopped_job = False
        self.result = ""
        self.decision: Decision | None = None  # where a restart is wanted
        self.incident: Incident | None = None  # None: another node's
        self.attempt: records.Attempt | None = None
        self._history, self._tree, self._sinks, self._member, self._parent = history, tree, sinks, member, parent
        self._deliver = deliver
        self._thread: threading.Thread | None = None
        self._number, self._is_any_left = 0, False

    @property
    def restarts_after_s(self) -> float | None:
        return self.decision.wait_s if self.decision else None

    @property
    def will_restart(self) -> bool:
        return self.restarts_after_s is not None

    @property
    def path(self) -> Path | None:
        return self._sinks.path_of(self._number)

    def begin(self, order: StopJob, incident: Incident | None) -> None:
        if self._thread:
            return
        history, self._number, self.incident = self._history, order.incident, incident
        self.has_stopped_job = not order.job_is_over
        if self._is_restart_wanted(order):
            # Now, since a job that is being ended may print more steps.
            self.decision = restarts.decide(history, incident)
            self.attempt = restarts.attempt_ended_by(history, incident)
        takes_s = history.settings.stop.grace_s + KILL_TAKES_S + FILES_WITHIN_S
        self._parent.tell("stop" if self.has_stopped_job else "wait", takes_s)
        self._thread = threading.Thread(target=self._stop, args=[order], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def settle(self, open_numbers: list[int]) -> None:
        """Once the job has ended: what would make a restart unwanted or unsafe."""
        if self.decision is None:
            return
        if self._parent.job_is_unwanted or not self._parent.fds:
            self.decision = None
        elif self._is_any_left:
            self.decision = Decision(None, "Some of its processes are still there, so it is not started again.")
        if self.decision:
            self._deliver(records.Acted(self._number, self.decision.why))
        self._sinks.wait_for_incidents(FILES_WITHIN_S)
        if self.attempt and self.path:
            self.attempt.file = self.path.name
            self.attempt.open_files = [each.name for each in map(self._sinks.path_of, open_numbers) if each]

    def _is_restart_wanted(self, order: StopJob) -> bool:
        parent, incident = self._parent, self.incident
        if (
            self._history.settings.action_for(order.kind) != "restart"
            or not order.may_restart
            or parent.job_is_unwanted
        ):
            return False
        if incident is None:
            return True
        if order.job_is_over:  # where another node has the cause, that one decides
            return parent.status not in _ASKED_TO_END and not (incident.is_secondhand and self._member.has_heard_others)
        return incident.cause != "exit_hang" or incident.caused_by is not None  # else its work is done

    def _stop(self, order: StopJob) -> None:
        tree = self._tree.copy()

        def living() -> list[records.ProcessInfo]:
            tree.sample()
            return tree.living

        self._sinks.wait_for_incidents(FILES_WITHIN_S)  # the evidence first: the job's end may be ours too
        if self.incident and not (order.job_is_over and self.incident.is_secondhand):
            self._member.order_stop(order.kind, restarts=self.will_restart)
        # What a job that ended by itself has left behind is in the way only of a new start.
        if self.has_stopped_job or (self.will_restart and living()):
            self.result = stop_job(living, self._history.settings.stop.grace_s)
            self._is_any_left = bool(living())
            self._deliver(records.Acted(order.incident, self.result))
