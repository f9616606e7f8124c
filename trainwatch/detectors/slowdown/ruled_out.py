"""Lists the causes that a slowdown does not have. Each line rests on a measurement that did not change."""

from trainwatch.detectors.slowdown.causes.diagnosis import SlowdownDiagnosis
from trainwatch.detectors.slowdown.comparison import Change, Comparison, waits_for_batches
from trainwatch.model import words
from trainwatch.model.step_stats import GpuMeans

# A cause is ruled out below this share of the extra time. That is far below the share from which it would be named.
RULED_OUT_BELOW = 0.15
# A size or a clock counts as unchanged within this share.
UNCHANGED_WITHIN = 0.05
# Cycles are the product of two noisy means, and get a wider margin.
SAME_CYCLES_BELOW = 1.15


def ruled_out(comparison: Comparison, diagnosis: SlowdownDiagnosis) -> list[str]:
    gpus = [(before, now) for before, now in comparison.gpus() if diagnosis.gpu in (None, now)]
    lines = [
        _not_the_code(comparison, diagnosis),
        _not_data_loading(comparison),
        _not_throttling(gpus) or _not_heat(gpus),
        _not_memory(comparison, diagnosis),
    ]
    if diagnosis.cause not in ("cpu_contention", "cpu_quota"):
        lines.append(_if_unchanged(comparison, "CPU contention", "the wait for a core", comparison.per_step("queued")))
    return [line for line in lines if line]


def _if_unchanged(comparison: Comparison, cause: str, measure: str, seconds: Change | None) -> str | None:
    if seconds is None or seconds.rise >= RULED_OUT_BELOW * comparison.extra_s:
        return None
    now, before = comparison.format_per_step(seconds.now), comparison.format_duration(seconds.before)
    return f"{cause} ({measure} is {now}, baseline {before})"


def _not_the_code(comparison: Comparison, diagnosis: SlowdownDiagnosis) -> str | None:
    if diagnosis.cause == "code":
        return None
    if diagnosis.cause in ("gpu_power", "gpu_thermal") and _takes_the_same_cycles(comparison, diagnosis.gpu):
        return "the code, its settings or the data (a step takes hardly more GPU clock cycles than before)"
    return _if_unchanged(comparison, "more CPU work in the training loop", "CPU time", comparison.per_step("cpu"))


def _takes_the_same_cycles(comparison: Comparison, gpu: GpuMeans | None) -> bool:
    for before, now in comparison.gpus():
        if now is gpu and before.clock_mhz and now.clock_mhz:
            cycles = Change(comparison.before.step_s * before.clock_mhz, comparison.now.step_s * now.clock_mhz)
            return cycles.now < SAME_CYCLES_BELOW * cycles.before
    return False


def _not_data_loading(comparison: Comparison) -> str | None:
    has_loader = comparison.has_workers or any(map(waits_for_batches, comparison.now.hotspots))
    if not (has_loader and comparison.now.hotspots and comparison.before.hotspots):
        return None
    return _if_unchanged(comparison, "data loading", "the wait for batches", comparison.time_in(waits_for_batches))


def _not_throttling(gpus: list[tuple[GpuMeans, GpuMeans]]) -> str | None:
    """It must hold for every GPU, and the figures are those of the worst."""
    clocks_mhz = [Change(before.clock_mhz, now.clock_mhz) for before, now in gpus if before.clock_mhz and now.clock_mhz]
    if not gpus or len(clocks_mhz) < len(gpus):
        return None
    worst = min(clocks_mhz, key=lambda clock: clock.now / clock.before)
    if worst.now < (1 - UNCHANGED_WITHIN) * worst.before:
        return None
    return f"GPU throttling for power or heat (the clock is {worst.now:.0f} MHz, baseline {worst.before:.0f} MHz)"


def _not_heat(gpus: list[tuple[GpuMeans, GpuMeans]]) -> str | None:
    """It must hold for every GPU, and the figures are those of the hottest."""
    temperatures_c = [
        Change(before.temperature_c, now.temperature_c)
        for before, now in gpus
        if before.temperature_c and now.temperature_c and not (now.heat_share or now.hot_share)
    ]
    if not gpus or len(temperatures_c) < len(gpus):
        return None
    hottest = max(temperatures_c, key=lambda temperature: temperature.now)
    return f"heat (the GPU is at {hottest.now:.0f} °C, baseline {hottest.before:.0f} °C)"


def _not_memory(comparison: Comparison, diagnosis: SlowdownDiagnosis) -> str | None:
    before, now = comparison.before.rates.get("rss", 0.0), comparison.now.rates.get("rss", 0.0)
    if diagnosis.cause == "memory_pressure" or comparison.explained_by("memory") >= RULED_OUT_BELOW or not before:
        return None
    if abs(now / before - 1) <= UNCHANGED_WITHIN:
        return f"memory growth (the training process has an RSS of {words.size(now)}, baseline {words.size(before)})"
    return _if_unchanged(comparison, "memory pressure", "the wait for memory", comparison.per_step("memory"))
