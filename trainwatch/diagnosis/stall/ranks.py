"""A rank that waits for other ranks, and where each rank stands."""

import re
from collections.abc import Sequence
from dataclasses import replace

from trainwatch.diagnosis.context import sentence
from trainwatch.diagnosis.ranks.sameness import STALL_ORDER
from trainwatch.diagnosis.ranks.waiting import meaning_of
from trainwatch.diagnosis.stall import card
from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect
from trainwatch.diagnosis.stall.trail import Trail
from trainwatch.history.routine import Patience, is_training
from trainwatch.model.peers import Overview, Stand, State
from trainwatch.model.stacks import Code, Frame
from trainwatch.parse.collectives import collective_named_in, is_in_collective, is_in_plain_collective
from trainwatch.parse.origin import is_standard, users_depth

SIGHTS_TO_STAND = 3
FRAMES_TOLD = 24

_WAITS_FOR_WORK = re.compile(r"\.[Ww]ait(?:all)?\(\)")
_ASKS_IF_WORK_IS_DONE = re.compile(r"\.(?:is_completed|[Tt]est|query)\(\)")


def waits_for_ranks(trail: Trail, suspect: Suspect) -> Finding | None:
    found = _awaited(trail, suspect)
    if found is None:
        return None
    finding = Finding(Standing.UNCLEAR, suspect, patience=Patience.START_UP, confidence="low", awaits_ranks=found)
    finding.subject, finding.what = "the job", "has made no progress for {for}"
    finding.why = [f"{sentence(suspect.name)} seems to wait for other ranks{suspect.at}; none here is stuck elsewhere."]
    finding.advice = ["Compare the ranks' stacks, on every node: the one that differs is the one to look at."]
    return finding


def _awaited(trail: Trail, suspect: Suspect) -> tuple[State, str] | None:
    """How surely it waits, and in what. NCCL spins while it waits, so a rank that runs may be a victim too."""
    frames, wait, loop = suspect.frames, suspect.wait, suspect.motion.loop
    is_rank = trail.history.processes.role(suspect.process) == "rank"
    if is_in_collective(frames) and not (wait and wait.call in ("write", "file", "open", "flock")):
        # On a card, FSDP and its like stop at whatever line finds the queue full.
        is_anywhere = card.may_use_card(trail.history, suspect.process) and not is_in_plain_collective(frames)
        return ("may_wait", "") if is_anywhere else ("waits", _operation(frames))
    if not is_rank:
        return None
    if loop:
        return ("waits", "a collective") if _ASKS_IF_WORK_IS_DONE.search(loop.header) else None
    if wait and wait.call not in ("futex", "poll", "other") and not suspect.motion.dozing:
        return None
    if named := collective_named_in(frames[-1].text):
        return "waits", named
    if _WAITS_FOR_WORK.search(frames[-1].text) and not is_standard(frames[-1].file):
        return "waits", "a collective"
    has_card = card.may_use_card(trail.history, suspect.process)
    if is_training(frames[-2:]) and not suspect.runs and not has_card:
        return "waits", "the backward pass"
    spins = suspect.runs and suspect.track.is_main
    if card.synchronises(suspect) or (has_card and (spins or is_training(frames[-2:]))):
        return "may_wait", ""
    return None


def _operation(frames: Sequence[Frame]) -> str:
    """The outermost of torch.distributed's own functions: all_gather_object, and not the all_gather within."""
    inner = frames[(users_depth(frames) or 0) :]
    named = [each.name for each in inner if each.file.endswith("/distributed_c10d.py")]
    return next(iter(named), "DDP" if "/parallel/distributed.py" in frames[-1].file else frames[-1].name)


def stands_of(trail: Trail, leads: Sequence[Suspect]) -> dict[int, Stand]:
    history = trail.history
    living = history.processes.ranks()
    stands = {rank: Stand("ended") for rank in history.peers.pids if rank not in living}
    for rank, process in living.items():
        if lead := next((each for each in leads if each.process is process), None):
            stands[rank] = _stand(trail, lead, min(trail.follow([lead]), key=lambda each: each.standing.value))
    return stands


def _stand(trail: Trail, lead: Suspect, finding: Finding) -> Stand:
    frames = [each for each in lead.frames if not is_standard(each.file)][-FRAMES_TOLD:]
    path = tuple(f"{each.file.rpartition('/')[2]}:{each.line} in {each.name}" for each in frames)
    place = lead.place and Frame(lead.place.file, lead.place.function, lead.place.line, Code(lead.place.text))
    is_still = all(len(each.motion.sights) >= SIGHTS_TO_STAND for each in (lead, finding.suspect))
    if finding.standing not in (Standing.GUILTY, Standing.UNCLEAR) or not is_still:
        return Stand("works", "", place, path)
    if finding.awaits_ranks is None:
        return Stand("stuck", finding.cause, place, path)
    routine = trail.history.routine
    depth, guard = next(
        ((i, each.code.guard) for i, each in enumerate(frames) if each.code and each.code.guard), (0, "")
    )
    turn, part = routine.turn_of(lead.frames), routine.part_of(lead.frames)
    return Stand(*finding.awaits_ranks, place, path, part, guard, depth, turn, lead.process.steps)


def among_ranks(trail: Trail, findings: list[Finding], overview: Overview) -> list[Finding]:
    """The findings, given what the other ranks do. The verdict comes first."""
    first = findings[0]
    if first.standing is Standing.HELD:
        return findings
    if first.standing is Standing.GUILTY:
        return _least_likely_victim(trail, findings, overview)
    if first.standing is not Standing.UNCLEAR:
        return findings
    if not_waiting := [each for each in findings if each.standing is Standing.UNCLEAR and not each.awaits_ranks]:
        return [*not_waiting, *findings]
    if any(each.stand.state in ("stuck", "works") for each in overview.gatherings):
        return [Finding(Standing.UNREADABLE, first.suspect), *findings]  # that rank's own watcher speaks for it
    lost = trail.history.lost_node()
    meaning = meaning_of(overview, lost)
    # A large checkpoint can hold up a node's other writes, and the job with them.
    if lost and meaning.cause == "worker_died" and lost.seconds < trail.history.settings.stall.new_work_s:
        meaning.confidence = "medium"
    standing = Standing.UNCLEAR if meaning.cause == "unknown" else Standing.GUILTY
    finding = Finding(standing, first.suspect, meaning.cause, meaning.what, meaning.why, [meaning.advice])
    finding.subject, finding.patience, finding.confidence = meaning.subject, meaning.patience, meaning.confidence
    finding.meaning = meaning
    return [finding, *findings]


def _least_likely_victim(trail: Trail, findings: list[Finding], overview: Overview) -> list[Finding]:
    best_of: dict[int | None, Finding] = {}
    for each in findings:
        if each.standing is Standing.GUILTY:
            best_of.setdefault(trail.history.processes.rank(each.suspect.process), each)
    best = min(best_of.values(), key=lambda each: STALL_ORDER.index(each.cause))
    others = [each.stand for each in overview.gatherings if each.party.first not in best_of]
    causes = [each.operation for each in others if each.state == "stuck" and each.operation != "unknown"]
    has_better = any(each in STALL_ORDER[: STALL_ORDER.index(best.cause)] for each in causes)
    if has_better or (best.cause == "polling" and any(each.state == "works" for each in others)):
        return [Finding(Standing.UNREADABLE, best.suspect), *findings]
    if best.cause == "polling" and overview.unseen and trail.history.peers.has_ranks_elsewhere:
        why = [*best.why, f"It may be waiting for {overview.unseen.name}, which cannot be seen."]
        best = replace(best, why=why, confidence="medium", patience=Patience.START_UP)
    return [best, *findings]
