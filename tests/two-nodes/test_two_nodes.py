"""Each fault, across two nodes, under each way of starting the watchers. The last rank, on node2, is at fault."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from nodes import start_slurm, wrong_clock
from support import TRAINWATCH, incident_type, wait_until

ROOT = Path(__file__).parents[2]
TORCHRUN = "torchrun --nnodes=2 --nproc-per-node=2 --master-addr=node1 --node-rank={} train.py"
PER_TASK = """#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=2
export MASTER_ADDR=node1 MASTER_PORT=29500
srun trainwatch run -- python train.py
"""


class Job:
    """A job of four ranks on two nodes, started by one of the launchers."""

    def __init__(self, lab, nodes, launcher):
        self.lab, self.nodes, self.launcher = lab, nodes, launcher
        shutil.copy(ROOT / "tests/distributed_job.py", lab.folder / "train.py")

    def start(self, stops=False, folders=("run", "run"), sbatch=()):
        lab = self.lab
        settings = lab.cli("config", "--preset", "quick", "--set", "stall.at_start=90s").stdout
        (lab.folder / "config/trainwatch").mkdir(parents=True)
        (lab.folder / "config/trainwatch/config.yaml").write_text(
            settings.replace("'on': {}", "on: {}").replace("on: {}", "on: {stall: stop}" if stops else "")
        )
        if self.launcher == "torchrun":
            self.log, self.watchers = "node1.log", []
            for number, (node, folder) in enumerate(zip(self.nodes, folders, strict=True)):
                watching = [*TRAINWATCH, "run", "--job-id", "7", "--out", folder, "--"]
                clock = ["env", f"LD_PRELOAD={wrong_clock(lab)}"] * number
                command = [*clock, *watching, "env", "-u", "LD_PRELOAD", *TORCHRUN.format(number).split()]
                with open(lab.folder / f"{node.name}.log", "ab") as log:
                    self.watchers.append(lab.start(node.inside(command), stdout=log, stderr=log))
        else:
            start_slurm(lab, self.nodes)
            documented = re.search(r"```bash\n(#!.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)[1]
            # These nodes have no GPUs, and the config file says whether to stop.
            documented = re.sub(r"#SBATCH --gpus.*\n|--on stall=stop", "", documented)
            (lab.folder / "job.sh").write_text(PER_TASK if self.launcher == "srun" else documented)
            assert lab.complete(["sbatch", *sbatch, "job.sh"]).returncode == 0
            self.log, lab.run_folder = "slurm-1.out", lab.folder / "trainwatch-runs/slurm-1.0"
        self.trains_until(30)

    @property
    def step(self):
        return int(["0", *re.findall(r"step (\d+) loss", self.lab.read(self.log))][-1])

    @property
    def output(self):
        return "".join(self.lab.read(log) for log in ("node1.log", "node2.log", "slurm-1.out"))

    def trains_until(self, step):
        wait_until(lambda: self.step >= step, lambda: self.output[-3000:], 150)

    def inject(self, fault):
        (self.lab.folder / "fault").write_text(fault)

    def ends(self):
        if self.launcher == "torchrun":
            return [watcher.wait(90) for watcher in self.watchers]
        wait_until(lambda: not self.lab.complete(["squeue", "--noheader"]).stdout, "a free allocation", 180)
        return None

    def only_incident(self):
        """Returns the incident, after checking that only one was stored and only one was printed."""
        (incident,) = self.lab.incidents()
        print(*re.findall(r"(?m)^(?:trainwatch|  (?!File)\S).*", self.output), sep="\n")
        assert len(re.findall(r"trainwatch: [A-Z]+  ", self.output)) == 1
        return incident

    def place(self, mark):
        return self.lab.line_marked(mark, "train.py")


@pytest.fixture(params=["torchrun", "srun torchrun", "srun"])
def job(request, lab, nodes):
    return Job(lab, nodes, request.param)


under_slurm = pytest.mark.parametrize("job", ["srun torchrun", "srun"], indirect=True)
under_torchrun = pytest.mark.parametrize("job", ["torchrun"], indirect=True)


def blamed(incident, *fields):
    return tuple(incident["culprit"][field] for field in ("host", "rank", *fields))


def test_a_healthy_job_with_a_long_validation_on_one_node(job):
    job.start(stops=True)
    job.inject("validation")
    job.lab.let_watch_for(35)
    watchers = json.loads(job.lab.cli("status", "--format", "json", job.lab.run_folder).stdout)["watchers"]
    assert {(watcher["job"]["host"], watcher["state"]) for watcher in watchers} == {
        ("node1", "running"),
        ("node2", "running"),
    }
    job.inject("")
    job.trains_until(job.step + 20)
    job.lab.say_enough()
    assert job.ends() in (None, [0, 0])
    assert job.lab.incidents() == []


def test_a_stuck_worker(job):
    job.start(stops=True)
    job.inject("stuck worker")
    assert job.ends() in (None, [124, 124])
    incident = job.only_incident()
    assert incident_type(incident) == "stall.busy_loop"
    assert blamed(incident, "role", "line") == ("node2", 3, "dataloader_worker", job.place("# stuck"))
    assert "Ranks 0-2 wait" in " ".join(incident["evidence"])


def test_a_skipped_collective(job):
    job.start(stops=True)
    job.inject("skipped collective")
    assert job.ends() in (None, [124, 124])
    incident = job.only_incident()
    assert (incident_type(incident), blamed(incident, "line")) == (
        "stall.rank_mismatch",
        ("node2", 3, job.place("# next step")),
    )


@pytest.mark.parametrize(("fault", "expected"), [("killed rank", "crash.killed"), ("exception", "crash.exception")])
def test_a_rank_that_fails(job, fault, expected):
    job.start()
    job.inject(fault)
    job.ends()
    assert (incident_type(job.only_incident()), blamed(job.only_incident())) == (expected, ("node2", 3))


@pytest.mark.parametrize("lost", [0, 1], ids=["the merger's", "the other"])
def test_a_node_that_loses_power(job, lost):
    if job.launcher != "torchrun" and lost == 0:
        pytest.skip("the batch script, and so srun, would be lost too")
    job.start(stops=True)
    job.nodes[lost].lose_power()
    job.lab.incident()
    wait_until(lambda: not job.nodes[1 - lost].processes("trainwatch-front"), "the end of the other node's part")
    assert (incident_type(job.only_incident()), blamed(job.only_incident())) == (
        "stall.worker_died",
        (f"node{lost + 1}", 2 * lost),
    )


def test_a_node_on_which_everything_is_killed(job):
    job.start()
    job.nodes[1].kill_all()
    wait_until(lambda: not job.nodes[0].processes("trainwatch-front"), "the end of the other node's part")
    assert (incident_type(job.only_incident()), blamed(job.only_incident())[0]) == ("crash.killed", "node2")
    assert job.only_incident()["headline"] == "Node node2 was lost, with ranks 2-3"


def test_a_straggler(job):
    job.start()
    job.trains_until(150)
    job.inject("straggler")
    job.lab.incident()
    job.trains_until(job.step + 50)
    incident = job.only_incident()
    assert (incident_type(incident), blamed(incident, "line")) == (
        "slowdown.straggler",
        ("node2", 3, job.place("# slow")),
    )


@under_slurm
def test_scancel(job):
    job.start()
    job.lab.complete(["scancel", "1"])
    job.ends()
    assert (incident_type(job.only_incident()), job.only_incident()["culprit"]) == ("crash.killed", None)
    assert "it was cancelled" in job.only_incident()["headline"]


@under_slurm
def test_the_time_limit(job):
    job.start(sbatch=["--time=1"])
    job.ends()
    assert (incident_type(job.only_incident()), job.only_incident()["culprit"]) == ("crash.killed", None)
    assert "time limit" in job.only_incident()["headline"]


@under_torchrun
def test_a_dead_watcher_is_not_taken_for_a_lost_node(job):
    job.start(stops=True)
    job.nodes[0].processes("trainwatch-analyser")[0].kill()
    job.trains_until(job.step + 80)
    assert job.lab.incidents() == []
    job.inject("stuck worker")
    assert job.watchers[1].wait(90) == 124
    assert (incident_type(job.only_incident()), blamed(job.only_incident())) == ("stall.busy_loop", ("node2", 3))


@under_torchrun
def test_a_folder_that_is_gone_for_a_while(job):
    job.start(stops=True)
    job.lab.run_folder.rename(job.lab.folder / "away")
    job.trains_until(job.step + 80)
    (job.lab.folder / "away").rename(job.lab.run_folder)
    job.inject("skipped collective")
    assert job.ends() == [124, 124]
    assert (incident_type(job.only_incident()), blamed(job.only_incident())) == ("stall.rank_mismatch", ("node2", 3))


@under_torchrun
@pytest.mark.parametrize(("fault", "cause"), [("skipped collective", "rank_mismatch"), ("stuck worker", "busy_loop")])
def test_folders_that_are_not_shared_are_merged_afterwards(job, fault, cause):
    job.start(folders=("run", "run2"))
    job.inject(fault)
    own = wait_until(job.lab.incidents, deadline_s=150)[0]
    assert (incident_type(own), own["culprit"]) == ("stall.unknown", None)
    (incident,) = json.loads(job.lab.cli("report", "--format", "json", "run", "run2").stdout)["incidents"]
    assert (incident_type(incident), blamed(incident)) == (f"stall.{cause}", ("node2", 3))


def test_mpirun_on_one_node(lab, network):
    shutil.copy(ROOT / "tests/distributed_job.py", lab.folder / "train.py")
    lab.env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
    script = "import os, runpy; os.environ.update(RANK=os.environ['OMPI_COMM_WORLD_RANK'], WORLD_SIZE='2'); "
    script += "runpy.run_path('train.py', run_name='__main__')"
    lab.watch(
        ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", sys.executable, "-c", script], "--no-probe"
    )
    lab.wait_for("step 20", "out.log")
    (lab.folder / "fault").write_text("stuck worker")
    assert (incident_type(lab.incident()), lab.incident()["culprit"]["rank"]) == ("stall.busy_loop", 1)
