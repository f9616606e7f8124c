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


_pending = [8, 12, 17]


def _machine(state):
    if not _pending or _age() < _pending[0]:
        return
    moment = _pending.pop(0)
    if moment == 8:
        state.set(0, temp=90, sm_clock=510, power=170, reasons="sw_thermal hw_slowdown hw_thermal")
    elif moment == 12:
        state.set(1, ecc_uncorrected=1, rows_pending=1, busy_for=0)
        state.xid(1, 48)
        state.end_process(1, 3688412)
    else:
        state.xid(3, 79)
        state.fail(3, "nvmlDeviceGet*", "GPU_IS_LOST")


def synchronize(seconds=0.1):
    """Wait for the work that was just queued."""
    with gpustate.edit() as state:
        state.set(2, busy_for=seconds + 0.3, util=random.randint(91, 99), mem_util=random.randint(38, 55),
                  sm_clock=1410, power=random.uniform(270, 310), temp=61 + min(6, int(_age() / 4)), reasons="")
        state.process(2, 3951776, 16900, sm=94)
        _machine(state)
    _wait(seconds)
