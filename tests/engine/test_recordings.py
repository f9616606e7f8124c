"""Recordings of the scenarios, judged again by today's engine. `scripts/record-scenarios` makes them."""

import msgspec
import pytest
import yaml
from support import TESTS
from verdicts import judge

from trainwatch.store.recording import recordings_of
from trainwatch.watch.replay import replay


@pytest.mark.parametrize("run", sorted(TESTS.glob("recordings/*/*/")), ids=lambda run: f"{run.parent.name}/{run.name}")
def test_the_verdict_is_right(run):
    case = yaml.safe_load((TESTS / "scenarios" / run.name / "case.yaml").read_text())
    incidents = {each.number: msgspec.to_builtins(each.incident) for each in replay(recordings_of(run)[0])}
    assert judge(run.name, case, list(incidents.values())).faults == []
    assert all(each["status"] == "open" for each in incidents.values())


@pytest.mark.parametrize("run", sorted(TESTS.glob("busy-recordings/*/")), ids=lambda run: run.name)
def test_a_healthy_job_on_an_overloaded_machine_raises_no_alarm(run):
    assert list(replay(recordings_of(run)[0])) == []
