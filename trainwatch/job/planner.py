"""Splits `trainwatch run` into front and a short-lived child, the planner, which reads the command line.

The job waits for both the planner's imports and the start of front's interpreter, so the two go on side by side.
"""

import marshal
import os
import signal

from trainwatch.job.statuses import TRAINWATCH_FAILED

_to_front = -1


def fork() -> None:
    """Returns only in the planner. If that exits without a plan, as after --help or an error, front exits as it did."""
    global _to_front
    reserve_standard_fds()
    # With SIGCHLD ignored, the planner's exit status would be lost.
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
    try:
        from_planner, _to_front = os.pipe()
        if planner := os.fork():
            from trainwatch.job.launch import become_front

            become_front(planner, from_planner, ignores_children)
    except OSError as error:
        from trainwatch.job.spawn import say_cannot_start

        say_cannot_start(error)
        os._exit(TRAINWATCH_FAILED)
    os.close(from_planner)


def hand_over(command: list[str], *, probe_options: list[str] | None, relay: bool, restarts: bool, spec: bytes) -> None:
    """Has front start the job, and exits. The analyser gets `spec` unread.

    With None for `probe_options`, the job gets no probe.
    """
    plan = {
        "command": [os.fsencode(word) for word in command],
        "probe_options": probe_options,
        "relay": relay,
        "restarts": restarts,
        "assignment": spec,
    }
    with open(_to_front, "wb") as pipe:
        marshal.dump(plan, pipe)  # type: ignore[arg-type,unused-ignore]
    os._exit(0)


def reserve_standard_fds() -> None:
    """Fills a closed stdin, stdout or stderr, so that no descriptor of ours takes its number.

    The placeholders are not inherited, so for the job it stays closed.
    """
    while (placeholder := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(placeholder)
