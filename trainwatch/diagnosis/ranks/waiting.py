"""What it means that ranks wait, when none that can be seen is stuck in anything of its own."""

from dataclasses import dataclass, field

from trainwatch.diagnosis.context import place_culprit, sentence
from trainwatch.history.routine import Patience
from trainwatch.model import words
from trainwatch.model.incident import Confidence, Culprit, RankPlace
from trainwatch.model.peers import Gathering, Overview, Party, Silence, Stand
from trainwatch.parse.origin import is_standard, where

GATHERINGS_TOLD = 4


@dataclass
class Meaning:
    cause: str
    subject: str
    what: str  # {for} becomes the duration
    why: list[str]
    advice: str
    confidence: Confidence = "high"
    patience: Patience = Patience.USUAL
    culprit: Culprit | None = None
    is_secondhand: bool = False
    unseen: list[str] = field(default_factory=list)


def meaning_of(overview: Overview, lost: Silence | None) -> Meaning:
    """`lost` is a node that fell silent just as the job stopped getting further."""
    waiting = [each.stand for each in overview.gatherings if each.stand.is_waiting]
    may_be_at_work = any(each.state == "may_wait" and each.part != "step" for each in waiting)
    if not may_be_at_work:
        if lost:
            return _lost(lost)
        if ended := next((each.party for each in overview.gatherings if each.stand.state == "ended"), None):
            return _ended(ended)
    if mismatch := overview.mismatch:
        what = "have been in different collectives for {for}"
        meaning = Meaning("rank_mismatch", "the ranks", what, [mismatch.why], mismatch.advice)
        meaning.confidence = "high" if mismatch.is_sure else "medium"
        if leavers := mismatch.leavers:
            party, stand = leavers.party, leavers.stand
            meaning.subject, meaning.culprit = _with_host(party, overview), culprit_of(party)
            meaning.what = "left the common order of collectives, and the job has waited {for} since"
            place_culprit(meaning.culprit, stand.place)
        return meaning
    meaning = Meaning("unknown", "the job", "has made no progress for {for}", [], "", "low", Patience.NEW_WORK)
    if unseen := overview.unseen:
        meaning.why = [f"The ranks that can be seen only wait. The cause lies with {unseen.name}, or in the network."]
        meaning.advice = (
            "Check that they have started. If so, give every node's watcher the same --job-id and a shared --out, "
            "or copy the nodes' folders to one place and run: trainwatch report DIR..."
        )
        meaning.patience, meaning.is_secondhand = Patience.START_UP, True
        meaning.unseen = [f"the stacks of {unseen.name}: no watcher tells of them"]
        for each in overview.silent[:1]:
            meaning.why.append(
                f"The watcher on {each.party.host} fell silent {words.duration(each.seconds)} ago, "
                "which is not when the job stopped, so that node need not be dead."
            )
            meaning.advice = f"Look at the ranks on {each.party.host}: trainwatch attach {each.party.pid}."
        return meaning
    meaning.why = ["Every rank waits, and none is known to have left the common order."]
    meaning.advice = "Suspect the network or a card that hangs: see dmesg on each node, and run with NCCL_DEBUG=INFO."
    if all(each.part == "step" for each in waiting):
        meaning.confidence, meaning.patience = "medium", Patience.USUAL
    return meaning


def culprit_of(party: Party) -> Culprit:
    return Culprit(party.host or None, party.pid, "rank", party.first)


def who_is_where(overview: Overview, but: int | None = None) -> str:
    """As in "Ranks 0-2, 4-7 wait in all_reduce at ...; rank 3 is ...". `but` is a rank that is told of elsewhere."""
    told = [each for each in overview.gatherings if (each.party.first, each.party.count) != (but, 1)]
    parts = [_doing(each, _spans_hosts(overview)) for each in told[:GATHERINGS_TOLD]]
    text = "; ".join(parts) + ("; and more" if len(told) > GATHERINGS_TOLD else "")
    return f"{text[0].upper()}{text[1:]}." if text else ""


def rank_places(overview: Overview) -> list[RankPlace]:
    places = [
        RankPlace(each.party.ranks, each.party.hosts, _verb(each.stand)[0], list(reversed(each.stand.path)))
        for each in overview.gatherings
    ]
    if overview.unseen:
        places.append(RankPlace(overview.unseen.ranks, overview.unseen.hosts, "cannot be seen"))
    return places


def advice_on(lost: Silence) -> str:
    host = lost.party.host
    if not lost.is_whole_node:
        return f"Ask dmesg on {host}, or the scheduler, who killed it."
    return f"Check whether {host} is up (sinfo -R, its console), and resume without it."


def _lost(lost: Silence) -> Meaning:
    party = lost.party
    what = f"has fallen silent, and the job has waited {{for}} for {party.name}"
    why = ["Its watcher stopped writing when the job stopped getting further: it is down, frozen or cut off."]
    meaning = Meaning("worker_died", lost.subject, what, why, advice_on(lost))
    meaning.culprit = culprit_of(party)
    return meaning


def _ended(party: Party) -> Meaning:
    subject = f"{party.name} (on {party.hosts})"
    what = f"{'have' if party.count > 1 else 'has'} ended, and the others have waited {{for}}"
    advice = "Find why it ended early, in its own output. Every rank must make every collective call."
    why = [sentence(f"{party.verb('is', 'are')} gone, and a collective needs every rank.")]
    return Meaning("worker_died", subject, what, why, advice, culprit=culprit_of(party), is_secondhand=True)


def _spans_hosts(overview: Overview) -> bool:
    return len({each.party.hosts for each in overview.gatherings}) > 1 or overview.running > 1


def _with_host(party: Party, overview: Overview) -> str:
    on = f" on {party.hosts}" if _spans_hosts(overview) else ""
    return f"{party.name}{on}" if party.count > 1 else f"{party.name} (pid {party.pid}{on})"


def _doing(gathering: Gathering, with_hosts: bool) -> str:
    party, stand = gathering.party, gathering.stand
    at = f" at {where(stand.place)}" if stand.place and not is_standard(stand.place.file) else ""
    return party.verb(*_verb(stand)) + at + (f" (on {party.hosts})" if with_hosts else "")


def _verb(stand: Stand) -> tuple[str, str]:
    if stand.is_waiting:
        how = f"in {stand.operation}" if stand.operation else "for the card"
        return f"waits {how}", f"wait {how}"
    return {"stuck": ("is stuck", "are stuck"), "ended": ("has ended", "have ended")}.get(
        stand.state, ("works", "work")
    )
