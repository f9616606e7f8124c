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
    age = _age()
    limit, clock, seconds = (150, 1590, 0.08) if age < 13.5 else (45, 645, 0.19)
    with gpustate.edit() as state:
        state.set(0, busy_for=0.7, util=random.randint(95, 100), mem_util=random.randint(40, 50), pstate=0 if limit > 100 else 3,
                  sm_clock=clock + 15 * random.randint(-3, 3), enforced_power_limit=limit,
                  power=limit - random.uniform(0, 3), temp=round(max(61, 78 - max(0, age - 13.5))), reasons="sw_power_cap")
        state.process(0, os.getpid(), 7410, sm=97)
    _wait(seconds)
