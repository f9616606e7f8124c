"""Tests `ps` on real processes."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from running_jobs import (
    LOADS_TORCH,
    TRAINS,
    WAITS,
    end,
    listed,
    ready_pids,
    start_unwatched,
    start_watched,
    stepping,
    write,
)
from support import TRAINWATCH, Terminal, wait_until

STARTS_RANKS = 'for rank in [subprocess.Popen([sys.executable, "train.py"]) for _ in range(2)]: rank.wait()'
SPAWNS = f"""
def work():
    exec({LOADS_TORCH + WAITS!r})
if __name__ == "__main__":
    for method in ("spawn", "fork", "forkserver"):
        mp.get_context(method).Process(target=work).start()
"""


def names(cli):
    return [(job["script"], job["state"]) for job in listed(cli)]


def test_a_watched_job_is_found_from_any_folder_with_its_figures_and_incidents(lab, cli, tmp_path):
    assert cli("ps").stdout == "No training job of yours is running on this machine.\n"
    start_watched(lab, "project/train.py", "--out", tmp_path / "far/away", source=LOADS_TORCH + TRAINS)
    (job,) = stepping(cli, 1)
    assert [job["pid"]] == ready_pids(lab, 1)
    assert (job["script"], job["folder"], job["run"]) == ("train.py", f"{tmp_path}/project", f"{tmp_path}/far/away")
    assert (job["state"], job["loss"], job["gpus"], job["attach"]) == ("watched", 0.5, [], None)
    wait_until(lambda: listed(cli)[0]["step"] > job["step"] and listed(cli)[0]["memory_bytes"])
    wait_until(lambda: (row := listed(cli)[0])["total_steps"] == 100000 and row["remaining_s"], lambda: listed(cli))
    (tmp_path / "project/spoil").touch()
    wait_until(lambda: listed(cli)[0]["open_incidents"])
    assert f"LOSS  train.py (pid {job['pid']}): The loss" in cli("ps").stdout
    end(tmp_path / "project")
    wait_until(lambda: listed(cli) == [])


def test_a_watcher_answers_although_it_would_not_sample_for_an_hour(lab, cli):
    start_watched(lab, "train.py", "--set", "sample_interval=1h")
    wait_until(lambda: names(cli) == [("train.py", "watched")])
    wait_until(lambda: (job := listed(cli)[0])["age_s"] > job["figures_age_s"] + 3)


def test_a_frozen_watcher_and_a_hanging_folder_leave_the_figures_and_a_killed_one_leaves_no_entry(lab, cli, tmp_path):
    start_watched(lab, "train.py", "--out", "run", source=LOADS_TORCH + TRAINS)
    stepping(cli, 1)
    analyser = lab.helper("trainwatch-analyser")
    analyser.suspend()
    wait_until(lambda: analyser.status() == psutil.STATUS_STOPPED)
    for snapshot in tmp_path.glob("run/recording/*/status.json"):
        snapshot.unlink()
        os.mkfifo(snapshot)  # Opening it waits for ever, as a lost mount does.
    (job,) = listed(cli)
    assert (job["state"], job["loss"], "did not answer" in cli("ps").stdout) == ("silent", 0.5, True)
    analyser.kill()
    wait_until(lambda: names(cli) == [("train.py", "unwatched")])
    assert listed(cli)[0]["attach"] == f"trainwatch attach {job['pid']}"


@pytest.mark.parametrize(
    ("command", "trainers", "expected"),
    [
        ("exec python accelerate launch train.py", 2, ["train.py"]),
        ("exec python deepspeed --num_gpus 2 train.py", 2, ["train.py"]),
        ("exec python spawns.py", 3, ["spawns.py"]),
        ("sh wrapper.sh; true", 1, ["train.py"]),
        ("python train.py & python other.py & wait", 2, ["other.py", "train.py"]),
        ("exec python sweep.py", 2, ["train.py", "train.py"]),
        ("for r in 0 1; do RANK=$r WORLD_SIZE=2 MASTER_PORT=1 python train.py & done; wait", 2, ["train.py"]),
        ("for p in 1 2; do RANK=0 WORLD_SIZE=2 MASTER_PORT=$p python train.py & done; wait", 2, ["train.py"] * 2),
        ("JPY_SESSION_NAME=/work/eda.ipynb exec python -m ipykernel_launcher", 2, ["eda.ipynb", "train.py"]),
    ],
)
def test_each_job_has_one_row(lab, cli, command, trainers, expected):
    for name in ("train.py", "other.py"):
        write(lab, name, LOADS_TORCH + WAITS)
    for name in ("accelerate", "deepspeed"):
        write(lab, name, LOADS_TORCH + STARTS_RANKS)
    write(lab, "sweep.py", STARTS_RANKS)
    write(lab, "spawns.py", SPAWNS)
    write(lab, "ipykernel_launcher.py", LOADS_TORCH + 'subprocess.Popen([sys.executable, "train.py"])' + WAITS)
    (lab.folder / "wrapper.sh").write_text("python train.py\necho done\n")
    lab.start(["sh", "-c", command])
    pids = ready_pids(lab, trainers)
    jobs = listed(cli)
    assert sorted(job["script"] for job in jobs) == expected
    # Attaching to the pids that are shown would watch every trainer.
    below = [process.pid for job in jobs for process in psutil.Process(job["pid"]).children(recursive=True)]
    assert set(pids) <= {*below, *(job["pid"] for job in jobs)}


def test_real_torchrun_with_loader_workers_is_one_job_that_attach_finds_by_its_script(lab, cli):
    source = "import torch\nbatches = iter(torch.utils.data.DataLoader(range(9), num_workers=1))" + WAITS
    write(lab, "train.py", source)
    launcher = lab.start(["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "train.py"])
    rank, _ = ready_pids(lab, 2)
    (job,) = listed(cli)
    assert (job["pid"], job["script"], job["library"], job["state"]) == (launcher.pid, "train.py", "torch", "unwatched")
    assert 0.5 < job["memory_bytes"] / sum(each.memory_full_info().pss for each in lab.processes()) < 1.5
    assert f"To watch train.py: trainwatch attach {launcher.pid}\n" in cli("ps").stdout
    watcher = lab.start([*TRAINWATCH, "attach", str(lab.folder / "train.py")])
    wait_until(lambda: [(job["pid"], job["state"]) for job in listed(cli)] == [(launcher.pid, "watched")])
    assert json.loads(cli("report", "--format", "json", rank).stdout)["summaries"][0]["job"]["pid"] == launcher.pid
    watcher.terminate()
    wait_until(lambda: names(cli) == [("train.py", "unwatched")])
    # A rank's pid means that rank alone, as it always has.
    lab.start([*TRAINWATCH, "attach", str(rank)])
    lab.wait_for(f"watching train.py (pid {rank})")
    assert f"To watch all of it: trainwatch attach {launcher.pid}" in lab.read("err.log")


def test_tools_that_load_a_framework_and_scripts_that_load_none_are_no_jobs(lab, cli):
    tools = ["pip", "pytest", "pylsp", "tensorboard", "setup.py", "jedi/inference/compiled/subprocess/__main__.py"]
    for name in tools:
        lab.start([sys.executable, write(lab, name, LOADS_TORCH + WAITS)])
    lab.start([sys.executable, write(lab, "serving/uvicorn", SPAWNS)])
    start_unwatched(lab, "train_nothing.py", source="room = bytes(200 * 10**6)" + WAITS)
    start_unwatched(lab, "tensorboard_demo.py")
    ready_pids(lab, len(tools) + 5)
    assert names(cli) == [("tensorboard_demo.py", "unwatched")]


def test_secrets_are_hidden_and_control_characters_stay_text(lab, cli):
    name, arguments = "a\x1b[2J\nb/t\x1b[31m.py", ["--api-key", "flag-s3cr3t", "--name=env-s3cr3t"]
    lab.env["STORE_TOKEN"] = "env-s3cr3t"
    job = start_unwatched(lab, name, *arguments)
    start_watched(lab, "watched/train.py", arguments=arguments)
    stepping(cli, 1)
    text = cli("ps").stdout + cli("status", job.pid).stdout + cli("status", ".").stderr
    everything = text + cli("ps", "--format", "json").stdout
    assert ("s3cr3t" in everything, "\x1b" in everything, everything.count("[hidden]") >= 4) == (False, False, True)
    assert (r"t\x1b[31m.py" in text, r"a\x1b[2J\nb" in text) == (True, True)


def test_the_gpus_of_an_unwatched_job_are_those_that_nvml_names(lab, cli, nvml, monkeypatch):
    job = start_unwatched(lab, "train.py")
    (lab.folder / "gpu.state").write_text(
        f"[gpu 0]\n[gpu 1]\nprocess = {job.pid} 9000 90\n[gpu 2]\nprocess = 1 900 90\n"
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml))
    monkeypatch.setenv("NVML_STANDIN_STATE", str(lab.folder / "gpu.state"))
    wait_until(lambda: listed(cli)[0]["gpus"] == [1])
    (lab.folder / "gpu.state").write_text("block = nvmlInit*\n")
    assert names(cli) == [("train.py", "unwatched")]


def test_a_job_in_a_container_is_listed_by_its_pid_on_the_host(lab, cli):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or lab.complete([*container, "true"]).returncode:
        pytest.skip("this user cannot make a PID namespace")
    write(lab, "train.py", TRAINS)
    private = 'mkdir inside && mount -t tmpfs none inside && "$@"'
    lab.start(
        [*container, "sh", "-c", private, "sh", *lab.watching([sys.executable, "train.py"], "--out", "inside/run")]
    )
    (job,) = stepping(cli, 1)
    assert psutil.Process(job["pid"]).cmdline()[1:] == ["train.py"]
    (watcher,) = json.loads(cli("status", "--format", "json", job["pid"]).stdout)["watchers"]
    assert (watcher["loss"], os.listdir(lab.folder / "inside")) == (0.5, [])


def test_follow_redraws_a_terminal_and_gives_a_pipe_one_line_of_json_for_each_update(lab):
    job = start_unwatched(lab, "train.py")
    terminal = Terminal(lab, [*TRAINWATCH, "ps", "--follow"])
    piped = lab.start([*TRAINWATCH, "ps", "--follow", "--format", "json"], stdout=subprocess.PIPE)
    for _ in range(2):
        assert job.pid in [row["pid"] for row in json.loads(piped.stdout.readline())["jobs"]]
    terminal.expect("\x1b[H\x1b[2J", times=2)
    terminal.expect(f"trainwatch attach {job.pid}")
    terminal.type("\x03")
    assert (terminal.finish(), "Traceback" in terminal.screen) == (130, False)


def test_neither_run_nor_a_watcher_imports_tabulate(lab):
    code = "import sys, trainwatch.cli.main, trainwatch.cli.run, trainwatch.cli.begin, trainwatch.cli.attach, "
    code += "trainwatch.watch.analyser, trainwatch.watch.attach; print('tabulate' in sys.modules)"
    assert lab.complete([sys.executable, "-c", code], text=True).stdout == "False\n"
