"""The whole incident, for reading."""

import shlex

from trainwatch.model.incident import Incident
from trainwatch.report.plain import as_lines
from trainwatch.report.terminal import culprit_lines


def render(incident: Incident) -> str:
    lines = [f"{incident.kind.upper()}  {incident.headline}", *culprit_lines(incident.culprit, whole_path=True), ""]
    lines += [f"{label + ':':<12}{value}" for label, value in _facts(incident).items() if value]
    stacks = [
        line
        for stack in incident.stacks
        for line in [f"{', '.join(stack.who)}: {stack.doing}", *(f"    {frame}" for frame in stack.frames)]
    ]
    sections = {
        "Why": [f"- {each}" for each in incident.evidence],
        "Ruled out": [f"- {each}" for each in incident.ruled_out],
        "What to do": [f"- {each}" for each in incident.advice],
        "What could not be seen": [f"- {each}" for each in incident.unseen],
        "Afterwards": [f"- {each}" for each in incident.outcome],
        "Ranks": [
            f"- {each.ranks} on {each.hosts or 'an unknown host'}: {each.doing}"
            + "".join(f", at {frame}" for frame in each.frames[:1])
            for each in incident.ranks
        ],
        "Stacks, innermost call first": stacks,
        "Last output": [f"| {each}" for each in incident.output],
    }
    for title, body in sections.items():
        if body:
            lines += ["", title, *(f"  {line}" for line in body)]
    return as_lines(lines)


def _facts(incident: Incident) -> dict[str, str | None]:
    culprit, job = incident.culprit, incident.job
    who = (
        {} if culprit is None else {name: getattr(culprit, name) for name in ("role", "rank", "pid", "thread", "host")}
    )
    return {
        "Cause": f"{incident.cause} ({incident.confidence} confidence)",
        "Status": incident.status,
        "Caused by": incident.caused_by,
        "Culprit": ", ".join(f"{name} {value}" for name, value in who.items() if value is not None) or "not known",
        "Operator": culprit.operator if culprit else None,
        "Card": f"{culprit.gpu}, {culprit.gpu_uuid}" if culprit and culprit.gpu else None,
        "Variable": culprit.variable if culprit else None,
        "Full at": incident.forecast.full_at if incident.forecast else None,
        "Began": incident.began_at,
        "Opened": incident.opened_at,
        "Resolved": incident.resolved_at,
        "Command": shlex.join(job.command) if job else None,
        "Job": job.job_id if job else None,
        "Folder": job.cwd if job else None,
        "Commit": job.git_commit if job else None,
        "System": job.system if job else None,
        "Python": job.python if job else None,
        "Packages": ", ".join(f"{name} {version}" for name, version in sorted(job.packages.items())) if job else None,
        "Driver": job.driver if job else None,
    }
