"""Tests which shapes of a quantity count as a steady rise."""

import math
import random

import pytest

from trainwatch.history.trend import TrendSeries

LEAST = 50


def noisy(values, deviation, seed):
    chance = random.Random(seed)
    return [value + chance.gauss(0, deviation) for value in values]


def series_of(values):
    series = TrendSeries(LEAST)
    for t, value in enumerate(values):
        series.add(t, value, None)
    return series


def times_with_a_trend(values):
    series, times = TrendSeries(LEAST), []
    for t, value in enumerate(values):
        series.add(t, value, None)
        if series.trends():
            times.append(t)
    return times


@pytest.mark.parametrize("seed", range(3))
def test_a_straight_rise_is_found_with_its_rate(seed):
    longest = series_of(noisy([2 * t for t in range(200)], 3, seed)).trends()[-1]
    assert longest.rate == pytest.approx(2, rel=0.1)
    assert longest.span_s > 150


def test_a_rise_that_is_too_small_is_no_trend():
    assert times_with_a_trend([t / 5 for t in range(200)]) == []


def test_spikes_and_a_jump_are_left_out_of_the_rate():
    values = [2 * t + (5000 if t % 7 == 0 else 0) + (1000 if t > 100 else 0) for t in range(200)]
    assert series_of([2 * t + (1000 if t > 100 else 0) for t in range(200)]).trends()[-1].rate == pytest.approx(2)
    assert all(trend.rate < 3 for trend in series_of(values).trends())


def test_a_sawtooth_is_a_trend_only_until_it_first_falls():
    times = times_with_a_trend([10 * (t % 40) for t in range(400)])
    assert times and max(times) < 40


def test_a_sawtooth_on_a_rising_floor_is_a_trend():
    longest = series_of([10 * (t % 10) + t for t in range(400)]).trends()[-1]
    assert longest.rate == pytest.approx(1, rel=0.1)


def test_a_rise_that_reached_a_plateau_is_no_trend():
    assert series_of([10 * min(t, 60) for t in range(60)]).trends()
    assert series_of([10 * min(t, 60) for t in range(120)]).trends() == []


def test_a_slowing_rise_says_how_much_more_will_come():
    assert series_of([10 * t for t in range(128)]).trends()[-1].rest == math.inf
    longest = series_of([1000 * (1 - math.exp(-t / 300)) for t in range(128)]).trends()[-1]
    assert longest.rest == pytest.approx(1000 - longest.last.value, rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_one_jump_is_no_trend(seed):
    assert times_with_a_trend(noisy([0] * 100 + [1000] * 100, 3, seed)) == []


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_no_trend(seed):
    assert times_with_a_trend(noisy([1000] * 300, 15, seed)) == []


def test_a_rate_is_given_only_for_a_window_that_began_late_enough():
    series = series_of([2 * t for t in range(100)])
    assert series.rate_over(20, since=50) == pytest.approx(2)
    assert series.rate_over(20, since=95) is None
