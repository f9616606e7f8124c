"""All ranks wait. Whether they are in different collectives, and who left the common order.

What they called before, and what the source says, come first. A majority only decides where those do not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from trainwatch.cluster.roster import Roster
from trainwatch.ecosystem.frames import point_to_point_operations
from trainwatch.model import words
from trainwatch.model.peers import Calls, Mismatch, RankGroup, RankSet, RankState
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import where

MOST_VARIANTS = 64
CLEARLY_BETTER = 2  # times as long a run of earlier calls that matches

_SAME_CALLS = "Make every rank call the same collectives in the same order: decide on all ranks together what to skip."


@dataclass
class _Faction:
    rank_set: RankSet
    rank_state: RankState
    call: str = ""  # by the flight recorder, where the orders part
    precedent: int = -1  # how many calls before it match an earlier time that it was made. -1: it never was


def find_mismatch(
    rank_states: Mapping[int, RankState], calls: Mapping[Calls, list[int]], roster: Roster
) -> Mismatch | None:
    factions, recorded = _by_recorder(rank_states, calls, roster) or (_by_place(rank_states, roster), "")
    operations = {each.rank_state.operation for each in factions}
    if not recorded:
        # A rank that waits for its card, in a place where no step does, may have given it long work.
        if len(factions) < 2 or any(
            each.rank_state.state == "may_wait" and each.rank_state.part != "step" for each in factions
        ):
            return None
        is_all_on_gpus = all(each.rank_state.state == "may_wait" for each in factions)
        if is_all_on_gpus or (_recorders_agree(rank_states, calls) and not operations & point_to_point_operations()):
            return None
    is_certain = bool(recorded) or (len(operations) > 1 and all(each.rank_state.state == "waits" for each in factions))
    for rule in (_breaks_precedent, _is_guarded, _is_outvoted, _left_the_loop, _went_ahead, _has_less_precedent):
        if found := rule(factions):
            faction, why, advice, is_sure = found
            is_sure &= is_certain or faction.rank_state.part == "outside" or bool(faction.rank_state.guard)
            return Mismatch(f"{why}{recorded}", RankGroup(faction.rank_set, faction.rank_state), advice, is_sure)
    # A send and its receive belong together, and may only be slow.
    if not is_certain or (not recorded and operations <= point_to_point_operations()):
        return None
    why = f"One side skipped a call or the other made one too many, and nothing shows which.{recorded}"
    return Mismatch(why, None, _SAME_CALLS, True)


def _by_place(rank_states: Mapping[int, RankState], roster: Roster) -> list[_Faction]:
    together: dict[tuple[str, ...], list[int]] = {}
    for rank, rank_state in rank_states.items():
        together.setdefault(rank_state.path, []).append(rank)
    return [_Faction(roster.rank_set(ranks), rank_states[min(ranks)]) for ranks in together.values()]


def _by_recorder(
    rank_states: Mapping[int, RankState], calls: Mapping[Calls, list[int]], roster: Roster
) -> tuple[list[_Faction], str] | None:
    for group in sorted({each.group for each in calls}):
        variants = [each for each in calls if each.group == group][:MOST_VARIANTS]
        start = max(each.first for each in variants)
        orders = [each.spelt_out()[start - each.first :] for each in variants]
        common = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, zip(*orders, strict=False))]
        # With nothing in common, they may have parted before the record begins.
        if len(common) == min(map(len, orders)) or (not common and start > 1):
            continue
        callers: dict[str, list[int]] = {}
        for variant, order in zip(variants, orders, strict=True):
            callers.setdefault(order[len(common)], []).extend(rank for rank in calls[variant] if rank in rank_states)
        factions = [
            _Faction(roster.rank_set(ranks), rank_states[min(ranks)], call, _precedent(common, call))
            for call, ranks in callers.items()
            if ranks
        ]
        told = words.listed([f"{each.call} on {each.rank_set.name}" for each in factions])
        return factions, f" By torch's flight recorder, collective {start + len(common)} was {told}."
    return None


def _recorders_agree(rank_states: Mapping[int, RankState], calls: Mapping[Calls, list[int]]) -> bool:
    has_all = {rank for ranks in calls.values() for rank in ranks} >= rank_states.keys()
    ends = {(each.group, each.first + len(each.order)) for each in calls}
    return has_all and len(ends) == len({group for group, _ in ends})


def _precedent(earlier: Sequence[str], call: str) -> int:
    letters = {name: chr(number) for number, name in enumerate(dict.fromkeys([call, *earlier]))}
    past = "".join(letters[name] for name in earlier)
    low, high = -1, len(past)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if past[len(past) - middle :] + letters[call] in past else (low, middle - 1)
    return low


_Found = tuple[_Faction, str, str, bool] | None  # who left, why, what to do, and whether that is sure


def _breaks_precedent(factions: list[_Faction]) -> _Found:
    faithful, *_, odd = sorted(factions, key=lambda each: -each.precedent)
    if odd.precedent < 0 or faithful.precedent <= CLEARLY_BETTER * (odd.precedent + 1):
        return None
    why = f"At this point all ranks have so far called {faithful.call}, and {odd.rank_set.name} did not."
    if (guarded := _is_guarded(factions)) and guarded[0] is odd:
        return guarded
    if odd.rank_state.part == "outside" != faithful.rank_state.part:
        return _left_the_loop([odd, faithful])
    return odd, why, _SAME_CALLS, odd.rank_set.count <= faithful.rank_set.count


def _is_guarded(factions: list[_Faction]) -> _Found:
    def is_alone(faction: _Faction) -> bool:
        way = faction.rank_state.path[: faction.rank_state.guard_depth + 1]
        return not any(each.rank_state.path[: len(way)] == way for each in factions if each is not faction)

    guarded = [each for each in factions if each.rank_state.guard and is_alone(each)]
    if len(guarded) != 1 or guarded[0].rank_state.operation in point_to_point_operations():
        return None
    faction = guarded[0]
    state = faction.rank_state
    why = f"It came there through `{state.guard}` ({state.path[state.guard_depth]}), where no other goes."
    advice = "Make that call on every rank, or on none. To run a DDP model on one rank alone, call model.module."
    return faction, why, advice, True


def _is_outvoted(factions: list[_Faction]) -> _Found:
    """The stages of a pipeline are in different places by design."""
    most, *_, fewest = sorted(factions, key=lambda each: -each.rank_set.count)
    if len(factions) > 2 or most.rank_set.count == fewest.rank_set.count:
        return None
    if any(each.rank_state.operation in point_to_point_operations() for each in factions):
        return None
    if found := _left_the_loop(factions):
        uneven = "It has more batches than the others, which have left the training loop."
        return found if found[0] is fewest else (fewest, uneven, found[2], True)
    return fewest, "All the other ranks agree with each other.", _SAME_CALLS, True


def _left_the_loop(factions: list[_Faction]) -> _Found:
    outside = [each for each in factions if each.rank_state.part == "outside"]
    inside = [each for each in factions if each.rank_state.part != "outside"]
    if len(outside) != 1 or not inside:
        return None
    steps = outside[0].rank_state.steps
    why = f"It has left the training loop{f' after {steps} optimizer steps' if steps else ''}, "
    why += f"while {inside[0].rank_set.verb('is', 'are')} in the next step: it ran out of batches first, or broke off."
    advice = "Give every rank the same number of batches (DistributedSampler, drop_last, or DDP's join()), "
    return outside[0], why, f"{advice}and decide on all ranks together when to stop.", True


def _went_ahead(factions: list[_Faction]) -> _Found:
    """Not sure, since a collective can also end on one rank and hang on another."""
    if len(factions) > 2 or any(
        each.rank_state.part != "step" or each.rank_state.operation in point_to_point_operations() for each in factions
    ):
        return None
    turns = [each.rank_state.turn for each in factions]
    if turns[0] and turns[1] and turns[0][0] == turns[1][0] and turns[0] != turns[1]:
        ahead, behind = factions if turns[0] > turns[1] else factions[::-1]
    elif (steps := [each.rank_state.steps or 0 for each in factions]) and all(steps) and steps[0] != steps[1]:
        ahead, behind = factions if steps[0] > steps[1] else factions[::-1]
    else:
        return None
    at = f" at {where(behind.rank_state.place)}" if behind.rank_state.place else ""
    why = f"{ahead.rank_set.verb('is', 'are')} further on, and so went past the call{at} without making it."
    return ahead, sentence(why), _SAME_CALLS, False


def _has_less_precedent(factions: list[_Faction]) -> _Found:
    faithful, *_, odd = sorted(factions, key=lambda each: -each.precedent)
    if len(factions) > 2 or faithful.precedent == odd.precedent:
        return None
    return odd, f"By the calls so far, {faithful.call} was next.", _SAME_CALLS, False
