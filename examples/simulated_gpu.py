"""Simulates a GPU through the NVML stand-in, so that the examples need no GPU."""

import os
import random
import time

import gpustate


def work(seconds, is_braked=False):
    clock, watts, heat = (840, 160, 57) if is_braked else (1755, 340, 71)
    reasons = "hw_slowdown hw_power_brake" if is_braked else "sw_power_cap"
    with gpustate.edit() as state:
        state.set(0, busy_for=seconds + 1, util=random.randint(96, 100), pstate=2, temp=heat, reasons=reasons)
        state.set(0, sm_clock=clock + random.choice([-15, 0, 15]), power=watts + random.uniform(-6, 6))
        state.process(0, os.getpid(), 14210, sm=98)
    time.sleep(seconds)
