"""Growth and shortage, fed as records under the default preset."""

import math

import pytest
from days import DAY, GB, HOUR, MB, MINUTE, Machine, healthy_day, noisy, rtx_3090
from msgspec.structs import replace
from simulation import MAIN

from trainwatch.config.settings import PRESETS
from trainwatch.model import records
from trainwatch.model.gpus import GpuProcess
from trainwatch.model.usage import GrowingVariable, Headroom, ProcessUsage

STOPS = replace(PRESETS["default"], on={"any": "stop"})


def story_3(seed=0, **options):
    noise = noisy(seed)
    return Machine(lambda t: 4.5 * GB + 27.5 * GB * t / (2 * HOUR) + noise(), **options)


@pytest.mark.parametrize("seed", range(5))
def test_story_3_is_told_within_15_minutes_with_a_forecast_within_15_percent(seed):
    ((t, incident),) = story_3(seed).run(15 * MINUTE).opened
    assert (incident.kind, incident.cause, incident.culprit.role) == ("memory_growth", "heap", "main")
    assert incident.forecast.seconds_left == pytest.approx(2 * HOUR - t, rel=0.15)
    assert incident.forecast.per_minute == pytest.approx(229 * MB, rel=0.15)
    assert incident.forecast.per_step == pytest.approx(1.9 * MB, rel=0.15)


def test_a_leak_of_three_days_is_told_with_a_day_to_spare_under_teeth_and_checkpoints():
    noise = noisy(1)
    machine = Machine(
        lambda t: 4 * GB + 28 * GB * t / (3 * DAY) + GB * (t % 1200) / 1200 + 3 * GB * (t % HOUR < 60) + noise()
    )
    ((t, incident),) = machine.run(2 * DAY, until=lambda: machine.opened).opened
    assert t + incident.forecast.seconds_left == pytest.approx(3 * DAY, rel=0.25)


def test_a_leak_by_the_epoch_is_found():
    machine = Machine(lambda t: 4 * GB + 400 * MB * (t // 600))
    assert machine.run(4 * HOUR).alarms == ["memory_growth.heap"]


@pytest.mark.parametrize("seed", range(2))
def test_a_healthy_day_raises_nothing(seed):
    assert healthy_day(seed).run(DAY).opened == []


@pytest.mark.parametrize(
    "memory",
    [
        lambda t: 4 * GB + 10 * GB * (1 - math.exp(-t / 300)),
        lambda t: 4 * GB + 10 * GB * min(1, t / 240),
        lambda t: 4 * GB + 20 * GB * (t % 300) / 300,
        lambda t: 4 * GB + 12 * GB * (t > 1000),
        lambda t: 4 * GB + 3 * GB * ((t > 60) + (t > 300) + (t > 600)),
    ],
    ids=["cache", "straight fill", "sawtooth", "jump", "three jumps"],
)
def test_what_only_looks_like_a_leak(memory):
    assert Machine(memory, settings=STOPS).run(2 * HOUR).opened == []


@pytest.mark.parametrize(("batches", "alarms"), [(3000, 0), (100_000, 1)])
def test_an_evaluation_may_gather_results_if_it_will_end_in_time(batches, alarms):
    machine = Machine(lambda t: 4 * GB + 5 * MB * max(0, t - 600), step_s=lambda t: 0.5 if t < 600 else DAY).run(600)
    for batch in range(2, 2900, 2):
        machine.run(2).prints(f"Evaluating: {batch}/{batches} [00:10<00:20, 1.0it/s]")
    assert len(machine.opened) == alarms


def test_loading_is_no_growth():
    machine = Machine(lambda t: GB + 20 * GB * min(1, t / 1800))
    machine.trains_from = 1800
    assert machine.run(2 * HOUR).opened == []


def test_growth_that_levels_off_is_resolved_and_a_tooth_is_told_only_once():
    machine = Machine(lambda t: 4 * GB + 10 * GB * (t % 1800) / 1800).run(4 * HOUR)
    assert machine.alarms == ["memory_growth.heap"]
    assert machine.published[-1][1].incident.status == "resolved"


def outcomes(machine):
    return [event.incident.outcome[-1] for _, event in machine.published if event.event == "resolved"]


def leak_until(end, then=None):
    return lambda t: 4 * GB + 4 * MB * min(t, end) if then is None or t < end else then


@pytest.mark.parametrize(
    ("then", "outcome"), [(None, "It has levelled off"), (4 * GB, "Much of the growth was given back")]
)
@pytest.mark.parametrize("trains_on", [True, False])
def test_growth_is_over_only_if_the_job_trains_on_without_it(then, outcome, trains_on):
    machine = Machine(leak_until(HOUR, then), step_s=lambda t: 0.5 if trains_on or t < HOUR else DAY).run(2 * HOUR)
    assert machine.alarms[0] == "memory_growth.heap"
    assert [each.startswith(outcome) for each in outcomes(machine)] == ([True] if trains_on else [])


def test_a_leak_that_pauses_for_a_long_validation_stays_one_incident():
    def trained_s(t):
        return t // HOUR * 1800 + min(t % HOUR, 1800)

    machine = Machine(lambda t: 4 * GB + 4 * MB * trained_s(t), step_s=lambda t: 0.5 if t % HOUR < 1800 else 1800)
    assert machine.run(2.4 * HOUR).alarms.count("memory_growth.heap") == 1
    assert outcomes(machine) == []


def test_a_leak_that_goes_on_in_jumps_has_not_levelled_off():
    machine = Machine(lambda t: 4 * GB + 4 * MB * (t if t < 900 else t // 900 * 900))
    assert (machine.run(1.5 * HOUR).alarms, outcomes(machine)) == (["memory_growth.heap"], [])


def test_growth_that_came_back_after_a_pause_is_not_called_over_in_the_next():
    machine = Machine(lambda t: 4 * GB + 5 * MB * (t // 4500 * 900 + min(t % 4500, 900))).run(11_000)
    assert (machine.alarms, len(outcomes(machine))) == (["memory_growth.heap"] * 2, 1)


@pytest.mark.parametrize(("reserved", "is_stopped"), [(30 * GB, False), (60 * GB, True)])
def test_a_buffer_that_was_allocated_whole_is_stopped_only_if_it_will_not_fit(reserved, is_stopped):
    machine = Machine(lambda t: min(4 * GB + 150 * MB * t, reserved), settings=STOPS)
    machine.reserved = reserved
    assert bool(machine.run(10 * MINUTE, until=lambda: machine.stops).stops) == is_stopped


@pytest.mark.parametrize(("max_entries", "is_stopped"), [(26_000, False), (60_000, True)])
def test_a_cache_with_a_size_is_stopped_only_if_it_will_not_fit(max_entries, is_stopped):
    machine = Machine(lambda t: 4 * GB + MB * min(150 * t, max_entries), settings=STOPS)
    machine.engine.history.started.probe = True
    while machine.t < 10 * MINUTE and not machine.stops:
        entries = int(min(150 * machine.run(4).t, max_entries))
        cache = GrowingVariable("cache", entries, entries * MB, 600, 600 * MB, max_entries=max_entries)
        machine.feed(records.Inspection("variables", MAIN, [cache], since_s=4))
    assert bool(machine.stops) == is_stopped


def test_an_allocators_cache_that_fills_the_gpu_is_reported_and_not_stopped():
    def gpu(t):
        used = int(min(6 * GB + 15 * MB * t, 23.9 * GB))
        return rtx_3090(used_bytes=used, processes=(GpuProcess(MAIN, used),))

    machine = Machine(gpu=gpu, settings=STOPS).run(HOUR)
    assert (machine.alarms, machine.opened[0][1].confidence, machine.stops) == (
        ["memory_growth.gpu_memory"],
        "medium",
        [],
    )


def test_the_stop_comes_only_when_the_limit_is_near_and_leaves_the_whole_grace():
    machine = story_3(settings=STOPS)
    machine.run(2 * HOUR, until=lambda: machine.stops)
    assert 2 * HOUR - 5 * MINUTE < machine.stops[0] < 2 * HOUR - STOPS.stop.grace_s
    assert machine.alarms == ["memory_growth.heap", "resource.memory"]
    assert machine.opened[1][1].caused_by == "001-memory_growth"


def test_a_leak_that_kills_in_three_minutes_is_stopped_in_time():
    machine = Machine(lambda t: 4 * GB + 28 * GB * t / 180, settings=replace(STOPS, on={"resource": "stop"}))
    machine.run(180, until=lambda: machine.stops)
    assert 90 < machine.stops[0] <= 180 - STOPS.stop.grace_s


def test_a_job_that_lives_just_under_its_limit_is_warned_and_not_stopped():
    machine = Machine(lambda t: 31.8 * GB, settings=STOPS).run(HOUR)
    assert (machine.alarms, machine.opened[0][1].confidence, machine.stops) == (["resource.memory"], "medium", [])


def test_loading_up_to_the_limit_is_not_stopped():
    machine = Machine(lambda t: GB + 29 * GB * min(1, t / 200), settings=STOPS)
    machine.trains_from = 220
    assert machine.run(HOUR).stops == []


def test_a_neighbour_that_takes_the_memory_is_not_the_jobs_fault():
    machine = Machine(lambda t: 4 * GB, settings=STOPS)
    machine.neighbour = lambda t: 28 * GB * t / HOUR
    ((_, incident),) = machine.run(HOUR).opened
    assert (incident.cause, incident.culprit, machine.stops) == ("memory", None, [])
    assert "other than the job" in incident.evidence[0]


@pytest.mark.parametrize(("private", "stops"), [(30 * GB, True), (10 * GB, False)])
def test_pressure_is_thrashing_only_with_little_room(private, stops):
    machine = Machine(lambda t: private, settings=STOPS)
    machine.stalled_s = lambda t: 0.6 * max(0, t - 600)
    assert bool(machine.run(700).stops) == stops
    assert ["thrashing" in incident.headline for _, incident in machine.opened] == [True] * stops


def test_the_kill_is_told_as_the_end_of_the_same_story():
    machine = story_3().run(2 * HOUR)
    machine.feed(records.Resources(oom_kills=1, oom_kills_are_ours=True))
    machine.feed(records.Ended(-9))
    growth, emergency, crash = (incident for _, incident in machine.opened)
    assert (crash.cause, crash.caused_by, emergency.caused_by) == ("oom_kill", "002-resource", "001-memory_growth")
    assert growth.headline in crash.evidence[0]


def test_an_unrelated_crash_is_not_put_down_to_the_growth():
    machine = story_3().run(20 * MINUTE)
    machine.feed(
        records.Output(
            "stderr",
            ["Traceback (most recent call last):", '  File "/job/train.py", line 3, in <module>', "KeyError: 'x'"],
        )
    )
    machine.feed(records.Ended(1))
    assert (machine.opened[-1][1].cause, machine.opened[-1][1].caused_by) == ("exception", None)


@pytest.mark.parametrize(("full_in", "expected"), [(4 * HOUR, ["resource.disk"]), (10 * DAY, [])])
def test_a_disk_counts_only_if_it_is_soon_full(full_in, expected):
    machine = Machine(lambda t: 4 * GB, disk=lambda t: 1900 * GB + 100 * GB * t / full_in)
    assert machine.run(3 * HOUR).alarms == expected


class Workers(Machine):
    """The workers' sizes are a function of the time."""

    def __init__(self, sizes, **options):
        super().__init__(**options)
        self.sizes, self._started = sizes, 0

    def _read(self):
        sizes = dict(enumerate([GB, *map(int, self.sizes(self.t))], MAIN))
        new = [records.ProcessInfo(pid, 0, MAIN, MAIN, "python", ("python",), True) for pid in sizes if pid != MAIN]
        usages = [records.Usage(pid, "R", self.t, size, 1) for pid, size in sizes.items()]
        self.feed(records.Sample(usages, new[self._started :]))
        self._started = len(new)
        held = [ProcessUsage(pid, size, 0, size + GB, 1, 20, 1024, 0) for pid, size in sizes.items()]
        self.feed(records.JobUsage(held, Headroom(None, self.total, self.total - sum(sizes.values()), 0, 0)))


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        (lambda t: [20 * MB] * 2 if t < 10 else [MB + 4 * MB * t] * 8, "heap"),
        (lambda t: [400 * MB] * int(t / 30), "process_count"),
    ],
    ids=["started once, and leaking", "started again and again"],
)
def test_more_processes_are_the_cause_only_if_they_keep_coming(sizes, cause):
    machine = Workers(sizes)
    assert machine.run(HOUR, until=lambda: machine.alarms).alarms == [f"memory_growth.{cause}"]


def test_one_small_leaking_process_is_named_among_720():
    machine = Workers(lambda t: [100 * MB] * 700 + [MB + MB * t / 8] + [100 * MB] * 18, total=74 * GB)
    ((_, incident),) = machine.run(HOUR, until=lambda: machine.opened).opened
    assert (incident.cause, incident.culprit.pid) == ("heap", MAIN + 701)


def test_all_of_720_processes_that_grow_alike_are_counted():
    machine = Workers(lambda t: [100 * MB + MB * t / 20] * 719, total=100 * GB)
    ((_, incident),) = machine.run(HOUR, until=lambda: machine.opened).opened
    assert "with 718 others" in incident.headline


class SharesMemory(Machine):
    """It keeps ever more shared memory, in a container with a small /dev/shm."""

    is_in_shm = False

    def _read(self):
        shared = int(MB * self.t)
        self.feed(records.Sample([records.Usage(MAIN, "R", self.t, GB, 1)]))
        self.feed(records.Resources([records.Space("/dev/shm", max(0, GB - shared * self.is_in_shm), GB)]))
        memory = Headroom(None, 4 * GB, 3 * GB - shared, 0, 0)
        self.feed(records.JobUsage([ProcessUsage(MAIN, GB, shared)], memory, machine_shared_bytes=shared))


@pytest.mark.parametrize(("is_in_shm", "limit"), [(True, "/dev/shm (1.0 GB)"), (False, "the machine's 4.0 GB")])
def test_the_size_of_dev_shm_limits_only_what_lies_in_it(is_in_shm, limit):
    machine = SharesMemory()
    machine.is_in_shm = is_in_shm
    ((_, incident),) = machine.run(HOUR, until=lambda: machine.opened).opened
    assert (incident.cause, incident.forecast.limit) == ("shared_memory", limit)
