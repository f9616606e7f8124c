"""Slowdowns and idle cards, fed as records under the default preset."""

import random

import pytest
from days import DAY, GB, HOUR, MINUTE, Machine, healthy_steps, rtx_3090
from msgspec.structs import replace
from simulation import MAIN
from support import TESTS

from trainwatch.cluster.dedupe import tells_better
from trainwatch.config.settings import PRESETS
from trainwatch.model import effects, records
from trainwatch.model.gpus import HW_SLOWDOWN, POWER_BRAKE, SW_THERMAL, GpuProcess
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import Delay, Hotspot
from trainwatch.parse.profile import hotspots_in
from trainwatch.parse.workload_changes import announced_in
from trainwatch.store.recording import recordings_of
from trainwatch.watch.replay import replay

BRAKED = {"clock_mhz": 840, "power_w": 160, "temperature_c": 57, "reasons": HW_SLOWDOWN | POWER_BRAKE}


class Bars(Machine):
    """Its only output is a tqdm bar for each epoch of 150 steps, with no word on it. There is no probe."""

    redrawn = True

    def show_progress(self, steps_before):
        if self.steps // 150 > steps_before // 150:
            self.prints("100%|##########| 150/150 [00:15<00:00, 10.0it/s]")
            self.prints("  0%|          | 0/150 [00:00<?, ?it/s]")
        if self.redrawn:
            self.prints(f" 40%|####      | {self.steps % 150}/150 [00:06<00:09, 10.0it/s]")


def story_2(brake_at, kind=Bars, **after):
    return kind(
        step_s=lambda t: 0.2 if t >= brake_at else 0.1,
        gpu=lambda t: rtx_3090(**(after or BRAKED) if t >= brake_at else {}),
    )


def slowdown_of(machine):
    (found,) = [(t, incident) for t, incident in machine.opened if incident.kind == "slowdown"]
    return found


@pytest.mark.parametrize("redrawn", [True, False])
def test_story_2_is_named_within_five_minutes(redrawn):
    machine = story_2(8 * HOUR)
    machine.redrawn = redrawn
    machine.run(8 * HOUR)
    machine.prints("Reducing learning rate from 0.01 to 0.001")
    t, incident = slowdown_of(machine.run(5 * MINUTE))
    assert (t > 8 * HOUR, incident.cause, incident.confidence) == (True, "gpu_power", "high")
    assert (incident.usual_step_s, incident.step_s) == pytest.approx((0.1, 0.2), rel=0.1)
    assert (incident.culprit.gpu, incident.culprit.gpu_uuid) == ("GPU 0 (NVIDIA GeForce RTX 3090)", "GPU-5e1f")
    assert [each.split()[1].strip(",:") for each in incident.ruled_out] == ["the", "heat", "memory"]
    assert incident.began_at[11:15] == "08:0" or incident.began_at[11:16] == "07:59"


def test_story_2_is_named_again_on_the_next_run_which_is_no_yardstick():
    first = story_2(HOUR).run(HOUR + 10 * MINUTE)
    first.feed(records.Context(git_commit="a" * 40))
    first.feed(records.Ended(0))
    second = story_2(0)
    second.feed(records.EarlierRuns([first.remembered]))
    second.feed(records.Context(git_commit="b" * 40))
    _, incident = slowdown_of(second.run(7 * MINUTE))
    assert (incident.cause, incident.caused_by) == ("gpu_power", "001-gpu_fault")
    assert "2.0 times as long" in incident.headline
    assert "earlier runs" in incident.headline
    assert "commit aaaaaaaaaa is now bbbbbbbbbb" in " ".join(incident.evidence)
    assert (first.remembered.was_impaired, second.remembered.was_impaired) == (False, True)


@pytest.mark.parametrize(
    ("before", "now", "cause", "said"),
    [
        ({"/job/prep.py": "a"}, {"/job/prep.py": "b"}, "code", "UTC: job/prep.py was edited."),
        ({"/job/prep.py": "a"}, {"/job/prep.py": "a"}, "unknown", "UTC: the command, job/prep.py."),
        ({}, {"/job/prep.py": "a"}, "code", "the command line. Whether job/prep.py has changed is not known."),
    ],
    ids=["edited", "unchanged", "not measured"],
)
def test_only_a_file_that_both_runs_measured_is_called_unchanged(before, now, cause, said):
    first, second = Machine(), Machine(step_s=lambda t: 1.0)
    for machine, digests, share in [(first, before, 0.1), (second, now, 0.55)]:
        machine.engine.history.started.cwd = "/"
        machine.hotspots = lambda t, share=share: [Hotspot(Frame("/job/prep.py", "prepare", 3), share)]
        machine.feed(records.Context(script_digest="same", file_digests=digests))
    second.feed(records.EarlierRuns([first.run(20 * MINUTE).remembered]))
    incident = slowdown_of(second.run(20 * MINUTE))[1]
    assert (incident.cause, incident.evidence[1].endswith(said)) == (cause, True)


@pytest.mark.parametrize(("step_s", "line"), [(0.55, "batch size 32"), (1.0, "batch size 64")])
def test_a_run_that_is_much_the_same_or_does_other_work_is_not_compared(step_s, line):
    first, second = Machine(), Machine(step_s=lambda t: step_s)
    first.prints("batch size 32")
    second.prints(line)
    second.feed(records.EarlierRuns([first.run(20 * MINUTE).remembered]))
    assert second.run(HOUR).opened == []


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        ({"clock_mhz": 900, "reasons": SW_THERMAL, "temperature_c": 70}, "gpu_thermal"),
        ({"clock_mhz": 900, "reasons": HW_SLOWDOWN, "temperature_c": 94}, "gpu_thermal"),
        ({"clock_mhz": 900, "reasons": HW_SLOWDOWN, "temperature_c": 55}, "gpu_power"),
        ({"clock_mhz": 900, "power_limit_w": 150, "power_w": 149}, "gpu_power"),
        ({"clock_mhz": 900, "reasons": 0}, "unknown"),
        ({"processes": (GpuProcess(MAIN, GB, 45), GpuProcess(9, GB, 52))}, "gpu_contention"),
        ({"processes": (GpuProcess(MAIN, GB, 97), GpuProcess(9, GB, 0))}, "code"),
    ],
)
def test_the_gpu_says_why(after, cause):
    assert slowdown_of(story_2(HOUR, Machine, **after).run(HOUR + 5 * MINUTE))[1].cause == cause


def test_a_gpu_that_lowers_its_clocks_for_lack_of_work_is_not_blamed():
    machine = story_2(HOUR, Machine, busy_percent=45, clock_mhz=800, reasons=0)
    machine.hotspots = lambda t: [Hotspot(Frame("/job/a.py", "score", 3), 0.55 if t > HOUR else 0.1)]
    incident = slowdown_of(machine.run(HOUR + 5 * MINUTE))[1]
    assert (incident.cause, incident.culprit.function) == ("code", "score")


def test_the_place_is_the_line_that_got_slower_and_not_the_one_that_always_was_slow():
    def hotspots(t):
        return hotspots_in(f"main (train.py:7) 50\nmain (train.py:8) {30 if t > HOUR else 1}", "/job")

    machine = Machine(step_s=lambda t: 0.8 if t > HOUR else 0.51)
    machine.hotspots = hotspots
    incident = slowdown_of(machine.run(HOUR + 5 * MINUTE))[1]
    assert incident.culprit.line == 8
    assert incident.evidence[0].startswith("main in train.py takes 0.8 s a step")


def test_a_rank_that_may_only_wait_for_another_is_not_blamed():
    machine = story_2(HOUR, Machine, busy_percent=100)
    info = records.ProcessInfo(MAIN, 0, 1, MAIN, "python", ("python", "train.py"), True, "torch", rank=0)
    machine.feed(records.Sample([records.Usage(MAIN, "R", 0, GB, 1)], [info]))
    machine.hotspots = lambda t: [Hotspot(Frame("/job/train.py", "main", 3), 1.0)]
    incident = slowdown_of(machine.run(HOUR + 5 * MINUTE))[1]
    assert (incident.cause, incident.culprit) == ("unknown", None)


@pytest.mark.parametrize("seed", range(6))
def test_a_lasting_fifth_is_found_among_validation_and_checkpoints(seed):
    healthy = healthy_steps(random.Random(seed), usual_s=0.5, unevenness=0.1)
    machine = Machine(step_s=lambda t: healthy(t) * (1.2 if t > HOUR else 1))
    assert slowdown_of(machine.run(3 * HOUR, until=lambda: machine.opened))[0] > HOUR


def test_a_creep_over_a_day_is_found():
    healthy = healthy_steps(random.Random(1), usual_s=0.5, unevenness=0.1)
    machine = Machine(step_s=lambda t: healthy(t) * (1 + 0.4 * t / DAY))
    assert "creeping" in slowdown_of(machine.run(DAY, until=lambda: machine.opened))[1].headline


def test_a_slowdown_that_ends_is_resolved():
    machine = Machine(step_s=lambda t: 1.0 if HOUR < t < 1.2 * HOUR else 0.5).run(1.5 * HOUR)
    assert (machine.alarms, machine.published[-1][1].incident.status) == (["slowdown.code"], "resolved")


@pytest.mark.parametrize(
    ("line", "alarms"),
    [("Increasing batch size from 32 to 64", 0), ("now training at 384x384", 0), ("lr is now 0.001", 1)],
)
def test_announced_work_has_a_baseline_of_its_own(line, alarms):
    machine = Machine(step_s=lambda t: 1.0 if t > HOUR else 0.5).run(HOUR)
    machine.prints(line)
    assert len(machine.run(HOUR).opened) == alarms


@pytest.mark.parametrize(
    ("line", "announced"),
    [
        ("batch_size=64, img_size: 224", {"batch size": "64", "input size": "224"}),
        ("Resizing images to 320px", {"input size": "320"}),
        ("seq_len 512 -> 2048", {"sequence length": "2048"}),
        ("=== Stage 2 ===", {"stage": "2"}),
        ("Trial 3: training model resnet50", {"stage": "3", "model": "resnet50"}),
        ("saved model model_500.pt", {}),
        ("step size 0.001, saved 300 files, batch 12", {}),
    ],
)
def test_announcements(line, announced):
    assert announced_in(line) == announced


def test_an_idle_gpu_absorbs_its_slowdown():
    machine = Machine(
        step_s=lambda t: 2.0 if t > HOUR else 0.5, gpu=lambda t: rtx_3090(busy_percent=24 if t > HOUR else 98)
    )
    machine.hotspots = lambda t: [Hotspot(Frame("/job/data.py", "decode", 7), 0.78 if t > HOUR else 0.02, "loader")]
    assert machine.run(2 * HOUR).alarms == ["gpu_idle.input_pipeline"]
    assert machine.opened[0][1].culprit.function == "decode"


def test_a_small_model_that_leaves_the_gpu_half_idle_is_no_fault():
    machine = Machine(gpu=lambda t: rtx_3090(busy_percent=15))
    machine.hotspots = lambda t: [Hotspot(Frame("/job/model.py", "forward", 7), 0.9)]
    assert machine.run(HOUR).opened == []


@pytest.mark.parametrize("cause", ["cpu_quota", "memory_pressure", "io_wait"])
def test_readings_of_a_real_kernel(cause):
    (recording,) = recordings_of(TESTS / "kernel-recordings" / cause)
    assert {(each.incident.kind, each.incident.cause) for each in replay(recording)} == {("slowdown", cause)}


class Delayed(Machine):
    """From the first hour on, it loses half of its time in each of the given ways."""

    def __init__(self, *ways):
        super().__init__(step_s=lambda t: 1.0 if t > HOUR else 0.5)
        self.ways = ways

    def _read(self):
        lost_s = max(0.0, self.t - HOUR) / 2
        queued_s, throttled_s, memory_s = (lost_s * (way in self.ways) for way in ("queued", "throttled", "memory"))
        self.feed(records.Sample([records.Usage(MAIN, "R", self.t - lost_s, GB, 1)]))
        self.feed(records.Delays([Delay(MAIN, queued_s, 0, 0)], 2.0, throttled_s, memory_s, memory_is_ours=True))


@pytest.mark.parametrize(("deeper", "cause"), [("throttled", "cpu_quota"), ("memory", "memory_pressure")])
def test_the_same_cause_wins_within_a_node_and_between_nodes(deeper, cause):
    both, one, other = (
        slowdown_of(Delayed(*ways).run(HOUR + 5 * MINUTE))[1] for ways in [(deeper, "queued"), (deeper,), ("queued",)]
    )
    assert (both.cause, one.cause, other.cause) == (cause, cause, "cpu_contention")
    assert (tells_better(one, other), tells_better(other, one)) == (True, False)
    assert "workers" not in " ".join([*one.advice, *other.advice])


def test_with_no_profile_from_before_nothing_is_said_to_have_risen():
    machine = Machine(step_s=lambda t: 1.0 if t > HOUR else 0.5)
    machine.hotspots = lambda t: [Hotspot(Frame("/job/data.py", "decode", 7), 0.5, "loader")] if t > HOUR else []
    incident = slowdown_of(machine.run(HOUR + 5 * MINUTE))[1]
    assert (incident.confidence, "up from" in " ".join(incident.evidence)) == ("medium", False)


@pytest.mark.parametrize(
    ("kind", "is_braked", "is_stopped"), [("any", False, False), ("slowdown", False, True), ("any", True, True)]
)
def test_a_slowdown_that_may_be_meant_is_stopped_only_by_name(kind, is_braked, is_stopped):
    machine = Machine(
        step_s=lambda t: 1.0 if t > HOUR else 0.5,
        gpu=(lambda t: rtx_3090(**BRAKED if t > HOUR else {})) if is_braked else None,
        settings=replace(PRESETS["default"], on={kind: "stop"}, mute=("gpu_fault",)),
    )
    machine.hotspots = lambda t: [Hotspot(Frame("/job/model.py", "attend", 3), 0.9)]
    assert slowdown_of(machine.run(HOUR + 10 * MINUTE))[1].confidence == "high"
    assert bool(machine.stops) == is_stopped


@pytest.mark.parametrize(("kind", "is_stopped"), [("any", False), ("gpu_idle", True)])
def test_an_idle_gpu_is_stopped_only_by_name(kind, is_stopped):
    machine = Machine(gpu=lambda t: rtx_3090(busy_percent=24), settings=replace(PRESETS["default"], on={kind: "stop"}))
    machine.hotspots = lambda t: [Hotspot(Frame("/job/data.py", "decode", 7), 0.78, "loader")]
    assert (machine.run(20 * MINUTE).alarms, bool(machine.stops)) == (["gpu_idle.input_pipeline"], is_stopped)


class ManyRanks(Machine):
    """Of 90 ranks on one node, rank 70 begins to compute for longer, and the others wait for it."""

    def __init__(self):
        self.profiles = []
        super().__init__(step_s=lambda t: 1.0 if t > 10 * MINUTE else 0.5)
        self.ranks = [
            records.ProcessInfo(MAIN + rank, 0, 1, MAIN, "python", ("python",), True, "torch", rank, world=90)
            for rank in range(90)
        ]
        self._read(self.ranks)

    def feed(self, record):
        record.t = self.t
        for effect in self.engine.feed(record):
            if isinstance(effect, effects.TakeProfile):
                self.profiles.append((self.t + effect.seconds, effect))
            elif isinstance(effect, effects.Publish):
                self.published.append((self.t, effect))

    def _read(self, described=()):
        self.feed(records.Sample([records.Usage(each.pid, "R", self.t, GB, 1) for each in self.ranks], list(described)))
        if self.profiles and self.profiles[0][0] <= self.t:
            request = self.profiles.pop(0)[1]
            self.feed(records.Profile({pid: self._hotspots(pid - MAIN) for pid in request.pids}, request.seconds))

    def _hotspots(self, rank):
        waits = 0.55 if self.t > 10 * MINUTE and rank != 70 else 0.05
        return [
            Hotspot(Frame("/job/train.py", "forward", 3), 1 - waits),
            Hotspot(Frame("/job/train.py", "reduce", 9), waits, "collective"),
        ]


def test_ranks_are_profiled_in_turn_so_that_any_of_90_can_be_the_straggler():
    machine = ManyRanks()
    incident = slowdown_of(machine.run(25 * MINUTE, until=lambda: machine.opened))[1]
    assert (incident.cause, incident.culprit.rank, incident.culprit.function) == ("straggler", 70, "forward")
