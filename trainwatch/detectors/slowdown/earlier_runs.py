"""Summarizes a run for later runs of its command, and says what has changed since an earlier one."""

import posixpath
from datetime import datetime, timezone

from trainwatch.detectors.context import job_facts
from trainwatch.detectors.gpu_fault.explain import readings_of
from trainwatch.detectors.slowdown.comparison import baseline_of
from trainwatch.ecosystem.packages import well_known_first
from trainwatch.history.gauges import limit_name
from trainwatch.history.history import History
from trainwatch.history.step_times import Phase
from trainwatch.model import words
from trainwatch.model.kinds import KINDS
from trainwatch.model.packages import by_canonical_name, canonical_name
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import RunSummary
from trainwatch.parse.user_code import is_users

# These causes may lie in the job's own code or data, so after an edit they may be its new normal. A straggler is left
# out: `--on any` spares it because its rank may have more to do, but that rank may as well have a faulty GPU or host.
OWN_CODE_CAUSES = tuple(cause for cause in KINDS["slowdown"].may_be_intended if cause != "straggler")
# These keep a message to a few lines.
FILES_NAMED = 4
GPUS_NAMED = 8
PACKAGES_NAMED = 4
CHANGES_NAMED = 8
COMMIT_DIGITS = 10
# A damaged file may hold any time, and `datetime` fails on one that is out of its range.
LATEST_UNIX_TIME = 10**10

# This key of `RunSummary.versions` holds one digest of the files on the command line, which is not worth showing.
_SCRIPT = "script"


def summary_of(history: History, phase: Phase | None, was_impaired: bool) -> RunSummary:
    readings = [f"{gpu.last.title}: {readings_of(gpu.last)}" for gpu in history.gpus.ours[:GPUS_NAMED]]
    if history.gauges.headrooms:
        _, memory = history.gauges.headrooms[-1]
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


def is_unchanged(history: History, earlier: RunSummary, place: Frame | None) -> bool:
    """Decides whether nothing has changed. The file of `place`, where the time goes, must be among those compared."""
    was_compared = place is None or place.file in _compared_files(history, earlier)
    return was_compared and not _changes_since(history, earlier)


def what_changed(history: History, earlier: RunSummary, place: Frame | None) -> str:
    """Returns a line of evidence that lists the changes since that run, or else what is known to be the same."""
    files = _compared_files(history, earlier)
    if changes := _changes_since(history, earlier, place):
        line = f"Changed since the run of {_date(earlier)}: {'; '.join(changes)}."
    else:
        line = f"Unchanged since the run of {_date(earlier)}: {', '.join(_what_was_compared(history, earlier))}."
    if place and place.file not in files and is_users(place.file):
        line += f" It is not known whether {_file_names(history, [place.file])} has changed."
    return line


def machine_went_down(name: str, run: RunSummary) -> str:
    """Returns the notice about a run that a power cut or a crash of the machine ended."""
    readings = f" The last readings were: {run.readings}." if run.readings else ""
    return (
        f"the machine went down during an earlier run ({name}), soon after {_date(run)}.{readings} "
        "If nobody switched the machine off, check its power supply and cooling, and see journalctl -b -1 -e"
    )


def _changes_since(history: History, earlier: RunSummary, place: Frame | None = None) -> list[str]:
    """Lists the edited files and the changed versions. If the file of `place` was edited, it is named first."""
    edited = [path for path, is_same in _compared_files(history, earlier).items() if not is_same]
    edited.sort(key=lambda path: place is None or path != place.file)
    changes = []
    if edited:
        changes.append(f"{_file_names(history, edited)} {'was' if len(edited) == 1 else 'were'} edited")
    earlier_versions = by_canonical_name(earlier.versions)
    for name, version in _versions(history).items():
        before = earlier_versions.get(canonical_name(name), version)
        if before == version:
            continue
        if name != _SCRIPT:
            changes.append(f"{name} went from {before} to {version}")
        elif not edited:
            changes.append("the script or its config was edited")
    return [*changes[:CHANGES_NAMED], f"{len(changes) - CHANGES_NAMED} more"] if changes[CHANGES_NAMED:] else changes


def _what_was_compared(history: History, earlier: RunSummary) -> list[str]:
    earlier_versions = by_canonical_name(earlier.versions)
    versions = [name for name in _versions(history) if canonical_name(name) in earlier_versions]
    packages = [name for name in _packages(history) if name in versions]
    unnamed = packages[PACKAGES_NAMED:]
    compared = ["the command", *(name for name in versions if name not in (_SCRIPT, *unnamed))]
    if unnamed:
        compared.append(words.count(len(unnamed), "more package"))
    if files := _compared_files(history, earlier):
        compared.append(_file_names(history, list(files)))
    elif _SCRIPT in versions:
        compared.append("the files on the command line")
    return compared


def _compared_files(history: History, earlier: RunSummary) -> dict[str, bool]:
    """Returns, for each file of which both runs have a digest, whether it is the same."""
    digests = history.context.file_digests if history.context else {}
    return {
        path: digest == earlier.file_digests[path] for path, digest in digests.items() if path in earlier.file_digests
    }


def _file_names(history: History, paths: list[str]) -> str:
    folder = posixpath.join(history.started.cwd, "")
    names = ", ".join(path.removeprefix(folder) for path in paths[:FILES_NAMED])
    return f"{names} and {words.count(len(paths) - FILES_NAMED, 'more file')}" if len(paths) > FILES_NAMED else names


def _versions(history: History) -> dict[str, str]:
    facts, context = job_facts(history), history.context
    versions = {
        "commit": (facts.git_commit or "")[:COMMIT_DIGITS],
        _SCRIPT: context.script_digest if context else None,
        "Python": facts.python.partition(" ")[0],
        **_packages(history),
        "driver": facts.driver,
    }
    return {name: version for name, version in versions.items() if version}


def _packages(history: History) -> dict[str, str]:
    """Returns what the job has loaded. Where its imports are not seen, it may use any well-known installed package."""
    loaded = history.loaded_packages
    installed = history.context.packages if history.context and not (loaded and loaded.has_imports) else {}
    return dict(well_known_first(by_canonical_name(installed) | (loaded.versions if loaded else {})))


def _date(run: RunSummary) -> str:
    unix_time = min(max(run.unix_time, 0), LATEST_UNIX_TIME)
    return datetime.fromtimestamp(unix_time, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
