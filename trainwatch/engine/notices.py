"""What is said once and is no incident: what cannot be seen, and where an attached job is."""

from trainwatch.detectors.slowdown.earlier_runs import machine_went_down
from trainwatch.detectors.stall import rule as stall_rule
from trainwatch.detectors.stall.classify import WaitAnalysis, client_notice
from trainwatch.detectors.stall.stack_groups import places
from trainwatch.detectors.stall.suspect import Blame
from trainwatch.history.history import History
from trainwatch.model import records, words
from trainwatch.model.effects import Effect, Say, ShowPlaces
from trainwatch.parse import commands

MAX_NOTICES = 32
PYTHON_STARTS_WITHIN_S = 1.5
PYTHON_STARTS_WITHIN_CPU_S = 0.3


class Notices:
    def __init__(self, history: History) -> None:
        self._history = history
        self._said: set[str] = set()

    def feed(self, record: records.Record, analysis: WaitAnalysis | None) -> list[Effect]:
        match record:
            case records.Started() if belongs := commands.where_trainwatch_belongs(record.command):
                return self._once("client", client_notice(commands.script(record.command), belongs))
            case records.SensorState(failure=str(failure)):
                return self._once(record.sensor, f"the {record.sensor} sensor is out ({failure}). The rest goes on")
            case records.GpuReadings() if unseen := self._history.gpus.unseen:
                return self._once("GPUs", f"cannot read {unseen[0]}. The rest goes on")
            case records.EarlierRuns():
                return [Say(machine_went_down(name, run)) for name, run in record.cut_short[-3:]]
            case records.Tick() if self._history.started.probe and "no probe" not in self._said:
                return self._no_probe()
            case records.StackDump():
                return [*self._denied(record), *self._places(), *self._no_verdict(analysis)]
        return []

    def _no_probe(self) -> list[Effect]:
        history = self._history
        trainers = history.processes.trainers()
        if not trainers or any(not each.info.python or each.info.forked or each.steps is not None for each in trainers):
            return []
        has_started = history.now - trainers[0].first_seen > PYTHON_STARTS_WITHIN_S and trainers[0].usage.state != "D"
        if not has_started and trainers[0].usage.cpu_s < PYTHON_STARTS_WITHIN_CPU_S:
            return []
        script = commands.script(trainers[0].info.command)
        return self._once(
            "no probe",
            f"{script} runs without the probe, which needs PYTHONPATH or trainwatch in "
            "the job's environment. So there is no count of optimizer steps, no dump on a crash and no variable for a "
            "leak, and buffered output is seen late. To have them, put `trainwatch run --` right in front of python",
        )

    def _denied(self, dump: records.StackDump) -> list[Effect]:
        live = self._history.processes.live
        for each in dump.processes:
            if each.fix and each.pid in live and "client" not in self._said:
                lost = "a stall will be named without its line"
                return self._once("stacks denied", f"no Python stacks ({each.no_stacks}), so {lost}. {each.fix}")
        return []

    def _places(self) -> list[Effect]:
        if self._history.started.mode != "attach" or "places" in self._said or not (found := places(self._history)):
            return []
        self._said.add("places")
        return [ShowPlaces(found)]

    def _no_verdict(self, analysis: WaitAnalysis | None) -> list[Effect]:
        history = self._history
        first = analysis.diagnoses[0] if analysis and analysis.diagnoses else None
        if first is None or first.notice is None:
            return []
        if first.blame is Blame.EXCUSED:
            return self._once("client", first.notice)
        # Worth a word only where a job that was training may be stuck, or where someone has attached to ask.
        quiet_s, settings = stall_rule.quiet_s(history), history.settings.stall
        attached = history.started.mode == "attach"
        due_s = max(stall_rule.usual_limit_s(history), 0.0 if attached else settings.new_work_s)
        if (
            (attached or (history.progress.training and first.may_be_stuck))
            and quiet_s >= due_s
            and not history.settings.mutes("stall", "unknown")
        ):
            return self._once("no evidence", f"no step for {words.duration(quiet_s)}: {first.notice}")
        return []

    def _once(self, topic: str, text: str) -> list[Effect]:
        if topic in self._said or len(self._said) > MAX_NOTICES:
            return []
        self._said.add(topic)
        return [Say(text)]
