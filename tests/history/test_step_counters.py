"""Tests which counter steps are counted with, and which lines announce a new workload."""

import pytest

from trainwatch.history.step_counters import StepCounters
from trainwatch.parse.metrics import MetricReader

QUICK_S = 10


def counted(lines, interval_s=1, counters=None):
    counters, reader = counters or StepCounters(QUICK_S), MetricReader()
    for index, line in enumerate(lines):
        counters.read(index * interval_s, reader.read(line), line)
    return counters


def bars(counts, total=10, postfix="", heading=""):
    return [f"{heading}50%|##  | {done}/{total} [00:04<00:05, 9.9it/s{postfix}]" for done in counts]


@pytest.mark.parametrize(
    ("lines", "unit", "steps"),
    [
        (["step 10 loss 1", "step 30 loss 1"], "step", 20),
        (["step 8/10 loss 1", "step 3/10 loss 1"], "step", 5),
        (["epoch 1 loss 1", "epoch 3 loss 1"], "epoch", 2),
        (["epoch 1 loss 1", "epoch 1 loss 2"], "printed loss", 1),
        (["loss 1", "loss 2"], "printed loss", 2),
    ],
)
def test_steps_are_counted_in_the_unit_that_the_job_prints(lines, unit, steps):
    best = counted(lines).best
    assert (best.unit, best.steps) == (unit, steps)


@pytest.mark.parametrize(
    ("lines", "is_training"),
    [
        (bars([1, 5, 9]), False),
        (bars([1, 9, 1, 9]), False),
        (bars([1, 9, 1, 9, 1, 9]), True),
        (bars([1, 5, 9], postfix=", acc=0.5"), True),
        (bars([1, 5, 9], postfix=", acc=0.5", heading="Validation: "), False),
    ],
)
def test_a_bar_counts_training_once_it_repeats_or_shows_a_metric(lines, is_training):
    assert bool(counted(lines).best) is is_training


def test_the_probe_outranks_a_finer_printed_counter():
    counters = StepCounters(QUICK_S)
    counters.count_optimizer_steps(0, 100, 1, 0)
    counters.count_optimizer_steps(1, 100, 2, 0)
    assert counted([f"step {step} loss 1" for step in range(20)], counters=counters).best.is_probe


@pytest.mark.parametrize(("printed_steps", "unit"), [(3, "epoch"), (4, "step")])
def test_a_counter_takes_over_when_it_advances_over_twice_as_often(printed_steps, unit):
    lines = ["epoch 1 loss 1", "epoch 2 loss 1", *(f"step {step} loss 1" for step in range(printed_steps))]
    assert counted(lines).best.unit == unit


def test_a_bar_of_another_length_takes_over_sooner_than_another_counter():
    first_bar = bars(range(9), postfix=", loss=1")
    assert counted([*first_bar, *bars(range(4), total=20, postfix=", loss=1")]).best.value == 3
    assert counted([*first_bar, *(f"step {step} loss 1" for step in range(4))]).best.value == 8


def test_the_end_of_a_bar_is_forecast_from_its_rate():
    assert counted(bars([0, 2, 4])).bar_ends_at == 5


@pytest.mark.parametrize(("interval_s", "batch_size"), [(2 * QUICK_S, "60"), (1, "30")])
def test_a_size_that_changes_with_every_batch_announces_nothing_more(interval_s, batch_size):
    counters = counted([f"batch size {size}" for size in range(10, 70, 10)], interval_s)
    assert counters.work == {"batch size": batch_size}
