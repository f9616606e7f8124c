"""Writes the incident for a slowdown."""

from msgspec.structs import replace

from trainwatch.detectors.context import culprit_of, name_gpu, new_incident
from trainwatch.detectors.slowdown import earlier_runs, straggler
from trainwatch.detectors.slowdown.causes import Cause, cause_of
from trainwatch.detectors.slowdown.comparison import (
    Comparison,
    baseline_of,
    function_of,
    split,
    step_stats_of,
    waits_for_batches,
)
from trainwatch.detectors.slowdown.symptom import Slowdown
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, place_culprit
from trainwatch.model.peers import Straggling
from trainwatch.model.records import Profile
from trainwatch.model.step_stats import GpuState, Hotspot, StepStats

INNOCENT_BELOW = 0.15  # of the extra time
FLAT_WITHIN = 0.05


def baseline_stats(history: History, slowdown: Slowdown) -> StepStats:
    earlier = slowdown.earlier
    return earlier.pace if earlier and earlier.pace else baseline_of(history, slowdown.phase)


def write_incident(
    history: History, slowdown: Slowdown, profile: Profile | None, straggling: Straggling | None = None
) -> Incident | None:
    """None where a rank on another node holds up the rest: its own watcher knows why."""
    now = step_stats_of(history, slowdown.phase, slowdown.window)
    now.hotspots, now.worker_hotspots, worker = split(history, profile)
    change = Comparison(baseline_stats(history, slowdown), now)
    found = straggler.straggler_in(straggling, change) if straggling else None
    if found is None:
        return _write(history, slowdown, profile, change, _cause(history, slowdown, change), worker)
    if (process := history.processes.ranks().get(found[0])) is None:
        return None
    change = straggler.change_of(history, slowdown, change.before, profile, process)
    cause = _cause(history, slowdown, change)
    incident = _write(history, slowdown, profile, change, cause, worker=split(history, profile, process)[2])
    name, unit = history.processes.name(process), words.each(now.unit)
    pace, because = _how_much(history, slowdown, change), cause.because
    incident.cause, incident.headline = "straggler", f"{pace}: {name} holds up the rest"
    cost = f"It costs the job {words.duration(change.extra_s)} {unit}"
    cost += f": the others wait {words.duration(found[1])} longer than it does." if found[1] else "."
    reason = f"Its own reason: {because}." if because else "Its own reason is not known."
    incident.evidence = [cost, reason, *(incident.evidence if because else incident.evidence[1:])]
    incident.confidence = "high" if found[1] and not slowdown.earlier else "medium"
    own = incident.culprit or Culprit()
    incident.culprit = replace(own, host=history.started.host, pid=process.pid, role="rank", rank=found[0])
    return incident


def _cause(history: History, slowdown: Slowdown, change: Comparison) -> Cause:
    cause, earlier = cause_of(history, change), slowdown.earlier
    if cause.name == "code" and earlier and earlier_runs.is_unchanged(history, earlier, cause.place):
        advice = "Check what else differs: other files and configs that it reads, the data, the machine's load."
        cause = Cause("unknown", "", cause.why, advice, "low")
    elif cause.name == "code" and cause.hotspot and not slowdown.is_sudden:
        cause.advice = "Look there for work that grows with the steps, such as a list that is gone through each time."
    return cause


def _write(
    history: History, slowdown: Slowdown, profile: Profile | None, change: Comparison, cause: Cause, worker: int | None
) -> Incident:
    earlier, now = slowdown.earlier, change.now
    headline = _how_much(history, slowdown, change) + (f": {cause.because}" if cause.because else "")
    incident = new_incident(history, "slowdown", cause.name, headline, began_at=slowdown.since)
    incident.confidence, incident.evidence, incident.advice = cause.confidence, cause.why, [cause.advice]
    incident.usual_step_s, incident.step_s = round(change.before.step_s, 6), round(now.step_s, 6)
    incident.is_secondhand = cause.is_secondhand
    blame(history, incident, cause.blames, cause.hotspot, worker)
    if cause.gpu:
        name_gpu(history, incident, cause.gpu.uuid)
    if earlier:
        # It comes early, since the terminal shows only the first few.
        incident.evidence.insert(1, earlier_runs.what_changed(history, earlier, cause.place))
        if cause.name in earlier_runs.MAY_BE_MEANT and incident.confidence == "high":
            incident.confidence = "medium"
    if now.hotspots and change.before.hotspots:
        grown = change.grown(False, lambda each: each.in_main_thread)[:4]
        table = "; ".join(f"{function_of(hotspot)} {before:.3g} to {after:.3g}" for hotspot, before, after in grown)
        incident.evidence.append(f"The profile, in seconds {words.each(now.unit)}: {table}.")
    in_use = any(each.last.visible and each.last.processes for each in history.gpus.all.values())
    if cause.name == "code" and not history.gpus.ours and (in_use or history.gpus.unseen):
        incident.confidence = "medium"
        incident.unseen.append("whether that time is a wait for a GPU: no card is known to be the job's")
    incident.ruled_out = _ruled_out(change, cause)
    incident.unseen += cause.unseen
    ranks = history.processes.ranks()
    if (
        profile
        and now.hotspots
        and (missing := [rank for rank, each in ranks.items() if each.pid not in profile.hotspots])
    ):
        incident.unseen.append(f"the profile of rank {words.spans(missing)}: {profile.failure or 'none was taken'}")
    if now.hotspots and not change.before.hotspots:
        incident.unseen.append("the profile from before it slowed: none was taken")
    if not now.hotspots:
        incident.unseen.append(f"the profile: {(profile and profile.failure) or 'none could be taken'}")
    if "queued" not in now.rates:
        incident.unseen.append("the wait for a core: the kernel does not count it here")
    return incident


def blame(history: History, incident: Incident, who: str | None, hotspot: Hotspot | None, worker: int | None) -> None:
    process = (
        history.processes.known(worker or 0) if who == "worker" else next(iter(history.processes.trainers()), None)
    )
    if who and process:
        incident.culprit = culprit_of(history, process)
        place_culprit(incident.culprit, hotspot.place if hotspot else None)


def _how_much(history: History, slowdown: Slowdown, change: Comparison) -> str:
    ratio, unit = change.now.step_s / change.before.step_s, change.now.unit
    slower = f"{ratio:.1f} times as long" if ratio >= 1.5 else f"{ratio - 1:.0%} longer"
    times = f"{words.duration(change.now.step_s)}, not {words.duration(change.before.step_s)}"
    takes = f"{words.each(unit).capitalize()} takes {slower} ({times})"
    if slowdown.earlier:
        return f"{takes} {'as' if ratio >= 1.5 else 'than'} in earlier runs of this command"
    ago = words.duration(history.now - slowdown.since)
    if not slowdown.is_sudden:
        return f"{takes}, after creeping up since its baseline, {ago} ago"
    return f"{takes} since {(history.date(slowdown.since) or '')[11:19]} UTC, {ago} ago"


def _ruled_out(change: Comparison, cause: Cause) -> list[str]:
    """Only what was measured, and did not move."""
    ruled_out = []

    def rule_out(what: str, pair: tuple[float, float] | None, measure: str) -> None:
        if pair and pair[1] - pair[0] < INNOCENT_BELOW * change.extra_s:
            before, now = map(change.in_words, pair)
            ruled_out.append(f"not {what}: {now} {measure} {words.each(change.now.unit)}, {before} before")

    if cause.name in ("gpu_power", "gpu_thermal") and cause.gpu:
        before, now = next(pair for pair in change.gpus() if pair[1] is cause.gpu)
        if (
            before.clock_mhz
            and now.clock_mhz
            and change.now.step_s * now.clock_mhz < 1.15 * change.before.step_s * before.clock_mhz
        ):
            ruled_out.append(
                "not the code, its settings or the data: a step takes hardly more of the card's cycles than before"
            )
    if not ruled_out and cause.name != "code":
        rule_out("the loop's computing", change.per_step("cpu"), "of CPU")
    has_loader = "worker_cpu" in change.now.rates or any(map(waits_for_batches, change.now.hotspots))
    if has_loader and change.now.hotspots and change.before.hotspots:
        rule_out("the data", change.time_in(waits_for_batches), "of waiting for batches")
    ruled_out += _gpus_ruled_out([pair for pair in change.gpus() if cause.gpu in (None, pair[1])])
    sizes = [pace.rates.get("rss", 0.0) for pace in (change.before, change.now)]
    if cause.name != "memory_pressure" and change.explained_by("memory") < INNOCENT_BELOW and sizes[0]:
        if abs(sizes[1] / sizes[0] - 1) <= FLAT_WITHIN:
            ruled_out.append(f"not memory growth: {words.size(sizes[1])}, {words.size(sizes[0])} before")
        else:
            rule_out("memory", change.per_step("memory"), "of waiting for it")
    if cause.name not in ("cpu_contention", "cpu_quota"):
        rule_out("a busy machine", change.per_step("queued"), "of waiting for a core")
    return ruled_out


def _gpus_ruled_out(gpus: list[tuple[GpuState, GpuState]]) -> list[str]:
    """It must hold for each of them, and the figures are those of the worst."""
    clocks = [(now.clock_mhz, before.clock_mhz) for before, now in gpus if now.clock_mhz and before.clock_mhz]
    if clocks and len(clocks) == len(gpus):
        now_mhz, before_mhz = min(clocks, key=lambda pair: pair[0] / pair[1])
        if now_mhz >= (1 - FLAT_WITHIN) * before_mhz:
            return [f"not the card's power or heat: {now_mhz:.0f} MHz, {before_mhz:.0f} before"]
    cool = [
        (now.temperature_c, before.temperature_c)
        for before, now in gpus
        if now.temperature_c and before.temperature_c and not (now.heat_share or now.hot_share)
    ]
    if cool and len(cool) == len(gpus):
        now_c, before_c = max(cool)
        return [f"not heat: {now_c:.0f} °C, {before_c:.0f} before"]
    return []
