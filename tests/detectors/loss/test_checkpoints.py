"""Tests which checkpoints an incident names: on records, and in real jobs."""

import pytest
from simulation import Simulation
from support import wait_until

from trainwatch.detectors.loss.checkpoints import CheckpointKeeper
from trainwatch.model import effects, records

NAN = float("nan")


class Job(Simulation):
    """Prints a loss every 10 s. It is finite up to 100 s, and NaN from 110 s on."""

    def __init__(self, mode="run"):
        self.requests, self.step = [], 0
        super().__init__(mode)
        feed = self.engine.feed

        def note_requests(record):
            asked = feed(record)
            searches = [effect for effect in asked if isinstance(effect, effects.FindCheckpoints)]
            self.requests += [search for search in searches if not search.is_routine]
            return asked

        self.engine.feed = note_requests

    def trains(self, losses, **how):
        for loss in losses:
            self.t, self.step = self.t + 10, self.step + 1
            self.feed(records.Output("stdout", [f"step {self.step} loss {loss}"], **how))
            self.feed(records.Tick(self.t))
        return self

    def goes_nan(self):
        return self.trains([1.0] * 10 + [NAN] * 12)

    def has(self, times, **how):
        found = [records.SavedCheckpoint(path, *(at if type(at) is tuple else (at, at))) for path, at in times.items()]
        self.feed(records.Checkpoints(found, **how))
        return self.named

    @property
    def incident(self):
        return self.published[-1][1].incident

    @property
    def named(self):
        incident = self.incident
        return incident.last_good_checkpoint, incident.suspect_checkpoints, incident.corrupted_checkpoints


@pytest.fixture
def weights(monkeypatch):
    """Stands for what the probe has seen of the weights."""
    compare_with = CheckpointKeeper.compare_with

    def are_bad(seen):
        def compare(keeper, good_until, bad_from, are_weights_bad):
            compare_with(keeper, good_until, bad_from, seen)

        monkeypatch.setattr(CheckpointKeeper, "compare_with", compare)

    return are_bad


@pytest.mark.parametrize(
    ("are_bad", "named"),
    [
        (True, ("b.pt", ["c.pt"], ["d.pt"])),
        (None, ("b.pt", ["c.pt", "d.pt"], [])),
        (False, ("b.pt", [], [])),
    ],
)
def test_only_weights_that_were_seen_to_be_bad_make_a_checkpoint_corrupted(weights, are_bad, named):
    weights(are_bad)
    job = Job().goes_nan()
    assert job.has({"a.pt": 30, "b.pt": 60, "c.pt": 105, "d.pt": 120}) == named
    assert "before the first bad value is b.pt" in job.said[-1]
    assert any("Resume from b.pt" in line for line in job.incident.advice)


@pytest.mark.parametrize(
    ("times", "how"),
    [
        ({"a.pt": 99}, {}),
        ({"a.pt": (108, 115)}, {}),
        ({"best.pt": 150}, {}),
        ({"a.pt": 150}, {"may_be_of_other_jobs": True}),
    ],
    ids=["saved in the last finite step", "begun before", "the best weights", "beside other jobs"],
)
def test_a_checkpoint_that_the_times_do_not_decide_is_only_suspect(weights, times, how):
    weights(True)
    assert Job().goes_nan().has(times, **how) == (None, list(times), [])


def test_the_incident_follows_what_is_written_and_overwritten_later(weights):
    weights(True)
    job = Job().goes_nan()
    assert job.has({"a.pt": 30, "last.pt": 60}) == ("last.pt", [], [])
    asked = len(job.requests)
    assert len(job.trains([NAN] * 12).requests) == asked + 2
    assert job.has({"a.pt": 30, "last.pt": 300}) == ("a.pt", [], ["last.pt"])
    assert "last.pt, has since been overwritten" in job.said[-1]
    assert not any(
        "is last.pt" in line or "from last.pt" in line for line in job.incident.evidence + job.incident.advice
    )
    said = len(job.said)
    assert job.has({"a.pt": 30, "last.pt": 300, "z.pt": 310}) == ("a.pt", [], ["last.pt", "z.pt"])
    published = len(job.published)
    job.has({"a.pt": 30, "last.pt": 300, "z.pt": 310})
    assert (len(job.said), len(job.published)) == (said, published)


@pytest.mark.parametrize(("how", "good"), [({}, "b.pt"), ({"is_block": True}, "a.pt"), ({"old": True}, None)])
def test_a_finite_loss_that_was_read_late_does_not_vouch_for_the_time_of_reading(how, good):
    job = Job().trains([1.0] * 5, **how)
    for _ in range(20):
        job.t += 10
        job.feed(records.Tick(job.t))
    job.trains([1.0], **how).trains([NAN] * 12)
    assert job.has({"a.pt": 10, "b.pt": 100})[0] == good


def test_the_search_is_given_the_paths_that_the_job_says_it_saves_to():
    job = Job()
    job.prints("Loading checkpoint /other/teacher.pt")
    job.prints("Epoch 3/10, 5.1it/s: saving model to '/scratch/run/model.keras'.")
    assert job.goes_nan().requests[0].named == ("train.py", "/scratch/run/model.keras")


@pytest.mark.parametrize(
    ("mode", "losses"),
    [("run", [1.0] * 10 + [NAN] * 2 + [1.0] * 10), ("run", [1.0] * 10 + [900.0] * 30), ("scan", [1.0] + [NAN] * 20)],
    ids=["an overflow", "a divergence", "a scan"],
)
def test_nothing_else_starts_a_search(mode, losses):
    job = Job(mode).trains(losses)
    job.feed(records.Ended(0))
    assert job.requests == []


SAVES = """
    def save(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file:
            file.write("weights")

    def report(steps, loss):
        for step in steps:
            print("step", step, "loss", loss, flush=True)
            time.sleep(0.05)

    steps = itertools.count(1)
    save(sys.argv[1] + "/checkpoint-1/model.safetensors")
    save(sys.argv[1] + "/last.ckpt")
    report(itertools.takewhile(lambda _: going(), steps), 0.5)
"""


def start_to_save(lab, folder, rest):
    watcher = lab.watch([*lab.script(SAVES + rest), str(folder)])
    wait_until((folder / "last.ckpt").exists)
    lab.let_watch_for(1.5)
    lab.say_enough()
    return watcher


def test_a_real_jobs_checkpoint_is_named_until_it_is_overwritten(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    rest = """
    report(itertools.takewhile(lambda _: not os.path.exists("overwrite"), steps), "nan")
    save(sys.argv[1] + "/last.ckpt")
    report(steps, "nan")
    """
    start_to_save(lab, folder, rest)
    wait_until(lambda: lab.incident()["last_good_checkpoint"] == f"{folder}/last.ckpt")
    lab.wait_for(f"before the first bad value is {folder}/last.ckpt")
    (lab.folder / "overwrite").touch()
    wait_until(lambda: lab.incident()["last_good_checkpoint"] == f"{folder}/checkpoint-1")
    assert lab.incident()["suspect_checkpoints"] == [f"{folder}/last.ckpt"]


def test_what_a_job_saves_as_it_ends_is_named_too(lab):
    rest = """
    report(itertools.islice(steps, 3), "nan")
    save(sys.argv[1] + "/final\\udcff.pt")
    """
    assert start_to_save(lab, lab.folder / "out", rest).wait(80) == 0
    incident = lab.incident()
    assert incident["last_good_checkpoint"] == f"{lab.folder}/out/last.ckpt"
    assert ["/out/final" in path for path in incident["suspect_checkpoints"]] == [True]


def test_a_checkpoint_that_is_written_after_the_nan_is_soon_found_and_marked_in_the_status(weights):
    weights(True)
    job = Job().goes_nan()
    job.has({"a.pt": 30})
    asked = len(job.requests)
    job.engine.history.last_checkpoint.written_at = job.engine.history.unix_time
    assert len(job.trains([NAN] * 2).requests) > asked
    job.has({"a.pt": 30, "last.pt": job.t})
    assert job.engine.snapshot().last_checkpoint.may_be_corrupted
