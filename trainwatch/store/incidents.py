"""Incident files: numbered in the order in which they open, and replaced atomically.

The watchers of one job share them. Each looks for its incident's root cause among the open ones before it adds a
file, and replaces another's only if it can tell it better.
"""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from trainwatch.cluster.dedupe import have_one_root, only_echoes, tells_better
from trainwatch.detectors import causality
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.store import ownership
from trainwatch.store.folder import draft_of


class Filed(NamedTuple):
    path: Path
    is_ours: bool = True  # False: another watcher has told it
    begins_chain: bool = False  # the file is new, and follows from no other


class IncidentFiles:
    """Its methods raise OSError, and then leave the earlier version of a file whole."""

    def __init__(self, run: Path, job_id: str | None = None) -> None:
        self.silent_watchers: Collection[str] = ()  # what they left open, nobody will resolve
        self._folder, self._job_id = run / "incidents", job_id
        self._paths: dict[int, Path] = {}
        self._follows: dict[int, str] = {}
        self._last_before = 0

    def note_earlier_attempts(self) -> None:
        self._last_before = max(map(_number, self._listed()), default=0)

    def of_this_attempt(self) -> dict[Path, Incident]:
        return self._of_the_job(self._listed())

    def path_of(self, number: int) -> Path | None:
        return self._paths.get(number)

    def resolve(self, name: str, outcome: str, at: str | None) -> tuple[Incident, Path] | None:
        """One that an earlier start of the job left open."""
        try:
            incident = read_incident(path := self._folder / name)[0]
        except TrainwatchError:
            return None
        incident = replace(incident, status="resolved", resolved_at=at, outcome=[*incident.outcome, outcome])
        self._replace(path, incident, None)
        return incident, path

    def write(self, number: int, incident: Incident, follows: str | None = None) -> Filed:
        """`follows` is the file of an earlier start's incident, which has come back."""
        if follows:
            self._follows[number] = Path(follows).stem
        if incident.caused_by and (earlier := self._paths.get(_number(Path(incident.caused_by)))):
            incident = replace(incident, caused_by=earlier.stem)  # the folder's numbers may be further on
        incident = replace(incident, caused_by=self._follows.get(number, incident.caused_by))
        while True:
            listed = [self._paths[number]] if number in self._paths else self._listed()
            shared = self._of_the_job(listed)
            path = self._paths.get(number) or self._telling_the_same(incident, shared)
            if path:
                self._paths[number] = path
                return self._replace(path, incident, shared.get(path))
            path = self._folder / f"{max(map(_number, listed), default=0) + 1:03}-{incident.kind}.json"
            linked = _with_cause_among(shared, incident)
            if self._create(path, linked):
                self._paths[number] = path
                return Filed(path, begins_chain=not linked.caused_by)

    def _listed(self) -> list[Path]:
        """Any file with such a name takes its number, so that it is never written over."""
        return [each for each in ownership.entries_of(self._folder) if ownership.INCIDENT_NAME.fullmatch(each.name)]

    def _of_the_job(self, paths: list[Path]) -> dict[Path, Incident]:
        found = {}
        for path in sorted(each for each in paths if self._job_id and _number(each) > self._last_before):
            try:
                incident = read_incident(path)[0]
            except TrainwatchError:
                continue
            if incident.job and incident.job.job_id == self._job_id:
                found[path] = incident
        return found

    def _telling_the_same(self, incident: Incident, shared: dict[Path, Incident]) -> Path | None:
        for path, other in shared.items():
            if other.status != "open":
                continue
            is_anothers = _watcher(other) not in (_watcher(incident), *self.silent_watchers)
            if (is_anothers and have_one_root(incident, other)) or (
                _watcher(other) != _watcher(incident) and only_echoes(incident, other)
            ):
                return path
        return None

    def _replace(self, path: Path, incident: Incident, there: Incident | None) -> Filed:
        if there and _watcher(there) != _watcher(incident) and not _may_replace(incident, there):
            return Filed(path, is_ours=False)
        if there and there.caused_by and not incident.caused_by:
            incident = replace(incident, caused_by=there.caused_by)
        with draft_of(codec.encode_pretty(incident), self._folder) as draft:
            draft.replace(path)
        return Filed(path)

    def _create(self, path: Path, incident: Incident) -> bool:
        """False if another watcher was quicker: link() never overwrites."""
        with draft_of(codec.encode_pretty(incident), self._folder) as draft:
            try:
                os.link(draft, path)
            except FileExistsError:
                return False
            except OSError:  # a file system without hard links
                if os.path.lexists(path):
                    return False
                draft.rename(path)
        return True


def _may_replace(incident: Incident, anothers: Incident) -> bool:
    return anothers.status == "open" and anothers.kind == incident.kind and tells_better(incident, anothers)


def _watcher(incident: Incident) -> str:
    return incident.job.watcher if incident.job else ""


def _with_cause_among(shared: dict[Path, Incident], incident: Incident) -> Incident:
    """A stall on one node lies behind the job's end on all."""
    is_part = incident.job and incident.job.has_ranks_elsewhere
    kinds = [cause.kind for cause in causality.possible_causes(incident) if is_part and cause.cause is None]
    behind = (path.stem for path, each in shared.items() if each.status == "open" and each.kind in kinds)
    return replace(incident, caused_by=incident.caused_by or next(behind, None))


def incidents_of(run: Path) -> list[Path]:
    folder = run if run.name == "incidents" else run / "incidents"
    if not (os.path.isdir(folder) or os.path.isdir(run / "recording")):
        hint = "Name a folder that --out was given, or one in trainwatch-runs/"
        if os.path.isdir(run) and not os.access(run, os.X_OK):
            raise TrainwatchError(
                f"cannot read {run}: Permission denied", "A run is private to its owner; ask for a copy"
            )
        raise TrainwatchError(f"{run} is not a run's folder", hint)
    found = [each for each in ownership.entries_of(folder) if each.suffix == ".json" and _is_incident(each)]
    return sorted(found, key=lambda path: (_number(path), path.name))


def _is_incident(path: Path) -> bool:
    """A file of the user's is none. One of ours that is damaged counts, so that its reader hears of the damage."""
    if not os.path.isfile(path):
        return False
    if ownership.INCIDENT.head.match(ownership.head_of(path) or b""):
        return True
    try:  # it may have been saved again by an editor, or by jq
        with open(path, "rb") as file:
            document = msgspec.json.decode(codec.decode_text(file.read(codec.MAX_INCIDENT_BYTES)))
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return bool(ownership.INCIDENT_NAME.fullmatch(path.name))
    return isinstance(document, dict) and document.keys() >= {"format", "kind", "cause"}


def read_incident(path: Path) -> tuple[Incident, dict[str, Any]]:
    try:
        with open(path, "rb") as file:
            return codec.decode_incident(file.read(codec.MAX_INCIDENT_BYTES + 1), str(path))
    except OSError as error:
        raise TrainwatchError(
            f"cannot read {path}: {error.strerror}", "Name an incident file or a run's folder"
        ) from None


def _number(path: Path) -> int:
    digits = re.match(r"[0-9]+", path.name)
    return int(digits[0]) if digits else 0
