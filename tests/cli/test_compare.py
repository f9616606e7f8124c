"""Tests `compare` on run folders that are written by the real store, and on real jobs."""

import gzip
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import TESTS, assert_one_line, wait_until

from trainwatch.model import records
from trainwatch.model.incident import Incident, JobFacts, Moment, Timeline
from trainwatch.model.phases import FunctionTime, PhaseTime
from trainwatch.model.setup import Machine, Setup
from trainwatch.model.snapshot import GpuNow, Snapshot
from trainwatch.store.incidents import IncidentFiles
from trainwatch.store.recording import Recorder
from trainwatch.store.snapshots import write_snapshot

GOLDEN = TESTS / "report/golden/expected"
STEPS = 1000
SLOW = {"data_loading": 0.06, "forward": 0.015, "backward": 0.025}
FIXED = SLOW | {"data_loading": 0.002}
CODE = {"train.py": "import data\nBATCH_SIZE = 32\n", "data.py": "def read(path):\n    return load(path)\n"}
EDITED = CODE | {"data.py": "@cache\ndef read(path):\n    return load(path)\n"}
FUNCTIONS = {"data_loading": ("data.py", "read"), "forward": ("train.py", "forward"), "backward": ("train.py", "main")}
STEADY = (1.0, 1.01, 0.99, 1.0, 1.0)


def store(name, phases=SLOW, code=CODE, arguments=(), cwd="/job", wobble=STEADY, setup=None, job=None, **fields):
    """Stores a run of STEPS steps, in which each phase takes that many seconds of a step."""
    step_s, command = sum(phases.values()), ["python", "train.py", *arguments]
    texts = {f"{cwd}/{file}": text for file, text in code.items()}
    made_with = {
        "packages": {"torch": "2.13.0", "pillow": "12.0"},
        "command": command,
        "machine": Machine("EPYC 7763", 16, memory_bytes=64 * 10**9),
        "files": {path: text.encode().hex() for path, text in texts.items()},
        "named_files": [f"{cwd}/{word}" for word in command if word in code],
        "code": texts,
    }
    recorder = Recorder(Path(name), "node1", 10**7)
    context = records.Context(python="3.12 python", setup=Setup(**made_with | (setup or {})))
    recorder.write([records.Started("run", 1, command, {}), context, records.Ended(0)])
    elapsed_s = 5 + STEPS * step_s
    measured = {
        "step": STEPS,
        "loss": 0.25,
        "step_s": step_s,
        "mean_step_s": step_s,
        "start_up_s": 5,
        "peak_memory_bytes": 10**9,
        "profiled_s": STEPS * step_s,
        "timeline": Timeline("", [Moment(5 + 10 * n, step_s * factor) for n, factor in enumerate(wobble)]),
        "phases": [PhaseTime("start_up", 5, 5 / elapsed_s)]
        + [PhaseTime(phase, STEPS * part, STEPS * part / elapsed_s) for phase, part in phases.items()],
        "functions": [
            FunctionTime(f"{cwd}/{FUNCTIONS[phase][0]}", FUNCTIONS[phase][1], 2, phase, part / step_s)
            for phase, part in phases.items()
            if phase in FUNCTIONS
        ],
    }
    facts = JobFacts(**{"command": command, "cwd": cwd, "host": "node1", "mode": "run"} | (job or {}))
    now = Snapshot(job=facts, elapsed_s=elapsed_s, ending="exited with status 0", **measured | fields)
    write_snapshot(recorder.folder, now)


def times(phases, factor):
    return {phase: factor * seconds for phase, seconds in phases.items()}


@pytest.fixture
def compared(cli):
    def compared(*runs):
        done = cli("compare", "--format", "json", *(runs or "ab"))
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return compared


@pytest.mark.parametrize("name", ["compare.txt", "compare.md", "compare.json"])
def test_every_format(cli, name):
    gpus = [GpuNow("GPU 0 (NVIDIA A100)", "GPU-1", used_bytes=0, recent_peak_bytes=31 * 10**9)]
    store("a", arguments=["--lr", "0.1", "--amp"], gpus=gpus, mean_gpu_percent=38)
    setup = {
        "packages": {"torch": "2.14.0", "pillow": "12.0", "triton": "3.7"},
        "environment": {"OMP_NUM_THREADS": "4"},
        "machine": Machine("EPYC 7763", 8, memory_bytes=64 * 10**9),
    }
    store("b", FIXED, EDITED, ["--amp", "--lr=0.3"], "/copy", setup=setup, gpus=gpus, mean_gpu_percent=91)
    for _ in range(2):  # The second time, `-o` must recognise its own file.
        assert cli("compare", "a", "b", "-o", name).returncode == 0
    if os.environ.get("UPDATE_GOLDEN"):
        shutil.copy(name, GOLDEN / name)
    assert Path(name).read_text() == (GOLDEN / name).read_text()


def test_it_leads_with_the_function_that_explains_the_difference_and_with_its_edit(compared):
    store("a")
    store("b", FIXED, EDITED, cwd="/elsewhere")
    faster, slower = compared("a", "b"), compared("b", "a")
    assert faster["headline"] == "B is 2.4 times as fast as A, mostly in data loading: read (data.py:2)."
    assert slower["headline"] == "B is 2.4 times as slow as A, mostly in data loading: read (data.py:2)."
    assert (faster["verdict"], slower["verdict"]) == ("faster", "slower")
    assert faster["explanation"][-1].startswith("data.py was edited, and that function is in it")
    assert [(change["file"], "+@cache" in change["lines"]) for change in faster["changes"]["files"]] == [
        (["data.py", "data.py"], True)
    ]
    for side, run in enumerate(faster["runs"]):
        assert sum(phase["step_s"][side] for phase in faster["phases"]) == pytest.approx(run["step_s"], rel=0.01)


def test_no_phase_is_blamed_when_all_of_them_grow(compared):
    even = {"data_loading": 0.03, "forward": 0.03, "backward": 0.04}
    store("a", even)
    store("b", times(even, 3), setup={"environment": {"OMP_NUM_THREADS": "64"}})
    comparison = compared()
    assert "no one phase explains it" in comparison["headline"]
    assert comparison["explanation"][-1] == "The only change that was recorded: only B has OMP_NUM_THREADS `64`."


def test_the_largest_phase_is_not_blamed_for_growing_as_the_others_do(compared):
    lopsided = {"forward": 0.03, "backward": 0.07}
    store("a", lopsided)
    store("b", times(lopsided, 3))
    assert "no one phase explains it" in compared()["headline"]


@pytest.mark.parametrize(
    ("factor", "wobble", "verdict"),
    [
        (1.03, STEADY, "same"),
        (1.2, STEADY, "slower"),
        (1.2, (0.7, 1.4, 0.8, 1.3, 1.0), "same"),
        (1.2, (1.0,), "unknown"),
        (3.0, (1.0,), "slower"),
    ],
)
def test_a_difference_must_stand_out_from_the_runs_own_noise(compared, factor, wobble, verdict):
    store("a", wobble=wobble)
    store("b", times(SLOW, factor), wobble=wobble)
    assert compared()["verdict"] == verdict


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"arguments": ["--batch-size", "32"]}, {"arguments": ["--batch-size=64"]}, "batch size is 32 in A and 64"),
        ({"arguments": ["--batch", "32"]}, {"arguments": ["--batch", "64"]}, "batch size is 32 in A and 64"),
        ({}, {"arguments": ["data.batch_size=64"]}, "batch size is the default in A and 64"),
        ({}, {"code": CODE | {"train.py": "import data\nBATCH_SIZE = 64\n"}}, "batch size is 32 in A and 64"),
        ({"workload": {"batch size": "8"}}, {"workload": {"batch size": "16"}}, "batch size is 8 in A and 16"),
        ({}, {"job": {"ranks": 8}}, "number of ranks is 1 in A and 8"),
        ({}, {"step_unit": "epoch"}, "A counts each step, and B each epoch"),
    ],
)
def test_steps_of_a_different_size_are_not_comparable(compared, a, b, expected):
    store("a", **a)
    store("b", times(SLOW, 2), **b)
    comparison = compared()
    assert (comparison["verdict"], comparison["speedup"]) == ("not_comparable", None)
    assert expected in comparison["headline"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"arguments": ["--eval-batch-size", "32"]}, {"arguments": ["--eval-batch-size", "64"]}),
        ({"arguments": ["--max-batches", "32"]}, {"arguments": ["--max-batches", "64"]}),
        ({"workload": {"sequence length": "37"}}, {"workload": {"sequence length": "52"}}),
        ({"workload": {"batch size": "8"}}, {"workload": {"batch size": "8"}, "arguments": ["--batch-size", "8"]}),
        ({}, {"code": CODE | {"train.py": "import data\nBATCH_SIZE = 32  # Was: batch size 64\n"}}),
    ],
)
def test_what_only_looks_like_a_different_size_leaves_steps_comparable(compared, a, b):
    store("a", **a)
    store("b", times(SLOW, 2), **b)
    assert compared()["verdict"] == "slower"


def test_a_compiled_step_is_compared_with_the_sum_of_the_phases_that_it_hides(compared):
    store("a", {"forward": 0.04, "backward": 0.06})
    store("b", {"compute": 0.05})
    assert [(phase["phase"], phase["step_s"]) for phase in compared()["phases"]] == [("compute", [0.1, 0.05])]


def test_two_configs_on_the_command_line_are_compared_with_each_other(compared):
    store("a", code=CODE | {"small.yaml": "width: 1\n"}, arguments=["--config", "small.yaml"])
    store("b", code=CODE | {"large.yaml": "width: 9\n", "extra.py": ""}, arguments=["--config", "large.yaml"])
    changes = compared()["changes"]
    assert changes["arguments"] == [["--config small.yaml", "--config large.yaml"]]
    assert [(change["file"], change["lines"][1:]) for change in changes["files"]] == [
        (["small.yaml", "large.yaml"], ["-width: 1", "+width: 9"]),
        ([None, "extra.py"], []),
    ]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(path.read_bytes()[:30])])
def test_without_the_kept_text_an_edit_is_still_named(cli, damage):
    store("a")
    store("b", FIXED, EDITED)
    damage(Path("a/recording/001-node1/code.json.gz"))
    assert "Edited: data.py. There is no diff" in cli("compare", "a", "b").stdout


def test_a_run_without_a_profile_or_without_steps_is_said_to_be_so(compared):
    store("a")
    store("b", {}, mean_step_s=0.05, step_s=0.05)
    store("c", {}, mean_step_s=None, step_s=None)
    comparison = compared()
    assert (comparison["headline"], comparison["functions"]) == ("B is 2.0 times as fast as A.", [])
    assert comparison["notes"][0].startswith("B has no profile")
    assert compared("a", "c")["headline"] == "Their speed cannot be compared: no step time was measured in B."


def test_what_an_earlier_release_did_not_record_is_no_difference(compared):
    store("b", setup={"environment": {"OMP_NUM_THREADS": "4"}}, job={"packages": {"torch": "2.14.0"}})
    comparison = compared(TESTS / "stored/0.1.0/run", "b")
    changes = comparison["changes"]
    assert (changes["files"], changes["environment"]) == ([], {})
    assert (changes["packages"], list(changes["machine"])) == ({"torch": ["2.13.0+cpu", "2.14.0"]}, ["host"])
    assert "An earlier release stored it" in comparison["notes"][0]


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_anonymize_covers_both_runs_and_their_diff(cli, form):
    who = {"user": "mvargas", "home": "/home/mvargas", "host": "gpu-lab7"}
    store("a", cwd="/home/mvargas/job", job=who, setup={"packages": {"nvidia_cublas": "12.4.5.8"}})
    code = CODE | {"data.py": 'ROOT = "/home/mvargas/data"  # On gpu-lab7.\n'}
    store("b", FIXED, code, ["--owner", "mvargas"], setup={"environment": {"TMPDIR": "/scratch/mvargas"}})
    text = cli("compare", "--anonymize", "--format", form, "a", "b").stdout
    assert ("mvargas" in text, "gpu-lab7" in text, "ROOT" in text, "12.4.5.8" in text) == (False, False, True, True)


def test_the_jobs_text_stays_text_and_a_huge_diff_is_cut(cli):
    hostile = "<script>`a|b` ``` \x1b[2J"
    store("a")
    store("b", FIXED, CODE | {"data.py": f"{hostile}\n" * 5000}, [f"{hostile}\n# h"])
    text, markdown = (cli("compare", "--format", form, "a", "b").stdout for form in ("text", "markdown"))
    page = MarkdownIt().enable("table").render(markdown)
    assert ("\x1b" in text, "\n# h" in text, "<script>" in page, "<h1>" in page) == (False, False, False, False)
    assert ("more lines: see --format json" in text, len(markdown) < 30_000) == (True, True)


def test_a_run_can_be_named_as_runs_lists_it_and_runs_shows_advice_apart(cli):
    store("trainwatch-runs/one")
    store("trainwatch-runs/two")
    advice = Incident(kind="bottleneck", cause="overhead", confidence="high", headline="Saving takes half the time")
    IncidentFiles(Path("trainwatch-runs/one")).write(1, advice)
    assert "do not differ in speed beyond noise" in cli("compare", "one", "two").stdout
    assert all(re.search(r"  step \d+, loss ", line) for line in cli("runs").stdout.splitlines())
    endings = sorted(line.partition("; ")[2] for line in cli("runs").stdout.splitlines())
    assert endings == ["no faults; advice: bottleneck", "no incidents"]
    assert cli("runs", "--remove-older-than", "0s").returncode == 0
    assert os.listdir("trainwatch-runs") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a"], "takes 2 values"),
        (["a", "./a"], "are the same run"),
        (["a", "missing"], "missing"),
        (["a", "no-status"], "there is no status in no-status"),
        (["a", "b", "-o", "out.html"], "cannot be written as HTML"),
        (["a", "b", "-o", "train.py"], "not a trainwatch report"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, message):
    for name in ("a", "b", "no-status"):
        store(name)
    os.unlink("no-status/recording/001-node1/status.json")
    Path("train.py").write_text("import torch\n")
    assert_one_line(cli("compare", *arguments), 2, message)


JOB = """
    import json, helper
    API_KEY = "correct-horse"
    config = json.load(open("config.json"))
    for step in itertools.takewhile(lambda _: going(), itertools.count(1)):
        helper.work(config["pause"])
        print("step", step, "loss", 1 / step, flush=True)
"""


def test_an_ended_run_is_compared_with_a_running_one_after_the_files_were_edited_again(lab):
    def start(name, pause, comment):
        lab.run_folder = lab.folder / name
        (lab.folder / "enough").unlink(missing_ok=True)
        (lab.folder / "config.json").write_text(json.dumps({"pause": pause, "db_password": "hunter"}, indent=1))
        (lab.folder / "helper.py").write_text(f"import time\n\ndef work(pause):\n    time.sleep(pause)  # {comment}\n")
        job = lab.watch([*lab.script(JOB), "--name", name])

        def has_phases_and_code():
            statuses = [json.loads(path.read_text()) for path in lab.run_folder.glob("recording/*/status.json")]
            return any(status["phases"] for status in statuses) and any(lab.run_folder.glob("recording/*/code.json.gz"))

        wait_until(has_phases_and_code)
        return job

    lab.env |= {"MY_SETTING": "not-for-the-disk", "MKL_NUM_THREADS": "3"}
    first = start("a", 0.02, "first")
    lab.say_enough()
    first.wait()
    assert " Time: " in lab.read("err.log").splitlines()[-1]
    lab.env["MKL_NUM_THREADS"] = "5"
    start("b", 0.04, "second")
    (lab.folder / "helper.py").write_text("# Edited again.\n")

    comparison = json.loads(lab.cli("compare", "--format", "json", "a", "b").stdout)
    changes = comparison["changes"]
    assert [run["outcome"] for run in comparison["runs"]] == ["exited with status 0", "is running"]
    assert (changes["arguments"], changes["environment"]) == (
        [["--name a", "--name b"]],
        {"MKL_NUM_THREADS": ["3", "5"]},
    )
    added = {change["file"][1]: [line for line in change["lines"] if line[0] == "+"] for change in changes["files"]}
    assert added == {"config.json": ['+ "pause": 0.04,'], "helper.py": ["+    time.sleep(pause)  # second"]}
    assert all(None not in phase["step_s"] for phase in comparison["phases"])
    assert comparison["phases"]

    context = lab.recorded(records.Context)[-1]
    assert ("pytest" in context.setup.packages, "pytest" in context.packages) == (True, False)
    assert context.setup.machine.cores == len(os.sched_getaffinity(0))
    assert context.script_digest is None
    for path in filter(Path.is_file, (lab.folder / "a").rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not any(secret in data for secret in (b"correct-horse", b"hunter", b"not-for-the-disk"))
        assert (b"import json, helper" in data) == (path.name == "code.json.gz")


def test_no_code_is_kept_where_the_setting_says_so(lab):
    job = lab.watch(lab.script("wait_to_be_watched()"), "--set", "recording.code=false")
    context = wait_until(lambda: [each for each in lab.recorded(records.Context) if each.setup])[0]
    lab.say_enough()
    job.wait()
    assert (len(context.setup.files), list(lab.run_folder.rglob("code.json.gz"))) == (1, [])


def test_a_script_that_is_one_function_is_named_by_the_line_that_differs(cli):
    for name, saving_s in (("a", 0.001), ("b", 0.1)):
        phases = {"other": 0.12, "checkpoints": saving_s}
        lines = [
            FunctionTime("/job/train.py", "<module>", line, phase, phases[phase] / sum(phases.values()))
            for line, phase in [(28, "other"), (30, "checkpoints")]
        ]
        store(name, phases, functions=lines)
    (function,) = json.loads(cli("compare", "--format", "json", "a", "b").stdout)["functions"]
    assert (function["line"], function["phase"]) == (30, "checkpoints")
