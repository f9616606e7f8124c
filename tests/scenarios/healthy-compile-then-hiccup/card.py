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


def upload():
    with gpustate.edit() as state:
        state.set(0, busy_for=0.5, util=35, sm_clock=1695, power=120, reasons="")
        state.process(0, os.getpid(), 3100)
    _wait(0.4)


def synchronize():
    """Wait for the step that was just queued."""
    age = _age()
    clock = 1950 - 15 * min(9, int(age))
    seconds = 0.09 * 1950 / clock * (5 if age < 2 else 3 if 14 < age < 16.5 else 1)
    dip = 14 < age < 14.6
    with gpustate.edit() as state:
        state.set(0, busy_for=seconds + 0.4, util=random.randint(93, 100), mem_util=random.randint(50, 65), pstate=2,
                  sm_clock=900 if dip else clock, power=190 if dip else random.uniform(340, 350),
                  temp=min(76, round(52 + 2.2 * age)), reasons="hw_slowdown" if dip else "sw_power_cap")
        state.process(0, os.getpid(), 17900, sm=96)
    _wait(seconds)
