"""Blocks of steps, pauses and the baseline, under the default settings: blocks of 30 s and stretches of 3 min."""

import math
import random

import pytest
from days import MINUTE, Machine
from simulation import MAIN

from trainwatch.history.step_times import MOST_STRETCHES, Block, Phase, step_time
from trainwatch.model import records

STRETCH_S = 3 * MINUTE


class Counting:
    """Feeds step counts to a history."""

    def __init__(self):
        self.history = Machine().engine.history
        self._steps = 0

    @property
    def phase(self):
        return self.history.step_times.phase

    def train(self, seconds, steps=4, every_s=2):
        """The count rises by `steps` once in `every_s`."""
        for elapsed_s in range(2, seconds + 1, 2):
            t = self.history.now + 2
            if elapsed_s % every_s == 0:
                self._steps += steps
                self.history.feed(records.Steps({MAIN: self._steps}, t=t))
            self.history.feed(records.Tick(t, t=t))
        return self

    def prints(self, line):
        self.history.feed(records.Output("stdout", [line], t=self.history.now))


def block_at(number, step_s):
    return Block(30.0 * number, 30.0 * (number + 1), seconds=30.0, steps=30.0 / step_s)


def phase_of(*stretches_s):
    """Returns a phase that has had one stretch with each of these step times."""
    phase = Phase({}, "step")
    for step_s in stretches_s:
        for _ in range(6):
            phase.add(block_at(phase.closed_blocks, step_s))
            phase.update_baseline(STRETCH_S)
    return phase


def test_steps_are_cut_into_blocks_and_the_first_block_is_dropped():
    blocks = Counting().train(40, steps=1).train(2 * MINUTE).phase.blocks
    assert [block.seconds for block in blocks] == [30] * 4
    assert blocks[0].began_at > 30
    assert blocks[-1].step_s == 0.5


def test_one_long_gap_is_a_pause_and_belongs_to_no_block():
    phase = Counting().train(MINUTE).train(40, every_s=40).train(MINUTE).phase
    assert {block.step_s for block in phase.blocks} == {0.5}


def test_long_gaps_in_a_row_are_slow_steps():
    phase = Counting().train(MINUTE).train(2 * MINUTE, every_s=10).phase
    assert phase.blocks[-1].step_s == 2.5


def test_each_workload_has_its_own_phase_and_comes_back_to_it():
    job = Counting()
    job.prints("batch size 32")
    first = job.train(5 * MINUTE).phase
    job.prints("batch size 64")
    second = job.train(5 * MINUTE, steps=2).phase
    job.prints("batch size 32")
    assert job.train(10).phase is first
    assert (step_time(first.baseline), step_time(second.baseline)) == (0.5, 1.0)


def test_the_slowest_block_in_six_does_not_count():
    assert step_time([block_at(0, step_s) for step_s in (1, 1, 9, 1, 1, 1)]) == 1


def test_a_steady_baseline_grows_to_its_limit():
    assert (len(phase_of(1, 1).baseline), phase_of(1, 1).is_frozen) == (12, False)
    phase = phase_of(*[1] * (MOST_STRETCHES + 1))
    assert (len(phase.baseline), phase.is_frozen) == (6 * MOST_STRETCHES, True)


@pytest.mark.parametrize("warm_up_s", [2.0, 1.04])
def test_a_warm_up_is_dropped_from_the_baseline(warm_up_s):
    phase = phase_of(warm_up_s, 1, 1)
    assert ({block.step_s for block in phase.baseline}, phase.is_frozen) == ({1}, False)


def test_slower_steps_freeze_the_baseline_and_never_join_it():
    phase = phase_of(1, 1, 1.3, 1)
    assert (len(phase.baseline), step_time(phase.baseline), phase.is_frozen) == (12, 1, True)


def test_noise_is_the_standard_deviation_of_the_blocks_and_ignores_a_lasting_change():
    rng, phase = random.Random(0), Phase({}, "step")
    for number in range(300):
        phase.add(block_at(number, (1 if number < 250 else 3) * math.exp(rng.gauss(0, 0.1))))
    assert phase.noise == pytest.approx(0.1, rel=0.2)
