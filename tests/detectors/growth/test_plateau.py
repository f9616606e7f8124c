"""Tests when a growth that was reported counts as over."""

import pytest
from days import DAY, GB, HOUR, MB, MINUTE
from detectors.growth.leaks import HistoryOnly

from trainwatch.detectors.growth import rule
from trainwatch.detectors.growth.plateau import Plateau
from trainwatch.history.gauges import GaugeName

REPORTED_AT = 10 * MINUTE
REPORTED_BYTES = 4 * GB + 4 * MB * REPORTED_AT
WINDOW_S = 7 * MINUTE  # The first trend spans eight readings.


def follow(later_bytes, trains_until=DAY, earlier_pause_s=0.0):
    """Returns how long after its report a leak is over, and the outcome. `later_bytes` takes the time since then."""
    machine = HistoryOnly(
        lambda t: 4 * GB + 4 * MB * t if t <= REPORTED_AT else later_bytes(t - REPORTED_AT),
        step_s=lambda t: 0.5 if t < trains_until else DAY,
    ).run(REPORTED_AT)
    gauge = machine.history.gauges.get(GaugeName.PRIVATE_MEMORY)
    plateau = Plateau(machine.history, rule.longest_observed(machine.history, gauge), earlier_pause_s)
    while machine.t < REPORTED_AT + HOUR:
        machine.run(MINUTE)
        if outcome := plateau.outcome(gauge):
            return machine.t - REPORTED_AT, outcome
    return None


def test_growth_has_levelled_off_after_three_level_windows():
    after_s, outcome = follow(lambda t: REPORTED_BYTES)
    assert after_s == pytest.approx(3 * WINDOW_S, abs=2 * MINUTE)
    assert outcome.startswith("The growth has levelled off")


@pytest.mark.parametrize(("bytes_per_s", "is_over"), [(0.01 * MB, True), (MB, False)])
def test_slower_growth_is_over_only_if_it_is_far_slower(bytes_per_s, is_over):
    assert (follow(lambda t: REPORTED_BYTES + bytes_per_s * t) is not None) == is_over


def test_growth_that_came_back_once_must_stay_level_for_twice_the_earlier_pause():
    after_s, _ = follow(lambda t: REPORTED_BYTES, earlier_pause_s=20 * MINUTE)
    assert after_s == pytest.approx(40 * MINUTE, abs=2 * MINUTE)


def test_growth_that_is_freed_is_over_soon():
    after_s, outcome = follow(lambda t: 4 * GB)
    assert after_s < WINDOW_S / 2
    assert outcome.startswith("Much of the growth was freed")


def test_one_low_reading_does_not_end_the_growth():
    assert follow(lambda t: 4 * GB if t == MINUTE else REPORTED_BYTES + 4 * MB * t) is None


@pytest.mark.parametrize("later_bytes", [REPORTED_BYTES, 4 * GB], ids=["level", "freed"])
def test_growth_is_never_over_in_a_job_that_has_stopped_training(later_bytes):
    assert follow(lambda t: later_bytes, trains_until=REPORTED_AT) is None
