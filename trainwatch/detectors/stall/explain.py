"""Writes the incident for a finding."""

import re

from trainwatch.cluster.waiting import rank_places, who_is_where
from trainwatch.detectors.context import culprit_of, name_gpu, new_incident
from trainwatch.detectors.stall.busy import computes
from trainwatch.detectors.stall.classify import WaitAnalysis
from trainwatch.detectors.stall.motion import moving_locals
from trainwatch.detectors.stall.stack_groups import places
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.ecosystem.frames import has_tag
from trainwatch.ecosystem.libraries.python import REGULAR_EXPRESSION
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, place_culprit
from trainwatch.model.stacks import Frame, Number
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import is_users, package_of, where

MAX_LOCALS = 12
FLAT_WITHIN = 0.03
SCARCE_BYTES = 300 * 10**6
_TELLING = re.compile(r"(?i)retry|again|attempt|wait|error|fail|refused|lock|[:?\])>]$")
_INDEX = re.compile(r"(?i)i|n|k|ix|ind|item|(?:\w+_)?(?:idx|index|id)")


def write_incident(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis, operator: str | None) -> Incident:
    progress = history.progress
    culprit = _culprit(history, diagnosis, operator)
    advice = list(diagnosis.advice)
    if culprit and culprit.sample_index is not None and diagnosis.cause in ("busy_loop", "native_call", "unknown"):
        advice.insert(0, f"Run dataset[{culprit.sample_index}] alone.")
    if operator == REGULAR_EXPRESSION:
        advice[-1] = "The pattern most likely backtracks on this input: take out nested repeats such as (a+)+."
    incident = new_incident(
        history, "stall", diagnosis.cause, _headline(history, diagnosis, operator), progress.last_at
    )
    incident.confidence, incident.culprit, incident.advice = diagnosis.confidence, culprit, advice
    incident.evidence = _evidence(history, analysis, diagnosis, culprit)
    incident.ruled_out = [] if diagnosis.rank_diagnosis else _ruled_out(history, analysis, diagnosis)
    incident.unseen = list(dict.fromkeys([*incident.unseen, *_unseen(history, analysis, diagnosis, operator)]))[:12]
    incident.is_secondhand = bool(diagnosis.rank_diagnosis and diagnosis.rank_diagnosis.is_secondhand)
    incident.waits, incident.stacks = _waits(analysis, diagnosis), places(history)
    incident.ranks = rank_places(analysis.overview) if analysis.overview else []
    if diagnosis.gpu:
        name_gpu(history, incident, diagnosis.gpu.uuid)
    return incident


def _headline(history: History, diagnosis: Diagnosis, operator: str | None) -> str:
    progress = history.progress
    who = diagnosis.subject or (history.processes.name(diagnosis.dead) if diagnosis.dead else diagnosis.suspect.name)
    length = words.duration(history.now - progress.last_at)
    if history.started.mode == "attach" and progress.last_at == 0:
        length = f"at least {length}"
    what = diagnosis.what.replace("{for}", length)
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


def _culprit(history: History, diagnosis: Diagnosis, operator: str | None) -> Culprit | None:
    if diagnosis.rank_diagnosis:
        return diagnosis.rank_diagnosis.culprit
    if diagnosis.blame is not Blame.GUILTY:
        return None
    suspect = diagnosis.suspect
    culprit = culprit_of(history, diagnosis.dead or suspect.process)
    has_ended = diagnosis.saw_death
    if has_ended and not diagnosis.dead and not (diagnosis.subject or "").startswith("thread "):
        culprit.pid, culprit.role = None, "child"
    place = diagnosis.place or (None if has_ended else suspect.place)
    place_culprit(culprit, place)
    if not has_ended:
        culprit.thread = None if suspect.thread_history.is_main else suspect.thread_history.last.thread.name
        culprit.package = next(filter(None, (package_of(each.file) for each in suspect.frames[-1:])), None)
        culprit.sample_index, culprit.operator = _sample_index(suspect.frames), operator
        culprit.locals = dict(_numbers(suspect, place))
    return culprit


def _numbers(suspect: Suspect, place: Frame | None) -> list[tuple[str, Number]]:
    """Those that stay come first: they are what the thread is stuck on."""
    if place is None or not is_users(place.file):
        return []
    moving = moving_locals(suspect.motion.samples, suspect.motion.depth) if suspect.motion.loop else set()
    return sorted(place.numbers.items(), key=lambda each: each[0] in moving)[:MAX_LOCALS]


def _sample_index(frames: tuple[Frame, ...]) -> int | None:
    for frame in reversed(frames):
        if has_tag(frame, Tag.LOADS_SAMPLE):
            for name, value in frame.numbers.items():
                if _INDEX.fullmatch(name) and isinstance(value, int):
                    return value
    return None


def _evidence(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis, culprit: Culprit | None) -> list[str]:
    suspect, progress = diagnosis.suspect, history.progress
    evidence = list(diagnosis.why)
    if diagnosis.cause != "exit_hang":
        evidence += [f"{sentence(each.name)} only waits for it{each.at}." for each in suspect.waiters]
    if analysis.overview:
        own = None if diagnosis.rank_diagnosis else history.processes.rank(suspect.process)
        evidence += filter(None, [who_is_where(analysis.overview, but=own)])
    quiet = [
        line
        for t, line in history.output.last_lines
        if t > (progress.stepped_at or 0.0) + history.settings.sample_interval_s
    ]
    if quiet and diagnosis.cause in ("polling", "waiting_for_input", "blocked_io", "unknown"):
        telling = [line for line in quiet if _TELLING.search(line)]
        evidence.insert(len(diagnosis.why), f'The job printed: "{(telling or quiet)[-1][:300]}".')
    peers = [
        each.suspect.name
        for each in analysis.diagnoses
        if each.suspect is not suspect and each.cause == diagnosis.cause and each.suspect.at == suspect.at != ""
        if not each.awaits_ranks
    ]
    if peers:
        evidence.append(f"In the same place: {words.listed(list(dict.fromkeys(peers)))}.")
    if culprit and culprit.sample_index is not None:
        evidence.append(f"It is loading sample {culprit.sample_index}.")
    callers = [where(each) for each in suspect.frames if is_users(each.file)][-5:-1]
    if culprit and callers and not diagnosis.rank_diagnosis:
        evidence.append(f"The way there: {' > '.join(callers)}.")
    if progress.last_line or progress.last_step:
        evidence.append(f"The last progress was: {(progress.last_line or progress.last_step or '')[:300]}")
    return evidence


def _waits(analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    if diagnosis.blame is not Blame.GUILTY or diagnosis.rank_diagnosis:
        return []
    suspect = diagnosis.suspect
    chain = [f"{each.name}{each.at}" for each in [*reversed(list(suspect.waiters)), suspect]]
    if diagnosis.saw_death:
        chain.append(f"{diagnosis.subject or 'a process'}, which has ended")
    rank_groups = analysis.overview.rank_groups if analysis.overview else []
    return [*(each.rank_set.name for each in rank_groups[:1] if each.rank_state.is_waiting), *chain]


def _ruled_out(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    ruled_out = []
    process = diagnosis.suspect.process
    sizes = [usage.rss_bytes for t, usage in process.recent if t >= (history.progress.last_at + history.now) / 2]
    roomy = (history.available_bytes or 0) > SCARCE_BYTES
    if sizes and roomy and diagnosis.cause != "worker_died" and max(sizes) - min(sizes) <= FLAT_WITHIN * max(sizes):
        ruled_out.append(f"not memory: flat at {words.size(sizes[-1])}")
    states = {sample.thread.state for each in analysis.graph.awaited.values() for sample in each.motion.samples}
    if not states & {"D", None} and diagnosis.cause != "blocked_io":
        ruled_out.append("not the disk: no wait")
    percents = [each.last.busy_percent for each in history.gpus.ours]
    if percents and all(each == 0 for each in percents) and diagnosis.cause not in ("gpu_wait", "unknown"):
        ruled_out.append("not the GPU: idle")
    if diagnosis.cause in ("busy_loop", "native_call") and computes(diagnosis.suspect, 0.05):
        ruled_out.append("not a deadlock: it computes")
    return ruled_out


def _unseen(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis, operator: str | None) -> list[str]:
    unseen = list(diagnosis.rank_diagnosis.unseen) if diagnosis.rank_diagnosis else []
    for each in analysis.graph.awaited.values():
        dump = each.thread_history.last.process
        if dump.no_stacks and not each.frames:
            unseen.append(f"the stacks of {each.name}: {dump.no_stacks}" + (f". {dump.fix}" if dump.fix else ""))
    if diagnosis.cause == "native_call" and operator is None:
        why = "no native stack reached it, and a job is paused for one only once"
        unseen.append(f"the operator: {why if history.settings.stacks.native else 'stacks.native is false'}")
    if not_seen := len(set(history.processes.live) - set(history.threads.latest)):
        unseen.append(f"{not_seen} of {len(history.processes.live)} processes: nothing was seen to wait for them")
    if alike := sum(each.threads_left_out for each in history.threads.latest.values()):
        unseen.append(f"{words.count(alike, 'thread')}: each is in the same place as others that were read")
    place = diagnosis.suspect.place
    if place and place.code and place.code.edited:
        unseen.append(
            f"the source as it runs: {place.file} was changed after the start, so the quoted line may be wrong"
        )
    if not history.progress.probe_counts and history.progress.stepped_at is None:
        unseen.append("steps: neither the probe nor a counter in the output showed any, so stacks alone were judged")
    return unseen
