"""Writes the incident for a diagnosis."""

import re

from trainwatch.cluster.waiting import rank_places, who_is_where
from trainwatch.detectors.context import culprit_of, name_gpu, new_incident
from trainwatch.detectors.stall.classify import WaitAnalysis
from trainwatch.detectors.stall.samples import changing_locals
from trainwatch.detectors.stall.stack_groups import group_stacks
from trainwatch.detectors.stall.suspect import Blame, Diagnosis, Suspect
from trainwatch.detectors.warnings import quote
from trainwatch.ecosystem.frames import has_tag
from trainwatch.ecosystem.libraries.python import REGULAR_EXPRESSION
from trainwatch.ecosystem.tags import Tag
from trainwatch.ecosystem.warnings import Topic
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, place_culprit
from trainwatch.model.stacks import Frame, Number
from trainwatch.model.words import sentence
from trainwatch.parse import roles
from trainwatch.parse.user_code import is_users, package_of, users_depth, where

PYTHONS_SMALL_INTEGERS = range(-5, 257)  # CPython keeps one object for each of these for good.
# These keep an incident short enough to read.
LOCALS_SHOWN = 12
UNSEEN_SHOWN = 12
CALLERS_SHOWN = 4
QUOTED_CHARACTERS = 300

# Memory is ruled out only if its use varies by less than this share, and this much is still available. Both are our
# choice. Looser values would rule it out for a job that is short of memory.
STABLE_MEMORY_SHARE = 0.03
ENOUGH_MEMORY_BYTES = 300 * 10**6

# This matches a printed line that probably says what the job waits for: a retry, an error or a prompt.
_EXPLAINS_WAIT = re.compile(r"(?i)retry|again|attempt|wait|error|fail|refused|lock|[:?\])>]$")
_INDEX_NAME = re.compile(r"(?i)i|n|k|ix|ind|item|(?:\w+_)?(?:idx|index|id)")


def write_incident(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis, operator: str | None) -> Incident:
    """Returns the incident. `operator` is what a native stack showed the thread to be running."""
    headline = _headline(history, diagnosis, operator)
    incident = new_incident(history, "stall", diagnosis.cause, headline, history.progress.last_at)
    incident.confidence = diagnosis.confidence
    incident.culprit = _culprit(history, diagnosis, operator)
    incident.evidence = _evidence(history, analysis, diagnosis)
    if diagnosis.is_after_fork and (warning := history.output.warnings.latest(Topic.FORK)):
        quote(incident, history, warning)
    _add_background(incident, history, diagnosis)
    incident.advice = _advice(diagnosis, incident.culprit, operator)
    _add_unseen(incident, history, analysis, diagnosis, operator)
    incident.stacks = group_stacks(history)
    if diagnosis.rank_diagnosis:
        incident.is_secondhand = diagnosis.rank_diagnosis.is_secondhand
    else:
        incident.ruled_out = _ruled_out(history, analysis, diagnosis)
        incident.waits = _chain_of_waits(analysis, diagnosis)
    if analysis.overview:
        incident.ranks = rank_places(analysis.overview)
    if diagnosis.gpu:
        name_gpu(history, incident, diagnosis.gpu.uuid)
    return incident


def _headline(history: History, diagnosis: Diagnosis, operator: str | None) -> str:
    progress = history.progress
    duration = words.duration(history.now - progress.last_at)
    if history.started.mode == "attach" and progress.last_at == 0:
        duration = f"at least {duration}"
    who = diagnosis.death.name if diagnosis.death else diagnosis.suspect.name
    headline = diagnosis.headline
    # Names may contain braces, so str.format() cannot be used.
    for placeholder, text in {"{for}": duration, "{call}": operator or "compiled code", "{who}": who}.items():
        headline = headline.replace(placeholder, text)

    has_trained = progress.training or progress.trains_elsewhere or progress.stepped_at is not None
    if progress.usual_step_s:
        headline += f"; a step usually takes {words.duration(progress.usual_step_s)}"
    elif history.started.mode == "run" and not has_trained:
        headline += "; no training step was seen before that"
    return sentence(headline)


def _culprit(history: History, diagnosis: Diagnosis, operator: str | None) -> Culprit | None:
    if diagnosis.rank_diagnosis:
        return diagnosis.rank_diagnosis.culprit
    if diagnosis.blame is not Blame.GUILTY and _may_be_victim(history, diagnosis):
        return None
    suspect, death = diagnosis.suspect, diagnosis.death
    culprit = culprit_of(history, diagnosis.dead or suspect.process)
    if death and diagnosis.saw_death:
        if death.process is None and not death.is_thread:  # It died before it was watched, so its pid is unknown.
            culprit.pid, culprit.role = None, "child"
        place_culprit(culprit, diagnosis.place)
        return culprit
    place = diagnosis.place or suspect.place
    place_culprit(culprit, place)
    culprit.thread = None if suspect.thread_history.is_main else suspect.thread_history.last.thread.name
    culprit.package = package_of(suspect.frames[-1].file) if suspect.frames else None
    culprit.sample_index = _sample_index(suspect.frames)
    culprit.operator = operator
    culprit.locals = dict(_numeric_locals(suspect, place))
    return culprit


def _may_be_victim(history: History, diagnosis: Diagnosis) -> bool:
    """Decides whether another thread or process of the job could be what an unexplained wait is for."""
    suspect, processes = diagnosis.suspect, history.processes
    has_peers = bool(processes.ranks()) or len(processes.trainers()) > 1
    if not suspect.is_users or diagnosis.awaits_ranks or has_peers or suspect.is_in(Tag.REMOTE_WAIT):
        return True
    chain = {thread.thread_history for thread in [suspect, *suspect.waiters]}
    others = [thread for thread in history.threads.of(suspect.process.pid) if thread not in chain]
    has_helpers = any(not roles.is_sidecar(child.info.command) for child in processes.children(suspect.process.pid))
    return has_helpers or any(users_depth(thread.last.frames) is not None for thread in others)


def _numeric_locals(suspect: Suspect, place: Frame | None) -> list[tuple[str, Number]]:
    """Puts the variables that do not change first, because they are what the thread is stuck on."""
    if place is None or not is_users(place.file):
        return []
    changing = changing_locals(suspect.motion.samples, suspect.motion.depth) if suspect.motion.loop else set()
    # py-spy reads without pausing, so a number that a running loop replaces may have been freed and its memory reused.
    unsafe = {name for name in changing if suspect.is_running and not _is_never_freed(place.numbers.get(name))}
    names = sorted((name for name in place.numbers if name not in unsafe), key=lambda name: name in changing)
    return [(name, place.numbers[name]) for name in names[:LOCALS_SHOWN]]


def _is_never_freed(value: Number | None) -> bool:
    return isinstance(value, int) and value in PYTHONS_SMALL_INTEGERS


def _sample_index(frames: tuple[Frame, ...]) -> int | None:
    """Returns the index of the dataset's sample that is being loaded."""
    for frame in reversed(frames):
        if has_tag(frame, Tag.LOADS_SAMPLE):
            for name, value in frame.numbers.items():
                if _INDEX_NAME.fullmatch(name) and isinstance(value, int):
                    return value
    return None


def _evidence(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    suspect, evidence = diagnosis.suspect, list(diagnosis.evidence)
    output_may_explain = diagnosis.cause in ("polling", "waiting_for_input", "blocked_io", "unknown")
    if output_may_explain and (printed := _printed_while_stalled(history)):
        evidence.append(f'The job printed: "{printed[:QUOTED_CHARACTERS]}".')
    if diagnosis.cause != "exit_hang":
        evidence += [f"{sentence(waiter.name)} is only waiting for it{waiter.at}." for waiter in suspect.waiters]
    if analysis.overview:
        own_rank = None if diagnosis.rank_diagnosis else history.processes.rank(suspect.process)
        if other_ranks := who_is_where(analysis.overview, but=own_rank):
            evidence.append(other_ranks)
    if names := _stuck_in_same_place(analysis, diagnosis):
        evidence.append(f"Also stuck at the same line: {words.listed(names)}.")
    return evidence


def _printed_while_stalled(history: History) -> str | None:
    """Returns the line printed since the last step that most likely explains the wait."""
    since = (history.progress.stepped_at or 0.0) + history.settings.sample_interval_s
    lines = [line for t, line in history.output.last_lines if t > since]
    best = [line for line in lines if _EXPLAINS_WAIT.search(line)] or lines
    return best[-1] if best else None


def _stuck_in_same_place(analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    suspect = diagnosis.suspect
    if not suspect.at:
        return []
    alike = [other.suspect for other in analysis.diagnoses if other.cause == diagnosis.cause and not other.awaits_ranks]
    return list(dict.fromkeys(other.name for other in alike if other is not suspect and other.at == suspect.at))


def _add_background(incident: Incident, history: History, diagnosis: Diagnosis) -> None:
    culprit, progress = incident.culprit, history.progress
    if culprit and culprit.sample_index is not None:
        incident.add_background(f"It is loading sample {culprit.sample_index} of the dataset.")
    callers = [where(frame) for frame in diagnosis.suspect.frames if is_users(frame.file)][:-1]
    if culprit and callers and not diagnosis.rank_diagnosis:
        line = "The waiting line" if diagnosis.saw_death else "This line"
        incident.add_background(f"{line} was called from: {' > '.join(callers[-CALLERS_SHOWN:])}.")
    if last_progress := progress.last_quote or progress.last_step:
        incident.add_background(f"The last progress was: {last_progress[:QUOTED_CHARACTERS]}")


def _advice(diagnosis: Diagnosis, culprit: Culprit | None, operator: str | None) -> list[str]:
    advice = list(diagnosis.advice)
    if operator == REGULAR_EXPRESSION:
        advice = ["The regular expression probably backtracks on this input. Remove nested repeats such as (a+)+."]
    if culprit and culprit.sample_index is not None and diagnosis.cause in ("busy_loop", "native_call", "unknown"):
        advice.insert(0, f"Run dataset[{culprit.sample_index}] on its own to reproduce this.")
    return advice


def _chain_of_waits(analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    """Returns who waits for whom, with the culprit last."""
    if diagnosis.blame is not Blame.GUILTY:
        return []
    suspect, death = diagnosis.suspect, diagnosis.death
    chain = [f"{thread.name}{thread.at}" for thread in reversed([suspect, *suspect.waiters])]
    if death and diagnosis.saw_death:
        chain.append(f"{death.name}, which has ended")
    rank_groups = analysis.overview.rank_groups if analysis.overview else []
    if rank_groups and rank_groups[0].rank_state.is_waiting:
        chain.insert(0, rank_groups[0].rank_set.name)
    return chain


def _ruled_out(history: History, analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    cause, ruled_out = diagnosis.cause, []
    stable_bytes = _stable_memory_bytes(history, diagnosis.suspect.process)
    if stable_bytes is not None and cause != "worker_died":
        ruled_out.append(f"memory (its RSS is stable at {words.size(stable_bytes)})")
    # State D is an uninterruptible sleep, which is how a thread waits for storage.
    states = {sample.thread.state for suspect in analysis.graph.awaited.values() for sample in suspect.motion.samples}
    if states.isdisjoint({"D", None}) and cause != "blocked_io":
        ruled_out.append("the disk (no I/O wait)")
    utilizations = {gpu.last.busy_percent for gpu in history.gpus.ours}
    if utilizations == {0} and cause not in ("gpu_wait", "unknown"):
        ruled_out.append("the GPU (idle at 0% utilization)")
    if cause in ("busy_loop", "native_call") and diagnosis.suspect.uses_cpu:
        ruled_out.append("a deadlock (it uses CPU)")
    return ruled_out


def _stable_memory_bytes(history: History, process: Process) -> int | None:
    """Returns the process's memory use, if that was stable in the second half of the stall and memory is not short."""
    second_half = (history.progress.last_at + history.now) / 2
    sizes = [usage.rss_bytes for t, usage in process.recent if t >= second_half]
    if not sizes or (history.available_bytes or 0) <= ENOUGH_MEMORY_BYTES:
        return None
    return sizes[-1] if max(sizes) - min(sizes) <= STABLE_MEMORY_SHARE * max(sizes) else None


def _add_unseen(
    incident: Incident, history: History, analysis: WaitAnalysis, diagnosis: Diagnosis, operator: str | None
) -> None:
    for line in dict.fromkeys(_major_gaps(analysis, diagnosis)):
        if len(incident.unseen) < UNSEEN_SHOWN:
            incident.add_major_unseen(line)
    incident.unseen = [*incident.unseen, *_minor_gaps(history, diagnosis, operator)][:UNSEEN_SHOWN]


def _major_gaps(analysis: WaitAnalysis, diagnosis: Diagnosis) -> list[str]:
    gaps = list(diagnosis.rank_diagnosis.unseen) if diagnosis.rank_diagnosis else []
    for suspect in analysis.graph.awaited.values():
        dump = suspect.thread_history.last.process
        if dump.no_stacks and not suspect.frames:
            fix = f". {dump.fix}" if dump.fix else ""
            gaps.append(f"the stacks of {suspect.name}: {dump.no_stacks}{fix}")
    if diagnosis.suspect.wait and diagnosis.suspect.wait.is_hidden:
        gaps.append("the system calls of its threads, and whether they wake: gVisor does not show them")
    place = diagnosis.suspect.place
    if place and place.code and place.code.edited:
        gaps.append(
            f"the source that is running: {place.file} was changed after the start, so the quoted line may be wrong"
        )
    return gaps


def _minor_gaps(history: History, diagnosis: Diagnosis, operator: str | None) -> list[str]:
    gaps, live, dumps = [], history.processes.live, history.threads.latest
    if diagnosis.cause == "native_call" and operator is None:
        if history.settings.stacks.native:
            gaps.append("the operator: no native stack showed it, and trainwatch pauses a job for one only once")
        else:
            gaps.append("the operator: stacks.native is false")
    if not_dumped := len(live.keys() - dumps.keys()):
        gaps.append(f"{not_dumped} of {len(live)} processes: not sampled, because no thread was seen waiting for them")
    if left_out := sum(dump.threads_left_out for dump in dumps.values()):
        gaps.append(f"{words.count(left_out, 'thread')}: left out, because a sampled thread has the same stack")
    if not history.progress.probe_counts and history.progress.stepped_at is None:
        gaps.append("steps: neither the probe nor the output showed a step, so only the stacks were used")
    return gaps
