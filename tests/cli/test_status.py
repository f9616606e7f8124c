"""Tests `status`, `runs` and the metrics on real jobs."""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import free_port
from support import TRAINWATCH, settings, wait_until

TRAINS = """
mp.get_context("fork").Process(target=time.sleep, args=[600], daemon=True).start()
for step in itertools.count(1):
    print("step", step, "loss 0.5", flush=True)
    time.sleep(0.05)  # here
    if not going():
        break
"""


@pytest.fixture
def watcher(lab):
    watcher = lab.watch(lab.script(TRAINS), *settings("stall.after=60s"))
    lab.wait_for("step 30 ", "out.log")
    lab.let_watch_for(1)
    wait_until(lambda: list(lab.run_folder.glob("recording/*/status.json")))
    return watcher


def status(lab, *flags):
    return json.loads(lab.cli("status", "--format", "json", *flags, "run").stdout)["watchers"]


def test_status_is_fresh_and_shows_every_process(lab, watcher):
    (now,) = wait_until(lambda: [node for node in status(lab, "--stacks") if node["stacks"] and node["step"] > 30])
    assert (now["state"], now["loss"], [process["role"] for process in now["processes"]]) == (
        "running",
        0.5,
        ["main", "child"],
    )
    assert (now["step_s"] > 0, now["memory_bytes"] > 10**6, len(now["stacks"])) == (True, True, 2)
    text = lab.cli("status", "--stacks", "run").stdout
    assert all(phrase in text for phrase in ("is running", "Loss:", "s/step", "main (job.py)", "job.py:"))


def test_follow_continues_until_the_job_ends(lab, watcher):
    with open(lab.folder / "follow.log", "wb") as log:
        follower = lab.start([*TRAINWATCH, "status", "--follow", "run"], stdout=log)
    wait_until(lambda: lab.read("follow.log").count("is running") > 1)
    lab.say_enough()
    assert (follower.wait(60), "exited with status 0" in lab.read("follow.log")) == (0, True)


def test_a_watcher_that_is_frozen_or_dead_is_not_taken_for_a_running_job(lab, watcher):
    analyser = lab.helper("trainwatch-analyser")
    analyser.suspend()
    assert status(lab)[0]["state"] == "silent"
    analyser.kill()
    wait_until(lambda: status(lab)[0]["state"] == "dead")


def test_all_watchers_of_a_job_are_shown_with_their_open_incidents(lab):
    for source in (TRAINS, "train()\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()"):
        with open(lab.folder / f"{len(source)}.log", "wb") as log:
            lab.watch(lab.script(source, f"job{len(source)}.py"), "--job-id", "7", stdout=log)
    lab.incident()
    wait_until(lambda: sorted(len(node["open_incidents"]) for node in status(lab)) == [0, 1])
    assert lab.cli("status", "run").stdout.startswith("STALL  ")


def test_runs_are_listed_and_only_old_ones_that_have_ended_are_removed(lab):
    for name, command in [("old", "false"), ("new", "true")]:
        lab.cli("run", "--out", f"all/{name}", "--", command)
    lab.watch(lab.script(TRAINS), "--out", "all/going", *settings("sample_interval=1h"))
    wait_until(lambda: list(lab.folder.glob("all/going/recording/*/status.json")))
    listed = lab.cli("runs", "all").stdout.splitlines()
    assert [re.split(r" \(|;", line.split("  ")[-1].strip())[0] for line in listed] == [
        "exited with status 1",
        "exited with status 0",
        "is running",
    ]
    assert listed[0].endswith("crash")
    (lab.folder / "all/old/model.pt").touch()
    for path in [*lab.folder.glob("all/old/**/*"), *lab.folder.glob("all/going/**/*")]:
        os.utime(path, (0, 0))
    assert "has no unit" in lab.cli("runs", "--remove-older-than", "30", "all").stderr
    assert "removed 1 run" in lab.cli("runs", "--remove-older-than", "30d", "all").stderr
    assert (os.listdir(lab.folder / "all/old"), len(lab.cli("runs", "all").stdout.splitlines())) == (["model.pt"], 2)


def test_metrics_pass_promtool_and_labels_are_escaped(lab):
    name, port = 'a"} 1\nfake_metric 2\\.py', free_port()
    watcher = lab.watch(lab.script(TRAINS, name), *settings(f"metrics.listen={port}", "metrics.file=m.prom"))
    lab.wait_for("trainwatch_step_duration_seconds{", "m.prom")
    served = (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}").read().decode()
    )
    values = {family.name: family.samples[0].value for family in text_string_to_metric_families(served)}
    assert (values["trainwatch_loss"], values["trainwatch_running"], "fake_metric" in values) == (0.5, 1, False)
    lab.say_enough()
    assert (watcher.wait(60), "trainwatch_running{" in lab.read("m.prom")) == (0, True)
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    for text in (served, lab.read("m.prom")):
        subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)


def test_no_port_is_open_unless_asked_for(lab, watcher):
    assert [connection for process in lab.processes() for connection in process.net_connections()] == []
