"""Which code counts as part of every training step."""

import pytest
from simulation import SITE, Source

from trainwatch.history.step_frames import StepFrames, is_training
from trainwatch.model.stacks import Frame

JOB = Source(
    "train.py",
    """
    def train():
        for step, batch in enumerate(loader):
            loss = model(batch)
            loss.backward()
            if step % 100 == 0:
                save()
            while not synced:
                sync()
    def fit():
        for epoch in range(10):
            run_one_epoch()
    def forward(self):
        for layer in self.layers:
            hidden = layer(hidden)
    def search(self):
        for beam in self.beams:
            extend(beam)
    """,
)
CALLS_MODEL = JOB.at("model(", "train", step=7)
SAVES = JOB.at("save", "train")
FITS = JOB.at("run_one_epoch", "fit")
BACKWARD = Frame(f"{SITE}/torch/autograd/__init__.py", "backward", 156)


@pytest.mark.parametrize(
    ("frames", "included"),
    [
        pytest.param([CALLS_MODEL], True, id="a line of the loop that calls backward"),
        pytest.param([SAVES], False, id="a branch of that loop"),
        pytest.param([CALLS_MODEL, JOB.at("layer(", "forward")], True, id="a model's loop over its layers"),
        pytest.param([CALLS_MODEL, JOB.at("extend", "search")], False, id="another loop below the step"),
        pytest.param([FITS], False, id="a loop that is not known to train"),
        pytest.param([FITS, BACKWARD], True, id="any backward pass"),
        pytest.param([CALLS_MODEL, Frame("/job/model.py", "call", 3)], False, id="a line without source"),
    ],
)
def test_which_lines_every_step_runs(frames, included):
    assert StepFrames().includes(frames) is included


def test_every_step_may_enter_a_loop_without_running_its_body():
    frames = [JOB.at("sync()", "train")]
    assert not StepFrames().includes(frames)
    assert StepFrames().includes(frames, inner_loops=1)


def test_a_loop_that_runs_between_healthy_steps_becomes_a_step_loop():
    step_frames = StepFrames()
    step_frames.saw_healthy([FITS])
    assert step_frames.includes([FITS])
    assert step_frames.part_of([FITS]) == "step"


@pytest.mark.parametrize(
    ("frames", "part"), [([CALLS_MODEL], "step"), ([SAVES], "branch"), ([FITS], "outside"), ([FITS, BACKWARD], "step")]
)
def test_the_part_of_the_program_is_named(frames, part):
    assert StepFrames().part_of(frames) == part


def test_the_iteration_is_read_from_the_training_loop():
    assert StepFrames().iteration_of([CALLS_MODEL]) == ("step", 7, CALLS_MODEL.line)
    assert StepFrames().iteration_of([JOB.at("run_one_epoch", "fit", epoch=2)]) is None


def test_a_forward_pass_alone_is_not_training():
    assert is_training([CALLS_MODEL, BACKWARD])
    assert not is_training([CALLS_MODEL])
