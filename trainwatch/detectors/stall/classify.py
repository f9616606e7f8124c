"""Decides what each thread waits for, and which of the findings is the verdict."""

from dataclasses import dataclass, field

from trainwatch.cluster.merge import merge
from trainwatch.detectors.stall import busy, gpu_wait, no_stacks, ranks, shutdown, streams, threads, workers
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect, held, idle
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.libraries import python
from trainwatch.ecosystem.processes import is_compiler
from trainwatch.ecosystem.startup_names import SHELLS
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.history import History
from trainwatch.history.step_frames import Patience
from trainwatch.model.kinds import KINDS
from trainwatch.model.peers import Overview, RankState
from trainwatch.parse import commands, roles
from trainwatch.parse.user_code import is_users


@dataclass
class WaitAnalysis:
    graph: WaitGraph
    diagnoses: list[Diagnosis]  # the verdict first
    rank_states: dict[int, RankState] = field(default_factory=dict)  # of the ranks here
    overview: Overview | None = None  # of all ranks

    @property
    def root_cause(self) -> Diagnosis | None:
        first = self.diagnoses[0] if self.diagnoses else None
        return first if first and first.blame in (Blame.GUILTY, Blame.UNCLEAR) else None

    @property
    def moved_at(self) -> dict[tuple[int, int], float | None]:
        """For each awaited thread. None where the sights that are kept no longer say."""
        moved: dict[tuple[int, int], float | None] = {}
        for thread_history, suspect in self.graph.awaited.items():
            process, t = suspect.process, suspect.motion.moved_at
            # To start a new process is to get further, unless that is only a nap.
            born = process.first_seen if process.born_while_watched and process.info.name != "sleep" else 0.0
            moved[thread_history.pid, thread_history.key] = (
                None if t is None and thread_history.has_forgotten else max(t or 0.0, born)
            )
        return moved


def analyze_waits(history: History) -> WaitAnalysis:
    graph = WaitGraph(history, _examine)
    trainers = graph.mains(history.processes.trainers(), None)
    distinct = {id(each): each for each in graph.follow(trainers)}.values()
    diagnoses = sorted(map(busy.as_asked_for, distinct), key=_precedence)
    if not (diagnoses and history.processes.ranks()):
        return WaitAnalysis(graph, diagnoses)
    rank_states = ranks.rank_states_of(graph, trainers)
    overview = history.peers.overview(history.now) or merge({"": history.peers.digest(0.0, rank_states)})
    return WaitAnalysis(graph, ranks.among_ranks(graph, diagnoses, overview), rank_states, overview)


def _precedence(diagnosis: Diagnosis) -> tuple[object, ...]:
    return diagnosis.blame.value, KINDS["stall"].causes.index(diagnosis.cause), diagnosis.patience


def _examine(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    info, wait = suspect.process.info, suspect.wait
    if belongs := roles.where_trainwatch_belongs(info.command):
        is_whole_job = not any(each.process.info.python for each in suspect.waiters)
        return held(suspect, client_notice(commands.script(info.command), belongs) if is_whole_job else None)
    if suspect.process.stopped_since is not None:
        return _stopped(graph, suspect)
    if (wait and wait.call == "frozen") or _is_idle_prompt(suspect):
        return held(suspect)
    if is_compiler(info.name) or passes_through(suspect.frames, Tag.COMPILING):
        return _compiling(graph, suspect)
    diagnoses = _examine_python(graph, suspect) if suspect.frames else _examine_kernel(graph, suspect)
    diagnoses = [gpu_wait.as_gpu_wait(graph, each) if each.suspect is suspect else each for each in diagnoses]
    for each in diagnoses:
        is_unknown_wait = each.suspect is suspect and each.blame is Blame.UNCLEAR and bool(suspect.frames)
        if is_unknown_wait and not graph.is_in_every_step(suspect):  # such as a request through a library's own threads
            each.patience = max(each.patience, Patience.NEW_WORK)
    if shutdown.is_under_way(graph, suspect):
        return [shutdown.explain(graph, each) if each.suspect is suspect else each for each in diagnoses]
    if suspect.waiter is None and _is_exiting(suspect) and not any(each.awaits_ranks for each in diagnoses):
        return [threads.as_exit_hang(suspect, each) for each in diagnoses]
    return diagnoses


def client_notice(name: str, belongs: str) -> str:
    return f"{name} does its work in processes that cannot be watched from here. Put trainwatch {belongs}"


def _examine_python(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    if diagnosis := ranks.waits_for_ranks(graph, suspect):
        return [diagnosis]
    if suspect.runs:
        return busy.running(graph, suspect)
    if streams.output_is_blocked(graph, suspect):
        return held(suspect)
    if suspect.waiter and (suspect.is_in(Tag.MANAGER) or (suspect.serves and not suspect.thread_history.is_main)):
        return idle(suspect)
    if streams.asks_for_input(suspect):
        return streams.waits_for_input(suspect)
    if suspect.is_in(Tag.FORK_REQUEST):
        return workers.waits_for_fork_server(graph, suspect)
    for tags, follow in [
        (Tag.REMOTE_WAIT, workers.waits_for_remote_result),
        (Tag.LOADER_WAIT, workers.waits_for_loader),
        (Tag.THREAD_JOIN, threads.joins),
        (Tag.PROCESS_JOIN, workers.waits_for_child),
        (Tag.POOL_WAIT, workers.waits_for_pool),
        (Tag.FUTURE_WAIT, workers.waits_for_pool),
        (Tag.PROCESS_QUEUE_GET | Tag.PROCESS_SYNC, workers.waits_for_message),
        (Tag.QUEUE_GET, threads.waits_for_item),
        (Tag.QUEUE_PUT, threads.waits_for_room),
        (Tag.EXITING, threads.waits_at_exit),
        (Tag.EVENT_WAIT, threads.waits_for_event),
        (Tag.EVENT_LOOP, streams.waits_in_event_loop),
    ]:
        if suspect.is_in(tags) and not streams.is_writing(suspect):
            return follow(graph, suspect)
    return busy.dozing(graph, suspect) if suspect.motion.dozing else _by_system_call(graph, suspect)


def _examine_kernel(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    """It is not Python, or its stacks cannot be read."""
    if commands.program(suspect.process.info.command) in SHELLS and graph.children(suspect.process):
        return workers.shell_waits(graph, suspect)
    if suspect.runs or busy.computes(suspect, share=0.05) or suspect.motion.dozing:
        return no_stacks.works(graph, suspect)
    return _by_system_call(graph, suspect)


def _by_system_call(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    match suspect.wait.call if suspect.wait else None:
        case "child":
            return workers.waits_for_child(graph, suspect)
        case "futex":
            return threads.waits_for_lock(graph, suspect)
        case "flock":
            return streams.waits_for_file_lock(graph, suspect)
        case "read" | "write" | "poll" | "accept" | "connect" | "open" | "file":
            return streams.waits_for_io(graph, suspect)
        case "sleep":
            return busy.running(graph, suspect) if suspect.motion.loop else busy.dozing(graph, suspect)
    return busy.running(graph, suspect) if suspect.motion.loop else busy.unknown(suspect)


def _stopped(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    pid = suspect.process.pid
    if suspect.process.usage.state == "t":
        why, advice = "A debugger or tracer holds it.", f"Continue or detach it; /proc/{pid}/status has its TracerPid."
    else:
        why = "It got SIGSTOP, SIGTSTP, SIGTTIN or SIGTTOU, and no SIGCONT since, unlike the rest of the job."
        advice = f"Let it go on, with nothing lost: `kill -CONT {pid}`."
    if suspect.waiter is None and len(graph.history.processes.trainers()) == 1 and pid == graph.history.processes.root:
        return held(suspect)  # `kill -STOP` on the job is a pause
    return [Diagnosis(Blame.GUILTY, suspect, "stopped", "has been stopped for {for}", [why], [advice])]


def _compiling(graph: WaitGraph, suspect: Suspect) -> list[Diagnosis]:
    family = [suspect.process, *graph.history.processes.descendants(suspect.process.pid)]
    since = suspect.motion.samples[0].t
    if suspect.runs or any(each.cpu_share(since) > 0.05 or each.first_seen > since for each in family):
        return held(suspect)
    diagnoses = _examine_python(graph, suspect) if suspect.frames else _examine_kernel(graph, suspect)
    for each in diagnoses:
        each.patience = Patience.START_UP
    return diagnoses


def _is_idle_prompt(suspect: Suspect) -> bool:
    """A notebook between cells, or an interpreter or shell at its prompt."""
    command = suspect.process.info.command
    if passes_through(suspect.frames, Tag.INTERACTIVE):
        return not passes_through(suspect.frames, Tag.RUNS_CELL)
    at_terminal = suspect.wait is not None and any(map(streams.is_terminal, suspect.wait.targets))
    bare = commands.script(command) == commands.program(command) and "-c" not in command
    is_interpreter = suspect.process.info.python or commands.program(command) in SHELLS
    return at_terminal and is_interpreter and not suspect.frames and (bare or "-i" in command)


def _is_exiting(suspect: Suspect) -> bool:
    if suspect.is_in(Tag.EXITING):
        return True
    # An atexit handler is called from no Python frame at all.
    first = suspect.frames[0] if suspect.frames and suspect.thread_history.is_main else None
    is_entry = first is None or first.name in python.ROOT_FUNCTIONS
    return not is_entry and first is not None and is_users(first.file)
