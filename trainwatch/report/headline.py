"""Writes a report's first line, which names the job, its host, its date and how it ended.

cli/overwriting.py recognises an earlier report by the start of this line.
"""

from collections.abc import Sequence
from datetime import datetime, timezone

from trainwatch.ecosystem.startup_names import SHELLS
from trainwatch.model import words
from trainwatch.model.incident import Incident, JobFacts
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.snapshot import Snapshot
from trainwatch.parse.commands import script
from trainwatch.parse.scripts import scripts_in
from trainwatch.report.document import Document

HOSTS_NAMED = 2
KINDS_NAMED = 3


def headline(document: Document) -> str:
    """Returns a sentence such as "No incidents in train.py on node1, 2026-03-01 10:00 UTC: it ended after 2.5 h".

    It is empty for the incidents in a log, where none of that is known.
    """
    if not job_of(document):
        return "" if document.chains else f"{verdict(document)}."
    return f"{verdict(document)} in {job_of(document)} {circumstances(document)}"


def verdict(document: Document) -> str:
    """Returns the kinds of the incidents, with the most urgent first."""
    kinds: dict[str, str] = {}
    for incident in document.incidents:
        kinds.setdefault(incident.kind, _kind(incident))
    if kinds:
        listed = words.listed(list(kinds.values()), KINDS_NAMED)
        # Alone, "LOSS in train.py" would not read as a fault.
        return f"{listed} incident" if listed.isidentifier() else listed
    return "No incident could be read" if document.has_unreadable else "No incidents"


def job_of(document: Document) -> str:
    """Returns the job's name, and the run's folder if the report has several."""
    jobs = _jobs(document)
    name = job_name(jobs[0]) if jobs and jobs[0].mode != "scan" else ""
    return f"{name} ({document.label})" if name and document.label else name


def circumstances(document: Document) -> str:
    """Returns the hosts, the date of the start, and how the job ended."""
    hosts = list(dict.fromkeys(job.host for job in _jobs(document) if job.host))
    dates = [summary.started_at for summary in document.latest]
    dates = dates or [one.timeline.started_at if one.timeline else one.opened_at for one in document.incidents]
    started = min(filter(None, dates), default="")
    where = f"on {words.listed(hosts, HOSTS_NAMED)}" if hosts else "on an unknown host"
    where_and_when = ", ".join(filter(None, [where, date(started, "%H:%M")]))
    return ": ".join(filter(None, [where_and_when, _ending(document.latest)]))


def _jobs(document: Document) -> list[JobFacts]:
    return [summary.job for summary in document.latest] or [one.job for one in document.incidents if one.job]


def job_name(job: JobFacts) -> str:
    """Returns the script, even behind a launcher such as torchrun, or inside the text of `sh -c`."""
    is_in_shell = script(job.command) in SHELLS
    inside = [word for word in " ".join(job.command).split() if word.endswith(".py")] if is_in_shell else []
    scripts = inside or scripts_in(job.command)
    return scripts[0].rpartition("/")[2] if scripts else ""


def _ending(nodes: Sequence[Snapshot]) -> str:
    """Of several nodes, one that failed speaks for the job."""
    if not nodes:
        return ""
    node = max(nodes, key=lambda node: (bool(node.exit_status), not node.ending, node.elapsed_s))
    restarts = f", in restart {node.restarts}" if node.restarts else ""
    return f"it {how_it_ended(node)}{restarts}"


def how_it_ended(summary: Snapshot) -> str:
    elapsed = words.duration(summary.elapsed_s)
    # Under `attach`, the clock starts with the watching.
    if summary.job.mode == "attach":
        watched = f"{elapsed} of watching"
        return f"{summary.ending} after {watched}" if summary.ending else f"was still running after {watched}"
    return f"{summary.ending} after {elapsed}" if summary.ending else f"had run for {elapsed} at the last sample"


def date(stored: str, clock: str = "%H:%M:%S") -> str:
    """Returns a date in ISO 8601 as people write it. Any other text stays as it is."""
    try:
        return datetime.fromisoformat(stored).astimezone(timezone.utc).strftime(f"%Y-%m-%d {clock} UTC")
    except (ValueError, OverflowError):
        return stored


def _kind(incident: Incident) -> str:
    note = "advice" if incident.kind in ADVICE_KINDS else "resolved" if incident.status == "resolved" else ""
    return incident.kind.upper() + (f" ({note})" if note else "")
