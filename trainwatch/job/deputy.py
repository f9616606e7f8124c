"""Stands for front in the job's own process group. It runs with every signal blocked.

It reports the signals that come to that group. It also passes on SIGKILL and SIGSTOP, which front cannot catch: when
front and the witness are killed or stopped together, the signal was sent to their whole group, and was meant for the
job. Front sends SIGRTMAX to end it.
"""

import os
import signal

CHECK_EVERY_S = 0.25  # SIGKILL and SIGSTOP reach the job this much later. A shorter time means more wake-ups.
# These are states in /proc/PID/stat.
ENDED = b"Z"
STOPPED = b"T"


def state_of(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b") ")[2][:1]
    except OSError:
        return ENDED


def main(reports: int, front: int, witness: int) -> None:
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    while os.getppid() == front:
        received = signal.sigtimedwait(blocked, CHECK_EVERY_S)
        # When a stop cuts the wait short and the time has run out, Python returns an answer that it never filled in.
        if received is None or received.si_signo not in blocked:
            if state_of(witness) == STOPPED and state_of(front) == STOPPED:
                os.killpg(0, signal.SIGSTOP)
        elif received.si_pid != front:
            os.write(reports, b"%d %d\n" % (received.si_signo, received.si_pid))
            os.kill(front, signal.SIGCHLD)  # This wakes front.
        elif received.si_signo == signal.SIGRTMAX:
            return
    signal.sigtimedwait([], CHECK_EVERY_S)  # The witness may still be dying.
    if state_of(witness) == ENDED:
        os.killpg(0, signal.SIGKILL)
