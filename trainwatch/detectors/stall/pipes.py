"""Diagnoses a wait on an unnamed pipe, by finding the process at its other end."""

from collections.abc import Collection

from trainwatch.detectors.stall.suspect import Diagnosis, Suspect, deadlock, excused, idle
from trainwatch.detectors.stall.wait_graph import WaitGraph, in_cycle, outside_cycle
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model.patience import Patience
from trainwatch.model.stacks import Endpoint, Wait
from trainwatch.parse import roles

OUTPUT_FDS = frozenset({1, 2})


def follow_pipes(graph: WaitGraph, suspect: Suspect, wait: Wait, pipes: Collection[Endpoint]) -> list[Diagnosis]:
    """Returns what the other ends of the pipes are doing, or nothing if that does not explain the wait."""
    # Only a stack dump shows which process has the other end open.
    graph.wanted.update(dict.fromkeys(graph.history.processes.live))
    writes = wait.call == "write"
    other_ends = _processes_with(graph.history, pipes, open_for_writing=not writes)
    may_be_output = not wait.fds or not OUTPUT_FDS.isdisjoint(wait.fds)
    if writes and may_be_output and not any(process.info.python for process in other_ends):
        return excused(suspect)  # A program such as `tee` or a pager is slow to read the job's output.

    others = [
        process
        for process in other_ends
        if process is not suspect.process and not roles.is_sidecar(process.info.command)
    ]
    if not others and suspect.process in other_ends:
        return graph.blame_among(outside_cycle(suspect, graph.sibling_threads(suspect)))
    peers = [peer for process in others for peer in _threads_on(graph, suspect, process, pipes)]
    return _follow_peers(graph, suspect, peers, writes)


def _processes_with(history: History, pipes: Collection[Endpoint], open_for_writing: bool) -> list[Process]:
    targets = {pipe.target for pipe in pipes}
    return [
        history.processes.live[pid]
        for pid, dump in history.threads.latest.items()
        if any(file.target in targets and file.writes == open_for_writing for file in dump.files)
    ]


def _threads_on(graph: WaitGraph, suspect: Suspect, process: Process, pipes: Collection[Endpoint]) -> list[Suspect]:
    """Returns the threads of the process that wait on one of the pipes, or else its main thread."""
    threads = graph.threads(process, suspect)
    on_pipe = [thread for thread in threads if thread.wait and any(pipe in thread.wait.endpoints for pipe in pipes)]
    return on_pipe or graph.main_threads([process], suspect)


def _follow_peers(graph: WaitGraph, suspect: Suspect, peers: list[Suspect], writes: bool) -> list[Diagnosis]:
    if diagnoses := graph.blame_among(outside_cycle(suspect, peers)):
        return diagnoses
    waiter = next(filter(None, (in_cycle(suspect, peer) for peer in peers)), None)
    if waiter and (writes or passes_through(waiter.frames, Tag.PROCESS_JOIN)):
        return [_pipe_deadlock(waiter, suspect, writes)]
    return idle(suspect) if peers and suspect.waiter else []


def _pipe_deadlock(parent: Suspect, child: Suspect, child_writes: bool) -> Diagnosis:
    if child_writes:
        evidence = (
            f"It waits for {child.name}, which is blocked{child.at} on a full pipe. "
            "Only the waiting process can read that pipe."
        )
        if passes_through(child.frames, Tag.HOUSEKEEPING):  # It is the feeder thread of a multiprocessing queue.
            advice = "Empty the queue before joining the process that fills it."
        else:
            advice = (
                "Read the child's output while you wait: use communicate() or subprocess.run(), or write to a file."
            )
    else:
        evidence = f"It waits for {child.name}, which waits{child.at} for input that only the waiting process can send."
        advice = "Write to the child's stdin and close it, or start the child with stdin=subprocess.DEVNULL."
    diagnosis = deadlock(parent, evidence, advice)
    # A parent that returns to the pipe between waits with a timeout is only slow.
    if parent.wait is None or parent.has_timeout or not parent.frames:
        diagnosis.patience = Patience.USUAL
        diagnosis.ends_by_itself = True
    return diagnosis
