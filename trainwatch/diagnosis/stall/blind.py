"""What can still be said of a process with no stacks: it is not Python, or they are denied."""

from trainwatch.diagnosis.stall import code
from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect, not_idle
from trainwatch.diagnosis.stall.trail import Trail
from trainwatch.history.routine import Patience


def works(trail: Trail, suspect: Suspect) -> list[Finding]:
    """Quiet work and an endless loop look alike, but work reads, writes or waits now and then."""
    first, last = suspect.motion.sights[0].thread, suspect.motion.sights[-1].thread
    spins = suspect.runs and (first.wakeups, first.io_bytes) == (last.wakeups, last.io_bytes)
    is_ours = suspect.process.info.python or suspect.waiter is None
    if not (spins and is_ours and trail.history.progress.training):
        return code.unreadable(suspect)
    finding = Finding(Standing.GUILTY, suspect, "unknown", "has computed for {for} with no step", confidence="low")
    finding.why = ["It has not read, written or waited in that time: an endless loop, or one very long computation."]
    finding.advice = ["Only its stacks can tell which."]
    finding.patience = Patience.USUAL if suspect.process.loader_worker else Patience.NEW_WORK
    return [finding]


def may_wait_for_children(trail: Trail, suspect: Suspect) -> list[Finding]:
    """Nothing shows that it does, so a child that merely sleeps is not blamed."""
    findings = not_idle(trail.follow(trail.mains(trail.children(suspect.process), suspect)))
    telling = [
        each
        for each in findings
        if each.standing in (Standing.HELD, Standing.UNREADABLE)
        or (each.standing is Standing.GUILTY and (each.cause in ("stopped", "unknown") or _is_readable(each.suspect)))
    ]
    return telling or code.unknown(suspect)


def _is_readable(suspect: Suspect) -> bool:
    return suspect.process.loader_worker or any(each.frames for each in [suspect, *suspect.waiters])
