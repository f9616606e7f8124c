"""What it means that ranks wait, when none that can be seen is stuck in anything of its own."""

from dataclasses import dataclass, field

from trainwatch.ecosystem.gpus import nvidia
from trainwatch.history.step_frames import Patience
from trainwatch.model import words
from trainwatch.model.incident import Confidence, Culprit, RankPlace, place_culprit
from trainwatch.model.kinds import StallCause
from trainwatch.model.peers import Overview, RankGroup, RankSet, RankState, Silence
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import is_standard, where

RANK_GROUPS_TOLD = 4


@dataclass
class RankDiagnosis:
    cause: StallCause
    subject: str
    what: str  # {for} becomes the duration
    why: list[str]
    advice: str
    confidence: Confidence = "high"
    patience: Patience = Patience.USUAL
    culprit: Culprit | None = None
    is_secondhand: bool = False
    unseen: list[str] = field(default_factory=list)


def diagnose_waiting_ranks(overview: Overview, lost: Silence | None) -> RankDiagnosis:
    """`lost` is a node that fell silent just as the job stopped getting further."""
    waiting = [each.rank_state for each in overview.rank_groups if each.rank_state.is_waiting]
    may_be_at_work = any(each.state == "may_wait" and each.part != "step" for each in waiting)
    if not may_be_at_work:
        if lost:
            return _lost(lost)
        if ended := next((each.rank_set for each in overview.rank_groups if each.rank_state.state == "ended"), None):
            return _ended(ended)
    if mismatch := overview.mismatch:
        what = "have been in different collectives for {for}"
        rank_diagnosis = RankDiagnosis("rank_mismatch", "the ranks", what, [mismatch.why], mismatch.advice)
        rank_diagnosis.confidence = "high" if mismatch.is_sure else "medium"
        if leavers := mismatch.leavers:
            rank_set, rank_state = leavers.rank_set, leavers.rank_state
            rank_diagnosis.subject, rank_diagnosis.culprit = _with_host(rank_set, overview), culprit_of(rank_set)
            rank_diagnosis.what = "left the common order of collectives, and the job has waited {for} since"
            place_culprit(rank_diagnosis.culprit, rank_state.place)
        return rank_diagnosis
    rank_diagnosis = RankDiagnosis(
        "unknown", "the job", "has made no progress for {for}", [], "", "low", Patience.NEW_WORK
    )
    if unseen := overview.unseen:
        rank_diagnosis.why = [
            f"The ranks that can be seen only wait. The cause lies with {unseen.name}, or in the network."
        ]
        rank_diagnosis.advice = (
            "Check that they have started. If so, give every node's watcher the same --job-id and a shared --out, "
            "or copy the nodes' folders to one place and run: trainwatch report DIR..."
        )
        rank_diagnosis.patience, rank_diagnosis.is_secondhand = Patience.START_UP, True
        rank_diagnosis.unseen = [f"the stacks of {unseen.name}: no watcher tells of them"]
        for each in overview.silent[:1]:
            rank_diagnosis.why.append(
                f"The watcher on {each.rank_set.host} fell silent {words.duration(each.seconds)} ago, "
                "which is not when the job stopped, so that node need not be dead."
            )
            rank_diagnosis.advice = f"Look at the ranks on {each.rank_set.host}: trainwatch attach {each.rank_set.pid}."
        return rank_diagnosis
    rank_diagnosis.why = ["Every rank waits, and none is known to have left the common order."]
    rank_diagnosis.advice = nvidia.HUNG_COLLECTIVE_ADVICE
    if all(each.part == "step" for each in waiting):
        rank_diagnosis.confidence, rank_diagnosis.patience = "medium", Patience.USUAL
    return rank_diagnosis


def culprit_of(rank_set: RankSet) -> Culprit:
    return Culprit(rank_set.host or None, rank_set.pid, "rank", rank_set.first)


def who_is_where(overview: Overview, but: int | None = None) -> str:
    """As in "Ranks 0-2, 4-7 wait in all_reduce at ...; rank 3 is ...". `but` is a rank that is told of elsewhere."""
    told = [each for each in overview.rank_groups if (each.rank_set.first, each.rank_set.count) != (but, 1)]
    parts = [_doing(each, _spans_hosts(overview)) for each in told[:RANK_GROUPS_TOLD]]
    text = "; ".join(parts) + ("; and more" if len(told) > RANK_GROUPS_TOLD else "")
    return f"{text[0].upper()}{text[1:]}." if text else ""


def rank_places(overview: Overview) -> list[RankPlace]:
    places = [
        RankPlace(
            each.rank_set.ranks, each.rank_set.hosts, _verb(each.rank_state)[0], list(reversed(each.rank_state.path))
        )
        for each in overview.rank_groups
    ]
    if overview.unseen:
        places.append(RankPlace(overview.unseen.ranks, overview.unseen.hosts, "cannot be seen"))
    return places


def advice_on(lost: Silence) -> str:
    host = lost.rank_set.host
    if not lost.is_whole_node:
        return f"Ask dmesg on {host}, or the scheduler, who killed it."
    return f"Check whether {host} is up (sinfo -R, its console), and resume without it."


def _lost(lost: Silence) -> RankDiagnosis:
    rank_set = lost.rank_set
    what = f"has fallen silent, and the job has waited {{for}} for {rank_set.name}"
    why = ["Its watcher stopped writing when the job stopped getting further: it is down, frozen or cut off."]
    rank_diagnosis = RankDiagnosis("worker_died", lost.subject, what, why, advice_on(lost))
    rank_diagnosis.culprit = culprit_of(rank_set)
    return rank_diagnosis


def _ended(rank_set: RankSet) -> RankDiagnosis:
    subject = f"{rank_set.name} (on {rank_set.hosts})"
    what = f"{'have' if rank_set.count > 1 else 'has'} ended, and the others have waited {{for}}"
    advice = "Find why it ended early, in its own output. Every rank must make every collective call."
    why = [sentence(f"{rank_set.verb('is', 'are')} gone, and a collective needs every rank.")]
    return RankDiagnosis("worker_died", subject, what, why, advice, culprit=culprit_of(rank_set), is_secondhand=True)


def _spans_hosts(overview: Overview) -> bool:
    return len({each.rank_set.hosts for each in overview.rank_groups}) > 1 or overview.running > 1


def _with_host(rank_set: RankSet, overview: Overview) -> str:
    on = f" on {rank_set.hosts}" if _spans_hosts(overview) else ""
    return f"{rank_set.name}{on}" if rank_set.count > 1 else f"{rank_set.name} (pid {rank_set.pid}{on})"


def _doing(rank_group: RankGroup, with_hosts: bool) -> str:
    rank_set, rank_state = rank_group.rank_set, rank_group.rank_state
    at = f" at {where(rank_state.place)}" if rank_state.place and not is_standard(rank_state.place.file) else ""
    return rank_set.verb(*_verb(rank_state)) + at + (f" (on {rank_set.hosts})" if with_hosts else "")


def _verb(rank_state: RankState) -> tuple[str, str]:
    if rank_state.is_waiting:
        how = f"in {rank_state.operation}" if rank_state.operation else "for the card"
        return f"waits {how}", f"wait {how}"
    return {"stuck": ("is stuck", "are stuck"), "ended": ("has ended", "have ended")}.get(
        rank_state.state, ("works", "work")
    )
