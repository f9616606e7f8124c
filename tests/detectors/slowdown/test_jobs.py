"""Real jobs that slow down, and what one run leaves for the next."""

import json
import os

import msgspec
import pytest
from support import incident_type, settings, wait_until

from trainwatch.model import records
from trainwatch.model.step_stats import RunSummary, StepStats
from trainwatch.store import runs

# The threshold is far above any slowdown that other tests on the same machine can cause.
SHORT_WINDOWS = settings("speed.baseline=2s", "speed.hold=2s", "speed.slower_by=1", "mute=stall")
LOADER = """
    import torch
    def prepare(index):
        time.sleep(0.01 if going() else 0.3)  # here
        return index
    class Clips(torch.utils.data.Dataset):
        def __len__(self):
            return 10**5
        def __getitem__(self, index):
            return prepare(index)
    if __name__ == "__main__":
        mp.set_start_method({!r})
        for step, _ in enumerate(torch.utils.data.DataLoader(Clips(), num_workers={})):
            time.sleep(0.04)
            print("step", step, "loss", 0.5, flush=True)
"""
CODE = """
    def score():
        time.sleep(0.01 if going() else 0.3)  # here
    for step in itertools.count():
        time.sleep(0.04)
        score()
        print("step", step, "loss", 0.5, flush=True)
"""


def run_summaries(lab):
    return [json.loads(path.read_text()) for path in lab.folder.glob("state/trainwatch/runs/*/*.json")]


def has_a_profiled_baseline(lab):
    return any(summary["pace"].get("spots") for summary in run_summaries(lab))


@pytest.mark.parametrize(
    ("job", "cause", "role"),
    [
        (CODE, "code", "main"),
        (LOADER.format("fork", 1), "input_pipeline", "dataloader_worker"),
        (LOADER.format("forkserver", 1), "input_pipeline", "dataloader_worker"),
        (LOADER.format("fork", 0), "input_pipeline", "main"),
    ],
    ids=["code", "a worker", "a fork server's worker", "loading in the loop"],
)
def test_the_function_that_takes_the_time_is_named(lab, job, cause, role):
    lab.watch(lab.script(job), *SHORT_WINDOWS)
    wait_until(lambda: has_a_profiled_baseline(lab))
    lab.say_enough()
    incident = lab.incident()
    assert (incident_type(incident), incident["culprit"]["role"], incident["culprit"]["line"]) == (
        f"slowdown.{cause}",
        role,
        lab.line_marked(),
    )


def test_the_next_run_is_compared_with_this_one_and_names_the_edit(lab):
    first = lab.watch(lab.script(CODE), *SHORT_WINDOWS, "--set", "mute=crash")
    wait_until(lambda: has_a_profiled_baseline(lab))
    first.terminate()
    first.wait()
    assert not any(lab.folder.glob("state/trainwatch/running/*"))
    lab.watch(lab.script(CODE.replace("0.01 if", "0.4 if")), *SHORT_WINDOWS)
    incident = lab.incident()
    assert (incident["culprit"]["function"], incident["confidence"]) == ("score", "medium")
    assert "earlier runs" in incident["headline"]
    assert "job.py was edited" in " ".join(incident["evidence"])


def test_an_edit_to_an_imported_file_is_named(lab):
    prepare = "def prepare():\n    time.sleep({})  # here"
    job = lab.script("""
        import prep
        for step in itertools.count():
            time.sleep(0.04)
            prep.prepare()
            print("step", step, "loss", 0.5, flush=True)
    """)
    lab.script(prepare.format(0.01), "prep.py")
    first = lab.watch(job, *SHORT_WINDOWS, "--set", "mute=crash")
    wait_until(lambda: has_a_profiled_baseline(lab))
    first.terminate()
    first.wait()
    lab.script(prepare.format(0.4), "prep.py")
    lab.watch(job, *SHORT_WINDOWS)
    incident = lab.incident()
    assert (incident["cause"], incident["culprit"]["line"]) == ("code", lab.line_marked(name="prep.py"))
    assert incident["evidence"][1].endswith("UTC: prep.py was edited.")


@pytest.mark.parametrize("rebooted", [True, False])
def test_a_run_that_the_machine_cut_short_is_reported_once(lab, rebooted):
    lab.watch(lab.script(CODE))
    path = wait_until(lambda: list(lab.folder.glob("state/trainwatch/running/*.json")))[0]
    lab.close()
    running = json.loads(path.read_text())
    if rebooted:
        running["watcher"][0], running["summary"]["unix_time"] = "another-boot pid:[1]", 10**9
    path.write_text(json.dumps(running))
    job = lab.watching(["sh", "-c", f"while [ -e {path} ]; do sleep 0.1; done"])
    stderr = lab.complete(job, text=True).stderr
    assert ("the machine went down" in stderr and "free" in stderr) == rebooted
    assert "went down" not in lab.complete(job, text=True).stderr


def test_the_store_is_bounded_keeps_a_baseline_and_skips_what_it_cannot_read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(runs, "COMMANDS_KEPT", 3)

    def store(number, command="train.py"):
        return runs.RunStore(records.Started("run", 1, [command], {}, unix_time=number), command)

    for number in range(5):
        store(number, f"other-{number}.py").keep(RunSummary(unix_time=0, pace=StepStats(1.0)))
    for folder in tmp_path.glob("trainwatch/runs/*"):
        os.utime(folder, (0, 0))
    for number in range(20):
        store(number).keep(RunSummary(unix_time=number, pace=StepStats(1.0 + number), was_impaired=number > 0))
    assert [summary.unix_time for summary in store(21).earlier()] == [0, *range(13, 20)]
    assert len(list(tmp_path.glob("trainwatch/runs/*"))) == 3
    *_, damaged, newer = sorted(tmp_path.glob("trainwatch/runs/*/*.json"), key=lambda path: path.name)
    damaged.write_text("{")
    newer.write_bytes(msgspec.json.encode(RunSummary(format=99, unix_time=0, pace=StepStats(1.0))))
    assert len(store(21).earlier()) == runs.RUNS_KEPT - 2


def test_a_state_folder_that_cannot_be_made_does_not_affect_the_job(lab):
    (lab.folder / "state").touch()
    assert lab.watch(lab.script("train(50)")).wait() == 0
    assert "No incidents" in lab.read("err.log")
