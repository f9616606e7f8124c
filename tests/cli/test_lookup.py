"""Tests how the commands find a job by its pid, script or folder."""

import json
import os
import shutil
import sys

import pytest
from running_jobs import TRAINS, WAITS, end, listed, ready_pids, start_unwatched, start_watched, stepping, write
from support import TRAINWATCH, assert_one_line, wait_until

from trainwatch.parse.scripts import scripts_in
from trainwatch.store import known_runs


def shown(cli, *names, command="status"):
    """Returns the folder and the script of each job that the command shows."""
    done = cli(command, "--format", "json", *names)
    assert done.returncode == 0, done.stderr
    snapshots = json.loads(done.stdout)["watchers" if command == "status" else "summaries"]
    return [f"{now['job']['cwd'].rpartition('/')[2]}/{now['job']['command'][1]}" for now in snapshots]


def choices(done):
    assert (done.returncode, done.stdout) == (2, "")
    return [line.partition("#")[0].split()[1:] for line in done.stderr.splitlines()[1:]]


def finish(lab, name, *flags):
    watcher = start_watched(lab, name, *flags, source="train(1)")
    assert watcher.wait(60) == 0
    return watcher


def test_the_one_job_is_found_by_any_of_its_names(lab, cli, tmp_path):
    forks = 'mp.get_context("fork").Process(target=time.sleep, args=[600], daemon=True).start()'
    start_watched(lab, "work/vision/train.py", "--out", tmp_path / "runs/first", source=forks + TRAINS)
    stepping(cli, 1)
    pids = [process.pid for process in lab.processes() if process.name() != "py-spy"]
    thread = lab.helper("trainwatch-analyser").threads()[1].id
    scripts = ["train.py", "train", "vision/train.py", "./work/vision/train.py"]
    assert len(pids) >= 5
    for name in [*scripts, "work/vision", "work", "vision", "runs", "runs/first", thread]:
        assert shown(cli, name, command="report") == ["vision/train.py"], name
    for pid in pids:
        assert cli("report", pid).returncode == 0 or pid not in [process.pid for process in lab.processes()]
    assert shown(cli) == shown(cli, "train.py") == shown(cli, command="report") == ["vision/train.py"]
    for name in ["rain.py", "./train.py", "other/train.py", "train.py.bak"]:
        assert_one_line(cli("status", name), 2, name, "trainwatch ps")
    assert_one_line(cli("status", ""), 2, "empty")
    assert_one_line(cli("attach"), 2, "watched already")
    assert json.loads(cli("profile", "--seconds", "4", "--format", "json").stdout)["job"]["command"][1] == "train.py"


def test_several_jobs_are_listed_with_what_to_type_and_status_names_the_neighbour(lab, cli, tmp_path, monkeypatch):
    start_watched(lab, "a/train.py")
    stepping(cli, 1)
    start_watched(lab, "a/tune.py")
    first, second = (job["pid"] for job in stepping(cli, 2))
    third = start_unwatched(lab, "b/train.py").pid
    assert choices(cli("status")) == [["status", str(pid)] for pid in (first, second, third)]
    assert choices(cli("profile", "train.py")) == [["profile", str(pid)] for pid in (first, third)]
    assert choices(cli("report", "a")) == [["report", str(pid)] for pid in (first, second)]
    assert shown(cli, "train.py", command="report") == ["a/train.py"]
    assert shown(cli, first, "tune.py") == ["a/train.py", "a/tune.py"]
    both = cli("status", first, "tune.py").stdout
    assert (both.count("== a/trainwatch-runs/"), "Also running" in both) == (2, False)
    unwatched = cli("status", "b").stdout
    assert "is not watched" in unwatched and unwatched.endswith(f"trainwatch attach {third}\n")
    assert_one_line(cli("report", third), 2, f"trainwatch attach {third}")
    monkeypatch.chdir(tmp_path / "a")
    assert f"waiting for tune.py (pid {second})" in cli("status", "--wait", "--timeout", "0").stderr
    text = cli("status").stdout
    assert "tune.py" in text and f"Also running in that folder: train.py (pid {first})" in text
    assert shown(cli, "train.py", command="report") == ["a/train.py"]


def test_two_jobs_with_the_same_out_are_told_apart_by_their_names(lab, cli):
    for count, name in enumerate(["a/train.py", "a/tune.py"], 1):
        start_watched(lab, name, "--out", "run")
        stepping(cli, count)
    assert shown(cli, "train.py", "tune.py", "a/run") == ["a/train.py", "a/tune.py", "a/tune.py"]


def test_the_released_forms_go_before_a_running_job(lab, cli, tmp_path):
    running = start_watched(lab, "elsewhere/train.py")
    stepping(cli, 1)
    finish(lab, "old.py")
    finish(lab, "numbered.py", "--out", running.pid)
    here = tmp_path.name
    assert shown(cli) == shown(cli, command="report") == shown(cli, "latest") == [f"{here}/old.py"]
    assert shown(cli, running.pid) == [f"{here}/numbered.py"]


def test_a_finished_job_is_found_while_its_folder_exists(lab, cli, tmp_path, monkeypatch):
    finish(lab, "a/train.py", "--out", tmp_path / "first")
    watcher = finish(lab, "a/train.py", "--out", tmp_path / "second")
    for names in [[], ["train.py"], ["a"], ["a/train.py"], [watcher.pid]]:
        assert f"the latest run of train.py is {tmp_path}/second\n" in cli("report", *names).stderr
    assert_one_line(cli("profile", "train.py"), 2, "has ended")
    finish(lab, "b/train.py")
    assert [len(choice) for choice in choices(cli("report", "train.py"))] == [2, 2]
    assert [line.split()[0] for line in cli("runs", "a").stdout.splitlines()] == [
        f"{tmp_path}/first",
        f"{tmp_path}/second",
    ]
    assert cli("runs", "b").stdout.split()[0].endswith("-train")
    assert (len(cli("runs").stdout.splitlines()), listed(cli)) == (3, [])
    # Runs in other places are listed, but are never removed.
    assert_one_line(cli("runs", "--remove-older-than", "0s"), 2, "there is no folder")
    assert "removed 0 runs" in cli("runs", "--remove-older-than", "0s", "a").stderr
    assert "removed 1 run" in cli("runs", "--remove-older-than", "0s", "b").stderr
    shutil.rmtree(tmp_path / "second")
    monkeypatch.chdir(tmp_path / "a")
    assert f"is {tmp_path}/first\n" in cli("report", "train.py").stderr


def test_a_job_behind_a_shell_script_goes_by_both_names(lab, cli):
    write(lab, "train.py", TRAINS)
    (lab.folder / "go.sh").write_text("python train.py\necho done\n")
    watcher = lab.watch(["sh", "go.sh"])
    wait_until(lambda: [job["script"] for job in listed(cli)] == ["train.py"])
    end(lab.folder)
    watcher.wait(60)
    assert shown(cli, "go.sh") == shown(cli, "train.py") == [f"{lab.folder.name}/go.sh"]


def test_attach_finds_a_script_that_has_no_framework_and_takes_a_pid_of_trainwatchs_for_the_job(lab, cli):
    job = start_unwatched(lab, "fit.py", source=WAITS)
    assert_one_line(cli("attach"), 2, "no job of yours")
    watcher = lab.start([*TRAINWATCH, "attach", "./fit.py"])
    lab.wait_for(f"watching fit.py (pid {job.pid})")
    wait_until(lambda: listed(cli))
    lab.start([*TRAINWATCH, "attach", str(watcher.pid)])
    wait_until(lambda: lab.read("err.log").count(f"watching fit.py (pid {job.pid})") == 2)
    assert [row["pid"] for row in listed(cli)] == [job.pid]


def test_runs_gives_the_age_of_a_running_job_and_not_that_of_its_snapshot(lab, cli):
    start_watched(lab, "train.py", "--set", "sample_interval=1h")
    ready_pids(lab, 1)
    wait_until(lambda: list(lab.folder.glob("trainwatch-runs/latest/recording/*/status.json")))
    wait_until(lambda: json.loads(cli("runs", "--format", "json").stdout)["runs"][0]["elapsed_s"] > 3)


def test_known_runs_do_not_pile_up_and_other_files_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(known_runs, "RUNS_KEPT", 4)
    folder = tmp_path / "trainwatch/known"
    folder.mkdir(parents=True)
    (folder / "0123456789abcdef.json").write_text('{"mine": 1}')
    (folder / "fedcba9876543210.json").write_text('{"run":"L2E=", cut off')
    assert known_runs.known_runs() == []
    for number in [*range(9), 8, 8]:
        known_runs.remember(known_runs.KnownRun(b"/runs/\xff%d" % number, "/", ["train.py"], "", [], number))
    assert (len(known_runs.known_runs()), known_runs.known_runs()[-1].run) == (4, b"/runs/\xff8")
    assert (folder / "0123456789abcdef.json").exists()


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        (f"{sys.executable} -u src/train.py configs/a.py", ["src/train.py"]),
        ("python -m pkg.train --config a.py", ["pkg.train"]),
        ("python -m torch.distributed.run --nproc-per-node 2 train.py a.py", ["train.py", "torch.distributed.run"]),
        ("python /env/bin/accelerate launch -m pkg.train", ["pkg.train", "/env/bin/accelerate"]),
        ("uv run python train.py", ["train.py", "uv"]),
        ("bash run.sh", ["run.sh"]),
        ("./llm --data x", ["./llm"]),
    ],
)
def test_the_script_that_trains_comes_first(command, scripts):
    assert scripts_in(command.split()) == scripts


# A FUSE mount with no server never answers. The watcher's own lookup in it makes that of any other program unkillable.
LOSES_A_MOUNT = """
import ctypes
def trainwatch(*arguments):
    done = subprocess.run(["trainwatch", *arguments], cwd="/", capture_output=True, text=True)
    return done.stdout + done.stderr

for name, out in [("lost.py", "mount/run"), ("fine.py", "run")]:
    command = ["trainwatch", "run", "--set", "sample_interval=0.1s", "--out", out, "--", "python", name]
    subprocess.Popen(command, stdout=subprocess.DEVNULL)
while trainwatch("runs").count("is running") < 2:
    pass
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % os.open("/dev/fuse", os.O_RDWR)
assert ctypes.CDLL(None).mount(b"lost", b"mount", b"fuse", 0, options) == 0
print(*[trainwatch(*arguments.split()) for arguments in ("ps", "runs", "status lost.py", "status fine.py")], sep="\\0")
"""


def test_a_mount_that_hangs_under_one_run_holds_up_no_command(lab):
    machine = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if not os.access("/dev/fuse", os.W_OK) or lab.complete([*machine, "true"]).returncode:
        pytest.skip("this user cannot mount")
    for name in ("lost.py", "fine.py"):
        write(lab, name, TRAINS)
    done = lab.complete([*machine, *lab.script(LOSES_A_MOUNT)], text=True)
    ps, runs, lost, fine = done.stdout.split("\0")
    assert ("lost.py" in ps, "fine.py" in ps, runs.count("is running"), "cannot read" in runs) == (True, True, 1, True)
    assert ("hangs or is gone" in lost, "is running" in fine) == (True, True)
