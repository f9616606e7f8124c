"""Finds the process, the rank and the line of code in which a job crashed."""

import re

from trainwatch.detectors.crash.errors import root_error, signature_for
from trainwatch.detectors.crash.first_failure import Crash, is_secondhand
from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.launchers import torchrun
from trainwatch.ecosystem.libraries import torch
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.history import History
from trainwatch.model.incident import Culprit, Role
from trainwatch.model.stacks import Frame
from trainwatch.parse.failures import Failure
from trainwatch.parse.user_code import package_of, users_depth

# The same error differs between ranks in its numbers and sizes, and in details near its end.
_NUMBER_OR_SIZE = re.compile(r"[\d.]+( \wiB)?")
COMPARED_CHARS = 40


def find_culprit(history: History, crash: Crash, signal: int | None) -> Culprit | None:
    """Returns the culprit, or None if the cause lies outside this part of the job or nothing points to a process."""
    failure = crash.failure
    if not (failure or signal) or _has_outside_cause(history, crash, signal):
        return None
    frames = crash_frames(crash)
    rank = _failed_rank(history, crash)
    role = _role(crash, frames, rank)
    culprit = Culprit(history.started.host or None, _pid(history, failure, role, rank), role, rank)
    _add_users_line(history, culprit, frames)
    if failure:
        culprit.thread = failure.thread
        # Any thread may have noticed the error behind an abort, so the package on its stack is not blamed.
        if failure.form != "report":
            _add_package(history, culprit, frames)
    return culprit


def crash_frames(crash: Crash) -> list[Frame]:
    """Returns the stack of the crash, outermost frame first. One that passes through the user's code is preferred."""
    failure = crash.failure
    if failure is None:
        return []
    if failure.form == "report":
        # An abort message has no stack, but the dump that follows it has.
        dumps = [other for other in crash.others if other.form == "dump" and other.rank in (None, failure.rank)]
        return dumps[0].frames if dumps and failure.wraps else []
    root = root_error(failure)
    stacks = (link.frames for link in [root, *reversed(failure.chain)])
    return next((frames for frames in stacks if users_depth(frames) is not None), root.frames)


def ranks_with_same_error(crash: Crash) -> list[int]:
    """Returns the ranks that printed the first error. If there are several, none of them is the culprit."""
    if crash.failure is None:
        return []
    gist = _gist(crash.failure)
    return sorted({failure.rank for failure in crash.failures if failure.rank is not None and _gist(failure) == gist})


def _gist(failure: Failure) -> str:
    return _NUMBER_OR_SIZE.sub("", root_error(failure).error)[:COMPARED_CHARS]


def _has_outside_cause(history: History, crash: Crash, signal: int | None) -> bool:
    """Decides whether a scheduler, another rank or another node ended the job. Its processes here are then victims."""
    signature = signature_for(crash.failure)
    if signature and signature.role == "kill_reason":
        return True
    if signature and signature.role == "cascade" and not signal:
        return True
    is_distributed = bool(history.peers.world)
    if is_secondhand(crash):
        return crash.failure is not None or is_distributed
    return crash.terminated_by is not None and is_distributed


def _failed_rank(history: History, crash: Crash) -> int | None:
    """Returns the one rank that failed, going by the prefix of its error, the launcher's summary or its process."""
    if ranks := ranks_with_same_error(crash):
        return ranks[0] if len(ranks) == 1 else None
    blamed = _rank_blamed_by_launcher(crash)
    if blamed is not None and not _is_repeated(crash):
        return blamed
    return _rank_by_process(history, crash)


def _rank_blamed_by_launcher(crash: Crash) -> int | None:
    return next((other.rank for other in crash.others if other.summary == "first" and other.rank is not None), None)


def _is_repeated(crash: Crash) -> bool:
    """Decides whether another process died of the very same error. The launcher then blames whichever ended first."""
    first = crash.failure
    return first is not None and any(other.ends_program and other.error == first.error for other in crash.others)


def _rank_by_process(history: History, crash: Crash) -> int | None:
    """Returns the rank whose pid or number the error gives, the only rank here, or the only one that just ended."""
    pids = history.peers.pids
    text = crash.failure.text if crash.failure else ""
    named_pid = re.search(torchrun.RANK_PID, text)
    if named_pid and (process := history.processes.known(int(named_pid[1]))):
        return process.own_rank
    if len(pids) <= 1:
        return next(iter(pids), None)
    if spawned := re.search(torch.SPAWNED_RANK_IN_ERROR, text):
        local_rank = int(spawned[1])
        return sorted(pids)[local_rank] if local_rank < len(pids) else None
    return _only_rank_that_just_ended(history, crash)


def _only_rank_that_just_ended(history: History, crash: Crash) -> int | None:
    pids = history.peers.pids
    ended = [rank for rank, pid in pids.items() if pid not in history.processes.live]
    process = history.processes.known(pids[ended[0]]) if len(ended) == 1 else None
    if process is None:
        return None
    # A rank that had finished earlier did not print the error.
    printed_at = crash.first.t if crash.first else history.now
    return ended[0] if (process.died_at or 0.0) >= printed_at - history.settings.sample_interval_s else None


def _role(crash: Crash, frames: list[Frame], rank: int | None) -> Role:
    chain = crash.failure.chain if crash.failure else []
    if passes_through(frames, Tag.LOADER_WORKER) or any(torch.LOADER_WORKER_IN_ERROR in link.error for link in chain):
        return "dataloader_worker"
    if passes_through(frames, Tag.FORK) or any(link.process for link in chain):
        return "child"
    has_ranks = rank is not None or ranks_with_same_error(crash) or _rank_blamed_by_launcher(crash) is not None
    return "rank" if has_ranks else "main"


def _pid(history: History, failure: Failure | None, role: Role, rank: int | None) -> int | None:
    errors = " ".join(link.error for link in failure.chain) if failure else ""
    if named_pid := re.search(torch.PID_IN_ERROR, errors):
        return int(named_pid[1])
    if role == "main" or (role == "rank" and rank is not None):
        return history.processes.latest_trainer_pid(rank)
    return None


def _add_users_line(history: History, culprit: Culprit, frames: list[Frame]) -> None:
    depth = users_depth(frames)
    if depth is None:
        return
    frame = frames[depth]
    culprit.file = frame.file
    culprit.function = frame.name or "<module>"
    culprit.line = frame.line
    # A dump of faulthandler's shows no source, so the line was read from the file.
    from_file = history.crash_lines.get((frame.file, frame.line))
    culprit.source = frame.text or (from_file and from_file.text) or None


def _add_package(history: History, culprit: Culprit, frames: list[Frame]) -> None:
    """Adds the innermost installed package that the user's line calls."""
    for frame in reversed(frames[users_depth(frames) or 0 :]):
        from_file = history.crash_lines.get((frame.file, frame.line))
        if package := from_file.package if from_file else package_of(frame.file):
            culprit.package = package
            culprit.package_version = from_file.version if from_file else None
            return
