"""Plays the graphics card, through the NVML stand-in."""

import ctypes
import os
import random

import gpustate

_driver = ctypes.CDLL(os.path.join(os.path.dirname(os.path.abspath(__file__)), "libcuda.so.1"))


class Result:
    """A number that is still being worked out on the card."""

    def __init__(self, value, seconds):
        self.value, self.seconds = value, seconds

    def __float__(self):
        with gpustate.edit() as state:
            state.set(0, busy_for=self.seconds + 1, util=random.randint(97, 100), sm_clock=1410,
                      power=random.uniform(280, 320), temp=62, reasons="")
            state.process(0, os.getpid(), 15200, sm=98)
        _driver.cuStreamSynchronize(ctypes.c_double(self.seconds))
        return self.value
