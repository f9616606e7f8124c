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
        state.set(0, busy_for=0.17, util=random.randint(15, 24), mem_util=random.randint(4, 9), sm_clock=1410,
                  idle_sm_clock=1410, idle_reasons="", power=random.uniform(90, 140), idle_power=66, temp=39, reasons="")
        state.process(0, os.getpid(), 8460, sm=10)
    _wait(0.05)
