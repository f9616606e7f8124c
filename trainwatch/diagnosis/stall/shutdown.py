"""A Python that is past its last frame, and frees its objects and libraries. That can be long, and can hang."""

from trainwatch.diagnosis.stall import code
from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect
from trainwatch.diagnosis.stall.trail import Trail
from trainwatch.history.routine import Patience


def is_under_way(trail: Trail, suspect: Suspect) -> bool:
    """A Python that is starting has no frame either."""
    track, stepped_at = suspect.track, trail.history.progress.stepped_at
    has_run = track.ran_python or (stepped_at is not None and suspect.process.first_seen <= stepped_at)
    return track.is_main and track.has_no_python and not suspect.frames and has_run


def explain(trail: Trail, finding: Finding) -> Finding:
    """Only where the kernel's view has named no cause."""
    suspect = finding.suspect
    if finding.cause != "unknown" or finding.standing in (Standing.HELD, Standing.IDLE):
        return finding
    works = suspect.runs or code.computes(suspect, share=0.05) or suspect.motion.dozing
    explained = Finding(Standing.GUILTY, suspect, "exit_hang", "has been shutting down for {for}", confidence="medium")
    explained.patience = Patience.START_UP if works else finding.patience
    explained.why = [f"Its Python code is over, and the clean-up of compiled code {'goes on' if works else 'waits'}."]
    explained.advice = [
        "Close what the job has opened before it ends, as with destroy_process_group().",
        f"`gdb -p {suspect.process.pid} -batch -ex 'thread apply all bt'` shows which library it is.",
    ]
    if trail.history.processes.rank(suspect.process) is not None:
        explained.standing, explained.cause, explained.confidence = Standing.UNCLEAR, "unknown", "low"
        explained.why.append("It may be waiting for another rank.")
    return explained
