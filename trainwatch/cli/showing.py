"""What `report` and `scan` share: the choice of a format, and writing it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from trainwatch.cli.options import write_report
from trainwatch.cli.overwriting import check_output
from trainwatch.model import codec
from trainwatch.model.incident import Incident
from trainwatch.model.snapshot import Snapshot
from trainwatch.report import markdown, text
from trainwatch.report.anonymous import anonymized
from trainwatch.report.document import Document, chains_in

_BY_ENDING = {".md": "markdown", ".html": "html", ".htm": "html", ".json": "json"}


class Showing(NamedTuple):
    form: str | None
    output: Path | None
    anonymize: bool

    def show(
        self,
        tree: dict[str, Any],
        names: Sequence[tuple[object, str]],
        notes: Sequence[str] = (),
        if_none: str = "No incidents.",
        is_one_file: bool = False,
    ) -> None:
        """`tree` is the JSON. `names` has the folder and name of each of its incidents."""
        if self.output:
            check_output(self.output)
        form = self.form or _BY_ENDING.get(self.output.suffix.lower() if self.output else "", "text")
        tree = msgspec.json.decode(codec.encode(tree))
        if self.anonymize:
            users = [os.environ.get(each, "") for each in ("USER", "LOGNAME")]
            tree = anonymized(
                tree, users, [os.uname().nodename] if hasattr(os, "uname") else [], [os.path.expanduser("~")]
            )
        if form == "json":
            write_report(codec.encode_pretty(tree["incidents"][0] if is_one_file else tree).decode(), self.output)
            return
        incidents = dict(zip(names, msgspec.convert(tree["incidents"], list[Incident]), strict=True))
        summaries = msgspec.convert(tree.get("summaries", []), list[Snapshot])
        notes = [*notes, *(f"Not seen: {each}." for each in tree.get("unseen", []))]
        document = Document(chains_in(incidents), summaries, notes, "No incidents." if self.anonymize else if_none)
        if form == "html":
            from trainwatch.report import html

            write_report(html.render(document), self.output)
        else:
            write_report((markdown if form == "markdown" else text).render(document), self.output, form == "text")
