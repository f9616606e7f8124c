"""Incident files: numbered in the order in which they open, and replaced atomically."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.store.folder import draft_of

MAX_INCIDENT_BYTES = 20 * 10**6


class IncidentFiles:
    def __init__(self, run: Path) -> None:
        self._folder = run / "incidents"
        self._paths: dict[int, Path] = {}

    def write(self, number: int, incident: Incident) -> Path:
        """Raises OSError, and then leaves the earlier version whole."""
        if incident.caused_by and (earlier := self._paths.get(_number(Path(incident.caused_by)))):
            incident = replace(incident, caused_by=earlier.stem)  # the folder's numbers may be further on
        with draft_of(codec.encode_pretty(incident), self._folder) as draft:
            if number in self._paths:
                draft.replace(self._paths[number])
            else:
                self._paths[number] = self._claim(draft, incident.kind)
        return self._paths[number]

    def _claim(self, draft: Path, kind: str) -> Path:
        """Another watcher may share the folder, and link() never overwrites."""
        while True:
            last = max(map(_number, self._folder.glob("*.json")), default=0)
            path = self._folder / f"{last + 1:03}-{kind}.json"
            try:
                os.link(draft, path)
            except FileExistsError:
                continue
            except OSError:  # a file system without hard links
                draft.rename(path)
            return path


def incidents_of(run: Path) -> list[Path]:
    folder = run if run.name == "incidents" else run / "incidents"
    if not (os.path.isdir(folder) or os.path.isdir(run / "recording")):
        hint = "Name a folder that --out was given, or one in trainwatch-runs/"
        if not os.access(run, os.X_OK):
            raise TrainwatchError(
                f"cannot read {run}: Permission denied", "A run is private to its owner; ask for a copy"
            )
        raise TrainwatchError(f"{run} is not a run's folder", hint)
    return sorted(folder.glob("*.json"), key=lambda path: (_number(path), path.name))


def read_incident(path: Path) -> tuple[Incident, dict[str, Any]]:
    try:
        with open(path, "rb") as file:
            return codec.decode_incident(file.read(MAX_INCIDENT_BYTES), str(path))
    except OSError as error:
        raise TrainwatchError(
            f"cannot read {path}: {error.strerror}", "Name an incident file or a run's folder"
        ) from None


def _number(path: Path) -> int:
    digits = re.match(r"[0-9]+", path.name)
    return int(digits[0]) if digits else 0
