"""Real jobs that slow down, and what one run leaves for the next."""

import json
import os

import msgspec
import pytest
from support import alarm, settings, wait_until

from trainwatch.model import records
from trainwatch.model.step_stats import RunSummary, StepStats
from trainwatch.store import runs

# Only a change far larger than other tests can cause.
SOON = settings("speed.baseline=2s", "speed.hold=2s", "speed.slower_by=1", "mute=stall")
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


def remembered(lab):
    return [json.loads(each.read_text()) for each in lab.folder.glob("state/trainwatch/runs/*/*.json")]


def has_a_profiled_baseline(lab):
    return any(each["pace"].get("spots") for each in remembered(lab))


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
    lab.watch(lab.script(job), *SOON)
    wait_until(lambda: has_a_profiled_baseline(lab))
    lab.say_enough()
    incident = lab.incident()
    assert (alarm(incident), incident["culprit"]["role"], incident["culprit"]["line"]) == (
        f"slowdown.{cause}",
        role,
        lab.line_marked(),
    )


def test_the_next_run_is_compared_and_told_what_changed(lab):
    first = lab.watch(lab.script(CODE), *SOON, "--set", "mute=crash")
    wait_until(lambda: has_a_profiled_baseline(lab))
    first.terminate()
    first.wait()
    assert not any(lab.folder.glob("state/trainwatch/running/*"))
    lab.watch(lab.script(CODE.replace("0.01 if", "0.4 if")), *SOON)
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
    first = lab.watch(job, *SOON, "--set", "mute=crash")
    wait_until(lambda: has_a_profiled_baseline(lab))
    first.terminate()
    first.wait()
    lab.script(prepare.format(0.4), "prep.py")
    lab.watch(job, *SOON)
    incident = lab.incident()
    assert (incident["cause"], incident["culprit"]["line"]) == ("code", lab.line_marked(name="prep.py"))
    assert incident["evidence"][1].endswith("UTC: prep.py was edited.")


@pytest.mark.parametrize("rebooted", [True, False])
def test_a_run_that_the_machine_cut_short_is_told_once(lab, rebooted):
    lab.watch(lab.script(CODE))
    path = wait_until(lambda: list(lab.folder.glob("state/trainwatch/running/*.json")))[0]
    lab.close()
    running = json.loads(path.read_text())
    if rebooted:
        running["watcher"][0], running["summary"]["unix_time"] = "another-boot pid:[1]", 10**9
    path.write_text(json.dumps(running))
    job = lab.watching(["sh", "-c", f"while [ -e {path} ]; do sleep 0.1; done"])
    said = lab.complete(job, text=True).stderr
    assert ("ended with the machine going down" in said and "free" in said) == rebooted
    assert "going down" not in lab.complete(job, text=True).stderr


def test_the_store_is_bounded_keeps_a_yardstick_and_skips_what_it_cannot_read(tmp_path, monkeypatch):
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
    assert [each.unix_time for each in store(21).earlier()] == [0, *range(13, 20)]
    assert len(list(tmp_path.glob("trainwatch/runs/*"))) == 3
    *_, damaged, newer = sorted(tmp_path.glob("trainwatch/runs/*/*.json"), key=lambda each: each.name)
    damaged.write_text("{")
    newer.write_bytes(msgspec.json.encode(RunSummary(format=99, unix_time=0, pace=StepStats(1.0))))
    assert len(store(21).earlier()) == runs.RUNS_KEPT - 2


def test_a_state_folder_that_cannot_be_made_costs_nothing(lab):
    (lab.folder / "state").touch()
    assert lab.watch(lab.script("train(50)")).wait() == 0
    assert "No incidents" in lab.read("err.log")
