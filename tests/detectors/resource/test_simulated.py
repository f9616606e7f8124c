"""Simulated jobs that run out of memory or disk space, and those that only come close."""

import pytest
from days import DAY, GB, HOUR, MB, MINUTE, Machine
from detectors.growth.leaks import sampled_every, stopping, two_hour_leak
from simulation import MAIN

from trainwatch.model import records
from trainwatch.model.usage import GrowingVariable


@pytest.mark.parametrize(("reserved", "is_stopped"), [(30 * GB, False), (60 * GB, True)])
def test_a_buffer_that_was_allocated_whole_is_stopped_only_if_it_will_not_fit(reserved, is_stopped):
    machine = Machine(lambda t: min(4 * GB + 150 * MB * t, reserved), settings=stopping())
    machine.reserved = reserved
    assert bool(machine.run(5 * MINUTE, until=lambda: machine.stops).stops) == is_stopped


@pytest.mark.parametrize(("max_entries", "is_stopped"), [(26_000, False), (60_000, True)])
def test_a_cache_with_a_size_limit_is_stopped_only_if_it_will_not_fit(max_entries, is_stopped):
    machine = Machine(lambda t: 4 * GB + MB * min(150 * t, max_entries), settings=stopping())
    machine.engine.history.started.probe = True
    while machine.t < 5 * MINUTE and not machine.stops:
        entries = int(min(150 * machine.run(4).t, max_entries))
        cache = GrowingVariable("cache", entries, entries * MB, 600, 600 * MB, max_entries=max_entries)
        machine.feed(records.Inspection("variables", MAIN, [cache], since_s=4))
    assert bool(machine.stops) == is_stopped


def test_the_stop_comes_only_when_the_limit_is_near_and_leaves_the_whole_grace_period():
    machine = two_hour_leak(settings=stopping(10))
    machine.run(2 * HOUR, until=lambda: machine.stops)
    assert 2 * HOUR - 5 * MINUTE < machine.stops[0] < 2 * HOUR - machine.settings.stop.grace_s
    assert machine.incident_types == ["memory_growth.heap", "resource.memory"]
    assert machine.opened[1][1].caused_by == "001-memory_growth"


def test_a_leak_that_kills_in_three_minutes_is_stopped_in_time():
    machine = Machine(lambda t: 4 * GB + 28 * GB * t / 180, settings=sampled_every(2, on={"resource": "stop"}))
    machine.run(180, until=lambda: machine.stops)
    assert 90 < machine.stops[0] <= 180 - machine.settings.stop.grace_s


def test_a_job_that_runs_just_below_its_limit_is_reported_and_not_stopped():
    machine = Machine(lambda t: 31.8 * GB, settings=stopping(30)).run(HOUR)
    assert (machine.incident_types, machine.opened[0][1].confidence, machine.stops) == (
        ["resource.memory"],
        "medium",
        [],
    )


def test_loading_up_to_the_limit_is_not_stopped():
    machine = Machine(lambda t: GB + 29 * GB * min(1, t / 200), settings=stopping())
    machine.trains_from = 220
    assert machine.run(7 * MINUTE).stops == []


def test_the_job_is_not_blamed_for_another_program_that_takes_the_memory():
    machine = Machine(lambda t: 4 * GB, settings=stopping(20))
    machine.neighbour = lambda t: 28 * GB * t / HOUR
    ((_, incident),) = machine.run(HOUR).opened
    assert (incident.cause, incident.culprit, machine.stops) == ("memory", None, [])
    assert "other than the job" in incident.evidence[0]


@pytest.mark.parametrize(("private_bytes", "is_thrashing"), [(30 * GB, True), (10 * GB, False)])
def test_memory_pressure_is_thrashing_only_if_little_is_free(private_bytes, is_thrashing):
    machine = Machine(lambda t: private_bytes, settings=stopping())
    machine.stalled_s = lambda t: 0.6 * max(0, t - 60)
    assert bool(machine.run(160).stops) == is_thrashing
    assert ["thrashing" in incident.headline for _, incident in machine.opened] == ([True] if is_thrashing else [])


def test_the_oom_kill_is_linked_to_the_incidents_that_came_before():
    machine = two_hour_leak(settings=sampled_every(30)).run(2 * HOUR)
    machine.feed(records.Resources(oom_kills=1, oom_kills_are_ours=True))
    machine.feed(records.Ended(-9))
    growth, emergency, crash = (incident for _, incident in machine.opened)
    assert (crash.cause, crash.caused_by, emergency.caused_by) == ("oom_kill", "002-resource", "001-memory_growth")
    assert growth.headline in crash.evidence[0]


@pytest.mark.parametrize(("full_in_s", "expected"), [(4 * HOUR, ["resource.disk"]), (10 * DAY, [])])
def test_a_disk_is_reported_only_if_it_is_soon_full(full_in_s, expected):
    machine = Machine(disk=lambda t: 1900 * GB + 100 * GB * t / full_in_s, settings=sampled_every(120))
    assert machine.run(4 * HOUR - 30 * MINUTE).incident_types == expected
