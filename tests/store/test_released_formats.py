"""What each release stored must open, whole, in every later one. The files in tests/stored are never changed."""

import gzip
import json

import msgspec
import pytest
import yaml
from support import TESTS

from trainwatch.model import codec
from trainwatch.model.step_stats import RunSummary
from trainwatch.store.code import read_code
from trainwatch.store.incidents import incidents_of, read_incident
from trainwatch.store.known_runs import KnownRun
from trainwatch.store.recording import recordings_of
from trainwatch.store.segments import read_manifest
from trainwatch.store.snapshots import snapshots_of
from trainwatch.watch.replay import replay

pytestmark = pytest.mark.parametrize("release", sorted((TESTS / "stored").iterdir()), ids=lambda path: path.name)


def holds(read, stored):
    """Decides whether all that was stored was also read. Fields may have been added since."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) >= len(stored) and all(map(holds, read, stored))
    return read == stored


def is_whole(value, text):
    return holds(json.loads(codec.encode(value)), json.loads(text))


def assert_records_are_whole(folder):
    lines = (folder / "journal.jsonl").read_bytes() + gzip.decompress(next(folder.glob("samples-*")).read_bytes())
    assert all(is_whole(codec.decode_record(line), line) for line in lines.splitlines())


def test_the_incident_and_the_snapshot_are_read_whole_and_can_be_reported(release, lab):
    (file,), (snapshot,) = incidents_of(release / "run"), snapshots_of(release / "run")
    assert is_whole(read_incident(file)[0], file.read_text())
    assert is_whole(snapshot, next(release.rglob("status.json")).read_text())
    function = json.loads(file.read_text())["culprit"]["function"]
    for form in ("text", "markdown", "html"):
        assert function in lab.cli("report", "--format", form, release / "run").stdout


def test_the_recording_is_read_whole_and_replays_to_its_incident(release):
    (folder,) = recordings_of(release / "run")
    assert_records_are_whole(folder)
    assert {effect.incident.cause for effect in replay(folder)} == {"busy_loop"}


def test_the_run_of_each_kind_of_incident_is_read_whole(release, lab):
    for run in release.glob("run*"):
        incidents = {file: read_incident(file)[0] for file in incidents_of(run)}
        assert incidents and all(is_whole(incident, file.read_text()) for file, incident in incidents.items())
        assert is_whole(snapshots_of(run)[0], next(run.rglob("status.json")).read_text())
        assert_records_are_whole(*recordings_of(run))
        assert lab.cli("report", "--format", "html", run).returncode == 0
    # Release 0.1.0 wrote none of these.
    for file in release.rglob("code.json.gz"):
        assert read_code(file.parent) == json.loads(gzip.decompress(file.read_bytes()))["code"]
    for file in release.rglob("manifest.json"):
        assert is_whole(read_manifest(file.parent), file.read_text())
    for file in release.glob("known-run.json"):
        assert is_whole(msgspec.json.decode(file.read_text(), type=KnownRun), file.read_text())


def test_the_config_keeps_its_values(release, lab):
    printed = lab.cli("config", "--config", release / "config.yaml").stdout
    assert holds(yaml.safe_load(printed), yaml.safe_load((release / "config.yaml").read_text()))


def test_the_run_history_is_read_whole(release):
    text = (release / "history.json").read_text()
    assert is_whole(msgspec.json.decode(text, type=RunSummary), text)
