"""Replays the recordings of the scenarios through today's engine. `scripts/record-scenarios` makes them.

Beside each recording, incidents.txt says which incidents open and resolve, when, and with which culprit. After a change
that is meant to alter those, refresh the files with UPDATE_GOLDEN=1 and read the difference.
"""

import os

import msgspec
import pytest
import yaml
from scoring import judge
from support import TESTS

from trainwatch.engine.engine import Engine
from trainwatch.store.recording import read_recording, recordings_of
from trainwatch.watch.replay import published, recorded_settings, replay


def events_of(run):
    recording = recordings_of(run)[0]
    started, records = read_recording(recording)
    engine = Engine(started, recorded_settings(started, recording))
    return [(record.t, event) for record in records for event in published(engine.feed(record))]


def as_line(t, event):
    incident, culprit = event.incident, event.incident.culprit
    facts = {"confidence": incident.confidence, "caused_by": incident.caused_by}
    for name in ("role", "rank", "pid", "file", "line", "function", "package", "operator", "variable", "gpu"):
        facts[name] = getattr(culprit, name, None)
    known = " ".join(f"{name}={value}" for name, value in facts.items() if value is not None)
    return f"{t:.2f} s {event.event} {event.number} {incident.kind}.{incident.cause} {known}\n"


@pytest.mark.parametrize("run", sorted(TESTS.glob("recordings/*/*/")), ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_scenario_gets_the_right_incidents_at_the_same_times(run):
    events = events_of(run)
    case = yaml.safe_load((TESTS / "scenarios" / run.name / "case.yaml").read_text())
    incidents = {event.number: msgspec.to_builtins(event.incident) for _, event in events}
    assert judge(run.name, case, list(incidents.values())).faults == []

    golden = run / "incidents.txt"
    lines = "".join(as_line(t, event) for t, event in events if event.event in ("opened", "resolved"))
    if os.environ.get("UPDATE_GOLDEN") and lines:
        golden.write_text(lines)
    assert lines == (golden.read_text() if case.get("expect") else "")


def test_every_scenario_has_a_recording():
    scenarios = {case.parent.name for case in TESTS.glob("scenarios/*/case.yaml")}
    assert scenarios == {run.name for run in TESTS.glob("recordings/run/*/")}


@pytest.mark.parametrize("run", sorted(TESTS.glob("busy-recordings/*/")), ids=lambda run: run.name)
def test_a_healthy_job_on_an_overloaded_machine_gets_no_incident(run):
    assert list(replay(recordings_of(run)[0])) == []
