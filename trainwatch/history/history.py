"""Sorts each record into the state that it belongs to."""

from collections import deque
from datetime import datetime, timezone

from trainwatch.config.settings import Settings
from trainwatch.history import feedback
from trainwatch.history.gauges import Gauges
from trainwatch.history.gpus import GpuHistories
from trainwatch.history.output import OutputHistory
from trainwatch.history.peers import Peers
from trainwatch.history.processes import Process, Processes
from trainwatch.history.progress import Progress
from trainwatch.history.resource_rates import ResourceRates
from trainwatch.history.step_counters import StepCounters
from trainwatch.history.step_frames import StepFrames
from trainwatch.history.step_times import StepTimes, step_time
from trainwatch.history.threads import ThreadHistories, own_frames
from trainwatch.history.timeline import Figures, Timeline
from trainwatch.model import records
from trainwatch.model.peers import Silence
from trainwatch.model.stacks import Thread
from trainwatch.model.step_stats import RunSummary

RESOURCES_KEPT = 6  # what ran out may be given back as the job dies
CRASH_LINES_KEPT = 1000
# A longer gap between ticks means that the watcher stood still: the machine slept, or the whole job was frozen.
MISSED_TICKS = 4
SHORTEST_GAP_S = 2.0


class History:
    def __init__(self, started: records.Started, settings: Settings) -> None:
        self.started, self.settings = started, settings
        self.now = started.t
        self.processes = Processes(started.pid)
        self.peers = Peers(started.host, self.processes)
        self.progress = Progress()
        self.gauges = Gauges(settings.growth, self.processes)
        self.threads = ThreadHistories()
        self.step_frames = StepFrames()
        self.gpus = GpuHistories(
            2 * settings.speed.hold_s, settings.sample_interval_s, is_attached=started.mode == "attach"
        )
        self.step_counters = StepCounters(quick_s=settings.speed.hold_s / 2)
        self.resource_rates = ResourceRates(self.processes)
        self.step_times = StepTimes(settings, self.step_counters, self.resource_rates)
        self.earlier_runs: list[RunSummary] = []
        self.output = OutputHistory(
            self.progress, self.step_counters, settings.output.pattern, is_live=started.mode != "scan"
        )
        self.resources: deque[records.Resources] = deque(maxlen=RESOURCES_KEPT)
        self.context: records.Context | None = None
        self.crash_lines: dict[tuple[str, int], records.CrashLine] = {}
        self.oom_killed_at: float | None = None
        self.timeline = Timeline()
        self.training_since: float | None = None
        self.most_optimizer_steps = 0
        self.stacks_denied: str | None = None
        self.interrupted_at: float | None = None
        self.terminated: records.Terminated | None = None
        self.restarted_at: float | None = None  # the training processes were replaced
        self.failing_sensors: dict[str, str] = {}
        self.available_bytes: int | None = None
        # These say what the latest record has brought.
        self.has_new_usage = False
        self.has_new_step_block = False
        self._clock_offset = started.unix_time - started.t
        self._between_steps: deque[tuple[int, Thread]] = deque(maxlen=4)
        self._trainers: set[int] = set()
        self._losses_drawn = 0

    @property
    def is_training(self) -> bool:
        return self.progress.training or self.step_counters.best is not None

    @property
    def unix_time(self) -> float:
        return self.now + self._clock_offset

    @property
    def trained_at(self) -> float:
        """The last step that was one of training."""
        return self.step_counters.best.at if self.step_counters.best else -1.0

    @property
    def step_s(self) -> float | None:
        phase = self.step_times.phase
        return (
            step_time(list(phase.blocks)[-12:])
            if phase and phase.blocks and phase.unit == "step"
            else self.progress.usual_step_s
        )

    @property
    def oom_victim(self) -> Process | None:
        """The count of kills names nobody. The kernel takes the largest, so: a large one that vanished just then."""
        if self.oom_killed_at is None:
            return None
        sizes = {
            each.last_rss_bytes: each
            for each in self.processes.dead
            if abs((each.died_at or 0.0) - self.oom_killed_at) <= 3 * self.settings.sample_interval_s
        }
        largest_living = max((each.usage.rss_bytes for each in self.processes.live.values()), default=0)
        return sizes[max(sizes)] if sizes and max(sizes) >= largest_living / 2 else None

    def lost_node(self) -> Silence | None:
        """One that fell silent as the job stopped. If the job went on after that, only its watcher has died."""
        news, progress = self.peers.news, self.progress
        if news is None or self.peers.overview(self.now) is None:
            return None
        # Its last digest may be an interval older than its end, and be heard two later.
        before_s = 1.5 * news.interval_s + self.settings.sample_interval_s + 2 * (progress.usual_step_s or 0.0)
        after_s = 3 * news.interval_s + progress.long_gap_s + self.settings.crash.window_s / 4
        stopped_at = max(progress.stepped_at or 0.0, progress.moved_at)
        return next(
            (each for each in news.overview.silent if -before_s <= news.t - each.seconds - stopped_at <= after_s), None
        )

    def feed(self, record: records.Record) -> None:
        if record.t - self.now > max(MISSED_TICKS * self.settings.sample_interval_s, SHORTEST_GAP_S):
            self._excuse(record.t)
        self.now = record.t
        self.has_new_usage = self.has_new_step_block = False
        stepped_at = self.progress.stepped_at
        match record:
            case records.Tick():
                self._clock_offset = record.unix_time - record.t
                self.has_new_step_block = self.step_times.tick(self.progress.excused_until)
                self.training_since = (self.training_since or record.t) if self.is_training else None
                self._add_to_timeline()
            case records.Sample():
                self._feed_sample(record)
            case records.Steps():
                for pid, steps in record.counts.items():
                    self.most_optimizer_steps = max(self.most_optimizer_steps, steps)
                    self.processes.count_steps(pid, steps)
                    self.progress.count_optimizer_steps(record.t, pid, steps)
                    self.step_counters.count_optimizer_steps(record.t, pid, steps, record.later_optimizers.get(pid, 0))
            case records.Ranks():
                for pid, (rank, world) in record.joined.items():
                    self.processes.note_joining(pid, rank, world)
            case records.Collectives():
                self.peers.collectives = record
            case records.Peers():
                self.peers.news = record
                if (quiet_s := self.peers.others_quiet_s()) is not None:
                    self.progress.elsewhere_at = record.t - quiet_s
                    self.progress.trains_elsewhere = record.overview.is_training
            case records.Interrupted():
                self.interrupted_at = record.t
            case records.Terminated():
                self.terminated = record
            case records.Output():
                self.output.feed(record)
            case records.Resources():
                if self.resources and (record.oom_kills or 0) > (self.resources[-1].oom_kills or 0):
                    self.oom_killed_at = record.t
                self.resources.append(record)
            case records.JobUsage():
                self.gauges.feed(record, self.resources[-1].spaces if self.resources else [], self.is_training)
                self.has_new_usage = self.gauges.latest is record
            case records.GpuReadings():
                self._feed_gpus(record)
            case records.Delays():
                self.resource_rates.feed_delays(record)
            case records.EarlierRuns():
                self.earlier_runs = record.runs
            case records.Context():
                self.context = record
            case records.CrashLines() if len(self.crash_lines) < CRASH_LINES_KEPT:
                self.crash_lines |= {(each.file, each.line): each for each in record.lines}
            case records.StackDump():
                self._feed_dump(record)
            case records.SensorState(failure=None):
                self.failing_sensors.pop(record.sensor, None)
            case records.SensorState(failure=str(failure)):
                self.failing_sensors[record.sensor] = failure
        if self.progress.stepped_at != stepped_at:
            is_block = isinstance(record, records.Output) and record.is_block and not self.progress.probe_counts
            self.progress.block_gap_s = record.t - (stepped_at or 0.0) if is_block else 0.0
            self.threads.clear()
            self.peers.rank_states, self.peers.collectives = {}, None
            self.output.failures.job_went_on(lambda each: record.t - each.t > 1.5 * self.settings.sample_interval_s)
            # What was seen between two steps belongs to a step only if the second came on time.
            on_time_s = 2.5 * max(self.settings.sample_interval_s, self.progress.usual_step_s or 0.0)
            if stepped_at is not None and record.t - stepped_at <= on_time_s:
                for pid, thread in self._between_steps:
                    self._learn_step_frames(pid, thread, stepped_at)
            self._between_steps.clear()

    def apply(self, learned: feedback.Feedback) -> None:
        """Takes in what a detector has worked out, where others depend on it."""
        match learned:
            case feedback.StackMotion():
                self.progress.credit_motion(learned.moved_at)
                self.progress.training |= learned.is_training
                if learned.is_excused:
                    self.progress.excused_at = self.now
                if self.peers.collectives_asked_at < self.progress.own_at:
                    self.peers.collectives = None  # The ranks have moved on since they answered.
            case feedback.RankStates():
                self.peers.rank_states = learned.by_rank
            case feedback.RankTimings():
                self.peers.timings = learned.timings
            case feedback.CollectivesRequested():
                self.peers.collectives_asked_at = self.now
            case feedback.BaselineProfileRequested():
                learned.phase.is_profiled = True
            case feedback.BaselineProfile():
                learned.phase.hotspots, learned.phase.worker_hotspots = learned.hotspots, learned.worker_hotspots
                self.step_times.last_hotspots = learned.hotspots
            case feedback.RecoveredFromCrash():
                self.output.failures.unresolved.clear()

    def date(self, t: float) -> str | None:
        if self.started.mode == "scan":
            return None
        return datetime.fromtimestamp(t + self._clock_offset, timezone.utc).isoformat(timespec="seconds")

    def _add_to_timeline(self) -> None:
        gpus = [each.last for each in self.gpus.ours]
        busy = [each.busy_percent for each in gpus if each.busy_percent is not None]
        clock = min((each.clock_mhz for each in gpus if each.clock_mhz), default=None)
        losses = self.output.losses
        loss, self._losses_drawn = losses.position.loss if losses.count != self._losses_drawn else None, losses.count
        memory = sum(self.gauges.own_bytes.values()) or None
        step_s = self.timeline.step_time(self.step_counters.best)
        self.timeline.add(Figures(self.now, step_s, loss, memory, sum(busy) / len(busy) if busy else None, clock))

    def _excuse(self, t: float) -> None:
        self.progress.excused_until = t
        self.threads.clear()

    def _learn_step_frames(self, pid: int, main: Thread, last_step_at: float) -> None:
        self.step_frames.saw_healthy(own_frames(main.frames or ())[0])
        if main.wait and (main.wait.call == "child" or "/dev/ptmx" in main.wait.targets):
            self.processes.saw_waiting_for_child(pid, last_step_at)

    def _feed_sample(self, sample: records.Sample) -> None:
        self.processes.feed(sample)
        self.available_bytes = sample.available_bytes
        self.threads.keep_only(set(self.processes.live))
        if self.processes.paused:
            self._excuse(sample.t)
        trainers = {each.pid for each in self.processes.trainers()}
        all_ended = self._trainers and trainers and self._trainers.isdisjoint(self.processes.live)
        born = any(each.born_while_watched and each.first_seen == sample.t for each in self.processes.trainers())
        if all_ended or (born and not (self.progress.training and self._trainers & trainers)):
            self.restarted_at = sample.t
            self.progress.restart(sample.t)
            self.step_counters.restart()
            self.output.losses.restart(since=sample.t - 1.5 * self.settings.sample_interval_s)
        self.resource_rates.feed_sample()
        self.peers.feed_sample()
        if self.peers.has_ranks_elsewhere and (self.progress.training or self.peers.news):
            self.processes.where = f" on {self.started.host}"
        else:
            self.processes.where = ""
        self._trainers = trainers
        for each in self.processes.trainers():
            each.was_trainer = each.info.python

    def _feed_gpus(self, readings_now: records.GpuReadings) -> None:
        trained_s = readings_now.t - (self.training_since or readings_now.t) if self.is_training else None
        self.gpus.feed(readings_now, self.processes.live, trained_s, has_printed=bool(self.output.last_lines))
        self.resource_rates.feed_gpus(self.gpus)
        if self.is_training:
            self.gauges.feed_gpus(readings_now.t, self.gpus.ours)

    def _feed_dump(self, dump: records.StackDump) -> None:
        self.threads.feed(dump)
        stepped_at = self.progress.stepped_at
        healthy = stepped_at is not None and dump.t - stepped_at <= 1.5 * self.settings.sample_interval_s
        self.step_frames.dumps += healthy
        for seen in dump.processes:
            self.stacks_denied = f"{seen.no_stacks}. {seen.fix}" if seen.fix else self.stacks_denied
            process = self.processes.live.get(seen.pid)
            main = next((each for each in seen.threads if each.key == seen.pid), None)
            if process is None or main is None:
                continue
            frames, _ = own_frames(main.frames or ())
            if self.progress.training or self.progress.midway:
                self._between_steps.append((seen.pid, main))
            for frame in frames:
                if frame.name == "_worker_loop" and "/utils/data/" in frame.file:
                    process.loader_worker = True
                    process.worker_id = int(frame.numbers["worker_id"]) if "worker_id" in frame.numbers else None
                elif frame.name == "_wrap" and frame.file.endswith("multiprocessing/spawn.py") and "i" in frame.numbers:
                    process.spawned_rank = int(frame.numbers["i"])
        self.processes.reconsider_roles()
