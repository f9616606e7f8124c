"""Tests which open incidents may explain a crash, and what a later incident takes over from an earlier one."""

import pytest
from simulation import MAIN

from trainwatch.config.settings import Settings
from trainwatch.detectors import causality
from trainwatch.detectors.protocol import Firing
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.effects import Publish
from trainwatch.model.incident import Incident

XID = ("gpu_fault", "xid")
LEAK = ("memory_growth", "heap")
THREADS = ("resource", "threads")
CUDA_ERROR = "RuntimeError: CUDA error: unspecified launch failure"


def traceback(error, source="main()"):
    return ["Traceback (most recent call last):", '  File "/job/train.py", line 7, in <module>', f"    {source}", error]


def dump(error, function):
    frame = f'  File "/job/train.py", line 7 in {function}'
    return [f"Fatal Python error: {error}", "", "Current thread 0x01 (most recent call first):", frame, ""]


def incident_of(kind, cause):
    return Incident(kind=kind, cause=cause, confidence="high", headline="It began here", advice=["Fix that."])


def engine_with_open(kind, cause):
    engine = Engine(records.Started("run", MAIN, ["python", "train.py"], {}), Settings())
    engine._tracker.apply(Firing(kind, cause, lambda: incident_of(kind, cause), key="earlier"))
    return engine


def crash_in(effects):
    opened = [effect.incident for effect in effects if isinstance(effect, Publish) and effect.event == "opened"]
    (crash,) = [incident for incident in opened if incident.kind == "crash"]
    return crash


CASES = {
    "a CUDA error": (XID, traceback(CUDA_ERROR), 1, True),
    "a CUDA error on an error's second line": (XID, [*traceback("RuntimeError: it failed:"), "CUDA error"], 1, True),
    "an abort with no message": (XID, [], -6, True),
    "an NCCL error as the last line": (XID, ["NCCL failure in all_reduce"], 1, True),
    "a MemoryError": (LEAK, traceback("MemoryError"), 1, True),
    "an abort for lack of memory": (LEAK, ["  what():  std::bad_alloc"], -6, True),
    "a thread that cannot start": (THREADS, traceback("RuntimeError: can't start new thread"), 1, True),
    "an ordinary error": (XID, traceback("KeyError: 'label'"), 1, False),
    "an ordinary error in a line about CUDA": (XID, traceback("KeyError: 'label'", "use(CUDA)"), 1, False),
    "a segfault in a function named after CUDA": (XID, dump("Segmentation fault", "check_CUDA"), -11, False),
    "an abort that gives another reason": (XID, ["  what():  std::bad_alloc"], -6, False),
    "a CUDA error during a leak": (LEAK, traceback(CUDA_ERROR), 1, False),
    "a GPU that ran out of memory": (XID, traceback("RuntimeError: CUDA out of memory."), 1, False),
}


@pytest.mark.parametrize("name", CASES)
def test_an_open_incident_explains_a_crash_only_if_the_error_is_about_the_same_thing(name):
    (kind, cause), lines, status, is_explained = CASES[name]
    engine = engine_with_open(kind, cause)
    engine.feed(records.Output("stderr", lines))
    assert crash_in(engine.feed(records.Ended(status))).caused_by == (f"001-{kind}" if is_explained else None)


@pytest.mark.parametrize(
    ("earlier", "is_included"),
    [(XID, True), (LEAK, True), (THREADS, True), (("gpu_fault", "thermal"), False), (("loss", "non_finite"), False)],
)
def test_a_later_incident_takes_over_the_advice_of_a_shortage_or_a_gpu_error(earlier, is_included):
    later = Incident(kind="crash", cause="exception", confidence="high", headline="The job failed")
    causality.include_earlier(later, incident_of(*earlier), seconds_between=300)
    expected = ["The likely cause is another incident, reported 5 min earlier: It began here."] if is_included else []
    assert (later.evidence, later.marks.from_cause) == (expected, expected)
    assert later.advice == (["Fix that."] if is_included else [])
