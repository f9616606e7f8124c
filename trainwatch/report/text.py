"""Renders a report as plain text.

cli/overwriting.py recognises an earlier report by its first line, so that line keeps its form.
"""

from collections.abc import Sequence

from trainwatch.model.incident import Incident
from trainwatch.report import environment, sections
from trainwatch.report.document import Document
from trainwatch.report.headline import headline
from trainwatch.report.plain import as_blocks
from trainwatch.report.table import labelled_table
from trainwatch.report.terminal import culprit_lines

_RULE = "-" * 30


def render(documents: Sequence[Document]) -> str:
    # Each run's headline is repeated above its own part, which may be far down.
    overview = [headline(document) for document in documents] if len(documents) > 1 else []
    parts = [as_blocks([overview]), *(as_blocks(_blocks(document)) for document in documents)]
    return f"\n{_RULE}\n\n".join(filter(None, parts))


def _blocks(document: Document) -> list[list[str]]:
    blocks = [list(filter(None, [headline(document), sections.caveat(document)]))]
    if len(document.chains) > 1:
        blocks.append([_heading(chain.first) for chain in document.chains])
    for chain in document.chains:
        first, *later = chain.without_repeats()
        blocks.append(_incident(first, later))
        blocks += [_incident(incident, []) for incident in later]
    for summary in document.summaries:
        title = [sections.summary_title(summary, document)] if document.chains or document.summaries[1:] else []
        blocks.append([*title, *labelled_table(sections.summary_facts(summary))])
        blocks.append(sections.time_split_lines(summary))
    return [*blocks, labelled_table(environment.facts(document)), document.notes]


def _heading(incident: Incident) -> str:
    return sections.heading(incident, "  ")


def _incident(incident: Incident, later: Sequence[Incident]) -> list[str]:
    lines = [_heading(incident), *culprit_lines(incident.culprit, in_full=True)]
    lines += [f"  then {_heading(consequence)}" for consequence in later]
    lines += ["", *labelled_table(sections.incident_facts(incident))]
    for titled in sections.lists_of(incident):
        lines += _section(titled.title, [f"- {line}" for line in titled.lines])
    source = sections.source_lines(incident)
    # A single line of source is already shown under the heading.
    if len(source) > 1:
        lines += _section("Source", [line.with_margin() for line in source])
    lines += _section("Stacks, innermost call first", sections.stack_lines(incident.stacks))
    lines += _section("Last output", [f"| {line}" for line in incident.output])
    return lines


def _section(title: str, body: list[str]) -> list[str]:
    return ["", title, *(f"  {line}" for line in body)] if body else []
