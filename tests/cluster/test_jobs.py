"""Real jobs of several ranks over gloo: under one watcher, and under one for each rank."""

import json
import math
import os
import shutil
import socket
import sys

import msgspec
import psutil
import pytest
from support import AFTER_S, NEW_WORK_S, TESTS, alarm, settings, wait_until

from trainwatch.engine.engine import Engine
from trainwatch.history.peers import COLLECTIVES_WITHIN_S
from trainwatch.model import records
from trainwatch.model.effects import Publish, ReadCollectives
from trainwatch.sensors.ranks import ANSWER_WITHIN_S
from trainwatch.store.recording import read_recording, recordings_of
from trainwatch.watch.replay import recorded_settings

TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
PATIENT_AT_START = settings("stall.at_start=5min", "ranks.interval=0.2s")
SPAWNED = """
import torch, torch.distributed as dist

def main(rank):
    dist.init_process_group("gloo", init_method="file://" + os.path.abspath("meet"), rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(30 - {fewer} * rank):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        time.sleep(0.05)
        {in_step}
    dist.barrier()  # after

if __name__ == "__main__":
    ranks = [mp.Process(target=main, args=[rank]) for rank in range(2)]
    [each.start() for each in ranks]
    [each.join() for each in ranks]
"""


@pytest.fixture
def job(lab):
    shutil.copy((TESTS / "distributed_job.py"), lab.folder / "job.py")
    lab.env["GLOO_SOCKET_IFNAME"] = "lo"
    return lab


def cause(lab, fault, at_step=20):
    lab.wait_for(f"step {at_step} ", "out.log")
    (lab.folder / "fault").write_text(fault)


def blamed(incident):
    return alarm(incident), incident["culprit"]["rank"], incident["culprit"]["line"]


def first_confidence(lab, answer_takes_s):
    """Of the verdict on the lab's recording, had the flight recorder been that slow."""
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


def one_watcher_each(lab, *flags, folders=("run", "run")):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    watchers = []
    for rank, folder in enumerate(folders):
        command = lab.watching([sys.executable, "job.py"], *PATIENT_AT_START, "--job-id", "7", "--out", folder, *flags)
        # Through a pipe, so that neither reads the other's output.
        piped = ["bash", "-o", "pipefail", "-c", '"$@" 2>&1 | cat', "bash", *command]
        watchers.append(lab.start(piped, env=lab.env | meeting | {"RANK": str(rank)}))
    return watchers


@pytest.mark.parametrize("probe", [[], ["--no-probe"]], ids=["probe", "no probe"])
def test_the_trail_leads_from_a_collective_to_another_ranks_worker(job, probe):
    job.watch([*TORCHRUN, "job.py"], *PATIENT_AT_START, *probe)
    cause(job, "stuck worker")
    incident = job.incident()
    assert blamed(incident) == ("stall.busy_loop", 1, job.line_marked("# stuck"))
    assert "Rank 0 waits in the backward pass" in " ".join(incident["evidence"])
    assert [each.split(" (")[0] for each in incident["waits"]] == ["rank 0", "rank 1", "DataLoader worker 0 of rank 1"]


def test_of_two_ranks_the_flight_recorder_shows_which_skipped_a_call(job):
    job.watch([*TORCHRUN, "job.py"], *PATIENT_AT_START, *settings("stall.after=4s"))
    cause(job, "skipped collective")
    incident = job.incident()
    assert (*blamed(incident), incident["confidence"]) == ("stall.rank_mismatch", 1, job.line_marked("# next"), "high")
    assert "flight recorder" in incident["evidence"][0]

    answered_at = wait_until(lambda: job.recorded(records.Collectives))[0].t
    wait_until(lambda: job.recorded(records.StackDump)[-1].t > answered_at + 2 * COLLECTIVES_WITHIN_S, "later looks")
    assert first_confidence(job, answer_takes_s=ANSWER_WITHIN_S) == "high"
    assert first_confidence(job, answer_takes_s=math.inf) == "medium"


def test_without_the_flight_recorder_it_is_the_one_that_went_ahead(job):
    job.watch([*TORCHRUN, "job.py"], *PATIENT_AT_START, *settings("ranks.flight_recorder=false"))
    cause(job, "skipped collective")
    incident = job.incident()
    assert (*blamed(incident)[:2], incident["confidence"]) == ("stall.rank_mismatch", 1, "medium")
    assert job.recorded(records.Collectives) == []


@pytest.mark.parametrize(
    ("fewer", "in_step", "rank", "mark"),
    [(3, "pass", 1, "# after"), (0, "if rank == 0 and step == 25:\n            dist.barrier()  # here", 0, "# here")],
    ids=["out of batches", "on rank 0 alone"],
)
def test_ranks_that_no_launcher_names(job, fewer, in_step, rank, mark):
    job.watch(job.script(SPAWNED.format(fewer=fewer, in_step=in_step)), *PATIENT_AT_START)
    assert blamed(job.incident()) == ("stall.rank_mismatch", rank, job.line_marked(mark))


def test_a_rank_that_waits_while_another_validates_is_healthy(job):
    watcher = job.watch([*TORCHRUN, "job.py"], *PATIENT_AT_START)
    cause(job, "validation")
    job.let_watch_for(NEW_WORK_S + 2 * AFTER_S)
    cause(job, "")
    job.say_enough()
    assert (watcher.wait(60), job.incidents()) == (0, [])


@pytest.mark.parametrize("fault", ["straggler", "slow everywhere"])
def test_a_straggler_and_a_job_that_is_slow_on_every_rank(job, fault):
    job.watch([*TORCHRUN, "job.py"], *PATIENT_AT_START, *settings("speed.baseline=6s", "stall.after=20s"))
    cause(job, fault, at_step=130)
    incident = job.incident()
    if fault == "straggler":
        assert blamed(incident)[:2] == ("slowdown.straggler", 1)
    else:
        assert (incident["kind"], incident["cause"] == "straggler") == ("slowdown", False)


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_an_elastic_restart_keeps_the_story(job, start_method):
    job.env["START_METHOD"] = start_method  # a fork server outlives its rank
    job.env["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"  # or gloo finds the addresses of the ranks before
    watcher = job.watch([*TORCHRUN, "--max-restarts=2", "job.py"], *PATIENT_AT_START, *settings("stall.after=60s"))
    for attempt, fault in enumerate(["exception", "killed rank"], 1):
        wait_until(lambda: job.read("out.log").count("step 20 ") == attempt)  # noqa: B023
        cause(job, fault)
    wait_until(lambda: job.read("out.log").count("step 20 ") == 3)
    job.say_enough()
    assert watcher.wait(60) == 0
    first, second = job.incidents()
    assert (*blamed(first), first["status"]) == ("crash.exception", 1, job.line_marked("# raises"), "resolved")
    assert (*blamed(second)[:2], second["status"]) == ("crash.killed", 1, "resolved")
    assert "come back from 1 failure" in " ".join(second["evidence"])


def test_watchers_with_one_job_id_give_one_verdict_and_all_stop(job):
    watchers = one_watcher_each(job, "--on", "stall=stop", *settings("stall.after=4s"))
    cause(job, "skipped collective")
    assert [each.wait(60) for each in watchers] == [124, 124]
    assert [blamed(each)[:2] for each in job.incidents()] == [("stall.rank_mismatch", 1)]
    assert job.read("out.log").count("trainwatch: STALL") == 1


def test_a_watcher_whose_rank_only_lost_its_connection_leaves_the_verdict_to_the_other(job):
    watchers = one_watcher_each(job, *settings("stall.after=20s", "ranks.interval=1s"))
    cause(job, "killed rank", at_step=60)
    assert [each.wait(60) for each in watchers] == [1, 137]
    assert [blamed(each)[:2] for each in job.incidents()] == [("crash.killed", 1)]
    assert "1 incident" in job.read("out.log").splitlines()[-1]


def test_folders_that_were_not_shared_are_merged(job):
    one_watcher_each(job, *settings("stall.after=4s"), folders=("run", "run2"))
    cause(job, "skipped collective")

    def merged():
        return json.loads(job.cli("report", "--format", "json", "run", "run2").stdout)["incidents"]

    assert [blamed(each)[:2] for each in wait_until(merged)] == [("stall.rank_mismatch", 1)]
    assert job.incidents() == []


def test_one_of_a_schedulers_separate_trainings_is_stopped_alone(lab):
    lab.env |= {"SLURM_JOB_ID": "12", "SLURM_STEP_ID": "0"}
    flags = ["--on", "stall=stop", *settings("ranks.interval=0.2s")]
    healthy = lab.script(
        "while going():\n    train(25)",
        "healthy.py",
    )
    with open(lab.folder / "healthy.log", "wb") as log:
        bystander = lab.watch(healthy, *flags, stdout=log, stderr=log)
    lab.wait_for("step 20", "healthy.log")
    assert (
        lab.watch(lab.script("train()\nlock = threading.Lock()\nlock.acquire()\nlock.acquire()"), *flags).wait(60)
        == 124
    )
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
    watchers = one_watcher_each(job, *flags, *settings("stall.after=20s", "ranks.interval=1s"))
    cause(job, "exception", at_step=40)
    wait_until(lambda: job.read("out.log").count("step 20 ") == 2)
    job.say_enough()
    assert [each.wait(60) for each in watchers] == [0, 0]
    assert (sorted(webhook.events), len(job.incidents())) == (["finished", "opened", "resolved"], 1)


def test_a_shared_folder_that_hangs_hides_no_stuck_rank(job):
    (job.run_folder / "peers/7").mkdir(parents=True)
    os.mkfifo(job.run_folder / "peers/7/bulletin")  # to open it is to wait for ever
    watchers = one_watcher_each(job, "--on", "stall=stop")
    cause(job, "stuck worker")
    assert watchers[1].wait(60) == 124
    watchers[0].wait(60)
    assert [blamed(each)[:2] for each in job.incidents()] == [("stall.busy_loop", 1)]


def test_term_for_one_watcher_is_told_by_that_one_and_nobody_restarts_alone(job, webhook):
    flags = ["--on", "crash=restart", "--notify", webhook.url, *settings("stall.after=20s", "ranks.interval=1s")]
    watchers = one_watcher_each(job, *flags)
    job.wait_for("step 50 ", "out.log")
    next(each for each in psutil.Process(watchers[1].pid).children() if each.name() == "trainwatch").terminate()
    assert [each.wait(60) for each in watchers] in ([1, 143], [124, 143])
    assert [alarm(each["incident"]) for each in webhook.taken] == ["crash.killed"]
