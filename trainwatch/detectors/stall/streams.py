"""Waits on pipes, sockets, files, file locks and the keyboard."""

import re
from dataclasses import replace

from trainwatch.detectors.stall import busy, no_stacks
from trainwatch.detectors.stall.suspect import DEADLOCKED, Blame, Diagnosis, Suspect, held, idle, not_idle
from trainwatch.detectors.stall.wait_graph import WaitGraph, in_cycle
from trainwatch.ecosystem.frames import line_has_tag, passes_through
from trainwatch.ecosystem.startup_names import SHELLS
from trainwatch.ecosystem.tags import LineTag, Tag
from trainwatch.history.processes import Process
from trainwatch.history.step_frames import Patience
from trainwatch.parse import commands, roles

_IS_REMOTE = re.compile(r"socket to (?!127\.|::1:)")
_BLOCKED = "has been blocked on {} for {{for}}"


def is_terminal(target: str) -> bool:
    return target.startswith(("/dev/pts/", "/dev/tty"))


def is_writing(suspect: Suspect) -> bool:
    return suspect.wait is not None and suspect.wait.call == "write"


def output_is_blocked(graph: WaitGraph, suspect: Suspect) -> bool:
    """A slow reader, a pager or Ctrl-S. The thread that prints holds locks that the others then wait for."""
    waits = [each.samples[-1].thread.wait for each in graph.history.threads.of(suspect.process.pid)]
    targets = [target for each in waits if each and each.call == "write" for target in each.targets]
    return any(each in graph.history.started.outputs or is_terminal(each) for each in targets)


def asks_for_input(suspect: Suspect) -> bool:
    if is_writing(suspect) or (suspect.wait and suspect.wait.call == "sleep"):
        return False
    return suspect.is_in(Tag.DEBUGGER | Tag.PROMPT) or line_has_tag(suspect.frames[-1].text, LineTag.READS_INPUT)


def waits_for_input(suspect: Suspect) -> list[Diagnosis]:
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "waiting_for_input", "has waited {for} for an answer at a prompt")
    targets = suspect.wait.targets if suspect.wait else ()
    source = f"It reads from {targets[0]}, and no answer comes." if targets else "It reads its input, and none comes."
    diagnosis.why = [source]
    diagnosis.advice = ["Answer it, or give the answer in a flag or a setting, so that it does not ask."]
    if suspect.is_in(Tag.DEBUGGER):
        diagnosis.what = "has sat in a debugger for {for}"
        diagnosis.advice = ["Type c to go on, and remove the breakpoint() or set_trace() at or just above this line."]
    return [diagnosis]


def waits_for_io(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    wait = suspect.wait
    assert wait is not None
    writes = wait.call == "write"
    targets = wait.targets or _likely_pipes(graph, suspect, writes)
    if writes and any(each in graph.history.started.outputs or is_terminal(each) for each in targets):
        return held(suspect)  # a slow reader, a pager or Ctrl-S
    pipes = [each for each in targets if each.startswith("pipe:")]
    if wait.call == "read" and wait.fds == (0,) and commands.program(suspect.process.info.command) in SHELLS:
        return waits_for_input(suspect)
    if pipes and (diagnoses := _follow_pipes(graph, suspect, pipes, writes)):
        return diagnoses
    if not writes and any(map(is_terminal, targets)):
        if children := graph.mains(graph.helpers(suspect.process) if wait.call == "poll" else [], suspect):
            return graph.follow(children)  # it relays a terminal to its child
        return waits_for_input(suspect)
    if not suspect.frames and wait.call == "poll":
        return no_stacks.may_wait_for_children(graph, suspect)
    # The other end of these cannot be seen, and is most often a child.
    peers = graph.children(suspect.process) if "/dev/ptmx" in targets or targets == ("a local socket",) else []
    if diagnoses := not_idle(graph.follow(graph.mains(peers, suspect))):
        return diagnoses
    # What is at the other end of a socket or a named pipe may be part of the job.
    if suspect.thread_history.last.thread.state != "D" and not any(_IS_REMOTE.search(each) for each in targets):
        graph.credit([*graph.own_threads(suspect), *graph.mains(graph.helpers(suspect.process), suspect)])
    return [_blocked(graph, suspect, targets)]


def waits_in_event_loop(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """Suspended coroutines are on no stack, so only what the loop listens to can be named."""
    samples, wait = suspect.motion.samples, suspect.wait
    others = [each for each in graph.own_threads(suspect) if passes_through(each.frames, Tag.POOL_THREAD)]
    others += graph.mains(graph.helpers(suspect.process), suspect)
    graph.credit(others)
    if samples[0].thread.wakeups != samples[-1].thread.wakeups:
        has_peers = bool(others) or wait is None or any(each != "a local socket" for each in wait.targets)
        does_io = samples[0].thread.io_bytes != samples[-1].thread.io_bytes or busy.computes(suspect, 0.05)
        return busy.unreadable(suspect) if has_peers or does_io else busy.retries_unseen(suspect)
    if wait and any("socket to" in each for each in wait.targets):
        return [replace(_blocked(graph, suspect, wait.targets), confidence="medium")]
    return not_idle(graph.follow(each for each in others if not each.motion.dozing)) or busy.unknown(suspect)


def waits_for_file_lock(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    wait = suspect.wait
    assert wait is not None
    file = wait.targets[0] if wait.targets else "a file"
    if owner := graph.history.processes.live.get(wait.pid or 0):
        holders = graph.mains([owner], suspect)
        graph.credit(graph.threads(owner, suspect))
        diagnoses = [] if any(in_cycle(suspect, each) for each in holders) else not_idle(graph.follow(holders))
        if diagnoses and not diagnoses[0].awaits_ranks:
            return diagnoses
        if diagnoses:
            diagnosis = Diagnosis(Blame.GUILTY, holders[0], "deadlock", DEADLOCKED)
            diagnosis.why = [
                f"It holds the lock on {file} in a collective, and {suspect.name} waits for that lock{suspect.at}."
            ]
            diagnosis.advice = ["Release the lock before the collective call."]
            return [diagnosis]
        diagnosis = Diagnosis(Blame.GUILTY, suspect, "deadlock", DEADLOCKED)
        holder = f"{graph.history.processes.name(owner)} holds while it waits in turn"
        holder = "it holds itself, through another descriptor" if owner is suspect.process else holder
        diagnosis.why = [f"It waits for the lock on {file}, which {holder}."]
        diagnosis.advice = ["Release the lock before waiting, or before taking it through another descriptor."]
        return [diagnosis]
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "blocked_io", _BLOCKED.format("a file lock"))
    diagnosis.patience = Patience.USUAL if graph.is_in_every_step(suspect) else Patience.NEW_WORK
    holder = f"Process {wait.pid}, outside the job, holds" if wait.pid else "Something outside the job holds"
    diagnosis.why = [f"{holder} the lock on {file}."]
    diagnosis.advice = [f"See whether that one still works (lslocks{f', ps -fp {wait.pid}' if wait.pid else ''})."]
    return [diagnosis]


def _follow_pipes(graph: WaitGraph, suspect: Suspect, pipes: list[str], writes: bool) -> list[Diagnosis]:
    history = graph.history
    # Only a look shows who holds the other end.
    graph.wanted.update(dict.fromkeys(history.processes.live))
    ends = [
        history.processes.live[pid]
        for pid, dump in history.threads.latest.items()
        if any(each.target in pipes and each.writes != writes for each in dump.files)
    ]
    others = [each for each in ends if each is not suspect.process and not roles.is_sidecar(each.info.command)]
    is_output = writes and suspect.wait is not None and bool({1, 2} & set(suspect.wait.fds or (1,)))
    if is_output and not any(each.info.python for each in ends):
        return held(suspect)
    if not others and suspect.process in ends:
        threads = [each for each in graph.own_threads(suspect) if not in_cycle(suspect, each)]
        return not_idle(graph.follow(threads))
    peers = [peer for process in others for peer in _threads_on(graph, suspect, process, pipes)]
    cycles = [first for peer in peers if (first := in_cycle(suspect, peer))]
    if diagnoses := not_idle(graph.follow(peer for peer in peers if not in_cycle(suspect, peer))):
        return diagnoses
    if cycles and (writes or passes_through(cycles[0].frames, Tag.PROCESS_JOIN)):
        return [_pipe_deadlock(cycles[0], suspect, writes)]
    return idle(suspect) if peers and suspect.waiter else []


def _threads_on(graph: WaitGraph, suspect: Suspect, process: Process, pipes: list[str]) -> list[Suspect]:
    on_it = [each for each in graph.threads(process, suspect) if each.wait and set(each.wait.targets) & set(pipes)]
    return on_it or graph.mains([process], suspect)


def _pipe_deadlock(first: Suspect, last: Suspect, writes: bool) -> Diagnosis:
    diagnosis = Diagnosis(Blame.GUILTY, first, "deadlock", DEADLOCKED, patience=Patience.NONE)
    # A reader that comes back to the pipe between timed waits is only slow.
    if first.wait is None or first.wait.timed or not first.frames:
        diagnosis.patience, diagnosis.ends_by_itself = Patience.USUAL, True
    if writes:
        diagnosis.why = [f"It waits for {last.name}, which is blocked{last.at} on a full pipe that only it can read."]
        diagnosis.advice = ["Read the child's output while waiting: use communicate() or subprocess.run(), or a file."]
        if passes_through(last.frames, Tag.HOUSEKEEPING):
            diagnosis.advice = ["Empty the queue before joining the process that fills it."]
    else:
        diagnosis.why = [f"It waits for {last.name}, which waits{last.at} for input that only it can give."]
        diagnosis.advice = [
            "Write to the child's stdin and close it, or start the child with stdin=subprocess.DEVNULL."
        ]
    return diagnosis


def _likely_pipes(graph: WaitGraph, suspect: Suspect, writes: bool) -> tuple[str, ...]:
    """Without the right to trace, the kernel names the kind of wait but not the descriptor."""
    wchan = suspect.wait.wchan if suspect.wait else ""
    files = graph.history.threads.latest[suspect.process.pid].files
    if "pipe" in wchan:
        return tuple(each.target for each in files if each.target.startswith("pipe:") and each.writes == writes)
    return tuple(each.target for each in files if each.fd == 0 and "tty" in wchan)


def _blocked(graph: WaitGraph, suspect: Suspect, targets: tuple[str, ...]) -> Diagnosis:
    wait = suspect.wait
    assert wait is not None
    target = next((each for each in targets if "socket to" in each), targets[0] if targets else "")
    kind = (
        "a socket" if "socket" in target else "a pipe" if target.startswith("pipe:") else "a file" if target else "I/O"
    )
    verb = {"write": "write to", "open": "open", "accept": "accept on", "connect": "connect", "file": "use"}
    diagnosis = Diagnosis(Blame.GUILTY, suspect, "blocked_io", _BLOCKED.format(kind))
    # Compiled code may have set a timeout on the socket itself, which the call does not show.
    limit = " It has no timeout." if wait.timed is False and kind != "a file" and suspect.frames else ""
    in_kernel = f" (in the kernel: {wait.wchan})" if wait.wchan and (kind != "a socket") else ""
    diagnosis.why = [
        f"A call to {verb.get(wait.call, 'read from')} {target or 'something'} does not return{in_kernel}.{limit}"
    ]
    diagnosis.advice = [
        {
            "a socket": "Check that the other side is up and answers, and give the call a timeout and a retry.",
            "a pipe": "Check the program at the other end of the pipe.",
        }.get(kind, "Check that its disk or mount answers (try ls on it), or that a named pipe has its other end.")
    ]
    is_in_every_step = graph.is_in_every_step(suspect)
    if wait.timed or not is_in_every_step:
        diagnosis.patience = Patience.NEW_WORK
    # One long write of a checkpoint, or a long request that the other side is at work on, may well end.
    may_be_long = wait.timed or suspect.thread_history.last.thread.state == "D" or kind == "a socket"
    if (may_be_long and not is_in_every_step) or not suspect.frames:
        diagnosis.confidence = "medium"
    if suspect.motion.loop and wait.timed:
        diagnosis.why.append("It has timed out and been tried again.")
        diagnosis.advice = ["Check that the other side is up and answers, and limit the number of tries."]
    return diagnosis
