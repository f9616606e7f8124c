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


def synchronize(seconds=0.1):
    """Wait for the work that was just queued."""
    with gpustate.edit() as state:
        state.set(0, busy_for=seconds + 0.3, util=random.randint(91, 99), mem_util=random.randint(38, 55),
                  sm_clock=1410, power=random.uniform(270, 310), temp=61 + min(6, int(_age() / 4)), reasons="")
        state.process(0, os.getpid(), 22400, sm=94)
    _wait(seconds)
