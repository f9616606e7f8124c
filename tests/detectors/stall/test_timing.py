"""When each grade of stall is told and acted on, and what its verdict may claim. The default preset's clock."""

import pytest
from msgspec.structs import replace
from simulation import MAIN, Simulation, Source, running, waiting

from trainwatch.config.settings import PRESETS
from trainwatch.detectors.crash.detector import CrashDetector
from trainwatch.engine.run_summary import RunSummaries
from trainwatch.model.stacks import Frame

JOB = Source(
    "train.py",
    """
    def train():
        for step in range(10**6):
            reward = ask_the_judge()
            with lock:
                loss.backward()
    def afterwards():
        fcntl.flock(cache, fcntl.LOCK_EX)
        time.sleep(pause)
    def poll():
        while not os.path.exists(path):
            time.sleep(nap)
    def spin():
        while a != b:
            pass
    def watch_child():
        while child.poll() is None:
            pass
    def watch_for_file():
        while not os.path.exists(flag):
            pass
    """,
)
SOCKET = {"fds": (3,), "targets": ("a socket to 10.0.0.7:443",)}


def trained(**settings):
    simulation = Simulation(settings=replace(PRESETS["default"], on={"stall": "stop"}, **settings))
    for step in range(1, 11):
        simulation.prints(f"step {step} loss 0.5")
        simulation.passes(2, lambda step=step: [running(MAIN, JOB.at("backward", "train", step=step))])
    simulation.prints("step 11 loss 0.5")
    simulation.began = simulation.t
    return simulation


def naps(t, seconds, place=("sleep(nap)", "poll")):
    return replace(waiting(MAIN, "sleep", JOB.at(*place), timed=True, timeout_s=seconds), wakeups=int(t // seconds))


def deadlocked(_):
    return waiting(MAIN, "futex", JOB.at("with lock", "train"), timed=False)


def computes(_):
    return running(MAIN, JOB.at("backward", "train"))


def spins_on_a_file(_):
    return replace(running(MAIN, JOB.at("(flag)", "watch_for_file")), has_gil=True)


def asks(timeout_s):
    timed = {"timed": bool(timeout_s), "timeout_s": timeout_s}
    return lambda _: waiting(MAIN, "poll", JOB.at("judge", "train"), **timed, **SOCKET)


GRADES = {
    "a lock that nobody holds": (deadlocked, "deadlock", 60, 60),
    "an endless loop": (lambda _: running(MAIN, JOB.at("a != b", "spin")), "busy_loop", 60, 60),
    "one long computation": (computes, "native_call", 60, 600),
    "a loop that spins on a file": (spins_on_a_file, "busy_loop", 60, 600),
    "a step's request with no timeout": (asks(None), "blocked_io", 60, 600),
    "a step's request with a timeout": (asks(1800), "blocked_io", 300, 600),
    "another job's lock": (
        lambda _: waiting(MAIN, "flock", JOB.at("flock", "afterwards")),
        "blocked_io",
        300,
        600,
    ),
    "a wait for a file": (lambda t: naps(t, 2), "polling", 300, 600),
    "a wait for a file with long naps": (lambda t: naps(t, 900), "polling", 880, 880),
}


@pytest.mark.parametrize("name", GRADES)
def test_each_is_told_and_stopped_in_its_time(name):
    scene, cause, told_s, stopped_s = GRADES[name]
    simulation = trained()
    simulation.passes(1500, lambda: [scene(simulation.t)])
    ((t, incident),) = simulation.opened
    (stopped_at,) = simulation.stops
    assert incident.cause == cause
    assert told_s <= t - simulation.began <= told_s + 30
    assert stopped_s <= stopped_at - simulation.began <= stopped_s + 30


def test_a_long_computation_that_returns_is_not_stopped_and_the_job_is_paused_once():
    simulation = trained()
    for step, seconds in enumerate([200, 590], 12):
        simulation.passes(seconds, lambda: [computes(None)])
        simulation.prints(f"step {step} loss 0.5")
    assert [event.event for _, event in simulation.published if event.event != "changed"] == ["opened", "resolved"] * 2
    assert (simulation.stops, simulation.pauses) == ([], 1)


@pytest.mark.parametrize("place", [("sleep(pause)", "afterwards"), ("sleep(nap)", "poll")])
def test_one_sleep_is_no_stall_however_long_and_is_mentioned_once(place):
    simulation = trained()
    simulation.passes(7000, lambda: [naps(simulation.t, 7200, place)])
    assert simulation.opened == []
    assert ["is in one sleep at train.py" in each for each in simulation.said] == [True]


@pytest.mark.parametrize(("bytes_a_second", "stalls"), [(4000, 0), (80, 1)], ids=["a download", "its progress meter"])
def test_a_slow_download_is_no_stall(bytes_a_second, stalls):
    simulation = trained()
    calls = waiting(MAIN, "child", Frame("/job/train.py", "fetch", 3), timed=False)

    def downloads():
        curl = waiting(200, "poll", timed=True, timeout_s=1.0, **SOCKET)
        return [calls, replace(curl, wakeups=int(simulation.t), io_bytes=int(simulation.t * bytes_a_second))]

    simulation.passes(3600, downloads)
    assert len(simulation.opened) == stalls


def test_the_samples_that_disagree_are_counted_too():
    simulation = trained()
    simulation.passes(20, lambda: [running(MAIN, JOB.at("judge", "train"))])
    earlier = len(simulation.engine.history.threads.main_of(MAIN).samples)
    while not simulation.opened:
        simulation.passes(2, lambda: [running(MAIN, JOB.at("a != b", "spin"))])
    taken = len(simulation.engine.history.threads.main_of(MAIN).samples)
    assert earlier > 0
    assert f"in {taken - earlier} of {taken} samples" in simulation.opened[0][1].evidence[0]


def test_a_thread_that_gets_no_cpu_is_not_said_to_compute():
    simulation = trained()
    simulation.cpu_share = 0.0
    simulation.passes(900, lambda: [computes(None)])
    ((_, incident),) = simulation.opened
    assert (incident.cause, "next to no CPU time" in incident.evidence[0]) == ("unknown", True)
    assert not any("computes" in each for each in [*incident.evidence, *incident.ruled_out])


@pytest.mark.parametrize("watch", [RunSummaries, CrashDetector])
def test_a_bug_in_one_watch_costs_neither_the_verdict_nor_the_stop(monkeypatch, watch):
    simulation, bugs = trained(), []
    simulation.failed = bugs.append
    monkeypatch.setattr(watch, "observe", lambda *_: 1 / 0)
    simulation.passes(120, lambda: [deadlocked(None)])
    assert (len(simulation.opened), len(simulation.stops)) == (1, 1)
    assert {(each.part, type(each.error)) for each in bugs} == {(watch.__name__, ZeroDivisionError)}


@pytest.mark.parametrize(("line", "causes"), [("backward", ["native_call"]), ("predict", [])])
def test_a_loop_at_module_level_is_not_taken_for_one_call_unless_it_trains(line, causes):
    script = Source("script.py", "for x in data:\n    loss.backward()\nfor x in test_data:\n    model.predict(x)")
    simulation = trained()
    simulation.passes(900, lambda: [running(MAIN, script.at(line, "<module>"))])
    assert [incident.cause for _, incident in simulation.opened] == causes
    assert ["no evidence" in each for each in simulation.said] == [True] * (not causes)


def test_a_loop_that_spins_for_a_child_at_work_is_not_blamed():
    simulation = trained()
    spins = replace(running(MAIN, JOB.at("child.poll", "watch_child")), has_gil=True)
    simulation.passes(900, lambda: [spins, running(200, JOB.at("judge", "train", step=simulation.t))])
    assert simulation.opened == []
