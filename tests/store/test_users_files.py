"""Nothing of the user's is deleted or written over, and nothing of theirs gets in trainwatch's way."""

import json
import os
import shutil

import pytest
from support import TESTS, assert_one_line, settings, wait_until

from trainwatch.model import records
from trainwatch.model.peers import ClusterSummary, Digest, Overview, StopOrder
from trainwatch.model.step_stats import RunSummary, StepStats
from trainwatch.store import runs, snapshots
from trainwatch.store.peers import PeerFiles, jobs_in

RELEASED = TESTS / "stored/0.1.0/run"
# Each has a place or a name as near to one of trainwatch's as can be.
THEIRS = {
    "incidents/notes.md": "notes",
    "incidents/labels.json": '{"format": "coco"}',
    "incidents/2024-outage.json": "[1",
    "incidents/003-crash.json": '{"vehicles": 2}',
    "incidents/folder.json/a": "a",
    "recording/episode-1.mp4": "video",
    "recording/001-camera/journal.jsonl": '{"type":"started","frame":1}\n',
    "recording/001-camera/samples-000001.jsonl": '{"type":"image","frame":1}\n',
    "recording/001-camera/status.json": '{"format":1}',
    "recording/001-host/samples-notes.jsonl": "{}\n",
    "peers/7/stop": "never",
    "peers/7/paper.digest": "a summary",
    "peers/list/bulletin": "news",
    ".request": "more GPUs, please",
    "model.pt": "weights",
}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()
    }


def remove_all(lab, folder="all"):
    for path in (lab.folder / folder).rglob("*"):
        os.utime(path, (0, 0), follow_symlinks=False)
    done = lab.cli("runs", "--remove-older-than", "30d", "--format", "json", folder)
    return [removed["run"] for removed in json.loads(done.stdout)["removed"]]


def test_a_run_is_removed_completely_whichever_release_stored_it(lab):
    shutil.copytree(RELEASED, lab.folder / "trainwatch-runs/released")
    files = PeerFiles.of_job(lab.folder / "trainwatch-runs/released", "7")
    files.write_digest("a", Digest("a"))
    files.write_cluster_summary(ClusterSummary("a", 1, "", 1.0, Overview()))
    lab.cli("run", "--job-id", "7", "--", "false")
    assert sorted(remove_all(lab, "trainwatch-runs")) == ["7", "released"]
    assert os.listdir(lab.folder / "trainwatch-runs") == [".gitignore"]


def test_the_users_files_stay_in_a_run_and_in_a_folder_that_only_looks_like_one(lab):
    shutil.copytree(RELEASED, lab.folder / "all/run")
    for name in ("run", "data"):
        put(lab.folder / "all" / name, THEIRS)
    kept_copy = {"incidents/001-stall_copy.json": (RELEASED / "incidents/001-stall.json").read_text()}
    put(lab.folder / "all/run", kept_copy)
    (lab.folder / "all/latest").symlink_to("run")
    assert remove_all(lab) == ["run"]
    assert (files_in(lab.folder / "all/run"), files_in(lab.folder / "all/data")) == (THEIRS | kept_copy, THEIRS)
    assert (lab.folder / "all/latest").is_symlink()
    assert lab.cli("runs", "all").stdout == "No runs in all.\n"


@pytest.mark.parametrize("link", ["", "incidents", "recording", "recording/001-host", "incidents/001-stall.json"])
def test_a_removal_follows_no_link(lab, link):
    shutil.copytree(RELEASED, lab.folder / "elsewhere")
    place = shutil.copytree(RELEASED, lab.folder / "all/run") / link
    place.rename(lab.folder / "replaced")
    place.symlink_to(lab.folder / "elsewhere" / link)
    remove_all(lab)
    assert (files_in(lab.folder / "elsewhere"), place.is_symlink()) == (files_in(RELEASED), True)


def test_a_run_among_the_users_files_leaves_them_alone_and_every_command_reads_it(lab):
    put(lab.run_folder, THEIRS)
    os.mkfifo(lab.run_folder / "incidents/pipe.json")
    job = lab.watch(lab.script("train(); wait_to_be_watched(); 1 / 0"), "--job-id", "7")
    wait_until(lambda: snapshots.snapshots_of(lab.run_folder))
    assert lab.cli("status", "run").returncode == 0
    lab.say_enough()
    assert job.wait(60) == 1
    assert (lab.run_folder / "incidents/004-crash.json").exists()
    for command, expected in [("report", "ZeroDivision"), ("status", "status 1"), ("replay", "1 incident")]:
        done = lab.cli(command, "run")
        assert (done.returncode, done.stderr, expected in done.stdout) == (0, "", True), command
    assert lab.cli("runs", ".").stdout.endswith("; crash\n")
    assert files_in(lab.run_folder).items() >= THEIRS.items()


def test_a_damaged_incident_is_reported_as_damaged(lab):
    shutil.copytree(RELEASED, lab.run_folder)
    (lab.run_folder / "incidents/001-stall.json").write_text("\0\0")
    assert_one_line(lab.cli("report", "run"), 2, "damaged")


def test_the_watchers_of_a_job_write_over_their_own_files_only(tmp_path):
    put(tmp_path, {"peers/7/stop": "never", "peers/8/bulletin": "news", "script": ""})
    (tmp_path / "peers/7/a.digest").symlink_to(tmp_path / "script")
    files = PeerFiles.of_job(tmp_path, "7")
    for write in (
        lambda: files.write_stop_order(StopOrder("a", "stall", "1")),
        lambda: files.write_digest("a", Digest("a")),
    ):
        with pytest.raises(OSError):
            write()
    assert [(tmp_path / name).read_text() for name in ("peers/7/stop", "script")] == ["never", ""]
    assert jobs_in(tmp_path) == []


@pytest.mark.parametrize("file_type", ["file", "link", "folder"])
def test_the_users_own_latest_is_kept_and_the_latest_run_is_still_found(lab, file_type):
    put(lab.folder, {"trainwatch-runs/.gitignore": "mine\n", "trainwatch-runs/best/model.pt": "weights"})
    latest = lab.folder / "trainwatch-runs/latest"
    {"file": latest.touch, "link": lambda: latest.symlink_to("best"), "folder": latest.mkdir}[file_type]()
    before = latest.lstat().st_ino
    lab.cli("run", "--", "false")
    assert (latest.lstat().st_ino, lab.read("trainwatch-runs/.gitignore")) == (before, "mine\n")
    assert len(os.listdir(latest.parent)) == 4
    assert lab.cli("report").stdout.startswith("CRASH")


def test_the_latest_link_moves_to_each_new_run(lab):
    for job in "ab":
        lab.cli("run", "--job-id", job, "--", "true")
    assert os.readlink(lab.folder / "trainwatch-runs/latest") == "b"


def test_the_state_folder_is_pruned_of_our_files_only(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(runs, "COMMANDS_KEPT", 1)
    root, started = tmp_path / "trainwatch", records.Started("run", 1, ["old.py"], {})
    runs.RunStore(started, "old").keep(RunSummary(unix_time=0, pace=StepStats(1.0)))
    (old,) = root.glob("runs/*")
    theirs = {f"runs/{old.name}/notes.json": "{}", "runs/mine/a.json": "{}", "running/list.json": "{}"}
    put(root, theirs)
    for path in root.rglob("*"):
        os.utime(path, (0, 0))
    store = runs.RunStore(records.Started("run", 1, ["new.py"], {}), "new")
    assert store.unfinished() == []
    store.keep(RunSummary(unix_time=0, pace=StepStats(1.0)))
    assert files_in(root).items() >= theirs.items()
    assert (os.listdir(old), len(files_in(root))) == (["notes.json"], len(theirs) + 2)


def test_metrics_do_not_replace_a_file_of_the_users(lab):
    put(lab.folder, {"node.prom": "node_load1 0.5\n"})
    job = lab.watch(lab.script("wait_to_be_watched()"), *settings("metrics.file=node.prom"))
    lab.wait_for("cannot write node.prom")
    lab.say_enough()
    assert (job.wait(60), lab.read("node.prom")) == (0, "node_load1 0.5\n")


@pytest.mark.parametrize(
    "output", ["train.py", "notes.md", "link", "other/incidents/001-stall.json", "run/recording/001-host/status.json"]
)
def test_a_report_is_not_written_over_a_file_that_is_not_a_report(lab, output):
    put(lab.folder, {"train.py": "import trainwatch\n", "notes.md": "## Notes\n", "a.log": "step 1 loss 0.5\n"})
    for name in ("run", "other"):
        shutil.copytree(RELEASED, lab.folder / name)
    os.link(lab.run_folder / "incidents/001-stall.json", lab.folder / "link")
    before = files_in(lab.folder)
    assert_one_line(lab.cli("report", "run", "-o", output), 2, "would overwrite")
    if output != "link":
        assert_one_line(lab.cli("scan", "a.log", "-o", output), 2, "would overwrite")
    assert files_in(lab.folder) == before


@pytest.mark.parametrize("ending", ["txt", "md", "html", "json"])
def test_a_report_replaces_an_earlier_one(lab, ending):
    put(lab.folder, {"a.log": "step 1 loss 0.5\n", f"out.{ending}": ""})
    incident = json.loads((RELEASED / "incidents/001-stall.json").read_text())
    put(lab.folder, {"b.json": json.dumps(incident | {"kind": "gpu_idle", "cause": "unknown"})})
    written = []
    for command in [("scan", "a.log"), ("report", "b.json"), ("report", RELEASED, "b.json"), ("scan", "a.log")]:
        assert lab.cli(*command, "-o", f"out.{ending}").stderr == ""
        written.append(lab.read(f"out.{ending}"))
    assert len(set(written)) == 3
