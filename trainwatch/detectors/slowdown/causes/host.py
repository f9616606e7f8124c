"""Checks whether the extra time is a wait for the host: for a CPU quota, for memory, for storage or for a core."""

from typing import NamedTuple

from trainwatch.detectors.slowdown.causes.diagnosis import EXPLAINS_FROM, MOSTLY, Blamed, SlowdownDiagnosis
from trainwatch.detectors.slowdown.causes.job import may_wait_for_workers
from trainwatch.detectors.slowdown.comparison import Change, Comparison, is_users_work
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.step_stats import TRAINER_RATES, WORKER_RATES, ProcessRates, StepStats

# Pressure that is measured for the whole machine counts only if the job itself has this many major page faults.
FAULTS_PER_S = 5
# The hypervisor can slow only a trainer that wants at least this share of a core.
CPU_BOUND_FROM = 0.3


class _Suspect(NamedTuple):
    """The trainers or their workers, with the words for them."""

    role: Blamed
    rates: ProcessRates
    subject: str


_TRAINER = _Suspect("trainer", TRAINER_RATES, "The training loop")
_WORKER = _Suspect("worker", WORKER_RATES, "The average worker")


def cpu_quota(history: History, comparison: Comparison) -> SlowdownDiagnosis | None:
    delays, throttled = history.resource_rates.delays, comparison.explained_by("throttled")
    if throttled < EXPLAINS_FROM or not (delays and delays.quota_cores):
        return None
    # If the job's own work grew, the quota is only the limit that it ran into.
    if max(comparison.explained_by("cpu"), comparison.explained_by("worker_cpu")) >= throttled:
        return None
    summary = f"the job is throttled by its cgroup's CPU quota of {delays.quota_cores:.3g} cores"
    evidence = f"The kernel throttles the job for {comparison.format_rise(comparison.per_step('throttled'))}."
    return SlowdownDiagnosis(
        "cpu_quota", summary, [evidence], f"Ask for more CPUs, or use fewer {_core_users(comparison)}."
    )


def memory_pressure(history: History, comparison: Comparison) -> SlowdownDiagnosis | None:
    if _waits_for_reclaim(history, comparison):
        lost = comparison.format_rise(comparison.per_step("memory"))
        evidence = [f"Reclaiming memory pages and reading them back takes {lost}."]
    elif (storage := io_wait(comparison)) and _reads_evicted_pages(comparison):
        refaulted = words.size(comparison.now.rates["refaulted"])
        evidence = [storage.evidence[0], f"The job reads {refaulted}/s of data that was in memory before."]
    else:
        return None
    if history.gauges.headrooms:
        _, memory = history.gauges.headrooms[-1]
        room, limit = words.size(memory.room_bytes), words.size(memory.limit_bytes)
        evidence.append(f"{room} of {limit} is left to cache the files that the job reads.")
    fewer_workers = "use fewer workers, " if comparison.has_workers else ""
    advice = f"Give the job more memory, {fewer_workers}or keep less data in memory."
    return SlowdownDiagnosis("memory_pressure", "the job is short of memory", evidence, advice)


def _waits_for_reclaim(history: History, comparison: Comparison) -> bool:
    delays, rates = history.resource_rates.delays, comparison.now.rates
    if delays is None or comparison.explained_by("memory") < EXPLAINS_FROM:
        return False
    return delays.memory_is_ours or max(rates.get("faults", 0), rates.get("worker_faults", 0)) >= FAULTS_PER_S


def _reads_evicted_pages(comparison: Comparison) -> bool:
    """A dataset that never fitted in memory is read again too, but no more of it in each step than before."""
    read = Change(_bytes_read_per_step(comparison.before), _bytes_read_per_step(comparison.now))
    refaulted = comparison.per_step("refaulted")
    has_doubled = read.now > 2 * read.before
    return refaulted is not None and has_doubled and refaulted.rise >= MOSTLY * read.rise


def _bytes_read_per_step(stats: StepStats) -> float:
    return (stats.rates.get("read", 0) + stats.rates.get("worker_read", 0)) * stats.step_s


def io_wait(comparison: Comparison) -> SlowdownDiagnosis | None:
    for suspect in _suspects(comparison):
        if comparison.explained_by(suspect.rates.in_disk_wait) >= EXPLAINS_FROM:
            return _io_wait_of(comparison, suspect)
    return None


def _io_wait_of(comparison: Comparison, suspect: _Suspect) -> SlowdownDiagnosis:
    waited = comparison.format_rise(comparison.per_step(suspect.rates.in_disk_wait))
    evidence = [
        f"{suspect.subject} is in uninterruptible sleep for {waited}. "
        "That is usually a wait for a disk or a network file system."
    ]
    if read := comparison.now.rates.get(suspect.rates.read):
        read_before = comparison.before.rates.get(suspect.rates.read)
        baseline = "" if read_before is None else f" (baseline {words.size(read_before)}/s)"
        evidence.append(f"{suspect.subject} reads {words.size(read)}/s{baseline}.")
    advice = "Check what else uses that storage (iostat -x), or move the files to a faster, local disk."
    diagnosis = SlowdownDiagnosis("io_wait", "the job waits for storage", evidence, advice)
    if functions := comparison.functions(is_users_work, in_worker=suspect is _WORKER):
        diagnosis.hotspot, diagnosis.blames = functions[0].hotspot, suspect.role
    return diagnosis


def cpu_contention(comparison: Comparison) -> SlowdownDiagnosis | None:
    for suspect in _suspects(comparison):
        queued = comparison.explained_by(suspect.rates.queued)
        if queued >= max(EXPLAINS_FROM, comparison.explained_by(suspect.rates.cpu)):
            waited = comparison.format_rise(comparison.per_step(suspect.rates.queued))
            evidence = f"{suspect.subject} waits for a free CPU core: {waited}."
            advice = f"Check what uses the cores (top). If it is the job itself, use fewer {_core_users(comparison)}."
            return SlowdownDiagnosis("cpu_contention", "the job waits for a CPU core", [evidence], advice)
    return None


def stolen_cpu(comparison: Comparison) -> SlowdownDiagnosis | None:
    before, now = comparison.before.rates.get("stolen", 0.0), comparison.now.rates.get("stolen", 0.0)
    lost_share = comparison.extra_s / comparison.now.step_s
    if now - before < EXPLAINS_FROM * lost_share or comparison.now.rates.get("cpu", 0) <= CPU_BOUND_FROM:
        return None
    evidence = f"The hypervisor takes {now:.0%} of this machine's CPU time (steal time), up from {before:.0%}."
    advice = "Move the job to dedicated cores. On a burstable instance, check whether the CPU credits are used up."
    return SlowdownDiagnosis(
        "cpu_contention", "other virtual machines use this machine's cores", [evidence], advice, "medium"
    )


def _suspects(comparison: Comparison) -> list[_Suspect]:
    """A slow worker matters only if the training loop waits for it."""
    return [_TRAINER, _WORKER] if may_wait_for_workers(comparison) else [_TRAINER]


def _core_users(comparison: Comparison) -> str:
    return "workers and threads (OMP_NUM_THREADS)" if comparison.has_workers else "threads (OMP_NUM_THREADS)"
