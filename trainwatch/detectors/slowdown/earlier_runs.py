"""What a run leaves for the next, and what the next makes of it."""

import posixpath
from datetime import datetime, timezone

from trainwatch.detectors.context import job_facts
from trainwatch.detectors.gpu_fault.explain import readings_of
from trainwatch.detectors.slowdown.comparison import baseline_of
from trainwatch.history.gauges import limit_name
from trainwatch.history.history import History
from trainwatch.history.step_times import Phase
from trainwatch.model import words
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import RunSummary
from trainwatch.parse.user_code import is_users

# After an edit these may be the job's new pace, so later runs are compared with this one too.
MAY_BE_MEANT = ("code", "input_pipeline", "unknown")
FILES_NAMED = 4


def summary_of(history: History, phase: Phase | None, was_impaired: bool) -> RunSummary:
    readings = [f"{each.last.title}: {readings_of(each.last)}" for each in history.gpus.ours[:8]]
    for _, memory in list(history.gauges.headrooms)[-1:]:
        readings.append(f"{words.size(memory.room_bytes)} of {limit_name(memory)} free")
    return RunSummary(
        unix_time=history.started.unix_time + history.now,
        pace=baseline_of(history, phase) if phase else None,
        work=phase.work if phase else {},
        versions=_versions(history),
        was_impaired=was_impaired,
        readings="; ".join(readings),
        file_digests=history.context.file_digests if history.context else {},
    )


def changes_since(history: History, earlier: RunSummary, place: Frame | None = None) -> list[str]:
    """If the file of `place` was edited, it is named first."""
    files = _compared_files(history, earlier)
    edited = [path for path, is_same in files.items() if not is_same]
    edited.sort(key=lambda path: place is None or path != place.file)
    changes = [f"{_names(history, edited)} {'was' if len(edited) == 1 else 'were'} edited"] if edited else []
    for name, version in _versions(history).items():
        before = earlier.versions.get(name, version)
        if before != version and name != "script":
            changes.append(f"{name} {before} is now {version}")
        elif before != version and not edited:
            changes.append("the script or its config was edited")
    return changes


def is_unchanged(history: History, earlier: RunSummary, place: Frame | None) -> bool:
    """Nothing that was compared has changed, and the file that takes the time, if one does, was among that."""
    was_compared = place is None or place.file in _compared_files(history, earlier)
    return was_compared and not changes_since(history, earlier)


def what_changed(history: History, earlier: RunSummary, place: Frame | None) -> str:
    files = _compared_files(history, earlier)
    if changes := changes_since(history, earlier, place):
        said = f"Since the run of {_date(earlier)}: {'; '.join(changes)}."
    else:
        same = [name for name in _versions(history) if name in earlier.versions]
        if "script" in same:
            same.remove("script")
            same += [] if files else ["the files on the command line"]
        same += [_names(history, list(files))] if files else []
        said = f"Unchanged since the run of {_date(earlier)}: {', '.join(['the command', *same])}."
    if place and place.file not in files and is_users(place.file):
        said += f" Whether {_names(history, [place.file])} has changed is not known."
    return said


def _compared_files(history: History, earlier: RunSummary) -> dict[str, bool]:
    """For each file that both runs have measured, whether it is the same."""
    now, before = history.context.file_digests if history.context else {}, earlier.file_digests
    return {path: digest == before[path] for path, digest in now.items() if path in before}


def _names(history: History, paths: list[str]) -> str:
    folder = posixpath.join(history.started.cwd, "")
    names = ", ".join(path.removeprefix(folder) for path in paths[:FILES_NAMED])
    return f"{names} and {words.count(len(paths) - FILES_NAMED, 'more file')}" if len(paths) > FILES_NAMED else names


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
