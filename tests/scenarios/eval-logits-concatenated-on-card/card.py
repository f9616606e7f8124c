"""Plays the graphics card, through the NVML stand-in."""

import os
import random
import time
import weakref

import gpustate
import torch

TOTAL, RESIDENT, MIB_PER_ROW = 40960, 17400, 48
_live = weakref.WeakValueDictionary()
_due = 0.0


def _used():
    return RESIDENT + MIB_PER_ROW * sum(len(tensor) for tensor in _live.values())


def put(tensor):
    """Each row of the tensor stands for 48 MiB on the card while it lives."""
    wanted, free = MIB_PER_ROW * len(tensor), TOTAL - _used()
    if wanted > free:
        raise torch.OutOfMemoryError(
            f"CUDA out of memory. Tried to allocate {wanted / 1024:.2f} GiB. GPU 0 has a total capacity of "
            f"{TOTAL / 1024:.2f} GiB of which {free / 1024:.2f} GiB is free.")
    _live[id(tensor)] = tensor
    return tensor


def synchronize():
    global _due
    with gpustate.edit() as state:
        state.set(0, mem_total=TOTAL, busy_for=1.1, util=random.randint(90, 99), sm_clock=1410,
                  power=random.uniform(260, 320), temp=66)
        state.process(0, os.getpid(), _used(), sm=94)
    _due = max(_due + 0.12, time.monotonic())
    time.sleep(max(0.0, _due - time.monotonic()))
