"""The loop: sense, feed the engine, carry out its effects."""

import contextlib
import os
import queue
import select
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from trainwatch.engine import restarts
from trainwatch.engine.engine import Engine
from trainwatch.model import effects, records, words
from trainwatch.model.incident import Incident
from trainwatch.report import document, message, terminal
from trainwatch.sensors.scheduler import BatchLog
from trainwatch.watch.baseline_cache import BaselineCache
from trainwatch.watch.cluster_member import ClusterMember
from trainwatch.watch.collector import Collector
from trainwatch.watch.parent import Parent
from trainwatch.watch.sinks import Sinks
from trainwatch.watch.status_publisher import StatusPublisher
from trainwatch.watch.stopping import Stopping
from trainwatch.watch.watcher_spec import WatcherSpec

CLOSE_WITHIN_S = 4.0
SENSE_WITHIN_S = 0.5


class Watcher:
    def __init__(self, spec: WatcherSpec, started: records.Started, collector: Collector, parent: Parent) -> None:
        self._spec, self._collector, self._parent = spec, collector, parent
        self._run = Path(os.fsdecode(spec.run)) if spec.run else None
        self._inbox: queue.SimpleQueue[records.Record] = queue.SimpleQueue()
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._is_asleep = False
        self._engine = Engine(started, spec.settings)
        self._history = self._engine.history
        self._sinks = Sinks(self._run, started, spec.settings, spec.quiet)
        self._sinks.line_is_open = collector.take_open_line
        self._sinks.notifier.take_over(spec.pending)
        self._member = ClusterMember(self._run, self._engine, self._sinks, self.deliver)
        self._status_publisher = StatusPublisher(self._engine, collector, self._sinks, self._wake)
        self.stopping = Stopping(self._history, collector.tree, self._sinks, self._member, parent, self.deliver)
        self._began = self._next_sample = time.monotonic()
        self._t = 0.0
        self._open: dict[int, Incident] = {}
        self._incident_count = 0
        self._earlier = started.earlier  # until its incident is resolved, or has come back
        self._failed_parts: set[str] = set()
        self._batch_log = BatchLog(os.environ.get("SLURM_JOB_ID") if started.mode == "run" else None)
        collector.gpu_sensor.is_over = not spec.settings.gpu.enabled
        self._feed(started)
        self._memory = BaselineCache(started, self.deliver) if spec.settings.speed.remember else None

    def deliver(self, record: records.Record) -> None:
        """From any thread."""
        self._inbox.put(record)
        if self._is_asleep:
            self._wake()

    def turn(self, fds: Sequence[int] = ()) -> list[int]:
        """Does what is due, then waits for the next thing, or for one of `fds`. Returns those that are readable."""
        interval_s = self._spec.settings.sample_interval_s
        if samples := time.monotonic() >= self._next_sample:
            self._next_sample = max(self._next_sample + interval_s, time.monotonic() + interval_s / 2)
            self._collector.sample(self.deliver, SENSE_WITHIN_S)
            self.deliver(records.Tick(time.time()))
        self._drain()
        if self._earlier and restarts.is_past_earlier_failure(self._history):
            self._resolve_earlier("The job was started again, and got further than before.")
        due_at = min(self._next_sample, self._member.turn())
        self._status_publisher.turn(self._member.attempt, samples)
        self._sinks.flush(has_sampled=samples)
        events = select.poll()
        for fd in [self._woken, *fds]:
            events.register(fd, select.POLLIN)
        self._is_asleep = True
        ready = events.poll(max(0.0, due_at - time.monotonic()) * 1000 if self._inbox.empty() else 0)
        self._is_asleep = False
        return [fd for fd, _ in ready if fd in fds]

    def finish(self, ended: records.Ended) -> None:
        self._member.has_ended = not ended.detached
        for _ in range(2):  # the second gives a last line that has no end
            self._collector.read_output(self.deliver, SENSE_WITHIN_S)
        self._collector.read_resources(self.deliver, 2 * SENSE_WITHIN_S)
        self._collector.read_gpus(self.deliver, SENSE_WITHIN_S)  # an Xid may have come with the end
        if ended.status:
            self._learn_why(ended.status)
        self.stopping.wait()
        self._collector.read_steps(self.deliver)
        self.deliver(ended)
        self._drain()
        self.stopping.wait()  # for what the end itself has called for
        self.stopping.settle(list(self._open))
        self._drain()
        if self._earlier and ended.status == 0 and not self.stopping.has_stopped_job:
            self._resolve_earlier("The job was started again, and finished.")
        self._resolve_earlier("The job was started again.", is_news=False)
        self._member.leave(for_good=not ended.detached and self.stopping.restarts_after_s is None)
        self._collector.close()
        if self._memory:
            self._memory.close(SENSE_WITHIN_S)
        self._sign_off(ended)

    def next_assignment(self) -> WatcherSpec:
        """For the watcher of the restarted job."""
        stopping, pending = self.stopping, list(self._sinks.notifier.pending)
        unfiled = None if stopping.path else stopping.incident
        return replace(self._spec, earlier=stopping.attempt, unfiled=unfiled, pending=pending)

    def _learn_why(self, status: int) -> None:
        """From the scheduler, or from the job's other nodes."""
        if line := self._batch_log.last_word(SENSE_WITHIN_S):
            self.deliver(records.Output("slurm", [line]))
        self._member.look_for_order()
        self._drain()
        if not self._member.awaits_word(status):
            return
        parent, deadline = self._parent, time.monotonic() + self._member.word_within_s
        parent.tell("wait", self._member.word_within_s)
        while time.monotonic() < deadline and not parent.is_hurried and self._member.awaits_word(status):
            if self.turn(parent.fds):
                parent.listen(self.deliver)
        self._member.look_for_order()
        self._drain()

    def _sign_off(self, ended: records.Ended) -> None:
        stopping, sinks, settings = self.stopping, self._sinks, self._spec.settings
        how = "ended" if ended.status is None else words.ending(ended.status)
        how = "was stopped by trainwatch" if stopping.has_stopped_job else "was left running" if ended.detached else how
        self._status_publisher.show(self._member.attempt, how, ended.status, stopping.restarts_after_s is not None)
        summary, decision, last = self._summary(ended, how), stopping.decision, self._engine.snapshot()
        if not self._spec.quiet:
            sinks.notice(summary)
        if decision:
            sinks.notice(decision.why[0].lower() + decision.why[1:])
        if decision and decision.wait_s is None and stopping.incident:
            body = message.as_text([decision.why, stopping.incident.headline])
            sinks.tell("gave_up", "gave up", body, last.job, stopping.incident, stopping.path)
        elif settings.telling.finish and not (decision or ended.detached) and self._speaks_for_job():
            body = message.as_text([summary[0].upper() + summary[1:], document.position(last)])
            sinks.tell("finished", "finished" if how == words.ending(0) else "ended", body, last.job)
        if settings.notify or settings.exec:
            self._parent.tell("wait", settings.telling.at_exit_s + CLOSE_WITHIN_S)
        sinks.close(CLOSE_WITHIN_S, stopping.restarts_after_s is not None)

    def _speaks_for_job(self) -> bool:
        """One watcher of a job tells of its end, unless a verdict has just done so."""
        was_told = self.stopping.has_stopped_job or any(
            each.kind == "crash" and not each.caused_by for each in self._open.values()
        )
        peers = self._history.peers
        return not was_told and (0 in peers.pids if peers.has_ranks_elsewhere else not self._spec.is_later_task)

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"!")

    def _drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, 1 << 16)
        while not self._inbox.empty():
            record = self._inbox.get()
            # Strictly rising, so that the journal and the samples merge in this order again.
            record.t = self._t = round(max(time.monotonic() - self._began, self._t + 0.0001), 4)
            self._feed(record)

    def _feed(self, record: records.Record) -> None:
        self._sinks.record(record)
        if isinstance(record, records.Output) and record.is_fault_dump:
            self._sinks.say(terminal.fault_dump(record.lines))
        for effect in self._engine.feed(record):
            try:
                self._carry_out(effect)
            except Exception as error:  # the next effect may be the one that stops the job
                self._report_bug(effects.Failed(type(effect).__name__, error))

    def _report_bug(self, bug: effects.Failed) -> None:
        if bug.part not in self._failed_parts:
            self._failed_parts.add(bug.part)
            self._sinks.notice(terminal.bug_warning(bug))

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.TakeStackDump():
                self._collector.dump(effect, self.deliver)
            case effects.TakeNativeStack():
                self._collector.native_stack(effect, self.deliver)
            case effects.TakeProfile():
                self._collector.profile(effect, self.deliver)
            case effects.ReadCollectives():
                self._collector.collectives(effect, self.deliver)
            case effects.Quote():
                self._collector.quote(effect, self.deliver, SENSE_WITHIN_S)
            case effects.Remember() if self._memory:
                self._memory.keep(effect.summary)
            case effects.Inspect():
                self._collector.inspections.start(effect, self.deliver)
            case effects.Publish():
                self._publish(effect)
            case effects.Say():
                self._sinks.notice(effect.text)
            case effects.ShowPlaces():
                self._sinks.say(terminal.where_everything_is(effect.places))
            case effects.Failed():
                self._report_bug(effect)
            case effects.StopJob():
                self.stopping.begin(effect, self._open.get(effect.incident))

    def _publish(self, event: effects.Publish) -> None:
        is_new = event.number > self._incident_count
        self._incident_count, self._status_publisher.due_at = max(self._incident_count, event.number), 0.0
        self._open[event.number] = event.incident
        if event.incident.status != "open":
            del self._open[event.number]
        follows = None
        if is_new and self._earlier and restarts.is_repeat(self._history, event.incident):
            follows, self._earlier = self._earlier.file, None
        self._sinks.publish(event, follows)

    def _resolve_earlier(self, outcome: str, is_news: bool = True) -> None:
        earlier, self._earlier = self._earlier, None
        if earlier and is_news and (unfiled := self._spec.unfiled):
            self._sinks.notifier.tell_resolved(replace(unfiled, status="resolved", outcome=[outcome]), None)
        elif earlier:
            self._sinks.resolve_earlier(earlier.open_files, outcome, self._history.date(self._history.now), is_news)

    def _summary(self, ended: records.Ended, how: str) -> str:
        if self.stopping.has_stopped_job:
            ending = f"stopped the job after {words.duration(self._t)}. {self.stopping.result}"
        elif ended.detached:
            ending = f"detached after {words.duration(self._t)}; the job goes on."
        else:
            ending = f"the job {how}" + (f" after {words.duration(self._t)}." if self._t >= 1 else ".")
        shared = self._sinks.shared_incidents(SENSE_WITHIN_S) if self._history.started.job_id else []
        count, is_any_open = (
            len(shared) or self._incident_count,
            self._open or any(each.status == "open" for each in shared),
        )
        more = f": trainwatch report {shlex.quote(str(self._run))}" if self._run else "."
        if earlier := self._history.started.earlier:
            return f"{ending} {words.count(earlier.number, 'restart')}{more}"
        if not count:
            return f"{ending} No incidents."
        return f"{ending} {words.count(count, 'incident')}{'' if is_any_open else ', resolved'}{more}"
