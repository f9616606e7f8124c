"""Answers front's question "did you get this signal too?". It runs with every signal blocked."""

import os
import select
import signal
import time

SENDER_MAY_LAG_S = 0.05  # A manager may signal each pid in turn, so our copy can come after front's.
FORGET_AFTER_S = 5.0  # A signal that front has not asked about after one or two of these periods is dropped.
OUTLIVES_FRONT_S = 2.0  # If both end at once, deputy.py concludes that their whole group was killed.


def main(questions: int, answers: int) -> None:
    """Reads a byte with a signal's number, and answers with that byte and then 1 or 0."""
    unclaimed: set[int] = set()
    while True:
        if not select.select([questions], [], [], FORGET_AFTER_S)[0]:
            # A signal that front never asked about must not answer for a later one.
            for number in unclaimed:
                signal.sigtimedwait([number], 0)
            unclaimed = set(signal.sigpending())
            continue
        question = os.read(questions, 1)
        if not question:  # Front has ended.
            time.sleep(OUTLIVES_FRONT_S)
            return
        number = question[0]
        unclaimed.discard(number)
        got_it_too = signal.sigtimedwait([number], SENDER_MAY_LAG_S) is not None
        os.write(answers, bytes([number, got_it_too]))
