"""Answers front's question "did you get this signal too?". Run as a script, with every signal blocked."""

import os
import select
import signal
import sys
import time

SENDER_MAY_LAG_S = 0.05  # a manager that signals each pid in turn
FORGET_AFTER_S = 5.0
OUTLIVES_FRONT_S = 2.0  # if both go at once, deputy.py takes it that their whole group was killed


def main(questions: int, answers: int) -> None:
    unclaimed: set[int] = set()
    while True:
        if not select.select([questions], [], [], FORGET_AFTER_S)[0]:
            # A signal that front never asked about must not answer for a later one.
            for number in unclaimed:
                signal.sigtimedwait([number], 0)
            unclaimed = set(signal.sigpending())
            continue
        question = os.read(questions, 1)
        if not question:
            time.sleep(OUTLIVES_FRONT_S)
            return
        unclaimed.discard(question[0])
        got = signal.sigtimedwait([question[0]], SENDER_MAY_LAG_S) is not None
        os.write(answers, question + bytes([got]))


if __name__ == "__main__":
    try:
        with open("/proc/self/comm", "w") as comm:
            comm.write("signal-witness")
    except OSError:
        pass
    main(*map(int, sys.argv[1:]))
