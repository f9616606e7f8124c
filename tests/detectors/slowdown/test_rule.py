"""The rule alone, on a history that is fed only step counts, at the default sample interval."""

import random

import pytest
from days import HOUR, MINUTE, Machine, healthy_steps, rtx_3090
from simulation import MAIN

from trainwatch.detectors.slowdown import rule
from trainwatch.model import records
from trainwatch.model.gpus import gpu_title, model_in_title
from trainwatch.model.step_stats import GpuMeans, RunSummary, StepStats

ONSET = 10 * MINUTE


class Job:
    """Trains with the step time that `step_s` gives for each moment. No detector runs."""

    def __init__(self, step_s, gpu=None, earlier_runs=()):
        self.history = Machine().engine.history
        self.history.feed(records.EarlierRuns(list(earlier_runs)))
        if gpu:
            self.history.feed(records.GpuReadings([gpu], "570.133"))
        self._step_s, self._steps, self._step_ends_at = step_s, 0, step_s(0)

    def first(self, find, within_s):
        """Returns the first result of `find` that is true, asking after each block of steps."""
        history = self.history
        ends_at = history.now + within_s
        while history.now < ends_at:
            t = history.now + history.settings.sample_interval_s
            while self._step_ends_at <= t:
                self._steps += 1
                self._step_ends_at += self._step_s(self._step_ends_at)
            history.feed(records.Steps({MAIN: self._steps}, t=t))
            history.feed(records.Tick(t, t=t))
            if history.has_new_step_block and (result := find(history)):
                return result
        return None


def slow_between(start, end, slow_s):
    return lambda t: slow_s if start < t < end else 0.5


def earlier_run(step_s, gpu_title=None, unit="step", **fields):
    gpus = [GpuMeans("GPU-other", gpu_title)] if gpu_title else []
    return RunSummary(unix_time=0, pace=StepStats(step_s, unit, gpus=gpus), **fields)


def test_a_sudden_slowdown_is_found_after_one_hold_and_dated():
    job = Job(slow_between(ONSET, HOUR, 1.0))
    slowdown = job.first(rule.slower, HOUR)
    assert job.history.now == pytest.approx(ONSET + 3 * MINUTE, abs=30)
    assert (slowdown.is_sudden, slowdown.since) == (True, pytest.approx(ONSET, abs=30))


def test_a_slowdown_can_be_suspected_before_it_has_lasted():
    job = Job(slow_between(ONSET, HOUR, 1.0))
    assert job.first(lambda history: rule.slower(history, 2 / 3), HOUR)
    assert rule.slower(job.history) is None


@pytest.mark.parametrize(
    "step_s",
    [slow_between(ONSET, HOUR, 0.55), slow_between(ONSET, ONSET + 90, 2.0), slow_between(ONSET, HOUR, 0.25)],
    ids=["below the threshold", "severe but short", "faster"],
)
def test_what_is_no_slowdown(step_s):
    assert Job(step_s).first(rule.slower, 25 * MINUTE) is None


@pytest.mark.parametrize("seed", range(6))
def test_a_lasting_20_percent_is_found_among_validation_and_checkpoints(seed):
    healthy_s = healthy_steps(random.Random(seed), usual_s=0.5, unevenness=0.1)
    job = Job(lambda t: healthy_s(t) * (1.2 if t > HOUR else 1))
    assert job.first(rule.slower, 3 * HOUR)
    assert job.history.now > HOUR


def test_a_gradual_slowdown_has_no_onset():
    healthy_s = healthy_steps(random.Random(1), usual_s=0.5, unevenness=0.1)
    slowdown = Job(lambda t: healthy_s(t) * (1 + 0.1 * t / HOUR)).first(rule.slower, 4 * HOUR)
    assert (slowdown.is_sudden, slowdown.since) == (False, slowdown.phase.baseline[-1].ended_at)


@pytest.mark.parametrize(("later_s", "recovers"), [(0.52, True), (0.56, False)])
def test_recovery_needs_less_than_half_of_the_threshold(later_s, recovers):
    job = Job(lambda t: later_s if t > 15 * MINUTE else slow_between(ONSET, HOUR, 1.0)(t))
    slowdown = job.first(rule.slower, HOUR)
    assert bool(job.first(lambda history: rule.has_recovered(history, slowdown), 10 * MINUTE)) == recovers


@pytest.mark.parametrize(
    ("runs", "is_slower"),
    [
        pytest.param([earlier_run(0.25)], True, id="twice as fast"),
        pytest.param([earlier_run(0.42)], False, id="within what two runs differ by"),
        pytest.param([earlier_run(0.25), earlier_run(0.5), earlier_run(0.51)], False, id="one lucky run"),
        pytest.param([earlier_run(0.25, was_impaired=True)], False, id="impaired"),
        pytest.param([earlier_run(0.25, work={"batch size": "8"})], False, id="another workload"),
        pytest.param([earlier_run(0.25, unit="epoch")], False, id="another unit"),
        pytest.param([earlier_run(0.25, "GPU 3 (NVIDIA GeForce RTX 3090)")], True, id="the same model of GPU"),
        pytest.param([earlier_run(0.25, "GPU 0 (NVIDIA GeForce RTX 3090 Ti)")], False, id="another model of GPU"),
    ],
)
def test_which_earlier_runs_are_a_baseline(runs, is_slower):
    job = Job(lambda t: 0.5, rtx_3090(), runs)
    assert bool(job.first(rule.slower_than_earlier_runs, 8 * MINUTE)) == is_slower


@pytest.mark.parametrize("model", ["Tesla T4", "NVIDIA TITAN X (Pascal)"])
def test_the_model_is_read_back_from_a_title(model):
    assert model_in_title(gpu_title(2, model)) == model
