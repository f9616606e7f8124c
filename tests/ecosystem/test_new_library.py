"""One new file, and no other change, teaches trainwatch a library's waits and errors."""

import sys

import pytest
from simulation import MAIN, SITE, Simulation, Source, running, waiting

from trainwatch.config.settings import Settings
from trainwatch.ecosystem import libraries
from trainwatch.model.stacks import Frame
from trainwatch.parse.profile import hotspots_in
from trainwatch.sensors import logfile
from trainwatch.watch.scan import scan

FILE = r"""
from trainwatch.ecosystem import signatures
from trainwatch.ecosystem.signatures import Signature
from trainwatch.ecosystem.software import Software
from trainwatch.ecosystem.tags import Tag

SOFTWARE = Software(
    "quokka",
    frames={
        Tag.REMOTE_WAIT: (r"/quokka/api\.py:fetch$",),
        Tag.QUEUE_GET: (r"/quokka/api\.py:take$",),
        Tag.COLLECTIVE: (r"/quokka/api\.py:average$",),
        Tag.LOADER | Tag.LOADER_PROCESS_WAIT: (r"/quokka/api\.py:next_batch$",),
    },
    line_prefixes=(r"<quokka (\d+)> ",),
    errors={
        r"pouch \d+ is full": signatures.GPU_OUT_OF_MEMORY,
        r"ring is broken": Signature("exception", "Restart the ring."),
        r"quokkad: lease \d+ has expired": signatures.TIME_LIMIT,
    },
)
"""
TRAIN = Source(
    "train.py",
    """
    def train(steps):
        for step in range(steps):
            result = call_quokka()
            loss.backward()
    """,
)


def forget_the_catalog():
    for name, module in list(sys.modules.items()):
        if name.startswith(("trainwatch.ecosystem", "trainwatch.parse")):
            for function in vars(module).values():
                if hasattr(function, "cache_clear"):
                    function.cache_clear()


@pytest.fixture(autouse=True)
def quokka(tmp_path, monkeypatch):
    (tmp_path / "quokka.py").write_text(FILE)
    monkeypatch.setattr(libraries, "__path__", [*libraries.__path__, str(tmp_path)])
    forget_the_catalog()
    yield
    sys.modules.pop(f"{libraries.__name__}.quokka", None)
    forget_the_catalog()


@pytest.mark.parametrize(
    ("function", "cause", "reason"),
    [
        ("fetch", "unknown", "for a result from processes that cannot be seen"),
        ("take", "deadlock", "a queue that nothing fills"),
        ("average", "unknown", "other ranks"),
        ("next_batch", "deadlock", "no worker is running"),
        ("untagged", "unknown", "what it waits for cannot be seen"),
    ],
)
def test_its_waits_explain_a_stall(function, cause, reason):
    simulation = Simulation()
    for step in range(1, 31):
        simulation.prints(f"step {step} loss 0.5")
        simulation.passes(2, lambda step=step: [running(MAIN, TRAIN.at("backward", "train", step=step))])
    frames = [TRAIN.at("call_quokka", "train", step=31), Frame(f"{SITE}/quokka/api.py", function, 7)]
    simulation.passes(2000, lambda: [waiting(MAIN, "futex", *frames, timed=False)])
    ((_, incident),) = simulation.opened
    assert incident.cause == cause
    assert reason in " ".join(incident.evidence)


@pytest.mark.parametrize(
    ("function", "activity"),
    [("fetch", "queue"), ("take", "queue"), ("average", "collective"), ("next_batch", "loader"), ("untagged", "")],
)
def test_its_waits_explain_a_profile(function, activity):
    (hotspot,) = hotspots_in(f"<module> (train.py:3);{function} ({SITE}/quokka/api.py:7) 100", "/job")
    assert hotspot.activity == activity


def incident_in(log, tmp_path):
    (tmp_path / "job.log").write_text(log)
    (incident,) = scan([logfile.LogFile(str(tmp_path / "job.log"))], Settings(), lambda _: None).incidents
    return incident


@pytest.mark.parametrize(
    ("error", "cause", "advice"),
    [
        ("pouch 3 is full", "gpu_oom", "batch size"),
        ("NCCL error: the ring is broken", "exception", "Restart the ring."),
        ("the ring is broken: No space left on device", "disk_full", "Free some space"),
    ],
)
def test_its_errors_explain_a_crash_in_the_order_of_their_priority(tmp_path, error, cause, advice):
    lines = [
        "Traceback (most recent call last):",
        '  File "/job/train.py", line 3, in <module>',
        f"RuntimeError: {error}",
    ]
    incident = incident_in("".join(f"<quokka 2> {line}\n" for line in lines), tmp_path)
    assert (incident.cause, incident.culprit.rank) == (cause, 2)
    assert advice in incident.advice[0]


def test_its_one_line_report_is_found_in_a_log_that_is_skimmed(tmp_path, monkeypatch):
    monkeypatch.setattr(logfile, "BLOCK_BYTES", 40_000)
    filler = "still working\n" * 30_000
    assert incident_in(f"{filler}quokkad: lease 7 has expired\n{filler}", tmp_path).cause == "killed"
