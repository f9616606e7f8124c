"""Says whether two runs differ in speed, and leads with the one difference that explains most."""

from collections.abc import Iterator

from trainwatch.model import words
from trainwatch.model.comparison import (
    ComparedRun,
    Comparison,
    Figures,
    FileChange,
    FunctionDifference,
    PhaseDifference,
    Texts,
)
from trainwatch.model.phases import phase_title
from trainwatch.report import time_split
from trainwatch.report.comparison import timing
from trainwatch.report.comparison.changes import BATCH_SIZE, changes_between, sizes_of_a_step
from trainwatch.report.comparison.stored_run import StoredRun
from trainwatch.report.comparison.timing import growth, precisely

# Runs that are too short to show their noise must differ by this factor.
SURELY_DIFFERENT_FROM = 2.0
# A phase or a function is named as where the difference is if it has this share of it.
EXPLAINS_FROM = 0.6
# A phase must also have this much more of the difference than it has of the faster step, or else nearly all of it.
STANDS_OUT_BY = 0.15
NEARLY_ALL = 0.9
# A difference in start-up or memory is worth a sentence from this factor on, and from these amounts.
NOTABLE_FROM = 1.5
NOTABLE_START_UP_S = 10.0
NOTABLE_MEMORY_BYTES = 200 * 10**6
CHANGES_NAMED = 4
ARGUMENTS_NAMED = 2
MAX_VALUE_CHARS = 60

_MACHINE_TITLES = {
    "cpu": "the CPU",
    "cores": "the number of cores",
    "gpus": "the GPUs",
    "cpu_quota": "the CPU quota",
    "memory_limit": "the memory limit",
}


def compare_runs(a: StoredRun, b: StoredRun) -> Comparison:
    step_s = timing.step_times(a.now, b.now)
    has_same_unit = a.now.step_unit == b.now.step_unit
    per_step: Figures = step_s if has_same_unit else (None, None)
    comparison = Comparison(
        verdict="unknown",
        headline="",
        explanation=[],
        speedup=None,
        noise=None,
        runs=(_described(a, step_s[0]), _described(b, step_s[1])),
        phases=timing.phases(a.now, b.now, per_step),
        functions=timing.functions(a, b, per_step),
        changes=changes_between(a, b),
        notes=[*_gaps(a), *_gaps(b), *_caveats(a, b)],
    )
    old_s, new_s = step_s
    if not (old_s and new_s and old_s > 0 and new_s > 0):
        without = " and ".join(run.label for run, seconds in ((a, old_s), (b, new_s)) if not seconds or seconds < 0)
        comparison.headline = f"Their speed cannot be compared: no step time was measured in {without}."
    elif not has_same_unit:
        comparison.verdict = "not_comparable"
        units = f"A counts each {a.now.step_unit}, and B each {b.now.step_unit}"
        comparison.headline = f"Their steps are not comparable: {units}."
    elif sizes := sizes_of_a_step(a, b, comparison.changes):
        _judge_unlike_steps(comparison, sizes, old_s, new_s)
    else:
        _judge_like_steps(comparison, a, b, old_s, new_s)
    comparison.explanation += [_what_changed(comparison), *_other_differences(*comparison.runs)]
    return comparison


def _described(run: StoredRun, step_s: float | None) -> ComparedRun:
    now, job = run.now, run.now.job
    return ComparedRun(
        run=run.name,
        command=job.command,
        cwd=job.cwd,
        host=job.host,
        user=job.user,
        home=job.home,
        outcome=run.outcome,
        elapsed_s=now.elapsed_s,
        # Under `attach`, the time until the first step that was seen is no start-up.
        start_up_s=None if job.mode == "attach" else now.start_up_s,
        step=now.step,
        step_unit=now.step_unit,
        step_s=step_s and float(f"{step_s:.4g}"),
        loss=now.loss,
        peak_memory_bytes=now.peak_memory_bytes,
        mean_gpu_percent=now.mean_gpu_percent,
        gpu_memory_bytes=max(filter(None, (gpu.recent_peak_bytes for gpu in now.gpus)), default=None),
        incidents=run.incidents,
        validation=now.validation,
    )


def _judge_unlike_steps(comparison: Comparison, sizes: dict[str, Texts], old_s: float, new_s: float) -> None:
    comparison.verdict = "not_comparable"
    unlike = [
        f"the {name} is {old or 'the default'} in A and {new or 'the default'} in B"
        for name, (old, new) in sizes.items()
    ]
    comparison.headline = f"Their steps are not comparable: {', and '.join(unlike)}."
    comparison.explanation.append(f"B takes {_against(comparison, old_s, new_s)}.")
    old, new = (int(size) if size and size.isdecimal() else 0 for size in sizes.get(BATCH_SIZE, (None, None)))
    if old and new and len(sizes) == 1:
        per_sample = f"{precisely(new_s / new)} per sample in B, and {precisely(old_s / old)} in A"
        comparison.explanation.append(f"Divided by the batch size, that is {per_sample}.")


def _judge_like_steps(comparison: Comparison, a: StoredRun, b: StoredRun, old_s: float, new_s: float) -> None:
    noise, factor = timing.noise(a.now, b.now), max(old_s, new_s) / min(old_s, new_s)
    comparison.speedup, comparison.noise = round(old_s / new_s, 3), noise and round(noise, 3)
    times = _against(comparison, old_s, new_s)
    if noise is None and factor < SURELY_DIFFERENT_FROM:
        comparison.headline = f"B takes {times}, but a run is too short to tell a difference from noise."
        return
    if noise is not None and factor <= 1 + noise:
        comparison.verdict = "same"
        comparison.headline = f"The runs do not differ in speed beyond noise: B takes {times}."
        comparison.explanation.append(
            f"A difference of up to {noise:.0%} could be chance, and this is {factor - 1:.0%}."
        )
        comparison.functions = []  # Without a difference to explain, they would show only the profiles' own noise.
        return
    comparison.verdict = "faster" if new_s < old_s else "slower"
    if factor >= NOTABLE_FROM:
        how = f"is {factor:.1f} times as {'fast' if new_s < old_s else 'slow'} as A"
    else:
        how = f"takes {abs(new_s / old_s - 1):.0%} {'less' if new_s < old_s else 'more'} time than A"
    place, details = _where(comparison, new_s - old_s) if a.is_profiled and b.is_profiled else ("", [])
    comparison.headline = f"B {how}{place}."
    comparison.explanation += [f"B takes {times}.", *details]
    usual_a, usual_b = timing.usual_step_s(a.now), timing.usual_step_s(b.now)
    if noise and usual_a and usual_b and max(usual_a, usual_b) <= (1 + noise) * min(usual_a, usual_b):
        comparison.explanation.append(
            "An ordinary step takes as long in both. The difference is in pauses or in the warm-up, "
            "which weigh more in a shorter run."
        )


def _against(comparison: Comparison, old_s: float, new_s: float) -> str:
    return f"{precisely(new_s, comparison.runs[1].step_unit)}, against {precisely(old_s)} in A"


def _where(comparison: Comparison, difference_s: float) -> tuple[str, list[str]]:
    """Returns the end of the headline, and the sentences that back it."""
    phases = sorted(comparison.phases, key=lambda phase: -growth(phase.step_s) / difference_s)
    if not phases:
        return "", []
    top = _leading_phase(comparison)
    if top is None:
        parts = [f"{growth(phase.step_s) / difference_s:.0%} {phase_title(phase.phase)}" for phase in phases[:3]]
        spread = ", ".join(part for part in parts if not part.startswith(("-", "0")))
        return ", and no one phase explains it", [f"The difference is spread out: {spread}."]
    title = "other work" if top.phase == "other" else phase_title(top.phase)
    details = [f"{title.capitalize()} {_went(top.step_s, difference_s)}."]
    function = _leading_function(comparison)
    if function is None:
        return f", mostly in {title}", details
    name = f"{function.function} ({function.file}:{function.line})"
    return f", mostly in {title}: {name}", [*details, f"{name} {_went(function.step_s, difference_s)}."]


def _leading_phase(comparison: Comparison) -> PhaseDifference | None:
    """Returns the phase that has most of the difference, unless it is only the largest of many that changed alike."""
    old_s, new_s = (run.step_s for run in comparison.runs)
    if comparison.verdict not in ("faster", "slower") or not (old_s and new_s) or old_s == new_s:
        return None
    top = max(comparison.phases, key=lambda phase: growth(phase.step_s) / (new_s - old_s), default=None)
    if top is None or top.step_s[0] is None or top.step_s[1] is None:
        return None
    explained = growth(top.step_s) / (new_s - old_s)
    # Where every phase changes by one factor, each explains just its share of a step.
    share = top.step_s[0] / old_s if old_s < new_s else top.step_s[1] / new_s
    stands_out = explained >= min(NEARLY_ALL, share + STANDS_OUT_BY)
    return top if explained >= EXPLAINS_FROM and stands_out else None


def _leading_function(comparison: Comparison) -> FunctionDifference | None:
    """Returns the function that has most of the difference, if its time is in the phase that has most of it too."""
    difference_s = growth((comparison.runs[0].step_s, comparison.runs[1].step_s))
    phase = _leading_phase(comparison)
    if phase is None:
        return None
    leading = (each for each in comparison.functions if growth(each.step_s) / difference_s >= EXPLAINS_FROM)
    return next((function for function in leading if function.phase == phase.phase), None)


def _went(step_s: Figures, difference_s: float) -> str:
    old, new = (precisely(seconds) if seconds else "next to nothing" for seconds in step_s)
    share = growth(step_s) / difference_s
    return f"went from {old} to {new}, which is {'all' if share >= 0.995 else format(share, '.0%')} of the difference"


def _what_changed(comparison: Comparison) -> str:
    """Names the changes, and never calls one the cause: that was not measured."""
    changes, function = comparison.changes, _leading_function(comparison)
    edited = [change for change in changes.files if function and function.file in change.file and all(change.file)]
    arguments = [_went_from("an argument", pair) for pair in changes.arguments]
    named = [
        *(_file_change(change) for change in edited),
        *(arguments if len(arguments) <= ARGUMENTS_NAMED else [f"{len(arguments)} arguments differ"]),
        *(_file_change(change) for change in changes.files if change not in edited),
        *(_went_from(name, pair) for name, pair in changes.environment.items()),
        *(_went_from(_MACHINE_TITLES.get(name, f"the {name}"), pair) for name, pair in changes.machine.items()),
    ]
    if len(changes.packages) > CHANGES_NAMED:
        named.append(f"{len(changes.packages)} packages differ")
    else:
        named += [_went_from(name, pair) for name, pair in changes.packages.items()]
    if changes.commit and not changes.files:
        named.append(_went_from("the commit", changes.commit))
    if not named:
        differs = comparison.verdict in ("faster", "slower")
        elsewhere = " Look at the data, and at what else ran on the machine." if differs else ""
        return f"Nothing that both runs recorded has changed.{elsewhere}"
    if edited:
        others = "Other things changed too, as listed below" if len(named) > 1 else "No other change was recorded"
        return f"{named[0]}, and that function is in it. {others}."
    if len(named) == 1:
        return f"The only change that was recorded: {named[0]}."
    more = f"; and {len(named) - CHANGES_NAMED} more" if len(named) > CHANGES_NAMED else ""
    return f"What changed: {'; '.join(named[:CHANGES_NAMED])}{more}."


def _file_change(change: FileChange) -> str:
    old, new = change.file
    if old is None or new is None:
        return f"only {'A' if old else 'B'} uses {old or new}"
    return f"{new} was edited" if old == new else f"{new} differs from {old}"


def _went_from(what: str, pair: Texts) -> str:
    old, new = (
        text if text is None or len(text) <= MAX_VALUE_CHARS else f"{text[:MAX_VALUE_CHARS]}..." for text in pair
    )
    if old is None or new is None:
        return f"only {'B' if old is None else 'A'} has {what} `{old or new or ''}`"
    return f"{what} went from `{old}` to `{new}`"


def _other_differences(a: ComparedRun, b: ComparedRun) -> Iterator[str]:
    if _is_notable(a.start_up_s, b.start_up_s, NOTABLE_START_UP_S) and a.start_up_s and b.start_up_s:
        yield f"Start-up went from {words.duration(a.start_up_s)} to {words.duration(b.start_up_s)}."
    old, new = a.peak_memory_bytes, b.peak_memory_bytes
    if old and new and _is_notable(old, new, NOTABLE_MEMORY_BYTES):
        yield f"Peak memory went from {words.size(old)} to {words.size(new)}."
    for label, run, other in (("A", a, b), ("B", b, a)):
        if isinstance(run.loss, str) and not isinstance(other.loss, str):
            yield f"The loss of {label} is {run.loss}."


def _is_notable(old: float | None, new: float | None, amount: float) -> bool:
    return bool(old and new and abs(new - old) >= amount and max(old, new) >= NOTABLE_FROM * min(old, new))


def _gaps(run: StoredRun) -> Iterator[str]:
    label, now = run.label, run.now
    is_older = run.context.setup is None and bool(run.context.python) and not now.phases
    if is_older:
        yield (
            f"{label} has no profile, and no record of its code, its variables, its CPU or most of its packages. "
            "An earlier release stored it, or it ended at once."
        )
    else:
        if not run.is_profiled:
            why = now.failing_sensors.get("stacks", "too little training was seen, or stacks are turned off")
            yield f"{label} has no profile, so its step is not split into phases: {why.rstrip('.')}."
        if run.context.setup is None:
            yield f"{label} has no record of its code, its packages, its variables or its CPU."
    if unknown := [run.short(path) for path, digest in run.setup.files.items() if not digest]:
        yield f"It is not known what {label} ran of {words.listed(unknown)}, which changed after it had started."
    if time_split.is_extrapolated(now):
        yield f"The phases of {label} are estimated from its first {words.duration(now.profiled_s)} of training."
    if run.watchers > 1:
        yield f"{label} has {run.watchers} watchers. Its figures are those of the one on {now.job.host}."


def _caveats(a: StoredRun, b: StoredRun) -> Iterator[str]:
    if a.now.step_s and b.now.step_s and not (a.now.mean_step_s and b.now.mean_step_s):
        yield "The step times are those of the last steps, since a run has stored no mean."
    if a.now.step_unit == b.now.step_unit == "printed loss":
        yield "The step times are between printed losses. They compare only if both runs print equally often."
    digests = a.context.script_digest, b.context.script_digest
    if all(digests) and digests[0] != digests[1] and not (a.digests and b.digests):
        yield "The script or its config differs, but it is not known how."
