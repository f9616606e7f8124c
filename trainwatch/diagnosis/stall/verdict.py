"""Writes the incident for a finding."""

import re

from trainwatch.diagnosis.context import culprit_of, name_card, new_incident, place_culprit, sentence
from trainwatch.diagnosis.ranks.waiting import rank_places, who_is_where
from trainwatch.diagnosis.stall.code import computes
from trainwatch.diagnosis.stall.places import places
from trainwatch.diagnosis.stall.survey import Survey
from trainwatch.diagnosis.stall.suspect import Finding, Standing, Suspect
from trainwatch.history.history import History
from trainwatch.history.motion import moving_locals
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident
from trainwatch.model.stacks import Frame, Number
from trainwatch.parse.operators import REGULAR_EXPRESSION
from trainwatch.parse.origin import is_users, package_of, where

MAX_LOCALS = 12
FLAT_WITHIN = 0.03
SCARCE_BYTES = 300 * 10**6
_TELLING = re.compile(r"(?i)retry|again|attempt|wait|error|fail|refused|lock|[:?\])>]$")
_INDEX = re.compile(r"(?i)i|n|k|ix|ind|item|(?:\w+_)?(?:idx|index|id)")


def write_incident(history: History, survey: Survey, finding: Finding, operator: str | None) -> Incident:
    progress = history.progress
    culprit = _culprit(history, finding, operator)
    advice = list(finding.advice)
    if culprit and culprit.sample_index is not None and finding.cause in ("busy_loop", "native_call", "unknown"):
        advice.insert(0, f"Run dataset[{culprit.sample_index}] alone.")
    if operator == REGULAR_EXPRESSION:
        advice[-1] = "The pattern most likely backtracks on this input: take out nested repeats such as (a+)+."
    incident = new_incident(history, "stall", finding.cause, _headline(history, finding, operator), progress.last_at)
    incident.confidence, incident.culprit, incident.advice = finding.confidence, culprit, advice
    incident.evidence = _evidence(history, survey, finding, culprit)
    incident.ruled_out = [] if finding.meaning else _ruled_out(history, survey, finding)
    incident.unseen = list(dict.fromkeys([*incident.unseen, *_unseen(history, survey, finding, operator)]))[:12]
    incident.is_secondhand = bool(finding.meaning and finding.meaning.is_secondhand)
    incident.waits, incident.stacks = _waits(survey, finding), places(history)
    incident.ranks = rank_places(survey.overview) if survey.overview else []
    if finding.card:
        name_card(history, incident, finding.card.uuid)
    return incident


def _headline(history: History, finding: Finding, operator: str | None) -> str:
    progress = history.progress
    who = finding.subject or (history.processes.name(finding.dead) if finding.dead else finding.suspect.name)
    length = words.duration(history.now - progress.last_at)
    if history.started.mode == "attach" and progress.last_at == 0:
        length = f"at least {length}"
    what = finding.what.replace("{for}", length)
    if operator:
        what = what.replace("into compiled code", f"to {operator}")
    if progress.usual_step_s:
        what += f"; a step usually takes {words.duration(progress.usual_step_s)}"
    elif (
        not (progress.training or progress.trains_elsewhere)
        and progress.stepped_at is None
        and history.started.mode == "run"
    ):
        what += "; no training step was seen before it"
    return sentence(f"{who} {what}")


def _culprit(history: History, finding: Finding, operator: str | None) -> Culprit | None:
    if finding.meaning:
        return finding.meaning.culprit
    if finding.standing is not Standing.GUILTY:
        return None
    suspect = finding.suspect
    culprit = culprit_of(history, finding.dead or suspect.process)
    has_ended = finding.saw_death
    if has_ended and not finding.dead and not (finding.subject or "").startswith("thread "):
        culprit.pid, culprit.role = None, "child"
    place = finding.place or (None if has_ended else suspect.place)
    place_culprit(culprit, place)
    if not has_ended:
        culprit.thread = None if suspect.track.is_main else suspect.track.last.thread.name
        culprit.package = next(filter(None, (package_of(each.file) for each in suspect.frames[-1:])), None)
        culprit.sample_index, culprit.operator = _sample_index(suspect.frames), operator
        culprit.locals = dict(_numbers(suspect, place))
    return culprit


def _numbers(suspect: Suspect, place: Frame | None) -> list[tuple[str, Number]]:
    """Those that stay come first: they are what the thread is stuck on."""
    if place is None or not is_users(place.file):
        return []
    moving = moving_locals(suspect.motion.sights, suspect.motion.depth) if suspect.motion.loop else set()
    return sorted(place.numbers.items(), key=lambda each: each[0] in moving)[:MAX_LOCALS]


def _sample_index(frames: tuple[Frame, ...]) -> int | None:
    for frame in reversed(frames):
        if frame.name == "__getitem__" or frame.file.endswith("/_utils/fetch.py"):
            for name, value in frame.numbers.items():
                if _INDEX.fullmatch(name) and isinstance(value, int):
                    return value
    return None


def _evidence(history: History, survey: Survey, finding: Finding, culprit: Culprit | None) -> list[str]:
    suspect, progress = finding.suspect, history.progress
    evidence = list(finding.why)
    if finding.cause != "exit_hang":
        evidence += [f"{sentence(each.name)} only waits for it{each.at}." for each in suspect.waiters]
    if survey.overview:
        own = None if finding.meaning else history.processes.rank(suspect.process)
        evidence += filter(None, [who_is_where(survey.overview, but=own)])
    quiet = [
        line
        for t, line in history.output.last_lines
        if t > (progress.stepped_at or 0.0) + history.settings.sample_interval_s
    ]
    if quiet and finding.cause in ("polling", "waiting_for_input", "blocked_io", "unknown"):
        telling = [line for line in quiet if _TELLING.search(line)]
        evidence.insert(len(finding.why), f'The job printed: "{(telling or quiet)[-1][:300]}".')
    peers = [
        each.suspect.name
        for each in survey.findings
        if each.suspect is not suspect and each.cause == finding.cause and each.suspect.at == suspect.at != ""
        if not each.awaits_ranks
    ]
    if peers:
        evidence.append(f"In the same place: {words.listed(list(dict.fromkeys(peers)))}.")
    if culprit and culprit.sample_index is not None:
        evidence.append(f"It is loading sample {culprit.sample_index}.")
    callers = [where(each) for each in suspect.frames if is_users(each.file)][-5:-1]
    if culprit and callers and not finding.meaning:
        evidence.append(f"The way there: {' > '.join(callers)}.")
    if progress.last_line or progress.last_step:
        evidence.append(f"The last progress was: {(progress.last_line or progress.last_step or '')[:300]}")
    return evidence


def _waits(survey: Survey, finding: Finding) -> list[str]:
    if finding.standing is not Standing.GUILTY or finding.meaning:
        return []
    suspect = finding.suspect
    chain = [f"{each.name}{each.at}" for each in [*reversed(list(suspect.waiters)), suspect]]
    if finding.saw_death:
        chain.append(f"{finding.subject or 'a process'}, which has ended")
    gatherings = survey.overview.gatherings if survey.overview else []
    return [*(each.party.name for each in gatherings[:1] if each.stand.is_waiting), *chain]


def _ruled_out(history: History, survey: Survey, finding: Finding) -> list[str]:
    ruled_out = []
    process = finding.suspect.process
    sizes = [usage.rss_bytes for t, usage in process.recent if t >= (history.progress.last_at + history.now) / 2]
    roomy = (history.available_bytes or 0) > SCARCE_BYTES
    if sizes and roomy and finding.cause != "worker_died" and max(sizes) - min(sizes) <= FLAT_WITHIN * max(sizes):
        ruled_out.append(f"not memory: flat at {words.size(sizes[-1])}")
    states = {sight.thread.state for each in survey.trail.awaited.values() for sight in each.motion.sights}
    if not states & {"D", None} and finding.cause != "blocked_io":
        ruled_out.append("not the disk: no wait")
    percents = [each.last.busy_percent for each in history.cards.ours]
    if percents and all(each == 0 for each in percents) and finding.cause not in ("gpu_wait", "unknown"):
        ruled_out.append("not the GPU: idle")
    if finding.cause in ("busy_loop", "native_call") and computes(finding.suspect, 0.05):
        ruled_out.append("not a deadlock: it computes")
    return ruled_out


def _unseen(history: History, survey: Survey, finding: Finding, operator: str | None) -> list[str]:
    unseen = list(finding.meaning.unseen) if finding.meaning else []
    for each in survey.trail.awaited.values():
        look = each.track.last.process
        if look.no_stacks and not each.frames:
            unseen.append(f"the stacks of {each.name}: {look.no_stacks}" + (f". {look.fix}" if look.fix else ""))
    if finding.cause == "native_call" and operator is None:
        why = "no native stack reached it, and a job is paused for one only once"
        unseen.append(f"the operator: {why if history.settings.stacks.native else 'stacks.native is false'}")
    if not_seen := len(set(history.processes.live) - set(history.tracks.latest)):
        unseen.append(f"{not_seen} of {len(history.processes.live)} processes: nothing was seen to wait for them")
    if alike := sum(each.threads_left_out for each in history.tracks.latest.values()):
        unseen.append(f"{words.count(alike, 'thread')}: each is in the same place as others that were read")
    place = finding.suspect.place
    if place and place.code and place.code.edited:
        unseen.append(
            f"the source as it runs: {place.file} was changed after the start, so the quoted line may be wrong"
        )
    if not history.progress.probe_counts and history.progress.stepped_at is None:
        unseen.append("steps: neither the probe nor a counter in the output showed any, so stacks alone were judged")
    return unseen
