"""Sorts the incidents and summaries of a report by the run that they belong to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from trainwatch.model.incident import Incident
from trainwatch.model.snapshot import Snapshot
from trainwatch.report.document import Document, chains_in
from trainwatch.store.snapshots import latest_attempt


class Sources(NamedTuple):
    """Says where the parts of a report were read."""

    folders: Sequence[Path] = ()  # This has the run's folder of each summary.
    are_one_job: bool = False  # The folders are those of nodes that shared no file system.
    has_unreadable: bool = False


def one_for_each_run(
    incidents: Mapping[tuple[object, str], Incident], summaries: Sequence[Snapshot], sources: Sources
) -> list[Document]:
    """The key of an incident is its folder and its name. Where there are several runs, each is labelled."""
    by_run: dict[object, list[Snapshot]] = defaultdict(list)
    for summary, folder_of_run in zip_longest(summaries, sources.folders):
        by_run[folder_of_run].append(summary)
    if sources.are_one_job or None in by_run:
        latest = [node for snapshots in by_run.values() for node in latest_attempt(snapshots)]
        return [Document(chains_in(incidents), list(summaries), latest)]
    incidents_by_run: dict[object, dict[tuple[object, str], Incident]] = {run: {} for run in by_run}
    for (folder, name), incident in incidents.items():
        run = folder.parent if isinstance(folder, Path) and folder.name == "incidents" else folder
        incidents_by_run.setdefault(run, {})[folder, name] = incident
    documents = []
    for run, own in incidents_by_run.items():
        label = str(run) if len(incidents_by_run) > 1 else ""
        documents.append(Document(chains_in(own), by_run[run], latest_attempt(by_run[run]), label=label))
    return documents or [Document([])]
