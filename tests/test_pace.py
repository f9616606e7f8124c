"""Slowdowns and idle cards, fed as records under the default preset."""

import random
from pathlib import Path

import pytest
from days import DAY, GB, HOUR, MINUTE, Machine, healthy_steps, rtx_3090
from simulation import MAIN

from trainwatch.model import records
from trainwatch.model.cards import HW_SLOWDOWN, POWER_BRAKE, SW_THERMAL, CardProcess
from trainwatch.model.pace import Spot
from trainwatch.model.stacks import Frame
from trainwatch.parse.announcements import announced_in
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
        card=lambda t: rtx_3090(**(after or BRAKED) if t >= brake_at else {}),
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
        ({"processes": (CardProcess(MAIN, GB, 45), CardProcess(9, GB, 52))}, "gpu_contention"),
        ({"processes": (CardProcess(MAIN, GB, 97), CardProcess(9, GB, 0))}, "code"),
    ],
)
def test_the_card_says_why(after, cause):
    assert slowdown_of(story_2(HOUR, Machine, **after).run(HOUR + 5 * MINUTE))[1].cause == cause


def test_a_card_that_lowers_its_clocks_for_lack_of_work_is_not_blamed():
    machine = story_2(HOUR, Machine, busy_percent=45, clock_mhz=800, reasons=0)
    machine.spots = lambda t: [Spot(Frame("/job/a.py", "score", 3), 0.55 if t > HOUR else 0.1)]
    incident = slowdown_of(machine.run(HOUR + 5 * MINUTE))[1]
    assert (incident.cause, incident.culprit.function) == ("code", "score")


def test_a_rank_that_may_only_wait_for_another_is_not_blamed():
    machine = story_2(HOUR, Machine, busy_percent=100)
    info = records.ProcessInfo(MAIN, 0, 1, MAIN, "python", ("python", "train.py"), True, "torch", rank=0)
    machine.feed(records.Sample([records.Usage(MAIN, "R", 0, GB, 1)], [info]))
    machine.spots = lambda t: [Spot(Frame("/job/train.py", "main", 3), 1.0)]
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


def test_an_idle_card_absorbs_its_slowdown():
    machine = Machine(
        step_s=lambda t: 2.0 if t > HOUR else 0.5, card=lambda t: rtx_3090(busy_percent=24 if t > HOUR else 98)
    )
    machine.spots = lambda t: [Spot(Frame("/job/data.py", "decode", 7), 0.78 if t > HOUR else 0.02, "loader")]
    assert machine.run(2 * HOUR).alarms == ["gpu_idle.input_pipeline"]
    assert machine.opened[0][1].culprit.function == "decode"


def test_a_small_model_that_leaves_the_card_half_idle_is_no_fault():
    machine = Machine(card=lambda t: rtx_3090(busy_percent=15))
    machine.spots = lambda t: [Spot(Frame("/job/model.py", "forward", 7), 0.9)]
    assert machine.run(HOUR).opened == []


@pytest.mark.parametrize("cause", ["cpu_quota", "memory_pressure", "io_wait"])
def test_readings_of_a_real_kernel(cause):
    (recording,) = recordings_of(Path(__file__).parent / "kernel-recordings" / cause)
    assert {(each.incident.kind, each.incident.cause) for each in replay(recording)} == {("slowdown", cause)}
