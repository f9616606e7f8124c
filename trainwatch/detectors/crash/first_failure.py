"""Which of the failures in the output came first, and whether the job failed at all."""

from dataclasses import dataclass, field

from trainwatch.ecosystem.errors import signal_in, signature_of
from trainwatch.ecosystem.launchers import slurm, torchrun
from trainwatch.ecosystem.signatures import Signature
from trainwatch.ecosystem.startup_names import SHELLS
from trainwatch.ecosystem.system.linux import OWN_FAULTS, SIGBUS, SIGINT, SIGKILL, SIGSEGV, SIGTERM
from trainwatch.history.failures import SeenFailure
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.parse import commands
from trainwatch.parse.failures import Failure
from trainwatch.parse.user_code import users_depth

INTERRUPTED = (-2, 130)
READER_LEFT = (-13, 141)
NEAR_THE_END_LINES = 12


@dataclass
class Crash:
    status: int | None  # negative for a signal
    first: SeenFailure | None = None
    others: list[Failure] = field(default_factory=list)
    certain: bool = True  # that the job failed, and did not just print this
    silent_rank: Process | None = None  # it died first, and only the others printed anything
    is_under_slurm: bool = False  # then the reason for a TERM may be known on another node
    terminated_by: str | None = None  # whatever it printed after that is no cause
    last_words: list[list[str]] = field(default_factory=list)  # the last lines of each stream

    @property
    def failure(self) -> Failure | None:
        return self.first.failure if self.first else None


def telling_part(failure: Failure) -> Failure:
    """Of a chain, the exception that says what went wrong."""
    for each in failure.chain:
        signature = signature_of(each.text)
        is_specific = signature and signature.cause not in ("exception", "unknown")
        if is_specific or signal_in(each.text):
            return each
    while failure.origin and failure.wraps and users_depth(failure.origin.frames) is not None:
        failure = failure.origin
    return failure


def signature_for(failure: Failure) -> Signature | None:
    part = telling_part(failure)
    first_line, whole = signature_of(part.error), signature_of(part.text)
    # Some frameworks give the reason only further down.
    return whole if not first_line or (whole and whole.cause == "gpu_oom") else first_line


def find_crash(history: History, status: int | None) -> Crash | None:
    """`status` is None where it is not known: in a log, or while the job lingers."""
    unresolved = history.output.failures.unresolved
    if status in INTERRUPTED + READER_LEFT:
        return None
    confirmed = bool(status) or any(each.failure.form != "exception" for each in unresolved)
    counted = [each for each in unresolved if confirmed or _shows_failure(history, each, status)]
    if status == 0:
        if not may_hide_status(history):
            return None
        counted = [each for each in counted if each.failure.ends_program or each.failure.status]
    if not counted and not status:
        return None
    first = min(counted, key=lambda each: _precedence(history, each), default=None)
    crash = Crash(status, first, [each.failure for each in counted if each is not first])
    crash.certain = confirmed or (status is None and first is not None and first.failure.ends_program)
    crash.is_under_slurm = slurm.is_own_job_id(history.started.job_id)
    if first and _is_stale(history, first, status):
        crash.first, crash.others = None, []
    if status and history.terminated and _follows_termination(history, crash, history.terminated.t):
        return Crash(-SIGTERM, is_under_slurm=crash.is_under_slurm, terminated_by=history.terminated.sender)
    if crash.failure and _role(crash.failure) == "cascade" and is_secondhand(crash):
        crash = _of_silent_rank(history, crash) or crash
    return None if crash.failure and _is_no_fault(crash.failure, crash.others) else crash


def may_hide_status(history: History) -> bool:
    root = history.processes.known(history.processes.root)
    if root and root.info.command:
        return not root.info.python
    # A short job may be gone at the first sample, or a zombie, which shows no program.
    return commands.program(history.started.command) in SHELLS


def is_secondhand(crash: Crash) -> bool:
    """It says only that the job was told to end, or that some other rank failed or never came."""
    if crash.failure is None:
        return crash.status == -SIGTERM and crash.is_under_slurm
    signature, died_of = signature_for(crash.failure), signal_in(telling_part(crash.failure).text)
    return signature is not None and signature.is_about_peer and died_of in (None, SIGTERM)


def _of_silent_rank(history: History, crash: Crash) -> Crash | None:
    ranks = [each for each in history.processes.dead if history.peers.pids.get(each.own_rank or 0) == each.pid]
    ranks.sort(key=lambda each: each.died_at or 0.0)
    if not ranks or len(history.peers.pids) < 2 or any(each.died_at == ranks[0].died_at for each in ranks[1:]):
        return None
    first, printed = ranks[0], {each.rank for each in [crash.failure, *crash.others] if each}
    status = first.usage.wait_status
    if status and status & 0x7F in (SIGBUS, SIGKILL, SIGSEGV):  # these do not come of a broken connection
        return Crash(-(status & 0x7F), silent_rank=first)
    if history.peers.has_ranks_elsewhere or first.own_rank in printed or printed == {None}:
        return None
    return Crash(status >> 8 if status else None, silent_rank=first)


def _follows_termination(history: History, crash: Crash, at: float) -> bool:
    if (history.progress.stepped_at or 0.0) - at >= history.settings.crash.window_s:
        return False  # it trained on
    if crash.first is None or crash.failure is None:
        return crash.status is not None and -crash.status not in OWN_FAULTS
    only_reacts = is_secondhand(crash) or SIGTERM in (signal_in(crash.failure.text), -(crash.failure.status or 0))
    came_after = crash.first.t >= at - history.settings.sample_interval_s
    return only_reacts and came_after and _role(crash.failure) != "kill_reason"


def _shows_failure(history: History, seen_failure: SeenFailure, status: int | None) -> bool:
    """With nothing else to say that the job failed."""
    failure = seen_failure.failure
    if failure.ends_program or failure.thread or failure.process:
        return True
    if history.started.mode != "scan":
        return False
    signature = signature_for(failure)
    ran_out = signature is not None and signature.cause not in ("exception", "unknown")
    return (ran_out or len(history.output.streams) == 1) and _is_near_the_end(history, seen_failure, 1 + 9 * ran_out)


def _is_near_the_end(history: History, seen_failure: SeenFailure, leeway: int = 1) -> bool:
    stream = history.output.streams.get(seen_failure.source)
    return not seen_failure.steps_since and (
        stream is None or stream.lines - seen_failure.line <= NEAR_THE_END_LINES * leeway
    )


def _is_stale(history: History, seen_failure: SeenFailure, status: int | None) -> bool:
    """An exception that was caught does not explain a signal, or an exit long after it."""
    failure = seen_failure.failure
    if failure.form != "exception" or failure.thread or failure.process or history.started.mode == "scan":
        return False
    if status is not None and status < 0 and _role(failure) != "cascade":
        return not failure.ends_program or seen_failure.steps_since > 0
    return not failure.ends_program and not _is_near_the_end(history, seen_failure, 10)


def _role(failure: Failure) -> str:
    signature = signature_for(failure)
    return signature.role if signature else "root"


def _precedence(history: History, seen_failure: SeenFailure) -> tuple[int, bool]:
    """Among equals, the first to be printed wins."""
    failure, role = seen_failure.failure, _role(seen_failure.failure)
    died_of = signal_in(telling_part(failure).text) or -min(failure.status or 0, 0)
    if role == "kill_reason":
        signature = signature_for(failure)
        return (0 if signature and signature.cause == "oom_kill" else 1), False
    if failure.form == "report" and role == "root" and not failure.wraps:  # it only gives a status
        return (3 if died_of not in (0, SIGTERM) else 7), failure.summary is None
    if role == "cascade":
        return (2 if died_of not in (0, SIGTERM) else 6), torchrun.SUMMARY_ERROR in failure.error
    if role == "timeout":
        return 1 if failure.form == "report" else 2, False
    uncaught = (
        failure.form != "exception" or failure.ends_program or failure.thread or failure.process or failure.summary
    )
    if not uncaught:
        return 4, not _is_near_the_end(history, seen_failure, 10)
    return 1, failure.summary == "other"


def _is_no_fault(failure: Failure, others: list[Failure]) -> bool:
    """Ctrl-C, or `| head`."""
    if any(each.error.startswith("KeyboardInterrupt") or signal_in(each.text) == SIGINT for each in failure.chain):
        return True
    if _role(failure) == "cascade" and any("KeyboardInterrupt" in each.error for each in others):
        return True
    line = failure.frames[-1].text if failure.frames else ""
    prints = any(each in line for each in ("print(", "stdout", "stream.")) or not line
    return failure.error.startswith("BrokenPipeError") and prints and failure.rank is None
