"""The life of an incident, driven by signals as a detector would yield them."""

import pytest
from msgspec.structs import replace

from trainwatch.config.settings import PRESETS
from trainwatch.detectors.context import new_incident
from trainwatch.detectors.protocol import NOT_YET, Changed, Cleared, Firing
from trainwatch.engine.tracker import IncidentTracker
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.effects import StopJob


class Bench:
    def __init__(self, **settings):
        started = records.Started("run", 1, ["python"], {})
        self.history = History(started, replace(PRESETS["default"], **settings))
        self.tracker = IncidentTracker(self.history)

    def fire(self, kind="stall", cause="deadlock", confidence="high", **options):
        def explain():
            return replace(new_incident(self.history, kind, cause, f"A {cause}"), confidence=confidence)

        return self.tracker.apply(Firing(kind, cause, explain, **options))

    def feed(self, record):
        self.tracker.begin_record()
        self.history.feed(record)
        return list(self.tracker.observe(record))


def events(effects):
    return ["stop" if isinstance(effect, StopJob) else effect.event for effect in effects]


def test_a_fault_that_goes_on_is_one_incident_until_it_is_cleared():
    bench = Bench()
    assert (events(bench.fire()), bench.fire()) == (["opened"], [])
    (resolved,) = bench.tracker.apply(Cleared(bench.tracker.get("stall"), "It went on."))
    assert (resolved.incident.status, resolved.incident.outcome) == ("resolved", ["It went on."])
    assert [effect.number for effect in bench.fire()] == [2]


def test_each_key_has_its_own_incident():
    bench = Bench()
    assert [effect.number for gpu in "aab" for effect in bench.fire("gpu_fault", "xid", key=gpu)] == [1, 2]


@pytest.mark.parametrize(("mute", "opens"), [("any", 0), ("stall", 0), ("stall.deadlock", 0), ("stall.polling", 1)])
def test_a_muted_fault_opens_nothing(mute, opens):
    assert len(Bench(mute=(mute,)).fire()) == opens


def test_a_revision_is_reported_again_under_the_same_number_and_a_change_is_not():
    bench = Bench()
    (first,) = bench.fire(cause="unknown")
    bench.feed(records.Tick(5.0, t=5.0))
    (revised,) = bench.fire(revises=True)
    assert (revised.event, revised.number, revised.incident.cause) == ("opened", 1, "deadlock")
    assert revised.incident.opened_at == first.incident.opened_at
    (changed,) = bench.tracker.apply(Changed(bench.tracker.get("stall"), {"step_s": 2.0}))
    assert (changed.event, changed.incident.step_s) == ("changed", 2.0)


@pytest.mark.parametrize(
    ("on", "fault", "stops"),
    [
        ({"stall": "stop"}, {}, True),
        ({"any": "restart"}, {}, True),
        ({}, {}, False),
        ({"any": "stop", "stall": "none"}, {}, False),
        ({"stall": "stop"}, {"confidence": "medium"}, False),
        ({"stall": "stop"}, {"act_from": 600.0}, False),
        ({"any": "stop"}, {"kind": "resource", "cause": "disk", "act_from": NOT_YET}, False),
        ({"any": "stop"}, {"kind": "slowdown", "cause": "code"}, False),
        ({"any": "stop"}, {"kind": "slowdown", "cause": "cpu_quota"}, True),
        ({"slowdown": "stop"}, {"kind": "slowdown", "cause": "code"}, True),
    ],
)
def test_the_job_is_stopped_only_at_the_recheck_and_only_as_asked(on, fault, stops):
    bench = Bench(on=on)
    (opened,) = bench.fire(**fault)
    assert ("check once more" in opened.job_note) is stops
    assert ("stop" in events(bench.fire(**fault))) is stops


def test_a_job_is_stopped_once_and_nothing_is_resolved_by_its_stopping():
    bench = Bench(on={"any": "stop"})
    signals = [{}, {"kind": "loss", "cause": "non_finite"}] * 3
    assert [event for fault in signals for event in events(bench.fire(**fault))].count("stop") == 1
    assert bench.tracker.apply(Cleared(bench.tracker.get("loss"), "It went on.")) == []


def test_after_ctrl_c_an_incident_is_shown_again_and_stops_nothing():
    bench = Bench(on={"any": "stop"})
    bench.fire()
    assert bench.feed(records.Interrupted(t=1.0)) == bench.fire() == []
    assert events(bench.feed(records.Tick(2.0, t=2.0))) == ["repeated"]


def test_a_later_incident_names_its_cause_and_restates_the_first_of_the_chain():
    bench = Bench()
    bench.fire("memory_growth", "heap")
    bench.fire("resource", "memory")
    (crash,) = bench.fire("crash", "oom_kill", job_is_over=True)
    assert crash.incident.caused_by == "002-resource"
    assert ["A heap" in line for line in crash.incident.marks.from_cause] == [True]


@pytest.mark.parametrize(("status", "expected"), [(1, ["changed", "stop"]), (0, ["changed"])])
def test_a_stalled_job_that_ends_with_an_error_is_acted_on(status, expected):
    bench = Bench(on={"stall": "restart"})
    bench.fire()
    assert events(bench.feed(records.Ended(status))) == expected
