"""The loop: sense, feed the engine, carry out its effects."""

import contextlib
import os
import queue
import select
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from trainwatch.actions.stop import stop_job
from trainwatch.engine.engine import Engine
from trainwatch.model import effects, records, words
from trainwatch.report import terminal
from trainwatch.watch.assignment import Assignment
from trainwatch.watch.outlets import Outlets
from trainwatch.watch.run_memory import RunMemory
from trainwatch.watch.senses import Senses

CLOSE_WITHIN_S = 4.0
SENSE_WITHIN_S = 0.5


class Watcher:
    def __init__(self, assignment: Assignment, started: records.Started, senses: Senses) -> None:
        self.before_stopping: Callable[[], object] = bool
        self.has_stopped_job = False
        self._assignment, self._senses = assignment, senses
        self._run = Path(os.fsdecode(assignment.run)) if assignment.run else None
        self._engine = Engine(started, assignment.settings)
        self._outlets = Outlets(self._run, started.host, assignment.settings.recording.max_size_bytes)
        self._outlets.line_is_open = self._take_open_line
        self._inbox: queue.SimpleQueue[records.Record] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._began = self._next_sample = time.monotonic()
        self._t = 0.0
        self._incidents: dict[int, bool] = {}  # whether each is open
        self._stopper: threading.Thread | None = None
        self._stop_result = ""
        self._has_failed = False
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
        events = select.poll()
        for fd in [self._woken, *fds]:
            events.register(fd, select.POLLIN)
        return [fd for fd, _ in events.poll(max(0.0, self._next_sample - time.monotonic()) * 1000) if fd in fds]

    def finish(self, ended: records.Ended) -> None:
        if self._stopper:
            self._stopper.join()
        for _ in range(2):  # the second gives a last line that has no end
            self._senses.read_output(self.deliver, SENSE_WITHIN_S)
        self._senses.read_resources(self.deliver, 2 * SENSE_WITHIN_S)
        self._senses.read_gpus(self.deliver, SENSE_WITHIN_S)  # an Xid may have come with the end
        self.deliver(ended)
        self._drain()
        self._senses.gpus.close()
        if self._memory:
            self._memory.close(SENSE_WITHIN_S)
        if not self._assignment.quiet:
            self._outlets.say(terminal.notice(self._summary(ended)))
        self._outlets.close(CLOSE_WITHIN_S)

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
                self.before_stopping()
                self._stopper = threading.Thread(target=self._stop, args=[effect.incident], daemon=True)
                self._stopper.start()

    def _stop(self, incident: int) -> None:
        tree = self._senses.tree.copy()

        def living() -> list[records.ProcessInfo]:
            tree.sample()
            return tree.living

        self._outlets.wait_for_incidents(CLOSE_WITHIN_S)  # the evidence first: the job's end may be ours too
        self._stop_result = stop_job(living, self._assignment.settings.stop.grace_s)
        self.deliver(records.Acted(incident, self._stop_result))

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
        if not self._incidents:
            return f"{ending} No incidents."
        state = "" if any(self._incidents.values()) else ", resolved"
        more = f": trainwatch report {shlex.quote(str(self._run))}" if self._run else "."
        return f"{ending} {words.count(len(self._incidents), 'incident')}{state}{more}"
