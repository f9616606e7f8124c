"""Tests that input that is too large or too deep is refused at once, under a cap on memory and CPU time."""

import gzip
import json
import resource
import shutil

import pytest
from support import TESTS, assert_one_line

STORED = TESTS / "stored/0.1.0"
INCIDENT = '{"format": 1, "kind": "stall", "cause": "unknown", "confidence": "low", "headline": "It hangs", "more": %s}'
MEMORY_BYTES = 500 * 10**6
CPU_S = 20


def capped(lab, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))

    return lab.cli(*arguments, preexec_fn=cap)


def doubling_aliases():
    lists = ["&a0 [x, x]", *(f"&a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))]
    return f"mute: [{', '.join(lists)}]"


CONFIGS = {
    "large": ("# " + "x" * 100_000, "over 100 kB"),
    "deep lists": ("mute: " + "[" * 45_000 + "]" * 45_000, "nested over 20 deep"),
    "deep mappings": ("".join(f"{' ' * n}a:\n" for n in range(21)), "nested over 20 deep"),
    "aliases that double": (doubling_aliases(), "unknown kind or cause"),
    "an alias in itself": ("stall: &a {stall: *a}", "not valid YAML"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_past_a_limit_is_refused(lab, name):
    text, part = CONFIGS[name]
    (lab.folder / "c.yaml").write_text(text)
    assert_one_line(capped(lab, "run", "--config", "c.yaml", "--", "true"), 125, "c.yaml", part)


def test_a_config_just_within_the_limits_loads(lab):
    (lab.folder / "c.yaml").write_text("# a remark\n" * 9000 + "stall: {after: 77s}\nmute: [loss]")
    assert "after: 77s" in capped(lab, "config", "--config", "c.yaml").stdout


@pytest.mark.parametrize("command", [["config", "--config"], ["report"]])
def test_an_endless_file_is_refused(lab, command):
    assert_one_line(capped(lab, *command, "/dev/zero"), 2, "/dev/zero is over")


@pytest.mark.parametrize(("depth", "is_refused"), [(50, False), (51, True), (900, True), (10**6, True)])
def test_an_incident_is_refused_only_if_nested_too_deep(lab, depth, is_refused):
    (lab.folder / "i.json").write_text(INCIDENT % ("[" * depth + "]" * depth))
    done = capped(lab, "report", "--anonymize", "--format", "json", "i.json")
    if is_refused:
        assert_one_line(done, 2, "nested over 50 deep")
    else:
        assert json.loads(done.stdout)["headline"] == "It hangs"


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_the_largest_incident_is_shown(lab, form):
    incident = json.loads(INCIDENT % 0) | {"output": ["step 1 loss 0.5 " * 60] * 10_000}
    (lab.folder / "i.json").write_text(json.dumps(incident))
    assert "It hangs" in capped(lab, "report", "--format", form, "i.json").stdout


def gigabyte_with_no_line_end():
    return gzip.compress(b"x" * 10**7) * 100


@pytest.mark.slow
def test_a_recording_with_an_endless_line_loses_only_that_line(lab):
    shutil.copytree(next(STORED.rglob("recording")).parent, lab.run_folder)
    whole = capped(lab, "replay", "run").stdout
    (next(lab.run_folder.glob("recording/*")) / "samples-000000.jsonl.gz").write_bytes(gigabyte_with_no_line_end())
    assert capped(lab, "replay", "run").stdout == whole
    assert "1 incident" in whole


def test_a_log_with_an_endless_line_keeps_its_end(lab):
    crash = b'Traceback (most recent call last):\n  File "/job/a.py", line 1, in <module>\nValueError: at the end\n'
    (lab.folder / "log.gz").write_bytes(gigabyte_with_no_line_end() + gzip.compress(b" " + crash))
    assert "ValueError: at the end" in capped(lab, "scan", "log.gz").stdout
