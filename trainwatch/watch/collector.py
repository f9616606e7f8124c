"""Runs the sensors, each on its own thread, and says when one is stuck or broken."""

import os
from collections.abc import Callable, Sequence
from itertools import chain

from msgspec.structs import replace

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model import records
from trainwatch.model.effects import Quote, ReadCollectives, TakeNativeStack, TakeProfile, TakeStackDump
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.context import ContextSensor
from trainwatch.sensors.delays import read_delays
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.gpus import GpuSensor
from trainwatch.sensors.held_output import HeldOutput
from trainwatch.sensors.output import FaultDumps, Tap
from trainwatch.sensors.ranks import RankTable
from trainwatch.sensors.resources import ResourceSensor
from trainwatch.sensors.source import excerpt_of
from trainwatch.sensors.stacks import StackDumper
from trainwatch.sensors.steps import StepTable
from trainwatch.sensors.tree import Tree
from trainwatch.sensors.usage import UsageSensor
from trainwatch.watch.inspections import Inspections

STUCK_AFTER_S = 30.0
SEARCH_LOGS_EVERY = 8  # samples
USAGE_EVERY = 2
GPUS_EVERY = 2
DELAYS_EVERY = 4
MOST_LOOKED_AT = 128
DUMP_TAKES_S = 2.0
SAMPLED = ("process", "log", "resource", "memory", "GPU", "context")
ON_REQUEST = ("stacks", "native stack", "collectives", "source")

Deliver = Callable[[records.Record], None]


class Collector:
    def __init__(
        self,
        tree: Tree,
        dumper: StackDumper,
        logs: LogFiles,
        redactor: Redactor,
        taps: Sequence[Tap] = (),
        steps: StepTable | None = None,
        ranks: RankTable | None = None,
        faults: FaultDumps | None = None,
    ) -> None:
        self._faults, self._held = faults, HeldOutput(steps.fd, taps, logs) if steps else None
        self.tree, self.logs, self.taps = tree, logs, taps
        self._dumper, self._steps, self._ranks, self._redactor = dumper, steps, ranks, redactor
        self._workers = {name: SingleFlightWorker(name) for name in (*SAMPLED, *ON_REQUEST)}
        self._profiling = SingleFlightWorker("profile")  # long by design, so never called stuck
        self.gpu_sensor = GpuSensor()
        self._failures: dict[str, str | None] = {}
        self._samples = 0
        self._resources, self._context = ResourceSensor(redactor.text), ContextSensor(redactor.text)
        self._usage = UsageSensor()
        self.inspections = Inspections(tree, dumper, self._resources, steps.fd if steps else None, redactor.text)
        self._sees_processes = procfs.shows_our_processes()

    def sample(self, deliver: Deliver, within_s: float) -> None:
        self._samples += 1
        self._workers["process"].start(lambda: self._sample_processes(deliver))
        self._workers["process"].wait(within_s)
        self.read_output(deliver, within_s)
        self.read_resources(deliver, 0.0)
        if self._samples % USAGE_EVERY == 0 and self._sees_processes:
            self._workers["memory"].start(lambda: self._read_usage(deliver))
        if self._samples % GPUS_EVERY == 1:
            self.read_gpus(deliver, 0.0)
        if not self._context.is_complete:
            self._workers["context"].start(lambda: self._read_context(deliver))
        for name, worker in self._workers.items():
            failure = "it does not return" if worker.busy_for_s > STUCK_AFTER_S else worker.failure
            if failure != self._failures.get(name):
                self._failures[name] = failure
                deliver(records.SensorState(name, failure))

    def read_output(self, deliver: Deliver, within_s: float) -> None:
        outputs = [record for tap in self.taps for record in tap.read()]
        for record in outputs:
            deliver(record)
        self._workers["log"].start(lambda: self._read_logs(deliver, outputs))
        self._workers["log"].wait(within_s)

    def read_resources(self, deliver: Deliver, within_s: float) -> None:
        self._workers["resource"].wait(within_s)
        self._workers["resource"].start(lambda: deliver(self._resources.read(self.tree.living)))
        self._workers["resource"].wait(within_s)

    def read_gpus(self, deliver: Deliver, within_s: float) -> None:
        self._workers["GPU"].wait(within_s)
        if not self.gpu_sensor.is_over:
            self._workers["GPU"].start(lambda: deliver(self.gpu_sensor.read(self.tree.living)))
            self._workers["GPU"].wait(within_s)

    def profile(self, request: TakeProfile, deliver: Deliver) -> None:
        self._profiling.wait(0.05)
        self._profiling.start(lambda: deliver(self._dumper.profiler.profile(request.pids, request.seconds)))

    def collectives(self, request: ReadCollectives, deliver: Deliver) -> None:
        if ranks := self._ranks:
            self._workers["collectives"].start(lambda: deliver(ranks.collectives(request.ranks)))

    def dump(self, request: TakeStackDump, deliver: Deliver) -> None:
        def take() -> None:
            dump = records.StackDump([])
            try:
                living = {each.pid: each for each in self.tree.living}
                dump.processes += (self._dumper.dump(living[pid]) for pid in request.pids if pid in living)
            finally:
                deliver(dump)

        self._workers["stacks"].wait(0.05)  # its last look is delivered a moment before it is free
        if not self._workers["stacks"].start(take):
            deliver(records.StackDump([]))

    def dump_at_all(self, answer: Callable[[records.StackDump], None]) -> None:
        def take() -> None:
            answer(records.StackDump([self._dumper.dump(each) for each in self.tree.living[:MOST_LOOKED_AT]]))

        self._workers["stacks"].wait(DUMP_TAKES_S)
        self._workers["stacks"].start(take)

    def quote(self, request: Quote, deliver: Deliver, within_s: float) -> None:
        pids = [*(each.pid for each in self.tree.living if each.python), os.getpid()]
        excerpt = self._workers["source"].result_of(lambda: excerpt_of(pids, request, self._redactor.text), within_s)
        if excerpt:
            deliver(records.Quoted(request.file, request.line, excerpt))

    def take_open_line(self) -> bool:
        """Whether the job's last line has no end yet, as a progress bar's has not."""
        sources = [*self.taps[-1:], *self.logs.of_our_stderr()]
        was_open = any(each.line_is_open for each in sources)
        for each in sources:
            each.line_is_open = False
        return was_open

    def read_steps(self, deliver: Deliver) -> None:
        if self._steps and (steps := self._steps.read(each.pid for each in self.tree.living)):
            deliver(steps)

    def native_stack(self, request: TakeNativeStack, deliver: Deliver) -> None:
        self._workers["native stack"].wait(0.05)
        self._workers["native stack"].start(lambda: deliver(self._dumper.native_stack(request.pid, request.thread)))

    def close(self) -> None:
        self.gpu_sensor.close()
        self._dumper.close()

    def _sample_processes(self, deliver: Deliver) -> None:
        if not self._sees_processes:
            raise OSError("/proc belongs to another PID namespace; mount one for this, as unshare --mount-proc does")
        pausing = self._workers["native stack"].busy_for_s
        sample = self.tree.sample()
        if pausing or self._workers["native stack"].busy_for_s:  # the tracer is our own py-spy
            sample.processes = [replace(each, state="R") if each.state == "t" else each for each in sample.processes]
        deliver(sample)
        if self._ranks and (joined := self._ranks.read(self.tree.living)):
            deliver(joined)
        self.read_steps(deliver)

    def _read_usage(self, deliver: Deliver) -> None:
        living, cgroups, with_delays = self.tree.living, self._resources.cgroups, self._samples % DELAYS_EVERY == 0
        deliver(self._usage.read(living, cgroups))
        if with_delays:
            deliver(read_delays(living, cgroups))

    def _read_context(self, deliver: Deliver) -> None:
        if context := self._context.read(self.tree.living):
            deliver(context)

    def _read_logs(self, deliver: Deliver, outputs: list[records.Output]) -> None:
        if self._samples % SEARCH_LOGS_EVERY == 1:
            self.logs.search(self.tree.living)
        held = self._held.read if self._held else lambda _: []
        dumps = self._faults.read if self._faults else list
        for record in chain(self.logs.read(), held(self.tree.living), dumps()):
            deliver(record)
            outputs.append(record)
        if crash_lines := self._context.crash_lines([line for each in outputs for line in each.lines]):
            deliver(crash_lines)
