"""A report for the terminal."""

from collections.abc import Mapping

from trainwatch.model.incident import Incident
from trainwatch.report import document as parts
from trainwatch.report.document import Document
from trainwatch.report.plain import as_lines
from trainwatch.report.terminal import culprit_lines


def render(document: Document) -> str:
    chains, blocks = document.chains, []
    if len(chains) != 1:
        blocks.append([_heading(each.first) for each in chains] or [document.if_none])
    for chain in chains:
        first, *later = chain.told_once()
        blocks.append(_incident(first, [f"  then {_heading(each)}" for each in later]))
        blocks += [_incident(each, []) for each in later]
    blocks += [[parts.summary_title(each), *table(parts.summary_facts(each))] for each in document.summaries]
    blocks += [table(parts.job_facts(document)), document.notes]
    return "\n".join(as_lines(each) for each in blocks if each)


def table(facts: Mapping[str, str]) -> list[str]:
    return [f"{label + ':':<12}{value}" for label, value in facts.items()]


def _heading(incident: Incident) -> str:
    return f"{incident.kind.upper()}  {incident.headline}" + (" (resolved)" if incident.status == "resolved" else "")


def _incident(incident: Incident, later: list[str]) -> list[str]:
    lines = [_heading(incident), *culprit_lines(incident.culprit, whole_path=True), *later, ""]
    lines += table(parts.verdict_facts(incident))
    source = parts.source_lines(incident)
    sections = {title: [f"- {each}" for each in body] for title, body in parts.lists_of(incident).items()}
    sections |= {
        "Source": [f"{'>' if guilty else ' '} {number:>4}  {text}" for number, text, guilty in source if source[1:]],
        "Stacks, innermost call first": parts.stack_lines(incident.stacks),
        "Last output": [f"| {each}" for each in incident.output],
    }
    for title, body in sections.items():
        if body:
            lines += ["", title, *(f"  {line}" for line in body)]
    return lines
