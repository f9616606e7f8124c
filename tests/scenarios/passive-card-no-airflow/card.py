"""Plays the graphics card, through the NVML stand-in."""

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
    temp = min(93.4, 73 + 4 * max(0, _age() - 10))
    share = 1 if temp < 85 else 0.7 if temp < 93 else 0.36
    reasons = "sw_power_cap" if temp < 85 else "sw_thermal" if temp < 93 else "sw_thermal hw_slowdown hw_thermal"
    with gpustate.edit() as state:
        state.set(1, busy_for=0.8, util=random.randint(95, 100), mem_util=round(58 * share),
                  sm_clock=15 * (round(84 * share) + random.randint(-1, 1)), power=28 + 41 * share + random.uniform(-2, 1),
                  temp=round(temp + random.uniform(-0.4, 0.6)), reasons=reasons)
        state.process(1, 3755902, 13870, sm=97)
    _wait(0.05 / share)
