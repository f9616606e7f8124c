"""A report's headline names the job, the host, the date and how it ended."""

import re

import msgspec
import pytest
from msgspec.structs import replace

from trainwatch.cli.overwriting import check_output
from trainwatch.cli.report import report
from trainwatch.model import codec
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.model.snapshot import BlindSpot, Snapshot
from trainwatch.report.headline import job_name
from trainwatch.store.snapshots import write_snapshot

JOB = JobFacts(["torchrun", "--nproc-per-node=2", "src/finetune.py"], host="gpu-17", user="mira", mode="run")
ENDED = Snapshot(job=JOB, started_at="2026-03-01T10:00:07+00:00", elapsed_s=9000, ending="exited with status 0")
STALL = Incident(kind="stall", cause="deadlock", confidence="high", headline="It hangs", job=JOB)
WHEN = "2026-03-01 10:00 UTC"


def store(run, snapshots, incidents=()):
    for number, snapshot in enumerate(snapshots, 1):
        recording = run / f"recording/{number:03}-host"
        recording.mkdir(parents=True)
        (recording / "journal.jsonl").touch()
        write_snapshot(recording, snapshot)
    (run / "incidents").mkdir()
    for number, incident in enumerate(incidents, 1):
        (run / f"incidents/{number:03}-{incident.kind}.json").write_bytes(codec.encode(incident))
    return str(run)


@pytest.fixture
def shown(tmp_path):
    def shown(extension, *arguments):
        output = tmp_path / f"report.{extension}"
        report.main(["-o", str(output), *arguments], standalone_mode=False)
        check_output(output)
        return output.read_text()

    return shown


@pytest.mark.parametrize(
    ("incidents", "verdict"),
    [
        ([], "No incidents"),
        ([STALL], "STALL incident"),
        (
            [replace(STALL, kind="bottleneck"), replace(STALL, status="resolved")],
            "STALL (resolved), BOTTLENECK (advice)",
        ),
    ],
)
def test_every_format_begins_with_the_headline(tmp_path, shown, incidents, verdict):
    run = store(tmp_path / "7", [ENDED], incidents)
    headline = f"{verdict} in finetune.py on gpu-17, {WHEN}: it exited with status 0 after 2.5 h"
    assert shown("txt", run).startswith(f"{headline}\n")
    assert shown("md", run).startswith(f"## {headline}\n")
    page = shown("html", run)
    assert f"<title>trainwatch: {headline}</title>" in page
    assert re.sub("<.*?>", "", re.search("<h1>.*</h1>", page)[0]) == headline


def test_of_many_nodes_the_one_that_failed_says_how_the_job_ended(tmp_path, shown):
    nodes = [replace(ENDED, attempt="a", job=replace(JOB, host=f"n{n}", job_id="7", watcher=f"w{n}")) for n in range(5)]
    nodes[3] = replace(nodes[3], ending="was ended by SIGKILL", exit_status=-9, elapsed_s=600)
    text = shown("txt", store(tmp_path / "7", nodes), "--format", "text")
    assert f"in finetune.py on n0, n1 and 3 more, {WHEN}: it was ended by SIGKILL after 10 min\n" in text


def test_a_folder_that_was_used_again_is_headed_by_its_latest_start(tmp_path, shown):
    again = replace(ENDED, started_at="2026-03-02T08:30:00+00:00", ending="exited with status 3", restarts=1)
    first_line = shown("txt", store(tmp_path / "7", [ENDED, again])).partition("\n")[0]
    assert first_line.endswith("2026-03-02 08:30 UTC: it exited with status 3 after 2.5 h, in restart 1")


def test_under_attach_the_time_is_that_of_the_watching_and_what_was_not_seen_is_said(tmp_path, shown):
    attached = replace(ENDED, job=replace(JOB, mode="attach"), ending="ended", blind_spot=BlindSpot(["loss"], "", ""))
    assert ": it ended after 2.5 h of watching\nBut no loss was seen.\n" in shown(
        "txt", store(tmp_path / "7", [attached])
    )


@pytest.mark.parametrize("extension", ["txt", "md", "html"])
def test_each_of_two_runs_has_its_name_its_incidents_and_its_environment(tmp_path, shown, monkeypatch, extension):
    monkeypatch.chdir(tmp_path)
    other = replace(JOB, command=["python", "other.py"])
    store(tmp_path / "mira-a", [ENDED])
    store(tmp_path / "secret-b", [replace(ENDED, job=other)], [replace(STALL, job=other)])
    text = shown(extension, "mira-a", "secret-b")
    in_order = [
        "No incidents in finetune.py (mira-a)",
        "src/finetune.py",
        "STALL incident in other.py (secret-b)",
        "It hangs",
    ]
    places = [text.rindex(phrase) for phrase in [*in_order, "python other.py"]]
    assert places == sorted(places)
    anonymous = shown(extension, "--anonymize", "mira-a", "secret-b")
    assert re.search(r"STALL incident in other.py \(run 2\) on host\d", anonymous)
    assert not re.search("mira|secret|gpu-17", anonymous)


def test_an_unreadable_incident_is_not_called_none_even_when_anonymized(tmp_path, shown):
    run = store(tmp_path / "7", [ENDED], [STALL, STALL])
    for file in (tmp_path / "7/incidents").iterdir():
        file.write_text("{")
    assert shown("txt", "--anonymize", run).startswith("No incident could be read in finetune.py")


@pytest.mark.parametrize("extension", ["md", "html"])
def test_the_many_packages_that_a_framework_loads_are_folded(tmp_path, shown, extension):
    packages = {f"lib{n:02}": "1.0" for n in range(20)} | {"tensorflow-cpu": "2.22"}
    job = replace(JOB, packages=packages, packages_seen="imported")
    above, folded = shown(extension, store(tmp_path / "7", [replace(ENDED, job=job)])).split("20 more packages")
    assert ("tensorflow-cpu 2.22" in above, "lib00" in above, folded.count(" 1.0")) == (True, False, 20)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["sh", "-c", "ulimit -n 1024 && exec python src/train.py --fast"], "train.py"),
        (["bash", "scripts/run.sh", "configs/a.yaml"], "run.sh"),
        (["accelerate", "launch", "-m", "lab.train"], "lab.train"),
        (["python", "-c", "import train"], "python"),
    ],
)
def test_the_job_is_named_after_its_script(command, name):
    assert job_name(JobFacts(command)) == name


@pytest.mark.parametrize("extension", ["txt", "md", "html"])
def test_a_healthy_report_has_what_the_job_has_shown_and_one_figure_for_memory(tmp_path, shown, extension):
    now = replace(ENDED, ending=None, step=58, total_steps=300, remaining_s=231, learning_rate=3e-4, gradient_norm=1.25)
    now = replace(now, validation={"accuracy": 0.87}, memory_bytes=500_000_000, peak_memory_bytes=664_000_000)
    now = msgspec.convert(msgspec.to_builtins(now) | {"last_checkpoint": {"path": "out/50.pt", "age_s": 20}}, Snapshot)
    text = shown(extension, store(tmp_path / "7", [now]))
    phrases = ["58 of 300 (19%)", "3 min 51 s", "0.0003", "1.25", "accuracy 0.87", "out/50.pt, 20 s ago"]
    assert ([phrase for phrase in phrases if phrase not in text], re.findall(r"\d+ MB", text)) == ([], ["664 MB"])


@pytest.mark.parametrize("extension", ["txt", "md", "html", "json"])
def test_the_names_of_validation_metrics_are_anonymized_too(tmp_path, shown, extension):
    validation = {"eval_mira/reviews_f1": 0.75, "val/gpu-17/loss": 0.5, "val//home/noor/held-out": 0.25}
    run = store(tmp_path / "7", [replace(ENDED, validation=validation)])
    assert {"mira", "gpu-17", "noor"} <= set(re.findall("mira|gpu-17|noor", shown(extension, run)))
    anonymous = shown(extension, "--anonymize", run)
    assert not re.search("mira|gpu-17|noor", anonymous)
    assert re.search(r"eval.?_user\d/reviews.?_f1\W+0.75", anonymous)
