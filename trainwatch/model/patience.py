"""The grades of a stall's time limit. detectors/stall/rule.py turns them into seconds."""

from enum import IntEnum


class Patience(IntEnum):
    """Says how long to wait before a job that looks stuck is reported. A higher value waits longer."""

    NONE = 0  # Nothing can end the wait, at start-up or later.
    USUAL = 1
    NEW_WORK = 2  # No step does this, so it may be long work of its own.
    START_UP = 3  # It is a compilation, or a wait for another machine.
