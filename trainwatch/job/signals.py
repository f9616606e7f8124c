"""Lists the signals that front passes on, and finds out whether the job has had one already."""

import os
import select
import signal

from trainwatch.ecosystem.startup_names import WITNESS
from trainwatch.job import witness
from trainwatch.job.helpers import start_function

STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
ENDS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
# These come from what front itself does, and are not meant for the job.
_OUR_OWN = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGPIPE, signal.SIGXFSZ}
HANDLED = signal.valid_signals() - _OUR_OWN - {signal.SIGKILL, signal.SIGSTOP}
_ANSWER_WITHIN_S = 2.0  # A frozen witness delays a signal this long. A shorter wait risks delivering it twice.


class Witness:
    """A fork of front in front's process group. A signal that the witness got too was sent to the whole group."""

    def __init__(self) -> None:
        their_questions, self._questions = os.pipe()
        self._answers, their_answers = os.pipe()
        theirs = [their_questions, their_answers]
        self.pid = start_function(WITNESS, lambda: witness.main(*theirs), theirs, os.getpgrp())
        os.close(their_questions)
        os.close(their_answers)

    def also_got(self, number: int) -> bool:
        """Asks the witness whether it got the signal. Each signal that it got is confirmed only once."""
        try:
            os.write(self._questions, bytes([number]))
            while select.select([self._answers], [], [], _ANSWER_WITHIN_S)[0]:
                answer = os.read(self._answers, 2)
                if not answer or answer[0] == number:  # Any other is a late answer to an earlier question.
                    return answer[1:] == b"\1"
        except OSError:
            pass
        return False

    def close(self) -> None:
        os.close(self._questions)
        os.close(self._answers)
