"""Tests `status --wait` on real jobs, and on their files where many nodes or a long time would be needed."""

import json
import re
import shutil
import time

import pytest
from running_jobs import TRAINS, end, listed, start_unwatched, start_watched, stepping, write
from support import TESTS, TRAINWATCH, assert_one_line, settings, wait_until

from trainwatch.model import codec
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.model.snapshot import OpenIncident, Snapshot
from trainwatch.store.snapshots import write_snapshot
from trainwatch.watch import waiting


def wait(cli, *arguments):
    done = cli("status", "--wait", "--format", "json", *arguments)
    assert done.stdout, done.stderr
    waited = json.loads(done.stdout)
    return done.returncode, waited["event"], [incident["kind"] for incident in waited["incidents"]]


def test_an_incident_ends_the_wait_until_it_is_skipped_and_then_the_end_does(lab, cli):
    start_watched(lab, "train.py", "--out", "run")
    stepping(cli, 1)
    assert wait(cli, "--timeout", "0.3s") == (6, "timeout", [])
    with open(lab.folder / "wait.log", "wb") as log:
        waiter = lab.start([*TRAINWATCH, "status", "--wait", "run"], stdout=log)
    (lab.folder / "spoil").touch()
    assert waiter.wait(60) == 3
    assert f"trainwatch report {lab.run_folder}/incidents/001-loss.json\n" in lab.read("wait.log")
    assert lab.read("wait.log").endswith(f"trainwatch status --wait --after 1 {lab.run_folder}\n")
    assert wait(cli) == (3, "incident", ["loss"])
    assert wait(cli, "--after", "1", "--timeout", "0") == (6, "timeout", [])
    end(lab.folder)
    assert wait(cli, "--after", "1", "run") == (0, "finished", [])
    assert wait(cli) == (3, "incident", ["loss"])


@pytest.mark.parametrize("by", ["nothing", "pid", "script", "folder"])
def test_a_job_that_was_just_started_is_not_taken_for_the_run_before_it(lab, cli, by):
    flags = ["--out", "run"] if by == "folder" else []
    start_watched(lab, "train.py", *flags, source="pass").wait(60)
    job = start_watched(lab, "train.py", *flags, source="train(); 1 / 0")
    names = {"nothing": [], "pid": [job.pid], "script": ["train.py"], "folder": ["run"]}[by]
    assert wait(cli, *names) == (4, "failed", ["crash"])
    job.wait(60)
    assert wait(cli, *names) == (4, "failed", ["crash"])
    start_watched(lab, "train.py", *flags, source="pass")
    assert by == "pid" or wait(cli, *names) == (0, "finished", [])


def test_a_job_that_is_stopped_has_failed_although_it_exits_with_0(lab, cli):
    (lab.folder / "spoil").touch()
    source = "signal.signal(signal.SIGTERM, lambda *_: os._exit(0))" + TRAINS
    assert (
        start_watched(lab, "train.py", "--on", "loss=stop", *settings("stop.grace=30s"), source=source).wait(60) == 124
    )
    assert wait(cli, "--after", "1") == (4, "failed", [])
    assert json.loads(cli("status", "--wait", "--format", "json").stdout)["exit_status"] == 0


def test_a_restart_is_an_incident_and_no_end(lab, cli):
    source = 'if not os.path.exists("again"): open("again", "w"); train(); 1 / 0' + TRAINS
    job = start_watched(lab, "train.py", "--on", "crash=restart", source=source)
    assert wait(cli, "--after", "0", job.pid) == (3, "incident", ["crash"])
    end(lab.folder)
    assert wait(cli, "--after", "1", job.pid) == (0, "finished", [])


def test_the_end_is_unknown_when_the_watcher_dies(lab, cli):
    start_watched(lab, "train.py")
    stepping(cli, 1)
    lab.helper("trainwatch-analyser").kill()
    assert wait(cli) == (5, "unknown", [])
    assert "its watcher is gone" in cli("status", "--wait").stdout


def test_an_unwatched_job_is_an_error_and_a_detached_one_has_no_known_end(lab, cli):
    job = start_unwatched(lab, "train.py")
    assert_one_line(cli("status", "--wait"), 2, f"trainwatch attach {job.pid}")
    watcher = lab.attach(job.pid, *settings("stall.after=10min", "stall.new_work=10min", "stall.no_end=10min"))
    wait_until(lambda: listed(cli)[0]["state"] == "watched")
    watcher.terminate()
    assert wait(cli, "run") == (5, "unknown", [])


def test_the_loop_in_the_docs_sees_each_incident_once_and_then_the_end(lab):
    if not shutil.which("jq"):
        pytest.skip("jq is not installed")
    loop = re.findall(r"(?s)```sh\n(.*?)```", (TESTS.parent / "docs/scripting.md").read_text())[1]
    write(lab, "train.py", TRAINS)
    (lab.folder / "spoil").touch()
    (lab.folder / "trainwatch.yaml").write_text("sample_interval: 0.1s\nloss: {hold: 1s}")
    shell = lab.start(["sh", "-c", loop])
    lab.wait_for("001-loss.json", "out.log")
    end(lab.folder)
    shell.wait(60)
    assert (lab.read("out.log").count("\n"), json.loads(lab.read("event.json"))["event"]) == (1, "finished")


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        ("--wait --follow", "--follow"),
        ("--wait a b", "one job"),
        ("--timeout 5s", "--wait"),
        ("--wait --timeout soon", "90s"),
        ("--wait --after -1", "--after"),
        ("--wait --timeout 0 train.py", "train.py"),
    ],
)
def test_bad_input_has_the_status_of_an_error(cli, arguments, part):
    assert_one_line(cli("status", *arguments.split()), 2, part)


class Nodes:
    """Writes the files of a job whose watchers are on other machines."""

    def __init__(self, run):
        self.run = run
        (run / "incidents").mkdir(parents=True)

    def show(self, number, status="running", attempt="a", **fields):
        recording = self.run / f"recording/{number:03}-node"
        recording.mkdir(parents=True, exist_ok=True)
        ending = {} if status == "running" else {"ending": "ended", "exit_status": status}
        job = JobFacts(watcher=f"node{number}", job_id="7")
        fields = {"unix_time": time.time(), "watcher": ("elsewhere", 7, 7), "attempt": attempt, **ending, **fields}
        write_snapshot(recording, Snapshot(job=job, **fields))

    def file(self, number, kind, node, **fields):
        job = JobFacts(watcher=f"node{node}")
        incident = Incident(kind=kind, cause="unknown", confidence="low", headline="It", job=job, **fields)
        (self.run / f"incidents/{number:03}-{kind}.json").write_bytes(codec.encode_pretty(incident))


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ((0, "running"), 6),
        ((0, 0), 0),
        ((0, 1), 4),
        ((-9, 0), 4),
        ((0, None), 5),
        ((0, "silent"), 5),
        ((1, "silent"), 4),
    ],
)
def test_a_job_has_ended_once_all_its_nodes_have(cli, tmp_path, ends, expected):
    nodes = Nodes(tmp_path / "run")
    for number, status in enumerate(ends, 1):
        nodes.show(number, **({"unix_time": 0.0} if status == "silent" else {"status": status}))
    assert wait(cli, "--timeout", "0", "run")[0] == expected


def test_advice_resolved_incidents_and_those_of_an_earlier_start_do_not_end_the_wait(cli, tmp_path):
    nodes = Nodes(tmp_path / "run")
    nodes.show(1, status=1, attempt="earlier")
    nodes.file(1, "crash", node=1)
    for attempt in ("", "later"):
        nodes.show(2, attempt=attempt)
        nodes.file(2, "stall", node=2, status="resolved")
        nodes.file(3, "bottleneck", node=2)
        assert wait(cli, "--timeout", "0", "run") == (6, "timeout", [])
    assert "BOTTLENECK  It" in cli("status", "--wait", "--timeout", "0", "run").stdout
    assert wait(cli, "--after", "1", "run") == (3, "incident", ["stall"])


def test_the_end_and_its_crash_are_returned_together_whichever_is_written_first(cli, tmp_path, monkeypatch):
    for order in (1, -1):
        nodes = Nodes(tmp_path / f"run{order}")
        nodes.show(1)
        writes = [
            lambda nodes=nodes: nodes.file(1, "crash", node=1),
            lambda nodes=nodes: nodes.show(1, status=1, open_incidents=[OpenIncident("crash", "unknown", "It")]),
        ][::order]
        monkeypatch.setattr(waiting.time, "sleep", lambda _, writes=writes: writes.pop()())
        assert wait(cli, nodes.run) == (4, "failed", ["crash"])


def test_a_watcher_that_stays_frozen_ends_the_wait(lab, cli, monkeypatch):
    start_watched(lab, "train.py")
    stepping(cli, 1)
    lab.helper("trainwatch-analyser").suspend()
    monkeypatch.setattr(waiting, "SILENT_FOR_S", 0.5)
    monkeypatch.setattr(waiting, "SILENT_AFTER_SAMPLES", 1)
    done = cli("status", "--wait")
    assert (done.returncode, "does not answer" in done.stdout) == (5, True)
