"""Renders what is printed between the job's own output. An incident is short, and needs no second command.

The watcher reads this text back from the job's log, and skips it by its prefix, labels and indents. Change them only
together with `OwnLines` in sensors/output.py.
"""

import shlex
import traceback
from collections.abc import Sequence
from pathlib import Path

from trainwatch.model.effects import Failed, Publish
from trainwatch.model.incident import Culprit, Incident, ThreadStack
from trainwatch.parse.user_code import is_users
from trainwatch.report.plain import as_lines, notice
from trainwatch.report.screen import CONTINUATION_INDENT

# These keep a message within one screen. `trainwatch report` and `trainwatch status --stacks` show the rest.
EVIDENCE_SHOWN = 3
LOCALS_SHOWN = 8
STACKS_SHOWN = 20


def announce(event: Publish, path: Path | None) -> str:
    """Returns what to print when an incident opens, repeats or is resolved. A mere change prints nothing."""
    incident = event.incident
    if event.event == "changed":
        return ""
    if event.event == "resolved":
        return notice(f"resolved: {incident.kind}. {incident.outcome[-1]}")
    return _incident_text(incident, path, event.job_note)


def reported_elsewhere(incident: Incident, path: Path) -> str:
    """Returns the line for an incident that another watcher of the same job has already printed."""
    return notice(f"this node has the same {incident.kind} incident that another node reported: {report_command(path)}")


def bug_warning(bug: Failed) -> str:
    """Returns the warning for an exception in trainwatch's own code."""
    frame = traceback.extract_tb(bug.error.__traceback__)[-1]
    file = "/".join(Path(frame.filename).parts[-2:])
    error = f"{type(bug.error).__name__} at {file}:{frame.lineno}"
    return f"warning: a bug in trainwatch's {bug.part} ({error}) may hide an incident. Everything else keeps running"


def fault_dump(lines: Sequence[str]) -> str:
    """Returns faulthandler's dump, indented so that the watcher does not read it again as the job's output."""
    indented = [" " * CONTINUATION_INDENT + line.strip() for line in lines]
    return notice("a Python process of the job crashed:") + as_lines(indented)


def stack_summary(stacks: Sequence[ThreadStack]) -> str:
    """Returns a line for each stack, with its innermost frame in the user's code."""
    lines = []
    for stack in stacks[:STACKS_SHOWN]:
        frames = [frame for frame in stack.frames if is_own_frame(frame)] or stack.frames
        others = f" and {len(stack.who) - 1} more" if len(stack.who) > 1 else ""
        location = f" at {frames[0].rpartition('/')[2]}" if frames else ""
        lines.append(f"trainwatch: now: {stack.who[0]}{others}: {stack.doing}{location}")
    return as_lines(lines)


def report_command(path: Path) -> str:
    """Returns the command that shows the whole incident."""
    return f"trainwatch report {shlex.quote(str(path))}"


def is_own_frame(frame: str) -> bool:
    """Decides whether a frame of a `ThreadStack` is in the user's code."""
    return is_users(frame.rpartition(":")[0])


def culprit_lines(culprit: Culprit | None, in_full: bool = False) -> list[str]:
    """Returns the culprit's line of code and its variables. `in_full` gives the whole path and all variables."""
    if culprit is None or culprit.file is None:
        return []
    file, variables = culprit.file, variables_of(culprit)
    if not in_full:
        file = file.rpartition("/")[2]
        variables = variables[:LOCALS_SHOWN]
    lines = [f"  {file}:{culprit.line} in {culprit.function}    {culprit.source or ''}".rstrip()]
    if variables:
        lines.append(f"  Locals {', '.join(variables)}")
    return lines


def variables_of(culprit: Culprit) -> list[str]:
    """Returns the local variables as "name=value", after the sample's index if none of them holds it."""
    variables = [
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in culprit.locals.items()
    ]
    if culprit.sample_index is not None and culprit.sample_index not in culprit.locals.values():
        variables.insert(0, f"sample index={culprit.sample_index}")
    return variables


def _incident_text(incident: Incident, path: Path | None, job_note: str) -> str:
    why = [line for line in incident.evidence if line not in incident.marks.background][:EVIDENCE_SHOWN]
    if incident.confidence != "high":
        why.append(f"(Confidence: {incident.confidence}.)")
    rows = {
        "Why": " ".join(why),
        "": f"Ruled out: {'; '.join(incident.ruled_out)}." if incident.ruled_out else "",
        "Unseen": next(iter(incident.marks.major_unseen), ""),
        "Next": " ".join([*incident.advice, job_note]).strip(),
        "More": report_command(path) if path else "",
    }
    lines = [f"trainwatch: {incident.kind.upper()}  {incident.headline}", *culprit_lines(incident.culprit)]
    lines += [f"  {label}".ljust(CONTINUATION_INDENT) + text for label, text in rows.items() if text]
    return as_lines(lines)
