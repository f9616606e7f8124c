"""The watcher's loop: it reads the sensors, feeds their records to the engine, and carries out the engine's effects."""

import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from trainwatch.ecosystem import job_ids
from trainwatch.ecosystem.launchers import slurm
from trainwatch.engine import restarts
from trainwatch.engine.engine import Engine
from trainwatch.model import effects, records
from trainwatch.model.incident import Incident
from trainwatch.report import terminal
from trainwatch.sensors.batch_log import BatchLog
from trainwatch.sensors.sensor import READ_WITHIN_S
from trainwatch.sensors.watched_job import WatchedJob
from trainwatch.watch.baseline_cache import BaselineCache
from trainwatch.watch.cluster_member import ClusterMember
from trainwatch.watch.collector import Collector, EvidenceRequest
from trainwatch.watch.final_report import FinalReport
from trainwatch.watch.inbox import Inbox
from trainwatch.watch.parent import Parent
from trainwatch.watch.presence import Presence
from trainwatch.watch.sinks import Sinks
from trainwatch.watch.status_publisher import StatusPublisher, StatusRequests
from trainwatch.watch.stopping import Stopping
from trainwatch.watch.watcher_spec import WatcherSpec

CLOSE_WITHIN_S = 4.0  # A hanging disk or terminal may delay the job's exit by this long.
TIME_DECIMALS = 4  # More would make the recording larger, and show nothing more.
TIME_STEP_S = 10**-TIME_DECIMALS


class Watcher:
    """Watches one attempt of a job. Call `turn` until the job ends, and then `finish`."""

    def __init__(self, spec: WatcherSpec, started: records.Started, job: WatchedJob, parent: Parent) -> None:
        self._spec, self._job, self._parent = spec, job, parent
        self._inbox = Inbox()
        self.deliver = self._inbox.deliver
        self._collector = Collector(job, self.deliver)
        self._engine = Engine(started, spec.settings)
        self._history = self._engine.history
        status_requests = StatusRequests(self._collector, self._inbox.wake)
        self._sinks = Sinks(spec, started, job.take_margins, status_requests.receive)
        self._member = ClusterMember(spec, self._engine, self._sinks, self.deliver)
        presence = Presence(spec, started, self._inbox.wake)
        self._status = StatusPublisher(self._engine, status_requests, self._sinks, presence)
        self.stopping = Stopping(self._history, job.tree, self._sinks, self._member, parent, self.deliver)
        self._batch_log = BatchLog(os.environ.get(job_ids.SLURM_JOB) if started.mode == "run" else None)

        self._began = self._next_sample_at = time.monotonic()
        self._t = 0.0
        self._open: dict[int, Incident] = {}
        self._incident_count = 0
        self._earlier = started.earlier  # The attempt before a restart is kept until its incident resolves or repeats.
        self._feed(started)
        self._baselines = BaselineCache(started, self.deliver) if spec.settings.speed.remember else None

    def turn(self, fds: Sequence[int] = ()) -> list[int]:
        """Does what is due, then sleeps until more is due or one of `fds` is readable. Returns the readable ones."""
        is_sample_due = time.monotonic() >= self._next_sample_at
        if is_sample_due:
            self._sample()
        self._drain()
        if self._earlier and restarts.is_past_earlier_failure(self._history):
            self._resolve_earlier("The job was restarted, and got past the point where it had failed.")
        due_at = min(self._next_sample_at, self._member.turn())
        self._status.turn(self._member.attempt, is_sample_due)
        self._sinks.flush(has_sampled=is_sample_due)
        return self._inbox.sleep_until(due_at, fds)

    def finish(self, ended: records.Ended) -> None:
        """Ends the watching. Each step needs the result of the one before it, so the order must not change."""
        self._gather_last_evidence(ended)
        self._feed_end(ended)
        self._settle_restart()
        self._resolve_earlier_at_end(ended)
        self._release_job(ended)
        self._report_end(ended)
        self._close_sinks()

    def next_spec(self) -> WatcherSpec:
        """Returns the spec for the watcher of the restarted job."""
        unwritten_incident = None if self.stopping.path else self.stopping.incident
        pending = list(self._sinks.notifier.pending)
        return replace(
            self._spec, earlier=self.stopping.attempt, unwritten_incident=unwritten_incident, pending=pending
        )

    def _gather_last_evidence(self, ended: records.Ended) -> None:
        """Collects all that may explain the end. This comes first, because the engine diagnoses a crash on `Ended`."""
        if not ended.detached:
            self._member.note_job_ended()  # The other nodes must know this before we wait for their answer.
        self._collector.read_after_end()
        if ended.status:
            self._read_scheduler_reason()
            self._wait_for_peers_reason(ended.status)

    def _feed_end(self, ended: records.Ended) -> None:
        """Tells the engine of the end, once a stop that is under way has delivered its result."""
        self.stopping.wait()
        if steps := self._job.read_steps():
            self.deliver(steps)
        self.deliver(ended)
        self._drain()

    def _settle_restart(self) -> None:
        """Decides finally on a restart, and records that. The end itself may have begun a stop, which must be over."""
        self.stopping.wait()
        self.stopping.settle(list(self._open))
        self._drain()

    def _resolve_earlier_at_end(self, ended: records.Ended) -> None:
        """Closes the previous attempt's incident. It is done now because only the end shows that it did not repeat."""
        if ended.status == 0 and not self.stopping.has_stopped_job:
            self._resolve_earlier("The job was restarted, and finished.")
        else:
            self._resolve_earlier("The job was restarted.", notifies=False)

    def _release_job(self, ended: records.Ended) -> None:
        """Leaves the cluster, ends the helper processes and saves the baseline. No record is fed after this."""
        self._member.leave(for_good=not ended.detached and not self.stopping.will_restart)
        self._collector.close()
        if self._baselines:
            self._baselines.close(READ_WITHIN_S)

    def _report_end(self, ended: records.Ended) -> None:
        """Publishes the last status and the summary. It follows all decisions, because it states them."""
        report = FinalReport(self._spec, self._engine, self._sinks, self.stopping, ended)
        self._status.show(self._member.attempt, report.ending, ended.status, self.stopping.will_restart)
        report.publish(self._t, self._incident_count, list(self._open.values()))

    def _close_sinks(self) -> None:
        """Flushes the disk, the notifications and the terminal. It comes last, because every step writes to them."""
        settings = self._spec.settings
        if settings.notify or settings.exec:  # Otherwise front would end this process while it still sends.
            self._parent.tell("wait", settings.telling.at_exit_s + CLOSE_WITHIN_S)
        self._sinks.close(CLOSE_WITHIN_S, self.stopping.will_restart)

    def _read_scheduler_reason(self) -> None:
        if line := self._batch_log.cancellation(READ_WITHIN_S):
            self.deliver(records.Output(slurm.SOFTWARE.name, [line]))

    def _wait_for_peers_reason(self, status: int) -> None:
        """Keeps the loop running for a limited time, while another node may still say why the job ended."""
        member, parent = self._member, self._parent
        member.check_for_stop_order()
        self._drain()
        if not member.needs_peers_reason(status):
            return
        deadline = time.monotonic() + member.reason_within_s
        parent.tell("wait", member.reason_within_s)
        while time.monotonic() < deadline and not parent.is_hurried and member.needs_peers_reason(status):
            if self.turn(parent.fds):
                parent.listen(self.deliver)
        member.check_for_stop_order()
        self._drain()

    def _sample(self) -> None:
        interval_s = self._spec.settings.sample_interval_s
        # After a delay, the missed samples are skipped and not taken in a burst.
        self._next_sample_at = max(self._next_sample_at + interval_s, time.monotonic() + interval_s / 2)
        self._collector.sample()
        self.deliver(records.Tick(time.time()))

    def _drain(self) -> None:
        for record in self._inbox.drain():
            # Times rise strictly, so that a replay merges the journal and the samples in this same order.
            record.t = self._t = round(max(time.monotonic() - self._began, self._t + TIME_STEP_S), TIME_DECIMALS)
            self._feed(record)

    def _feed(self, record: records.Record) -> None:
        self._sinks.record(record)
        if isinstance(record, records.Output) and record.is_fault_dump:
            self._sinks.say(terminal.fault_dump(record.lines))
        for effect in self._engine.feed(record):
            try:
                self._carry_out(effect)
            except Exception as error:  # The next effect may be the one that stops the job.
                self._sinks.report_bug(effects.Failed(type(effect).__name__, error))

    def _carry_out(self, effect: effects.Effect) -> None:
        if isinstance(effect, EvidenceRequest):
            self._collector.gather(effect)
        match effect:
            case effects.Remember() if self._baselines:
                self._baselines.keep(effect.summary)
            case effects.Publish():
                self._publish(effect)
            case effects.Say():
                self._sinks.notice(effect.text)
            case effects.ShowPlaces():
                self._sinks.say(terminal.stack_summary(effect.places))
            case effects.Failed():
                self._sinks.report_bug(effect)
            case effects.StopJob():
                self.stopping.begin(effect, self._open.get(effect.incident))

    def _publish(self, event: effects.Publish) -> None:
        is_new = event.number > self._incident_count
        self._incident_count = max(self._incident_count, event.number)
        self._status.refresh_soon()
        if event.incident.status == "open":
            self._open[event.number] = event.incident
        else:
            self._open.pop(event.number, None)
        follows = None
        if is_new and self._earlier and restarts.is_repeat(self._history, event.incident):
            follows = self._earlier.file
            self._earlier = None
        self._sinks.publish(event, follows)

    def _resolve_earlier(self, outcome: str, notifies: bool = True) -> None:
        """Resolves the incidents of the attempt before the restart, unless that has been done."""
        earlier, self._earlier = self._earlier, None
        if earlier is None:
            return
        if notifies and (unwritten_incident := self._spec.unwritten_incident):
            self._sinks.notifier.notify_resolved(
                replace(unwritten_incident, status="resolved", outcome=[outcome]), None
            )
        else:
            self._sinks.resolve_earlier(earlier.open_files, outcome, self._history.date(self._history.now), notifies)
