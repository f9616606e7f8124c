"""The most specific cause that the evidence bears out."""

import re
from dataclasses import dataclass, field

from trainwatch.diagnosis.crash.first import OWN_FAULTS, SIGBUS, SIGKILL, Crash, signature_for, telling_part
from trainwatch.history.gauges import SHM
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Confidence
from trainwatch.model.records import Space
from trainwatch.parse.failures import signal_in
from trainwatch.parse.signatures import ADVICE

FULL_BELOW_BYTES = 1 << 20
FULL_BELOW_SHARE = 0.1  # of /dev/shm: the allocation that failed has been given back
SPARE_DESCRIPTORS = 0.05
SLACK_S = 5.0

_CLOSE_BEFORE_EXIT = (
    "Check its results: they may be complete. Before the script ends, finish and close whatever has threads in "
    "compiled code, such as a process group or a data stream."
)
_ABOUT_FILES = re.compile(
    r"(?i)OSError|IOError|I/O|(?<!th)(?<!al)(?<!sp)read(?!y)|(?<!over)load|socket|writ|sav|flush|open|creat|clos|file|stream|database"
)


@dataclass
class Cause:
    name: str
    advice: str
    signal: int | None = None
    confidence: Confidence = "high"
    means: str = ""
    evidence: list[str] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)


def cause_of(history: History, crash: Crash) -> Cause:
    failure, signal = crash.failure, _signal(crash)
    signature = signature_for(failure) if failure else None
    if signature and signature.cause not in ("exception", "unknown"):
        cause = Cause(
            signature.cause, signature.advice, signal, "high" if signature.sure else "medium", signature.means
        )
        return _checked(history, cause)
    if signal in OWN_FAULTS:
        advice = (
            "Check that the package was built for these versions of Python, NumPy and the framework, and its input."
        )
        cause = Cause("native_crash", signature.advice if signature and signature.role == "root" else advice, signal)
        if signal == SIGBUS:
            return _out_of_space(history, True, signal) or cause
        if failure and failure.is_outside_python:
            cause.advice = _CLOSE_BEFORE_EXIT
            cause.evidence = ["No thread was running Python code, as when the script has ended and Python shuts down."]
        return cause
    if crash.terminated_by == "slurmstepd":
        advice = "`sacct -j JOB -o state%30` says whether it was cancelled, was preempted or reached its time limit."
        return Cause("killed", advice, signal, means="Slurm sent it SIGTERM")
    if signal:
        return _killed(history, signal)
    if failure is None or failure.form == "report" or (signature and signature.cause == "unknown"):
        advice = signature.advice if signature else "The job's last lines, in the report, may say why."
        return Cause("unknown", advice, confidence="low")
    cause = Cause("exception", signature.advice if signature else "Fix the error at this line.")
    if signature and not signature.sure:
        cause.confidence = "low"
    if _is_about_files(telling_part(failure).error):
        return _out_of_descriptors(history) or _out_of_space(history, shm_was_given_back=False) or cause
    return cause


def _signal(crash: Crash) -> int | None:
    failure = crash.failure
    if failure and failure.form == "exception":
        return signal_in(telling_part(failure).text)
    status = failure.status if failure else crash.status
    if status and 128 < status <= 128 + 31:  # as a shell reports it
        return status - 128
    return -status if status and status < 0 else None


def _killed(history: History, signal: int) -> Cause:
    cause = Cause("killed", "Ask who sent it: a user, the scheduler, or a container's runtime.", signal)
    if signal != SIGKILL:
        return cause
    # The counter names no victim, so the kill must fall in with the job's end.
    quiet_since = max(history.progress.stepped_at or 0.0, history.now - history.settings.stall.after_s)
    killed_then = history.oom_killed_at is not None and history.oom_killed_at >= quiet_since - SLACK_S
    # A count from before the job's last sign of life rules nothing out.
    alive_at = max((each.recent[-1][0] for each in history.processes.live.values()), default=0.0)
    is_stale = (
        bool(history.resources)
        and history.now - history.resources[-1].t > 0.1
        and history.resources[-1].t < alive_at + 0.1
    )
    if not history.resources or history.resources[-1].oom_kills is None or (is_stale and not killed_then):
        cause.evidence = ["SIGKILL alone does not show whether it was for memory."]
        cause.advice = "Look for an out-of-memory kill in dmesg or the scheduler's log (sacct -j JOB -o state,maxrss)."
    elif not killed_then:
        cause.ruled_out = ["not memory: the kernel counted no out-of-memory kill"]
    else:
        last = history.resources[-1]
        limit = f", whose limit is {words.size(last.memory_limit_bytes)}" if last.memory_limit_bytes else ""
        scope = f"in the job's cgroup{limit}" if last.oom_kills_are_ours else "on this machine"
        cause = Cause("oom_kill", ADVICE["oom_kill"], signal, "high" if last.oom_kills_are_ours else "medium")
        cause.evidence = [f"At that moment the kernel counted an out-of-memory kill {scope}."]
    return cause


def _checked(history: History, cause: Cause) -> Cause:
    """The error's text against what was measured."""
    if cause.name == "fd_limit":
        measured = _out_of_descriptors(history)
    elif cause.name in ("shm_full", "disk_full"):
        measured = _out_of_space(history, shm_was_given_back=cause.name == "shm_full")
    else:
        return cause
    if measured:
        cause.name, cause.advice = measured.name, cause.advice if measured.name == cause.name else measured.advice
        cause.confidence, cause.evidence = "high", measured.evidence
    elif cause.confidence != "high" and cause.name == "shm_full":
        for shm in (each for each in _tightest(history) if each.path == SHM):
            cause.name = "native_crash" if cause.signal else "exception"
            cause.means, cause.advice = "", "Check for a file that was cut short or changed while the job used it."
            cause.ruled_out = [f"not {SHM}: {words.size(shm.free_bytes)} free"]
    return cause


def _is_about_files(error: str) -> bool:
    has_own_reason = re.match(
        r"FileNotFoundError|PermissionError|(?:Key|Value|Type|Name|Attribute|Assertion)Error", error
    )
    return bool(_ABOUT_FILES.search(error)) and not has_own_reason


def _out_of_descriptors(history: History) -> Cause | None:
    for each in history.resources:
        if each.open_files_limit and (each.open_files or 0) >= (1 - SPARE_DESCRIPTORS) * each.open_files_limit:
            evidence = f"A process had {each.open_files} files open, and its limit is {each.open_files_limit}."
            return Cause("fd_limit", ADVICE["fd_limit"], evidence=[evidence])
    return None


def _out_of_space(history: History, shm_was_given_back: bool, signal: int | None = None) -> Cause | None:
    for space in _tightest(history):
        name = "shm_full" if space.path == SHM else "disk_full"
        nearly = FULL_BELOW_SHARE * space.total_bytes if space.path == SHM and shm_was_given_back else 0
        if space.total_inodes and not space.free_inodes:
            return Cause(name, ADVICE[name], signal, evidence=[f"{space.path} had no inodes left: too many files."])
        if space.free_bytes < max(FULL_BELOW_BYTES, nearly):
            evidence = f"{space.path} had {words.size(space.free_bytes)} of {words.size(space.total_bytes)} free."
            return Cause(name, ADVICE[name], signal, evidence=[evidence])
    return None


def _tightest(history: History) -> list[Space]:
    """Each file system at its fullest in the last moments, as the job saw it."""
    spaces = sorted((space for each in history.resources for space in each.spaces), key=lambda each: -each.free_bytes)
    return sorted({space.path: space for space in spaces}.values(), key=lambda each: each.free_bytes)
