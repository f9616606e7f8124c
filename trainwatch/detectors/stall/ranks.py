"""A rank that waits for other ranks, and where each rank stands."""

from collections.abc import Sequence
from dataclasses import replace

from trainwatch.cluster.dedupe import STALL_ORDER
from trainwatch.cluster.waiting import diagnose_waiting_ranks
from trainwatch.detectors.stall import gpu_wait
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.stall.wait_graph import WaitGraph
from trainwatch.ecosystem.frames import collective_named_in, has_tag, is_in_collective, line_has_tag
from trainwatch.ecosystem.tags import LineTag, Tag
from trainwatch.history.step_frames import Patience, is_training
from trainwatch.model.peers import Overview, RankState, State
from trainwatch.model.stacks import Code, Frame
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import is_standard, users_depth

SAMPLES_TO_STAND = 3
FRAMES_TOLD = 24


def waits_for_ranks(graph: WaitGraph, suspect: Suspect) -> Diagnosis | None:
    found = _awaited(graph, suspect)
    if found is None:
        return None
    diagnosis = Diagnosis(Blame.UNCLEAR, suspect, patience=Patience.START_UP, confidence="low", awaits_ranks=found)
    diagnosis.subject, diagnosis.what = "the job", "has made no progress for {for}"
    diagnosis.why = [
        f"{sentence(suspect.name)} seems to wait for other ranks{suspect.at}; none here is stuck elsewhere."
    ]
    diagnosis.advice = ["Compare the ranks' stacks, on every node: the one that differs is the one to look at."]
    return diagnosis


def _awaited(graph: WaitGraph, suspect: Suspect) -> tuple[State, str] | None:
    """How surely it waits, and in what. NCCL spins while it waits, so a rank that runs may be a victim too."""
    frames, wait, loop = suspect.frames, suspect.wait, suspect.motion.loop
    is_rank = graph.history.processes.role(suspect.process) == "rank"
    if is_in_collective(frames) and not (wait and wait.call in ("write", "file", "open", "flock")):
        # On a card, FSDP and its like stop at whatever line finds the queue full.
        is_anywhere = gpu_wait.may_use_gpu(graph.history, suspect.process) and not has_tag(frames[-1], Tag.COLLECTIVE)
        return ("may_wait", "") if is_anywhere else ("waits", _operation(frames))
    if not is_rank:
        return None
    if loop:
        return ("waits", "a collective") if line_has_tag(loop.header, LineTag.COLLECTIVE_POLL) else None
    if wait and wait.call not in ("futex", "poll", "other") and not suspect.motion.dozing:
        return None
    if named := collective_named_in(frames[-1].text):
        return "waits", named
    waits_on_handle = line_has_tag(frames[-1].text, LineTag.MAY_WAIT_FOR_COLLECTIVE)
    if waits_on_handle and not is_standard(frames[-1].file):
        return "waits", "a collective"
    has_gpu = gpu_wait.may_use_gpu(graph.history, suspect.process)
    if is_training(frames[-2:]) and not suspect.runs and not has_gpu:
        return "waits", "the backward pass"
    spins = suspect.runs and suspect.thread_history.is_main
    if gpu_wait.synchronises(suspect) or (has_gpu and (spins or is_training(frames[-2:]))):
        return "may_wait", ""
    return None


def _operation(frames: Sequence[Frame]) -> str:
    """The outermost of torch.distributed's own functions: all_gather_object, and not the all_gather within."""
    inner = frames[(users_depth(frames) or 0) :]
    named = [frame.name for frame in inner if has_tag(frame, Tag.NAMES_COLLECTIVE)]
    return next(iter(named), "DDP" if has_tag(frames[-1], Tag.DDP) else frames[-1].name)


def rank_states_of(graph: WaitGraph, trainers: Sequence[Suspect]) -> dict[int, RankState]:
    history = graph.history
    living = history.processes.ranks()
    rank_states = {rank: RankState("ended") for rank in history.peers.pids if rank not in living}
    for rank, process in living.items():
        if trainer := next((each for each in trainers if each.process is process), None):
            rank_states[rank] = _rank_state(
                graph, trainer, min(graph.follow([trainer]), key=lambda each: each.blame.value)
            )
    return rank_states


def _rank_state(graph: WaitGraph, trainer: Suspect, diagnosis: Diagnosis) -> RankState:
    frames = [each for each in trainer.frames if not is_standard(each.file)][-FRAMES_TOLD:]
    path = tuple(f"{each.file.rpartition('/')[2]}:{each.line} in {each.name}" for each in frames)
    place = trainer.place and Frame(
        trainer.place.file, trainer.place.function, trainer.place.line, Code(trainer.place.text)
    )
    is_still = all(len(each.motion.samples) >= SAMPLES_TO_STAND for each in (trainer, diagnosis.suspect))
    if diagnosis.blame not in (Blame.GUILTY, Blame.UNCLEAR) or not is_still:
        return RankState("works", "", place, path)
    if diagnosis.awaits_ranks is None:
        return RankState("stuck", diagnosis.cause, place, path)
    step_frames = graph.history.step_frames
    depth, guard = next(
        ((i, each.code.guard) for i, each in enumerate(frames) if each.code and each.code.guard), (0, "")
    )
    turn, part = step_frames.turn_of(trainer.frames), step_frames.part_of(trainer.frames)
    return RankState(*diagnosis.awaits_ranks, place, path, part, guard, depth, turn, trainer.process.steps)


def among_ranks(graph: WaitGraph, diagnoses: list[Diagnosis], overview: Overview) -> list[Diagnosis]:
    """The findings, given what the other ranks do. The verdict comes first."""
    first = diagnoses[0]
    if first.blame is Blame.EXCUSED:
        return diagnoses
    if first.blame is Blame.GUILTY:
        return _least_likely_victim(graph, diagnoses, overview)
    if first.blame is not Blame.UNCLEAR:
        return diagnoses
    if not_waiting := [each for each in diagnoses if each.blame is Blame.UNCLEAR and not each.awaits_ranks]:
        return [*not_waiting, *diagnoses]
    if any(each.rank_state.state in ("stuck", "works") for each in overview.rank_groups):
        return [Diagnosis(Blame.UNREADABLE, first.suspect), *diagnoses]  # that rank's own watcher speaks for it
    lost = graph.history.lost_node()
    rank_diagnosis = diagnose_waiting_ranks(overview, lost)
    # A large checkpoint can hold up a node's other writes, and the job with them.
    if lost and rank_diagnosis.cause == "worker_died" and lost.seconds < graph.history.settings.stall.new_work_s:
        rank_diagnosis.confidence = "medium"
    blame = Blame.UNCLEAR if rank_diagnosis.cause == "unknown" else Blame.GUILTY
    diagnosis = Diagnosis(
        blame, first.suspect, rank_diagnosis.cause, rank_diagnosis.what, rank_diagnosis.why, [rank_diagnosis.advice]
    )
    diagnosis.subject, diagnosis.patience, diagnosis.confidence = (
        rank_diagnosis.subject,
        rank_diagnosis.patience,
        rank_diagnosis.confidence,
    )
    diagnosis.rank_diagnosis = rank_diagnosis
    return [diagnosis, *diagnoses]


def _least_likely_victim(graph: WaitGraph, diagnoses: list[Diagnosis], overview: Overview) -> list[Diagnosis]:
    best_of: dict[int | None, Diagnosis] = {}
    for each in diagnoses:
        if each.blame is Blame.GUILTY:
            best_of.setdefault(graph.history.processes.rank(each.suspect.process), each)
    best = min(best_of.values(), key=lambda each: STALL_ORDER.index(each.cause))
    others = [each.rank_state for each in overview.rank_groups if each.rank_set.first not in best_of]
    causes = [each.operation for each in others if each.state == "stuck" and each.operation != "unknown"]
    has_better = any(each in STALL_ORDER[: STALL_ORDER.index(best.cause)] for each in causes)
    if has_better or (best.cause == "polling" and any(each.state == "works" for each in others)):
        return [Diagnosis(Blame.UNREADABLE, best.suspect), *diagnoses]
    if best.cause == "polling" and overview.unseen and graph.history.peers.has_ranks_elsewhere:
        why = [*best.why, f"It may be waiting for {overview.unseen.name}, which cannot be seen."]
        best = replace(best, why=why, confidence="medium", patience=Patience.START_UP)
    return [best, *diagnoses]
