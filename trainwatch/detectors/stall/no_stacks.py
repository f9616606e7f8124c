"""Diagnoses a process without stacks, because it is not Python or because reading them is denied."""

from trainwatch.detectors.stall import busy
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.model.patience import Patience


def active(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Tells an endless loop from silent work, which reads, writes or waits from time to time."""
    first, last = suspect.motion.samples[0].thread, suspect.motion.samples[-1].thread
    only_computes = suspect.is_running and (first.wakeups, first.io_bytes) == (last.wakeups, last.io_bytes)
    is_external_tool = not suspect.process.info.python and suspect.waiter is not None
    if not only_computes or is_external_tool or not graph.history.progress.training:
        return busy.unreadable(suspect)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "unknown", confidence="low")
    diagnosis.headline = "{who} has been computing for {for} without a step"
    diagnosis.evidence = [
        "It has not read, written or waited in that time. It is in an endless loop or in one very long computation."
    ]
    diagnosis.advice = ["Get a stack dump of the process to see which of the two it is."]
    diagnosis.patience = Patience.USUAL if suspect.process.loader_worker else Patience.NEW_WORK
    return [diagnosis]


def may_wait_for_children(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Follows the children of a waiting process. Nothing shows that it waits for them, so weak blame is dropped."""
    diagnoses = graph.blame_among(graph.main_threads(graph.children(suspect.process), suspect))
    return [diagnosis for diagnosis in diagnoses if _explains_parent(diagnosis)] or busy.unknown(suspect)


def _explains_parent(diagnosis: Diagnosis) -> bool:
    if diagnosis.blame is not Blame.GUILTY:
        return diagnosis.blame in (Blame.EXCUSED, Blame.UNREADABLE)
    child = diagnosis.suspect
    has_stacks = any(thread.frames for thread in [child, *child.waiters])
    return diagnosis.cause in ("stopped", "unknown") or child.process.loader_worker or has_stacks
