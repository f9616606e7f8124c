"""Writes the incident for a crash."""

import re

from trainwatch.cluster import waiting
from trainwatch.detectors.context import advice_on_workers, position, with_context
from trainwatch.detectors.crash import last_output
from trainwatch.detectors.crash.cause import Cause, cause_of
from trainwatch.detectors.crash.first_failure import Crash, is_secondhand, signature_for, telling_part
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.launchers import torchrun
from trainwatch.ecosystem.libraries import torch
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, ThreadStack
from trainwatch.model.peers import Silence
from trainwatch.model.stacks import Frame
from trainwatch.parse.failures import Failure
from trainwatch.parse.user_code import package_of, users_depth, where

_RAN_OUT = {
    "gpu_oom": "ran out of GPU memory",
    "shm_full": "ran out of shared memory (/dev/shm)",
    "disk_full": "ran out of disk space",
    "fd_limit": "ran out of file descriptors",
    "oom_kill": "was killed for lack of memory",
}


def write_incident(history: History, crash: Crash) -> Incident:
    signature = signature_for(crash.failure) if crash.failure else None
    if is_secondhand(crash) and (lost := history.lost_node()):
        incident = _node_lost(crash, lost)
    elif crash.silent_rank:
        incident = _rank_died(history, crash, crash.silent_rank)
    elif signature and signature.role == "timeout":
        incident = _timed_out(crash, signature.advice)
    else:
        incident = _crashed(history, crash)
    incident.is_secondhand = is_secondhand(crash) and incident.culprit is None
    if crash.terminated_by is not None and history.peers.has_ranks_elsewhere and not crash.is_under_slurm:
        ranks = words.spans(history.peers.pids)
        incident.evidence.insert(
            0, f"The signal came on {history.started.host}, for rank {ranks}; others may have had it too."
        )
    last = history.output.losses.position
    if reached := position(last.step, last.epoch):
        incident.evidence.append(f"The last progress was: {reached}")
    return with_context(history, incident, crash.first.t if crash.first else None)


def _crashed(history: History, crash: Crash) -> Incident:
    cause, failure = cause_of(history, crash), crash.failure
    frames, alike = _frames(crash), _ranks_alike(crash)
    culprit = _culprit(history, crash, cause, frames, alike)
    subject = _subject(crash, culprit, alike)
    if culprit and culprit.rank is not None:
        subject += history.processes.where
    incident = Incident(
        kind="crash",
        cause=cause.name,
        confidence="medium" if cause.confidence == "high" and not crash.certain else cause.confidence,
        headline=f"{subject} {_what(history, crash, cause, culprit)}",
        culprit=culprit,
        evidence=[*cause.evidence, *_evidence(history, crash, cause, alike)],
        ruled_out=cause.ruled_out,
        advice=_advice(history, crash, cause),
    )
    if frames:
        lines = [f"{each.file}:{each.line} in {each.name}" for each in reversed(frames)]
        incident.stacks = [ThreadStack([subject], "failed", lines)]
    elif cause.name == "native_crash" and failure and failure.form == "dump":
        incident.unseen.append("the line of the crash: Python's dump shows none")
    elif cause.name == "native_crash":
        fix = "PYTHONFAULTHANDLER=1 prints it" + ("" if history.started.probe else ", as does `trainwatch run`")
        incident.unseen.append(f"the stacks of the crash: none was seen. {fix}")
    if failure and not crash.certain:
        incident.unseen.append("whether the job caught this: nothing else says that it failed, but no step follows")
    return incident


def _node_lost(crash: Crash, lost: Silence) -> Incident:
    rank_set = lost.rank_set
    headline = f"{lost.subject} was lost, with {rank_set.name}"
    incident = Incident(kind="crash", cause="killed", confidence="medium", headline=headline)
    incident.culprit, incident.advice = waiting.culprit_of(rank_set), [waiting.advice_on(lost)]
    incident.evidence = [
        "Its watcher stopped writing when the job stopped, and left no word: it was killed or cut off."
    ]
    if crash.failure:
        incident.evidence.append(f'The other ranks only failed with "{telling_part(crash.failure).error[:200]}".')
    return incident


def _rank_died(history: History, crash: Crash, process: Process) -> Incident:
    cause, culprit = cause_of(history, crash), Culprit(history.started.host, process.pid, "rank", process.own_rank)
    what = _what(history, crash, cause, culprit) if crash.status else "ended first, for a reason that is not known"
    incident = Incident(
        kind="crash", cause=cause.name, confidence=cause.confidence, headline=f"Rank {culprit.rank} {what}"
    )
    incident.evidence = [*cause.evidence, "It was the first rank here to end, and others report a lost peer."]
    incident.culprit, incident.ruled_out, incident.advice = culprit, cause.ruled_out, _advice(history, crash, cause)
    return incident


def _advice(history: History, crash: Crash, cause: Cause) -> list[str]:
    signature = signature_for(crash.failure) if crash.failure else None
    lacks_memory = cause.name in ("oom_kill", "shm_full") or (signature is not None and signature.is_about_memory)
    return [cause.advice, *advice_on_workers(history)] if lacks_memory else [cause.advice]


def _frames(crash: Crash) -> list[Frame]:
    if crash.failure is None:
        return []
    failure = crash.failure
    if failure.form == "report":  # the abort that follows has the stack
        dumps = [each for each in crash.others if each.form == "dump" and each.rank in (None, failure.rank)]
        return dumps[0].frames if dumps and failure.wraps else []
    parts = [telling_part(failure), *reversed(failure.chain)]
    return next((each.frames for each in parts if users_depth(each.frames) is not None), parts[0].frames)


def _ranks_alike(crash: Crash) -> list[int]:
    """Those that failed in the same way. If there are several, none of them is the culprit."""

    def kind(failure: Failure) -> str:
        return re.sub(r"[\d.]+( \wiB)?", "", telling_part(failure).error)[:40]

    first = crash.failure
    return sorted(
        {
            each.rank
            for each in [first, *crash.others]
            if first and each and each.rank is not None and kind(each) == kind(first)
        }
    )


def _culprit(history: History, crash: Crash, cause: Cause, frames: list[Frame], alike: list[int]) -> Culprit | None:
    failure = crash.failure
    signature = signature_for(failure) if failure else None
    if signature and (signature.role == "kill_reason" or (signature.role == "cascade" and not cause.signal)):
        return None
    if (is_secondhand(crash) and failure) or (
        history.peers.world and (is_secondhand(crash) or crash.terminated_by is not None)
    ):
        return None
    chain = failure.chain if failure else []
    rank = alike[0] if len(alike) == 1 else None
    named_first = [each.rank for each in crash.others if each.summary == "first" and each.rank is not None]
    if (
        not alike
        and named_first
        and sum(each.ends_program and each.error == chain[-1].error for each in crash.others) == 0
    ):
        rank = named_first[0]
    if rank is None and not alike:
        rank = _rank_by_process(history, crash)
    is_rank = alike or named_first or rank is not None
    culprit = Culprit(history.started.host or None, rank=rank, role="rank" if is_rank else "main")
    in_worker = passes_through(frames, Tag.LOADER_WORKER) or any(
        torch.LOADER_WORKER_IN_ERROR in each.error for each in chain
    )
    if in_worker:
        culprit.role = "dataloader_worker"
    elif any(each.process for each in chain) or passes_through(frames, Tag.FORK):
        culprit.role = "child"
    culprit.thread = failure.thread if failure else None
    if pid := re.search(torch.PID_IN_ERROR, " ".join(each.error for each in chain)):
        culprit.pid = int(pid[1])
    elif culprit.role == "main" or (culprit.role == "rank" and rank is not None):
        culprit.pid = history.processes.latest_trainer_pid(rank)
    _place(history, culprit, frames)
    if failure and failure.form == "report":
        culprit.package = culprit.package_version = None
    return culprit if frames or failure or cause.signal else None


def _rank_by_process(history: History, crash: Crash) -> int | None:
    """Where the output names none: the only rank here, the one whose pid is given, or the only one that ended then."""
    pids, text = history.peers.pids, crash.failure.text if crash.failure else ""
    named = re.search(torchrun.RANK_PID, text)
    if named and (process := history.processes.known(int(named[1]))):
        return process.own_rank
    if len(pids) <= 1:
        return next(iter(pids), None)
    if spawned := re.search(torch.SPAWNED_RANK_IN_ERROR, text):
        return next(iter(sorted(pids)[int(spawned[1]) :]), None)
    ended = [rank for rank, pid in pids.items() if pid not in history.processes.live]
    process = history.processes.known(pids[ended[0]]) if len(ended) == 1 else None
    # One that had finished earlier did not print this.
    printed_at = (crash.first.t if crash.first else history.now) - history.settings.sample_interval_s
    return ended[0] if process and (process.died_at or 0.0) >= printed_at else None


def _place(history: History, culprit: Culprit, frames: list[Frame]) -> None:
    depth = users_depth(frames)
    if depth is not None:
        frame = frames[depth]
        culprit.file, culprit.function, culprit.line = frame.file, frame.name or "<module>", frame.line
        read = history.crash_lines.get((frame.file, frame.line))
        culprit.source = frame.text or (read and read.text) or None
    for frame in reversed(frames[depth or 0 :]):
        read = history.crash_lines.get((frame.file, frame.line))
        if package := read.package if read else package_of(frame.file):
            culprit.package, culprit.package_version = package, read.version if read else None
            return


def _subject(crash: Crash, culprit: Culprit | None, alike: list[int]) -> str:
    if culprit is None:
        return "The job"
    of_rank = "" if culprit.rank is None else f" of rank {culprit.rank}"
    if culprit.role == "dataloader_worker":
        number = (
            next((each.loader_worker for each in crash.failure.chain if each.loader_worker is not None), None)
            if crash.failure
            else None
        )
        return f"{'A DataLoader worker' if number is None else f'DataLoader worker {number}'}{of_rank}"
    if culprit.thread or culprit.role == "child":
        return f"Thread {culprit.thread}{of_rank}" if culprit.thread else f"A worker process{of_rank}"
    return f"{len(alike)} ranks" if len(alike) > 1 else f"Rank {culprit.rank}" if of_rank else "The job"


def _what(history: History, crash: Crash, cause: Cause, culprit: Culprit | None) -> str:
    if cause.name in _RAN_OUT:
        return ("" if cause.confidence == "high" else "probably ") + _RAN_OUT[cause.name]
    if cause.name == "native_crash" and crash.failure and crash.failure.form == "report" and crash.failure.wraps:
        return f"was aborted by {crash.failure.error[:200]}"  # any thread may have noticed it, so no package is blamed
    if cause.name == "native_crash":
        package = " ".join(filter(None, [culprit.package, culprit.package_version])) if culprit else ""
        # Only the Python call is seen, not the instruction that faulted.
        return f"crashed with {words.signal_name(cause.signal or 0)}" + (f" in a call to {package}" if package else "")
    if cause.name == "killed":
        return f"was ended by the scheduler: {cause.means}" if cause.means else words.ending(-(cause.signal or 0))
    if cause.name == "exception" and crash.failure:
        return f"failed with {telling_part(crash.failure).error[:200]}"
    status = crash.status or (crash.failure.status if crash.failure else None)
    ending = words.ending(status) if status else "failed"
    message = _error_message(history, crash, cause)
    return f'{ending}, after printing "{message}"' if message else ending


def _error_message(history: History, crash: Crash, cause: Cause) -> str | None:
    """A message that names no rank cannot be put down to the one that ended first."""
    if cause.name != "unknown" or crash.silent_rank:
        return None
    message = last_output.error_message(history, crash.last_words)
    return None if message and crash.failure and crash.failure.error in message else message


def _evidence(history: History, crash: Crash, cause: Cause, alike: list[int]) -> list[str]:
    failure = crash.failure
    if failure is None:
        evidence = last_output.evidence(history, crash.last_words, _error_message(history, crash, cause))
        evidence = evidence or ["That line was its last."]
        if cause.signal and crash.status and crash.status > 0:
            evidence.append(f"Its status was {crash.status}, which is how a shell reports that signal.")
        return evidence
    part, evidence = telling_part(failure), []
    if part.form == "dump":
        if part.frames:
            evidence.append(f"{part.error} in a thread, whose innermost Python call was {where(part.frames[-1])}.")
        elif not part.is_outside_python:
            evidence.append(f'Python said: "{part.error[:500]}".')
    elif (cause.name != "exception" and not (part.form == "report" and part.wraps)) or len(part.error) > 200:
        evidence.append(f'It said: "{part.error[:500]}".')
    if cause.means and cause.name != "killed":
        evidence.append(f"{cause.means[0].upper()}{cause.means[1:]}.")
    if part.error.endswith(":") and part.detail:
        evidence.append(" ".join(part.detail)[:500])
    if part is not failure and "Caught " not in failure.error and failure.error != part.error:
        evidence.append(f'That led to "{failure.error[:200]}".')
    elif part.origin:
        evidence.append(f'It came while handling "{part.origin.error[:200]}".')
    if len(alike) > 1:
        evidence.append(f"Ranks {words.spans(alike)} failed in the same way, so none of them is named.")
    return evidence + _other_ranks(crash, alike) if alike else evidence


def _other_ranks(crash: Crash, alike: list[int]) -> list[str]:
    """Only an error about a lost peer is known to follow from another rank's."""
    followers, independent = set(), set()
    for each in crash.others:
        if each.rank is not None and each.rank not in alike and each.form == "exception":
            signature = signature_for(each)
            if signature and signature.is_about_peer:
                followers.add(each.rank)
            else:
                independent.add(each.rank)
    evidence = []
    if followers := followers - independent:
        evidence.append(f"The errors of {_ranks(followers)} say only that a peer was lost.")
    if independent:
        evidence.append(f"Another error, which may have a cause of its own, came from {_ranks(independent)}.")
    return evidence


def _ranks(numbers: set[int]) -> str:
    return f"{'ranks' if len(numbers) > 1 else 'rank'} {words.spans(numbers)}"


def _timed_out(crash: Crash, advice: str) -> Incident:
    """The rank that reports a timeout is the one that waited."""
    assert crash.failure is not None
    timeouts = [each for each in [crash.failure, *crash.others] if (s := signature_for(each)) and s.role == "timeout"]
    waited = sorted({each.rank for each in timeouts if each.rank is not None})
    text = telling_part(crash.failure).error
    operation = re.search(torch.TIMED_OUT_OPERATION, text)
    limit = re.search(torch.TIMEOUT_MS, text)
    headline = f"A collective{f' ({operation[1]})' if operation else ''} timed out"
    headline += f" after {words.duration(int(limit[1] or limit[2]) / 1000)}" if limit else ""
    incident = Incident(kind="stall", cause="unknown", confidence="medium", headline=headline)
    if waited:
        incident.evidence.append(
            f"Rank{'s' * (len(waited) > 1)} {words.spans(waited)} only waited, whatever the launcher says."
        )
    if missing := re.search(torch.MISSING_RANK, text):
        incident.culprit = Culprit(role="rank", rank=int(missing[1]))
    incident.evidence.append(f'It said: "{text[:400]}".')
    incident.advice, incident.unseen = [advice], ["where the other ranks were: a timeout leaves no stack of them"]
    return incident
