"""Names the most specific cause of a crash that the evidence supports."""

import re
from dataclasses import dataclass, field, replace

from trainwatch.detectors.crash import shortages
from trainwatch.detectors.crash.errors import (
    fitted_to_stack,
    is_abort_message,
    is_specific,
    named_signal,
    root_error,
    signature_for,
)
from trainwatch.detectors.crash.first_failure import SHELL_SIGNAL_BASE, Crash, may_hide_status
from trainwatch.ecosystem.gpus import nccl
from trainwatch.ecosystem.launchers import slurm
from trainwatch.ecosystem.signatures import ADVICE, ASK_WHO_SENT_SIGNAL, Priority, Signature
from trainwatch.ecosystem.startup_names import SLURM_STEP_DAEMON
from trainwatch.ecosystem.system.linux import ADVICE_BY_SIGNAL, OWN_FAULTS, SIGBUS, SIGKILL
from trainwatch.history.gauges import SHM
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Confidence
from trainwatch.model.kinds import CrashCause
from trainwatch.model.records import Resources
from trainwatch.parse.failures import Failure

# Linux numbers its standard signals from 1 to 31. See signal(7).
LAST_STANDARD_SIGNAL = 31
# Output can be read a little late, so a step may seem to follow the OOM kill that ended the job.
OOM_KILL_SLACK_S = 5.0
# Two measurements this close together count as taken at the same moment.
SAME_MOMENT_S = 0.1

_CHECK_COMPILED_PACKAGES = (
    "Check that the job's compiled packages were built for this Python and for each other. Check their input too."
)
_FIND_THE_KERNEL = "CUDA reports errors late. CUDA_LAUNCH_BLOCKING=1 shows the true line."
_CLOSE_BEFORE_EXIT = (
    "Check the job's results, which may be complete. Before the script ends, close everything that has threads in "
    "compiled code, such as a process group or a data stream."
)


@dataclass(frozen=True)
class Diagnosis:
    """The cause of a crash, with the evidence for it and the advice that goes with it."""

    cause: CrashCause
    advice: str
    signal: int | None = None
    confidence: Confidence = "high"
    meaning: str = ""  # This is a clause that explains a misleading error, or gives a scheduler's reason.
    evidence: list[str] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)
    signature: Signature | None = None  # The advice is for this known error.


def diagnose(history: History, crash: Crash) -> Diagnosis:
    """Returns the cause that a known error names, or else the one that the signal or the exception shows."""
    diagnosis = _diagnose(history, crash)
    if crash.failure and (last_error := re.search(nccl.LAST_ERROR, root_error(crash.failure).text, re.MULTILINE)):
        return replace(diagnosis, evidence=[*diagnosis.evidence, f'NCCL\'s last error was: "{last_error[1]}".'])
    return diagnosis


def _diagnose(history: History, crash: Crash) -> Diagnosis:
    signal = _fatal_signal(history, crash)
    signature = _known_error(crash)
    if signature and is_specific(signature):
        confidence: Confidence = "high" if signature.sure else "medium"
        from_text = Diagnosis(signature.cause, signature.advice, signal, confidence, signature.means)
        return _checked_against_measurements(history, from_text)
    if signature and signature.role == "cascade" and is_abort_message(crash.failure):
        return Diagnosis("exception", signature.advice, confidence="low", signature=signature)
    if signal in OWN_FAULTS:
        return _native_crash(history, crash.failure, signature, signal)
    if crash.terminated_by == SLURM_STEP_DAEMON:
        return Diagnosis("killed", slurm.SIGTERM_ADVICE, signal, meaning="Slurm sent SIGTERM")
    if signal == SIGKILL:
        return _sigkill(history)
    if signal:
        return Diagnosis("killed", ADVICE_BY_SIGNAL.get(signal, ASK_WHO_SENT_SIGNAL), signal)
    return _error_exit(history, crash.failure, signature)


def _known_error(crash: Crash) -> Signature | None:
    signature = signature_for(crash.failure)
    if signature is None or crash.failure is None:
        return None
    if signature.priority in (Priority.GPU_ERROR, Priority.GPU_LIBRARY_ERROR):
        # CUDA raises a kernel's failed assertion at some later call, so the stack says nothing about it.
        printed = (signature_for(other) for other in crash.others if other.form == "report")
        if assertion := next((known for known in printed if known and known.likely), None):
            return assertion._replace(advice=f"{assertion.advice} {_FIND_THE_KERNEL}")
    return fitted_to_stack(signature, crash.failure)


def _fatal_signal(history: History, crash: Crash) -> int | None:
    failure = crash.failure
    if failure and failure.form == "exception":
        return named_signal(failure)
    status = failure.status if failure else crash.status
    if not status:
        return None
    if status < 0:
        return -status
    signal = status - SHELL_SIGNAL_BASE
    if 1 <= signal <= LAST_STANDARD_SIGNAL and (failure or _may_pass_on_status(history)):
        return signal
    return None


def _may_pass_on_status(history: History) -> bool:
    """Decides whether the job's status may be a child's. A Python with no child chose its own, as in sys.exit(137)."""
    processes = history.processes
    has_children = any(process.pid != processes.root for process in [*processes.live.values(), *processes.dead])
    return has_children or may_hide_status(history) or processes.known(processes.root) is None


def _checked_against_measurements(history: History, from_text: Diagnosis) -> Diagnosis:
    """Confirms, corrects or rules out the shortage that an error's text suggests."""
    if from_text.cause == "fd_limit":
        shortage = shortages.out_of_descriptors(history)
    elif from_text.cause in ("shm_full", "disk_full"):
        shortage = shortages.out_of_space(history, suspects_shm=from_text.cause == "shm_full")
    else:
        return from_text
    if shortage:
        advice = from_text.advice if shortage.cause == from_text.cause else ADVICE[shortage.cause]
        return replace(from_text, cause=shortage.cause, advice=advice, confidence="high", evidence=[shortage.evidence])

    shm = next((space for space in shortages.fullest_spaces(history) if space.path == SHM), None)
    if shm and from_text.cause == "shm_full" and from_text.confidence != "high":
        return Diagnosis(
            "native_crash" if from_text.signal else "exception",
            "Check for a file that was truncated or changed while the job used it.",
            from_text.signal,
            from_text.confidence,
            ruled_out=[f"a full {SHM} ({words.size(shm.free_bytes)} was free)"],
        )
    return from_text


def _native_crash(history: History, failure: Failure | None, signature: Signature | None, signal: int) -> Diagnosis:
    # A write to a mapped file gives SIGBUS when its file system is full.
    if signal == SIGBUS and (shortage := shortages.out_of_space(history, suspects_shm=True)):
        return Diagnosis(shortage.cause, ADVICE[shortage.cause], signal, evidence=[shortage.evidence])
    if signal != SIGBUS and failure and failure.is_outside_python:
        evidence = "No thread was running Python code. That happens when the script has ended and Python shuts down."
        return Diagnosis("native_crash", _CLOSE_BEFORE_EXIT, signal, evidence=[evidence])
    if signature and signature.role == "root":
        confidence: Confidence = "high" if signature.sure else "medium"
        return Diagnosis("native_crash", signature.advice, signal, confidence, signature.means)
    return Diagnosis("native_crash", _CHECK_COMPILED_PACKAGES, signal)


def _sigkill(history: History) -> Diagnosis:
    """Decides from the kernel's count of OOM kills whether a SIGKILL was for lack of memory."""
    # The count names no victim, so only a kill at about the time of the job's end explains it.
    ending_since = max(history.progress.stepped_at or 0.0, history.now - history.settings.crash.window_s)
    killed_then = history.oom_killed_at is not None and history.oom_killed_at >= ending_since - OOM_KILL_SLACK_S
    latest = history.resources[-1] if history.resources else None
    if latest and latest.oom_kills is not None:
        if killed_then:
            return _oom_kill(latest)
        if not _predates_the_end(history, latest):
            advice = f"{ASK_WHO_SENT_SIGNAL} earlyoom and systemd-oomd also send SIGKILL when memory is low."
            ruled_out = "an OOM kill (the kernel counted none when the job ended)"
            return Diagnosis("killed", advice, SIGKILL, ruled_out=[ruled_out])
    advice = "Look for an out-of-memory kill in dmesg or in the scheduler's log (sacct -j JOB -o state,maxrss)."
    return Diagnosis("killed", advice, SIGKILL, evidence=["SIGKILL alone does not show whether memory ran out."])


def _predates_the_end(history: History, reading: Resources) -> bool:
    """Decides whether the job was still alive at a reading. Such a count of OOM kills rules nothing out."""
    alive_at = max((process.recent[-1][0] for process in history.processes.live.values()), default=0.0)
    return history.now - reading.t > SAME_MOMENT_S and reading.t < alive_at + SAME_MOMENT_S


def _oom_kill(reading: Resources) -> Diagnosis:
    if not reading.oom_kills_are_ours:
        scope = "on this machine"
    elif reading.memory_limit_bytes:
        scope = f"in the job's cgroup, whose memory limit is {words.size(reading.memory_limit_bytes)}"
    else:
        scope = "in the job's cgroup"
    evidence = f"When the job ended, the kernel counted an out-of-memory kill {scope}."
    # The machine's count also rises when another program is killed.
    confidence: Confidence = "high" if reading.oom_kills_are_ours else "medium"
    return Diagnosis("oom_kill", ADVICE["oom_kill"], SIGKILL, confidence, evidence=[evidence])


def _error_exit(history: History, failure: Failure | None, signature: Signature | None) -> Diagnosis:
    """Diagnoses a job that no signal ended, and whose error names no specific cause."""
    if failure is None or failure.form == "report" or (signature and signature.cause == "unknown"):
        advice = signature.advice if signature else "Read the end of the job's output. The full report includes it."
        return Diagnosis("unknown", advice, confidence="low")
    if shortage := shortages.shortage_behind(history, root_error(failure).error):
        # Nothing but the timing ties the shortage to the error.
        return Diagnosis(shortage.cause, ADVICE[shortage.cause], confidence="medium", evidence=[shortage.evidence])
    if signature:
        confidence: Confidence = "high" if signature.sure else "low"
        return Diagnosis("exception", signature.advice, None, confidence, signature.means, signature=signature)
    return Diagnosis("exception", "Fix the error, and start the job again.")
