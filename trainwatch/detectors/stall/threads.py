"""Waits between threads: locks, queues, events, joins, and the wait at exit."""

import re
from dataclasses import replace

from trainwatch.detectors.stall import busy, deaths, no_stacks
from trainwatch.detectors.stall.suspect import DEADLOCKED, Blame, Diagnosis, Suspect, idle, not_idle
from trainwatch.detectors.stall.wait_graph import WaitGraph, in_cycle
from trainwatch.ecosystem.frames import has_tag, passes_through
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.step_frames import Patience
from trainwatch.model.stacks import Loop
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import is_users, users_depth, where

_TESTS_A_FLAG = re.compile(r"while (?!True|1)(?:not )?[\w.]+(?:\.is_set\(\)|\.wait\(.*\))?:")
_AVOID_FORK = 'Start the workers with spawn (multiprocessing_context="spawn"), or make the lock anew in each worker.'


def waits_for_lock(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    wanted = next((each.code.wants for each in suspect.frames[:-4:-1] if each.code and each.code.wants), None)
    wait, others = suspect.wait, graph.threads(suspect.process, suspect)
    if (
        wait
        and wait.timed
        and (hogs := [each for each in others if each.runs and each.thread_history.last.thread.has_gil])
    ):
        return graph.follow(hogs)
    if wanted is None:
        return _waits_in_native_code(graph, suspect)
    lock = (suspect.place and suspect.place.code and suspect.place.code.wants) or wanted
    if wait and wait.shared:
        for process in graph.history.processes.live.values():
            if process is not suspect.process and process.info.python:
                graph.mains([process], suspect)
                others += graph.threads(process, suspect)
    holders = [each for each in others if _holds(each, lock) or _holds(each, wanted)]
    if not holders and _holds(suspect, lock):
        why = f"It waits for {lock}, which it holds itself."
        return [_deadlock(suspect, why, "Release the lock before this call, or make it an RLock.")]
    # A library takes its lock under other names: logging's `handle` holds what its `acquire` waits for.
    library = suspect.frames[-1].file if not is_users(suspect.frames[-1].file) else None
    inside = [
        each
        for each in others
        if any(frame.file == library and frame.code and frame.code.holds for frame in each.frames)
    ]
    holders = holders or [each for each in inside if each.frames[-1:] != suspect.frames[-1:]]
    holders = holders or [each for each in others if _holds(each, None)]
    for holder in holders:
        if first := in_cycle(suspect, holder):
            return [_cycle(first, suspect, f"waits for {lock}")]
    if diagnoses := not_idle(graph.follow(holders)):
        return diagnoses
    if holders:
        why = f"It waits for {lock}. {sentence(holders[0].name)} holds that while it waits for work{holders[0].at}."
        return [_deadlock(suspect, why, "Do not wait on a queue or an event while holding the lock.")]
    return [_lock_without_holder(graph, suspect, lock)]


def waits_for_item(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    return _waits_for_partner(graph, suspect, "put", "a queue that nothing fills")


def waits_for_room(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    joins_queue = any(each.name == "join" for each in suspect.frames[-3:])
    stuck_on = "a queue that lacks a task_done() for some item" if joins_queue else "a queue that nothing empties"
    return _waits_for_partner(graph, suspect, "get", stuck_on)


def waits_for_event(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    timed = suspect.wait is not None and suspect.wait.timed
    if timed and not any(each.uses("set") for each in graph.own_threads(suspect)):
        return busy.dozing(graph, suspect)
    return _waits_for_partner(graph, suspect, "set", "an event or condition that nothing sets")


def joins(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    subject = next((each.subject for each in reversed(suspect.frames) if each.name == "join"), None)
    joined = [each for each in graph.threads(suspect.process, suspect) if subject and each.frames[0].subject == subject]
    return _waits_for_end_of(graph, suspect, joined or graph.own_threads(suspect))


def waits_at_exit(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Which threads are daemons cannot be read from outside, so the source is asked."""
    threads = graph.own_threads(suspect)
    threads = [
        each for each in threads if not any(frame.code and frame.code.daemon for frame in each.frames)
    ] or threads
    threads = [each for each in threads if users_depth(each.frames) is not None] or threads
    diagnoses = _waits_for_end_of(graph, suspect, threads)
    if len({where(each.place) for each in threads if each.place}) > 1:
        doubt = f"It may also be {', or '.join(each.name + each.at for each in threads[:4])}: any that is no daemon."
        return [replace(each, confidence="medium", why=[*each.why, doubt]) for each in diagnoses]
    return diagnoses


def as_exit_hang(main: Suspect, diagnosis: Diagnosis) -> Diagnosis:
    if diagnosis.blame not in (Blame.GUILTY, Blame.UNCLEAR) or diagnosis.cause == "stopped":
        return diagnosis
    culprit = diagnosis.suspect
    if culprit is main:
        why, advice = "The main program is over, and its clean-up does not return.", diagnosis.advice
    elif passes_through(culprit.frames, Tag.POOL_THREAD):
        why = "The main program is over. Python waits at exit for every task of an executor."
        advice = ["Tell the task to stop before the program ends, or run it in a thread with daemon=True."]
    elif culprit.process is main.process:
        why = "The main program is over. Python waits at exit for every thread that is no daemon."
        advice = ["Tell the thread to stop before the program ends, or start it with daemon=True."]
    else:
        why = "The main program is over. Python waits at exit for its child processes."
        advice = ["Tell the process to stop before the program ends, or start it with daemon=True."]
    hang = replace(diagnosis, cause="exit_hang", what="has kept the job from exiting for {for}", advice=advice)
    hang.why, hang.ends_by_itself = [why, *diagnosis.why], diagnosis.may_end
    # A handler or a thread that uploads the results may take long. One that runs until it is told to stop never is.
    if diagnosis.cause == "polling" and diagnosis.confidence == "high" and _runs_until_told(culprit):
        hang.patience, hang.ends_by_itself = Patience.NONE, _may_set_its_own_flag(culprit)
    return hang


def _runs_until_told(suspect: Suspect) -> bool:
    loop = _loop_of(suspect)
    return loop is not None and (not loop.has_exit or bool(_TESTS_A_FLAG.match(loop.header) and not loop.counters))


def _may_set_its_own_flag(suspect: Suspect) -> bool:
    """In `while not upload.done`, a call in the loop may well be what ends it. An Event is another thread's to set."""
    loop = _loop_of(suspect)
    return loop is not None and loop.has_exit and "(" not in loop.header


def _loop_of(suspect: Suspect) -> Loop | None:
    loops = [each for each in suspect.place.loops if each.open_ended] if suspect.place else []
    return suspect.motion.loop or (loops[-1] if loops else None)


def _waits_for_end_of(graph: WaitGraph, suspect: Suspect, threads: list[Suspect]) -> list[Diagnosis]:
    for thread in threads:
        if len(threads) == 1 and (first := in_cycle(suspect, thread)):
            return [_cycle(first, suspect, "waits for that thread to end")]
    if diagnoses := not_idle(graph.follow(threads)):
        return diagnoses
    if not threads:
        return busy.unknown(suspect)
    why = f"It waits for more work, while {suspect.name} waits for it to end{suspect.at}."
    return [
        _deadlock(threads[0], why, "Send the thread a signal to stop, such as None on its queue, before joining it.")
    ]


def _waits_for_partner(graph: WaitGraph, suspect: Suspect, act: str, stuck_on: str) -> list[Diagnosis]:
    others = graph.own_threads(suspect)
    partners = [each for each in others if each.uses(act) or (each.thread_history.is_main and suspect.waiter is None)]
    if suspect.waiter and all(in_cycle(suspect, each) for each in partners):
        died = deaths.last_of_a_thread(graph) and act == "put" and not suspect.is_in(Tag.POOL_THREAD)
        if not (died and not partners and not suspect.waiter.is_in(Tag.EXITING)):
            return idle(suspect)
    bystanders = [each for each in others if each not in partners]
    helpers = graph.mains(graph.helpers(suspect.process), suspect)
    graph.credit([*bystanders, *helpers])
    death = deaths.last_of_a_thread(graph)
    awaited = [each for each in partners if not (in_cycle(suspect, each) or (death and each.is_monitor))]
    if diagnoses := graph.follow_likeliest(awaited):
        return diagnoses
    if death:
        return [deaths.thread_died(suspect, death, stuck_on)]
    # Nothing in the source ties these to the wait, so they may only be blamed in doubt.
    busy = [each for each in bystanders if not each.motion.dozing and not in_cycle(suspect, each)]
    if not partners and (diagnoses := not_idle(graph.follow(busy))):
        return [replace(each, confidence="medium") for each in diagnoses]
    if suspect.waiter:
        return idle(suspect)
    # Another process can end this wait only through a thread here, such as a pool's callback.
    relayed = helpers and graph.threads(suspect.process, suspect)
    return [_starved(graph, suspect, partners, stuck_on, alone=not (bystanders or relayed))]


def _starved(graph: WaitGraph, suspect: Suspect, partners: list[Suspect], stuck_on: str, alone: bool) -> Diagnosis:
    if partners:
        why = f"It waits on {stuck_on}: {partners[0].name} waits too{partners[0].at}."
        return _deadlock(suspect, why, "Make one of the two send before it waits.", Patience.USUAL)
    why = f"It waits on {stuck_on}, and no other thread is seen that would end the wait."
    diagnosis = _deadlock(suspect, why, "Find what should end this wait, and check that it was started and still runs.")
    threads, most_threads = suspect.process.usage.threads, suspect.process.most_threads
    if suspect.is_in(Tag.QUEUE_GET) and graph.history.progress.training and threads < most_threads:
        diagnosis.cause, diagnosis.what = "worker_died", "has waited {for} on a queue that no thread is left to fill"
        diagnosis.why.append(f"The process had {most_threads} threads, and now has {threads}.")
        diagnosis.advice = ["Have the producer put its exception, or an end marker, on the queue when it ends."]
    if suspect.wait and suspect.wait.timed and not suspect.motion.loop:
        diagnosis.patience, diagnosis.confidence = Patience.NEW_WORK, "medium"
    elif not alone:
        diagnosis.patience, diagnosis.confidence = Patience.USUAL, "medium"
    return diagnosis


def _waits_in_native_code(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    if busy.computes(suspect) and not any(each.runs for each in graph.threads(suspect.process, suspect)):
        return busy.running(graph, suspect)
    if suspect.frames and has_tag(suspect.frames[-1], Tag.POOL_THREAD):
        return idle(suspect)
    if suspect.frames and ".get(" in suspect.frames[-1].text:  # SimpleQueue is written in C
        return waits_for_item(graph, suspect)
    if not suspect.frames:
        return no_stacks.may_wait_for_children(graph, suspect)
    others = graph.own_threads(suspect)
    graph.credit(others)
    # On a card, backward() sleeps while autograd's own threads run the user's hooks.
    if diagnoses := not_idle(
        graph.follow(each for each in others if not passes_through(each.frames[:1], Tag.THREAD_START))
    ):
        return diagnoses
    if suspect.thread_history.forked and suspect.wait and suspect.wait.timed is False:
        why = "It waits inside compiled code, perhaps on a lock or a thread pool that was in use at its fork."
        diagnosis = _deadlock(suspect, why, _AVOID_FORK, Patience.USUAL)
        return [replace(diagnosis, confidence="medium")]
    return busy.unknown(suspect)


def _lock_without_holder(graph: WaitGraph, suspect: Suspect, lock: str) -> Diagnosis:
    shared = suspect.wait is not None and suspect.wait.shared
    dead = [each for each in graph.history.processes.dead if each.info.python and not each.loader_worker]
    if shared and dead:
        diagnosis = Diagnosis(Blame.GUILTY, suspect, "worker_died", confidence="medium", dead=dead[-1])
        diagnosis.what = "has died, and the job has waited {for} for a lock"
        diagnosis.why = [f"{sentence(suspect.name)} waits for {lock}{suspect.at}, and no process is seen to hold it."]
        diagnosis.advice = ["Find out why that process ended. A lock is not released when its holder is killed."]
        return diagnosis
    if suspect.thread_history.forked and not shared:
        why = f"It waits for {lock}, which none of its threads is seen to hold. A lock that is held at a fork stays so."
        return _deadlock(suspect, why, _AVOID_FORK)
    others = graph.own_threads(suspect)
    graph.credit(others)
    why = f"It waits for {lock}, and no other thread is seen to hold it."
    advice = "Look for an acquire() with no release(), as after an exception, and use `with`."
    diagnosis = _deadlock(suspect, why, advice, Patience.USUAL if others or shared else Patience.NONE)
    if others:
        diagnosis.confidence = "medium"
    if shared or (suspect.wait and suspect.wait.timed and not suspect.motion.loop):
        diagnosis.patience, diagnosis.confidence = Patience.NEW_WORK, "medium"
    return diagnosis


def _holds(suspect: Suspect, lock: str | None) -> bool:
    """One lock goes by `self._lock` here and by `cache._lock` there. None asks for any lock of the user's."""
    for frame in suspect.frames:
        for name in frame.code.holds if frame.code else ():
            if is_users(frame.file) if lock is None else name.rpartition(".")[2] == lock.rpartition(".")[2]:
                return True
    return False


def _cycle(first: Suspect, last: Suspect, closing: str) -> Diagnosis:
    why = f"It waits for {last.name}, which {closing}{last.at}. Each waits for the other."
    return _deadlock(
        first, why, "Take the locks in the same order everywhere, and hold none while waiting for a thread."
    )


def _deadlock(suspect: Suspect, why: str, advice: str, patience: Patience = Patience.NONE) -> Diagnosis:
    return Diagnosis(Blame.GUILTY, suspect, "deadlock", DEADLOCKED, [why], [advice], patience)
