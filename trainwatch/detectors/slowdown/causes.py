"""Each cause of a slowdown must account for a good part of the extra time. KINDS says which of those wins."""

import math
from dataclasses import dataclass, field

from trainwatch.detectors.slowdown.comparison import Comparison, function_of, waits_for_batches, waits_for_ranks, works
from trainwatch.ecosystem.gpus.nvidia import HEAT_ADVICE, POWER_ADVICE
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Confidence
from trainwatch.model.kinds import KINDS, SlowdownCause
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import GpuState, Hotspot
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import is_standard, where

ACCOUNTS_FROM = 0.4  # of the extra time
BUSY_FROM_PERCENT = 50
NEIGHBOUR_FROM_PERCENT = 10
MOSTLY = 0.5
FAULTS_PER_S = 5


@dataclass
class Cause:
    name: SlowdownCause
    because: str  # ends the headline
    why: list[str]
    advice: str
    confidence: Confidence = "high"
    gpu: GpuState | None = None
    hotspot: Hotspot | None = None
    blames: str | None = None  # "lead" or "worker"
    unseen: list[str] = field(default_factory=list)
    is_secondhand: bool = False

    @property
    def place(self) -> Frame | None:
        return self.hotspot.place if self.hotspot else None


def cause_of(history: History, change: Comparison) -> Cause:
    finders = (_neighbour, _quota, _memory, _storage, _cores, _batches, _other_ranks, _work_on_the_gpu)
    found = [cause for before, now in change.gpus() if (cause := _clocks(change, before, now))]
    found += [cause for find in finders if (cause := find(history, change))]
    if any(each.name == "unknown" for each in found):
        # The time is lost on a GPU or to another rank, and the job's code only waits for that.
        found = [each for each in found if each.name != "code"]
    elif cause := _code(history, change):
        found.append(cause)
    if found:
        return min(found, key=lambda each: KINDS["slowdown"].causes.index(each.name))
    advice = "Profile it while it is slow (py-spy top --pid PID), and check what changed at that time."
    return Cause("unknown", "", ["Nothing that was measured accounts for the extra time."], advice, "low")


def rose(change: Comparison, pair: tuple[float, float] | None) -> str:
    before, now = (change.in_words(each) for each in pair or (0.0, 0.0))
    return f"{now} {words.each(change.now.unit)}, up from {before}"


def _profiled(change: Comparison, pair: tuple[float, float], has_baseline: bool) -> str:
    """With no profile from before, the time that it took then is not 0 but unknown."""
    return rose(change, pair) if has_baseline else f"{change.in_words(pair[1])} {words.each(change.now.unit)}"


def _has_workers(change: Comparison) -> bool:
    return "worker_cpu" in change.now.rates


def _who_needs_cores(change: Comparison) -> str:
    return f"{'workers and ' if _has_workers(change) else ''}threads (OMP_NUM_THREADS)"


def _clocks(change: Comparison, before: GpuState, now: GpuState) -> Cause | None:
    slower = math.log(change.now.step_s / change.before.step_s)
    is_busy = now.busy_percent is None or now.busy_percent >= max(BUSY_FROM_PERCENT, 0.8 * (before.busy_percent or 0))
    if not (is_busy and before.clock_mhz and now.clock_mhz):
        return None
    if math.log(before.clock_mhz / now.clock_mhz) < ACCOUNTS_FROM * slower:
        return None
    fell = f"the clocks of {now.title} fell from {before.clock_mhz:.0f} to {now.clock_mhz:.0f} MHz"
    drawn = f" It draws {now.power_w:.0f} W, and drew {before.power_w:.0f} W." if now.power_w and before.power_w else ""
    limit_before, limit_now = before.power_limit_w or 0.0, now.power_limit_w or math.inf
    was_lowered = limit_now < 0.95 * limit_before
    if (now.power_share or 0) >= MOSTLY:
        busy = "" if now.busy_percent is None else f", while it is {now.busy_percent:.0f}% busy"
        why = f"The card reports a hardware slowdown, and not for heat{busy}.{drawn}"
        return Cause("gpu_power", f"{fell} under a power brake", [why], POWER_ADVICE, gpu=now)
    reports_heat = (now.heat_share or 0) >= MOSTLY
    if reports_heat or ((now.hot_share or 0) >= MOSTLY and not was_lowered):
        heat = f" Its core is at {now.temperature_c:.0f} °C." if now.temperature_c else ""
        why = f"The card {'reports that it is too hot' if reports_heat else 'is near its temperature limit'}.{heat}"
        return Cause("gpu_thermal", f"{fell} for heat", [why], HEAT_ADVICE, "high" if reports_heat else "medium", now)
    if was_lowered:
        why = f"Its power limit went from {limit_before:.0f} W to {limit_now:.0f} W.{drawn}"
        advice = "See who lowered it: nvidia-smi -pl, the chassis, or on a laptop the charger or the power mode."
        return Cause("gpu_power", f"{fell} as its power limit was lowered", [why], advice, gpu=now)
    if (now.capped_share or 0) >= MOSTLY and now.power_w and now.power_w < 0.7 * limit_now < math.inf:
        why = f"The card reports a power cap, far below its limit of {limit_now:.0f} W.{drawn}"
        return Cause("gpu_power", f"{fell} for lack of power", [why], POWER_ADVICE, "medium", now)
    why = f"The card gives neither heat nor a power brake as the reason.{drawn}"
    advice = "See whether someone set its clocks: nvidia-smi -q -d CLOCK,PERFORMANCE."
    return Cause("unknown", fell, [why], advice, "medium", now)


def _neighbour(history: History, change: Comparison) -> Cause | None:
    for before, now in change.gpus():
        gpu = history.gpus.all[now.uuid]
        others = sorted(gpu.neighbours(), key=lambda each: (-(each.busy_percent or 0), -(each.memory_bytes or 0)))
        if not others or (now.busy_percent or 0) < BUSY_FROM_PERCENT:
            continue
        if now.neighbours_percent is not None:
            share = now.neighbours_percent - (before.neighbours_percent or 0)
            if share < max(NEIGHBOUR_FROM_PERCENT, 100 * ACCOUNTS_FROM * change.extra_s / change.now.step_s):
                continue
            earlier = "" if before.neighbours_percent is None else f", up from {before.neighbours_percent:.0f}%"
            why = f"Others have it for {now.neighbours_percent:.0f}% of the time{earlier}."
        elif (now.neighbours or 0) >= (before.neighbours or 0) + MOSTLY:
            why = "More programs are on the card than before. NVML does not say here how much they compute."
        else:
            continue
        pid, size = others[0].pid, others[0].memory_bytes
        holds = [f"Pid {pid} holds {words.size(size)} on the card."] if size else []
        advice = f"See whose it is (ps -fp {pid}, outside any container), or move the job to a free card."
        is_sure = gpu.is_proven and now.neighbours_percent is not None
        because = f"another program (pid {pid}) is using {now.title}"
        return Cause("gpu_contention", because, [why, *holds], advice, "high" if is_sure else "medium", now)
    return None


def _quota(history: History, change: Comparison) -> Cause | None:
    delays = history.resource_rates.delays
    if change.explained_by("throttled") < ACCOUNTS_FROM or not (delays and delays.quota_cores):
        return None
    # Where the job's own work grew, the quota is only what it ran into.
    if max(change.explained_by("cpu"), change.explained_by("worker_cpu")) >= change.explained_by("throttled"):
        return None
    why = f"The kernel holds it back for {rose(change, change.per_step('throttled'))}."
    advice = f"Ask for more CPUs, or use fewer {_who_needs_cores(change)}."
    return Cause("cpu_quota", f"its cgroup allows it only {delays.quota_cores:.3g} cores", [why], advice)


def _memory(history: History, change: Comparison) -> Cause | None:
    delays, rates = history.resource_rates.delays, change.now.rates
    faults = max(rates.get("faults", 0), rates.get("worker_faults", 0))
    if change.explained_by("memory") >= ACCOUNTS_FROM and delays and (delays.memory_is_ours or faults >= FAULTS_PER_S):
        why = [f"Reclaiming pages and reading them back takes {rose(change, change.per_step('memory'))}."]
    elif (storage := _storage(history, change)) and _reads_again(change):
        why = [storage.why[0], f"It reads {words.size(rates['refaulted'])} a second that had been in memory before."]
    else:
        return None
    if history.gauges.headrooms:
        memory = history.gauges.headrooms[-1][1]
        why.append(
            f"Of {words.size(memory.limit_bytes)}, {words.size(memory.room_bytes)} is left for the files that it reads."
        )
    advice = f"Give it more memory, or {'use fewer workers, or ' if _has_workers(change) else ''}keep less in it."
    return Cause("memory_pressure", "it is short of memory", why, advice)


def _reads_again(change: Comparison) -> bool:
    """A dataset that never fitted is read again too, but no more of it for each step than before."""
    read = [
        sum(pace.rates.get(each, 0) for each in ("read", "worker_read")) * pace.step_s
        for pace in (change.before, change.now)
    ]
    again = change.per_step("refaulted")
    return again is not None and read[1] > 2 * read[0] and again[1] - again[0] >= MOSTLY * (read[1] - read[0])


def _storage(history: History, change: Comparison) -> Cause | None:
    for prefix in ("", "worker_") if _may_wait_for_workers(change) else ("",):
        if change.explained_by(f"{prefix}in_disk_wait") >= ACCOUNTS_FROM:
            who = "The average worker" if prefix else "The training loop"
            waited = rose(change, change.per_step(f"{prefix}in_disk_wait"))
            why = [f"{who} is in uninterruptible sleep, as for a disk or a network file system, for {waited}."]
            if read := change.now.rates.get(f"{prefix}read"):
                earlier = change.before.rates.get(f"{prefix}read")
                then = "" if earlier is None else f"; it read {words.size(earlier)}"
                why.append(f"It reads {words.size(read)} a second{then}.")
            advice = "See what else uses that storage (iostat -x), or move the files to a faster, local disk."
            grown = change.grown(bool(prefix), works)
            hotspot, blames = (grown[0][0], "worker" if prefix else "lead") if grown else (None, None)
            return Cause("io_wait", "it waits for storage", why, advice, hotspot=hotspot, blames=blames)
    return None


def _cores(history: History, change: Comparison) -> Cause | None:
    for prefix in ("", "worker_") if _may_wait_for_workers(change) else ("",):
        queued = change.explained_by(f"{prefix}queued")
        if queued >= max(ACCOUNTS_FROM, change.explained_by(f"{prefix}cpu")):
            who = "The average worker" if prefix else "The training loop"
            why = f"{who} is ready to run, but has no core, for {rose(change, change.per_step(f'{prefix}queued'))}."
            advice = f"See who has the cores (top). If it is the job itself, use fewer {_who_needs_cores(change)}."
            return Cause("cpu_contention", "it waits for a CPU core", [why], advice)
    stolen = [pace.rates.get("stolen", 0.0) for pace in (change.before, change.now)]
    if (
        stolen[1] - stolen[0] >= ACCOUNTS_FROM * change.extra_s / change.now.step_s
        and change.now.rates.get("cpu", 0) > 0.3
    ):
        why = (
            f"The hypervisor takes {stolen[1]:.0%} of the time that this machine wants to run, up from {stolen[0]:.0%}."
        )
        advice = "Move to dedicated cores; on a burstable instance, its CPU credits may be used up."
        return Cause("cpu_contention", "other virtual machines have its cores", [why], advice, "medium")
    return None


def _may_wait_for_workers(change: Comparison) -> bool:
    before, now = change.time_in(waits_for_batches)
    return not change.now.hotspots or now - before >= ACCOUNTS_FROM * change.extra_s


def _batches(history: History, change: Comparison) -> Cause | None:
    if not change.now.hotspots:
        if change.explained_by("worker_cpu") < ACCOUNTS_FROM or change.explained_by("cpu") >= ACCOUNTS_FROM:
            return None
        why = [f"The average worker computes for {rose(change, change.per_step('worker_cpu'))}."]
        return Cause("input_pipeline", "its workers take longer", why, advice_on_batches(None), "medium")
    if not _may_wait_for_workers(change):
        return None
    has_baseline = bool(change.before.hotspots)
    why = [f"The loop waits for batches for {_profiled(change, change.time_in(waits_for_batches), has_baseline)}."]
    because = "it waits longer for batches" if has_baseline else "much of the time goes to waiting for batches"
    cause = Cause("input_pipeline", because, why, "", "high" if has_baseline else "medium")
    if found := maker_of_batches(change):
        cause.blames, (cause.hotspot, before, now) = found
        was_profiled = bool(change.before.worker_hotspots) if cause.blames == "worker" else has_baseline
        why.append(f"Making them, {function_of(cause.hotspot)} takes {_profiled(change, (before, now), was_profiled)}.")
    cause.advice = advice_on_batches(cause.hotspot)
    return cause


def advice_on_batches(maker: Hotspot | None) -> str:
    what = "that" if maker else "the loading of a batch"
    return f"Make {what} cheaper or do it once ahead of training, or spread it over more processes."


def maker_of_batches(change: Comparison) -> tuple[str, tuple[Hotspot, float, float]] | None:
    """In a worker, in the loop's own thread, or in another thread beside it."""
    in_loop = change.grown(False, lambda each: works(each) and each.in_main_thread and each.activity == "loader")
    in_thread = change.grown(False, lambda each: works(each) and not each.in_main_thread)
    in_worker = change.grown(True, works)
    is_queue = any(
        each.activity == "queue" and each.in_main_thread and each.share > 0.2 for each in change.now.hotspots
    )
    found = [("worker", in_worker), ("lead", in_thread if is_queue else in_loop)]
    return next(((who, grown[0]) for who, grown in found if grown), None)


def _other_ranks(history: History, change: Comparison) -> Cause | None:
    """A rank waits for a slower one inside its own calls, and its card is 100% busy meanwhile."""
    if change.is_own or not history.processes.ranks():
        return None
    before, now = change.time_in(waits_for_ranks)
    is_own_work = change.now.hotspots and now - before < ACCOUNTS_FROM * change.extra_s
    if is_own_work and not change.gpus():
        return None
    waited = _profiled(change, (before, now), bool(change.before.hotspots))
    why = [f"One rank waits in collectives, or for its card, for {waited}."] if now > before else []
    advice = "Check the network between the ranks, and whether a different rank is slow in each step."
    why.append("No one rank was seen to hold up the rest.")
    return Cause("unknown", "", why, advice, "low", is_secondhand=True)


def _work_on_the_gpu(history: History, change: Comparison) -> Cause | None:
    """The host's profile then shows only where it waits for the card."""
    for before, now in change.gpus():
        if before.busy_percent is None or now.busy_percent is None:
            continue
        pair = (before.busy_percent / 100 * change.before.step_s, now.busy_percent / 100 * change.now.step_s)
        if pair[1] - pair[0] >= 1.5 * ACCOUNTS_FROM * change.extra_s and now.busy_percent >= 0.9 * before.busy_percent:
            clocks = ""
            if before.clock_mhz and now.clock_mhz:
                clocks = f" Its clocks are at {now.clock_mhz:.0f} MHz, and were at {before.clock_mhz:.0f}."
            why = [f"{now.title} is at work for {rose(change, pair)}.{clocks}"]
            advice = "Check whether the inputs or the model's work have grown; torch.profiler shows which kernels."
            if history.gpus.all[now.uuid].is_proven:
                return Cause("code", "each step gives the card more work", why, advice, "medium", now, blames="lead")
            unseen = ["other programs on the card: NVML lists none of the job's pids, as in a container"]
            return Cause("unknown", "the card takes longer", why, advice, "low", now, unseen=unseen)
    return None


def _code(history: History, change: Comparison) -> Cause | None:
    advice = "See what has changed there: a size, a setting, or something that has grown with the steps."
    waits = ("collective", "sync", "card") if change.is_own else ("collective",)
    grown = change.grown(False, lambda each: each.in_main_thread and each.activity not in waits)
    # The standard library is a place only in a stack that has lost its callers.
    grown = [each for each in grown if not is_standard(each[0].place.file)]
    if grown and change.before.hotspots and grown[0][2] - grown[0][1] >= ACCOUNTS_FROM * change.extra_s:
        hotspot, before, now = grown[0]
        why = [f"{sentence(function_of(hotspot))} takes {rose(change, (before, now))}."]
        return Cause(
            "code",
            f"the time goes to {hotspot.place.name.replace('<module>', 'the top level of its script')}",
            why,
            advice,
            hotspot=hotspot,
            blames="lead",
        )
    if change.explained_by("cpu") < MOSTLY:
        return None
    why = [f"The training loop computes for {rose(change, change.per_step('cpu'))}."]
    cause = Cause("code", "it computes more for each step", why, advice, "medium", blames="lead")
    beside = [hotspot for hotspot, before, _ in change.grown(False, works) if not (hotspot.in_main_thread or before)]
    if beside and beside[0].share >= MOSTLY and change.before.hotspots:
        why.append(f"Another of its threads has begun to work at {where(beside[0].place)}, and may hold the GIL.")
        cause.because, cause.hotspot = "another thread has begun to work beside the loop", beside[0]
        cause.advice = "Move that thread's work to a process of its own."
    elif grown and change.before.hotspots:
        why.append("No one function accounts for much of that, so the processor itself may have slowed.")
        cause.name, cause.blames = "unknown", None
        cause.advice = "Check the processor's clock and heat, and the size of the inputs."
    elif grown:
        cause.hotspot = grown[0][0]
        why.append(f"Most time goes to {function_of(cause.hotspot)}, but there is no earlier profile to compare with.")
    else:
        cause.advice = "Look for a size or a setting that has changed, or something that has grown with the steps."
    return cause
