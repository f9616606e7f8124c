"""The watchers of one job leave one incident file for each root cause."""

import pytest

from trainwatch.cluster.dedupe import STALL_ORDER, explains_better, have_same_root_cause
from trainwatch.model.incident import Culprit, Incident, JobFacts
from trainwatch.model.kinds import KINDS, KindSpec
from trainwatch.store.incidents import IncidentFiles


def incident_of(watcher, kind, cause, has_ranks_elsewhere=True, **fields):
    job = JobFacts(job_id="7", watcher=watcher, has_ranks_elsewhere=has_ranks_elsewhere)
    return Incident(kind=kind, cause=cause, confidence="high", headline=watcher, job=job, **fields)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (incident_of("a", "stall", "polling"), incident_of("b", "stall", "deadlock"), ["b"]),
        (incident_of("a", "stall", "deadlock"), incident_of("b", "stall", "polling"), ["a"]),
        (incident_of("a", "crash", "exception", is_secondhand=True), incident_of("b", "crash", "killed"), ["b"]),
        (incident_of("a", "stall", "deadlock"), incident_of("b", "crash", "exception", is_secondhand=True), ["a"]),
        (incident_of("a", "stall", "deadlock", status="resolved"), incident_of("b", "stall", "deadlock"), ["a", "b"]),
        (incident_of("a", "stall", "deadlock", False), incident_of("b", "stall", "polling", False), ["a", "b"]),
        (*(incident_of(name, "gpu_fault", "xid", culprit=Culprit(gpu_uuid=name)) for name in "ab"), ["a", "b"]),
        (*(incident_of(name, "memory_growth", "heap") for name in "ab"), ["a"]),
    ],
    ids=["better", "worse", "root crash", "consequence", "later", "sweep", "two GPUs", "one leak"],
)
def test_one_incident_for_each_root_cause(tmp_path, first, second, expected):
    a, b = IncidentFiles(tmp_path, "7"), IncidentFiles(tmp_path, "7")
    for files, incident in [(a, first), (b, second), (a, first)]:
        files.write(1, incident)
    assert [incident.headline for incident in a.of_this_attempt().values()] == expected


def test_nothing_is_merged_into_an_incident_of_an_earlier_attempt(tmp_path):
    IncidentFiles(tmp_path, "7").write(1, incident_of("a", "crash", "exception"))
    files = IncidentFiles(tmp_path, "7")
    files.note_earlier_attempts()
    assert files.write(1, incident_of("b", "crash", "exception")).path.name == "002-crash.json"


def test_every_stall_cause_has_one_place_in_the_order_of_blame():
    assert sorted(STALL_ORDER) == sorted(KINDS["stall"].causes)


@pytest.mark.parametrize("is_job_wide", [True, False])
def test_a_new_kind_needs_only_its_entry_in_kinds(monkeypatch, is_job_wide):
    monkeypatch.setitem(KINDS, "drift", KindSpec(("deep", "shallow"), is_job_wide=is_job_wide))
    deep, shallow = incident_of("a", "drift", "deep"), incident_of("b", "drift", "shallow")
    assert have_same_root_cause(deep, shallow) == is_job_wide
    assert explains_better(deep, shallow) == is_job_wide
    assert not explains_better(shallow, deep)
