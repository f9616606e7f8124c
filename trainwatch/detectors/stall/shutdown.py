"""Diagnoses a Python whose main program has finished, but which does not exit.

Python first joins its threads and child processes and runs the atexit handlers. After its last frame it frees its
objects and libraries. Either stage can be long, and either can hang.
"""

import re
from dataclasses import replace

from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.libraries import python
from trainwatch.ecosystem.tags import Tag
from trainwatch.model.patience import Patience
from trainwatch.model.stacks import Loop
from trainwatch.parse.user_code import is_users

# This matches `while running:`, `while not stop.is_set():` and `while not stop.wait(5):`.
_TESTS_A_FLAG = re.compile(r"while (?!True|1)(?:not )?[\w.]+(?:\.is_set\(\)|\.wait\(.*\))?:")


def is_exiting(suspect: Suspect) -> bool:
    """Decides whether the thread joins others at exit, or runs an atexit handler."""
    if suspect.is_in(Tag.EXITING):
        return True
    if not (suspect.frames and suspect.thread_history.is_main):
        return False
    # An atexit handler is called from no Python frame, so it is the outermost one itself.
    outermost = suspect.frames[0]
    return outermost.name not in python.ROOT_FUNCTIONS and is_users(outermost.file)


def as_exit_hang(main: Suspect, diagnosis: Diagnosis) -> Diagnosis:
    """Restates the diagnosis of whatever the exiting main thread waits for."""
    if not diagnosis.is_stuck or diagnosis.cause == "stopped":
        return diagnosis
    culprit = diagnosis.suspect
    if culprit is main:
        evidence = "The main program has finished, but its clean-up does not return."
        advice = diagnosis.advice
    elif passes_through(culprit.frames, Tag.POOL_THREAD):
        evidence = "The main program has finished. At exit, Python waits for every task of an executor."
        advice = ["Tell the task to stop before the program ends, or run it in a thread with daemon=True."]
    elif culprit.process is main.process:
        evidence = "The main program has finished. At exit, Python waits for every thread that is not a daemon."
        advice = ["Tell the thread to stop before the program ends, or start it with daemon=True."]
    else:
        evidence = "The main program has finished. At exit, Python waits for its child processes."
        advice = ["Tell the process to stop before the program ends, or start it with daemon=True."]
    hang = replace(diagnosis, cause="exit_hang", evidence=[evidence, *diagnosis.evidence], advice=advice)
    hang.ends_by_itself = diagnosis.may_end
    if diagnosis.blame is Blame.GUILTY:
        hang.headline = "{who} has kept the job from exiting for {for}"
    else:
        hang.headline = "the job has been unable to exit for {for}"

    # A thread that uploads the results may take long. One that runs until it is told to stop will never finish.
    is_surely_polling = diagnosis.cause == "polling" and diagnosis.confidence == "high"
    loop = _open_ended_loop_of(culprit)
    if is_surely_polling and loop and _runs_until_stopped(loop):
        hang.patience = Patience.NONE
        # In `while not upload.done`, a call in the body may set the flag. Only another thread would set an Event.
        hang.ends_by_itself = loop.has_exit and "(" not in loop.header
    return hang


def is_finalizing(graph: WaitGraph, suspect: Suspect) -> bool:
    """Decides whether Python is past its last frame. A Python that is starting has no frame either."""
    thread_history, stepped_at = suspect.thread_history, graph.history.progress.stepped_at
    has_no_frame = thread_history.is_main and thread_history.has_no_python and not suspect.frames
    was_there_at_last_step = stepped_at is not None and suspect.process.first_seen <= stepped_at
    return has_no_frame and (thread_history.ran_python or was_there_at_last_step)


def as_stuck_finalizer(graph: WaitGraph, diagnosis: Diagnosis) -> Diagnosis:
    """Restates the diagnosis of a finalizing Python, unless its system call has already shown a cause."""
    suspect = diagnosis.suspect
    if diagnosis.cause != "unknown" or diagnosis.blame in (Blame.EXCUSED, Blame.IDLE):
        return diagnosis
    activity = "is still running" if suspect.is_active else "is waiting"
    hang = Diagnosis(
        Blame.GUILTY,
        suspect,
        "exit_hang",
        headline="{who} has been shutting down for {for}",
        evidence=[f"Its Python code has finished, and the clean-up of compiled code {activity}."],
        advice=[
            "Close what the job has opened before it ends, for example with destroy_process_group().",
            f"To see which library hangs, run `gdb -p {suspect.process.pid} -batch -ex 'thread apply all bt'`.",
        ],
        confidence="medium",
        patience=Patience.START_UP if suspect.is_active else diagnosis.patience,
    )
    if graph.history.processes.rank(suspect.process) is None:
        return hang
    evidence = [*hang.evidence, "It may be waiting for another rank."]
    return replace(hang, blame=Blame.UNCLEAR, cause="unknown", confidence="low", evidence=evidence)


def _open_ended_loop_of(suspect: Suspect) -> Loop | None:
    loops = [loop for loop in suspect.place.loops if loop.open_ended] if suspect.place else []
    return suspect.motion.loop or (loops[-1] if loops else None)


def _runs_until_stopped(loop: Loop) -> bool:
    return not loop.has_exit or (bool(_TESTS_A_FLAG.match(loop.header)) and not loop.counters)
