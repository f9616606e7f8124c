"""Plays the graphics card, through the NVML stand-in."""

import os
import random
import time
import weakref

import gpustate

_live = weakref.WeakValueDictionary()
_reserved = 0
_due = 0.0


def put(tensor):
    """The tensor stands for 96 MiB on the card while it lives."""
    _live[id(tensor)] = tensor
    return tensor


def synchronize():
    global _reserved, _due
    _reserved = max(_reserved, 96 * len(_live))
    with gpustate.edit() as state:
        state.set(0, busy_for=1.1, util=random.randint(85, 96), sm_clock=1410, power=random.uniform(240, 300), temp=63)
        state.process(0, os.getpid(), 6240 + _reserved, sm=90)
    _due = max(_due + 0.1, time.monotonic())
    time.sleep(max(0.0, _due - time.monotonic()))
