"""Waits for other processes: DataLoader workers, pools, and children."""

from dataclasses import replace

from trainwatch.detectors.stall import busy, deaths
from trainwatch.detectors.stall.suspect import DEADLOCKED, POLLS, Blame, Diagnosis, Suspect, held, idle, not_idle
from trainwatch.detectors.stall.wait_graph import WaitGraph, in_cycle, may_be_at_work
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.libraries import torch
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.processes import Process
from trainwatch.history.step_frames import Patience
from trainwatch.model.words import sentence
from trainwatch.parse import roles

NAPS_TO_BELIEVE = 3


def waits_for_loader(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    children = graph.children(suspect.process)
    workers = [each for each in children if each.loader_worker]
    graph.wanted.update(dict.fromkeys(each.pid for each in children))  # on an old torch only a look tells which is one
    workers = workers or [each for each in children if graph.history.processes.is_python_worker(each)]
    return _waits_for_results(graph, suspect, workers, [], loader=True)


def waits_for_pool(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    threads = [each for each in graph.own_threads(suspect) if passes_through(each.frames, Tag.POOL_THREAD)]
    workers = [each for each in graph.helpers(suspect.process) if graph.history.processes.is_python_worker(each)]
    seen = {each.process.pid: each.frames for each in graph.mains(workers, suspect)}
    workers = [each for each in workers if not seen.get(each.pid) or passes_through(seen[each.pid], Tag.POOL_PROCESS)]
    if passes_through(suspect.frames, Tag.POOL_THREAD) and not workers:
        threads = [each for each in threads if not each.is_in(Tag.FUTURE_WAIT)]
        if diagnoses := not_idle(graph.follow(threads)):
            return diagnoses
        diagnosis = Diagnosis(Blame.GUILTY, suspect, "deadlock", DEADLOCKED)
        diagnosis.why = ["It is a task that waits for another task, and no thread of its pool is seen to work on that."]
        diagnosis.advice = ["Give the inner tasks a pool of their own, or run them directly."]
        return [diagnosis]
    if not (threads or workers) and suspect.is_in(Tag.FUTURE_WAIT):
        threads = graph.own_threads(suspect)
    return _waits_for_results(graph, suspect, workers, threads)


def waits_for_remote_result(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Blames nobody, since the processes that do the work cannot be seen. Progress here may still be part of it."""
    graph.credit([*graph.own_threads(suspect), *graph.mains(graph.helpers(suspect.process), suspect)])
    (diagnosis,) = busy.unknown(suspect)
    diagnosis.why = [f"{sentence(suspect.name)} waits{suspect.at} for a result from processes that cannot be seen."]
    diagnosis.advice = ["Check that the task has started, and look at the logs of the worker that runs it."]
    return [diagnosis]


def waits_for_message(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    if suspect.waiter and not graph.helpers(suspect.process):
        if any(each.process is suspect.process for each in suspect.waiters):  # a thread that collects for the rest
            return _waits_for_results(graph, suspect, graph.children(suspect.process), []) or idle(suspect)
        _credit_siblings(graph, suspect)
        return idle(suspect)
    graph.credit(graph.own_threads(suspect))
    workers = graph.helpers(suspect.process) or graph.children(suspect.process)
    if not workers and graph.history.processes.is_python_worker(suspect.process):
        # A worker that takes the optimizer's steps is fed by its parent or its siblings.
        parent = graph.history.processes.live.get(suspect.process.info.parent)
        workers = [*filter(None, [parent]), *_siblings(graph, suspect)]
    return _waits_for_results(graph, suspect, workers, [])


def waits_for_child(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    children, wait = graph.children(suspect.process), suspect.wait
    named = [each for each in children if wait and each.pid == wait.pid]
    # A daemon that was started earlier, such as a monitor, is not what a later call waits for.
    youngest = max(graph.helpers(suspect.process) or children, key=lambda each: each.info.start_ticks, default=None)
    alike = [each for each in children if youngest and each.info.command == youngest.info.command]
    awaited = graph.mains(named or alike, suspect)
    graph.credit(graph.mains([each for each in children if each not in (named or alike)], suspect))
    for child in awaited:
        if in_cycle(suspect, child):
            return idle(suspect)
    if diagnoses := not_idle(graph.follow(awaited)):
        return diagnoses
    if not awaited:
        return busy.dozing(graph, suspect) if suspect.motion.loop else busy.unknown(suspect)
    if not awaited[0].frames:
        return busy.unknown(awaited[0])
    if passes_through(suspect.frames, Tag.EXITING):
        why = "It waits for more work, and nobody tells it to stop."
        return [Diagnosis(Blame.GUILTY, awaited[0], "deadlock", why=[why], patience=Patience.NONE)]
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "deadlock", DEADLOCKED)
    diagnosis.why = [f"It waits for {awaited[0].name} to end, which waits on a queue or a pipe{awaited[0].at}."]
    diagnosis.advice = ["Empty the workers' queues, and send them a signal to stop, before joining them."]
    return [diagnosis]


def waits_for_fork_server(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """The server, or else the worker that it has just forked, imports the job's script before it answers."""
    processes = graph.history.processes
    servers = [each for each in processes.children(suspect.process.pid) if roles.is_fork_server(each.info.command)]
    family = [*servers, *(each for server in servers for each in processes.children(server.pid))]
    youngest = sorted(family, key=lambda each: (each.info.start_ticks, each.pid))[-1:]
    return not_idle(graph.follow(graph.mains(youngest, suspect))) or busy.unknown(suspect)


def shell_waits(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    children = graph.children(suspect.process)
    if any(each.info.name != "sleep" for each in children):
        diagnoses = graph.follow(graph.mains([each for each in children if each.info.name != "sleep"], suspect))
        # In a pipeline, those that wait for a neighbour say nothing.
        return not_idle(diagnoses) or idle(suspect)
    naps = [each for each in graph.history.processes.dead if each.parent == suspect.process.pid]
    if [each.info.name for each in naps[-NAPS_TO_BELIEVE:]] != ["sleep"] * NAPS_TO_BELIEVE:
        return held(suspect)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "polling", POLLS, confidence="medium")
    diagnosis.why, diagnosis.patience = (
        ["It runs `sleep` again and again, and nothing else for long."],
        Patience.NEW_WORK,
    )
    diagnosis.advice = ["Check the condition that the script's loop waits for."]
    return [diagnosis]


def _waits_for_results(
    graph: WaitGraph, suspect: Suspect, workers: list[Process], threads: list[Suspect], loader: bool = False
) -> list[Diagnosis]:
    partners = [each for each in [*graph.mains(workers, suspect), *threads] if not in_cycle(suspect, each)]
    # Whatever a loader's or a pool's worker does, it does for the one that waits.
    surely = loader or suspect.is_in(Tag.POOL_WAIT | Tag.FUTURE_WAIT)
    diagnoses = not_idle(graph.follow(partners)) if surely else graph.follow_likeliest(partners)
    partners.sort(key=lambda each: each.is_monitor)
    dead = _lost_worker(graph, suspect, workers, loader)
    # A worker that only sleeps between chores, or that cannot be read, does not explain a result that is missing.
    if diagnoses and not (dead and all(each.blame is Blame.UNCLEAR or each.cause == "polling" for each in diagnoses)):
        return diagnoses
    if dead and suspect.is_in(Tag.POOL_WAIT) and _may_be_recycled(graph, dead):
        return [Diagnosis(Blame.UNREADABLE, suspect)]
    if dead or (not (loader or threads) and _was_replaced(workers)):
        return [deaths.worker_died(graph, suspect, dead, len(workers))]
    if suspect.waiter and not threads and not workers:
        return idle(suspect)
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "deadlock", DEADLOCKED, confidence="medium")
    if partners:
        diagnosis.why = [
            f"It waits for a result, while all its workers wait too, such as {partners[0].name}{partners[0].at}."
        ]
        diagnosis.advice = [
            "Look for a task or result that was lost, as when it cannot be pickled or shared memory is full."
        ]
    else:
        diagnosis.why = ["It waits for a result, and no worker is running that could send one."]
        diagnosis.advice = ["Find the worker that should send it, and why it ended or never started."]
    return [diagnosis]


def _lost_worker(graph: WaitGraph, suspect: Suspect, living: list[Process], loader: bool) -> Process | None:
    processes = graph.history.processes
    parents = {suspect.process.pid, *(each.parent for each in living)}
    # The workers of an earlier pool or epoch ended before those of this one began.
    began = min((each.first_seen for each in living), default=0.0)
    began_ticks = min((each.info.start_ticks for each in living), default=0)  # tells within one sample
    dead = [
        each
        for each in processes.dead
        if each.parent in parents
        and (loader or not each.loader_worker)
        and ((each.died_at or 0.0) > began or each.info.start_ticks > began_ticks or each is graph.history.oom_victim)
        and (each.loader_worker or processes.is_python_worker(each) or _may_have_been_worker(each, suspect))
    ]
    lost = max(dead, key=lambda each: (bool(each.usage.wait_status), each.died_at or 0.0), default=None)
    return lost and replace(lost, loader_worker=loader)  # an old torch does not name its workers


def _may_have_been_worker(dead: Process, suspect: Suspect) -> bool:
    """Of one that was first seen dead, only the name is known."""
    return not dead.info.command and dead.info.name.startswith(
        ("python", torch.PROCESS_NAME_PREFIX, suspect.process.info.name)
    )


def _may_be_recycled(graph: WaitGraph, dead: Process) -> bool:
    """A pool's workers may come and go too fast to be looked at. It is at work for as long as they do."""
    history = graph.history
    has_failed = dead.usage.wait_status or history.output.failures.last_process_death or history.oom_victim
    return not has_failed and history.now - (dead.died_at or 0.0) < history.settings.stall.after_s / 2


def _was_replaced(workers: list[Process]) -> bool:
    """A pool starts its workers at once. One that is seconds younger shows a death from before the watching."""
    births = sorted(each.info.start_ticks for each in workers)
    return len(births) > 1 and births[-1] - births[0] > 100 and not any(each.born_while_watched for each in workers)


def _credit_siblings(graph: WaitGraph, suspect: Suspect) -> None:
    """All of a pool's idle workers ask this, so the pool is gone through once and those at work are remembered."""
    pool = (suspect.process.info.parent, suspect.process.info.command)
    if pool not in graph.workers_at_work:
        siblings = graph.mains(_siblings(graph, suspect), suspect)
        graph.credit(siblings)
        graph.workers_at_work[pool] = [each.process for each in [suspect, *siblings] if may_be_at_work(each)]
    others = [each for each in graph.workers_at_work[pool][-2:] if each is not suspect.process]
    graph.credit(graph.mains(others, suspect))


def _siblings(graph: WaitGraph, suspect: Suspect) -> list[Process]:
    children = graph.history.processes.children(suspect.process.info.parent)
    return [
        each for each in children if each is not suspect.process and each.info.command == suspect.process.info.command
    ]
