"""Tests what is made of the probe's findings on a NaN, with the default preset."""

import pytest
from simulation import MAIN, Simulation, running

from trainwatch.model import records
from trainwatch.model.nans import NanOrigin
from trainwatch.model.stacks import Frame

PLACE = Frame("/job/model.py", "forward", 13)
SPOILED = {"bad_weights": 2, "all_weights": 4, "weights": ["head.weight", "head.bias"]}


class Job(Simulation):
    def __init__(self, pids=(MAIN,)):
        super().__init__()
        self.pids = pids
        self.goes_on(10)

    def goes_on(self, seconds):
        self.passes(seconds, lambda: [running(pid) for pid in self.pids])

    def finds(self, pid=MAIN, step=43, **fields):
        self.feed(records.FirstNan(pid, NanOrigin(step=step, unix_time=self.t, **fields)))

    def stays_bad(self, values=30, seconds_apart=4, line=None):
        for count in range(1, values + 1):
            for pid in self.pids:
                self.feed(records.BadLosses(pid, count, 42 + count))
            self.feed(records.Steps(dict.fromkeys(self.pids, 42 + count)))
            if line:
                self.prints(line(count))
            self.goes_on(seconds_apart)

    @property
    def losses(self):
        return [incident for _, incident in self.opened if incident.kind == "loss"]


def test_a_nan_that_is_never_printed_is_reported_with_its_origin_and_then_resolved():
    job = Job()
    job.finds(origin="forward", operator="softmax", reason="domain", place=PLACE, **SPOILED)
    job.stays_bad()
    (incident,) = job.losses
    assert (incident.origin, incident.origin_step, incident.first_bad_step) == ("forward", 43, 43)
    assert (incident.culprit.pid, incident.culprit.line, incident.culprit.operator) == (MAIN, 13, "softmax")
    assert "masked entirely" in incident.advice[0]
    assert "--trace-nan" not in " ".join(incident.advice)
    job.feed(records.BadLosses(MAIN, 0))
    assert job.published[-1][1].event == "resolved"


@pytest.mark.parametrize(
    ("fields", "values", "seconds_apart", "is_reported"),
    [(SPOILED, 5, 30, True), (SPOILED, 30, 2, False), ({}, 12, 10, False), ({}, 20, 10, True)],
    ids=["spoiled weights", "rolled back in time", "a scaler gets past it", "every step is bad"],
)
def test_bad_losses_must_last_and_must_be_many_while_the_weights_are_finite(fields, values, seconds_apart, is_reported):
    job = Job()
    job.finds(origin="forward", **fields)
    job.stays_bad(values, seconds_apart)
    assert bool(job.losses) == is_reported


@pytest.mark.parametrize(("loss", "is_reported"), [(lambda count: 1 / count, False), (lambda count: 0, True)])
def test_an_infinite_input_to_backward_is_harmless_while_the_printed_loss_moves(loss, is_reported):
    job = Job()
    job.stays_bad(line=lambda count: f"step {42 + count} loss {loss(count):.4f}")
    assert bool(job.losses) == is_reported


@pytest.mark.parametrize(("printed", "expected"), [((40, 50), 43), ((10040, 10050), 10050)], ids=["fresh", "resumed"])
def test_the_first_bad_step_is_the_true_one_where_the_log_counts_as_the_probe_does(printed, expected):
    job = Job()
    job.prints(f"step {printed[0]} loss 0.5")
    job.finds(origin="data", samples=[2718], field="['x']", **SPOILED)
    job.stays_bad(line=lambda count: f"step {printed[1] + 10 * (count - 1)} loss nan")
    (incident,) = job.losses
    assert (incident.last_good_step, incident.first_bad_step, incident.origin_step) == (printed[0], expected, 43)
    assert incident.culprit.sample_index == 2718


@pytest.mark.parametrize(
    ("own", "pid"),
    [
        ({"origin": "backward", "operator": "pow"}, MAIN + 1),
        ({"origin": "data"}, MAIN + 1),
        ({"origin": "backward"}, None),
    ],
    ids=["its own operator", "its own batch", "no sign of its own"],
)
def test_a_rank_that_only_received_bad_gradients_is_not_blamed(own, pid):
    job = Job(pids=(MAIN, MAIN + 1))
    job.finds(MAIN, origin="backward", is_exact=False, **SPOILED)
    job.finds(MAIN + 1, is_exact=pid is not None, **own, **SPOILED)
    job.stays_bad()
    assert job.losses[0].culprit.pid == pid


def test_tracing_is_offered_until_the_operator_and_its_line_are_known():
    job = Job()
    job.finds(origin="backward", operator="sqrt", **SPOILED)
    job.stays_bad()
    job.finds(origin="backward", operator="sqrt", place=PLACE, **SPOILED)
    assert ["--trace-nan" in " ".join(incident.advice) for incident in job.losses] == [True, False]


@pytest.mark.parametrize(("last_loss", "advice"), [(4e30, "Lower the learning rate"), (0.4, "It overflows")])
def test_the_operator_that_overflows_is_not_blamed_for_a_loss_that_had_run_away(last_loss, advice):
    job = Job()
    job.finds(origin="forward", operator="exp", reason="domain", first_loss=2.0, last_loss=last_loss, **SPOILED)
    job.stays_bad()
    assert job.losses[0].advice[0].startswith(advice)


@pytest.mark.parametrize(
    ("fields", "last_norm", "advice"),
    [
        ({"origin": "backward", "operator": "acos"}, "nan", ["Its gradient is infinite", "Checkpoints"]),
        ({"origin": "backward", "operator": "acos"}, 900, ["Its gradient is infinite", "The log also showed a rise"]),
        ({"origin": "forward", "operator": "exp"}, 900, ["Lower the learning rate", "It overflows"]),
        (None, "nan", ["Clipping cannot fix", "Checkpoints"]),
        (None, 900, ["Lower the learning rate", "Checkpoints"]),
    ],
)
def test_a_lower_rate_is_advised_only_for_a_norm_that_rose(fields, last_norm, advice):
    job = Job()
    for step, norm in enumerate([1.0] * 20 + [last_norm]):
        job.prints(f"step {22 + step} loss {1 - step / 100} grad_norm {norm}")
    if fields:
        job.finds(place=PLACE, **fields, **SPOILED)
    job.stays_bad(line=lambda count: f"step {42 + count} loss nan grad_norm nan")
    given = [text for text in job.losses[-1].advice if "--trace-nan" not in text]
    assert [text[: len(start)] for text, start in zip(given, advice, strict=False)] == advice


@pytest.mark.parametrize(("ago_s", "line"), [(0, 7), (600, 13)], ids=["with that step", "long before"])
def test_a_warning_names_the_line_of_a_value_from_outside_the_graph(ago_s, line):
    job = Job()
    job.prints("/job/ppo.py:7: UserWarning: std(): degrees of freedom is <= 0.")
    job.goes_on(ago_s)
    job.finds(origin="forward", operator="mul", reason="outside", is_exact=False, place=PLACE, **SPOILED)
    job.stays_bad()
    assert job.losses[0].culprit.line == line


def test_a_trial_that_went_nan_and_ended_is_not_held_against_the_sweep():
    job = Job(pids=(MAIN, MAIN + 1))
    job.finds(MAIN + 1, origin="forward", **SPOILED)
    job.feed(records.BadLosses(MAIN + 1, 4, 46))
    job.pids = (MAIN,)
    for step in range(1, 20):
        job.goes_on(4)
        job.feed(records.Steps({MAIN: step}))
    job.feed(records.Ended(0))
    assert job.losses == []
