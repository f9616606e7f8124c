"""What `status` says of a job that shows no steps, of its memory, and of its last checkpoint."""

import pytest
from printing_job import PID, PrintingJob

from trainwatch.model import effects, records
from trainwatch.model.snapshot import BarNow, OpenIncident
from trainwatch.model.stacks import OpenFile, ProcessDump
from trainwatch.model.usage import Headroom, ProcessUsage
from trainwatch.report import glance, status


def trains(job, steps=100):
    for _ in range(steps):
        job.step()
        job.print(f"step {job.steps}/5000 loss 0.5")
    return job


def text_of(job, state="running"):
    return status.render([status.Watched(state, job.now)])


def has_written(job, total_bytes):
    job.feed(records.JobUsage([ProcessUsage(PID, 10**8, written_bytes=total_bytes)]))


def test_a_job_that_computes_is_at_work_in_its_start_up_and_in_a_long_evaluation():
    job = PrintingJob()
    job.wait(30, cores=1)
    assert glance.activity(job.now) == "at work"
    assert glance.activity(trains(job, 600).now) == ""
    job.wait(30, cores=1)
    assert glance.activity(job.now) == "at work"
    assert job.now.remaining_s == pytest.approx(440, rel=0.05)


def test_a_job_that_waits_is_not_at_work_and_only_a_stall_is_called_no_progress():
    job = trains(PrintingJob())
    job.wait(30, cores=0.02)
    assert glance.activity(job.now).startswith("no step for ")
    job.now.open_incidents = [OpenIncident("stall", "unknown", "It hangs")]
    assert glance.activity(job.now).startswith("no progress for ")


def test_a_crashed_job_and_one_whose_watcher_is_gone_have_no_time_left():
    job = trains(PrintingJob())
    assert "Time left" in text_of(job)
    assert "Time left" not in text_of(job, "dead")
    job.feed(records.Ended(1))
    ended = job.engine.snapshot()
    assert (ended.total_steps, ended.remaining_s, ended.is_working) == (5000, None, False)


def attached_to(stdout, stderr):
    job = PrintingJob(has_probe=False, mode="attach")
    files = tuple(OpenFile(fd, target) for fd, target in ((1, stdout), (2, stderr)) if target)
    job.feed(records.StackDump([ProcessDump(PID, files=files)]))
    job.wait(2)
    return job


@pytest.mark.parametrize(
    ("stdout", "stderr", "text"),
    [
        ("/dev/pts/3", "/dev/pts/3", "output, which goes to a terminal (/dev/pts/3)"),
        ("/job/out.log", "pipe:[7]", "stderr, which goes to a pipe"),
        (None, None, "output, which goes to a socket or a device"),
    ],
)
def test_attach_says_at_once_which_output_it_cannot_read(stdout, stderr, text):
    job = attached_to(stdout, stderr)
    said = [effect.text for effect in job.effects if isinstance(effect, effects.Say)]
    assert said == job.now.unseen
    assert text in said[0]
    assert "no probe" in said[1]
    assert text in " ".join(text_of(job).split())


def test_attach_does_not_complain_of_output_that_it_reads():
    assert len(attached_to("/job/out.log", "/job/out.log").now.unseen) == 1
    behind_tee = attached_to("pipe:[7]", "pipe:[7]")
    behind_tee.print("Loading the data")
    behind_tee.wait(2)
    assert len(behind_tee.now.unseen) == 1
    assert PrintingJob().now.unseen == []


def test_attach_says_how_to_get_stacks():
    job = PrintingJob(has_probe=False, mode="attach")
    job.feed(records.StackDump([ProcessDump(PID, no_stacks="permission denied", fix="Attach as root")]))
    job.wait(2)
    assert job.now.unseen[-1].endswith("without its line. Attach as root")
    assert " ".join(text_of(job).split()).count("Attach as root") == 1


def test_a_light_job_that_draws_on_an_unreadable_terminal_is_at_work():
    job = attached_to("/dev/pts/3", "/dev/pts/3")
    for total_bytes, activity in [(100, ""), (900, "at work"), (900, "")]:
        has_written(job, total_bytes)
        job.wait(4)
        assert glance.activity(job.now) == activity


def test_the_processes_add_up_to_the_jobs_memory():
    job = PrintingJob()
    has_written(job, 0)
    job.wait(2)
    (process,) = job.now.processes
    assert (process.own_bytes, job.now.memory_bytes, process.memory_bytes) == (10**8, 10**8, 10**9)
    assert text_of(job).count("100 MB") == 2


def searches(job):
    return sum(isinstance(effect, effects.FindCheckpoints) for effect in job.effects)


def test_checkpoints_are_searched_for_only_after_the_job_has_written():
    job = trains(PrintingJob())
    for _ in range(10):
        has_written(trains(job), 0)
    assert searches(job) == 1
    has_written(job, 10**7)
    assert searches(trains(job, 30)) == 2


def test_the_checkpoint_of_another_job_in_the_same_folder_is_not_taken():
    job = trains(PrintingJob())
    for total_bytes in (0, 10**7, 10**7, 10**7):  # This job writes between 20 and 30 s.
        has_written(trains(job), total_bytes)
    found = [
        records.SavedCheckpoint("/job/out/checkpoint-250", 25, 25, 10**7),
        records.SavedCheckpoint("/job/out/other.pt", 45, 45, 10**7),
    ]
    job.feed(records.Checkpoints(found))
    job.wait(2)
    assert glance.checkpoint(job.now).startswith("out/checkpoint-250 (step 250), 2")


def test_an_old_headline_says_its_age():
    fresh, old = (OpenIncident("stall", "busy_loop", "Stuck for 60 s", age_s) for age_s in (5, 600))
    assert [glance.headline(fresh), glance.headline(old)] == ["Stuck for 60 s", "Stuck for 60 s (as of 10 min ago)"]


def test_a_bar_that_erased_itself_is_not_shown_for_a_job_that_has_finished():
    now = trains(PrintingJob()).now
    now.bar = BarNow("val", 18, 20)
    assert glance.bar(now) == "val: 18 of 20"
    now.ending, now.exit_status = "exited with status 0", 0
    assert glance.bar(now) == ""


@pytest.mark.parametrize(("first", "phrase"), [(0, "2 of 10 (counted from 0)"), (1, "3 of 10")])
def test_epochs_that_count_from_zero_say_so(first, phrase):
    job = PrintingJob()
    for epoch in range(first, first + 3):
        for step in range(1, 51):
            job.step()
            job.print(f"epoch {epoch}/10 step {step}/50 loss 0.5")
    job.wait(2)
    assert glance.epochs(job.now) == phrase


@pytest.mark.parametrize(("total", "ends_first"), [(14_000, True), (10**7, False)])
def test_a_leak_says_if_the_training_ends_before_memory_does(total, ends_first):
    job, memory_bytes = PrintingJob(), 10**9
    while not (published := [effect for effect in job.effects if isinstance(effect, effects.Publish)]):
        job.step(2.0)
        job.steps += 19
        job.print(f"step {job.steps}/{total} loss 0.5")
        memory_bytes += 10**7
        room = Headroom(None, 16 * 10**9, 16 * 10**9 - memory_bytes)
        job.feed(records.JobUsage([ProcessUsage(PID, memory_bytes)], room))
        assert job.t < 1900
    assert any("ends first" in line for line in published[0].incident.evidence) is ends_first
