"""Tests every report format on real, hostile, huge and damaged incidents. test_golden.py checks the exact text."""

import html.parser
import json
import os
import random
import re
import subprocess
import sys

import jsonschema
import msgspec
import pytest
from markdown_it import MarkdownIt
from support import TESTS, TRAINWATCH, Terminal

from trainwatch.cli.report_writer import ReportWriter
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.report.anonymous import anonymized
from trainwatch.store.recording import recordings_of
from trainwatch.watch.replay import replay

ROOT = TESTS.parent
SCHEMA = json.loads((ROOT / "docs/incident.schema.json").read_text())
HOSTILE = (
    "</pre></details><script>alert(1)</script> ``` `x` [a](http://e) ![i](http://e) @all #12 *b* <b>\x1b[2J\n# h \u202e"
)
HARMLESS_TAGS = {"h2", "h3", "p", "ul", "li", "strong", "code", "pre", "details", "summary"}


def replayed(name):
    events = replay(recordings_of(ROOT / "tests/recordings/run" / name)[0])
    latest = {event.number: event.incident for event in events}
    return [json.loads(codec.encode(incident)) for incident in latest.values()]


@pytest.fixture(scope="module")
def stall():
    return replayed("crop-never-found")[0]


@pytest.fixture
def shown(tmp_path):
    def shown(form, *incidents):
        names = [("", f"{number:03}-{incident['kind']}") for number, incident in enumerate(incidents, 1)]
        (tmp_path / "report").unlink(missing_ok=True)
        ReportWriter(form, tmp_path / "report", anonymize=False).write({"incidents": incidents}, names)
        return (tmp_path / "report").read_text()

    return shown


def with_every_text(value, text, key=""):
    if isinstance(value, dict):
        return {name: with_every_text(child, text, name) for name, child in value.items()}
    if isinstance(value, list):
        return [with_every_text(child, text) for child in value]
    return text if isinstance(value, str) and key not in ("confidence", "status") else value


def tags_in(page):
    found, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


@pytest.mark.job
def test_the_schema_is_up_to_date():
    assert json.loads(subprocess.check_output([sys.executable, ROOT / "scripts/schema"])) == SCHEMA


def test_real_incidents_fit_the_schema(stall):
    names = ["ctc-loss-nan", "decoder-segfault", "feature-cache-grows", "weak-power-supply", "ranks-uneven-batches"]
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for incident in [stall, *(other for name in names for other in replayed(name))]:
        validator.validate(incident)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stall | {"cause": "heap"}, SCHEMA)


def test_the_jobs_text_cannot_inject_markup_or_control_characters(shown, stall):
    incident = with_every_text(stall, HOSTILE)
    as_markdown = MarkdownIt("commonmark").render(shown("markdown", incident))
    assert {tag for tag, _ in tags_in(as_markdown)} <= HARMLESS_TAGS
    assert "@all" not in re.sub(r"(?s)<code.*?</code>", "", as_markdown)
    page = shown("html", incident)
    assert not {tag for tag, _ in tags_in(page)} & {"script", "img", "link", "iframe"}
    assert "&lt;script&gt;" in page
    for text in (page, as_markdown, shown("text", incident)):
        assert not re.search("[\x1b\u202e]|(?m:^# h)", text)


def test_a_huge_run_stays_within_the_size_limits(shown, stall):
    huge = with_every_text(stall, "<&>`" * 1000) | {"output": ["x" * 2000] * 200, "stacks": stall["stacks"] * 40}
    assert len(shown("markdown", *[huge] * 30)) < 30_000
    assert len(shown("html", *[huge] * 30).encode()) < 2 * 10**6
    assert "left out" in shown("markdown", *[stall] * 30)


def test_open_incidents_come_first_and_a_chain_does_not_repeat_advice(shown, stall):
    resolved = stall | {"status": "resolved", "headline": "Long ago", "advice": []}
    crash = stall | {"kind": "crash", "caused_by": "002-stall", "headline": "It died"}
    text = shown("text", resolved, stall, crash)
    assert text.split("\n\n")[1] == f"STALL  {stall['headline']}\nSTALL  Long ago (resolved)"
    assert ("then CRASH  It died" in text, text.count(stall["advice"][0])) == (True, 1)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_incident_is_shown_or_refused(shown, stall, seed):
    odd, chance = [None, -1, 0, 1e308, -1e308, 10**18, "", "nan", [], {}, True, 1e-320], random.Random(seed)

    def damaged(value):
        if isinstance(value, dict | list) and value and chance.random() < 0.9:
            key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value = value.copy()
            value[key] = damaged(value[key])
            return value
        return chance.choice(odd)

    outcomes = set()
    for _ in range(40):
        part = chance.choice(["timeline", "timeline", "culprit", chance.choice(list(stall))])
        try:
            incident, _ = codec.decode_incident(json.dumps(stall | {part: damaged(stall[part])}).encode(), "x.json")
        except TrainwatchError as error:
            outcomes.add("x.json" in str(error) and "refused")
        else:
            outcomes |= {
                shown(form, msgspec.to_builtins(incident)) and "shown" for form in ("text", "markdown", "html")
            }
    assert outcomes == {"refused", "shown"}


def test_anonymize_replaces_names_and_leaves_code_and_versions():
    lines = [
        'File "/home/mira/project/a.py", line 3 and /lustre/users/tomas/x and /data/mira/set',
        "host : gpu-17.lab.example.edu, and gpu-17 again at 10.2.3.4:29500, mail mira.k@example.edu",
        "torch 2.13.0.1a on 127.0.0.1 at 12:30:45, see https://pytorch.org/docs; the root cause; admiral",
        "out = inputs@weights + x@self.w0 + y[::2]; recall@ten; c10::Error",
        "[rank0]: far3:12:45 [0] NCCL WARN peer far4<43>, failed to connect to [far5.acme.edu]:29500 or fe80::1c2d:3e",
    ]
    tree = {"kind": "stall", "job": {"host": "stall", "user": "mira", "watcher": "node7-ab12"}, "output": lines}
    clean = anonymized(tree, ["root"], ["node7"], ["/root"])
    assert not re.search(r"mira\b(?!l)|tomas|gpu-17|example|10\.2|node7|far\d|acme|1c2d", json.dumps(clean))
    assert (clean["kind"], clean["output"][2:4]) == ("stall", lines[2:4])
    assert clean["output"][0].startswith('File "~/project/a.py"')


def test_anonymize_hides_a_name_in_a_private_package():
    packages = {"mira-tools": "0.1+mira", "nvidia-cublas": "12.4.5.8"}
    clean = anonymized({"job": {"user": "mira", "packages": packages}}, [], [], [])
    assert clean["job"]["packages"] == {"user1-tools": "0.1+user1", "nvidia-cublas": "12.4.5.8"}


def test_a_real_run_is_anonymized_in_every_format(lab):
    lab.env |= {"HOME": str(lab.folder), "USER": "mira"}
    lab.watch(lab.script("train()\nprint('for mira')\nshape = 3\nraise ValueError(shape)")).wait(60)
    jsonschema.validate(lab.incident(), SCHEMA)
    for extension, first_character in {"txt": "C", "md": "#", "html": "<", "json": "{"}.items():
        assert lab.cli("report", "--anonymize", "-o", f"report.{extension}", "run").returncode == 0
        report = lab.read(f"report.{extension}")
        assert report[0] == first_character
        assert all(phrase in report for phrase in ("~/job.py", "shape = 3", "for user")), report
        assert not re.search(rf"mira|\b{os.uname().nodename}\b|{lab.folder}", report)


def test_a_healthy_run_gets_a_summary(lab, nvml):
    lab.use_gpus(nvml)
    assert lab.watch(lab.script("train(100)")).wait(60) == 0
    text = lab.cli("report", "run").stdout
    assert all(phrase in text for phrase in ("No incidents", "status 0", "step 100", "s/step", "B peak", "job.py:"))
    assert lab.cli("report", "--format", "html", "run").stdout.count('<path class="line"') >= 3


@pytest.mark.parametrize(
    ("variables", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_a_report_fits_a_narrow_terminal_in_an_ascii_locale(lab, stall, variables, has_colour):
    (lab.folder / "a.json").write_text(json.dumps(stall | {"evidence": ["It is at 91 °C, " + "très chaud " * 20]}))
    lab.env = {name: value for name, value in lab.env.items() if name != "NO_COLOR"}
    lab.env |= {"TERM": "xterm", "LC_ALL": "C"} | variables
    terminal = Terminal(lab, [*TRAINWATCH, "report", "a.json"], columns=50)
    assert (terminal.finish(), terminal.screen.isascii(), "\x1b[1;31mSTALL" in terminal.screen) == (0, True, has_colour)
    assert max(len(line) for line in terminal.screen.splitlines() if "chaud" in line) <= 50
