"""The total and the time left are right for every way to show them, and are not claimed where the job does not."""

import pytest
from printing_job import PID, PrintingJob

from trainwatch.model import records
from trainwatch.model.stacks import Code, Frame, Loop
from trainwatch.model.training_state import Plan, TrainingState
from trainwatch.report import glance

with_and_without_probe = pytest.mark.parametrize("has_probe", [True, False], ids=["probe", "no probe"])


def evaluate(job, description="Validation", batches=80):
    for _ in job.bar(batches, description):
        job.wait(0.1)


def assert_is_foreseen(job, total_steps, from_share=0.3, within=0.03):
    """Every total that was claimed is the right one, and from `from_share` of the run on all is known."""
    assert job.claimed("total_steps") == {total_steps}
    late = [now for now in job.snapshots if now.elapsed_s >= from_share * job.t]
    assert all(now.total_steps == total_steps and now.step <= total_steps for now in late)
    assert max(job.errors_of_time_left(from_share)) <= within
    assert late[-1].step >= 0.9 * total_steps


@with_and_without_probe
@pytest.mark.parametrize("evaluation", ["Validation", ""])
def test_one_bar_for_the_run_with_evaluations_inside(has_probe, evaluation):
    job = PrintingJob(has_probe)
    for step in job.bar(2000):
        job.step()
        if step % 10 == 0:
            job.print({"loss": 1 / (step + 1), "epoch": round(step / 700, 2)})
        if step % 400 == 399:
            evaluate(job, evaluation)
    assert_is_foreseen(job, 2000)


@with_and_without_probe
@pytest.mark.parametrize(
    "line",
    [
        "step {n}/3000 loss {loss}",
        "Step {n} of 3,000: loss = {loss}",
        "[{n}/3000] loss: {loss}",
        " iteration {n:>8}/    3000 | consumed samples: {samples} | learning rate: 9.9E-05 | lm loss: {loss} |",
        "Training ━━━━━━━━╺━━━━━━━━━━━ {n}/3000 0:00:05 loss {loss}",
        "epoch {epoch} | step {n}/3000 | loss {loss}",
        "Epoch {epoch}/5 step {n}/3000 loss {loss}",
    ],
)
def test_a_counter_of_the_whole_run(has_probe, line):
    job = PrintingJob(has_probe)
    for n in range(1, 3001):
        job.step()
        if n % 50 == 0:
            job.print(line.format(n=n, loss=1 / n, samples=n * 8, epoch=(n - 1) // 600 + 1))
    assert_is_foreseen(job, 3000)


@with_and_without_probe
@pytest.mark.parametrize("first_epoch", [0, 1])
@pytest.mark.parametrize(
    "line",
    [
        "[{epoch}/5][{n}/400] Loss_D: {loss}",
        "Epoch [{epoch}/5], Step [{n}/400], Loss: {loss}",
        "Epoch {epoch}/5, batch {n}/400, loss {loss}",
        "Epoch {epoch} of 5 | step {n}/400 | loss {loss}",
        "      {epoch}/5      3.21G       {loss}     640: 50% ━━━━━━──── {n}/400 10.4it/s 4.4s<0.2s",
    ],
)
def test_a_counter_in_each_epoch(has_probe, first_epoch, line):
    job = PrintingJob(has_probe)
    for epoch in range(first_epoch, first_epoch + 5):
        for n in range(1, 401):
            job.step()
            if n % 20 == 0:
                job.print(line.format(n=n, epoch=epoch, loss=1 / n))
        job.wait(8)
    assert_is_foreseen(job, 2000)
    assert job.now.total_epochs == 5


@with_and_without_probe
@pytest.mark.parametrize("style", ["description", "heading", "summary", "outer bar", "named outer bar", "from 0 to 4"])
def test_a_bar_for_each_epoch(has_probe, style):
    job = PrintingJob(has_probe)
    outer = {"outer bar": "", "named outer bar": "Epochs"}.get(style)
    for epoch in range(5) if outer is None else job.bar(5, outer):
        if style in ("heading", "from 0 to 4"):
            job.print(f"Epoch {epoch + 1}/5" if style == "heading" else f"Epoch {epoch}/4")
        for _ in job.bar(401, f"Epoch {epoch + 1}/5" if style == "description" else "", postfix="loss=0.5"):
            job.step()
        evaluate(job)
        if style == "summary":
            job.print(f"Epoch {epoch + 1}/5: loss 0.5, val_loss 0.6")
    if style == "summary":  # Until the first one, nothing shows that there are epochs.
        job.snapshots = [now for now in job.snapshots if now.elapsed_s > 50]
    assert_is_foreseen(job, 2005)


@with_and_without_probe
def test_without_a_number_of_epochs_only_the_epoch_is_foreseen(has_probe):
    job = PrintingJob(has_probe)
    for epoch in range(3):
        for done in job.bar(400, f"epoch {epoch}", postfix="loss=0.5"):
            job.step()
            if done == 305:
                assert (job.now.epoch_steps, job.now.epoch_remaining_s) == (400, pytest.approx(10, abs=2))
                assert glance.time_left(job.now).endswith("s left in this epoch")
    assert job.claimed("total_steps") == job.claimed("remaining_s") == job.claimed("share_done") == set()


def test_a_bare_bar_is_of_one_epoch_if_the_source_has_it_inside_a_loop():
    def totals(*headers):
        job = PrintingJob()
        code = Code("step()", tuple(Loop(number, 9, header) for number, header in enumerate(headers)))
        for done in job.bar(400):
            job.step()
            if done == 50:
                job.engine.history.output.outlook.saw_stack([Frame("/job/train.py", "main", 5, code)])
                job.snapshots.clear()
        return job.claimed("total_steps"), job.claimed("epoch_steps")

    assert totals("for epoch in range(9):", "for x, y in tqdm(loader):") == (set(), {400})
    assert totals("for step in trange(400):", "for part in parts:") == ({400}, set())
    assert totals("for step in trange(400):", "for batch in tqdm(held_out):") == ({400}, set())


@with_and_without_probe
@pytest.mark.parametrize(
    ("description", "options"),
    [
        ("Map", {"unit": " examples"}),
        ("Tokenizing train dataset", {}),
        ("Generating train split", {}),
        ("train.zip", {"unit": "B", "unit_scale": True}),
        ("Sanity Checking", {}),
        ("Epoch 1/5 [val]", {}),
        ("", {}),
    ],
)
def test_another_bar_is_shown_as_itself_and_is_no_total(has_probe, description, options):
    job = PrintingJob(has_probe)
    for done in job.bar(900, description, **options):
        job.wait(0.1)
        if done == 605:
            assert (job.now.bar.name, job.now.bar.total) == (description, 900)
            assert job.now.bar.remaining_s == pytest.approx(30, abs=2)
            assert "train " not in description or job.now.step is None
    for step in range(300):
        job.step()
        job.print(f"step {step} loss 0.5")
    assert job.claimed("total_steps") == job.claimed("remaining_s") == job.claimed("epoch_steps") == set()
    assert job.now.bar is None


@pytest.mark.parametrize("batches", [400, 402])
def test_accumulated_batches_are_counted_as_optimizer_steps(batches):
    job = PrintingJob()
    for epoch in range(5):
        for done in job.bar(batches, f"Epoch {epoch + 1}/5", postfix="loss=0.5"):
            job.step(updates=done % 4 == 3 or done == batches - 1)
    assert_is_foreseen(job, job.steps, from_share=0.1)
    assert job.now.step_s == pytest.approx(0.4, rel=0.1)


def test_a_count_in_another_unit_gives_the_time_left_and_no_total():
    job = PrintingJob()
    for rollout in range(1, 101):
        for _ in range(7):
            job.step()
        job.print(f"timestep {rollout * 64}/6400 loss 0.5")
    assert job.claimed("total_steps") == set()
    assert (job.now.bar.total, job.now.share_done) == (6400, pytest.approx(1, abs=0.05))
    assert max(job.errors_of_time_left(0.2)) < 0.03


@with_and_without_probe
@pytest.mark.parametrize("accumulation", [1, 4])
def test_a_resumed_run_counts_its_earlier_steps(has_probe, accumulation):
    job = PrintingJob(has_probe)
    for done in job.bar(8000, "Training", initial=6000, postfix="loss=0.5"):
        job.step(updates=done % accumulation == accumulation - 1)
    assert_is_foreseen(job, 8000 // accumulation if has_probe else 8000, from_share=0.15)


def test_a_second_phase_is_not_taken_for_the_whole_run():
    job = PrintingJob()
    for _ in job.bar(500, "Training"):
        job.step()
    job.wait(4)
    job.snapshots.clear()
    for _ in job.bar(900, "Training"):
        job.step()
    assert job.claimed("total_steps") == set()
    assert job.now.bar.total == 900


def test_a_total_is_dropped_once_the_job_trains_on_without_its_counter():
    job = PrintingJob()
    for step in range(1, 1001):
        job.step()
        if step <= 200:
            job.print(f"step {step}/5000 loss 0.5")
    assert (job.now.total_steps, job.now.remaining_s) == (None, None)


@with_and_without_probe
@pytest.mark.parametrize("prefix", ["", "[rank{}]: "])
def test_ranks_that_all_print_count_once(has_probe, prefix):
    job = PrintingJob(has_probe)
    for n in range(2003):
        job.step()
        for rank in range(4):
            if 0 <= (own := n - rank) < 2000:
                job.print(f"{prefix.format(rank)}Epoch {own // 400 + 1}/5 [{own % 400 + 1}/400] loss 0.5")
    job.snapshots.pop()
    assert_is_foreseen(job, 2000)


@with_and_without_probe
@pytest.mark.parametrize("style", ["summary", "heading", "bar"])
def test_epochs_alone_give_the_time_left(has_probe, style):
    job = PrintingJob(has_probe)
    for epoch in job.bar(20, "Epochs") if style == "bar" else range(20):
        if style == "heading":
            job.print(f"Epoch {epoch + 1}/20")
        for _ in range(100):
            job.step()
        if style == "summary":
            job.print(f"Epoch {epoch + 1}/20 - loss: 0.5")
    assert (job.claimed("total_epochs"), job.claimed("total_steps")) == ({20}, set())
    assert max(job.errors_of_time_left(0.5)) < 0.03


@with_and_without_probe
def test_epochs_that_are_shorter_than_a_sample(has_probe):
    job = PrintingJob(has_probe)
    for epoch in range(300):
        for _ in job.bar(7, f"Epoch {epoch + 1}/300", postfix="loss=0.5"):
            job.step()
        job.wait(0.2)
    assert_is_foreseen(job, 2100)


@pytest.mark.parametrize("step_s", [0.01, 0.7, 3.0, 45.0])
def test_steps_of_any_length_after_a_long_first_one(step_s):
    job, total = PrintingJob(), max(60, round(200 / step_s))
    for done in job.bar(total, postfix="loss=0.5"):
        job.step(step_s + (50 if done == 0 else 0))
    assert_is_foreseen(job, total, within=0.05)


@pytest.mark.parametrize("last_step", [1003, 1099, 1204])
def test_a_bar_that_is_redrawn_ten_times_a_second_keeps_its_total_in_a_pause(last_step):
    job = PrintingJob()
    bar = job.bar(5000, postfix="loss=0.5")
    for step in range(last_step):
        if step % 10 == 0:
            for _ in range(10 if step else 1):
                next(bar)
        job.step(0.01)
    job.wait(10)
    assert (job.now.step, job.now.total_steps) == (last_step, 5000)


def test_the_total_outlasts_the_trainers_until_others_train():
    job = PrintingJob()
    for _ in job.bar(300, postfix="loss=0.5"):
        job.step()
    job.engine.history.output.outlook.restart()
    job.wait(10)
    assert (job.now.total_steps, job.now.remaining_s) == (300, None)
    job.print("step 1 loss 0.5")
    job.wait(2)
    assert job.now.total_steps is None


@pytest.mark.parametrize("total", ["nan", "inf", "0", "9" * 400], ids=["nan", "inf", "zero", "huge"])
def test_a_total_that_is_no_count_is_ignored(total):
    job = PrintingJob(has_probe=False)
    for n in range(100):
        job.step()
        job.print(f"Epoch 0/{total} step {n % 30}/{total} loss 0.5")
    assert job.claimed("total_steps") == job.claimed("total_epochs") == set()


def test_the_time_left_follows_a_slowdown():
    job = PrintingJob()
    for done in job.bar(3000, postfix="loss=0.5"):
        job.step(0.1 if done < 1000 else 0.3)
    assert_is_foreseen(job, 3000, from_share=0.2)


def test_a_single_pause_is_not_expected_for_ever():
    job = PrintingJob()
    for done in job.bar(6000, postfix="loss=0.5"):
        job.step(40 if done == 200 else 0.1)
    assert_is_foreseen(job, 6000, from_share=0.3)


def test_a_loggers_own_estimate_stands_in_for_a_total():
    job = PrintingJob()
    for step in range(0, 400, 20):
        job.print(f"[04/24 20:39:56] d2.utils.events INFO:  eta: 2 days, 17:17:58  iter: {step}  total_loss: 51.1")
        job.step(2)
    assert job.now.remaining_s == pytest.approx(2 * 86400 + 17 * 3600 + 17 * 60 + 58, abs=3)


def test_a_frameworks_plan_outranks_its_bar_for_each_epoch():
    job = PrintingJob()
    for epoch in range(5):
        for _ in job.bar(400, f"Epoch {epoch}", postfix="loss=0.5"):
            job.step()
            state = TrainingState(Plan(job.steps, 2000, epoch=epoch, epochs=5))
            if job.steps % 5 == 0:
                job.feed(records.Output(f"probe (pid {PID})", [], scalars=True, is_from_probe=True, state=state))
    assert_is_foreseen(job, 2000, from_share=0.05)
    assert (job.claimed("total_epochs"), job.now.bar) == ({5}, None)
