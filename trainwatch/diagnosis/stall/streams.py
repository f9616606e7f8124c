"""Waits on pipes, sockets, files, file locks and the keyboard."""

import re
from dataclasses import replace

from trainwatch.diagnosis.stall import blind, calls, code
from trainwatch.diagnosis.stall.suspect import (
    DEADLOCKED,
    Finding,
    Standing,
    Suspect,
    held,
    idle,
    not_idle,
    passes_through,
)
from trainwatch.diagnosis.stall.trail import Trail, in_cycle
from trainwatch.history.processes import Process
from trainwatch.history.routine import Patience
from trainwatch.parse import commands

_INPUT_CALL = re.compile(r"(?<![\w.])(?:raw_)?input\(")
_IS_REMOTE = re.compile(r"socket to (?!127\.|::1:)")
_BLOCKED = "has been blocked on {} for {{for}}"


def is_terminal(target: str) -> bool:
    return target.startswith(("/dev/pts/", "/dev/tty"))


def is_writing(suspect: Suspect) -> bool:
    return suspect.wait is not None and suspect.wait.call == "write"


def output_is_blocked(trail: Trail, suspect: Suspect) -> bool:
    """A slow reader, a pager or Ctrl-S. The thread that prints holds locks that the others then wait for."""
    waits = [each.sights[-1].thread.wait for each in trail.history.tracks.of(suspect.process.pid)]
    targets = [target for each in waits if each and each.call == "write" for target in each.targets]
    return any(each in trail.history.started.outputs or is_terminal(each) for each in targets)


def asks_for_input(suspect: Suspect) -> bool:
    if is_writing(suspect) or (suspect.wait and suspect.wait.call == "sleep"):
        return False
    return (
        suspect.is_in(calls.DEBUGGER)
        or suspect.is_in(calls.PROMPT)
        or bool(_INPUT_CALL.search(suspect.frames[-1].text))
    )


def waits_for_input(suspect: Suspect) -> list[Finding]:
    finding = Finding(Standing.GUILTY, suspect, "waiting_for_input", "has waited {for} for an answer at a prompt")
    targets = suspect.wait.targets if suspect.wait else ()
    source = f"It reads from {targets[0]}, and no answer comes." if targets else "It reads its input, and none comes."
    finding.why = [source]
    finding.advice = ["Answer it, or give the answer in a flag or a setting, so that it does not ask."]
    if suspect.is_in(calls.DEBUGGER):
        finding.what = "has sat in a debugger for {for}"
        finding.advice = ["Type c to go on, and remove the breakpoint() or set_trace() at or just above this line."]
    return [finding]


def waits_for_io(trail: Trail, suspect: Suspect) -> list[Finding]:
    wait = suspect.wait
    assert wait is not None
    writes = wait.call == "write"
    targets = wait.targets or _likely_pipes(trail, suspect, writes)
    if writes and any(each in trail.history.started.outputs or is_terminal(each) for each in targets):
        return held(suspect)  # a slow reader, a pager or Ctrl-S
    pipes = [each for each in targets if each.startswith("pipe:")]
    if wait.call == "read" and wait.fds == (0,) and commands.program(suspect.process.info.command) in commands.SHELLS:
        return waits_for_input(suspect)
    if pipes and (findings := _follow_pipes(trail, suspect, pipes, writes)):
        return findings
    if not writes and any(map(is_terminal, targets)):
        if children := trail.mains(trail.helpers(suspect.process) if wait.call == "poll" else [], suspect):
            return trail.follow(children)  # it relays a terminal to its child
        return waits_for_input(suspect)
    if not suspect.frames and wait.call == "poll":
        return blind.may_wait_for_children(trail, suspect)
    # The other end of these cannot be seen, and is most often a child.
    peers = trail.children(suspect.process) if "/dev/ptmx" in targets or targets == ("a local socket",) else []
    if findings := not_idle(trail.follow(trail.mains(peers, suspect))):
        return findings
    # What is at the other end of a socket or a named pipe may be part of the job.
    if suspect.track.last.thread.state != "D" and not any(_IS_REMOTE.search(each) for each in targets):
        trail.credit([*trail.own_threads(suspect), *trail.mains(trail.helpers(suspect.process), suspect)])
    return [_blocked(trail, suspect, targets)]


def waits_in_event_loop(trail: Trail, suspect: Suspect) -> list[Finding]:
    """Suspended coroutines are on no stack, so only what the loop listens to can be named."""
    sights, wait = suspect.motion.sights, suspect.wait
    others = [each for each in trail.own_threads(suspect) if passes_through(each.frames, calls.POOL_THREAD)]
    others += trail.mains(trail.helpers(suspect.process), suspect)
    trail.credit(others)
    if sights[0].thread.wakeups != sights[-1].thread.wakeups:
        has_peers = bool(others) or wait is None or any(each != "a local socket" for each in wait.targets)
        does_io = sights[0].thread.io_bytes != sights[-1].thread.io_bytes or code.computes(suspect, 0.05)
        return code.unreadable(suspect) if has_peers or does_io else code.retries_unseen(suspect)
    if wait and any("socket to" in each for each in wait.targets):
        return [replace(_blocked(trail, suspect, wait.targets), confidence="medium")]
    return not_idle(trail.follow(each for each in others if not each.motion.dozing)) or code.unknown(suspect)


def waits_for_file_lock(trail: Trail, suspect: Suspect) -> list[Finding]:
    wait = suspect.wait
    assert wait is not None
    file = wait.targets[0] if wait.targets else "a file"
    if owner := trail.history.processes.live.get(wait.pid or 0):
        holders = trail.mains([owner], suspect)
        trail.credit(trail.threads(owner, suspect))
        findings = [] if any(in_cycle(suspect, each) for each in holders) else not_idle(trail.follow(holders))
        if findings and not findings[0].awaits_ranks:
            return findings
        if findings:
            finding = Finding(Standing.GUILTY, holders[0], "deadlock", DEADLOCKED)
            finding.why = [
                f"It holds the lock on {file} in a collective, and {suspect.name} waits for that lock{suspect.at}."
            ]
            finding.advice = ["Release the lock before the collective call."]
            return [finding]
        finding = Finding(Standing.GUILTY, suspect, "deadlock", DEADLOCKED)
        holder = f"{trail.history.processes.name(owner)} holds while it waits in turn"
        holder = "it holds itself, through another descriptor" if owner is suspect.process else holder
        finding.why = [f"It waits for the lock on {file}, which {holder}."]
        finding.advice = ["Release the lock before waiting, or before taking it through another descriptor."]
        return [finding]
    finding = Finding(Standing.GUILTY, suspect, "blocked_io", _BLOCKED.format("a file lock"))
    finding.patience = Patience.USUAL if trail.is_routine(suspect) else Patience.NEW_WORK
    holder = f"Process {wait.pid}, outside the job, holds" if wait.pid else "Something outside the job holds"
    finding.why = [f"{holder} the lock on {file}."]
    finding.advice = [f"See whether that one still works (lslocks{f', ps -fp {wait.pid}' if wait.pid else ''})."]
    return [finding]


def _follow_pipes(trail: Trail, suspect: Suspect, pipes: list[str], writes: bool) -> list[Finding]:
    history = trail.history
    # Only a look shows who holds the other end.
    trail.wanted.update(dict.fromkeys(history.processes.live))
    ends = [
        history.processes.live[pid]
        for pid, look in history.tracks.latest.items()
        if any(each.target in pipes and each.writes != writes for each in look.files)
    ]
    others = [each for each in ends if each is not suspect.process and not commands.is_sidecar(each.info.command)]
    is_output = writes and suspect.wait is not None and bool({1, 2} & set(suspect.wait.fds or (1,)))
    if is_output and not any(each.info.python for each in ends):
        return held(suspect)
    if not others and suspect.process in ends:
        threads = [each for each in trail.own_threads(suspect) if not in_cycle(suspect, each)]
        return not_idle(trail.follow(threads))
    peers = [peer for process in others for peer in _threads_on(trail, suspect, process, pipes)]
    cycles = [first for peer in peers if (first := in_cycle(suspect, peer))]
    if findings := not_idle(trail.follow(peer for peer in peers if not in_cycle(suspect, peer))):
        return findings
    if cycles and (writes or passes_through(cycles[0].frames, calls.PROCESS_JOIN)):
        return [_pipe_deadlock(cycles[0], suspect, writes)]
    return idle(suspect) if peers and suspect.waiter else []


def _threads_on(trail: Trail, suspect: Suspect, process: Process, pipes: list[str]) -> list[Suspect]:
    on_it = [each for each in trail.threads(process, suspect) if each.wait and set(each.wait.targets) & set(pipes)]
    return on_it or trail.mains([process], suspect)


def _pipe_deadlock(first: Suspect, last: Suspect, writes: bool) -> Finding:
    finding = Finding(Standing.GUILTY, first, "deadlock", DEADLOCKED, patience=Patience.NONE)
    # A reader that comes back to the pipe between timed waits is only slow.
    if first.wait is None or first.wait.timed or not first.frames:
        finding.patience, finding.ends_by_itself = Patience.USUAL, True
    if writes:
        finding.why = [f"It waits for {last.name}, which is blocked{last.at} on a full pipe that only it can read."]
        finding.advice = ["Read the child's output while waiting: use communicate() or subprocess.run(), or a file."]
        if passes_through(last.frames, calls.HOUSEKEEPING):
            finding.advice = ["Empty the queue before joining the process that fills it."]
    else:
        finding.why = [f"It waits for {last.name}, which waits{last.at} for input that only it can give."]
        finding.advice = ["Write to the child's stdin and close it, or start the child with stdin=subprocess.DEVNULL."]
    return finding


def _likely_pipes(trail: Trail, suspect: Suspect, writes: bool) -> tuple[str, ...]:
    """Without the right to trace, the kernel names the kind of wait but not the descriptor."""
    wchan = suspect.wait.wchan if suspect.wait else ""
    files = trail.history.tracks.latest[suspect.process.pid].files
    if "pipe" in wchan:
        return tuple(each.target for each in files if each.target.startswith("pipe:") and each.writes == writes)
    return tuple(each.target for each in files if each.fd == 0 and "tty" in wchan)


def _blocked(trail: Trail, suspect: Suspect, targets: tuple[str, ...]) -> Finding:
    wait = suspect.wait
    assert wait is not None
    target = next((each for each in targets if "socket to" in each), targets[0] if targets else "")
    kind = (
        "a socket" if "socket" in target else "a pipe" if target.startswith("pipe:") else "a file" if target else "I/O"
    )
    verb = {"write": "write to", "open": "open", "accept": "accept on", "connect": "connect", "file": "use"}
    finding = Finding(Standing.GUILTY, suspect, "blocked_io", _BLOCKED.format(kind))
    # Compiled code may have set a timeout on the socket itself, which the call does not show.
    limit = " It has no timeout." if wait.timed is False and kind != "a file" and suspect.frames else ""
    in_kernel = f" (in the kernel: {wait.wchan})" if wait.wchan and (kind != "a socket") else ""
    finding.why = [
        f"A call to {verb.get(wait.call, 'read from')} {target or 'something'} does not return{in_kernel}.{limit}"
    ]
    finding.advice = [
        {
            "a socket": "Check that the other side is up and answers, and give the call a timeout and a retry.",
            "a pipe": "Check the program at the other end of the pipe.",
        }.get(kind, "Check that its disk or mount answers (try ls on it), or that a named pipe has its other end.")
    ]
    is_routine = trail.is_routine(suspect)
    if wait.timed or not is_routine:
        finding.patience = Patience.NEW_WORK
    # One long write of a checkpoint, or a long request that the other side is at work on, may well end.
    may_be_long = wait.timed or suspect.track.last.thread.state == "D" or kind == "a socket"
    if (may_be_long and not is_routine) or not suspect.frames:
        finding.confidence = "medium"
    if suspect.motion.loop and wait.timed:
        finding.why.append("It has timed out and been tried again.")
        finding.advice = ["Check that the other side is up and answers, and limit the number of tries."]
    return finding
