"""The moments before the job starts, while front waits for the planner."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import DEADLINE_S, TRAINWATCH, wait_until


def held_up(lab, **options):
    """Starts `run` with a config that is a FIFO, and returns once the planner waits for its text."""
    os.mkfifo(lab.folder / "slow.yaml")
    front = lab.watch(["touch", "began"], "--config", "slow.yaml", **options)
    config = open(lab.folder / "slow.yaml", "w")  # noqa: SIM115
    wait_until(lambda: psutil.Process(front.pid).name() == "trainwatch")
    return front, config


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_before_the_start_ends_trainwatch_quietly_and_no_job_starts(lab, number, send):
    # A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored.
    front, config = held_up(lab, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    send(front.pid, number)
    assert front.wait(DEADLINE_S) == -number
    config.close()
    wait_until(lambda: not lab.processes())
    assert not (lab.folder / "began").exists()
    assert "Traceback" not in lab.read("err.log")


def test_a_hangup_under_nohup_does_not_keep_the_job_from_starting(lab):
    front, config = held_up(lab, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    os.killpg(front.pid, signal.SIGHUP)
    config.close()
    assert front.wait(DEADLINE_S) == 0
    assert (lab.folder / "began").exists()


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN])
def test_the_status_of_a_mistake_comes_through_front(lab, handler):
    done = lab.cli("run", "--set", "stall.after=x", "true", preexec_fn=lambda: signal.signal(signal.SIGCHLD, handler))
    assert done.returncode == 125 and "stall.after" in done.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ([sys.executable, "job.py"], "job"),
        ([sys.executable, "-m", "job"], "job"),
        (["sh", "-ec", "HF_TOKEN=hunter2hunter2 true"], "sh"),
        (["sh", "--token", "hunter2hunter2"], "sh"),
    ],
)
def test_a_run_is_named_after_its_script_and_never_after_a_secret(lab, command, name):
    lab.script("pass")
    done = lab.complete([*TRAINWATCH, "run", "--", *command], text=True, stdin=subprocess.DEVNULL)
    assert os.readlink(lab.folder / "trainwatch-runs/latest").endswith(f"-{name}")
    stored = [path.read_bytes() for path in lab.folder.glob("trainwatch-runs/2*/**/*") if path.is_file()]
    assert stored and not any(b"hunter2" in data for data in stored)
    assert "hunter2" not in done.stderr


def test_the_job_waits_for_none_of_the_watchers_modules(lab):
    done = lab.complete([sys.executable, "-X", "importtime", "-m", "trainwatch", "run", "--", "true"], text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "trainwatch.cli.begin" in imported
    heavy = {"trainwatch.model.records", "trainwatch.parse.redact", "trainwatch.ecosystem.catalog"}
    assert not imported & {*heavy, "psutil", "tabulate", "yaml", "jinja2"}
