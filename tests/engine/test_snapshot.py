"""A run's step, its step time and its length agree, and what was never seen is said."""

import pytest
from days import GB, Machine
from simulation import MAIN

from trainwatch.model import records


class Printing(Machine):
    """Makes two steps in a second, which the probe counts, and prints what `line` gives for the count."""

    def __init__(self, line, has_probe=True):
        super().__init__()
        self._line, self._has_probe = line, has_probe

    def show_progress(self, steps_before):
        if self._has_probe:
            super().show_progress(steps_before)
        self.prints(self._line(self.steps))


@pytest.mark.parametrize(
    ("line", "has_probe", "step"),
    [
        (lambda steps: f"total_timesteps {64 * steps} loss 1", True, 200),
        (lambda steps: f"epoch {steps // 30} step {steps % 30}/30 loss 1", True, 200),
        (lambda steps: f"epoch {steps // 30} step {steps % 30}/30 loss 1", False, 200),
        (lambda steps: f"step {steps // 60 * 60} loss 1", True, 200),
        (lambda steps: f"step {steps * 5 // 4} loss 1", True, 200),
        (lambda steps: f"step {5000 + steps} loss 1", True, 5200),
    ],
    ids=["another unit", "in each epoch", "without the probe", "printed rarely", "a little faster", "resumed"],
)
def test_the_step_and_the_step_time_have_one_unit(line, has_probe, step):
    snapshot = Printing(line, has_probe).run(100).engine.snapshot()
    assert (snapshot.step, snapshot.step_s, snapshot.mean_step_s, snapshot.blind_spot) == (step, 0.5, 0.5, None)


def show(machine, counts, living):
    """Lets one sample pass, in which these processes live beside the main one."""
    machine.t += machine.settings.sample_interval_s
    new = [pid for pid in living if pid not in machine.engine.history.processes.live]
    described = [records.ProcessInfo(pid, 0, MAIN, MAIN, "python", ("python", "trial.py"), True) for pid in new]
    machine.feed(records.Sample([records.Usage(pid, "R", 0, GB, 1) for pid in [MAIN, *living]], described))
    machine.feed(records.Steps(counts))
    machine.feed(records.Tick(machine.t))


def test_trials_in_turn_add_up_and_their_last_steps_do_not_end_the_next_start_up():
    machine = Machine()
    for pid in (201, 202):
        for count in (10, 20, 30):
            show(machine, {pid: count}, [pid])
        show(machine, {pid: 35}, [])
        assert not machine.engine.history.is_training
        show(machine, {}, [])
    assert machine.engine.snapshot().step == 70


def test_an_earlier_training_is_no_part_of_the_start_up():
    machine, ticks = Machine(), []
    for pid in (201, 202):
        show(machine, {}, [pid])
        for count in range(10, 200, 10):
            show(machine, {pid: count}, [pid])
            ticks.append(machine.engine.history.now)
        show(machine, {}, [])
    start_ups_s = machine.engine.history.time_split.start_ups_s
    assert machine.engine.snapshot().start_up_s == ticks[0] < start_ups_s < ticks[5]


def test_trials_that_each_end_between_two_samples_count_their_steps_and_not_their_reports():
    machine = Machine()
    for pid in (201, 202):
        show(machine, {pid: 0}, [pid])
        for step in range(1, 9):
            logged = [records.ScalarStep(step, {"loss": 1.0})]
            machine.feed(records.Output(f"Ray {pid}", [], scalars=True, scalar_steps=logged, is_from_probe=True))
        show(machine, {pid: 80}, [])
    assert machine.engine.snapshot().step == 160


def after_a_trial(lines):
    machine = Machine()
    for count in (20, 65, 80):
        show(machine, {201: count}, [201])
    for line in lines:
        show(machine, {}, [])
        machine.prints(line)
    snapshot = machine.engine.snapshot()
    return snapshot.step, snapshot.step_unit


def test_the_results_that_a_sweep_prints_after_a_trial_do_not_replace_its_steps():
    assert after_a_trial(["loss 0.5", "loss 0.4"]) == (80, "step")


def test_training_that_goes_on_without_the_probe_is_counted_although_it_has_made_fewer_steps():
    assert after_a_trial([f"step {step} loss 0.5" for step in range(1, 7)]) == (6, "step")


def test_ranks_side_by_side_count_once():
    machine = Machine()
    for counts in [{201: 1}, {202: 20, 201: 19}, {201: 41, 202: 40}, {201: 60, 202: 60}]:
        show(machine, counts, [201, 202])
    assert machine.engine.snapshot().step == 60


@pytest.mark.parametrize(
    ("line", "has_probe", "missing"),
    [("working", False, ["step", "loss"]), ("working", True, ["loss"]), ("step {}", False, ["loss"])],
)
def test_what_was_never_seen_is_named(line, has_probe, missing):
    assert Printing(line.format, has_probe).run(20).engine.snapshot().blind_spot.missing == missing


def test_a_loss_that_only_the_probe_reads_is_checked_for_nan():
    job = Printing("working".format).run(20)
    job.feed(records.BadLosses(MAIN, 0))
    assert "checked for NaN but not for divergence" in job.engine.snapshot().blind_spot.text


def test_a_job_that_crashes_before_it_trains_is_not_told_to_print_its_loss():
    machine = Machine()
    machine.feed(records.Ended(1))
    assert (machine.incident_types[0].partition(".")[0], machine.engine.snapshot().blind_spot) == ("crash", None)
