"""Says once what is no incident: what trainwatch cannot see, and where an attached job is."""

from collections.abc import Iterator

from trainwatch.detectors.gpu_fault.rule import is_out_of_reach
from trainwatch.detectors.slowdown.earlier_runs import machine_went_down
from trainwatch.detectors.stall import rule as stall_rule
from trainwatch.detectors.stall.classify import client_notice
from trainwatch.detectors.stall.stack_groups import group_stacks
from trainwatch.detectors.stall.suspect import Blame, Diagnosis
from trainwatch.detectors.stall.wait_analyzer import WaitAnalyzer
from trainwatch.engine.unseen import no_stacks, unseen
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, Say, ShowPlaces
from trainwatch.parse import commands, roles

# However much goes wrong, the job's own output must not drown in ours.
MAX_NOTICES = 32
CUT_SHORT_RUNS_SHOWN = 3
# The probe is loaded before the script's first line. A Python that is this old, or has computed this long, has none.
PYTHON_STARTS_WITHIN_S = 1.5
PYTHON_STARTS_WITHIN_CPU_S = 0.3


class Notices:
    observes = (
        records.Started,
        records.SensorState,
        records.GpuReadings,
        records.EarlierRuns,
        records.Tick,
        records.StackDump,
    )

    def __init__(self, history: History, waits: WaitAnalyzer) -> None:
        self._history, self._waits = history, waits
        self._said: set[str] = set()

    def observe(self, record: records.Record) -> Iterator[Effect]:
        match record:
            case records.Started() if belongs := roles.where_trainwatch_belongs(record.command):
                yield from self._once("client", client_notice(commands.script(record.command), belongs))
            case records.SensorState(failure=str(failure)):
                text = f"the {record.sensor} sensor does not work ({failure}). Everything else is still watched"
                yield from self._once(record.sensor, text)
            case records.GpuReadings():
                yield from self._unreadable_gpus()
            case records.EarlierRuns():
                for name, run in record.cut_short[-CUT_SHORT_RUNS_SHOWN:]:
                    yield Say(machine_went_down(name, run))
            case records.Tick() if self._history.started.probe and "no probe" not in self._said:
                yield from self._missing_probe()
            case records.StackDump():
                yield from self._stacks_denied(record)
                yield from self._unseen_at_attach()
                yield from self._stacks_at_attach()
                yield from self._why_no_stall()

    def _unreadable_gpus(self) -> Iterator[Say]:
        gpus = self._history.gpus
        if gpus.unseen:
            yield from self._once("GPUs", f"cannot read {gpus.unseen[0]}. Everything else is still watched")
        for gpu in gpus.ours:
            if is_out_of_reach(self._history, gpu):
                text = f"cannot read {gpu.last.title} any more ({gpu.last.why_silent}), but the job goes on"
                yield from self._once("silent GPU", f"{text}. Everything else is still watched")

    def _missing_probe(self) -> Iterator[Say]:
        trainers = self._history.processes.trainers()
        if trainers and all(map(_lacks_probe, trainers)) and self._is_past_start_up(trainers[0]):
            yield from self._once(
                "no probe",
                f"{commands.script(trainers[0].info.command)} runs without the probe, which needs PYTHONPATH or "
                "trainwatch in the job's environment. Optimizer steps are not counted, a segfault shows no stack, a "
                "leak names no variable, and buffered output is seen late. To fix that, put `trainwatch run --` "
                "right in front of python",
            )

    def _is_past_start_up(self, python: Process) -> bool:
        is_old_enough = self._history.now - python.first_seen > PYTHON_STARTS_WITHIN_S
        waits_for_disk = python.usage.state == "D"
        return (is_old_enough and not waits_for_disk) or python.usage.cpu_s >= PYTHON_STARTS_WITHIN_CPU_S

    def _stacks_denied(self, dump: records.StackDump) -> Iterator[Say]:
        if "client" in self._said:
            return
        for process in dump.processes:
            if process.fix and process.pid in self._history.processes.live:
                yield from self._once("stacks denied", no_stacks(process.no_stacks, process.fix))

    def _unseen_at_attach(self) -> Iterator[Say]:
        if self._history.started.mode == "attach" and "client" not in self._said:
            for topic, text in unseen(self._history).items():
                yield from self._once(topic, text)

    def _stacks_at_attach(self) -> Iterator[ShowPlaces]:
        if self._history.started.mode != "attach" or "places" in self._said:
            return
        if stacks := group_stacks(self._history):
            self._said.add("places")
            yield ShowPlaces(stacks)

    def _why_no_stall(self) -> Iterator[Say]:
        analysis = self._waits.latest
        diagnosis = analysis.diagnoses[0] if analysis and analysis.diagnoses else None
        if diagnosis is None or diagnosis.notice is None:
            return
        if diagnosis.blame is Blame.EXCUSED:
            yield from self._once("client", diagnosis.notice)
        elif self._may_be_stuck(diagnosis) and not self._history.settings.mutes("stall", "unknown"):
            quiet = words.duration(stall_rule.quiet_s(self._history))
            yield from self._once("no evidence", f"no step for {quiet}: {diagnosis.notice}")

    def _may_be_stuck(self, diagnosis: Diagnosis) -> bool:
        """That is worth saying only of a job that was training, or to someone who has attached to ask."""
        history = self._history
        quiet_s, limit_s = stall_rule.quiet_s(history), stall_rule.usual_limit_s(history)
        if history.started.mode == "attach":
            return quiet_s >= limit_s
        is_due = quiet_s >= max(limit_s, history.settings.stall.new_work_s)
        return is_due and history.progress.training and diagnosis.may_be_stuck

    def _once(self, topic: str, text: str) -> Iterator[Say]:
        if topic not in self._said and len(self._said) <= MAX_NOTICES:
            self._said.add(topic)
            yield Say(text)


def _lacks_probe(process: Process) -> bool:
    return process.info.python and not process.info.forked and process.steps is None
