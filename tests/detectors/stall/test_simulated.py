"""Simulates stalls that users have reported, and their healthy look-alikes, with the default time limits."""

import random

import pytest
from msgspec.structs import replace
from simulation import MAIN, SITE, STANDARD, Simulation, Source, running, waiting

from trainwatch.config.settings import PRESETS, Stop
from trainwatch.model import records
from trainwatch.model.stacks import Frame

# These are a little longer than the default `stall.new_work` and `stall.at_start`.
PAST_NEW_WORK_S = 340
PAST_START_UP_S = 640
COARSE = replace(PRESETS["default"], sample_interval_s=10.0)

TRAIN = Source(
    "train.py",
    """
    def train(loader):
        for step, batch in enumerate(loader):
            loss = model(batch)
            loss.backward()
            optimizer.step()

    def test(batches):
        for index, batch in enumerate(batches):
            decoded = session.run(batch)
    """,
)
DATASET = Source(
    "dataset.py",
    """
    def __getitem__(self, index):
        with self.lock:
            self.reads += 1
        return self.get_specs(index)

    def get_specs(self, index):
        while abs(offset0 - offset1) < overlap:
            offset0, offset1 = draw(), draw()
    """,
)
BACKWARD = [
    Frame(f"{SITE}/torch/_tensor.py", "backward", 307),
    Frame(f"{SITE}/torch/autograd/__init__.py", "backward", 156),
]
WAITS_FOR_BATCH = [
    Frame(f"{SITE}/torch/utils/data/dataloader.py", "_try_get_data", 990),
    Frame(f"{STANDARD}/multiprocessing/queues.py", "get", 104),
]
CALLS_MODEL = TRAIN.at("model(", "train")
CALLS_BACKWARD = TRAIN.at("backward", "train", step=1)
LOADS_BATCH = TRAIN.at("enumerate(loader)", "train")
TESTS = TRAIN.at("session", "test")


def with_locals(frame, **numbers):
    return replace(frame, numbers=numbers)


def always(*threads):
    """Returns a scene in which nothing changes."""
    return lambda: list(threads)


def trains(simulation, seconds, others=()):
    for step in range(1, seconds // 2 + 1):
        simulation.prints(f"step {step * 5} loss 0.5")
        simulation.passes(2, always(running(MAIN, with_locals(CALLS_MODEL, step=step * 5)), *others))


def in_backward():
    return [running(MAIN, CALLS_BACKWARD, *BACKWARD)]


def worker(number):
    return [
        LOADS_BATCH,
        Frame(f"{STANDARD}/multiprocessing/popen_fork.py", "_launch", 74),
        Frame(f"{STANDARD}/multiprocessing/process.py", "_bootstrap", 297),
        Frame(f"{SITE}/torch/utils/data/_utils/worker.py", "_worker_loop", 287, numbers={"worker_id": number}),
    ]


def idle_worker(number):
    return waiting(200 + number, "poll", *worker(number), WAITS_FOR_BATCH[1], timed=True, timeout_s=5)


def stalls_with(worker_2):
    simulation = Simulation()
    trains(simulation, 60, [idle_worker(n) for n in range(4)])
    main = waiting(MAIN, "poll", with_locals(LOADS_BATCH, step=150), *WAITS_FOR_BATCH, timed=True)
    simulation.passes(100, lambda: [main, idle_worker(0), idle_worker(1), *worker_2(), idle_worker(3)])
    ((t, incident),) = simulation.opened
    assert 55 <= t - 60 <= 75
    assert (incident.culprit.pid, incident.culprit.role) == (202, "dataloader_worker")
    return incident


@pytest.mark.parametrize("sign", ["the probe", "a printed line", "nothing"])
def test_backward_that_hangs_at_the_second_batch_on_an_old_torch(sign):
    simulation = Simulation()
    simulation.native_frames = [
        *BACKWARD,
        Frame("libtorch_cpu.so", "torch::autograd::Engine::execute", 0, native=True),
        Frame("libtorch_cpu.so", "at::native::mkldnn_convolution_backward", 0, native=True),
    ]
    simulation.passes(20, always(running(MAIN, with_locals(CALLS_MODEL, step=0))))
    if sign == "the probe":
        simulation.feed(records.Steps({MAIN: 1}))
    elif sign == "a printed line":
        simulation.prints("batch 0 loss 2.31")
    simulation.passes(120, in_backward)
    ((t, incident),) = simulation.opened
    assert 55 <= t - 20 <= 80
    assert (incident.cause, incident.confidence, incident.culprit.source) == ("native_call", "high", "loss.backward()")
    assert "aten::mkldnn_convolution_backward" in incident.headline
    assert {"memory (its RSS is stable at 3.1 GB)", "a deadlock (it uses CPU)"} <= set(incident.ruled_out)


@pytest.mark.parametrize(("line", "function", "due_s"), [("model(", "train", 60), ("session", "test", 300)])
def test_a_call_in_the_training_loop_is_overdue_sooner_than_one_outside_it(line, function, due_s):
    simulation = Simulation()
    simulation.feed(records.Steps({MAIN: 1}))
    simulation.passes(due_s + 20, always(running(MAIN, TRAIN.at(line, function))))
    ((t, incident),) = simulation.opened
    assert due_s <= t <= due_s + 10
    assert any(gap.startswith("the operator: no native stack showed it") for gap in incident.unseen)


def test_a_worker_that_redraws_an_offset_forever():
    draw = random.Random(0).randrange
    fetch = [*worker(2), Frame(f"{SITE}/torch/utils/data/_utils/fetch.py", "fetch", 49)]
    fetch.append(DATASET.at("return self", "__getitem__", index=403))
    draws = DATASET.at("draw", "get_specs")
    incident = stalls_with(
        lambda: [running(202, *fetch, with_locals(draws, overlap=96, offset0=draw(84), offset1=draw(84)))]
    )
    assert (incident.cause, incident.culprit.sample_index, incident.culprit.locals["overlap"]) == ("busy_loop", 403, 96)
    assert incident.headline.startswith("DataLoader worker 2 (pid 202) has been stuck in a loop for 6")
    assert incident.headline.endswith("a step usually takes 0.4 s")
    assert incident.marks.background == [
        "It is loading sample 403 of the dataset.",
        "This line was called from: dataset.py:5 in __getitem__.",
        "The last progress was: step 150 loss 0.5",
    ]


def test_a_large_number_that_a_running_loop_replaces_is_not_quoted():
    draw, draws = random.Random(0).randrange, DATASET.at("draw", "get_specs")
    incident = stalls_with(
        lambda: [running(202, *worker(2), with_locals(draws, overlap=960, offset0=draw(84), offset1=draw(300, 4800)))]
    )
    assert list(incident.culprit.locals) == ["overlap", "offset0"]


def test_a_worker_that_waits_for_a_lock_copied_by_fork():
    stuck = waiting(202, "futex", *worker(2), DATASET.at("with", "__getitem__", index=403), timed=False)
    incident = stalls_with(always(stuck))
    assert (incident.cause, incident.culprit.source) == ("deadlock", "with self.lock:")
    assert "fork" in incident.evidence[0]


def test_a_worker_that_has_vanished():
    assert stalls_with(list).cause == "worker_died"


@pytest.mark.parametrize("prints", [True, False])
def test_test_steps_of_34_s_after_fast_training_are_not_a_stall(prints):
    simulation = Simulation()
    trains(simulation, 60)
    for index in range(20):  # Together they last longer than any limit.
        simulation.passes(34, always(running(MAIN, with_locals(TESTS, index=index))))
        if prints:
            simulation.prints(f"Test epoch | Steps: {index + 1} | Elapsed Time: 0:00:34")
    assert simulation.opened == []


def test_slow_steps_get_ten_times_their_usual_time():
    simulation = Simulation(settings=COARSE)
    for step in range(1, 6):
        simulation.passes(90, in_backward)
        simulation.feed(records.Steps({MAIN: step}))
        simulation.published.clear()  # The step time is unknown until two steps have been seen.
    simulation.passes(1000, in_backward)
    ((t, _),) = simulation.opened
    assert 900 <= t - 450 <= 960


def test_a_healthy_hour_takes_few_stack_dumps():
    simulation = Simulation()
    trains(simulation, 3600)
    assert simulation.looks <= 25


def test_stop_waits_for_a_fresh_stack_dump_and_spares_a_job_that_has_recovered():
    def stalled():
        simulation = Simulation(settings=replace(PRESETS["default"], on={"stall": "stop"}, stop=Stop(after_s=0)))
        trains(simulation, 20)
        while not simulation.opened:
            simulation.passes(2, in_backward)
        assert simulation.stops == []
        return simulation

    stuck, recovered = stalled(), stalled()
    stuck.passes(20, in_backward)
    recovered.prints("step 999 loss 0.4")
    recovered.passes(20, in_backward)
    assert (len(stuck.stops), recovered.stops) == (1, [])


def test_denied_stacks_get_a_notice_at_the_start_and_a_busy_process_is_then_not_blamed():
    simulation = Simulation()
    simulation.denied = "sudo sysctl kernel.yama.ptrace_scope=0"
    simulation.passes(2, lambda: [running(MAIN)])
    assert simulation.denied in simulation.said[0]
    simulation.prints("step 1 loss 0.4")
    simulation.passes(PAST_NEW_WORK_S, lambda: [running(MAIN, wakeups=int(simulation.t))])
    assert (simulation.opened, len(simulation.said)) == ([], 2)
    assert "no evidence" in simulation.said[1]


def test_without_stacks_a_process_that_only_spins_is_named_with_low_confidence():
    simulation = Simulation()
    simulation.passes(2, lambda: [running(MAIN)])
    simulation.prints("step 1 loss 0.4")
    simulation.passes(PAST_NEW_WORK_S, always(running(MAIN)))
    ((t, incident),) = simulation.opened
    assert (incident.cause, incident.confidence, incident.culprit.pid, t >= 300) == ("unknown", "low", MAIN, True)


@pytest.mark.parametrize(("compiles", "stalls"), [(True, 0), (False, 1)])
def test_compilation_is_not_a_stall(compiles, stalls):
    simulation = Simulation()
    trains(simulation, 20)
    inner = Frame(f"{SITE}/torch/_inductor/compile_fx.py", "compile_fx", 9) if compiles else BACKWARD[1]
    simulation.passes(PAST_START_UP_S if compiles else 100, always(running(MAIN, CALLS_MODEL, inner)))
    assert len(simulation.opened) == stalls


def test_a_poller_is_not_blamed_in_the_moment_after_its_helper_has_finished():
    source = Source("run.py", "def score():\n    while scorer.poll() is None:\n        time.sleep(30)")
    simulation = Simulation()
    trains(simulation, 20)
    sleeping = waiting(MAIN, "sleep", source.at("sleep", "score"), timed=True)

    def polls():
        return replace(sleeping, wakeups=int(simulation.t))

    simulation.passes(PAST_NEW_WORK_S, lambda: [polls(), running(200, wakeups=int(simulation.t))])
    simulation.passes(30, lambda: [polls()])  # This is one sleep of the loop.
    assert simulation.opened == []
    simulation.passes(60, lambda: [polls()])
    assert [incident.cause for _, incident in simulation.opened] == ["polling"]


@pytest.mark.parametrize(("earlier_s", "causes"), [(0, []), (10, ["polling"])])
def test_a_helper_that_is_first_seen_with_the_last_step_may_have_come_after_it(earlier_s, causes):
    """A helper that existed while the job trained may be a monitor, so it only delays the incident."""
    source = Source(
        "run.py",
        """
        def wait():
            while not os.path.exists("marker"):
                time.sleep(30)
        def prepare():
            for shard in range(10**6):
                time.sleep(1)
        """,
    )
    simulation = Simulation()
    polls = waiting(MAIN, "sleep", source.at("sleep(30)", "wait"), timed=True)
    prepares = source.at("sleep(1)", "prepare")

    def polls_while_helper_works():
        t = int(simulation.t)
        works = waiting(200, "sleep", with_locals(prepares, shard=t), timed=True)
        return [replace(polls, wakeups=t), replace(works, wakeups=t)]

    trains(simulation, 20)
    simulation.passes(2 + earlier_s, polls_while_helper_works)
    simulation.t += 0.01  # The output is read after the processes.
    simulation.prints("step 999 loss 0.4")
    simulation.passes(PAST_NEW_WORK_S, polls_while_helper_works)
    assert [incident.cause for _, incident in simulation.opened] == causes


@pytest.mark.parametrize("py_spy_loses_it", [False, True])
def test_a_python_that_computes_while_it_shuts_down_gets_as_long_as_a_start(py_spy_loses_it):
    simulation = Simulation()
    trains(simulation, 20)
    simulation.passes(30, lambda: [replace(running(MAIN), frames=())])
    simulation.passes(PAST_START_UP_S, always(replace(running(MAIN), frames=None if py_spy_loses_it else ())))
    ((t, incident),) = simulation.opened
    assert (incident.cause, incident.confidence, simulation.said) == ("exit_hang", "medium", [])
    assert t >= 20 + simulation.settings.stall.at_start_s - 2


@pytest.mark.parametrize("spins", [False, True])
def test_a_rank_that_is_shutting_down_may_wait_for_one_that_is_stuck(spins):
    simulation = Simulation()
    trains(simulation, 20, [running(200)])
    simulation.feed(records.Ranks({MAIN: (0, 2), 200: (1, 2)}))
    shuts_down = replace(running(200) if spins else waiting(200, "futex", timed=False), frames=())
    simulation.passes(100, always(*in_backward(), shuts_down))
    assert [(incident.cause, incident.culprit.pid) for _, incident in simulation.opened] == [("native_call", MAIN)]


@pytest.mark.parametrize(("start_ticks", "cause"), [(30, "worker_died"), (10, "deadlock")])
def test_a_worker_that_is_dead_at_the_first_sample_counts_unless_it_is_of_an_earlier_pool(start_ticks, cause):
    def info(pid, ticks):
        return records.ProcessInfo(pid, ticks, 1 if pid == MAIN else MAIN, MAIN, "python", ("python", "a.py"), True)

    simulation = Simulation()
    simulation.t = 0.1
    states = {MAIN: "S", 200: "S", 201: "Z"}
    usages = [records.Usage(pid, state, 0, 0, 1) for pid, state in states.items()]
    simulation.feed(records.Sample(usages, [info(MAIN, 0), info(200, 20), info(201, start_ticks)]))
    simulation.prints("step 1 loss 0.4")
    gets = Frame(f"{STANDARD}/multiprocessing/queues.py", "get", 94)
    simulation.passes(100, lambda: [waiting(pid, "read", gets, timed=False) for pid in (MAIN, 200)])
    assert [incident.cause for _, incident in simulation.opened] == [cause]
