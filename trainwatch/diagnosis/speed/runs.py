"""What a run leaves for the next, and what the next makes of it."""

from datetime import datetime, timezone

from trainwatch.diagnosis.context import job_facts
from trainwatch.diagnosis.gpu_fault import readings_of
from trainwatch.diagnosis.speed.comparison import baseline_of
from trainwatch.history.gauges import limit_name
from trainwatch.history.history import History
from trainwatch.history.speed import Phase
from trainwatch.model import words
from trainwatch.model.pace import RunSummary

# After an edit these may be the job's new pace, so later runs are compared with this one too.
MAY_BE_MEANT = ("code", "input_pipeline", "unknown")


def summary_of(history: History, phase: Phase | None, was_impaired: bool) -> RunSummary:
    readings = [f"{each.last.title}: {readings_of(each.last)}" for each in history.cards.ours[:8]]
    for _, memory in list(history.gauges.headrooms)[-1:]:
        readings.append(f"{words.size(memory.room_bytes)} of {limit_name(memory)} free")
    return RunSummary(
        unix_time=history.started.unix_time + history.now,
        pace=baseline_of(history, phase) if phase else None,
        work=phase.work if phase else {},
        versions=_versions(history),
        was_impaired=was_impaired,
        readings="; ".join(readings),
    )


def changes_since(history: History, earlier: RunSummary) -> list[str]:
    before = earlier.versions
    return [
        "the script or its config was edited" if name == "script" else f"{name} {before[name]} is now {version}"
        for name, version in _versions(history).items()
        if before.get(name, version) != version
    ]


def what_changed(history: History, earlier: RunSummary) -> str:
    if changes := changes_since(history, earlier):
        return f"Since the run of {_date(earlier)}: {'; '.join(changes)}."
    same = [name for name in _versions(history) if name in earlier.versions]
    return f"Unchanged since the run of {_date(earlier)}: {', '.join(['the command', *same])}."


def machine_went_down(name: str, run: RunSummary) -> str:
    readings = f" Its last readings: {run.readings}." if run.readings else ""
    return (
        f"an earlier run ({name}) ended with the machine going down, soon after {_date(run)}.{readings} "
        "If nobody switched it off, suspect the power supply or heat, and see journalctl -b -1 -e"
    )


def _versions(history: History) -> dict[str, str]:
    facts, context = job_facts(history), history.context
    versions = {
        "commit": (facts.git_commit or "")[:10],
        "script": context.script_digest if context else None,
        "Python": facts.python.partition(" ")[0],
        **facts.packages,
        "driver": facts.driver,
    }
    return {name: version for name, version in versions.items() if version}


def _date(run: RunSummary) -> str:
    return datetime.fromtimestamp(min(max(run.unix_time, 0), 10**10), timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
