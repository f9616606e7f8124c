"""Runs each sensor on a thread of its own, answers requests for evidence, and reports what is stuck or broken."""

import os
from collections.abc import Callable, Sequence

from trainwatch.concurrency import HANDOVER_S, SingleFlightWorker
from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.model import effects, records
from trainwatch.sensors.checkpoints import SEARCH_WITHIN_S, CheckpointSearch
from trainwatch.sensors.registry import SENSORS
from trainwatch.sensors.sensor import READ_WITHIN_S, Sensor
from trainwatch.sensors.source import answer_to
from trainwatch.sensors.watched_job import WatchedJob
from trainwatch.watch.inbox import Deliver
from trainwatch.watch.inspections import Inspections

STUCK_AFTER_S = 30.0  # A shorter time would report a busy file server as a failure.
# Threads that read at the same time pass the GIL back and forth at every system call, which costs more than the
# reads. So each sensor gets this long to itself, which is enough for a healthy read.
OWN_TURN_S = 0.02
# These bound how long `status --stacks` takes, with hundreds of processes or behind a dump that is under way.
MAX_PROCESSES_DUMPED = 128
WAIT_FOR_DUMP_S = 2.0

EvidenceRequest = (
    effects.TakeStackDump
    | effects.TakeNativeStack
    | effects.TakeProfile
    | effects.TakePhaseProfile
    | effects.ReadCollectives
    | effects.Quote
    | effects.Inspect
    | effects.FindCheckpoints
)


class Collector:
    """Delivers all records about the job. A read that has not returned is never issued a second time."""

    def __init__(self, job: WatchedJob, deliver: Deliver, sensors: Sequence[type[Sensor]] = SENSORS) -> None:
        self._job, self._deliver = job, deliver
        self._sample_number = 0
        self._failures: dict[SingleFlightWorker, str | None] = {}
        self._sensors = {sensor(job): self._monitored_worker(sensor.name) for sensor in sensors}
        # These names are stored as those of the sensors are.
        self._stacks = self._monitored_worker("stacks")
        self._native_stack = self._monitored_worker("native stack")
        self._collectives = self._monitored_worker("collectives")
        self._source = self._monitored_worker("source")
        self._checkpoints = self._monitored_worker("checkpoints")
        self._profile = SingleFlightWorker("profile")  # A profile is long by design, so it never counts as stuck.
        self._phase_profile = SingleFlightWorker("phase profile")
        self._checkpoint_search = CheckpointSearch(job)
        self._inspections = Inspections(job, deliver)

    def sample(self) -> None:
        """Reads the sensors that are due, and reports each one that has begun or ceased to fail."""
        self._sample_number += 1
        for sensor, worker in self._sensors.items():
            schedule = sensor.schedule
            if not (schedule.includes(self._sample_number) and sensor.is_active):
                continue
            is_stuck = worker.busy_for_s > 0
            if is_stuck or worker.failure or sensor.may_have_news():
                self._start(sensor)
                worker.wait(schedule.wait_s if schedule.is_awaited else 0.0 if is_stuck else OWN_TURN_S)
        self._report_failures()

    def read_after_end(self) -> None:
        """Takes the final readings, which may explain why the job ended, and waits for each."""
        for sensor, worker in self._sensors.items():
            schedule = sensor.schedule
            for _ in range(schedule.final_reads):
                if not schedule.is_awaited:  # Its last read may still be under way, and would block this one.
                    worker.wait(schedule.wait_s)
                if sensor.is_active:
                    self._start(sensor)
                    worker.wait(schedule.wait_s)

    def gather(self, request: EvidenceRequest) -> None:
        """Starts to gather evidence that the engine has asked for. The answer arrives as a record."""
        match request:
            case effects.TakeStackDump():
                self._take_stack_dump(request.pids)
            case effects.TakeNativeStack():
                self._take_native_stack(request)
            case effects.TakeProfile():
                self._take_profile(request)
            case effects.TakePhaseProfile():
                self._take_phase_profile(request)
            case effects.ReadCollectives():
                self._read_collectives(request)
            case effects.Quote():
                self._quote(request)
            case effects.Inspect():
                self._inspections.start(request)
            case effects.FindCheckpoints():
                self._find_checkpoints(request)

    def dump_all_stacks(self, answer: Callable[[records.StackDump], None]) -> None:
        """Dumps every process for `status --stacks`. The result goes to `answer`, and not to the engine."""

        def take() -> None:
            processes = self._job.tree.living[:MAX_PROCESSES_DUMPED]
            answer(records.StackDump([self._job.dumper.dump(process) for process in processes]))

        self._stacks.start(take, wait_s=WAIT_FOR_DUMP_S)

    def close(self) -> None:
        for sensor in self._sensors:
            sensor.close()
        self._job.dumper.close()

    def _monitored_worker(self, name: str) -> SingleFlightWorker:
        worker = SingleFlightWorker(name)
        self._failures[worker] = None
        return worker

    def _start(self, sensor: Sensor) -> None:
        """Starts a read, unless the last one is still under way."""
        sample_number = self._sample_number

        def read() -> None:
            for record in sensor.read(sample_number):
                self._deliver(record)

        for record in sensor.read_nonblocking():
            self._deliver(record)
        self._sensors[sensor].start(read)

    def _report_failures(self) -> None:
        for worker, reported in self._failures.items():
            failure = "it does not return" if worker.busy_for_s > STUCK_AFTER_S else worker.failure
            if failure != reported:
                self._failures[worker] = failure
                self._deliver(records.SensorState(worker.name, failure))

    def _take_stack_dump(self, pids: Sequence[int]) -> None:
        """Always delivers a dump, even an empty one, because the engine asks for no other until it has one."""

        def take() -> None:
            dump = records.StackDump([])
            try:
                living = {process.pid: process for process in self._job.tree.living}
                dump.processes += (self._job.dumper.dump(living[pid]) for pid in pids if pid in living)
            finally:
                self._deliver(dump)

        if not self._stacks.start(take, wait_s=HANDOVER_S):
            self._deliver(records.StackDump([]))

    def _take_native_stack(self, request: effects.TakeNativeStack) -> None:
        dumper = self._job.dumper
        self._native_stack.start(lambda: self._deliver(dumper.native_stack(request.pid, request.thread)), HANDOVER_S)

    def _take_profile(self, request: effects.TakeProfile) -> None:
        profiler = self._job.dumper.profiler
        self._profile.start(lambda: self._deliver(profiler.profile(request)), HANDOVER_S)

    def _take_phase_profile(self, request: effects.TakePhaseProfile) -> None:
        """Always delivers a profile, even an empty one, so that the next one is not held up."""
        profiler, tree = self._job.dumper.profiler, self._job.tree

        def pythons() -> list[int]:
            is_full = request.samples_of_first == effects.PROFILE_SAMPLES  # Otherwise no worker has shown a pool.
            return [each.pid for each in tree.living if each.python and (is_full or not is_loader_worker(each.name))]

        def take() -> None:
            try:
                self._deliver(profiler.phase_profile(request, pythons))
            except Exception as error:
                self._deliver(records.PhaseProfile(failure=f"{type(error).__name__} in trainwatch"))

        if not self._phase_profile.start(take, HANDOVER_S):
            self._deliver(records.PhaseProfile(failure="the last profile had not ended"))

    def _read_collectives(self, request: effects.ReadCollectives) -> None:
        if ranks := self._job.ranks:
            self._collectives.start(lambda: self._deliver(ranks.collectives(request.ranks)))

    def _find_checkpoints(self, request: effects.FindCheckpoints) -> None:
        wait_s = SEARCH_WITHIN_S + READ_WITHIN_S if request.is_last else HANDOVER_S
        if self._checkpoints.start(lambda: self._deliver(self._checkpoint_search.answer(request)), wait_s):
            self._checkpoints.wait(wait_s)

    def _quote(self, request: effects.Quote) -> None:
        pids = [*(process.pid for process in self._job.tree.living if process.python), os.getpid()]
        clean, cells = self._job.redactor.text, self._job.dumper.cells
        if quoted := self._source.result_of(lambda: answer_to(request, pids, clean, cells), READ_WITHIN_S):
            self._deliver(quoted)
