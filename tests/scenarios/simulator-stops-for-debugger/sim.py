import os
import signal

import numpy as np


def check(state):
    if np.abs(state).max() > 1e4 and os.environ.get("SIM_ATTACH", "1") == "1":
        os.kill(os.getpid(), signal.SIGSTOP)


def serve(pipe, gain):
    state = np.ones(16)
    while (action := pipe.recv()) is not None:
        state = gain * state + 0.001 * action
        check(state)
        pipe.send(np.tanh(state))
