"""A Python that is past its last frame, and frees its objects and libraries. That can be long, and can hang."""

from trainwatch.detectors.stall import busy
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.history.step_frames import Patience


def is_under_way(graph: WaitGraph, suspect: Suspect) -> bool:
    """A Python that is starting has no frame either."""
    thread_history, stepped_at = suspect.thread_history, graph.history.progress.stepped_at
    has_run = thread_history.ran_python or (stepped_at is not None and suspect.process.first_seen <= stepped_at)
    return thread_history.is_main and thread_history.has_no_python and not suspect.frames and has_run


def explain(graph: WaitGraph, diagnosis: Diagnosis) -> Diagnosis:
    """Only where the kernel's view has named no cause."""
    suspect = diagnosis.suspect
    if diagnosis.cause != "unknown" or diagnosis.blame in (Blame.EXCUSED, Blame.IDLE):
        return diagnosis
    works = suspect.runs or busy.computes(suspect, share=0.05) or suspect.motion.dozing
    explained = Diagnosis(Blame.GUILTY, suspect, "exit_hang", "has been shutting down for {for}", confidence="medium")
    explained.patience = Patience.START_UP if works else diagnosis.patience
    explained.why = [f"Its Python code is over, and the clean-up of compiled code {'goes on' if works else 'waits'}."]
    explained.advice = [
        "Close what the job has opened before it ends, as with destroy_process_group().",
        f"`gdb -p {suspect.process.pid} -batch -ex 'thread apply all bt'` shows which library it is.",
    ]
    if graph.history.processes.rank(suspect.process) is not None:
        explained.blame, explained.cause, explained.confidence = Blame.UNCLEAR, "unknown", "low"
        explained.why.append("It may be waiting for another rank.")
    return explained
