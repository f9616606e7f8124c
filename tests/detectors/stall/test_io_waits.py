"""What a blocked call is said to wait for, and when it is not the job's fault."""

import pytest
from msgspec.structs import replace
from simulation import MAIN, Simulation, Source, waiting

from trainwatch.config.settings import PRESETS, Stall

STEP = Source("train.py", "def train():\n    for batch in loader:\n        transfer(batch).backward()")


def incidents_when_blocked(call, fd, target, outputs=()):
    simulation = Simulation(settings=replace(PRESETS["default"], stall=Stall(after_s=10, new_work_s=10)))
    simulation.engine.history.started.outputs = list(outputs)
    blocked = waiting(MAIN, call, STEP.at("transfer", "train"), fds=(fd,), targets=(target,), timed=False)
    simulation.passes(2, lambda: [blocked])
    simulation.prints("step 1 loss 0.5")
    simulation.passes(40, lambda: [blocked])
    return [incident for _, incident in simulation.opened]


@pytest.mark.parametrize(
    ("target", "noun"),
    [
        ("a socket to 10.0.0.7:443", "a socket"),
        ("a local socket", "a socket"),
        ("pipe:[7]", "a pipe"),
        ("/data/socket_images/shard.tar", "a file"),
    ],
)
def test_the_headline_names_the_kind_of_endpoint(target, noun):
    (incident,) = incidents_when_blocked("read", 3, target)
    assert f"has been blocked on {noun} for" in incident.headline
    assert target in incident.evidence[0]


@pytest.mark.parametrize(
    ("fd", "target", "outputs", "causes"),
    [
        pytest.param(1, "pipe:[7]", ["pipe:[7]"], [], id="stdout is a pipe"),
        pytest.param(1, "/dev/pts/0", [], [], id="stdout is a terminal"),
        pytest.param(1, "a local socket", ["socket:[7]"], [], id="stdout is a socket, as under systemd"),
        pytest.param(2, "a socket to 10.0.0.7:4000", ["socket:[7]"], [], id="stderr is a connection"),
        pytest.param(5, "a local socket", ["socket:[7]"], ["blocked_io"], id="another socket"),
        pytest.param(1, "a local socket", ["pipe:[7]"], ["blocked_io"], id="the job has redirected its stdout"),
    ],
)
def test_a_slow_reader_of_the_jobs_output_is_not_a_stall(fd, target, outputs, causes):
    assert [incident.cause for incident in incidents_when_blocked("write", fd, target, outputs)] == causes
