"""The most specific cause that the evidence bears out."""

import re
from dataclasses import dataclass, field

from trainwatch.detectors.crash.first_failure import Crash, may_hide_status, signature_for, telling_part
from trainwatch.ecosystem.errors import signal_in
from trainwatch.ecosystem.launchers import slurm
from trainwatch.ecosystem.signatures import ADVICE, ASK_WHO_SENT_SIGNAL
from trainwatch.ecosystem.startup_names import SLURM_STEP_DAEMON
from trainwatch.ecosystem.system.linux import ADVICE_BY_SIGNAL, OWN_FAULTS, SIGBUS, SIGKILL
from trainwatch.history.gauges import SHM
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Confidence
from trainwatch.model.kinds import CrashCause
from trainwatch.model.records import Space

FULL_BELOW_BYTES = 1 << 20
FULL_BELOW_SHARE = 0.1  # of /dev/shm: the allocation that failed has been given back
SPARE_DESCRIPTORS = 0.05
SLACK_S = 5.0

_CLOSE_BEFORE_EXIT = (
    "Check its results: they may be complete. Before the script ends, finish and close whatever has threads in "
    "compiled code, such as a process group or a data stream."
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OF_ANY_FILE_ERROR = {"os", "io", "file", "files", "database"}
_OF_WRITING = _OF_ANY_FILE_ERROR | set("write writes writer writing written imwrite save saved saving flush".split())
_OF_OPENING = _OF_ANY_FILE_ERROR | set("open opened opening read reading imread socket pipe".split())
_HAS_OWN_REASON = re.compile(
    r"(?:FileNotFound|FileExists|Permission|IsADirectory|NotADirectory|Key|Value|Type|Name|Attribute|Assertion)Error"
)


@dataclass
class Cause:
    name: CrashCause
    advice: str
    signal: int | None = None
    confidence: Confidence = "high"
    means: str = ""
    evidence: list[str] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)


def cause_of(history: History, crash: Crash) -> Cause:
    failure, signal = crash.failure, _signal(history, crash)
    signature = signature_for(failure) if failure else None
    if signature and signature.cause not in ("exception", "unknown"):
        cause = Cause(
            signature.cause, signature.advice, signal, "high" if signature.sure else "medium", signature.means
        )
        return _checked(history, cause)
    if signal in OWN_FAULTS:
        advice = "Check that its compiled packages were built for this Python and for each other, and their input."
        cause = Cause("native_crash", signature.advice if signature and signature.role == "root" else advice, signal)
        if signal == SIGBUS:
            return _out_of_space(history, True, signal) or cause
        if failure and failure.is_outside_python:
            cause.advice = _CLOSE_BEFORE_EXIT
            cause.evidence = ["No thread was running Python code, as when the script has ended and Python shuts down."]
        return cause
    if crash.terminated_by == SLURM_STEP_DAEMON:
        return Cause("killed", slurm.SIGTERM_ADVICE, signal, means="Slurm sent it SIGTERM")
    if signal:
        return _killed(history, signal)
    if failure is None or failure.form == "report" or (signature and signature.cause == "unknown"):
        advice = signature.advice if signature else "Read the end of its output, which the report has too."
        return Cause("unknown", advice, confidence="low")
    cause = Cause("exception", signature.advice if signature else "Fix the error that it names.")
    if signature and not signature.sure:
        cause.confidence = "low"
    return _shortage_behind(history, telling_part(failure).error) or cause


def _signal(history: History, crash: Crash) -> int | None:
    failure = crash.failure
    if failure and failure.form == "exception":
        return signal_in(telling_part(failure).text)
    status = failure.status if failure else crash.status
    if status and 128 < status <= 128 + 31 and (failure or _may_pass_on_status(history)):
        return status - 128  # That is how a shell reports a signal.
    return -status if status and status < 0 else None


def _may_pass_on_status(history: History) -> bool:
    """A Python that never had a child chose its own status, as with sys.exit(137)."""
    processes = history.processes
    has_children = any(each.pid != processes.root for each in [*processes.live.values(), *processes.dead])
    return has_children or may_hide_status(history) or processes.known(processes.root) is None


def _killed(history: History, signal: int) -> Cause:
    advice = ADVICE_BY_SIGNAL.get(signal, ASK_WHO_SENT_SIGNAL)
    cause = Cause("killed", advice, signal)
    if signal != SIGKILL:
        return cause
    # The counter names no victim, so the kill must fall in with the job's end.
    quiet_since = max(history.progress.stepped_at or 0.0, history.now - history.settings.crash.window_s)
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
        cause.ruled_out = ["not the kernel's out-of-memory killer: it counted no kill as the job ended"]
        cause.advice += " earlyoom and systemd-oomd send it too, when memory is short."
    else:
        last = history.resources[-1]
        limit = f", whose limit is {words.size(last.memory_limit_bytes)}" if last.memory_limit_bytes else ""
        scope = f"in the job's cgroup{limit}" if last.oom_kills_are_ours else "on this machine"
        cause = Cause("oom_kill", ADVICE["oom_kill"], signal, "high" if last.oom_kills_are_ours else "medium")
        cause.evidence = [f"As the job ended, the kernel counted an out-of-memory kill {scope}."]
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


def _shortage_behind(history: History, error: str) -> Cause | None:
    """Many libraries say only that a file could not be opened or written. Nothing but the timing ties the two."""
    if _HAS_OWN_REASON.match(error):
        return None
    # Whole words are compared, so that "thread" is not "read", and "profile" is not "file".
    its_words = {word.lower() for word in _WORD.findall(error.replace("I/O", "IO"))}
    cause = _out_of_descriptors(history) if its_words & _OF_OPENING else None
    if cause is None and its_words & _OF_WRITING:
        cause = _out_of_space(history, shm_was_given_back=False)
    if cause:
        cause.confidence = "medium"
    return cause


def _out_of_descriptors(history: History) -> Cause | None:
    counts = [(each.open_files, each.open_files_limit) for each in history.resources]
    if history.gauges.latest:  # It has every process, where `resources` has a few at a time.
        counts += [(each.files, each.files_limit) for each in history.gauges.latest.processes]
    for count, limit in counts:
        if count and limit and count >= (1 - SPARE_DESCRIPTORS) * limit:
            evidence = f"A process had {count} files open, and its limit is {limit}."
            return Cause("fd_limit", ADVICE["fd_limit"], evidence=[evidence])
    return None


def _out_of_space(history: History, shm_was_given_back: bool, signal: int | None = None) -> Cause | None:
    for space in _tightest(history):
        name: CrashCause = "shm_full" if space.path == SHM else "disk_full"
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
