"""`runs` shows enough of each run's arguments to tell the runs of one script apart."""

from trainwatch.cli.runs import runs
from trainwatch.model.incident import JobFacts
from trainwatch.model.snapshot import Snapshot
from trainwatch.store.snapshots import write_snapshot


def test_runs_that_differ_only_in_a_long_path_are_told_apart(tmp_path, capfd):
    for number, size in enumerate(["small", "large"]):
        recording = tmp_path / f"{number}/recording/001-host"
        recording.mkdir(parents=True)
        (recording / "journal.jsonl").touch()
        job = JobFacts(["python", "train.py", f"--config=/data/projects/sentiment/configs/{size}.yaml"])
        write_snapshot(recording, Snapshot(job=job, ending="exited with status 0", exit_status=0))
    runs.main([str(tmp_path)], standalone_mode=False)
    shown = capfd.readouterr().out
    assert (shown.count("--config="), shown.count("/small.yaml"), shown.count("/large.yaml")) == (2, 1, 1)
