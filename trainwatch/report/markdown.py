"""Renders a report to paste into a bug tracker: it is short, and its long parts are folded.

cli/overwriting.py recognises an earlier report by its first line, so that line keeps its form.
"""

import re
from collections.abc import Container, Mapping, Sequence

from trainwatch.model.incident import Culprit, Incident
from trainwatch.model.snapshot import Snapshot
from trainwatch.report import environment, sections, time_split
from trainwatch.report.document import Document, Limits, within
from trainwatch.report.headline import headline
from trainwatch.report.plain import plain
from trainwatch.report.terminal import variables_of

# Bug trackers limit the length of a comment. A higher limit would keep more stacks and output, but fit fewer trackers.
MAX_CHARS = 30_000
# The first of these that brings the report under MAX_CHARS is used.
LIMITS_TO_TRY = [
    Limits(chains=10, items=40, chars=1000),
    Limits(chains=6, items=20, chars=500),
    Limits(chains=3, items=12, chars=300),
    Limits(chains=2, items=6, chars=200),
    Limits(chains=1, items=3, chars=100),
    Limits(chains=1, items=1, chars=40),
]

# The first group is code already. A tracker would turn the second into a link, a mention or an emoji.
_AS_CODE = re.compile(r"`([^`]+)`|((?<!\w)[@#][\w/-]+|\b(?:[a-z]+://|www\.)\S+|[\w.+-]+@[\w.-]+|:[a-z_+-]+:)")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)](?: |$))")


def render(documents: Sequence[Document]) -> str:
    for limits in LIMITS_TO_TRY:
        kept = within(documents, limits)
        overview = [bullets([headline(document) for document in kept]) + "\n"] if len(kept) > 1 else []
        text = "\n---\n\n".join([*overview, *map(_render, kept)])
        if len(text) < MAX_CHARS:
            break
    return text


def _render(document: Document) -> str:
    title = headline(document)
    blocks = [f"## {literal(title)}" if title else "", literal(sections.caveat(document))]
    if len(document.chains) > 1:
        blocks.append(bullets([_heading(chain.first) for chain in document.chains]))
    for chain in document.chains:
        first, *later = chain.without_repeats()
        blocks += [f"{'###' if title else '##'} {literal(_heading(first))}", *_incident(first, later)]
        for incident in later:
            blocks += [f"### Then {literal(_heading(incident))}", *_incident(incident, [])]
    for summary in document.summaries:
        if document.chains or document.summaries[1:]:
            blocks.append(f"### {literal(sections.summary_title(summary, document))}")
        blocks += [_facts(sections.summary_facts(summary)), *_time_split(summary)]
    if facts := environment.facts(document, folds_packages=True):
        more, packages = environment.folded_packages(document)
        blocks += ["### Environment", _facts(facts), _folded(more, literal(packages))]
    blocks += map(literal, document.notes)
    return "\n\n".join(block for block in blocks if block) + "\n"


def _heading(incident: Incident) -> str:
    return sections.heading(incident, ": ")


def _incident(incident: Incident, later: Sequence[Incident]) -> list[str]:
    blocks = []
    if incident.culprit and incident.culprit.file:
        blocks.append(_location(incident.culprit))
        blocks.append(fenced([line.with_margin() for line in sections.source_lines(incident)]))
    blocks.append(bullets([f"Then {_heading(consequence)}" for consequence in later]))
    for titled in sections.lists_of(incident):
        blocks += [f"**{titled.title}**", bullets(titled.lines)]
    blocks.append(_folded("Details", _facts(sections.incident_facts(incident))))
    blocks.append(_folded("Stacks, innermost call first", fenced(sections.stack_lines(incident.stacks))))
    blocks.append(_folded("Last output", fenced(incident.output)))
    return blocks


def _time_split(summary: Snapshot) -> list[str]:
    rows = [(row.title, row.percent, row.duration, row.place, row.source) for row in time_split.rows(summary)]
    if not rows:
        return []
    phases = grid(("Phase", "Share", "Time", "Hottest line", "Source"), rows, right_aligned=(1, 2), as_code=(3, 4))
    return [f"**{time_split.HEADING}**", phases, literal(time_split.caveat(summary))]


def grid(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    right_aligned: Container[int] = (),
    as_code: Container[int] = (),
) -> str:
    """Returns a table. The numbers are those of columns."""

    def cell(text: str, is_code: bool) -> str:
        # A bar ends a cell even inside code, unless it is escaped.
        return _code(text).replace("|", r"\|") if is_code and text else re.sub(r"(?<!\\)\|", r"\\|", literal(text))

    lines = [[cell(title, False) for title in header]]
    lines.append(["--:" if column in right_aligned else "---" for column in range(len(header))])
    lines += [[cell(text, column in as_code) for column, text in enumerate(row)] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _location(culprit: Culprit) -> str:
    location = f"At {_code(f'{culprit.file}:{culprit.line}')} in {_code(culprit.function or '?')}"
    variables = variables_of(culprit)
    return f"{location}, where {_code(', '.join(variables))}" if variables else location


def _facts(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- **{label}:** {literal(value)}" for label, value in facts.items())


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {literal(line)}" for line in lines)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""


def fenced(lines: Sequence[str], language: str = "text") -> str:
    if not lines:
        return ""
    body = "\n".join(map(plain, lines))
    fence = _backticks_around(body).ljust(3, "`")
    return f"{fence}{language}\n{body}\n{fence}"


def literal(text: str) -> str:
    """Returns Markdown that shows the text literally, except that a part in backticks stays code."""
    text = plain(text).strip()
    shown = ""
    done_until = 0
    for match in _AS_CODE.finditer(text):
        between = _escaped(text[done_until : match.start()])
        if shown and not between:
            # Two code spans that touch would be read as one.
            between = " "
        shown += between + _code(match[1] or match[2])
        done_until = match.end()
    return _LIST_NUMBER.sub(r"\1\\", shown + _escaped(text[done_until:]))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _code(text: str) -> str:
    backticks = _backticks_around(text)
    padding = " " if "`" in text else ""
    return f"{backticks}{padding}{plain(text)}{padding}{backticks}"


def _backticks_around(text: str) -> str:
    """Returns a run of backticks that is longer than any in the text, so that the text cannot close it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * (longest + 1)
