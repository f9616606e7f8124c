"""Plays the graphics card, through the NVML stand-in."""

import os
import random
import time

import gpustate

_started = None
_step_end = 0.0


def _age():
    global _started
    _started = _started or time.monotonic()
    return time.monotonic() - _started


def _wait(seconds):
    global _step_end
    _step_end = max(_step_end, time.monotonic() - 0.02) + seconds * random.uniform(0.97, 1.03)
    time.sleep(max(0, _step_end - time.monotonic()))


def synchronize():
    """Wait for the step that was just queued."""
    other = random.randint(52, 58) if _age() > 13 else 0
    with gpustate.edit() as state:
        state.set(2, busy_for=0.8, util=100 if other else random.randint(93, 98), mem_util=random.randint(40, 52),
                  sm_clock=1530, power=random.uniform(225, 250) + other / 3, temp=68 if other else 65, reasons="")
        state.process(2, os.getpid(), 14820, sm=99 - other if other else 95)
        state.process(2, 3644019, 6350, sm=other)
    _wait(0.1 / (1 - other / 100))
