"""Decides what each thread waits for, and which of the findings is the verdict."""

from dataclasses import dataclass, field

from trainwatch.diagnosis.ranks.merge import merge
from trainwatch.diagnosis.stall import blind, calls, card, code, ranks, shutdown, streams, threads, workers
from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect, held, idle, passes_through
from trainwatch.diagnosis.stall.trail import Trail
from trainwatch.history.history import History
from trainwatch.history.routine import Patience
from trainwatch.model.incident import CAUSES
from trainwatch.model.peers import Overview, Stand
from trainwatch.parse import commands
from trainwatch.parse.origin import is_users


@dataclass
class Survey:
    trail: Trail
    findings: list[Finding]  # the verdict first
    stands: dict[int, Stand] = field(default_factory=dict)  # of the ranks here
    overview: Overview | None = None  # of all ranks

    @property
    def verdict(self) -> Finding | None:
        first = self.findings[0] if self.findings else None
        return first if first and first.standing in (Standing.GUILTY, Standing.UNCLEAR) else None

    @property
    def moved_at(self) -> dict[tuple[int, int], float | None]:
        """For each awaited thread. None where the sights that are kept no longer say."""
        moved: dict[tuple[int, int], float | None] = {}
        for track, suspect in self.trail.awaited.items():
            process, t = suspect.process, suspect.motion.moved_at
            # To start a new process is to get further, unless that is only a nap.
            born = process.first_seen if process.born_while_watched and process.info.name != "sleep" else 0.0
            moved[track.pid, track.key] = None if t is None and track.has_forgotten else max(t or 0.0, born)
        return moved


def survey(history: History) -> Survey:
    trail = Trail(history, _examine)
    leads = trail.mains(history.processes.leads(), None)
    distinct = {id(each): each for each in trail.follow(leads)}.values()
    findings = sorted(map(code.as_asked_for, distinct), key=_precedence)
    if not (findings and history.processes.ranks()):
        return Survey(trail, findings)
    stands = ranks.stands_of(trail, leads)
    overview = history.peers.overview(history.now) or merge({"": history.peers.digest(0.0, stands)})
    return Survey(trail, ranks.among_ranks(trail, findings, overview), stands, overview)


def _precedence(finding: Finding) -> tuple[object, ...]:
    return finding.standing.value, CAUSES["stall"].index(finding.cause), finding.patience


def _examine(trail: Trail, suspect: Suspect) -> list[Finding]:
    info, wait = suspect.process.info, suspect.wait
    if belongs := commands.where_trainwatch_belongs(info.command):
        is_whole_job = not any(each.process.info.python for each in suspect.waiters)
        return held(suspect, client_notice(commands.script(info.command), belongs) if is_whole_job else None)
    if suspect.process.stopped_since is not None:
        return _stopped(trail, suspect)
    if (wait and wait.call == "frozen") or _is_idle_prompt(suspect):
        return held(suspect)
    if commands.is_compiler(info.name) or passes_through(suspect.frames, calls.COMPILING):
        return _compiling(trail, suspect)
    findings = _examine_python(trail, suspect) if suspect.frames else _examine_kernel(trail, suspect)
    findings = [card.as_gpu_wait(trail, each) if each.suspect is suspect else each for each in findings]
    for each in findings:
        is_unknown_wait = each.suspect is suspect and each.standing is Standing.UNCLEAR and bool(suspect.frames)
        if is_unknown_wait and not trail.is_routine(suspect):  # such as a request through a library's own threads
            each.patience = max(each.patience, Patience.NEW_WORK)
    if shutdown.is_under_way(trail, suspect):
        return [shutdown.explain(trail, each) if each.suspect is suspect else each for each in findings]
    if suspect.waiter is None and _is_exiting(suspect) and not any(each.awaits_ranks for each in findings):
        return [threads.as_exit_hang(suspect, each) for each in findings]
    return findings


def client_notice(name: str, belongs: str) -> str:
    return f"{name} does its work in processes that cannot be watched from here. Put trainwatch {belongs}"


def _examine_python(trail: Trail, suspect: Suspect) -> list[Finding]:
    if finding := ranks.waits_for_ranks(trail, suspect):
        return [finding]
    if suspect.runs:
        return code.running(trail, suspect)
    if streams.output_is_blocked(trail, suspect):
        return held(suspect)
    if suspect.waiter and (suspect.is_in(calls.MANAGER) or (suspect.serves and not suspect.track.is_main)):
        return idle(suspect)
    if streams.asks_for_input(suspect):
        return streams.waits_for_input(suspect)
    if suspect.is_in(calls.FORK_REQUEST):
        return workers.waits_for_fork_server(trail, suspect)
    for call, follow in [
        (calls.LOADER, workers.waits_for_loader),
        (calls.THREAD_JOIN, threads.joins),
        (calls.PROCESS_JOIN, workers.waits_for_child),
        (calls.POOL, workers.waits_for_pool),
        (calls.FUTURE, workers.waits_for_pool),
        (calls.PROCESS_QUEUE, workers.waits_for_message),
        (calls.QUEUE_GET, threads.waits_for_item),
        (calls.QUEUE_PUT, threads.waits_for_room),
        (calls.EXITING, threads.waits_at_exit),
        (calls.EVENT, threads.waits_for_event),
        (calls.EVENT_LOOP, streams.waits_in_event_loop),
    ]:
        if suspect.is_in(call) and not streams.is_writing(suspect):
            return follow(trail, suspect)
    return code.dozing(trail, suspect) if suspect.motion.dozing else _by_system_call(trail, suspect)


def _examine_kernel(trail: Trail, suspect: Suspect) -> list[Finding]:
    """It is not Python, or its stacks cannot be read."""
    if commands.program(suspect.process.info.command) in commands.SHELLS and trail.children(suspect.process):
        return workers.shell_waits(trail, suspect)
    if suspect.runs or code.computes(suspect, share=0.05) or suspect.motion.dozing:
        return blind.works(trail, suspect)
    return _by_system_call(trail, suspect)


def _by_system_call(trail: Trail, suspect: Suspect) -> list[Finding]:
    match suspect.wait.call if suspect.wait else None:
        case "child":
            return workers.waits_for_child(trail, suspect)
        case "futex":
            return threads.waits_for_lock(trail, suspect)
        case "flock":
            return streams.waits_for_file_lock(trail, suspect)
        case "read" | "write" | "poll" | "accept" | "connect" | "open" | "file":
            return streams.waits_for_io(trail, suspect)
        case "sleep":
            return code.running(trail, suspect) if suspect.motion.loop else code.dozing(trail, suspect)
    return code.running(trail, suspect) if suspect.motion.loop else code.unknown(suspect)


def _stopped(trail: Trail, suspect: Suspect) -> list[Finding]:
    pid = suspect.process.pid
    if suspect.process.usage.state == "t":
        why, advice = "A debugger or tracer holds it.", f"Continue or detach it; /proc/{pid}/status has its TracerPid."
    else:
        why = "It got SIGSTOP, SIGTSTP, SIGTTIN or SIGTTOU, and no SIGCONT since, unlike the rest of the job."
        advice = f"Let it go on, with nothing lost: `kill -CONT {pid}`."
    if suspect.waiter is None and len(trail.history.processes.leads()) == 1 and pid == trail.history.processes.root:
        return held(suspect)  # `kill -STOP` on the job is a pause
    return [Finding(Standing.GUILTY, suspect, "stopped", "has been stopped for {for}", [why], [advice])]


def _compiling(trail: Trail, suspect: Suspect) -> list[Finding]:
    family = [suspect.process, *trail.history.processes.descendants(suspect.process.pid)]
    since = suspect.motion.sights[0].t
    if suspect.runs or any(each.cpu_share(since) > 0.05 or each.first_seen > since for each in family):
        return held(suspect)
    findings = _examine_python(trail, suspect) if suspect.frames else _examine_kernel(trail, suspect)
    for each in findings:
        each.patience = Patience.START_UP
    return findings


def _is_idle_prompt(suspect: Suspect) -> bool:
    """A notebook between cells, or an interpreter or shell at its prompt."""
    command = suspect.process.info.command
    if passes_through(suspect.frames, calls.INTERACTIVE):
        return not passes_through(suspect.frames, calls.RUNS_A_CELL)
    at_terminal = suspect.wait is not None and any(map(streams.is_terminal, suspect.wait.targets))
    bare = commands.script(command) == commands.program(command) and "-c" not in command
    is_interpreter = suspect.process.info.python or commands.program(command) in commands.SHELLS
    return at_terminal and is_interpreter and not suspect.frames and (bare or "-i" in command)


def _is_exiting(suspect: Suspect) -> bool:
    if suspect.is_in(calls.EXITING):
        return True
    # An atexit handler is called from no Python frame at all.
    first = suspect.frames[0] if suspect.frames and suspect.track.is_main else None
    is_entry = first is None or first.name in ("<module>", "_run_module_as_main", "_bootstrap")
    return not is_entry and first is not None and is_users(first.file)
