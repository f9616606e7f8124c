"""Tests how long a rising gauge is watched, and how much time it is said to leave."""

import math

import pytest
from days import DAY, GB, HOUR, MB, MINUTE
from detectors.growth.leaks import HistoryOnly

from trainwatch.detectors.growth import rule
from trainwatch.history.gauges import GaugeName


def growth_of(machine, name=GaugeName.PRIVATE_MEMORY, path=""):
    return rule.longest_observed(machine.history, machine.history.gauges.get(name, path))


def watched_for_s(growth):
    return growth.trend.span_s / growth.fraction_observed


def leak(t):
    return 4 * GB + 4 * MB * t


def test_constant_memory_is_no_growth():
    assert growth_of(HistoryOnly().run(10 * MINUTE)) is None


def test_the_time_left_is_the_room_divided_by_the_rate():
    growth = growth_of(HistoryOnly(leak).run(10 * MINUTE))
    assert growth.left_s == pytest.approx(28 * GB / (4 * MB) - 10 * MINUTE)


def test_a_spike_does_not_shorten_the_time_left():
    machine = HistoryOnly(lambda t: leak(t) + (10 * GB if t >= 20 * MINUTE else 0)).run(20 * MINUTE)
    assert growth_of(machine).left_s == pytest.approx(28 * GB / (4 * MB) - 20 * MINUTE)


@pytest.mark.parametrize(
    ("left_s", "watched_s"),
    [(MINUTE, 2 * MINUTE), (20 * MINUTE, 6 * MINUTE), (5 * HOUR, 30 * MINUTE), (3 * DAY, 3 * HOUR)],
    ids=["near the limit", "growth.hold", "a tenth of the time left", "growth.patience"],
)
def test_growth_is_watched_for_longer_the_further_away_the_limit_is(left_s, watched_s):
    machine = HistoryOnly(leak, total=leak(10 * MINUTE + left_s)).run(10 * MINUTE)
    assert watched_for_s(growth_of(machine)) == pytest.approx(watched_s)


def test_growth_without_training_steps_is_watched_for_a_third_of_the_time_left():
    growth = growth_of(HistoryOnly(leak, step_s=lambda t: 0.5 if t < 3 * MINUTE else DAY).run(20 * MINUTE))
    assert watched_for_s(growth) == pytest.approx(growth.left_s / 3)


def test_growth_that_slows_and_will_fit_is_watched_for_as_long_as_allowed():
    machine = HistoryOnly(lambda t: 4 * GB + 10 * GB * (1 - math.exp(-t / 1500))).run(10 * MINUTE)
    assert watched_for_s(growth_of(machine)) == pytest.approx(machine.settings.growth.patience_s)


def test_only_growth_that_has_lasted_can_be_the_soonest():
    machine = HistoryOnly(leak).run(10 * MINUTE)
    gauge = machine.history.gauges.get(GaugeName.PRIVATE_MEMORY)
    assert not growth_of(machine).has_lasted
    assert rule.soonest(machine.history, gauge) is None
    assert rule.soonest(machine.run(10 * MINUTE).history, gauge).has_lasted


@pytest.mark.parametrize(("reserved", "is_growth"), [(30 * GB, False), (60 * GB, True)])
def test_filling_allocated_memory_is_growth_only_if_it_will_not_fit(reserved, is_growth):
    machine = HistoryOnly(leak)
    machine.reserved = reserved
    assert (growth_of(machine.run(10 * MINUTE)) is not None) == is_growth


def test_memory_that_another_program_takes_is_not_the_jobs_own():
    machine = HistoryOnly()
    machine.neighbour = leak
    assert not growth_of(machine.run(10 * MINUTE), GaugeName.USED_MEMORY).is_own
    assert growth_of(HistoryOnly(leak).run(10 * MINUTE), GaugeName.USED_MEMORY).is_own


@pytest.mark.parametrize(("full_in_s", "is_growth"), [(5 * HOUR, True), (7 * HOUR, False)])
def test_a_disk_grows_only_if_it_is_full_within_the_horizon(full_in_s, is_growth):
    machine = HistoryOnly(disk=lambda t: 1900 * GB + 100 * GB * t / full_in_s).run(10 * MINUTE)
    assert (growth_of(machine, GaugeName.DISK_SPACE, "/job") is not None) == is_growth
