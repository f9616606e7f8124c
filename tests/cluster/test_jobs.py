"""Real jobs of two ranks, under one watcher and under one watcher for each rank.

Importing torch takes seconds in each process. So `ddp_job` is used only where torch's own frames or its flight recorder
matter, and `job` elsewhere.
"""

import json
import math
import os
import shutil
import socket
import sys

import msgspec
import psutil
import pytest
from support import AFTER_S, NEW_WORK_S, TESTS, incident_type, settings, slow, wait_until

from trainwatch.engine.engine import Engine
from trainwatch.history.peers import COLLECTIVES_WITHIN_S
from trainwatch.model import records
from trainwatch.model.effects import Publish, ReadCollectives
from trainwatch.sensors.ranks import ANSWER_WITHIN_S
from trainwatch.store.recording import read_recording, recordings_of
from trainwatch.watch.replay import recorded_settings

TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
PATIENT_AT_START = settings("stall.at_start=5min", "ranks.interval=0.2s")
SELF_FORKING = [sys.executable, "job.py", "--fork"]
TWO_RANKS = ["sh", "-c", 'export WORLD_SIZE=2; RANK=0 "$0" job.py & RANK=1 "$0" job.py && wait $!', sys.executable]


@pytest.fixture
def ddp_job(lab):
    shutil.copy(TESTS / "distributed_job.py", lab.folder / "job.py")
    lab.env["GLOO_SOCKET_IFNAME"] = "lo"
    return lab


@pytest.fixture
def job(lab):
    shutil.copy(TESTS / "cluster/standin_job.py", lab.folder / "job.py")
    packages = lab.folder / "site-packages"
    packages.mkdir()
    shutil.copy(TESTS / "cluster/standin_collectives.py", packages / "distributed_c10d.py")
    lab.env["PYTHONPATH"] = str(packages)
    return lab


def inject(lab, fault, at_step=20):
    lab.wait_for(f"step {at_step} ", "out.log")
    (lab.folder / "fault").write_text(fault)


def blamed(incident):
    """Returns the incident's type, and its culprit's rank and line."""
    return incident_type(incident), incident["culprit"]["rank"], incident["culprit"]["line"]


def blamed_ranks(incidents):
    return [blamed(incident)[:2] for incident in incidents]


def exit_statuses(watchers):
    return [watcher.wait(60) for watcher in watchers]


def first_confidence(lab, answer_takes_s):
    """Replays the recording as if the flight recorder took that long, and returns the first incident's confidence."""
    answer = lab.recorded(records.Collectives)[-1]
    recording = recordings_of(lab.run_folder)[0]
    started, recorded = read_recording(recording)
    engine, answer_at = Engine(started, recorded_settings(started, recording)), math.inf
    for record in recorded:
        if record.t >= answer_at:
            engine.feed(msgspec.structs.replace(answer, t=record.t))
            answer_at = math.inf
        for effect in [] if isinstance(record, records.Collectives) else engine.feed(record):
            if isinstance(effect, ReadCollectives):
                answer_at = record.t + answer_takes_s
            elif isinstance(effect, Publish):
                return effect.incident.confidence
    return None


def one_watcher_per_rank(lab, *flags, folders=("run", "run")):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    watchers = []
    for rank, folder in enumerate(folders):
        command = lab.watching([sys.executable, "job.py"], *PATIENT_AT_START, "--job-id", "7", "--out", folder, *flags)
        # The pipe keeps each watcher from reading the other's output.
        piped = ["bash", "-o", "pipefail", "-c", '"$@" 2>&1 | cat', "bash", *command]
        watchers.append(lab.start(piped, env=lab.env | meeting | {"RANK": str(rank)}))
    return watchers


@pytest.mark.parametrize(
    ("command", "flags"),
    [(SELF_FORKING, []), slow([*TORCHRUN, "job.py"], ["--no-probe"])],
    ids=["ranks known from the probe", "ranks known from the launcher"],
)
def test_waits_are_followed_from_a_collective_to_another_ranks_worker(ddp_job, command, flags):
    ddp_job.watch(command, *PATIENT_AT_START, *flags)
    inject(ddp_job, "stuck worker")
    incident = ddp_job.incident()
    assert blamed(incident) == ("stall.busy_loop", 1, ddp_job.line_marked("# stuck"))
    assert "Rank 0 waits in the backward pass" in " ".join(incident["evidence"])
    assert [wait.split(" (")[0] for wait in incident["waits"]] == ["rank 0", "rank 1", "DataLoader worker 0 of rank 1"]


@pytest.mark.slow
def test_the_flight_recorder_shows_which_of_two_ranks_skipped_a_collective(ddp_job):
    ddp_job.watch(SELF_FORKING, *PATIENT_AT_START, *settings("stall.after=4s"))
    inject(ddp_job, "skipped collective")
    incident = ddp_job.incident()
    assert blamed(incident) == ("stall.rank_mismatch", 1, ddp_job.line_marked("# next"))
    assert incident["confidence"] == "high"
    assert "flight recorder" in incident["evidence"][0]

    answered_at = wait_until(lambda: ddp_job.recorded(records.Collectives))[0].t
    long_after = answered_at + 2 * COLLECTIVES_WITHIN_S
    wait_until(lambda: ddp_job.recorded(records.StackDump)[-1].t > long_after, "later stack dumps")
    assert first_confidence(ddp_job, answer_takes_s=ANSWER_WITHIN_S) == "high"
    assert first_confidence(ddp_job, answer_takes_s=math.inf) == "medium"


@pytest.mark.slow
def test_without_the_flight_recorder_the_rank_that_went_ahead_is_blamed(ddp_job):
    ddp_job.watch(SELF_FORKING, *PATIENT_AT_START, *settings("ranks.flight_recorder=false"))
    inject(ddp_job, "skipped collective")
    incident = ddp_job.incident()
    assert (*blamed(incident)[:2], incident["confidence"]) == ("stall.rank_mismatch", 1, "medium")
    assert ddp_job.recorded(records.Collectives) == []


def test_a_rank_that_waits_while_another_validates_is_healthy(job):
    watcher = job.watch(TWO_RANKS, *PATIENT_AT_START)
    inject(job, "validation")
    job.let_watch_for(NEW_WORK_S + 2 * AFTER_S)
    inject(job, "")
    job.say_enough()
    assert (watcher.wait(60), job.incidents()) == (0, [])


@pytest.mark.parametrize("fault", ["straggler", "slow everywhere"])
@pytest.mark.slow
def test_a_slow_rank_is_a_straggler_only_if_the_other_is_not_slow(job, fault):
    job.watch(TWO_RANKS, *PATIENT_AT_START, *settings("speed.baseline=6s", "stall.after=20s"))
    inject(job, fault, at_step=130)
    incident = job.incident()
    if fault == "straggler":
        assert blamed(incident)[:2] == ("slowdown.straggler", 1)
    else:
        assert (incident["kind"], incident["cause"] == "straggler") == ("slowdown", False)


@pytest.mark.parametrize("start_method", ["fork", slow("forkserver")])
def test_each_crash_of_an_elastic_job_is_reported_and_resolved_by_the_restart(job, start_method):
    job.env["START_METHOD"] = start_method  # A fork server outlives its rank, and has its rank variables.
    watcher = job.watch([*TORCHRUN, "--max-restarts=2", "job.py"], *PATIENT_AT_START, *settings("stall.after=60s"))
    for attempt, fault in enumerate(["exception", "killed rank"], 1):
        wait_until(lambda: job.read("out.log").count("step 20 ") == attempt)  # noqa: B023
        inject(job, fault)
    wait_until(lambda: job.read("out.log").count("step 20 ") == 3)
    job.say_enough()
    assert watcher.wait(60) == 0
    first, second = job.incidents()
    assert (*blamed(first), first["status"]) == ("crash.exception", 1, job.line_marked("# raises"), "resolved")
    assert (*blamed(second)[:2], second["status"]) == ("crash.killed", 1, "resolved")
    assert "recovered from 1 earlier failure" in " ".join(second["evidence"])


@pytest.mark.slow
def test_watchers_with_one_job_id_report_one_incident_and_all_stop(ddp_job):
    watchers = one_watcher_per_rank(ddp_job, "--on", "stall=stop", *settings("stall.after=4s"))
    inject(ddp_job, "skipped collective")
    assert exit_statuses(watchers) == [124, 124]
    assert blamed_ranks(ddp_job.incidents()) == [("stall.rank_mismatch", 1)]
    assert ddp_job.read("out.log").count("trainwatch: STALL") == 1


def test_a_watcher_whose_rank_only_lost_its_connection_leaves_the_incident_to_the_other(job):
    watchers = one_watcher_per_rank(job, *settings("stall.after=20s", "ranks.interval=1s"))
    inject(job, "killed rank", at_step=60)
    assert exit_statuses(watchers) == [1, 137]
    assert blamed_ranks(job.incidents()) == [("crash.killed", 1)]
    assert "1 incident" in job.read("out.log").splitlines()[-1]


def test_folders_that_were_not_shared_are_merged(job):
    one_watcher_per_rank(job, *settings("stall.after=4s"), folders=("run", "run2"))
    inject(job, "skipped collective")

    def merged():
        return json.loads(job.cli("report", "--format", "json", "run", "run2").stdout)["incidents"]

    assert blamed_ranks(wait_until(merged)) == [("stall.rank_mismatch", 1)]
    assert job.incidents() == []


def test_one_of_a_schedulers_separate_trainings_is_stopped_alone(lab):
    lab.env |= {"SLURM_JOB_ID": "12", "SLURM_STEP_ID": "0"}
    flags = ["--on", "stall=stop", *settings("ranks.interval=0.2s")]
    healthy = lab.script("while going():\n    train(25)", "healthy.py")
    with open(lab.folder / "healthy.log", "wb") as log:
        bystander = lab.watch(healthy, *flags, stdout=log, stderr=log)
    lab.wait_for("step 20", "healthy.log")
    deadlocks = lab.script("train()\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()")
    assert lab.watch(deadlocks, *flags).wait(60) == 124
    wait_until(lambda: lab.recorded(records.Ordered))
    lab.say_enough()
    assert bystander.wait(60) == 0


def test_the_folder_is_named_after_the_schedulers_job(lab):
    lab.env |= {"SLURM_JOB_ID": "12", "SLURM_STEP_ID": "3"}
    assert lab.cli("run", "--", "true").returncode == 0
    assert (lab.folder / "trainwatch-runs/latest").resolve().name == "slurm-12.3"
    assert "--job-id is empty" in lab.cli("run", "--job-id", "", "--", "true").stderr


def test_all_watchers_of_a_job_restart_together_and_one_notifies(job, webhook):
    flags = ["--on", "any=restart", "--notify", webhook.url, "--notify-finish"]
    watchers = one_watcher_per_rank(job, *flags, *settings("stall.after=20s", "ranks.interval=1s"))
    inject(job, "exception", at_step=40)
    # A watcher that has not yet seen its rank takes itself for the only one. Each start writes a digest of its own.
    wait_until(lambda: sum('"world":2' in path.read_text() for path in job.run_folder.glob("peers/7/*.digest")) == 4)
    job.wait_for("step 60 ", "out.log")
    job.say_enough()
    assert exit_statuses(watchers) == [0, 0]
    assert (sorted(webhook.events), len(job.incidents())) == (["finished", "opened", "resolved"], 1)


def test_a_shared_folder_that_hangs_hides_no_stuck_rank(job):
    (job.run_folder / "peers/7").mkdir(parents=True)
    os.mkfifo(job.run_folder / "peers/7/bulletin")  # Opening it blocks for ever.
    watchers = one_watcher_per_rank(job, "--on", "stall=stop")
    inject(job, "stuck rank")
    assert watchers[1].wait(60) == 124
    watchers[0].wait(60)
    assert blamed_ranks(job.incidents()) == [("stall.busy_loop", 1)]


def test_sigterm_to_one_watcher_is_reported_by_that_one_and_no_rank_restarts_alone(job, webhook):
    flags = ["--on", "crash=restart", "--notify", webhook.url, *settings("stall.after=20s", "ranks.interval=1s")]
    watchers = one_watcher_per_rank(job, *flags)
    job.wait_for("step 50 ", "out.log")
    next(child for child in psutil.Process(watchers[1].pid).children() if child.name() == "trainwatch").terminate()
    assert exit_statuses(watchers) in ([1, 143], [124, 143])
    assert [incident_type(message["incident"]) for message in webhook.taken] == ["crash.killed"]
