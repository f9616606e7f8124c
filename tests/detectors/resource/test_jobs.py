"""Real jobs that use up descriptors, threads or a file system, and their healthy look-alikes."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from detectors.growth.leaks import SOON, training_loop
from support import incident_type, wait_until

from trainwatch.model import records


def on_small_disk(command, options, at="out"):
    """Returns the command wrapped so that it sees a tmpfs of its own at that path."""
    if not shutil.which("unshare") or subprocess.call(["unshare", "-rm", "true"]):
        pytest.skip("needs user namespaces")
    return [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mkdir -p {at} && mount -t tmpfs -o {options} t {at} && exec "$@"',
        "sh",
        *command,
    ]


@pytest.mark.parametrize(
    ("body", "expected", "mention"),
    [
        ("kept.append(socket.socket())", "resource.file_descriptors", "sockets"),
        ("threading.Thread(target=idle, name=f'uploader-{step}', daemon=True).start()", "resource.threads", "in idle"),
    ],
)
def test_leaked_sockets_and_threads_are_named(lab, body, expected, mention):
    lab.watch(lab.script(training_loop(body, "kept = []\ndef idle():\n    time.sleep(1000)", 900)), *SOON)
    incident = lab.incident()
    assert (incident_type(incident), incident["culprit"]["role"]) == (expected, "main")
    assert mention in incident["headline"] + " ".join(incident["evidence"])


def test_files_that_are_closed_and_threads_that_end_are_no_leak(lab):
    body = "with open(f'{step}.txt', 'w'):\n    threading.Thread(target=int).start()"
    lab.watch(lab.script(training_loop(body)), *SOON)
    lab.wait_for("step 5", "out.log")
    lab.let_watch_for(7)
    assert lab.incidents() == []


@pytest.mark.parametrize(
    ("options", "at", "size", "cause", "mention"),
    [
        ("size=400m", "out", 400_000, "disk", "filling"),
        ("size=400m,nr_inodes=1000", "out", 0, "disk", "inodes"),
        ("size=400m", "/dev/shm", 400_000, "shm", "filling"),
    ],
)
def test_a_file_system_that_fills_is_reported_with_its_new_files(lab, options, at, size, cause, mention):
    job = lab.script(training_loop(f"with open(f'{at}/dump-{{step}}', 'wb') as file:\n    file.write(bytes({size}))"))
    lab.watch(on_small_disk(job, options, at), *SOON)
    incident = lab.incident()
    assert (incident_type(incident), incident["confidence"]) == (f"resource.{cause}", "high")
    assert mention in incident["headline"]
    assert f"{at}/dump-" in incident["evidence"][0]


@pytest.mark.parametrize(("name", "warns"), [("epoch-1.pt", True), ("last.pt", False)])
def test_the_next_checkpoint_will_not_fit_unless_it_replaces_the_last(lab, name, warns):
    job = lab.script(
        training_loop(
            f"if not going() and not os.listdir('out'):\n    open('out/{name}', 'wb').write(bytes(60_000_000))"
        )
    )
    lab.watch(on_small_disk(job, "size=100m"), *SOON)
    lab.wait_for("step 50", "out.log")
    lab.let_watch_for(0.5)
    lab.say_enough()
    wait_until(lambda: lab.recorded(records.Inspection))
    lab.let_watch_for(1)
    assert ["will not fit" in incident["headline"] for incident in lab.incidents()] == ([True] if warns else [])


def test_leaked_files_are_named_and_the_crash_at_the_limit_points_to_that_incident(lab):
    job = lab.script(training_loop("kept.append(open(f'{step}.txt', 'w'))", "kept = []"))
    lab.watch(["sh", "-c", 'ulimit -n 300 && exec "$@"', "sh", *job], *SOON).wait()
    warning, crash = lab.incidents()
    assert (incident_type(warning), warning["culprit"]["role"]) == ("resource.file_descriptors", "main")
    assert "files in" in warning["evidence"][0]
    assert (crash["cause"], crash["caused_by"]) == ("fd_limit", "001-resource")
    assert warning["headline"] in crash["evidence"][0]


def test_report_shows_the_end_of_a_run_whose_watcher_was_killed_too(lab):
    lab.watch(lab.script(training_loop("pass")))
    lab.wait_for("step 5", "out.log")
    lab.let_watch_for(1)
    assert "No incidents" in lab.cli("report", lab.run_folder).stdout
    os.kill(lab.recorded(records.Started)[0].watcher[1], signal.SIGKILL)
    lab.close()
    (ending,) = json.loads(lab.cli("report", "--format", "json", lab.run_folder).stdout)["incidents"]
    assert (ending["cause"], "The recording stops" in ending["headline"]) == ("unknown", True)
    assert "loss 0.5" in ending["evidence"][0]
    assert "memory was not running out" in ending["evidence"][1]
