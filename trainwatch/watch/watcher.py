"""The loop: sense, feed the engine, carry out its effects."""

import contextlib
import math
import os
import queue
import select
import shlex
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from trainwatch.actions.stop import KILL_TAKES_S, stop_job
from trainwatch.diagnosis.ranks.sameness import explains_an_end
from trainwatch.engine.engine import Engine
from trainwatch.model import effects, records, words
from trainwatch.model.peers import Digest
from trainwatch.report import terminal
from trainwatch.sensors.scheduler import BatchLog
from trainwatch.store.peers import PeerFiles
from trainwatch.watch.assignment import Assignment
from trainwatch.watch.exchange import Exchange
from trainwatch.watch.outlets import Outlets
from trainwatch.watch.parent import Parent
from trainwatch.watch.run_memory import RunMemory
from trainwatch.watch.senses import Senses

CLOSE_WITHIN_S = 4.0
SENSE_WITHIN_S = 0.5
WORD_WITHIN_INTERVALS = 12
LONGEST_WAIT_FOR_WORD_S = 45.0


class Watcher:
    def __init__(self, assignment: Assignment, started: records.Started, senses: Senses, parent: Parent) -> None:
        self.has_stopped_job = False
        self._assignment, self._started, self._senses, self._parent = assignment, started, senses, parent
        self._run = Path(os.fsdecode(assignment.run)) if assignment.run else None
        self._engine = Engine(started, assignment.settings)
        self._outlets = Outlets(self._run, started, assignment.settings.recording.max_size_bytes, assignment.quiet)
        self._outlets.line_is_open = self._take_open_line
        self._inbox: queue.SimpleQueue[records.Record] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._began = self._next_sample = time.monotonic()
        self._t = 0.0
        self._incidents: dict[int, bool] = {}  # whether each is open
        self._stopper: threading.Thread | None = None
        self._stop_result = ""
        self._has_failed = self._has_ended = False
        self._exchange: Exchange | None = None
        self._batch_log = BatchLog(os.environ.get("SLURM_JOB_ID") if started.mode == "run" else None)
        senses.gpus.is_over = not assignment.settings.gpu.enabled
        self._feed(started)
        self._memory = RunMemory(started, self.deliver) if assignment.settings.speed.remember else None

    def deliver(self, record: records.Record) -> None:
        """From any thread."""
        self._inbox.put(record)
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake, b"!")

    def turn(self, fds: Sequence[int] = ()) -> list[int]:
        """Does what is due, then waits for the next thing, or for one of `fds`. Returns those that are readable."""
        interval_s = self._assignment.settings.sample_interval_s
        if time.monotonic() >= self._next_sample:
            self._next_sample = max(self._next_sample + interval_s, time.monotonic() + interval_s / 2)
            self._senses.sample(self.deliver, SENSE_WITHIN_S)
            self.deliver(records.Tick(time.time()))
        self._drain()
        self._outlets.flush()
        due_at = min(self._next_sample, self._talk_to_peers())
        events = select.poll()
        for fd in [self._woken, *fds]:
            events.register(fd, select.POLLIN)
        return [fd for fd, _ in events.poll(max(0.0, due_at - time.monotonic()) * 1000) if fd in fds]

    def finish(self, ended: records.Ended) -> None:
        self._has_ended = not ended.detached
        for _ in range(2):  # the second gives a last line that has no end
            self._senses.read_output(self.deliver, SENSE_WITHIN_S)
        self._senses.read_resources(self.deliver, 2 * SENSE_WITHIN_S)
        self._senses.read_gpus(self.deliver, SENSE_WITHIN_S)  # an Xid may have come with the end
        if ended.status and (line := self._batch_log.last_word(SENSE_WITHIN_S)):
            self.deliver(records.Output("slurm", [line]))
        if ended.status:
            self._wait_for_word_of_peers(ended.status)
        if self._stopper:
            self._stopper.join()
        self.deliver(ended)
        self._drain()
        if self._exchange:
            self._outlets.wait_for_incidents(SENSE_WITHIN_S)  # so that whoever hears of the end finds its reason
            self._exchange.leave(self._digest(), 2 * SENSE_WITHIN_S)
        self._senses.gpus.close()
        if self._memory:
            self._memory.close(SENSE_WITHIN_S)
        if not self._assignment.quiet:
            self._outlets.say(terminal.notice(self._summary(ended)))
        self._outlets.close(CLOSE_WITHIN_S)

    def _digest(self) -> Digest:
        return replace(self._engine.digest(), has_ended=self._has_ended)

    def _talk_to_peers(self) -> float:
        """Returns when it is next due. With no job id, the digest is only for a later `report` on all folders."""
        started, history = self._started, self._engine.history
        if self._exchange is None:
            if not (self._run and (started.job_id or (history.peers.has_ranks_elsewhere and history.is_training))):
                return math.inf
            files = PeerFiles.of_job(self._run, started.job_id or started.name)
            self._exchange = Exchange(files, started.name, self._assignment.settings.ranks.interval_s, self.deliver)
        if time.monotonic() >= self._exchange.due_at:
            self._exchange.turn(self._digest())
            self._outlets.note_silence(self._exchange.silent_watchers)
        return self._exchange.due_at

    def _wait_for_word_of_peers(self, status: int) -> None:
        """A broken connection says nothing of the cause. The node that broke it may, or its silence."""
        exchange, parent = self._exchange, self._parent
        if exchange is None:
            return
        exchange.look_for_order(SENSE_WITHIN_S)
        self._drain()
        wait_s = min(WORD_WITHIN_INTERVALS * exchange.interval_s, LONGEST_WAIT_FOR_WORD_S)
        deadline, looked_at, exchange.due_at = time.monotonic() + wait_s, 0.0, 0.0
        while exchange.hears_other_ranks and self._engine.needs_word_of_peers(status):
            if time.monotonic() > deadline or parent.is_hurried:
                return
            if not looked_at:
                parent.tell("wait", wait_s)
            if looked_at < exchange.due_at or not looked_at:
                looked_at = exchange.due_at or 1.0
                if any(map(explains_an_end, self._outlets.shared_incidents(SENSE_WITHIN_S))):
                    return
            if self.turn(parent.fds):
                parent.listen(self.deliver)
        self._drain()

    def _drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, 1 << 16)
        while not self._inbox.empty():
            record = self._inbox.get()
            # Strictly rising, so that the journal and the samples merge in this order again.
            record.t = self._t = round(max(time.monotonic() - self._began, self._t + 0.0001), 4)
            self._feed(record)

    def _feed(self, record: records.Record) -> None:
        self._outlets.record(record)
        try:
            for effect in self._engine.feed(record):
                self._carry_out(effect)
        except Exception as error:  # the next record may well go through
            if not self._has_failed:
                self._has_failed = True
                problem = f"warning: a bug in trainwatch ({error!r}) may hide an incident. The job is not affected"
                self._outlets.say(terminal.notice(f"{problem}; `trainwatch replay` on this run shows where it is"))

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.TakeLook():
                self._senses.look(effect, self.deliver)
            case effects.TakeNativeStack():
                self._senses.native_stack(effect, self.deliver)
            case effects.TakeProfile():
                self._senses.profile(effect, self.deliver)
            case effects.ReadCollectives():
                self._senses.collectives(effect, self.deliver)
            case effects.StopOthers() if self._exchange:
                self._exchange.send_order(self._started.host, effect.kind)
            case effects.Remember() if self._memory:
                self._memory.keep(effect.summary)
            case effects.Inspect():
                self._senses.inspections.start(effect, self.deliver)
            case effects.Publish():
                self._incidents[effect.number] = effect.incident.status == "open"
                self._outlets.publish(effect)
            case effects.Say():
                self._outlets.say(terminal.notice(effect.text))
            case effects.ShowPlaces():
                self._outlets.say(terminal.where_everything_is(effect.places))
            case effects.StopJob() if self._stopper is None:
                self.has_stopped_job = True
                self._parent.tell("stop", self._assignment.settings.stop.grace_s + KILL_TAKES_S + CLOSE_WITHIN_S)
                self._stopper = threading.Thread(target=self._stop, args=[effect], daemon=True)
                self._stopper.start()

    def _stop(self, order: effects.StopJob) -> None:
        tree = self._senses.tree.copy()

        def living() -> list[records.ProcessInfo]:
            tree.sample()
            return tree.living

        self._outlets.wait_for_incidents(CLOSE_WITHIN_S)  # the evidence first: the job's end may be ours too
        if self._exchange and order.incident:
            self._exchange.send_order(self._started.host, order.kind, SENSE_WITHIN_S)
        self._stop_result = stop_job(living, self._assignment.settings.stop.grace_s)
        self.deliver(records.Acted(order.incident, self._stop_result))

    def _take_open_line(self) -> bool:
        """Whether the job's last line has no end yet, as a progress bar's has not."""
        sources = [*self._senses.taps[-1:], *self._senses.logs.of_our_stderr()]
        was_open = any(each.line_is_open for each in sources)
        for each in sources:
            each.line_is_open = False
        return was_open

    def _summary(self, ended: records.Ended) -> str:
        if self.has_stopped_job:
            ending = f"stopped the job after {words.duration(self._t)}. {self._stop_result}"
        elif ended.detached:
            ending = f"detached after {words.duration(self._t)}; the job goes on."
        else:
            how = "ended" if ended.status is None else words.ending(ended.status)
            ending = f"the job {how}" + (f" after {words.duration(self._t)}." if self._t >= 1 else ".")
        shared = self._outlets.shared_incidents(SENSE_WITHIN_S) if self._started.job_id else []
        are_open = [each.status == "open" for each in shared] or list(self._incidents.values())
        if not are_open:
            return f"{ending} No incidents."
        state = "" if any(are_open) else ", resolved"
        more = f": trainwatch report {shlex.quote(str(self._run))}" if self._run else "."
        return f"{ending} {words.count(len(are_open), 'incident')}{state}{more}"
