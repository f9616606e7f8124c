"""What reaches a phone."""

import re
import shlex
from pathlib import Path

from trainwatch.model.incident import Incident, JobFacts
from trainwatch.parse.commands import script
from trainwatch.report.plain import plain
from trainwatch.report.terminal import culprit_lines

MAX_LINE_CHARS = 400

# What a chat would turn into a mention, a disguised link or a tag.
_ACTIVE = re.compile(r"<(?=[!@#/]|\w+:|(?!module>)[A-Za-z][^<>]*>)|(?<!\w)@(?=\w)|\](?=\()")


def title(what: str, job: JobFacts | None) -> str:
    where = f": {script(job.command)} on {job.host}" if job else ""
    return as_text([f"trainwatch {what}{where}"])


def verdict(incident: Incident, job_note: str, path: Path | None) -> str:
    doubt = [] if incident.confidence == "high" else [f"Confidence: {incident.confidence}."]
    more = [f"trainwatch report {shlex.quote(str(path.absolute()))}"] if path else []
    place = [each.strip() for each in culprit_lines(incident.culprit)]
    return as_text(
        [incident.headline, *place, *incident.evidence[:1], *doubt, " ".join(incident.advice), job_note, *more]
    )


def as_text(lines: list[str]) -> str:
    return "\n".join(_ACTIVE.sub(r"\g<0> ", plain(each[:MAX_LINE_CHARS])) for each in lines if each)
