"""Writes the incident for a card that rests."""

from trainwatch.detectors.context import name_gpu, new_incident
from trainwatch.detectors.slowdown.causes import advice_on_batches, maker_of_batches
from trainwatch.detectors.slowdown.comparison import Comparison, function_of, split, waits_for_batches
from trainwatch.detectors.slowdown.explain import blame
from trainwatch.history.gpus import IN_USE_PERCENT
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import GpuIdleCause
from trainwatch.model.records import Profile
from trainwatch.model.step_stats import StepStats
from trainwatch.parse.user_code import is_standard

MOSTLY = 0.5


def write_incident(history: History, cause: GpuIdleCause, profile: Profile | None) -> Incident | None:
    """None where the profile shows a good reason, or no reason."""
    if cause == "gpu_unused":
        return _never_used(history)
    hotspots, worker_hotspots, worker = split(history, profile)
    gpu = history.gpus.ours[0]
    # A slowdown that this absorbs may have begun less than a whole hold ago.
    percent = gpu.mean_percent(history.now - history.settings.speed.hold_s / 2)
    waiting = sum(each.share for each in hotspots if waits_for_batches(each))
    if cause == "input_pipeline":
        if waiting < MOSTLY or percent is None:
            return None
        headline = f"{gpu.last.title} is only {percent:.0f}% busy: the loop waits for batches {waiting:.0%} of the time"
        incident = new_incident(history, "gpu_idle", cause, headline, history.now - history.settings.speed.hold_s)
    else:
        if sum(each.share for each in hotspots if each.activity in ("saving", "collective")) >= MOSTLY:
            return None
        since = next(
            (t for t, each in reversed(gpu.readings) if (each.busy_percent or 0) >= IN_USE_PERCENT), history.trained_at
        )
        idle = words.duration(history.now - since)
        headline = f"{gpu.last.title} has been idle for {idle}, while the job goes on without it"
        incident = new_incident(history, "gpu_idle", cause, headline, since)
        incident.advice = [
            "If this phase is meant for the CPU, run it as its own job, to free the card. If not, check its device."
        ]
    found = (
        maker_of_batches(Comparison(StepStats(0.0), StepStats(1.0, hotspots=hotspots, worker_hotspots=worker_hotspots)))
        if waiting >= MOSTLY
        else None
    )
    who, hotspot = (
        (found[0], found[1][0])
        if found
        else (
            "lead",
            next((each for each in hotspots if each.in_main_thread and not is_standard(each.place.file)), None),
        )
    )
    blame(history, incident, who, hotspot, worker)
    if cause == "input_pipeline":
        incident.advice = [advice_on_batches(hotspot if found else None)]
    if hotspot:
        whose = "a worker's" if who == "worker" else "the"
        incident.evidence.append(f"{hotspot.share:.0%} of {whose} time goes to {function_of(hotspot)}.")
    else:
        incident.confidence = "medium"
        incident.unseen.append(f"the profile: {(profile and profile.failure) or 'none could be taken'}")
    if cause == "cpu_phase" and history.progress.last_line:
        incident.evidence.append(f"The last progress was: {history.progress.last_line[:300]}")
    incident.ruled_out = ["not a stall: the job gets further"]
    name_gpu(history, incident, gpu.last.uuid)
    return incident


def _never_used(history: History) -> Incident:
    gpu = next(each.last for each in history.gpus.all.values() if each.last.visible)
    framework = next(filter(None, (each.info.framework for each in history.processes.trainers())), "")
    incident = new_incident(
        history, "gpu_idle", "gpu_unused", f"The job trains, and has not been seen to use {gpu.title}"
    )
    incident.confidence = "medium"
    incident.evidence = [
        f"It has loaded {framework}, the card is visible to it, and none of its processes was seen on any card."
    ]
    version = history.context.packages.get(framework, "") if history.context else ""
    check = (
        f"{framework} {version} is built without CUDA: install a CUDA build."
        if version.endswith("+cpu")
        else (f"Check that {framework} finds the card, and that the model is moved to it.")
    )
    incident.advice = [check, "If the CPU is meant, --set mute=gpu_idle.gpu_unused."]
    blame(history, incident, "lead", None, None)
    name_gpu(history, incident, gpu.uuid)
    return incident
