"""Chooses the format of a report and writes it, for `report`, `scan` and `compare`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

from trainwatch.cli.options import anonymize_option, emit, option_group, output_option
from trainwatch.cli.overwriting import check_output
from trainwatch.cli.report_runs import Sources, one_for_each_run
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.model.snapshot import Snapshot
from trainwatch.report import markdown, text
from trainwatch.report.anonymous import anonymized
from trainwatch.report.document import Document

_FORMAT_BY_EXTENSION = {".md": "markdown", ".html": "html", ".htm": "html", ".json": "json"}
_NO_SOURCES = Sources()

report_options = option_group(
    click.option(
        "--format",
        "form",
        type=click.Choice(["text", "markdown", "html", "json"]),
        help="Output format (default: by the extension of -o, or else text).",
    ),
    output_option,
    anonymize_option,
)


class ReportWriter(NamedTuple):
    """Writes a report as the values of `report_options` ask."""

    form: str | None
    output: Path | None
    anonymize: bool

    def write(
        self,
        tree: dict[str, Any],
        names: Sequence[tuple[object, str]],
        notes: Sequence[str] = (),
        sources: Sources = _NO_SOURCES,
        is_one_file: bool = False,
    ) -> None:
        """Writes the report whose JSON form is `tree`. `names` has the folder and the name of each incident in it."""
        tree = self.prepared(tree)
        if self.format == "json":
            report = codec.encode_pretty(tree["incidents"][0] if is_one_file else tree).decode()
        else:
            documents = self._documents(tree, names, sources)
            documents[-1].notes += [
                *notes,
                *(f"What trainwatch could not see: {gap}." for gap in tree.get("unseen", [])),
            ]
            report = _render(documents, self.format)
        self.deliver(report)

    def _documents(self, tree: dict[str, Any], names: Sequence[tuple[object, str]], sources: Sources) -> list[Document]:
        incidents = dict(zip(names, msgspec.convert(tree["incidents"], list[Incident]), strict=True))
        documents = one_for_each_run(incidents, msgspec.convert(tree.get("summaries", []), list[Snapshot]), sources)
        for number, document in enumerate(documents, 1):
            document.has_unreadable = sources.has_unreadable
            if self.anonymize and document.label:  # It is a path, and has not been anonymized.
                document.label = f"run {number}"
        return documents

    def prepared(self, content: object) -> Any:
        """Returns the content as decoded JSON, and without names if that was asked for."""
        tree = msgspec.json.decode(codec.encode(content))
        return _without_names(tree) if self.anonymize else tree

    def deliver(self, report: str) -> None:
        if self.output:
            check_output(self.output)
            _write_file(self.output, report)
        else:
            emit(report, is_prose=self.format == "text")

    @property
    def format(self) -> str:
        extension = self.output.suffix.lower() if self.output else ""
        return self.form or _FORMAT_BY_EXTENSION.get(extension, "text")


def _without_names(tree: dict[str, Any]) -> Any:
    users = [os.environ.get(variable, "") for variable in ("USER", "LOGNAME")]
    # Windows has no `os.uname`.
    hosts = [os.uname().nodename] if hasattr(os, "uname") else []
    return anonymized(tree, users, hosts, [os.path.expanduser("~")])


def _render(documents: list[Document], form: str) -> str:
    if form == "html":
        # Only this format needs Jinja, so the others do not wait for its import.
        from trainwatch.report import html

        return html.render(documents)
    return markdown.render(documents) if form == "markdown" else text.render(documents)


def _write_file(path: Path, report: str) -> None:
    try:
        path.write_bytes(report.encode(errors="replace"))
    except OSError as error:
        raise TrainwatchError(f"cannot write {path}: {error.strerror}", "Name another file with -o") from None
