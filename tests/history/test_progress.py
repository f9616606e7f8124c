"""Tests which lines of output count as progress, and the step time that they give."""

import pytest

from trainwatch.history.progress import Progress
from trainwatch.parse.metrics import MetricReader


def feed(progress, lines_by_time, old=False):
    reader = MetricReader()
    for t, line in lines_by_time.items():
        progress.read(t, reader.read(line), line, old)
    return progress


def bar(done):
    return f"{done}%|##  | {done}/100 [00:04<00:05, 9.9it/s]"


@pytest.mark.parametrize(
    ("lines", "stepped_at"),
    [
        (["step 1 loss 0.5"], 1),
        (["step 1"], None),
        (["step 1", "step 2"], 2),
        (["step 1 loss 0.5", "step 1 loss 0.5"], 1),
        (["step 1 loss 0.5", "step 2 loss 0.5", "step 1 loss 0.5"], 2),
        (["loss 0.5", "loss 0.4"], 2),
        (["loss nan", "loss nan"], 1),
        (["step 1 loss 0.5", "iteration 1", "iteration 2"], 1),
        (["step 1 loss 0.5", "eval step 1", "eval step 2"], 3),
        (["step 1 loss 0.5", bar(1), bar(2)], 3),
    ],
)
def test_progress_is_a_new_value_of_a_trusted_counter(lines, stepped_at):
    assert feed(Progress(), dict(enumerate(lines, 1))).stepped_at == stepped_at


def test_a_bare_bar_does_not_end_start_up():
    progress = feed(Progress(), {1: bar(1), 2: bar(2)})
    assert (progress.midway, progress.training) == (True, False)
    assert feed(progress, {3: "step 1 loss 0.5"}).training


def test_lines_from_before_the_watching_give_no_step_and_no_step_time():
    progress = feed(Progress(), {0.1: "step 1 loss 0.5", 0.2: "step 2 loss 0.4"}, old=True)
    assert (progress.stepped_at, progress.last_line) == (None, "step 2 loss 0.4")
    assert feed(progress, {5: "step 3 loss 0.3"}).usual_step_s is None


def test_a_job_that_prints_every_hundredth_step_has_short_steps_and_long_gaps():
    progress = feed(Progress(), {20 * index: f"step {100 * index} loss 0.5" for index in range(1, 6)})
    assert (progress.usual_step_s, progress.long_gap_s) == (0.2, 20)


def test_a_rare_pause_is_not_a_normal_gap():
    times = [*range(1, 20), 500]
    assert feed(Progress(), {t: f"step {step} loss 0.5" for step, t in enumerate(times)}).long_gap_s == 1


def test_an_excused_pause_is_no_step_time():
    progress = feed(Progress(), {1: "step 1 loss 0.5"})
    progress.excused_until = 99
    feed(progress, {100: "step 2 loss 0.5"})
    assert (progress.usual_step_s, progress.long_gap_s) == (None, 0)


def test_the_probe_replaces_the_printed_step_time():
    progress = feed(Progress(), {1: "step 1 loss 0.5", 2: "step 2 loss 0.5"})
    progress.count_optimizer_steps(3, 100, 10)
    progress.count_optimizer_steps(4, 100, 20)
    assert feed(progress, {5: "step 3 loss 0.5", 6: "step 4 loss 0.5"}).usual_step_s == 0.1


def test_a_thread_loses_its_credit_only_while_the_job_waits_for_it():
    progress = Progress()
    progress.credit_motion({(1, 1): 10})
    progress.credit_motion({(1, 1): None})
    assert progress.moved_at == 10
    progress.credit_motion({(1, 1): 4})
    assert progress.moved_at == 4
    progress.credit_motion({})
    assert progress.moved_at == 4
