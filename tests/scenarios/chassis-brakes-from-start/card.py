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
    with gpustate.edit() as state:
        state.set(0, busy_for=1, util=100, mem_util=random.randint(9, 14), sm_clock=285, power=random.uniform(78, 92),
                  temp=38 + min(5, int(_age() / 5)), reasons="hw_slowdown hw_power_brake")
        state.process(0, os.getpid(), 52100, sm=99)
    _wait(0.35)
