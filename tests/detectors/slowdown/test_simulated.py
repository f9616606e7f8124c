"""Simulated jobs that slow down, from their records to the incident. test_rule.py tests when steps count as slow."""

import pytest
from days import GB, HOUR, MINUTE, Machine, rtx_3090
from msgspec.structs import replace
from simulation import MAIN
from support import TESTS

from trainwatch.cluster.dedupe import explains_better
from trainwatch.config.settings import PRESETS
from trainwatch.model import effects, records
from trainwatch.model.gpus import HW_SLOWDOWN, POWER_BRAKE, SW_THERMAL, GpuProcess
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import Delay, Hotspot
from trainwatch.parse.profile import hotspots_in
from trainwatch.parse.workload_changes import announced_in
from trainwatch.store.recording import recordings_of
from trainwatch.watch.replay import replay

# A cause is judged by means over minutes, so a fifth of the samples gives the same one.
COARSE = replace(PRESETS["default"], sample_interval_s=10.0)
# By then the job has a baseline and a profile.
ONSET = 6 * MINUTE
REPORTED_BY = ONSET + 5 * MINUTE
POWER_BRAKE_READINGS = {"clock_mhz": 840, "power_w": 160, "temperature_c": 57, "reasons": HW_SLOWDOWN | POWER_BRAKE}


def doubles_at_onset(t):
    return 1.0 if t > ONSET else 0.5


class ProgressBarOnly(Machine):
    """Its only output is a tqdm bar with no label for each epoch of 150 steps. There is no probe."""

    is_redrawn = True

    def show_progress(self, steps_before):
        if self.steps // 150 > steps_before // 150:
            self.prints("100%|##########| 150/150 [00:15<00:00, 10.0it/s]")
            self.prints("  0%|          | 0/150 [00:00<?, ?it/s]")
        if self.is_redrawn:
            self.prints(f" 40%|####      | {self.steps % 150}/150 [00:06<00:09, 10.0it/s]")


def gpu_job(later_readings, onset=ONSET, machine_type=Machine, settings=COARSE):
    """Returns a job whose step time doubles at `onset`, when its GPU begins to show those readings."""
    return machine_type(
        step_s=lambda t: 0.2 if t >= onset else 0.1,
        gpu=lambda t: rtx_3090(**later_readings) if t >= onset else rtx_3090(),
        settings=settings,
    )


def slowdown_of(machine):
    (incident,) = [incident for _, incident in machine.opened if incident.kind == "slowdown"]
    return incident


@pytest.mark.parametrize("is_redrawn", [True, False])
def test_a_power_brake_is_named_within_five_minutes_from_a_bare_progress_bar(is_redrawn):
    machine = gpu_job(POWER_BRAKE_READINGS, 10 * MINUTE, ProgressBarOnly, PRESETS["default"])
    machine.is_redrawn = is_redrawn
    assert machine.run(10 * MINUTE).opened == []
    machine.prints("Reducing learning rate from 0.01 to 0.001")
    incident = slowdown_of(machine.run(5 * MINUTE))
    assert (incident.cause, incident.confidence) == ("gpu_power", "high")
    assert (incident.usual_step_s, incident.step_s) == pytest.approx((0.1, 0.2), rel=0.1)
    assert (incident.culprit.gpu, incident.culprit.gpu_uuid) == ("GPU 0 (NVIDIA GeForce RTX 3090)", "GPU-5e1f")
    ruled_out = [line.partition(" (")[0] for line in incident.ruled_out]
    assert ruled_out == ["the code, its settings or the data", "heat", "memory growth"]
    assert incident.began_at[11:16] in ("00:09", "00:10")


def test_a_power_brake_from_the_start_is_found_against_the_previous_run_and_makes_no_baseline():
    # The first run's baseline is final before its GPU is throttled.
    first = gpu_job(POWER_BRAKE_READINGS, 28 * MINUTE).run(34 * MINUTE)
    first.feed(records.Context(git_commit="a" * 40))
    first.feed(records.Ended(0))
    second = gpu_job(POWER_BRAKE_READINGS, onset=0)
    second.feed(records.EarlierRuns([first.remembered]))
    second.feed(records.Context(git_commit="b" * 40))
    incident = slowdown_of(second.run(7 * MINUTE))
    assert (incident.cause, incident.caused_by) == ("gpu_power", "001-gpu_fault")
    assert "from 0.1 s in earlier runs of this command to 0.2 s (2.0 times as long)" in incident.headline
    assert "commit went from aaaaaaaaaa to bbbbbbbbbb" in " ".join(incident.evidence)
    assert (first.remembered.was_impaired, second.remembered.was_impaired) == (False, True)


def test_a_run_that_traces_nans_makes_no_baseline():
    tracing = replace(COARSE, probe=replace(COARSE.probe, trace_nan=True))
    job = Machine(settings=tracing).run(ONSET)
    job.feed(records.Ended(0))
    assert job.remembered.pace and job.remembered.was_impaired


@pytest.mark.parametrize(
    ("before", "now", "cause", "ending"),
    [
        ({"/job/prep.py": "a"}, {"/job/prep.py": "b"}, "code", "UTC: job/prep.py was edited."),
        ({"/job/prep.py": "a"}, {"/job/prep.py": "a"}, "unknown", "UTC: the command, job/prep.py."),
        ({}, {"/job/prep.py": "a"}, "code", "the command line. It is not known whether job/prep.py has changed."),
    ],
    ids=["edited", "unchanged", "not measured"],
)
def test_only_a_file_that_both_runs_measured_is_called_unchanged(before, now, cause, ending):
    first, second = Machine(settings=COARSE), Machine(step_s=lambda t: 1.0, settings=COARSE)
    for machine, digests, share in [(first, before, 0.1), (second, now, 0.55)]:
        machine.engine.history.started.cwd = "/"
        machine.hotspots = lambda t, share=share: [Hotspot(Frame("/job/prep.py", "prepare", 3), share)]
        machine.feed(records.Context(script_digest="same", file_digests=digests))
    second.feed(records.EarlierRuns([first.run(ONSET).remembered]))
    incident = slowdown_of(second.run(7 * MINUTE))
    assert incident.cause == cause
    assert incident.evidence[1].endswith(ending)


@pytest.mark.parametrize(
    ("step_s", "line", "expected"),
    [(1.0, "batch size 32", ["slowdown.unknown"]), (0.55, "batch size 32", []), (1.0, "batch size 64", [])],
)
def test_a_run_is_reported_only_if_it_is_much_slower_at_the_same_workload(step_s, line, expected):
    first, second = Machine(settings=COARSE), Machine(step_s=lambda t: step_s, settings=COARSE)
    first.prints("batch size 32")
    second.prints(line)
    second.feed(records.EarlierRuns([first.run(ONSET).remembered]))
    assert second.run(10 * MINUTE).incident_types == expected


@pytest.mark.parametrize(
    ("readings", "cause"),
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
def test_the_readings_of_the_gpu_give_the_cause(readings, cause):
    assert slowdown_of(gpu_job(readings).run(REPORTED_BY)).cause == cause


def test_a_gpu_that_lowers_its_clocks_for_lack_of_work_is_not_blamed():
    machine = gpu_job({"busy_percent": 45, "clock_mhz": 800, "reasons": 0})
    machine.hotspots = lambda t: [Hotspot(Frame("/job/a.py", "score", 3), 0.55 if t > ONSET else 0.1)]
    incident = slowdown_of(machine.run(REPORTED_BY))
    assert (incident.cause, incident.culprit.function) == ("code", "score")


def test_the_place_is_the_line_that_got_slower_and_not_the_one_that_always_was_slow():
    machine = Machine(step_s=lambda t: 0.8 if t > ONSET else 0.51, settings=COARSE)
    machine.hotspots = lambda t: hotspots_in(
        f"main (train.py:7) 50\nmain (train.py:8) {30 if t > ONSET else 1}", "/job"
    )
    incident = slowdown_of(machine.run(REPORTED_BY))
    assert incident.culprit.line == 8
    assert incident.evidence[0].startswith("main in train.py takes 0.8 s/step")
    assert incident.marks.background == incident.evidence[1:]


@pytest.mark.parametrize(
    ("later_share", "cause", "function"),
    [(0.58, "unknown", None), (0.73, "code", "forces")],
    ids=["everything is slower", "only that function is slower"],
)
def test_the_largest_function_is_not_blamed_for_a_slower_cpu(later_share, cause, function):
    machine = Machine(step_s=lambda t: 0.75 if t > ONSET else 0.5, settings=COARSE)

    def hotspots(t):
        share = later_share if t > ONSET else 0.6
        return [Hotspot(Frame("/job/a.py", "forces", 3), share), Hotspot(Frame("/job/a.py", "main", 9), 1 - share)]

    machine.hotspots = hotspots
    incident = slowdown_of(machine.run(REPORTED_BY))
    assert (incident.cause, incident.culprit and incident.culprit.function) == (cause, function)


def test_a_job_that_counts_no_steps_is_measured_between_its_printed_losses():
    machine = Machine(step_s=lambda t: 20.0 if t > ONSET else 10.0, settings=COARSE)
    machine.show_progress = lambda steps_before: machine.prints(f"train loss: {1 / machine.steps:.4f}")
    incident = slowdown_of(machine.run(ONSET + 8 * MINUTE))
    assert incident.headline.startswith("The time between printed losses rose from 10 s to 20 s")
    assert "20 s between printed losses, up from 10 s" in incident.evidence[0]


def test_a_rank_that_may_only_wait_for_another_is_not_blamed():
    machine = gpu_job({"busy_percent": 100})
    info = records.ProcessInfo(MAIN, 0, 1, MAIN, "python", ("python", "train.py"), True, "torch", rank=0)
    machine.feed(records.Sample([records.Usage(MAIN, "R", 0, GB, 1)], [info]))
    machine.hotspots = lambda t: [Hotspot(Frame("/job/train.py", "main", 3), 1.0)]
    incident = slowdown_of(machine.run(REPORTED_BY))
    assert (incident.cause, incident.culprit) == ("unknown", None)


def test_a_gradual_slowdown_is_called_gradual():
    machine = Machine(step_s=lambda t: 0.5 * (1 + 0.4 * t / HOUR), settings=COARSE)
    assert "rose gradually" in slowdown_of(machine.run(HOUR, until=lambda: machine.opened)).headline


def test_a_slowdown_that_ends_is_resolved():
    machine = Machine(step_s=lambda t: 1.0 if ONSET < t < REPORTED_BY else 0.5, settings=COARSE)
    assert machine.run(REPORTED_BY + 5 * MINUTE).incident_types == ["slowdown.code"]
    assert machine.published[-1][1].incident.status == "resolved"


@pytest.mark.parametrize(
    ("line", "incidents"),
    [("Increasing batch size from 32 to 64", 0), ("now training at 384x384", 0), ("lr is now 0.001", 1)],
)
def test_an_announced_workload_has_a_baseline_of_its_own(line, incidents):
    machine = Machine(step_s=doubles_at_onset, settings=COARSE).run(ONSET)
    machine.prints(line)
    assert len(machine.run(10 * MINUTE).opened) == incidents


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
def test_which_lines_announce_a_workload(line, announced):
    assert announced_in(line) == announced


@pytest.mark.parametrize("cause", ["cpu_quota", "memory_pressure", "io_wait"])
def test_readings_of_a_real_kernel_give_the_cause(cause):
    (recording,) = recordings_of(TESTS / "kernel-recordings" / cause)
    assert {(event.incident.kind, event.incident.cause) for event in replay(recording)} == {("slowdown", cause)}


class Delayed(Machine):
    """From the onset on, it loses half of its time in each of the given ways."""

    def __init__(self, *ways):
        super().__init__(step_s=doubles_at_onset, settings=COARSE)
        self.ways = ways

    def _read(self):
        lost_s = max(0.0, self.t - ONSET) / 2
        queued_s, throttled_s, memory_s = (
            lost_s if way in self.ways else 0.0 for way in ("queued", "throttled", "memory")
        )
        self.feed(records.Sample([records.Usage(MAIN, "R", self.t - lost_s, GB, 1)]))
        self.feed(records.Delays([Delay(MAIN, queued_s, 0, 0)], 2.0, throttled_s, memory_s, memory_is_ours=True))


@pytest.mark.parametrize(("way", "cause"), [("throttled", "cpu_quota"), ("memory", "memory_pressure")])
def test_the_same_cause_wins_within_a_node_and_between_nodes(way, cause):
    both, deeper, queued = (
        slowdown_of(Delayed(*ways).run(REPORTED_BY)) for ways in [(way, "queued"), (way,), ("queued",)]
    )
    assert (both.cause, deeper.cause, queued.cause) == (cause, cause, "cpu_contention")
    assert (explains_better(deeper, queued), explains_better(queued, deeper)) == (True, False)
    assert "workers" not in " ".join([*deeper.advice, *queued.advice])


def test_with_no_profile_from_before_nothing_is_said_to_have_risen():
    machine = Machine(step_s=doubles_at_onset, settings=COARSE)
    machine.hotspots = lambda t: [Hotspot(Frame("/job/data.py", "decode", 7), 0.5, "loader")] if t > ONSET else []
    incident = slowdown_of(machine.run(REPORTED_BY))
    assert incident.confidence == "medium"
    assert "up from" not in " ".join(incident.evidence)
    assert incident.marks.major_unseen == ["the profile from before the slowdown: none was taken"]


@pytest.mark.parametrize(
    ("kind", "is_throttled", "is_stopped"), [("any", False, False), ("slowdown", False, True), ("any", True, True)]
)
def test_a_slowdown_that_may_be_intended_stops_the_job_only_if_that_kind_is_named(kind, is_throttled, is_stopped):
    settings = replace(COARSE, on={kind: "stop"}, mute=("gpu_fault",))
    if is_throttled:
        machine = gpu_job(POWER_BRAKE_READINGS, settings=settings)
    else:
        machine = Machine(step_s=doubles_at_onset, settings=settings)
    machine.hotspots = lambda t: [Hotspot(Frame("/job/model.py", "attend", 3), 0.9)]
    assert slowdown_of(machine.run(ONSET + 10 * MINUTE)).confidence == "high"
    assert bool(machine.stops) == is_stopped


class ManyRanks(Machine):
    """Of 90 ranks on one node, rank 70 begins to compute for longer, and the others wait for it."""

    def __init__(self):
        self.profiles = []
        super().__init__(step_s=doubles_at_onset, settings=COARSE)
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
        self.feed(records.Sample([records.Usage(rank.pid, "R", self.t, GB, 1) for rank in self.ranks], list(described)))
        if self.profiles and self.profiles[0][0] <= self.t:
            _, request = self.profiles.pop(0)
            self.feed(records.Profile({pid: self._hotspots(pid - MAIN) for pid in request.pids}, request.seconds))

    def _hotspots(self, rank):
        waiting = 0.55 if self.t > ONSET and rank != 70 else 0.05
        return [
            Hotspot(Frame("/job/train.py", "forward", 3), 1 - waiting),
            Hotspot(Frame("/job/train.py", "reduce", 9), waiting, "collective"),
        ]


def test_ranks_are_profiled_in_batches_so_that_any_of_90_can_be_the_straggler():
    machine = ManyRanks()
    incident = slowdown_of(machine.run(ONSET + 15 * MINUTE, until=lambda: machine.opened))
    assert (incident.cause, incident.culprit.rank, incident.culprit.function) == ("straggler", 70, "forward")


def test_a_steep_ramp_from_the_first_step_is_gradual_too():
    machine = Machine(step_s=lambda t: 0.13 + 0.036 * t / MINUTE)
    assert "rose gradually" in slowdown_of(machine.run(HOUR, until=lambda: machine.opened)).headline
