"""Renders the title and the body of a notification."""

import re
from pathlib import Path

from trainwatch.model.incident import Incident, JobFacts
from trainwatch.parse.commands import script
from trainwatch.report.plain import plain
from trainwatch.report.terminal import culprit_lines, report_command

# A notification is read on a phone, where one very long line would hide the others.
MAX_LINE_CHARS = 400

# A chat would turn these into a mention, a disguised link or a tag.
_CHAT_MARKUP = re.compile(r"<(?=[!@#/]|\w+:|(?!module>)[A-Za-z][^<>]*>)|(?<!\w)@(?=\w)|\](?=\()")


def title(what: str, job: JobFacts | None) -> str:
    """Returns a title such as "trainwatch STALL: train.py on node1"."""
    where = f": {script(job.command)} on {job.host}" if job else ""
    return as_text([f"trainwatch {what}{where}"])


def incident_body(incident: Incident, job_note: str, path: Path | None) -> str:
    """Returns the body of the notification for a new incident."""
    lines = [incident.headline]
    lines += [line.strip() for line in culprit_lines(incident.culprit)]
    lines += incident.evidence[:1]
    if incident.confidence != "high":
        lines.append(f"Confidence: {incident.confidence}.")
    lines += [" ".join(incident.advice), job_note]
    if path:
        lines.append(report_command(path.absolute()))
    return as_text(lines)


def as_text(lines: list[str]) -> str:
    """Joins the lines that are not empty, cut short and with a space put into any chat markup."""
    return "\n".join(_CHAT_MARKUP.sub(r"\g<0> ", plain(line[:MAX_LINE_CHARS])) for line in lines if line)
