"""Holds the state that all detectors share, and passes each record to the part that it belongs to."""

from collections import deque
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

from trainwatch.config.settings import Settings
from trainwatch.history import feedback, gpu_memory
from trainwatch.history.compilations import CompilationHistory
from trainwatch.history.dumps import DumpInterpreter
from trainwatch.history.figures import FigureReader
from trainwatch.history.gauges import Gauges
from trainwatch.history.gpus import GpuHistories
from trainwatch.history.last_checkpoint import LastCheckpoint
from trainwatch.history.nans import ProbedNans
from trainwatch.history.optimizer_steps import OptimizerSteps
from trainwatch.history.output import OutputHistory
from trainwatch.history.peers import Peers
from trainwatch.history.phase_profiles import PhaseProfiles
from trainwatch.history.processes import Process, Processes
from trainwatch.history.progress import Progress
from trainwatch.history.resource_rates import ResourceRates
from trainwatch.history.run_position import steps_now
from trainwatch.history.step_counters import StepCounters
from trainwatch.history.step_frames import StepFrames
from trainwatch.history.step_times import StepTimes, step_time
from trainwatch.history.switches import Switches
from trainwatch.history.tensor_memory import TensorMemories
from trainwatch.history.threads import ThreadHistories
from trainwatch.history.time_split import TimeSplit
from trainwatch.history.timeline import Timeline
from trainwatch.model import records
from trainwatch.model.step_stats import RunSummary

RESOURCES_KEPT = 6  # A resource that ran out may be freed as the job dies, so the last reading is not enough.
CRASH_LINES_KEPT = 1000  # This bounds memory for a job that prints tracebacks for ever.
STEP_TIME_BLOCKS = 12  # More blocks would give a steadier step time, which would follow a change later.
# An event shows in the next sample, which comes within one interval, or a little later on a busy machine.
SAMPLE_LAG_INTERVALS = 1.5
# A longer gap between records means that the watcher stood still: the machine slept, or the whole job was frozen.
MISSED_TICKS = 4
SHORTEST_GAP_S = 2.0


class History:
    """Everything that is known about the job so far. Detectors read it, and change it only through `apply`."""

    def __init__(self, started: records.Started, settings: Settings) -> None:
        self.started = started
        self.settings = settings
        self.now = started.t
        self.processes = Processes(started.pid)
        # This has the ranks here, and the latest news from the other nodes.
        self.peers = Peers(started.host, self.processes)
        # This says when the job last made a step, or any other progress.
        self.progress = Progress()
        # These follow memory, disks, descriptors and threads, and large writes such as checkpoints.
        self.gauges = Gauges(settings.growth, self.processes)
        # These are the probe's readings of each process's memory, on the host and in torch's allocators.
        self.tensor_memories = TensorMemories()
        # These are each thread's stack samples since the last step.
        self.threads = ThreadHistories()
        # This knows which code a normal step runs.
        self.step_frames = StepFrames()
        self.gpus = GpuHistories(
            2 * settings.speed.hold_s, settings.sample_interval_s, is_attached=started.mode == "attach"
        )
        self.step_counters = StepCounters(quick_s=settings.speed.hold_s / 2, sample_lag_s=self.sample_lag_s)
        self.optimizer_steps = OptimizerSteps(side_by_side_s=self.sample_lag_s)
        # This sums CPU time, waits and GPU readings, so that fast and slow steps can be compared.
        self.resource_rates = ResourceRates(self.processes)
        # This has the step times and their baseline.
        self.step_times = StepTimes(settings, self.step_counters, self.resource_rates)
        # These say where the time goes: in each profile, and in the whole run.
        self.phase_profiles = PhaseProfiles(self.processes, self.gpus)
        self.time_split = TimeSplit(self.phase_profiles)
        self.compilations = CompilationHistory()
        self.switches = Switches()
        self.nans = ProbedNans()
        self.last_checkpoint = LastCheckpoint()
        self.earlier_runs: list[RunSummary] = []
        # This has the losses, the errors and the last lines that the job printed.
        self.output = OutputHistory(
            self.progress, self.step_counters, settings.output.pattern, is_live=started.mode != "scan"
        )
        self.resources: deque[records.Resources] = deque(maxlen=RESOURCES_KEPT)
        self.context: records.Context | None = None
        self.loaded_packages: records.LoadedPackages | None = None
        self.crash_lines: dict[tuple[str, int], records.CrashLine] = {}
        self.oom_killed_at: float | None = None
        self.timeline = Timeline()
        self.training_since: float | None = None
        self.most_optimizer_steps = 0
        self.stacks_denied: str | None = None
        self.interrupted_at: float | None = None
        self.terminated: records.Terminated | None = None
        self.restarted_at: float | None = None  # The trainers were last replaced by new processes at this time.
        self.failing_sensors: dict[str, str] = {}
        self.available_bytes: int | None = None
        # These say what the latest record has brought.
        self.has_new_usage = False
        self.has_new_step_block = False
        self._clock_offset = started.unix_time - started.t
        self._dumps = DumpInterpreter(self)
        self._trainer_pids: set[int] = set()
        self._takes_in = self._routes()
        self._figures = FigureReader(self)

    @property
    def is_training(self) -> bool:
        return self.progress.training or self.step_counters.best is not None

    @property
    def sample_lag_s(self) -> float:
        """Returns how long after an event the sample that shows it may come."""
        return SAMPLE_LAG_INTERVALS * self.settings.sample_interval_s

    @property
    def unix_time(self) -> float:
        return self.now + self._clock_offset

    @property
    def trained_at(self) -> float:
        """Returns the time of the last training step, or -1 if there has been none."""
        return self.step_counters.best.at if self.step_counters.best else -1.0

    @property
    def step_s(self) -> float | None:
        """Returns the current step time, or None if it is not known yet."""
        phase = self.step_times.phase
        if phase and phase.blocks and phase.unit == "step":
            return step_time(list(phase.blocks)[-STEP_TIME_BLOCKS:])
        return self.progress.usual_step_s

    def feed(self, record: records.Record) -> None:
        """Takes in one record. The engine calls this before any detector sees the record."""
        if record.t - self.now > max(MISSED_TICKS * self.settings.sample_interval_s, SHORTEST_GAP_S):
            self._excuse(record.t)
        self.now = record.t
        self.has_new_usage = self.has_new_step_block = False
        previous_step_at = self.progress.stepped_at
        if take_in := self._takes_in.get(type(record)):
            take_in(record)
        if self.progress.stepped_at != previous_step_at:
            self._note_step(record, previous_step_at)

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
            case feedback.RankStates() | feedback.RankTimings() | feedback.EarlyShares():
                self.peers.apply(learned)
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
        """Returns a record's time in ISO 8601, or None in the scan of a log, which has no clock."""
        if self.started.mode == "scan":
            return None
        return datetime.fromtimestamp(t + self._clock_offset, timezone.utc).isoformat(timespec="seconds")

    def _routes(self) -> dict[type[records.Record], Callable[[Any], None]]:
        """Returns who takes in each type of record. The other types are only for the detectors."""
        return {
            records.Output: self._feed_output,
            records.Tick: self._feed_tick,
            records.Sample: self._feed_sample,
            records.Steps: self._feed_steps,
            records.Resources: self._feed_resources,
            records.JobUsage: self._feed_usage,
            records.GpuReadings: self._feed_gpus,
            records.Delays: self.resource_rates.feed_delays,
            records.StackDump: self._dumps.feed,
            records.PhaseProfile: self._feed_profile,
            records.Compilations: self.compilations.feed,
            records.Switched: self.switches.feed,
            records.Checkpoints: self.last_checkpoint.note_search,
            records.CrashLines: self._feed_crash_lines,
            records.SensorState: self._feed_sensor_state,
            **dict.fromkeys((records.TensorMemory, records.FailedAllocation), self.tensor_memories.feed),
            **dict.fromkeys((records.FirstNan, records.BadLosses), self.nans.feed),
            **dict.fromkeys((records.Ranks, records.Collectives, records.FlightDumps, records.Peers), self._feed_peers),
            **dict.fromkeys((records.EarlierRuns, records.Context, records.LoadedPackages), self._feed_background),
            **dict.fromkeys((records.Interrupted, records.Terminated, records.Ended), self._feed_ending),
        }

    def _feed_output(self, output: records.Output) -> None:
        self.step_counters.source = output.source
        self.output.feed(output)

    def _feed_profile(self, profile: records.PhaseProfile) -> None:
        self.phase_profiles.feed(profile)
        self.time_split.note_profile(profile.t)

    def _feed_crash_lines(self, record: records.CrashLines) -> None:
        if len(self.crash_lines) < CRASH_LINES_KEPT:
            self.crash_lines |= {(line.file, line.line): line for line in record.lines}

    def _feed_background(self, record: records.EarlierRuns | records.Context | records.LoadedPackages) -> None:
        match record:
            case records.EarlierRuns():
                self.earlier_runs = record.runs
            case records.Context():
                self.context = record
            case records.LoadedPackages():
                self.loaded_packages = record

    def _feed_ending(self, record: records.Interrupted | records.Terminated | records.Ended) -> None:
        match record:
            case records.Interrupted():
                self.interrupted_at = record.t
            case records.Terminated():
                self.terminated = record
            case records.Ended():
                self.output.outlook.sample(steps_now(self), self.progress.excused_until)

    def _feed_sensor_state(self, state: records.SensorState) -> None:
        if state.failure is None:
            self.failing_sensors.pop(state.sensor, None)
        else:
            self.failing_sensors[state.sensor] = state.failure

    def _excuse(self, t: float) -> None:
        """Keeps the time up to `t` from counting towards a stall."""
        self.progress.excused_until = t
        self.threads.clear()

    def _note_step(self, record: records.Record, previous_step_at: float | None) -> None:
        """Forgets what was gathered about a possible stall or crash, because this record shows a step."""
        progress = self.progress
        is_buffered = isinstance(record, records.Output) and record.is_block and not progress.probe_counts
        progress.block_gap_s = record.t - (previous_step_at or 0.0) if is_buffered else 0.0
        self.time_split.end_pause(record.t)
        self.threads.clear()
        self.peers.rank_states = {}
        self.peers.collectives = None
        self.output.failures.job_went_on(lambda failure: record.t - failure.t > self.sample_lag_s)
        self._dumps.note_step(record.t, previous_step_at)

    def _feed_tick(self, tick: records.Tick) -> None:
        self._clock_offset = tick.unix_time - tick.t
        self.has_new_step_block = self.step_times.tick(self.progress.excused_until)
        self.training_since = (self.training_since or tick.t) if self.is_training else None
        self.time_split.note_tick(tick.t, self.is_training)
        self.output.outlook.sample(steps_now(self), self.progress.excused_until)
        self.timeline.add(self._figures.read())

    def _feed_sample(self, sample: records.Sample) -> None:
        self.processes.feed(sample)
        self.available_bytes = sample.available_bytes
        self.threads.keep_only(self.processes.live)
        if self.processes.paused:
            self._excuse(sample.t)
        trainers = self.processes.trainers()
        if self._were_trainers_replaced(trainers, sample.t):
            self.restarted_at = sample.t
            self.progress.restart(sample.t)
            self.step_counters.restart()
            self.output.outlook.restart()
            self.output.losses.restart(since=sample.t - self.sample_lag_s)
        self.resource_rates.feed_sample()
        self.peers.feed_sample()
        # During start-up, ranks that seem to be elsewhere may just not have started yet.
        names_host = self.peers.has_ranks_elsewhere and (self.progress.training or self.peers.news)
        self.processes.where = f" on {self.started.host}" if names_host else ""
        self._trainer_pids = {trainer.pid for trainer in trainers}
        for trainer in trainers:
            trainer.was_trainer = trainer.info.python

    def _were_trainers_replaced(self, trainers: list[Process], sampled_at: float) -> bool:
        """Decides whether training starts over in new processes, as it does after an elastic restart."""
        earlier_pids = self._trainer_pids
        if earlier_pids and trainers and earlier_pids.isdisjoint(self.processes.live):
            return True
        has_new_trainer = any(trainer.born_while_watched and trainer.first_seen == sampled_at for trainer in trainers)
        training_goes_on = self.progress.training and any(trainer.pid in earlier_pids for trainer in trainers)
        return has_new_trainer and not training_goes_on

    def _feed_steps(self, steps: records.Steps) -> None:
        for pid, count in steps.counts.items():
            self.most_optimizer_steps = max(self.most_optimizer_steps, count)
            self.optimizer_steps.count(steps.t, pid, count)
            if pid not in self.processes.live and self.processes.known(pid):
                continue  # These are its last steps, and the next program may be starting up by now.
            self.processes.count_steps(pid, count)
            self.progress.count_optimizer_steps(steps.t, pid, count)
            self.step_counters.count_optimizer_steps(steps.t, pid, count, steps.later_optimizers.get(pid, 0))

    def _feed_resources(self, resources: records.Resources) -> None:
        if self.resources and (resources.oom_kills or 0) > (self.resources[-1].oom_kills or 0):
            self.oom_killed_at = resources.t
        self.resources.append(resources)

    def _feed_usage(self, usage: records.JobUsage) -> None:
        spaces = self.resources[-1].spaces if self.resources else []
        self.gauges.feed(usage, spaces, self.is_training, gpu_memory.taken_from_host(self.gpus.ours))
        self.has_new_usage = self.gauges.latest is usage
        self.last_checkpoint.note_writes(usage, self.unix_time)
        if self.is_training and self.has_new_usage:
            self.gauges.feed_gpu(usage.t, gpu_memory.in_tensors(self._gpu_sources))

    @property
    def _gpu_sources(self) -> gpu_memory.Sources:
        return gpu_memory.Sources(self.processes, self.gpus.ours, self.tensor_memories, self.available_bytes)

    def _feed_gpus(self, readings: records.GpuReadings) -> None:
        trained_s = readings.t - (self.training_since or readings.t) if self.is_training else None
        self.gpus.feed(readings, self.processes.live, trained_s, has_printed=bool(self.output.last_lines))
        self.resource_rates.feed_gpus(self.gpus)
        if self.is_training:
            self.gauges.feed_gpu(readings.t, gpu_memory.by_driver(self._gpu_sources))

    def _feed_peers(self, record: records.Ranks | records.Collectives | records.FlightDumps | records.Peers) -> None:
        match record:
            case records.Ranks():
                for pid, (rank, world) in record.joined.items():
                    self.processes.note_joining(pid, rank, world)
            case records.Collectives():
                self.peers.collectives = record
            case records.FlightDumps():
                self.peers.dumps = record
            case records.Peers():
                self.peers.news = record
                if (quiet_s := self.peers.others_quiet_s()) is not None:
                    self.progress.elsewhere_at = record.t - quiet_s
                    self.progress.trains_elsewhere = record.overview.is_training
