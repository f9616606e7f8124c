"""A thread that waits for the GPU. It spins inside the driver, so from the host it looks like a call that computes."""

import re

from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect
from trainwatch.diagnosis.stall.trail import Trail
from trainwatch.history.cards import IN_USE_PERCENT, CardHistory
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.routine import Patience

BUSY_FROM_PERCENT = 90
FEWEST_READINGS = 2

_SYNCHRONISES = re.compile(r"\.(?:item|cpu|tolist|numpy|synchronize)\(")


def synchronises(suspect: Suspect) -> bool:
    return bool(suspect.place and _SYNCHRONISES.search(suspect.place.text))


def may_use_card(history: History, rank: Process) -> bool:
    """Unless its card is known to rest."""
    cards, latest = history.cards.ours, history.cards.latest
    own = [each for each in cards if rank.pid in each.own_pids] or cards
    if not own:
        return bool(history.cards.unseen or (latest and latest.job_has_cuda))
    return any(each.last.busy_percent is None or each.last.busy_percent >= IN_USE_PERCENT for each in own)


def as_gpu_wait(trail: Trail, finding: Finding) -> Finding:
    """Any call may be the one that waits, once the card's queue is full. What tells is the card."""
    history, suspect = trail.history, finding.suspect
    if finding.cause not in ("native_call", "unknown") or finding.standing not in (Standing.GUILTY, Standing.UNCLEAR):
        return finding
    role, cards = history.processes.role(suspect.process), history.cards.ours
    if role == "rank":  # its card is busy too while it waits for the others
        cards = [each for each in cards if suspect.process.pid in each.own_pids and each.silent_since is not None]
    elif role != "main":
        return finding
    since = (history.progress.last_at + history.now) / 2
    for each in cards:
        if why := _holds_up(each, since):
            spins = " The CPU is busy meanwhile, as it is when the driver waits." if suspect.runs else ""
            wait = Finding(
                Standing.GUILTY, suspect, "gpu_wait", f"has waited {{for}} for {each.last.title}", card=each.last
            )
            wait.why = [f"It has been in the same call throughout, and {why}.{spins}"]
            wait.advice = [
                "The kernel that hangs was started at or before this line: CUDA_LAUNCH_BLOCKING=1 shows which. "
                "Check its sizes, and any custom kernel's loops."
            ]
            if suspect.frames and not trail.is_routine(suspect):
                wait.patience, wait.confidence = Patience.NEW_WORK, "medium"
            return wait
    return finding


def _holds_up(card: CardHistory, since: float) -> str | None:
    if card.silent_since is not None:
        return "the card no longer answers"
    percents = [card.own_percent(each) for t, each in card.readings if t >= since]
    if len(percents) >= FEWEST_READINGS and all((each or 0) >= BUSY_FROM_PERCENT for each in percents):
        return f"the card has been {percents[-1]:.0f}% busy with work that does not finish"
    return None
