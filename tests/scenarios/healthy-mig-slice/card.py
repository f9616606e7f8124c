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
    shared = _age() > 12
    with gpustate.edit() as state:
        state.set(0, sm_clock=random.choice([1350, 1365, 1380]) if shared else 1410, temp=69 if shared else 47,
                  power=random.uniform(388, 400) if shared else random.uniform(125, 140),
                  reasons="sw_power_cap" if shared else "")
        state.process((0, 1), os.getpid(), 7900)
        if shared:
            state.process((0, 0), 3833590, 18700)
    _wait(0.124 if shared else 0.12)
