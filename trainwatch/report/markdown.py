"""A report to paste into a bug tracker: short enough for one, with its long parts folded."""

import re
from collections.abc import Mapping, Sequence

from trainwatch.model.incident import Incident
from trainwatch.report import document as parts
from trainwatch.report.document import Document, Limits
from trainwatch.report.plain import plain
from trainwatch.report.terminal import values_of

MAX_CHARS = 30_000
EVER_SHORTER = [
    Limits(10, 40, 1000),
    Limits(6, 20, 500),
    Limits(3, 12, 300),
    Limits(2, 6, 200),
    Limits(1, 3, 100),
    Limits(1, 1, 40),
]

# What is code already, and what a tracker would turn into a link or a mention.
_AS_CODE = re.compile(r"`([^`]+)`|((?<!\w)[@#][\w/-]+|\b(?:[a-z]+://|www\.)\S+|[\w.+-]+@[\w.-]+|:[a-z_+-]+:)")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERS_A_LIST = re.compile(r"^(\d+)(?=[.)](?: |$))")


def render(document: Document) -> str:
    for limits in EVER_SHORTER:
        text = _render(parts.within(document, limits))
        if len(text) < MAX_CHARS:
            break
    return text


def _render(document: Document) -> str:
    chains, blocks = document.chains, []
    if not chains:
        blocks.append(f"## {_text(document.if_none)}")
    elif len(chains) > 1:
        blocks.append(_bullets([_heading(each.first) for each in chains]))
    for chain in chains:
        first, *later = chain.told_once()
        blocks += [f"## {_text(_heading(first))}", *_incident(first, later)]
        for each in later:
            blocks += [f"### Then {_text(_heading(each))}", *_incident(each, [])]
    for summary in document.summaries:
        blocks += [f"### {_text(parts.summary_title(summary))}", _facts(parts.summary_facts(summary))]
    if facts := parts.job_facts(document):
        blocks += ["### Environment", _facts(facts)]
    return "\n\n".join(filter(None, [*blocks, *map(_text, document.notes)])) + "\n"


def _heading(incident: Incident) -> str:
    return f"{incident.kind.upper()}: {incident.headline}" + (" (resolved)" if incident.status == "resolved" else "")


def _incident(incident: Incident, later: Sequence[Incident]) -> list[str]:
    culprit, blocks = incident.culprit, []
    if culprit and culprit.file:
        values = f", where {_code(', '.join(values_of(culprit)))}" if values_of(culprit) else ""
        blocks.append(f"At {_code(f'{culprit.file}:{culprit.line}')} in {_code(culprit.function or '?')}{values}")
        source = parts.source_lines(incident)
        blocks.append(_fenced([f"{'>' if guilty else ' '} {number:>4}  {text}" for number, text, guilty in source]))
    blocks.append(_bullets([f"Then {_heading(each)}" for each in later]))
    for title, lines in parts.lists_of(incident).items():
        blocks += [f"**{title}**", _bullets(lines)]
    blocks.append(_folded("Details", _facts(parts.verdict_facts(incident))))
    blocks.append(_folded("Stacks, innermost call first", _fenced(parts.stack_lines(incident.stacks))))
    return [*blocks, _folded("Last output", _fenced(incident.output))]


def _facts(facts: Mapping[str, str]) -> str:
    return "\n".join(f"- **{label}:** {_text(value)}" for label, value in facts.items())


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(each)}" for each in lines)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""


def _fenced(lines: Sequence[str]) -> str:
    body = "\n".join(map(plain, lines))
    fence = _ticks_for(body).ljust(3, "`")
    return f"{fence}text\n{body}\n{fence}" if lines else ""


def _text(text: str) -> str:
    text, shown, at = plain(text).strip(), "", 0
    for match in _AS_CODE.finditer(text):
        between = _MARKUP.sub(r"\\\g<0>", text[at : match.start()])
        shown += (between or " " * bool(at)) + _code(match[1] or match[2])  # two spans that touch would be one
        at = match.end()
    return _NUMBERS_A_LIST.sub(r"\1\\", shown + _MARKUP.sub(r"\\\g<0>", text[at:]))


def _code(text: str) -> str:
    ticks, space = _ticks_for(text), " " * ("`" in text)
    return f"{ticks}{space}{plain(text)}{space}{ticks}"


def _ticks_for(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
