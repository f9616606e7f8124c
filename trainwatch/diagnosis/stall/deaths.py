"""Waits for a process or a thread that has ended."""

from dataclasses import replace

from trainwatch.diagnosis.context import advice_on_workers, sentence
from trainwatch.diagnosis.stall import calls
from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect
from trainwatch.diagnosis.stall.trail import Trail
from trainwatch.history.processes import Process
from trainwatch.history.routine import Patience
from trainwatch.model import words
from trainwatch.model.stacks import Loop
from trainwatch.parse.failures import Failure
from trainwatch.parse.origin import place_of
from trainwatch.parse.signatures import ADVICE


def behind_flag(trail: Trail, suspect: Suspect, loop: Loop) -> Finding | None:
    """It has no helper left, one has failed, and its loop reads a value that only the job's own helpers can change."""
    history = trail.history
    reads_a_flag = loop.header.startswith("while ") and "(" not in loop.header and "True" not in loop.header
    if not (reads_a_flag or loop.watches) or loop.counters or loop.bounded or trail.incomplete:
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
        finding = worker_died(trail, suspect, failed[-1], living=0)
    elif death := last_of_a_thread(trail):
        finding = thread_died(suspect, death, "a value that nothing changes")
    else:
        return None
    # Nothing in the source ties the two together.
    return replace(finding, confidence="medium", patience=Patience.USUAL)


def worker_died(trail: Trail, suspect: Suspect, dead: Process | None, living: int) -> Finding:
    finding = Finding(Standing.GUILTY, suspect, "worker_died", "has died, and the job has waited {for} for its result")
    finding.dead, finding.patience = dead, Patience.NONE
    sighting = trail.history.output.failures.last_process_death
    printed = sighting.failure if sighting else None
    status = dead.usage.wait_status if dead else None
    finding.advice = ["Look for an out-of-memory kill (dmesg, the scheduler's log) or a crash in compiled code."]
    if dead is None:
        finding.subject, finding.confidence = "a worker process", "medium"
        how = "One worker is younger than the rest, as when a pool has replaced one."
    elif (victim := trail.history.oom_victim) and victim.pid == dead.pid:
        how = "The kernel killed it for lack of memory."
        finding.advice = [ADVICE["oom_kill"], *advice_on_workers(trail.history)]
    elif printed and not (status and status & 0x7F):
        how, finding.place = f"It ended with {printed.error or 'an exception'}.", place_of(printed.frames)
        finding.advice = ["Fix that error, and have the waiting side check that its workers are alive."]
    else:
        ending = words.ending(-(status & 0x7F) or status >> 8) if status is not None else "ended, status unknown"
        if status == 0:
            finding.advice = ["Find the return or sys.exit() that ends it early, and always send an end marker."]
        last_seen = max((usage.rss_bytes for _, usage in dead.recent), default=0)
        how = f"It {ending}" + (f", having used up to {words.size(last_seen)}." if last_seen else ".")
    rest = f", and none of the {words.count(living, 'living worker')} is seen to be at work" if living > 1 else ""
    source = f" ({suspect.place.text})" if suspect.place and suspect.place.text else ""
    finding.why = [how, f"{sentence(suspect.name)} waits{suspect.at}{source}{rest}."]
    if suspect.is_in(calls.POOL):
        finding.advice.append("A Pool replaces a dead worker but not its task; ProcessPoolExecutor raises instead.")
    return replace(finding, patience=Patience.USUAL) if dead is None else finding


def last_of_a_thread(trail: Trail) -> Failure | None:
    sighting = trail.history.output.failures.last_thread_death
    return sighting.failure if sighting else None


def thread_died(suspect: Suspect, death: Failure, stuck_on: str) -> Finding:
    place = place_of(death.frames)
    finding = Finding(Standing.GUILTY, suspect, "worker_died", patience=Patience.NONE, place=place)
    finding.subject, finding.what = f"thread {death.thread}", "has died, and the job has waited {for} for it"
    finding.why = [
        f"It ended with {death.error or 'an exception'}.",
        f"{sentence(suspect.name)} waits{suspect.at} on {stuck_on} any more.",
    ]
    finding.advice = ["Fix that error, and pass the thread's exceptions on to the thread that waits."]
    return finding
