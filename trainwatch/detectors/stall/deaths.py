"""Waits for a process or a thread that has ended."""

from dataclasses import replace

from trainwatch.detectors.context import advice_on_workers
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.ecosystem.signatures import ADVICE
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.processes import Process
from trainwatch.history.step_frames import Patience
from trainwatch.model import words
from trainwatch.model.stacks import Loop
from trainwatch.model.words import sentence
from trainwatch.parse.failures import Failure
from trainwatch.parse.user_code import place_of


def behind_flag(graph: WaitGraph, suspect: Suspect, loop: Loop) -> Diagnosis | None:
    """It has no helper left, one has failed, and its loop reads a value that only the job's own helpers can change."""
    history = graph.history
    reads_a_flag = loop.header.startswith("while ") and "(" not in loop.header and "True" not in loop.header
    if not (reads_a_flag or loop.watches) or loop.counters or loop.bounded or graph.incomplete:
        return None
    printed = history.output.failures.last_process_death
    failed = [
        each
        for each in history.processes.dead
        if each.parent == suspect.process.pid and history.processes.is_python_worker(each) and not each.loader_worker
        if each.usage.wait_status
        or (printed and abs(printed.t - (each.died_at or 0.0)) < history.settings.stall.after_s)
    ]
    if failed:
        diagnosis = worker_died(graph, suspect, failed[-1], living=0)
    elif death := last_of_a_thread(graph):
        diagnosis = thread_died(suspect, death, "a value that nothing changes")
    else:
        return None
    # Nothing in the source ties the two together.
    return replace(diagnosis, confidence="medium", patience=Patience.USUAL)


def worker_died(graph: WaitGraph, suspect: Suspect, dead: Process | None, living: int) -> Diagnosis:
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "worker_died", "has died, and the job has waited {for} for its result")
    diagnosis.dead, diagnosis.patience = dead, Patience.NONE
    seen_failure = graph.history.output.failures.last_process_death
    printed = seen_failure.failure if seen_failure else None
    status = dead.usage.wait_status if dead else None
    diagnosis.advice = ["Look for an out-of-memory kill (dmesg, the scheduler's log) or a crash in compiled code."]
    if dead is None:
        diagnosis.subject, diagnosis.confidence = "a worker process", "medium"
        how = "One worker is younger than the rest, as when a pool has replaced one."
    elif (victim := graph.history.oom_victim) and victim.pid == dead.pid:
        how = "The kernel killed it for lack of memory."
        diagnosis.advice = [ADVICE["oom_kill"], *advice_on_workers(graph.history)]
    elif printed and not (status and status & 0x7F):
        how, diagnosis.place = f"It ended with {printed.error or 'an exception'}.", place_of(printed.frames)
        diagnosis.advice = ["Fix that error, and have the waiting side check that its workers are alive."]
    else:
        ending = words.ending(-(status & 0x7F) or status >> 8) if status is not None else "ended, status unknown"
        if status == 0:
            diagnosis.advice = ["Find the return or sys.exit() that ends it early, and always send an end marker."]
        last_seen = max((usage.rss_bytes for _, usage in dead.recent), default=0)
        how = f"It {ending}" + (f", having used up to {words.size(last_seen)}." if last_seen else ".")
    rest = f", and none of the {words.count(living, 'living worker')} is seen to be at work" if living > 1 else ""
    source = f" ({suspect.place.text})" if suspect.place and suspect.place.text else ""
    diagnosis.why = [how, f"{sentence(suspect.name)} waits{suspect.at}{source}{rest}."]
    if suspect.is_in(Tag.POOL_WAIT):
        diagnosis.advice.append("A Pool replaces a dead worker but not its task; ProcessPoolExecutor raises instead.")
    return replace(diagnosis, patience=Patience.USUAL) if dead is None else diagnosis


def last_of_a_thread(graph: WaitGraph) -> Failure | None:
    seen_failure = graph.history.output.failures.last_thread_death
    return seen_failure.failure if seen_failure else None


def thread_died(suspect: Suspect, death: Failure, stuck_on: str) -> Diagnosis:
    place = place_of(death.frames)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "worker_died", patience=Patience.NONE, place=place)
    diagnosis.subject, diagnosis.what = f"thread {death.thread}", "has died, and the job has waited {for} for it"
    diagnosis.why = [
        f"It ended with {death.error or 'an exception'}.",
        f"{sentence(suspect.name)} waits{suspect.at} on {stuck_on} any more.",
    ]
    diagnosis.advice = ["Fix that error, and pass the thread's exceptions on to the thread that waits."]
    return diagnosis
