"""What can still be said of a process with no stacks: it is not Python, or they are denied."""

from trainwatch.detectors.stall import busy
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect, not_idle
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.history.step_frames import Patience


def works(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Quiet work and an endless loop look alike, but work reads, writes or waits now and then."""
    first, last = suspect.motion.samples[0].thread, suspect.motion.samples[-1].thread
    spins = suspect.runs and (first.wakeups, first.io_bytes) == (last.wakeups, last.io_bytes)
    is_ours = suspect.process.info.python or suspect.waiter is None
    if not (spins and is_ours and graph.history.progress.training):
        return busy.unreadable(suspect)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "unknown", "has computed for {for} with no step", confidence="low")
    diagnosis.why = ["It has not read, written or waited in that time: an endless loop, or one very long computation."]
    diagnosis.advice = ["Only its stacks can tell which."]
    diagnosis.patience = Patience.USUAL if suspect.process.loader_worker else Patience.NEW_WORK
    return [diagnosis]


def may_wait_for_children(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Nothing shows that it does, so a child that merely sleeps is not blamed."""
    diagnoses = not_idle(graph.follow(graph.mains(graph.children(suspect.process), suspect)))
    telling = [
        each
        for each in diagnoses
        if each.blame in (Blame.EXCUSED, Blame.UNREADABLE)
        or (each.blame is Blame.GUILTY and (each.cause in ("stopped", "unknown") or _is_readable(each.suspect)))
    ]
    return telling or busy.unknown(suspect)


def _is_readable(suspect: Suspect) -> bool:
    return suspect.process.loader_worker or any(each.frames for each in [suspect, *suspect.waiters])
