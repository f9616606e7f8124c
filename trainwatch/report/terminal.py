"""What is printed beside the job's own output. It is short, and needs no second command."""

import shlex
import traceback
from collections.abc import Sequence
from pathlib import Path

from trainwatch.model.effects import Failed, Publish
from trainwatch.model.incident import Culprit, Incident, ThreadStack
from trainwatch.parse.user_code import is_users
from trainwatch.report.plain import as_lines, notice

EVIDENCE_SHOWN = 3
LOCALS_SHOWN = 8
PLACES_SHOWN = 20


def announce(event: Publish, path: Path | None) -> str:
    incident = event.incident
    if event.event == "changed":
        return ""
    if event.event == "resolved":
        return notice(f"resolved: {incident.kind}. {incident.outcome[-1]}")
    return verdict(incident, path, event.job_note)


def told_elsewhere(incident: Incident, path: Path) -> str:
    return notice(
        f"{incident.kind} here too. Another watcher has the verdict: trainwatch report {shlex.quote(str(path))}"
    )


def bug_warning(bug: Failed) -> str:
    place = traceback.extract_tb(bug.error.__traceback__)[-1]
    where = f"{type(bug.error).__name__} at {'/'.join(Path(place.filename).parts[-2:])}:{place.lineno}"
    return f"warning: a bug in trainwatch's {bug.part} ({where}) may hide an incident. All else goes on"


def fault_dump(lines: Sequence[str]) -> str:
    """It is indented as a verdict's wrapped lines are, so that it is not read again as the job's own output."""
    return notice("a Python of the job has crashed:") + as_lines([f"{'':9}{line.strip()}" for line in lines])


def verdict(incident: Incident, path: Path | None, job_note: str = "") -> str:
    lines = [f"trainwatch: {incident.kind.upper()}  {incident.headline}", *culprit_lines(incident.culprit)]
    why = [
        each
        for each in incident.evidence
        if not each.startswith(("The way there", "The last progress", "It is loading", "The profile", "Its UUID"))
    ]
    doubt = [] if incident.confidence == "high" else [f"(Confidence: {incident.confidence}.)"]
    suspects = (each.removeprefix("not ").partition(": ") for each in incident.ruled_out)
    rows = {
        "Why": " ".join([*why[:EVIDENCE_SHOWN], *doubt]),
        "Not": ", ".join(f"{suspect} ({measured})" for suspect, _, measured in suspects),
        "Unseen": next(
            (
                each
                for each in incident.unseen
                if each.startswith(("the stacks", "the source", "the variables", "the profile"))
            ),
            "",
        ),
        "Next": " ".join([*incident.advice, job_note]).strip(),
        "More": f"trainwatch report {shlex.quote(str(path))}" if path else "",
    }
    return as_lines([*lines, *(f"  {label:<6} {text}" for label, text in rows.items() if text)])


def culprit_lines(culprit: Culprit | None, whole_path: bool = False) -> list[str]:
    if culprit is None or culprit.file is None:
        return []
    file = culprit.file if whole_path else culprit.file.rpartition("/")[2]
    lines = [f"  {file}:{culprit.line} in {culprit.function}    {culprit.source or ''}".rstrip()]
    values = values_of(culprit)
    return [*lines, f"  where {', '.join(values if whole_path else values[:LOCALS_SHOWN])}"] if values else lines


def values_of(culprit: Culprit) -> list[str]:
    values = [
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in culprit.locals.items()
    ]
    if culprit.sample_index is not None and culprit.sample_index not in culprit.locals.values():
        values.insert(0, f"sample index={culprit.sample_index}")
    return values


def where_everything_is(stacks: Sequence[ThreadStack]) -> str:
    lines = []
    for stack in stacks[:PLACES_SHOWN]:
        own = [each for each in stack.frames if is_users(each.rpartition(":")[0])] or stack.frames
        more = f" and {len(stack.who) - 1} more" if len(stack.who) > 1 else ""
        at = f" at {own[0].rpartition('/')[2]}" if own else ""
        lines.append(f"trainwatch: now: {stack.who[0]}{more}: {stack.doing}{at}")
    return as_lines(lines)
